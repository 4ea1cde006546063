//! [`Narrow`] on AVX2 and AVX-512.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::Narrow;
use crate::kernels::simd::{Avx2, Avx512};

/// Transposes the vector as four by four words, which undoes the way that packing and unpacking keep to its quarters.
///
/// # Safety
/// The CPU has AVX-512.
#[inline(always)]
pub(in crate::kernels) unsafe fn transpose_words(words: __m512i) -> __m512i {
    // SAFETY: the caller guarantees AVX-512, and the instructions touch no memory.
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
        // SAFETY: `self` proves the instructions. The mask lets through only the `count` bytes that the caller
        // guarantees.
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
