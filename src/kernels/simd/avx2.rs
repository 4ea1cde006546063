//! 256-bit vectors on x86.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{MAX_LANES, Simd, intrinsics, memory_access, read_padded, write_first};
use crate::kernels::{Feature, Isa};

#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

impl Avx2 {
    #[inline(always)]
    pub fn new(isa: Isa) -> Option<Self> {
        isa.has(Feature::Avx2).then_some(Self(()))
    }

    intrinsics! {
        first(count: usize) -> __m256i =
            _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
        estimate_inverse_sqrt(a: __m256) -> __m256 = _mm256_rsqrt_ps(a);
        are_all(mask: __m256) -> bool = _mm256_movemask_ps(mask) == 0xff;
        narrow(a: __m256i) -> __m128i = _mm_packs_epi32(_mm256_castsi256_si128(a), _mm256_extracti128_si256::<1>(a));
    }
}

impl Simd for Avx2 {
    const LANES: usize = 8;
    type F = __m256;
    type I = __m256i;
    type Mask = __m256;

    #[inline(always)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,f16c")]
        fn compiled<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: holding `self` proves that the CPU has these features.
        unsafe { compiled(kernel) }
    }

    // With only sixteen registers, the compiler would rather finish one vector's chain of steps before it begins the next.
    #[inline(always)]
    fn in_order(self, a: __m256) -> __m256 {
        #[inline]
        #[target_feature(enable = "avx")]
        fn pinned(mut a: __m256) -> __m256 {
            // SAFETY: there is no instruction in it.
            unsafe { std::arch::asm!("/* {0} */", inout(ymm_reg) a, options(nomem, nostack, preserves_flags)) };
            a
        }
        // SAFETY: holding `self` proves that the CPU has the feature.
        unsafe { pinned(a) }
    }

    // A root and a quotient take three times as long as correcting an estimate.
    #[inline(always)]
    fn inverse_sqrt(self, a: __m256) -> __m256 {
        let one = self.splat(1.0);
        let estimate = self.estimate_inverse_sqrt(a);
        let root = self.mul(a, estimate);
        // For an error e = 1 - a·y² of the estimate y, the result is y·(1 + e/2 + 3e²/8 + ...).
        let error = self.mul_add(self.neg(root), estimate, one);
        let series = self.mul_add(error, self.splat(0.375), self.splat(0.5));
        let refined = self.mul_add(self.mul(estimate, error), series, estimate);
        // The root is NaN or infinite unless `a` is positive, finite and normal.
        let is_right = self.lt(root, self.splat(f32::INFINITY));
        if self.are_all(is_right) { refined } else { self.select(is_right, refined, self.div(one, self.sqrt(a))) }
    }

    intrinsics! {
        splat(value: f32) -> __m256 = _mm256_set1_ps(value);
        add(a: __m256, b: __m256) -> __m256 = _mm256_add_ps(a, b);
        sub(a: __m256, b: __m256) -> __m256 = _mm256_sub_ps(a, b);
        mul(a: __m256, b: __m256) -> __m256 = _mm256_mul_ps(a, b);
        div(a: __m256, b: __m256) -> __m256 = _mm256_div_ps(a, b);
        mul_add(a: __m256, b: __m256, c: __m256) -> __m256 = _mm256_fmadd_ps(a, b, c);
        min(a: __m256, b: __m256) -> __m256 = _mm256_min_ps(a, b);
        max(a: __m256, b: __m256) -> __m256 = _mm256_max_ps(a, b);
        // The compiler sees a negation in this form, and folds it into a fused product.
        neg(a: __m256) -> __m256 = _mm256_sub_ps(_mm256_set1_ps(-0.0), a);
        sqrt(a: __m256) -> __m256 = _mm256_sqrt_ps(a);
        // Between conversions of halves, the compiler would take `_mm256_floor_ps` apart into single lanes.
        floor(a: __m256) -> __m256 = _mm256_round_ps::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(a);
        round(a: __m256) -> __m256 = _mm256_round_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(a);
        lt(a: __m256, b: __m256) -> __m256 = _mm256_cmp_ps::<_CMP_LT_OQ>(a, b);
        eq(a: __m256, b: __m256) -> __m256 = _mm256_cmp_ps::<_CMP_EQ_OQ>(a, b);
        select(mask: __m256, if_true: __m256, if_false: __m256) -> __m256 = _mm256_blendv_ps(if_false, if_true, mask);
        sum_lanes(a: __m256) -> f32 = {
            let four = _mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps::<1>(a));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        };
        max_lanes(a: __m256) -> f32 = {
            let four = _mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps::<1>(a));
            let two = _mm_max_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)))
        };
        to_int(a: __m256) -> __m256i = _mm256_cvtps_epi32(a);
        to_float(a: __m256i) -> __m256 = _mm256_cvtepi32_ps(a);
        to_bits(a: __m256) -> __m256i = _mm256_castps_si256(a);
        with_bits(a: __m256i) -> __m256 = _mm256_castsi256_ps(a);
        splat_int(value: i32) -> __m256i = _mm256_set1_epi32(value);
        add_int(a: __m256i, b: __m256i) -> __m256i = _mm256_add_epi32(a, b);
        sub_int(a: __m256i, b: __m256i) -> __m256i = _mm256_sub_epi32(a, b);
        mul_int(a: __m256i, b: __m256i) -> __m256i = _mm256_mullo_epi32(a, b);
        min_int(a: __m256i, b: __m256i) -> __m256i = _mm256_min_epi32(a, b);
        max_int(a: __m256i, b: __m256i) -> __m256i = _mm256_max_epi32(a, b);
        and(a: __m256i, b: __m256i) -> __m256i = _mm256_and_si256(a, b);
        or(a: __m256i, b: __m256i) -> __m256i = _mm256_or_si256(a, b);
        xor(a: __m256i, b: __m256i) -> __m256i = _mm256_xor_si256(a, b);
        shift_left(a: __m256i, bits: u32) -> __m256i = _mm256_sllv_epi32(a, _mm256_set1_epi32(bits as i32));
        shift_right(a: __m256i, bits: u32) -> __m256i = _mm256_srav_epi32(a, _mm256_set1_epi32(bits as i32));
        pack_i8(a: [__m256i; 4]) -> __m256i = {
            let bytes = _mm256_packs_epi16(_mm256_packs_epi32(a[0], a[1]), _mm256_packs_epi32(a[2], a[3]));
            _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))
        };
        pack_i16(a: [__m256i; 2]) -> __m256i = _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packs_epi16(a[0], a[1]));
        round_to_i8(a: [__m256; 4], zero: i32) -> __m256i = {
            // NaN, and whatever is too low, converts to the lowest integer. Every step after that saturates.
            let mut integers = [_mm256_setzero_si256(); 4];
            for vector in 0..4 {
                integers[vector] = _mm256_cvtps_epi32(_mm256_min_ps(_mm256_set1_ps(256.0), a[vector]));
            }
            let zero = _mm256_set1_epi16(zero as i16);
            let low = _mm256_adds_epi16(_mm256_packs_epi32(integers[0], integers[1]), zero);
            let high = _mm256_adds_epi16(_mm256_packs_epi32(integers[2], integers[3]), zero);
            _mm256_permutevar8x32_epi32(_mm256_packs_epi16(low, high), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))
        };
        min_i8(a: __m256i, b: __m256i) -> __m256i = _mm256_min_epi8(a, b);
        max_i8(a: __m256i, b: __m256i) -> __m256i = _mm256_max_epi8(a, b);
        transpose(rows: &mut [__m256; MAX_LANES]) -> () = {
            // Two interleavings transpose each four-by-four quarter; then the quarters trade places.
            for _ in 0..2 {
                let old = *rows;
                for (from, to) in [(0, 0), (1, 2), (4, 4), (5, 6)] {
                    rows[to] = _mm256_unpacklo_ps(old[from], old[from + 2]);
                    rows[to + 1] = _mm256_unpackhi_ps(old[from], old[from + 2]);
                }
            }
            for row in 0..4 {
                let upper = rows[row];
                let lower = rows[row + 4];
                rows[row] = _mm256_permute2f128_ps::<0x20>(upper, lower);
                rows[row + 4] = _mm256_permute2f128_ps::<0x31>(upper, lower);
            }
        };
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32, count: usize) -> __m256 {
        // SAFETY: `self` proves the instructions. The mask lets through only the `count` floats that the caller
        // guarantees.
        unsafe { if count == 8 { _mm256_loadu_ps(from) } else { _mm256_maskload_ps(from, self.first(count)) } }
    }

    #[inline(always)]
    unsafe fn write_bytes(self, to: *mut u8, count: usize, a: __m256i) {
        let words = self.narrow(self.and(a, self.splat_int(0xff)));
        // SAFETY: `self` proves the instructions, and the caller guarantees `count` writable bytes, at most the eight
        // here.
        unsafe { write_first(to, count, _mm_cvtsi128_si64(_mm_packus_epi16(words, words)).to_le_bytes()) }
    }

    #[inline(always)]
    unsafe fn write_i16(self, to: *mut i16, count: usize, a: __m256i) {
        // SAFETY: the caller guarantees `count` writable elements, at most the eight here.
        unsafe { write_first::<_, 8>(to, count, cast(self.narrow(a))) }
    }

    memory_access! {
        read_f16(from: *const half::f16, count: usize) -> __m256 =
            _mm256_cvtph_ps(cast(read_padded::<_, 8>(from, count)));
        read_i8(from: *const i8, count: usize) -> __m256i =
            _mm256_cvtepi8_epi32(_mm_cvtsi64_si128(cast(read_padded::<_, 8>(from, count))));
        read_u8(from: *const u8, count: usize) -> __m256i =
            _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(cast(read_padded::<_, 8>(from, count))));
        read_i16(from: *const i16, count: usize) -> __m256i =
            _mm256_cvtepi16_epi32(cast(read_padded::<_, 8>(from, count)));
        write_f16(to: *mut half::f16, count: usize, a: __m256) -> () =
            write_first::<_, 8>(to, count, cast(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a)));
        // Masked stores are slow on AMD.
        write(to: *mut f32, count: usize, a: __m256) -> () = write_first::<_, 8>(to, count, cast(a));
    }
}
