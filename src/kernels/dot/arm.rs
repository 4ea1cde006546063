//! Dot products on arm64.

use std::arch::aarch64::*;
use std::arch::asm;

use super::{Dot, Kernels, Narrow, Vector, Word, kernels};
use crate::kernels::epilogue::ByteRange;
use crate::kernels::simd::Baseline;

pub(super) const QUADS: &Kernels = kernels!(Quads, 8 x 1, 8 x 2, 6 x 3, 5 x 4);

struct Quads;

impl Dot for Quads {
    type Simd = Baseline;
    const WORD: Word = Word::Quad { flip: 0 };

    #[inline(always)]
    unsafe fn enter(kernel: impl FnOnce()) {
        #[inline(never)]
        #[target_feature(enable = "dotprod")]
        fn compiled(kernel: impl FnOnce()) {
            kernel();
        }
        // SAFETY: the same contract.
        unsafe { compiled(kernel) }
    }

    #[inline(always)]
    unsafe fn dot(mut sums: Vector<Self>, activations: Vector<Self>, weights: Vector<Self>) -> Vector<Self> {
        // SAFETY: the CPU has the instruction, whose intrinsic is not yet stable.
        unsafe {
            asm!(
                ".arch_extension dotprod",
                "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
                inout(vreg) sums,
                in(vreg) activations,
                in(vreg) weights,
                options(pure, nomem, nostack)
            );
        }
        sums
    }

    #[inline(always)]
    unsafe fn dot_lane(
        mut sums: Vector<Self>,
        activations: Vector<Self>,
        lane: usize,
        weights: Vector<Self>,
    ) -> Vector<Self> {
        macro_rules! by_lane {
            ($lane:literal) => {
                asm!(
                    ".arch_extension dotprod",
                    concat!("sdot {0:v}.4s, {1:v}.16b, {2:v}.4b[", $lane, "]"),
                    inout(vreg) sums,
                    in(vreg) weights,
                    in(vreg) activations,
                    options(pure, nomem, nostack)
                )
            };
        }
        // SAFETY: as in `dot`.
        unsafe {
            match lane {
                0 => by_lane!(0),
                1 => by_lane!(1),
                2 => by_lane!(2),
                _ => by_lane!(3),
            }
        }
        sums
    }
}

impl Narrow for Baseline {
    #[inline(always)]
    fn narrow(self, [a, b, c, d]: [float32x4_t; 4], range: ByteRange) -> int32x4_t {
        // SAFETY: every arm64 CPU has NEON.
        unsafe {
            let zero_point = vdupq_n_s16(range.zero_point);
            let low = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(a)), vcvtnq_s32_f32(b)), zero_point);
            let high = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(c)), vcvtnq_s32_f32(d)), zero_point);
            let bytes = vqmovn_high_s16(vqmovn_s16(low), high);
            let bytes = vminq_s8(vmaxq_s8(bytes, vdupq_n_s8(range.min)), vdupq_n_s8(range.max));
            vreinterpretq_s32_s8(veorq_s8(bytes, vdupq_n_s8(range.flip as i8)))
        }
    }
}
