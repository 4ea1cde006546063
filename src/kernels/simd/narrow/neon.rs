//! [`Narrow`] on NEON.

use std::arch::aarch64::*;

use super::Narrow;
use crate::kernels::simd::Baseline;

impl Narrow for Baseline {
    #[inline(always)]
    fn narrow(self, [a, b, c, d]: [float32x4_t; 4], zero_point: i16) -> int32x4_t {
        // SAFETY: every arm64 CPU has NEON.
        unsafe {
            let zero_point = vdupq_n_s16(zero_point);
            let low = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(a)), vcvtnq_s32_f32(b)), zero_point);
            let high = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(c)), vcvtnq_s32_f32(d)), zero_point);
            vreinterpretq_s32_s8(vqmovn_high_s16(vqmovn_s16(low), high))
        }
    }
}
