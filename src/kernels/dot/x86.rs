//! Dot products on x86.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Dot, Float, Kernels, Narrow, Vector, WORD, Word, kernels};
use crate::kernels::simd::{Avx2, Avx512};

pub(super) const FLOAT_AVX512: &Kernels =
    kernels!(Float<Avx512>, 8 x 1, 8 x 2, 8 x 3, 6 x 4; paired 8 x 1, 8 x 2, 4 x 3);
pub(super) const QUADS_AVX512: &Kernels = kernels!(Quads512, 8 x 1, 8 x 2, 8 x 3, 6 x 4; paired 8 x 1, 8 x 2, 4 x 3);
pub(super) const PAIRS_AVX512: &Kernels = kernels!(Pairs512, 8 x 1, 8 x 2);
pub(super) const FLOAT_AVX2: &Kernels = kernels!(Float<Avx2>, 8 x 1, 6 x 2, 4 x 3);
pub(super) const QUADS_AVX2: &Kernels = kernels!(Quads256, 8 x 1, 6 x 2, 4 x 3);
pub(super) const PAIRS_AVX2: &Kernels = kernels!(Pairs256, 8 x 1, 4 x 2);

/// `vpdpbusd` multiplies unsigned bytes by signed ones.
const UNSIGNED: Word = Word::Quad { flip: 0x80 };

/// Implements [`Dot`] from the features that it needs and its instruction on integer vectors.
macro_rules! dot {
    ($name:ident, $simd:ty, $word:expr, $features:literal, |$sums:ident, $a:ident, $w:ident| $body:expr, $($rest:item)*) => {
        struct $name;

        impl Dot for $name {
            type Simd = $simd;
            const WORD: Word = $word;

            #[inline(always)]
            unsafe fn enter(kernel: impl FnOnce()) {
                #[inline(never)]
                #[target_feature(enable = $features)]
                fn compiled(kernel: impl FnOnce()) {
                    kernel();
                }
                // SAFETY: the same contract.
                unsafe { compiled(kernel) }
            }

            #[inline(always)]
            unsafe fn dot(sums: Vector<Self>, activations: Vector<Self>, weights: Vector<Self>) -> Vector<Self> {
                use crate::kernels::simd::Simd;
                // SAFETY: the same contract.
                unsafe {
                    let s = Self::simd();
                    let ($sums, $a, $w) = (s.to_bits(sums), s.to_bits(activations), s.to_bits(weights));
                    s.with_bits($body)
                }
            }

            $($rest)*
        }
    };
}

dot!(Pairs256, Avx2, Word::Pair, "avx2,fma", |sums, a, w| _mm256_add_epi32(sums, _mm256_madd_epi16(a, w)),);

dot!(Pairs512, Avx512, Word::Pair, "avx512f,avx512bw,avx512dq,avx512vl", |sums, a, w| {
    _mm512_add_epi32(sums, _mm512_madd_epi16(a, w))
},);

dot!(
    Quads256,
    Avx2,
    UNSIGNED,
    "avx2,fma,avxvnni",
    |sums, a, w| _mm256_dpbusd_avx_epi32(sums, a, w),
    #[inline(always)]
    unsafe fn interleave(rows: [*const u8; 4], len: usize, words: *mut u8) {
        // SAFETY: the same contract.
        unsafe {
            // Unpacking works within 128-bit halves, so the bytes are first dealt out to them.
            let deal = _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7);
            for at in (0..len).step_by(32) {
                let a = _mm256_permutevar8x32_epi32(_mm256_loadu_si256(rows[0].add(at).cast()), deal);
                let b = _mm256_permutevar8x32_epi32(_mm256_loadu_si256(rows[1].add(at).cast()), deal);
                let c = _mm256_permutevar8x32_epi32(_mm256_loadu_si256(rows[2].add(at).cast()), deal);
                let d = _mm256_permutevar8x32_epi32(_mm256_loadu_si256(rows[3].add(at).cast()), deal);
                let (ab_low, ab_high) = (_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b));
                let (cd_low, cd_high) = (_mm256_unpacklo_epi8(c, d), _mm256_unpackhi_epi8(c, d));
                let to = words.add(at * WORD).cast::<__m256i>();
                _mm256_storeu_si256(to, _mm256_unpacklo_epi16(ab_low, cd_low));
                _mm256_storeu_si256(to.add(1), _mm256_unpackhi_epi16(ab_low, cd_low));
                _mm256_storeu_si256(to.add(2), _mm256_unpacklo_epi16(ab_high, cd_high));
                _mm256_storeu_si256(to.add(3), _mm256_unpackhi_epi16(ab_high, cd_high));
            }
        }
    }
);

dot!(
    Quads512,
    Avx512,
    UNSIGNED,
    "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni",
    |sums, a, w| _mm512_dpbusd_epi32(sums, a, w),
    #[inline(always)]
    unsafe fn interleave(rows: [*const u8; 4], len: usize, words: *mut u8) {
        // SAFETY: the same contract.
        unsafe {
            for at in (0..len).step_by(64) {
                let a = transpose_words(_mm512_loadu_si512(rows[0].add(at).cast()));
                let b = transpose_words(_mm512_loadu_si512(rows[1].add(at).cast()));
                let c = transpose_words(_mm512_loadu_si512(rows[2].add(at).cast()));
                let d = transpose_words(_mm512_loadu_si512(rows[3].add(at).cast()));
                let (ab_low, ab_high) = (_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b));
                let (cd_low, cd_high) = (_mm512_unpacklo_epi8(c, d), _mm512_unpackhi_epi8(c, d));
                let to = words.add(at * WORD).cast::<__m512i>();
                _mm512_storeu_si512(to, _mm512_unpacklo_epi16(ab_low, cd_low));
                _mm512_storeu_si512(to.add(1), _mm512_unpackhi_epi16(ab_low, cd_low));
                _mm512_storeu_si512(to.add(2), _mm512_unpacklo_epi16(ab_high, cd_high));
                _mm512_storeu_si512(to.add(3), _mm512_unpackhi_epi16(ab_high, cd_high));
            }
        }
    }
);

/// Transposes the vector as four by four words, which undoes the way that packing and unpacking keep to its quarters.
#[inline(always)]
unsafe fn transpose_words(words: __m512i) -> __m512i {
    // SAFETY: the caller has AVX-512.
    unsafe { _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), words) }
}

impl Narrow for Avx512 {
    #[inline(always)]
    fn splat_pair(self, pair: [f32; 2]) -> __m512 {
        // SAFETY: holding `self` proves that the CPU has these instructions.
        unsafe { _mm512_castpd_ps(_mm512_set1_pd(bytemuck::cast(pair))) }
    }

    #[inline(always)]
    fn unzip(self, a: __m512, b: __m512) -> [__m512; 2] {
        // SAFETY: holding `self` proves that the CPU has these instructions.
        unsafe {
            let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
            [
                _mm512_permutex2var_ps(a, even, b),
                _mm512_permutex2var_ps(a, _mm512_or_si512(even, _mm512_set1_epi32(1)), b),
            ]
        }
    }

    #[inline(always)]
    fn narrow(self, [a, b, c, d]: [__m512; 4], zero_point: i16) -> __m512i {
        // SAFETY: holding `self` proves that the CPU has these instructions.
        unsafe {
            let zero_point = _mm512_set1_epi16(zero_point);
            let low = _mm512_adds_epi16(_mm512_packs_epi32(_mm512_cvtps_epi32(a), _mm512_cvtps_epi32(b)), zero_point);
            let high = _mm512_adds_epi16(_mm512_packs_epi32(_mm512_cvtps_epi32(c), _mm512_cvtps_epi32(d)), zero_point);
            transpose_words(_mm512_packs_epi16(low, high))
        }
    }

    #[inline(always)]
    unsafe fn write_quarters<const QUARTERS: usize>(self, to: *mut u8, count: usize, bytes: __m512i, first: usize) {
        let mask = u64::MAX >> (64 - count);
        // SAFETY: masked bytes are not written.
        unsafe {
            match QUARTERS {
                1 => _mm_mask_storeu_epi8(to.cast(), mask as u16, transmute::<__m512i, [__m128i; 4]>(bytes)[first]),
                2 => _mm256_mask_storeu_epi8(
                    to.cast(),
                    mask as u32,
                    transmute::<__m512i, [__m256i; 2]>(bytes)[first / 2],
                ),
                _ => _mm512_mask_storeu_epi8(to.cast(), mask, bytes),
            }
        }
    }
}

impl Narrow for Avx2 {
    #[inline(always)]
    fn narrow(self, [a, b, c, d]: [__m256; 4], zero_point: i16) -> __m256i {
        // SAFETY: holding `self` proves that the CPU has these instructions.
        unsafe {
            let zero_point = _mm256_set1_epi16(zero_point);
            let low = _mm256_adds_epi16(_mm256_packs_epi32(_mm256_cvtps_epi32(a), _mm256_cvtps_epi32(b)), zero_point);
            let high = _mm256_adds_epi16(_mm256_packs_epi32(_mm256_cvtps_epi32(c), _mm256_cvtps_epi32(d)), zero_point);
            _mm256_permutevar8x32_epi32(_mm256_packs_epi16(low, high), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))
        }
    }
}
