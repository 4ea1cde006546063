//! Dot products on arm64.
//!
//! A multiply here can take one lane of a register, so the tiles load four words of each pixel at once. The intrinsics
//! of the newer instructions are not yet stable, and so they are written as assembly.

mod dotprod;
mod half;
mod i8mm;
mod in_order;
mod skipping;
mod widening;

use std::arch::aarch64::*;
use std::ops::Range;

pub(super) use skipping::SKIPPING;

use super::family::kernels;
use super::tile::{Sums, TileJob, starting_sums};
use super::{Dot, Kernels, WORD, Word, enter_with, read_vectors};
use crate::kernels::simd::{Baseline, Simd};
use crate::kernels::unroll::{opaque_to_lints, unroll};

pub(super) const FLOAT: &Kernels = kernels!(Floats, 8 x 1, 8 x 2, 6 x 3, 5 x 4);
pub(super) const HALF: &Kernels = kernels!(half::HalfFloats, 8 x 1, 8 x 2, 6 x 3, 5 x 4);
pub(super) const WIDENING: &Kernels = kernels!(widening::Widening, 8 x 1, 4 x 2, 4 x 3, 4 x 4);
pub(super) const DOTPROD: &Kernels = kernels!(dotprod::Quads, 8 x 1, 8 x 2, 6 x 3, 5 x 4);
pub(super) const I8MM: &Kernels = kernels!(i8mm::Squares, 8 x 1, 8 x 2, 6 x 3, 4 x 4; depthwise dotprod::Quads);

type V = float32x4_t;
const VECTOR_BYTES: usize = size_of::<V>();

/// An arithmetic whose tiles are made by [`products_by_lane`].
trait ByLane: Dot<Simd = Baseline> {
    const HAS_IN_ORDER_LOOP: bool = false;

    /// What is done once to four words of activations.
    #[inline(always)]
    unsafe fn prepare(words: V) -> V {
        words
    }

    /// The loop for small cores, over whole vectors of each pixel's input, if this arithmetic has one.
    ///
    /// # Safety
    /// As for [`in_order::floats`].
    #[inline(always)]
    unsafe fn in_order<const ROWS: usize, const VECTORS: usize>(
        sums: [[V; VECTORS]; ROWS],
        _inputs: [*mut u8; ROWS],
        _weights: &mut *const f32,
        _bytes: Range<usize>,
    ) -> [[V; VECTORS]; ROWS] {
        sums
    }

    /// Adds to a row of sums the products of `weights` with one of `words`.
    unsafe fn dot_lane<const VECTORS: usize>(sums: &mut [V; VECTORS], words: V, lane: usize, weights: &[V; VECTORS]);
}

/// [`Dot::tile`], from these sums on.
///
/// # Safety
/// The CPU has the instructions of `D`, and `job` is valid for each of the pixels `inputs`.
#[inline(always)]
unsafe fn products_by_lane<D: ByLane, const ROWS: usize, const VECTORS: usize>(
    job: &TileJob<'_>,
    inputs: [*mut u8; ROWS],
    mut sums: Sums<D, ROWS, VECTORS>,
) -> Sums<D, ROWS, VECTORS> {
    let mut weights = job.weights.cast::<f32>();
    // SAFETY: the caller guarantees a valid job. Four words are read only where the segment has them, and the panel has
    // a row for each word.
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
        let whole = job.segment_bytes / VECTOR_BYTES * VECTOR_BYTES;
        for &segment in job.segments {
            let mut at = segment;
            if D::HAS_IN_ORDER_LOOP && in_order::is_its_tile(ROWS, VECTORS) && job.is_on_small_core && whole > 0 {
                sums = D::in_order(sums, inputs, &mut weights, at..at + whole);
                at += whole;
            } else {
                while at != segment + whole {
                    multiply!(at, 4);
                    at = opaque(at + VECTOR_BYTES);
                }
            }
            // Bytes have short sums, of which the last few words are much.
            if D::INTEGER && ROWS >= 4 && VECTORS == 4 {
                if job.segment_bytes & (2 * WORD) != 0 {
                    multiply!(at, 2);
                    at += 2 * WORD;
                }
                if job.segment_bytes & WORD != 0 {
                    multiply!(at, 1);
                }
                continue;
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
    // SAFETY: the assembly is only a comment, so it leaves the register as it is.
    unsafe { std::arch::asm!("/* {0} */", inout(reg) offset, options(pure, nomem, nostack, preserves_flags)) };
    offset
}

/// Hides where a pointer points.
#[inline(always)]
fn opaque_pointer<T>(mut pointer: *const T) -> *const T {
    // SAFETY: the assembly is only a comment, so it leaves the register as it is.
    unsafe { std::arch::asm!("/* {0} */", inout(reg) pointer, options(readonly, nostack, preserves_flags)) };
    pointer
}

/// Loads the same vectors for each row, two with one instruction. The compiler would load them once and copy them,
/// which takes twice the instructions, and those from the vector units.
///
/// # Safety
/// That many vectors are readable.
#[inline(always)]
pub(super) unsafe fn load_each_row<const ROWS: usize, const VECTORS: usize>(from: *const f32) -> [[V; VECTORS]; ROWS] {
    let mut rows = [[Baseline {}.splat(0.0); VECTORS]; ROWS];
    // SAFETY: the caller guarantees the vectors, and the assembly reads two of them.
    unroll!(row in 0..ROWS => unsafe {
        macro_rules! load_pair {
            ($first:literal) => {
                let (first, second);
                std::arch::asm!(
                    "ldp {0:q}, {1:q}, [{2}, #{3}]",
                    lateout(vreg) first,
                    lateout(vreg) second,
                    in(reg) from,
                    const $first * VECTOR_BYTES,
                    options(readonly, nostack, preserves_flags)
                );
                rows[row][opaque_to_lints($first)] = first;
                rows[row][opaque_to_lints($first + 1)] = second;
            };
        }
        if VECTORS >= 2 {
            load_pair!(0);
        }
        if VECTORS >= 4 {
            load_pair!(2);
        }
        if VECTORS % 2 == 1 {
            rows[row][VECTORS - 1] = from.cast::<V>().add(VECTORS - 1).read_unaligned();
        }
    });
    rows
}

/// One, two or four words in the first lanes, with a single instruction.
///
/// # Safety
/// That many words are readable.
#[inline(always)]
unsafe fn load_words<const COUNT: usize>(from: *const u8) -> V {
    // SAFETY: every arm64 CPU has NEON, and the caller guarantees the `COUNT` words that are read.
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
            job: &mut TileJob<'_>,
            inputs: [*mut u8; ROWS],
            pixels: usize,
        ) -> Sums<Self, ROWS, VECTORS> {
            // SAFETY: the caller guarantees the instruction set, and a job that is valid for these pixels.
            unsafe {
                let sums = starting_sums::<Self, ROWS, VECTORS>(job, pixels);
                products_by_lane::<Self, ROWS, VECTORS>(job, inputs, sums)
            }
        }
    };
}
use tile_by_lane;

/// Implements [`ByLane::in_order`] with this function of [`in_order`].
macro_rules! in_order_loop {
    ($function:ident) => {
        const HAS_IN_ORDER_LOOP: bool = true;

        #[inline(always)]
        unsafe fn in_order<const ROWS: usize, const VECTORS: usize>(
            sums: [[V; VECTORS]; ROWS],
            inputs: [*mut u8; ROWS],
            weights: &mut *const f32,
            bytes: Range<usize>,
        ) -> [[V; VECTORS]; ROWS] {
            // SAFETY: the caller guarantees the instruction set, the inputs and the weights.
            unsafe { in_order::$function(sums, inputs, weights, bytes) }
        }
    };
}
use in_order_loop;

struct Floats;

impl Dot for Floats {
    type Simd = Baseline;
    const WORD: Word = Word::Float;

    enter_with!("neon");
    tile_by_lane!();

    #[inline(always)]
    unsafe fn dot(sums: V, activations: V, weights: V) -> V {
        Baseline {}.mul_add(activations, weights, sums)
    }
}

impl ByLane for Floats {
    in_order_loop!(floats);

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
