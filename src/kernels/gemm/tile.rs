//! The innermost kernel of every matrix product and dense convolution: a few pixels by a few vectors of channels.

use crate::kernels::dot::{Dot, WORD, prefetch, unroll};
use crate::kernels::epilogue::{Epilogue, Table, Target};
use crate::kernels::simd::Simd;
use crate::kernels::walk::Walk;

/// One panel of weights applied to a run of pixels. The kernels move the cursors on.
pub(in crate::kernels) struct Tiles<'a> {
    pub input: Walk,
    /// Where each run of `segment_bytes` lies, from a pixel's address.
    pub segments: &'a [usize],
    /// Whole words, and not none.
    pub segment_bytes: usize,
    pub weights: *const u8,
    /// The weights that come next, and how far to go into them with each word.
    pub upcoming: (*const u8, usize),
    /// Null, or an integer for each pixel to take from all its sums.
    pub pixel_terms: *const i32,
    pub epilogue: &'a Epilogue,
    pub target: Target,
}

type Kernel = unsafe fn(&mut Tiles<'_>, usize);

/// The kernels for one width of panel.
pub(in crate::kernels) struct TileKernels {
    pub rows: usize,
    full: Kernel,
    half: Kernel,
    single: Kernel,
}

impl TileKernels {
    pub const fn new<D: Dot, const ROWS: usize, const HALF: usize, const VECTORS: usize>() -> Self {
        Self {
            rows: ROWS,
            full: tiles::<D, ROWS, VECTORS>,
            half: tiles::<D, HALF, VECTORS>,
            single: tiles::<D, 1, VECTORS>,
        }
    }

    /// # Safety
    /// The CPU has the kernels' instructions, and everything that `tiles` points to is valid for `pixels`.
    #[inline]
    pub unsafe fn run(&self, tiles: &mut Tiles<'_>, pixels: usize) {
        let rest = Some(pixels % self.rows).filter(|&rest| rest <= self.rows / 2).unwrap_or(0);
        // SAFETY: the same contract.
        unsafe {
            if pixels > rest {
                (self.full)(tiles, pixels - rest);
            }
            match rest {
                0 => {}
                1 => (self.single)(tiles, 1),
                _ => (self.half)(tiles, rest),
            }
        }
    }
}

unsafe fn tiles<D: Dot, const ROWS: usize, const VECTORS: usize>(job: &mut Tiles<'_>, mut pixels: usize) {
    // SAFETY: the contract of `TileKernels::run`.
    unsafe {
        D::enter(
            #[inline(always)]
            move || {
                while pixels > 0 {
                    let count = pixels.min(ROWS);
                    tile::<D, ROWS, VECTORS>(job, count);
                    pixels -= count;
                }
            },
        );
    }
}

#[inline(always)]
unsafe fn tile<D: Dot, const ROWS: usize, const VECTORS: usize>(job: &mut Tiles<'_>, pixels: usize) {
    let lanes = D::Simd::LANES;
    // SAFETY: the contract of `TileKernels::run`. Rows past `pixels` read the last pixel again, and are not written.
    unsafe {
        let s = D::simd();
        let start = job.epilogue.table(Table::Start, job.target.first_channel);
        let mut vectors = [s.splat(0.0); VECTORS];
        unroll!(vector in 0..VECTORS, at most 4 => vectors[vector] = s.read(start.add(vector * lanes), lanes));
        let mut sums = [vectors; ROWS];
        if D::INTEGER && !job.pixel_terms.is_null() {
            unroll!(row in 0..ROWS => {
                let term = s.splat_int(*job.pixel_terms.add(row.min(pixels - 1)));
                unroll!(vector in 0..VECTORS, at most 4 => {
                    sums[row][vector] = s.with_bits(s.sub_int(s.to_bits(sums[row][vector]), term));
                });
            });
            job.pixel_terms = job.pixel_terms.add(pixels);
        }

        let inputs = job.input.take::<ROWS>(pixels);
        let (mut weights, (mut upcoming, upcoming_step)) = (job.weights.cast::<f32>(), job.upcoming);
        for &segment in job.segments {
            let (mut at, end) = (segment, segment + job.segment_bytes);
            loop {
                unroll!(vector in 0..VECTORS, at most 4 => vectors[vector] = s.read(weights.add(vector * lanes), lanes));
                weights = weights.add(VECTORS * lanes);
                if ROWS > 1 && VECTORS > 1 {
                    prefetch(upcoming);
                    upcoming = upcoming.wrapping_add(upcoming_step);
                }
                unroll!(row in 0..ROWS => {
                    let word = s.splat(inputs[row].add(at).cast::<f32>().read_unaligned());
                    unroll!(vector in 0..VECTORS, at most 4 => {
                        sums[row][vector] = D::dot(sums[row][vector], word, vectors[vector]);
                    });
                });
                at += WORD;
                if at == end {
                    break;
                }
            }
        }
        job.upcoming.0 = upcoming;
        let last_lanes = job.target.channels - (VECTORS - 1) * lanes;
        job.epilogue.write_tile::<D, ROWS, VECTORS>(sums, pixels, last_lanes, &mut job.target);
    }
}
