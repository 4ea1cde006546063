//! The sweeps of x86. Their weights for a stretch take up to 24 KiB.

use std::arch::x86_64::*;

use super::{Floats256, Floats512};
use crate::kernels::dot::Dot;
use crate::kernels::dot::skipping::{Marks, SkippingKernels, Skips, Summed, Sweep, mark};
use crate::kernels::dot::tile::TileKernels;
use crate::kernels::lanes::inlined;
use crate::kernels::simd::Simd;

/// The percentages were measured on Zen 3. A narrow sweep has too few sums to keep both multipliers busy.
pub(in crate::kernels::dot) const SKIPPING_AVX2: &SkippingKernels = &SkippingKernels {
    stretch: Floats256::STRETCH,
    most_panels: 4,
    sweeps: &[
        Sweep::new::<Floats256, 4, 4, 3>(80),
        Sweep::new::<Floats256, 4, 3, 3>(80),
        Sweep::new::<Floats256, 4, 2, 3>(79),
        Sweep::new::<Floats256, 3, 3, 3>(78),
        Sweep::new::<Floats256, 3, 2, 3>(76),
        Sweep::new::<Floats256, 3, 1, 3>(72),
        Sweep::new::<Floats256, 2, 2, 3>(68),
        Sweep::new::<Floats256, 2, 1, 3>(60),
        Sweep::new::<Floats256, 2, 2, 2>(54),
    ],
    finishers: &[TileKernels::plain::<Summed<Floats256>, 4, 3>(), TileKernels::plain::<Summed<Floats256>, 4, 2>()],
    mark: mark::<Floats256>,
};

/// The percentages are four fifths of AVX2's for as many vectors, as a margin: they were not measured.
pub(in crate::kernels::dot) const SKIPPING_AVX512: &SkippingKernels = &SkippingKernels {
    stretch: Floats512::STRETCH,
    most_panels: 2,
    sweeps: &[
        Sweep::new::<Floats512, 2, 2, 4>(61),
        Sweep::new::<Floats512, 2, 1, 4>(57),
        Sweep::new::<Floats512, 2, 2, 3>(54),
        Sweep::new::<Floats512, 2, 1, 3>(48),
        Sweep::new::<Floats512, 1, 1, 4>(43),
    ],
    finishers: &[
        TileKernels::plain::<Summed<Floats512>, 4, 4>(),
        TileKernels::plain::<Summed<Floats512>, 4, 3>(),
        TileKernels::plain::<Summed<Floats512>, 4, 2>(),
    ],
    mark: mark::<Floats512>,
};

impl Skips for Floats256 {
    #[inline(always)]
    unsafe fn marks(from: *const f32) -> u16 {
        // SAFETY: the caller guarantees the instruction set and both vectors.
        unsafe {
            let low = _mm256_cmp_ps::<_CMP_NEQ_UQ>(_mm256_loadu_ps(from), _mm256_setzero_ps());
            let high = _mm256_cmp_ps::<_CMP_NEQ_UQ>(_mm256_loadu_ps(from.add(8)), _mm256_setzero_ps());
            (_mm256_movemask_ps(low) | _mm256_movemask_ps(high) << 8) as u16
        }
    }

    #[inline(always)]
    unsafe fn all_marks(from: *const f32) -> Marks {
        // SAFETY: the caller guarantees the instruction set and the eight vectors.
        unsafe {
            let s = Self::simd();
            let flags = inlined!(|vector: usize| {
                s.to_bits(_mm256_cmp_ps::<_CMP_NEQ_UQ>(_mm256_loadu_ps(from.add(8 * vector)), _mm256_setzero_ps()))
            });
            let low = _mm256_movemask_epi8(s.pack_i8([flags(0), flags(1), flags(2), flags(3)]));
            let high = _mm256_movemask_epi8(s.pack_i8([flags(4), flags(5), flags(6), flags(7)]));
            Marks::from(low as u32) | Marks::from(high as u32) << u32::BITS
        }
    }
}

impl Skips for Floats512 {
    const STRETCH: usize = 48;

    #[inline(always)]
    unsafe fn marks(from: *const f32) -> u16 {
        // SAFETY: the caller guarantees the instruction set and the vector.
        unsafe { _mm512_cmp_ps_mask::<_CMP_NEQ_UQ>(_mm512_loadu_ps(from), _mm512_setzero_ps()) }
    }
}
