//! The sweeps of arm64.

use std::arch::aarch64::*;

use super::Floats;
use crate::kernels::dot::skipping::{SkippingKernels, Skips, Summed, Sweep, mark};
use crate::kernels::dot::tile::TileKernels;

/// The largest cores multiply four vectors in a cycle and load three, so a sweep could gain up to about 65%. The
/// percentages leave a margin below that, since they were not measured.
pub(in crate::kernels::dot) const SKIPPING: &SkippingKernels = &SkippingKernels {
    stretch: Floats::STRETCH,
    most_panels: 4,
    sweeps: &[Sweep::new::<Floats, 4, 4, 4>(55), Sweep::new::<Floats, 3, 3, 4>(50), Sweep::new::<Floats, 2, 2, 4>(40)],
    finishers: &[TileKernels::plain::<Summed<Floats>, 2, 4>()],
    mark: mark::<Floats>,
};

impl Skips for Floats {
    #[inline(always)]
    unsafe fn marks(from: *const f32) -> u16 {
        const BITS: [u16; 8] = [1, 2, 4, 8, 16, 32, 64, 128];
        // SAFETY: every arm64 CPU has the instructions, and the caller guarantees the four vectors.
        unsafe {
            let are_zero = |at: usize| vreinterpretq_u16_u32(vceqzq_f32(vld1q_f32(from.add(at))));
            let bits = vld1q_u16(BITS.as_ptr());
            let low = vbicq_u16(bits, vuzp1q_u16(are_zero(0), are_zero(4)));
            let high = vbicq_u16(vshlq_n_u16::<8>(bits), vuzp1q_u16(are_zero(8), are_zero(12)));
            vaddvq_u16(vorrq_u16(low, high))
        }
    }
}
