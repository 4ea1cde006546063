//! The innermost loop of every matrix product and dense convolution: a few pixels by a few vectors of channels.

use super::{COPIES_JOBS, Dot, Vector, WORD, read_vectors, starts};
use crate::kernels::cache::{CAN_PREFETCH, prefetch};
use crate::kernels::epilogue::{Epilogue, Target};
use crate::kernels::simd::{Narrow, Simd};
use crate::kernels::unroll::unroll;
use crate::kernels::walk::Walk;

/// One panel of weights, applied to a run of pixels. The kernels move the cursors on.
///
/// A job is *valid* for some pixels if, for each of them, every segment is readable, there is a term unless there are
/// none, and the target is [valid](Target); and if `weights` is a whole panel for those segments, packed for the kernel
/// that runs. `Packing::multiply` makes every job, and establishes this.
#[derive(Clone, Copy)]
pub(in crate::kernels) struct TileJob<'a> {
    pub input: Walk,
    /// Where each run of `segment_bytes` lies, from a pixel's address.
    pub segments: &'a [usize],
    /// Whole words, and not none.
    pub segment_bytes: usize,
    pub weights: *const u8,
    /// From this panel's weights to the next one's.
    pub panel_bytes: usize,
    /// For limited weights: what each of the panel's vectors lacks.
    #[cfg(target_arch = "x86_64")]
    pub excess: &'a [Vec<super::Excess>],
    pub upcoming: Upcoming,
    /// Null, or an integer for each pixel to take from all its sums.
    pub pixel_terms: *const i32,
    pub epilogue: &'a Epilogue,
    pub target: Target,
    /// Whether the target is far enough from the cache, and a tile long enough, to fetch it ahead.
    pub is_target_cold: bool,
    /// Whether to take the loops that are scheduled for cores which run in order.
    #[cfg(target_arch = "aarch64")]
    pub is_on_small_core: bool,
    /// For halves, the input that goes into one partial sum: whole vectors, and not none.
    #[cfg(target_arch = "aarch64")]
    pub partial_sum_bytes: usize,
}

/// The next panel's weights, which are fetched while this one's are multiplied.
#[derive(Clone, Copy)]
pub(in crate::kernels) struct Upcoming {
    pub at: *const u8,
    /// How far to go on with each row of the panel.
    pub step: usize,
}

impl TileJob<'_> {
    /// The terms of the next `pixels`, if there are any. The last is repeated to fill the array.
    ///
    /// # Safety
    /// The job is valid for `pixels`, which is not zero.
    #[inline(always)]
    pub(super) unsafe fn take_terms<const ROWS: usize>(&mut self, pixels: usize) -> Option<[i32; ROWS]> {
        let from = Some(self.pixel_terms).filter(|terms| !terms.is_null())?;
        let mut terms = [0; ROWS];
        // SAFETY: the caller guarantees a valid job, which has a term for each of `pixels`; `min` keeps to those.
        unsafe {
            unroll!(row in 0..ROWS => terms[row] = *from.add(row.min(pixels - 1)));
            self.pixel_terms = from.add(pixels);
        }
        Some(terms)
    }
}

/// Computes a job's next pixels.
///
/// # Safety
/// The CPU has the kernel's instructions, and the job is valid for that many pixels.
type Kernel = unsafe fn(&mut TileJob<'_>, usize);

/// The kernels for one width of panel.
pub(in crate::kernels) struct TileKernels {
    /// The pixels in a full tile.
    pub rows: usize,
    full: Kernel,
    /// Has tiles of half as many pixels, for those that are left over.
    short: Kernel,
    /// Takes one pixel, through as many panels as the target has channels for.
    single: unsafe fn(&mut TileJob<'_>),
}

impl TileKernels {
    /// `SHORT` is `ROWS / 2`. `SUMS` is the accumulators for each pixel: `VECTORS`, or for a `PAIRED` panel one less
    /// than twice that.
    pub(super) const fn new<
        D: Dot,
        const ROWS: usize,
        const SHORT: usize,
        const VECTORS: usize,
        const SUMS: usize,
        const PAIRED: bool,
    >() -> Self {
        Self {
            rows: ROWS,
            full: tiles::<D, ROWS, VECTORS, SUMS, PAIRED>,
            short: tiles::<D, SHORT, VECTORS, SUMS, PAIRED>,
            single: one_pixel::<D, VECTORS, SUMS, PAIRED>,
        }
    }

    /// One kernel for any number of pixels, which makes less code. It takes no run of panels.
    pub(super) const fn plain<D: Dot, const ROWS: usize, const VECTORS: usize>() -> Self {
        Self {
            rows: ROWS,
            full: tiles::<D, ROWS, VECTORS, VECTORS, false>,
            short: tiles::<D, ROWS, VECTORS, VECTORS, false>,
            // SAFETY: the caller guarantees the instruction set, and a job that is valid for one pixel.
            single: |job| unsafe { tiles::<D, ROWS, VECTORS, VECTORS, false>(job, 1) },
        }
    }

    /// # Safety
    /// These kernels come from a `Family`, and `job` is valid for `pixels`.
    #[inline]
    pub unsafe fn run(&self, job: &mut TileJob<'_>, pixels: usize) {
        // More than half of a tile is quickest as a full one.
        let left_over = Some(pixels % self.rows).filter(|&rest| rest <= self.rows / 2).unwrap_or(0);
        // SAFETY: the caller's family proves the instructions. The calls take `pixels` between them, for which the
        // caller guarantees the job.
        unsafe {
            if pixels > left_over {
                (self.full)(job, pixels - left_over);
            }
            match left_over {
                0 => {}
                1 => (self.single)(job),
                _ => (self.short)(job, left_over),
            }
        }
    }
}

/// A [`Kernel`].
unsafe fn tiles<D: Dot, const ROWS: usize, const VECTORS: usize, const SUMS: usize, const PAIRED: bool>(
    job: &mut TileJob<'_>,
    pixels: usize,
) {
    // SAFETY: the caller guarantees the instruction set, and a job that is valid for `pixels`. The copies end here.
    unsafe {
        D::enter(
            #[inline(always)]
            move || {
                // Only the full tiles come in runs.
                if const { !COPIES_JOBS || (ROWS * VECTORS < 16 && ROWS < 8) } {
                    return each_tile::<D, ROWS, VECTORS, SUMS, PAIRED>(job, pixels);
                }
                let epilogue = job.epilogue.local_copy();
                let mut own = TileJob { epilogue: &epilogue, ..*job };
                each_tile::<D, ROWS, VECTORS, SUMS, PAIRED>(&mut own, pixels);
                job.input = own.input;
                job.pixel_terms = own.pixel_terms;
                job.target.pixels = own.target.pixels;
                job.target.residual = own.target.residual;
            },
        );
    }
}

/// A panel is so little work for one pixel that a call for each would take a third of the time.
///
/// # Safety
/// The CPU has the instructions of `D`. The job is valid for one pixel in each of the panels, which follow each other.
unsafe fn one_pixel<D: Dot, const VECTORS: usize, const SUMS: usize, const PAIRED: bool>(job: &mut TileJob<'_>) {
    let width = VECTORS * D::CHANNELS;
    // SAFETY: the caller guarantees the instruction set and each panel, and the loop ends with the target's channels.
    unsafe {
        D::enter(
            #[inline(always)]
            move || {
                let result_size = job.epilogue.element_size();
                let terms = job.pixel_terms;
                let mut start = job.target.pixels.at;
                let mut left = job.target.channels;
                loop {
                    let sums = tile_sums::<D, 1, VECTORS, SUMS, PAIRED>(job, [job.input.at], 1);
                    let mut target = Target { pixels: Walk::flat(start, 0), channels: left.min(width), ..job.target };
                    D::write::<1, VECTORS>(job.epilogue, sums, 1, &mut target);
                    if left <= width {
                        return;
                    }
                    left -= width;
                    start = start.add(width * result_size);
                    job.target.first_channel += width;
                    job.pixel_terms = terms;
                    job.weights = job.weights.add(job.panel_bytes);
                    #[cfg(target_arch = "x86_64")]
                    if D::ARRANGEMENT.is_limited() {
                        job.excess = &job.excess[VECTORS..];
                    }
                }
            },
        );
    }
}

/// # Safety
/// As for [`Dot::tile`].
#[inline(always)]
unsafe fn tile_sums<D: Dot, const ROWS: usize, const VECTORS: usize, const SUMS: usize, const PAIRED: bool>(
    job: &mut TileJob<'_>,
    inputs: [*mut u8; ROWS],
    pixels: usize,
) -> Sums<D, ROWS, VECTORS> {
    // SAFETY: the caller guarantees the instruction set, and a job that is valid for these pixels.
    unsafe {
        if PAIRED {
            let pairs = paired_products::<D, ROWS, SUMS>(job, inputs);
            add_pairs::<D, ROWS, VECTORS, SUMS>(D::simd(), starting_sums::<D, ROWS, VECTORS>(job, pixels), pairs)
        } else {
            D::tile::<ROWS, VECTORS>(job, inputs, pixels)
        }
    }
}

/// # Safety
/// As for a [`Kernel`].
#[inline(always)]
unsafe fn each_tile<D: Dot, const ROWS: usize, const VECTORS: usize, const SUMS: usize, const PAIRED: bool>(
    job: &mut TileJob<'_>,
    mut pixels: usize,
) {
    while pixels > 0 {
        let count = pixels.min(ROWS);
        if CAN_PREFETCH && job.is_target_cold {
            job.target.prefetch::<ROWS>(VECTORS * D::Simd::LANES * WORD);
        }
        let inputs = job.input.take::<ROWS>(count);
        // SAFETY: the caller guarantees the instruction set, and a job that is valid for `pixels`. No tile goes past
        // those: in a last one, `take` repeats the last pixel for the spare rows, and only `count` rows are written.
        unsafe {
            let sums = tile_sums::<D, ROWS, VECTORS, SUMS, PAIRED>(job, inputs, count);
            D::write::<ROWS, VECTORS>(job.epilogue, sums, count, &mut job.target);
        }
        pixels -= count;
    }
}

/// A tile's accumulators: a row for each pixel.
pub(in crate::kernels) type Sums<D, const ROWS: usize, const VECTORS: usize> = [[Vector<D>; VECTORS]; ROWS];

/// Each channel's start, less each pixel's term.
///
/// # Safety
/// The CPU has the instructions of `D`, and `job` is valid for `pixels`.
#[inline(always)]
pub(super) unsafe fn starting_sums<D: Dot, const ROWS: usize, const VECTORS: usize>(
    job: &mut TileJob<'_>,
    pixels: usize,
) -> Sums<D, ROWS, VECTORS> {
    // SAFETY: the caller guarantees the instruction set and the job.
    unsafe {
        let s = D::simd();
        let mut sums = starts::<D, ROWS, VECTORS>(job.epilogue, job.target.first_channel);
        if D::INTEGER
            && let Some(terms) = job.take_terms::<ROWS>(pixels)
        {
            unroll!(row in 0..ROWS => unroll!(vector in 0..VECTORS, at most 5 => {
                sums[row][vector] = s.with_bits(s.sub_int(s.to_bits(sums[row][vector]), s.splat_int(terms[row])));
            }));
        }
        sums
    }
}

/// Adds to each row of `$sums` the products of the next weights with the vector that `$word` makes from its input.
macro_rules! accumulate {
    ($sums:ident, $vectors:ident, $weights:ident, $inputs:ident, |$input:ident| $word:expr) => {{
        let weights = read_vectors::<D, $vectors>(&mut $weights);
        unroll!(row in 0..ROWS => {
            let $input = $inputs[row];
            let word = $word;
            unroll!(vector in 0..$vectors, at most 5 => {
                $sums[row][vector] = D::dot($sums[row][vector], word, weights[vector]);
            });
        });
    }};
}

/// The inner loop: for each word of each segment, adds its products with a row of the panel to each pixel's sums.
///
/// # Safety
/// The CPU has the instructions of `D`, and `job` is valid for each of the pixels `inputs`.
#[inline(always)]
pub(super) unsafe fn products<D: Dot, const ROWS: usize, const VECTORS: usize>(
    job: &mut TileJob<'_>,
    inputs: [*mut u8; ROWS],
    mut sums: Sums<D, ROWS, VECTORS>,
) -> Sums<D, ROWS, VECTORS> {
    const WORDS_AT_ONCE: usize = 4;
    let mut weights = job.weights.cast::<f32>();
    let mut upcoming = job.upcoming;
    for &segment in job.segments {
        let mut at = segment;
        let end = segment + job.segment_bytes;
        // One pixel's word is too little work for a turn of the loop. The last is left to the loop below.
        while const { ROWS == 1 } && at + WORDS_AT_ONCE * WORD < end {
            // SAFETY: as below, for each of these words.
            unroll!(word in 0..WORDS_AT_ONCE, at most 5 => unsafe {
                accumulate!(sums, VECTORS, weights, inputs, |input| D::broadcast(
                    input.add(at + word * WORD).cast::<f32>().read_unaligned()
                ))
            });
            at += WORDS_AT_ONCE * WORD;
        }
        loop {
            if ROWS > 1 && VECTORS > 1 {
                prefetch(upcoming.at);
                upcoming.at = upcoming.at.wrapping_add(upcoming.step);
            }
            // SAFETY: the caller guarantees a valid job. So the word at `at`, which is within a segment, is readable
            // for each pixel, and the panel has a row for it.
            unsafe {
                accumulate!(sums, VECTORS, weights, inputs, |input| D::broadcast(
                    input.add(at).cast::<f32>().read_unaligned()
                ))
            };
            at = opaque(at + WORD);
            if at == end {
                break;
            }
        }
    }
    job.upcoming.at = upcoming.at;
    sums
}

/// Hides how an offset grows. The compiler would otherwise add a segment's start to each pixel's address, for which x86
/// has too few registers, and a window of a picture has short segments.
#[inline(always)]
pub(super) fn opaque(#[allow(unused_mut, reason = "only x86 hides it")] mut offset: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) offset, options(pure, nomem, nostack, preserves_flags));
    }
    offset
}

/// As [`products`] for a paired panel: two words at a time, whose sums are in neighbouring lanes.
///
/// # Safety
/// As for [`products`].
#[inline(always)]
unsafe fn paired_products<D: Dot, const ROWS: usize, const SUMS: usize>(
    job: &TileJob<'_>,
    inputs: [*mut u8; ROWS],
) -> Sums<D, ROWS, SUMS> {
    // SAFETY: the caller guarantees a valid job. Two words are read only where the segment has both, and `pair_up` gave
    // the panel a row for each pair and for a last word on its own.
    unsafe {
        let s = D::simd();
        let mut sums = [[s.splat(0.0); SUMS]; ROWS];
        let mut weights = job.weights.cast::<f32>();
        for &segment in job.segments {
            let mut at = segment;
            let end = segment + job.segment_bytes;
            while at + WORD < end {
                accumulate!(sums, SUMS, weights, inputs, |input| s
                    .splat_pair(input.add(at).cast::<[f32; 2]>().read_unaligned()));
                at += 2 * WORD;
            }
            // A word on its own meets zeros in the odd lanes.
            if at < end {
                accumulate!(sums, SUMS, weights, inputs, |input| s.splat(input.add(at).cast::<f32>().read_unaligned()));
            }
        }
        sums
    }
}

/// Adds both lanes of each of `pairs` to their channel's sum.
#[inline(always)]
fn add_pairs<D: Dot, const ROWS: usize, const VECTORS: usize, const SUMS: usize>(
    s: D::Simd,
    mut sums: Sums<D, ROWS, VECTORS>,
    pairs: Sums<D, ROWS, SUMS>,
) -> Sums<D, ROWS, VECTORS> {
    unroll!(row in 0..ROWS => unroll!(vector in 0..VECTORS, at most 5 => {
        let second = if 2 * vector + 1 < SUMS { pairs[row][2 * vector + 1] } else { s.splat(0.0) };
        let [even, odd] = s.unzip(pairs[row][2 * vector], second);
        let start = sums[row][vector];
        sums[row][vector] = if D::INTEGER {
            s.with_bits(s.add_int(s.add_int(s.to_bits(even), s.to_bits(odd)), s.to_bits(start)))
        } else {
            s.add(s.add(even, odd), start)
        };
    }));
    sums
}
