//! The inner loops of a float layer that skip the zeros in its input, of which a ReLU leaves many.
//!
//! A tile shares each weight between its pixels, and so cannot skip what only some of them lack. These loops take one
//! pixel through a *sweep* of several panels instead. That needs a load for each product, so the input is cut into
//! *stretches* whose weights stay in the first-level cache, and the sums wait in memory between those. Each sum takes
//! its terms in the order that a tile does, and so has the same bits, unless they are those of a negative zero.

use std::marker::PhantomData;

use super::tile::{Sums, TileJob, TileKernels, opaque};
use super::{Dot, Vector, WORD, Word, read_vectors};
use crate::kernels::cache::{CACHE_LINE, CAN_PREFETCH, prefetch};
use crate::kernels::simd::Simd;
use crate::kernels::unroll::unroll;
use crate::kernels::walk::Walk;

/// The most panels in a sweep.
pub(in crate::kernels) const MOST_PANELS: usize = 4;
/// The floats that are compared with zero at once. No segment may be shorter.
pub(in crate::kernels) const MARKED_AT_ONCE: usize = 16;

/// A bit for each word of a pixel's stretch, set if the word is not zero.
pub(in crate::kernels) type Marks = u64;

/// Float arithmetic that can find zeros.
pub(super) trait Skips: Dot {
    /// The words in a stretch: a multiple of [`MARKED_AT_ONCE`], and no more than [`Marks`] has bits.
    const STRETCH: usize = Marks::BITS as usize;

    /// The [`Marks`] of [`MARKED_AT_ONCE`] floats.
    ///
    /// # Safety
    /// The CPU has the instructions, and that many floats are readable.
    unsafe fn marks(from: *const f32) -> u16;

    /// The same for a whole stretch.
    #[inline(always)]
    unsafe fn all_marks(from: *const f32) -> Marks {
        let mut bits = 0;
        unroll!(part in 0..Self::STRETCH / MARKED_AT_ONCE, at most 5 => {
            // SAFETY: the caller guarantees the instruction set and the floats.
            bits |= Marks::from(unsafe { Self::marks(from.add(part * MARKED_AT_ONCE)) }) << (part * MARKED_AT_ONCE);
        });
        bits
    }
}

/// One stretch of some pixels, through one sweep. Each array has an entry for each panel.
///
/// A job is *valid* if each marked word is readable and has a row in each panel, and each panel's earlier sums are
/// readable, and its sums writable by this thread alone.
pub(in crate::kernels) struct SweepJob<'a> {
    /// At the stretch's first word.
    pub input: Walk,
    /// Of each pixel.
    pub marks: &'a [Marks],
    /// At the stretch's first row.
    pub weights: [*const u8; MOST_PANELS],
    /// The rows that the next job reads, and how many cache lines of them to fetch for each pixel.
    pub upcoming: [*const u8; MOST_PANELS],
    pub upcoming_lines: usize,
    /// The panel's vectors for each pixel in turn.
    pub sums: [*mut u8; MOST_PANELS],
    /// What the sums go on from: themselves, or in the first stretch one row for all the pixels.
    pub earlier: [*const u8; MOST_PANELS],
    pub is_first: bool,
}

/// The kernel for one row of panels.
pub(in crate::kernels) struct Sweep {
    pub panels: usize,
    pub vectors: usize,
    /// Of the first panel. The later ones have as many, or from some panel on one less.
    pub widest: usize,
    /// It beats the tiles if it does at most this percentage of their products.
    pub most_work: usize,
    /// Needs a CPU that has the instructions, and a valid job.
    pub kernel: unsafe fn(&SweepJob<'_>),
}

impl Sweep {
    /// The first `WIDE` panels have `WIDEST` vectors.
    pub(super) const fn new<D: Dot, const PANELS: usize, const WIDE: usize, const WIDEST: usize>(
        most_work: usize,
    ) -> Self {
        let vectors = PANELS * (WIDEST - 1) + WIDE;
        Self { panels: PANELS, vectors, widest: WIDEST, most_work, kernel: sweep::<D, PANELS, WIDE, WIDEST> }
    }
}

/// Needs a CPU that has the instructions. The other conditions are those of [`mark`].
type Marker = unsafe fn(Walk, usize, usize, &mut [Marks]);

pub(in crate::kernels) struct SkippingKernels {
    /// [`Skips::STRETCH`].
    pub stretch: usize,
    /// The most panels in any of the sweeps.
    pub most_panels: usize,
    pub sweeps: &'static [Sweep],
    /// Take a sweep's sums as their input, and hand them to the epilogue. The first is for the widest panels, and each
    /// of the others for a vector less.
    pub finishers: &'static [TileKernels],
    pub mark: Marker,
}

/// Marks a segment of `len` words. `marks` has, for each of its stretches, those of each of `pixels`.
///
/// # Safety
/// The CPU has the instructions of `D`. The words of each pixel are readable, and at least [`MARKED_AT_ONCE`].
pub(super) unsafe fn mark<D: Skips>(mut input: Walk, pixels: usize, len: usize, marks: &mut [Marks]) {
    // SAFETY: the caller guarantees the instruction set and the words, and each stretch is cut to those.
    unsafe {
        D::enter(
            #[inline(always)]
            move || {
                let whole = len / D::STRETCH;
                for pixel in 0..pixels {
                    let from = input.advance().cast::<f32>();
                    for stretch in 0..whole {
                        marks[stretch * pixels + pixel] = D::all_marks(from.add(stretch * D::STRETCH));
                    }
                    if !len.is_multiple_of(D::STRETCH) {
                        marks[whole * pixels + pixel] = some_marks::<D>(from.add(whole * D::STRETCH), len % D::STRETCH);
                    }
                }
            },
        );
    }
}

/// # Safety
/// The CPU has the instructions of `D`. The `len` words are readable, and so are [`MARKED_AT_ONCE`] that end with them.
#[inline(always)]
unsafe fn some_marks<D: Skips>(from: *const f32, len: usize) -> Marks {
    let mut bits = 0;
    for first in (0..len).step_by(MARKED_AT_ONCE) {
        let end = len.min(first + MARKED_AT_ONCE);
        // SAFETY: the caller guarantees the instruction set, and the floats that end with any of the words from there on.
        let marks = unsafe { D::marks(from.add(end).sub(MARKED_AT_ONCE)) };
        bits |= Marks::from(marks >> (first + MARKED_AT_ONCE - end)) << first;
    }
    bits
}

/// A [`Sweep::kernel`].
unsafe fn sweep<D: Dot, const PANELS: usize, const WIDE: usize, const WIDEST: usize>(job: &SweepJob<'_>) {
    // Repeats a statement for each vector, with its place in row `$row` of its panel's part of `$panels`.
    macro_rules! each_vector {
        (|$panel:ident, $vector:ident, $place:ident in $panels:ident at $row:ident| $body:expr) => {{
            let lanes = D::Simd::LANES;
            let wide = opaque($row * WIDEST * lanes * WORD);
            let narrow = opaque($row * (WIDEST - 1) * lanes * WORD);
            unroll!($panel in 0..PANELS, at most 5 => {
                let start = $panels[$panel].add(if $panel < WIDE { wide } else { narrow }).cast::<f32>();
                unroll!($vector in 0..WIDEST, at most 5 => if $panel < WIDE || $vector < WIDEST - 1 {
                    let $place = start.add($vector * lanes);
                    $body
                });
            })
        }};
    }
    // SAFETY: the caller guarantees the instruction set and a valid job, and only marked words are read.
    unsafe {
        D::enter(
            #[inline(always)]
            move || {
                let s = D::simd();
                let lanes = D::Simd::LANES;
                let weights = job.weights;
                let mut input = job.input;
                let mut fetched = 0;
                for (pixel, &marks) in job.marks.iter().enumerate() {
                    // Reading these again for each pixel leaves the registers to the inner loop.
                    let job = std::hint::black_box(job);
                    let earlier = job.earlier;
                    let earlier_row = if job.is_first { 0 } else { pixel };
                    let mut sums = [[s.splat(0.0); WIDEST]; PANELS];
                    each_vector!(|panel, vector, place in earlier at earlier_row| sums[panel][vector] = s.read(place, lanes));
                    for _ in (0..job.upcoming_lines).filter(|_| CAN_PREFETCH) {
                        unroll!(panel in 0..PANELS, at most 5 => prefetch(job.upcoming[panel].wrapping_add(fetched)));
                        fetched += CACHE_LINE;
                    }
                    let words = input.advance().cast::<f32>();
                    let mut left = marks;
                    while left != 0 {
                        let index = left.trailing_zeros() as usize;
                        left &= left - 1;
                        let word = s.splat(words.add(index).read_unaligned());
                        each_vector!(|panel, vector, place in weights at index| {
                            sums[panel][vector] = s.mul_add(word, s.read(place, lanes), sums[panel][vector]);
                        });
                    }
                    let kept = job.sums;
                    each_vector!(|panel, vector, place in kept at pixel| s.write(place, lanes, sums[panel][vector]));
                }
            },
        );
    }
}

/// Tiles whose input is their float sums.
pub(super) struct Summed<D>(PhantomData<D>);

impl<D: Dot> Dot for Summed<D> {
    type Simd = D::Simd;
    const WORD: Word = Word::Float;

    #[inline(always)]
    unsafe fn enter(kernel: impl FnOnce()) {
        // SAFETY: the caller guarantees the instruction set.
        unsafe { D::enter(kernel) }
    }

    unsafe fn dot(sums: Vector<Self>, activations: Vector<Self>, weights: Vector<Self>) -> Vector<Self> {
        // SAFETY: the caller guarantees the instruction set.
        unsafe { D::dot(sums, activations, weights) }
    }

    #[inline(always)]
    unsafe fn tile<const ROWS: usize, const VECTORS: usize>(
        _: &mut TileJob<'_>,
        inputs: [*mut u8; ROWS],
        _: usize,
    ) -> Sums<Self, ROWS, VECTORS> {
        // SAFETY: the caller guarantees the instruction set, and a job whose input has the sums of each pixel.
        unsafe {
            let mut sums = [[Self::simd().splat(0.0); VECTORS]; ROWS];
            unroll!(row in 0..ROWS => sums[row] = read_vectors::<D, VECTORS>(&mut inputs[row].cast_const().cast()));
            sums
        }
    }
}
