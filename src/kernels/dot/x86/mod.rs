//! Dot products on x86.

mod avx2;
mod full_tile;
mod skipping;

use std::arch::x86_64::*;

pub(in crate::kernels) use avx2::Excess;
pub(super) use skipping::{SKIPPING_AVX2, SKIPPING_AVX512};

use super::family::kernels;
use super::{Dot, Kernels, Vector, WORD, Word, enter_with};
use crate::kernels::simd::narrow::x86::transpose_words;
use crate::kernels::simd::{Avx2, Avx512};
use avx2::{LimitedQuads, NarrowPairs, Pairs};

pub(super) const FLOAT_AVX512: &Kernels = kernels!(Floats512, 8 x 1, 8 x 2, 8 x 3, 6 x 4; paired 8 x 1, 8 x 2, 4 x 3);
pub(super) const QUADS_AVX512: &Kernels = kernels!(Quads512, 8 x 1, 8 x 2, 8 x 3, 6 x 4; paired 8 x 1, 8 x 2, 4 x 3);
pub(super) const PAIRS_AVX512: &Kernels = kernels!(Pairs512, 8 x 1, 8 x 2);
pub(super) const FLOAT_AVX2: &Kernels = kernels!(Floats256, 8 x 1, 6 x 2, 4 x 3);
pub(super) const QUADS_AVX2: &Kernels = kernels!(Quads256, 8 x 1, 6 x 2, 4 x 3);
pub(super) const PAIRS_AVX2: &Kernels = kernels!(Pairs, 8 x 1, 6 x 2);
pub(super) const NARROW_PAIRS_AVX2: &Kernels = kernels!(NarrowPairs, 8 x 1, 6 x 2; depthwise Pairs);
pub(super) const LIMITED_QUADS_AVX2: &Kernels = kernels!(LimitedQuads, 8 x 1, 4 x 2; depthwise Pairs);

/// `vpdpbusd` multiplies unsigned bytes by signed ones.
const UNSIGNED: Word = Word::Quad { flip: 0x80 };

/// Implements [`Dot`] from the features that it needs and its instruction on the vectors' bits.
macro_rules! dot {
    ($name:ident, $simd:ty, $word:expr, $features:literal, |$sums:ident, $a:ident, $w:ident| $body:expr, $($rest:item)*) => {
        struct $name;

        impl Dot for $name {
            type Simd = $simd;
            const WORD: Word = $word;

            enter_with!($features);

            #[inline(always)]
            unsafe fn dot(sums: Vector<Self>, activations: Vector<Self>, weights: Vector<Self>) -> Vector<Self> {
                use crate::kernels::simd::Simd;
                // SAFETY: the caller guarantees the instruction set, and the instructions touch no memory.
                unsafe {
                    let s = Self::simd();
                    let $sums = s.to_bits(sums);
                    let $a = s.to_bits(activations);
                    let $w = s.to_bits(weights);
                    s.with_bits($body)
                }
            }

            $($rest)*
        }
    };
}

dot!(Floats256, Avx2, Word::Float, "avx2,fma", |sums, a, w| {
    _mm256_castps_si256(_mm256_fmadd_ps(_mm256_castsi256_ps(a), _mm256_castsi256_ps(w), _mm256_castsi256_ps(sums)))
},);

dot!(Floats512, Avx512, Word::Float, "avx512f,avx512bw,avx512dq,avx512vl", |sums, a, w| {
    _mm512_castps_si512(_mm512_fmadd_ps(_mm512_castsi512_ps(a), _mm512_castsi512_ps(w), _mm512_castsi512_ps(sums)))
},);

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
        // SAFETY: the caller guarantees the instruction set and `len` bytes and words, which are whole steps of this
        // loop.
        unsafe {
            // Unpacking works within each 128 bits, so the bytes are first dealt out to them.
            let deal = _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7);
            for at in (0..len).step_by(32) {
                let a = _mm256_permutevar8x32_epi32(_mm256_loadu_si256(rows[0].add(at).cast()), deal);
                let b = _mm256_permutevar8x32_epi32(_mm256_loadu_si256(rows[1].add(at).cast()), deal);
                let c = _mm256_permutevar8x32_epi32(_mm256_loadu_si256(rows[2].add(at).cast()), deal);
                let d = _mm256_permutevar8x32_epi32(_mm256_loadu_si256(rows[3].add(at).cast()), deal);
                let ab_low = _mm256_unpacklo_epi8(a, b);
                let ab_high = _mm256_unpackhi_epi8(a, b);
                let cd_low = _mm256_unpacklo_epi8(c, d);
                let cd_high = _mm256_unpackhi_epi8(c, d);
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
        // SAFETY: the caller guarantees the instruction set and `len` bytes and words, which are whole steps of this
        // loop.
        unsafe {
            for at in (0..len).step_by(64) {
                let a = transpose_words(_mm512_loadu_si512(rows[0].add(at).cast()));
                let b = transpose_words(_mm512_loadu_si512(rows[1].add(at).cast()));
                let c = transpose_words(_mm512_loadu_si512(rows[2].add(at).cast()));
                let d = transpose_words(_mm512_loadu_si512(rows[3].add(at).cast()));
                let ab_low = _mm512_unpacklo_epi8(a, b);
                let ab_high = _mm512_unpackhi_epi8(a, b);
                let cd_low = _mm512_unpacklo_epi8(c, d);
                let cd_high = _mm512_unpackhi_epi8(c, d);
                let to = words.add(at * WORD).cast::<__m512i>();
                _mm512_storeu_si512(to, _mm512_unpacklo_epi16(ab_low, cd_low));
                _mm512_storeu_si512(to.add(1), _mm512_unpackhi_epi16(ab_low, cd_low));
                _mm512_storeu_si512(to.add(2), _mm512_unpacklo_epi16(ab_high, cd_high));
                _mm512_storeu_si512(to.add(3), _mm512_unpackhi_epi16(ab_high, cd_high));
            }
        }
    }
);
