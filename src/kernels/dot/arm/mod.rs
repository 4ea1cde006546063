//! Dot products on arm64.
//!
//! A multiply here can take one lane of a register, so the tiles load four words of each pixel at once. The intrinsics
//! of the newer instructions are not yet stable, and so they are written as assembly.

mod dotprod;
mod half;
mod i8mm;
mod widening;

use std::arch::aarch64::*;

pub(super) use half::round_to_halves;

use super::{Dot, Kernels, Narrow, WORD, Word, kernels, unroll};
use crate::kernels::gemm::tile::{Sums, Tiles, read_vectors, starting_sums};
use crate::kernels::simd::{Baseline, Simd};

pub(super) const FLOAT: &Kernels = kernels!(Floats, 8 x 1, 8 x 2, 6 x 3, 5 x 4);
pub(super) const HALF: &Kernels = kernels!(half::Halves, 8 x 1, 6 x 2, 6 x 3, 5 x 4; depthwise Floats);
pub(super) const WIDENING: &Kernels = kernels!(widening::Widening, 8 x 1, 4 x 2, 4 x 3, 4 x 4);
pub(super) const DOTPROD: &Kernels = kernels!(dotprod::Quads, 8 x 1, 8 x 2, 6 x 3, 5 x 4);
pub(super) const I8MM: &Kernels = kernels!(i8mm::Matrices, 8 x 1, 8 x 2, 6 x 3, 4 x 4; depthwise dotprod::Quads);

type V = float32x4_t;

/// Implements [`Dot::enter`] for kernels that need this feature.
macro_rules! enter_with {
    ($feature:literal) => {
        #[inline(always)]
        unsafe fn enter(kernel: impl FnOnce()) {
            #[inline(never)]
            #[target_feature(enable = $feature)]
            fn compiled(kernel: impl FnOnce()) {
                kernel();
            }
            // SAFETY: the same contract.
            unsafe { compiled(kernel) }
        }
    };
}
use enter_with;

/// An arithmetic whose tiles are made by [`products_by_lane`].
trait ByLane: Dot<Simd = Baseline> {
    /// What is done once to four words of activations.
    #[inline(always)]
    unsafe fn prepare(words: V) -> V {
        words
    }

    /// Adds to a row of sums the products of `weights` with one of `words`.
    unsafe fn dot_lane<const VECTORS: usize>(sums: &mut [V; VECTORS], words: V, lane: usize, weights: &[V; VECTORS]);
}

/// [`Dot::tile`], from these sums on.
#[inline(always)]
unsafe fn products_by_lane<D: ByLane, const ROWS: usize, const VECTORS: usize>(
    job: &Tiles<'_>,
    inputs: [*mut u8; ROWS],
    mut sums: Sums<D, ROWS, VECTORS>,
) -> Sums<D, ROWS, VECTORS> {
    let mut weights = job.weights.cast::<f32>();
    // SAFETY: within the segments and the panel.
    unsafe {
        macro_rules! multiply {
            ($at:expr, $count:literal) => {{
                let mut words = [D::simd().splat(0.0); ROWS];
                unroll!(row in 0..ROWS => words[row] = D::prepare(load_words::<$count>(inputs[row].add($at))));
                unroll!(lane in 0..$count, at most 5 => {
                    let vectors = read_vectors::<D, VECTORS>(&mut weights);
                    unroll!(row in 0..ROWS => D::dot_lane(&mut sums[row], words[row], lane, &vectors));
                });
            }};
        }
        let whole = job.segment_bytes / (4 * WORD) * (4 * WORD);
        for &segment in job.segments {
            let mut at = segment;
            while at != segment + whole {
                multiply!(at, 4);
                at = opaque(at + 4 * WORD);
            }
            while at != segment + job.segment_bytes {
                multiply!(at, 1);
                at = opaque(at + WORD);
            }
        }
    }
    sums
}

/// Hides an offset's value. The compiler would otherwise turn it into a pointer for each row, and step them all.
#[inline(always)]
fn opaque(mut offset: usize) -> usize {
    // SAFETY: there is no instruction.
    unsafe { std::arch::asm!("/* {0} */", inout(reg) offset, options(pure, nomem, nostack, preserves_flags)) };
    offset
}

/// One, two or four words in the first lanes, with a single instruction.
#[inline(always)]
unsafe fn load_words<const COUNT: usize>(from: *const u8) -> V {
    // SAFETY: the caller vouches for that many words.
    unsafe {
        match COUNT {
            1 => vsetq_lane_f32::<0>(from.cast::<f32>().read_unaligned(), vdupq_n_f32(0.0)),
            2 => vcombine_f32(from.cast::<float32x2_t>().read_unaligned(), vdup_n_f32(0.0)),
            _ => from.cast::<V>().read_unaligned(),
        }
    }
}

/// `by_lane!(lane, |LANE| expression)` makes a constant of a lane that is known once the tile is unrolled.
macro_rules! by_lane {
    ($lane:expr, |$name:ident| $body:expr) => {
        by_lane!(@match $lane, $name, $body, 0 => 0, 1 => 1, 2 => 2, _ => 3)
    };
    (@match $lane:expr, $name:ident, $body:expr, $($pattern:pat => $value:literal),*) => {
        match $lane {
            $($pattern => {
                const $name: i32 = $value;
                $body
            })*
        }
    };
}
use by_lane;

/// Implements [`Dot::tile`] for a [`ByLane`] whose sums need no finishing.
macro_rules! tile_by_lane {
    () => {
        #[inline(always)]
        unsafe fn tile<const ROWS: usize, const VECTORS: usize>(
            job: &mut Tiles<'_>,
            inputs: [*mut u8; ROWS],
            pixels: usize,
        ) -> Sums<Self, ROWS, VECTORS> {
            // SAFETY: the same contract.
            unsafe {
                let sums = starting_sums::<Self, ROWS, VECTORS>(job, pixels);
                products_by_lane::<Self, ROWS, VECTORS>(job, inputs, sums)
            }
        }
    };
}
use tile_by_lane;

struct Floats;

impl Dot for Floats {
    type Simd = Baseline;
    const WORD: Word = Word::Float;

    tile_by_lane!();

    #[inline(always)]
    unsafe fn dot(sums: V, activations: V, weights: V) -> V {
        Baseline {}.mul_add(activations, weights, sums)
    }
}

impl ByLane for Floats {
    #[inline(always)]
    unsafe fn dot_lane<const VECTORS: usize>(sums: &mut [V; VECTORS], words: V, lane: usize, weights: &[V; VECTORS]) {
        // SAFETY: every arm64 CPU has NEON.
        unsafe {
            unroll!(vector in 0..VECTORS, at most 5 => {
                sums[vector] = by_lane!(lane, |LANE| vfmaq_laneq_f32::<LANE>(sums[vector], weights[vector], words));
            });
        }
    }
}

impl Narrow for Baseline {
    #[inline(always)]
    fn narrow(self, [a, b, c, d]: [V; 4], zero_point: i16) -> int32x4_t {
        // SAFETY: every arm64 CPU has NEON.
        unsafe {
            let zero_point = vdupq_n_s16(zero_point);
            let low = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(a)), vcvtnq_s32_f32(b)), zero_point);
            let high = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(c)), vcvtnq_s32_f32(d)), zero_point);
            vreinterpretq_s32_s8(vqmovn_high_s16(vqmovn_s16(low), high))
        }
    }
}
