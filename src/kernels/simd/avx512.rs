//! 512-bit vectors on x86.

use std::arch::x86_64::*;

use super::{MAX_LANES, Simd, intrinsics, memory_access};
use crate::kernels::{Feature, Isa};

#[derive(Clone, Copy)]
pub(crate) struct Avx512(());

impl Avx512 {
    #[inline(always)]
    pub fn new(isa: Isa) -> Option<Self> {
        isa.has(Feature::Avx512).then_some(Self(()))
    }
}

#[inline(always)]
fn first(count: usize) -> __mmask16 {
    ((1u32 << count) - 1) as __mmask16
}

impl Simd for Avx512 {
    const LANES: usize = 16;
    type F = __m512;
    type I = __m512i;
    type Mask = __mmask16;

    #[inline(always)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")]
        fn compiled<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: holding `self` proves that the CPU has these features.
        unsafe { compiled(kernel) }
    }

    intrinsics! {
        splat(value: f32) -> __m512 = _mm512_set1_ps(value);
        add(a: __m512, b: __m512) -> __m512 = _mm512_add_ps(a, b);
        sub(a: __m512, b: __m512) -> __m512 = _mm512_sub_ps(a, b);
        mul(a: __m512, b: __m512) -> __m512 = _mm512_mul_ps(a, b);
        div(a: __m512, b: __m512) -> __m512 = _mm512_div_ps(a, b);
        mul_add(a: __m512, b: __m512, c: __m512) -> __m512 = _mm512_fmadd_ps(a, b, c);
        min(a: __m512, b: __m512) -> __m512 = _mm512_min_ps(a, b);
        max(a: __m512, b: __m512) -> __m512 = _mm512_max_ps(a, b);
        sqrt(a: __m512) -> __m512 = _mm512_sqrt_ps(a);
        floor(a: __m512) -> __m512 = _mm512_roundscale_ps::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(a);
        round(a: __m512) -> __m512 = _mm512_roundscale_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(a);
        lt(a: __m512, b: __m512) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b);
        eq(a: __m512, b: __m512) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(a, b);
        select(mask: __mmask16, if_true: __m512, if_false: __m512) -> __m512 =
            _mm512_mask_blend_ps(mask, if_false, if_true);
        sum_lanes(a: __m512) -> f32 = _mm512_reduce_add_ps(a);
        max_lanes(a: __m512) -> f32 = _mm512_reduce_max_ps(a);
        to_int(a: __m512) -> __m512i = _mm512_cvtps_epi32(a);
        to_float(a: __m512i) -> __m512 = _mm512_cvtepi32_ps(a);
        to_bits(a: __m512) -> __m512i = _mm512_castps_si512(a);
        with_bits(a: __m512i) -> __m512 = _mm512_castsi512_ps(a);
        splat_int(value: i32) -> __m512i = _mm512_set1_epi32(value);
        add_int(a: __m512i, b: __m512i) -> __m512i = _mm512_add_epi32(a, b);
        sub_int(a: __m512i, b: __m512i) -> __m512i = _mm512_sub_epi32(a, b);
        mul_int(a: __m512i, b: __m512i) -> __m512i = _mm512_mullo_epi32(a, b);
        min_int(a: __m512i, b: __m512i) -> __m512i = _mm512_min_epi32(a, b);
        max_int(a: __m512i, b: __m512i) -> __m512i = _mm512_max_epi32(a, b);
        and(a: __m512i, b: __m512i) -> __m512i = _mm512_and_si512(a, b);
        or(a: __m512i, b: __m512i) -> __m512i = _mm512_or_si512(a, b);
        xor(a: __m512i, b: __m512i) -> __m512i = _mm512_xor_si512(a, b);
        shift_left(a: __m512i, bits: u32) -> __m512i = _mm512_sllv_epi32(a, _mm512_set1_epi32(bits as i32));
        shift_right(a: __m512i, bits: u32) -> __m512i = _mm512_srav_epi32(a, _mm512_set1_epi32(bits as i32));
        pack_i8(a: [__m512i; 4]) -> __m512i = {
            let bytes = _mm512_packs_epi16(_mm512_packs_epi32(a[0], a[1]), _mm512_packs_epi32(a[2], a[3]));
            _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), bytes)
        };
        min_i8(a: __m512i, b: __m512i) -> __m512i = _mm512_min_epi8(a, b);
        max_i8(a: __m512i, b: __m512i) -> __m512i = _mm512_max_epi8(a, b);
        transpose(rows: &mut [__m512; MAX_LANES]) -> () = {
            // Interleaving the two halves of the rows four times over is a transposition.
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            for _ in 0..4 {
                let old = *rows;
                for row in 0..8 {
                    rows[2 * row] = _mm512_permutex2var_ps(old[row], low, old[row + 8]);
                    rows[2 * row + 1] = _mm512_permutex2var_ps(old[row], high, old[row + 8]);
                }
            }
        };
    }

    // With a constant full count, the compiler drops the mask.
    memory_access! {
        read(from: *const f32, count: usize) -> __m512 = _mm512_maskz_loadu_ps(first(count), from);
        read_f16(from: *const half::f16, count: usize) -> __m512 =
            _mm512_cvtph_ps(_mm256_maskz_loadu_epi16(first(count), from.cast()));
        read_i8(from: *const i8, count: usize) -> __m512i =
            _mm512_cvtepi8_epi32(_mm_maskz_loadu_epi8(first(count), from));
        read_u8(from: *const u8, count: usize) -> __m512i =
            _mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first(count), from.cast()));
        read_i16(from: *const i16, count: usize) -> __m512i =
            _mm512_cvtepi16_epi32(_mm256_maskz_loadu_epi16(first(count), from));
        write(to: *mut f32, count: usize, a: __m512) -> () = _mm512_mask_storeu_ps(to, first(count), a);
        write_f16(to: *mut half::f16, count: usize, a: __m512) -> () =
            _mm256_mask_storeu_epi16(to.cast(), first(count), _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a));
        write_bytes(to: *mut u8, count: usize, a: __m512i) -> () =
            _mm_mask_storeu_epi8(to.cast(), first(count), _mm512_cvtepi32_epi8(a));
        write_i16(to: *mut i16, count: usize, a: __m512i) -> () =
            _mm256_mask_storeu_epi16(to, first(count), _mm512_cvtepi32_epi16(a));
    }
}
