//! The innermost kernel of every matrix product and dense convolution: a few pixels by a few vectors of channels.

use crate::kernels::dot::{CAN_PREFETCH, Dot, Narrow, Vector, WORD, prefetch, unroll};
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
    /// Whether the target is far enough from the cache, and a tile long enough, to fetch it ahead.
    pub is_target_cold: bool,
}

impl Tiles<'_> {
    /// What the panel's sums start from.
    #[inline(always)]
    pub fn start(&self) -> *const f32 {
        self.epilogue.table(Table::Start, self.target.first_channel)
    }

    /// The terms of the next `pixels`, if there are any. The last is repeated to fill the array.
    ///
    /// # Safety
    /// That many pixels are left.
    #[inline(always)]
    pub unsafe fn take_terms<const ROWS: usize>(&mut self, pixels: usize) -> Option<[i32; ROWS]> {
        let from = Some(self.pixel_terms).filter(|terms| !terms.is_null())?;
        let mut terms = [0; ROWS];
        // SAFETY: there is a term for each pixel.
        unsafe {
            unroll!(row in 0..ROWS => terms[row] = *from.add(row.min(pixels - 1)));
            self.pixel_terms = from.add(pixels);
        }
        Some(terms)
    }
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
    pub const fn new<D: Dot, const ROWS: usize, const HALF: usize, const VECTORS: usize, const SUMS: usize>() -> Self {
        Self::of::<D, ROWS, HALF, VECTORS, SUMS, false>()
    }

    /// `SUMS` is the number of half vectors.
    #[cfg(target_arch = "x86_64")]
    pub const fn paired<D: Dot, const ROWS: usize, const HALF: usize, const VECTORS: usize, const SUMS: usize>() -> Self
    {
        Self::of::<D, ROWS, HALF, VECTORS, SUMS, true>()
    }

    const fn of<
        D: Dot,
        const ROWS: usize,
        const HALF: usize,
        const VECTORS: usize,
        const SUMS: usize,
        const PAIRED: bool,
    >() -> Self {
        Self {
            rows: ROWS,
            full: tiles::<D, ROWS, VECTORS, SUMS, PAIRED>,
            half: tiles::<D, HALF, VECTORS, SUMS, PAIRED>,
            single: tiles::<D, 1, VECTORS, SUMS, PAIRED>,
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

unsafe fn tiles<D: Dot, const ROWS: usize, const VECTORS: usize, const SUMS: usize, const PAIRED: bool>(
    job: &mut Tiles<'_>,
    mut pixels: usize,
) {
    // SAFETY: the contract of `TileKernels::run`. Rows past `count` read the last pixel again, and are not written.
    unsafe {
        D::enter(
            #[inline(always)]
            move || {
                while pixels > 0 {
                    let count = pixels.min(ROWS);
                    if CAN_PREFETCH && job.is_target_cold {
                        job.target.prefetch::<ROWS>(VECTORS * D::Simd::LANES * WORD);
                    }
                    let inputs = job.input.take::<ROWS>(count);
                    let sums = if PAIRED {
                        let halves = paired_products::<D, ROWS, SUMS>(job, inputs);
                        add_pairs::<D, ROWS, VECTORS, SUMS>(starting_sums::<D, ROWS, VECTORS>(job, count), halves)
                    } else {
                        D::tile::<ROWS, VECTORS>(job, inputs, count)
                    };
                    job.epilogue.write_tile::<D, ROWS, VECTORS>(sums, count, &mut job.target);
                    pixels -= count;
                }
            },
        );
    }
}

pub(in crate::kernels) type Sums<D, const ROWS: usize, const VECTORS: usize> = [[Vector<D>; VECTORS]; ROWS];

// The functions below have the contract of `TileKernels::run`.

#[inline(always)]
pub(in crate::kernels) unsafe fn starting_sums<D: Dot, const ROWS: usize, const VECTORS: usize>(
    job: &mut Tiles<'_>,
    pixels: usize,
) -> Sums<D, ROWS, VECTORS> {
    // SAFETY: the table is padded to whole vectors, and there is a term for each pixel.
    unsafe {
        let s = D::simd();
        let mut sums = [read_vectors::<D, VECTORS>(&mut job.start()); ROWS];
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

/// Reads consecutive vectors, and moves past them.
#[inline(always)]
pub(in crate::kernels) unsafe fn read_vectors<D: Dot, const VECTORS: usize>(
    from: &mut *const f32,
) -> [Vector<D>; VECTORS] {
    // SAFETY: by the caller's word.
    unsafe {
        let (s, lanes) = (D::simd(), D::Simd::LANES);
        let mut vectors = [s.splat(0.0); VECTORS];
        unroll!(vector in 0..VECTORS, at most 5 => vectors[vector] = s.read(from.add(vector * lanes), lanes));
        *from = from.add(VECTORS * lanes);
        vectors
    }
}

/// Adds to each row of `$sums` the products of the next weights with the vector that `$word` makes from its input.
macro_rules! accumulate {
    ($sums:ident, $vectors:ident, $weights:ident, $inputs:ident, |$input:ident| $word:expr) => {{
        let weights = read_vectors::<D, $vectors>(&mut $weights);
        unroll!(row in 0..ROWS => {
            let $input = $inputs[row];
            let word = $word;
            unroll!(vector in 0..$vectors, at most 5 => $sums[row][vector] = D::dot($sums[row][vector], word, weights[vector]));
        });
    }};
}

#[inline(always)]
pub(in crate::kernels) unsafe fn products<D: Dot, const ROWS: usize, const VECTORS: usize>(
    job: &mut Tiles<'_>,
    inputs: [*mut u8; ROWS],
    mut sums: Sums<D, ROWS, VECTORS>,
) -> Sums<D, ROWS, VECTORS> {
    let (mut weights, (mut upcoming, upcoming_step)) = (job.weights.cast::<f32>(), job.upcoming);
    for &segment in job.segments {
        let (mut at, end) = (segment, segment + job.segment_bytes);
        loop {
            if ROWS > 1 && VECTORS > 1 {
                prefetch(upcoming);
                upcoming = upcoming.wrapping_add(upcoming_step);
            }
            // SAFETY: within the segment and the panel.
            unsafe {
                accumulate!(sums, VECTORS, weights, inputs, |input| D::simd()
                    .splat(input.add(at).cast::<f32>().read_unaligned()))
            };
            at += WORD;
            if at == end {
                break;
            }
        }
    }
    job.upcoming.0 = upcoming;
    sums
}

#[inline(always)]
unsafe fn paired_products<D: Dot, const ROWS: usize, const SUMS: usize>(
    job: &Tiles<'_>,
    inputs: [*mut u8; ROWS],
) -> Sums<D, ROWS, SUMS> {
    // SAFETY: within the segments and the panel. A word on its own meets zeros in the odd lanes.
    unsafe {
        let s = D::simd();
        let (mut sums, mut weights) = ([[s.splat(0.0); SUMS]; ROWS], job.weights.cast::<f32>());
        for &segment in job.segments {
            let (mut at, end) = (segment, segment + job.segment_bytes);
            while at + WORD < end {
                accumulate!(sums, SUMS, weights, inputs, |input| s
                    .splat_pair(input.add(at).cast::<[f32; 2]>().read_unaligned()));
                at += 2 * WORD;
            }
            if at < end {
                accumulate!(sums, SUMS, weights, inputs, |input| s.splat(input.add(at).cast::<f32>().read_unaligned()));
            }
        }
        sums
    }
}

#[inline(always)]
unsafe fn add_pairs<D: Dot, const ROWS: usize, const VECTORS: usize, const SUMS: usize>(
    mut sums: Sums<D, ROWS, VECTORS>,
    halves: Sums<D, ROWS, SUMS>,
) -> Sums<D, ROWS, VECTORS> {
    // SAFETY: the CPU has the instructions.
    let s = unsafe { D::simd() };
    unroll!(row in 0..ROWS => unroll!(vector in 0..VECTORS, at most 5 => {
        let second = if 2 * vector + 1 < SUMS { halves[row][2 * vector + 1] } else { s.splat(0.0) };
        let ([even, odd], start) = (s.unzip(halves[row][2 * vector], second), sums[row][vector]);
        sums[row][vector] = if D::INTEGER {
            s.with_bits(s.add_int(s.add_int(s.to_bits(even), s.to_bits(odd)), s.to_bits(start)))
        } else {
            s.add(s.add(even, odd), start)
        };
    }));
    sums
}
