//! Half-precision products, at twice the rate of single precision.
//!
//! Each channel has two half-precision sums, for the even and the odd elements. The bias and all that follows it stay
//! in single precision.

use std::arch::aarch64::*;
use std::arch::asm;

use super::*;
use crate::kernels::dot::Arrangement;

pub(super) struct Halves;

/// One instruction of the `fp16` extension, from registers to a register.
macro_rules! fp16 {
    ($instruction:literal, $($operands:tt)*) => {
        asm!(".arch_extension fp16", $instruction, $($operands)*, options(pure, nomem, nostack, preserves_flags))
    };
}

impl Dot for Halves {
    type Simd = Baseline;
    const WORD: Word = Word::Half;
    const ARRANGEMENT: Arrangement = Arrangement::SplitVectors;

    enter_with!("fp16");

    #[inline(always)]
    unsafe fn dot(mut sums: V, activations: V, weights: V) -> V {
        // SAFETY: the caller guarantees the instruction set, and the instruction touches only registers.
        unsafe { fp16!("fmla {0:v}.8h, {1:v}.8h, {2:v}.8h", inout(vreg) sums, in(vreg) activations, in(vreg) weights) };
        sums
    }

    #[inline(always)]
    unsafe fn tile<const ROWS: usize, const VECTORS: usize>(
        job: &mut TileJob<'_>,
        inputs: [*mut u8; ROWS],
        pixels: usize,
    ) -> Sums<Self, ROWS, VECTORS> {
        // SAFETY: the caller guarantees the instruction set, and a job that is valid for these pixels.
        unsafe {
            let halves = products_by_lane::<Self, ROWS, VECTORS>(job, inputs, [[vdupq_n_f32(0.0); VECTORS]; ROWS]);
            let mut sums = starting_sums::<Self, ROWS, VECTORS>(job, pixels);
            unroll!(row in 0..ROWS => unroll!(vector in 0..VECTORS, at most 5 => {
                let even = vector & !1;
                let mut total = halves[row][even];
                let widened: V;
                if even + 1 < VECTORS {
                    fp16!("fadd {0:v}.8h, {1:v}.8h, {2:v}.8h", lateout(vreg) total, in(vreg) total, in(vreg) halves[row][even + 1]);
                } else {
                    fp16!("faddp {0:v}.8h, {1:v}.8h, {1:v}.8h", lateout(vreg) total, in(vreg) total);
                }
                if vector == even {
                    fp16!("fcvtl {0:v}.4s, {1:v}.4h", lateout(vreg) widened, in(vreg) total);
                } else {
                    fp16!("fcvtl2 {0:v}.4s, {1:v}.8h", lateout(vreg) widened, in(vreg) total);
                }
                sums[row][vector] = vaddq_f32(sums[row][vector], widened);
            }));
            sums
        }
    }
}

impl ByLane for Halves {
    #[inline(always)]
    unsafe fn dot_lane<const VECTORS: usize>(sums: &mut [V; VECTORS], words: V, lane: usize, weights: &[V; VECTORS]) {
        // SAFETY: the caller guarantees the instruction set, and the instruction touches only registers.
        unsafe {
            macro_rules! by_element {
                ($vector:expr, $element:literal) => {
                    by_lane!(lane, |LANE| fp16!(
                        "fmla {0:v}.8h, {1:v}.8h, {2:v}.h[{3}]",
                        inout(vreg) sums[$vector],
                        in(vreg) weights[$vector],
                        in(vreg_low16) words,
                        const 2 * LANE + $element
                    ))
                };
            }
            unroll!(pair in 0..VECTORS / 2, at most 5 => {
                by_element!(2 * pair, 0);
                by_element!(2 * pair + 1, 1);
            });
            if VECTORS % 2 == 1 {
                let word = by_lane!(lane, |LANE| vdupq_laneq_f32::<LANE>(words));
                sums[VECTORS - 1] = Self::dot(sums[VECTORS - 1], word, weights[VECTORS - 1]);
            }
        }
    }
}

/// Rounds floats to half precision. Every arm64 CPU has the instructions.
pub(in crate::kernels) fn round_to_halves(floats: &[f32], halves: &mut [u16]) {
    let narrow = |floats: [V; 2]| -> [u16; 8] {
        let halves: V;
        // SAFETY: every arm64 CPU has these instructions, and they touch only registers.
        unsafe {
            asm!(
                "fcvtn {0:v}.4h, {1:v}.4s",
                "fcvtn2 {0:v}.8h, {2:v}.4s",
                out(vreg) halves,
                in(vreg) floats[0],
                in(vreg) floats[1],
                options(pure, nomem, nostack, preserves_flags)
            );
        }
        bytemuck::cast(halves)
    };
    let (floats, last_floats) = floats.as_chunks::<8>();
    let (halves, last_halves) = halves.as_chunks_mut::<8>();
    floats.iter().zip(halves).for_each(|(floats, halves)| *halves = narrow(bytemuck::cast(*floats)));
    if !last_floats.is_empty() {
        let s = Baseline {};
        let (first, second) = last_floats.split_at(last_floats.len().min(4));
        last_halves.copy_from_slice(&narrow([s.load(first), s.load(second)])[..last_floats.len()]);
    }
}
