//! The innermost loop of depthwise convolution: a few pixels of a row by a vector or two of channels.

use super::tile::Sums;
use super::{Arrangement, COPIES_JOBS, Dot, WORD, read_vectors, starts};
use crate::kernels::Slide;
use crate::kernels::epilogue::{Epilogue, Residual, Target};
use crate::kernels::simd::Simd;
use crate::kernels::unroll::unroll;
use crate::kernels::walk::Walk;
use crate::trim::FIVE_TAP_WINDOWS;

/// The vectors of channels in a tile. arm64 has the registers for two, and loads them with one instruction.
pub(in crate::kernels) const VECTORS: usize = if cfg!(target_arch = "aarch64") { 2 } else { 1 };

/// One panel of channels over some output rows.
///
/// A job is *valid* if its fields are as they say, its input rows hold whole tiles of its channels, its output is
/// writable, no size is zero, and its kernel was [chosen](DepthwiseKernels::choose) for its width.
/// `Depthwise::run` makes every job, and establishes this.
#[derive(Clone, Copy)]
pub(in crate::kernels) struct DepthwiseJob<'a> {
    /// Padded rows of words, each long enough for a whole number of tiles. Output row `y` reads `window_rows` of
    /// them, starting at `y * row_step`, `row_dilation` apart.
    pub inputs: &'a [*const u8],
    pub row_step: usize,
    pub row_dilation: usize,
    pub window_rows: usize,
    pub window_columns: usize,
    /// The bytes between the first pixels of two windows, and between two taps of one.
    pub window_step: usize,
    pub tap_step: usize,
    pub height: usize,
    pub width: usize,
    /// For each tile's channels, their weights for each tap.
    pub weights: *const u8,
    pub epilogue: &'a Epilogue,
    pub first_channel: usize,
    pub channels: usize,
    pub output: Output,
    /// The pixels from the start of one of the job's output rows to the next.
    pub output_row: usize,
}

/// Where the results of consecutive pixels go.
#[derive(Clone, Copy)]
pub(in crate::kernels) struct Output {
    /// The first pixel's first channel.
    pub start: *mut u8,
    /// The bytes from one pixel to the next.
    pub step: usize,
}

/// # Safety
/// The CPU has the kernel's instructions, and the job is valid.
pub(in crate::kernels) type Kernel = unsafe fn(&DepthwiseJob<'_>);

/// The kernels for one width of tile.
#[derive(Clone, Copy)]
struct Windows {
    /// In pixels.
    width: usize,
    /// Whether every tile is whole. The last of a row then overlaps the one before, and a row must hold one.
    are_whole: bool,
    any: Kernel,
    /// For strides of one and two.
    three_taps: [Kernel; 2],
    five_taps: [Kernel; 2],
}

impl Windows {
    const fn new<D: Dot, const WIDTH: usize, const WHOLE: bool>() -> Self {
        Self {
            width: WIDTH,
            are_whole: WHOLE,
            any: rows::<D, WIDTH, WHOLE, ANY, ANY>,
            three_taps: [rows::<D, WIDTH, WHOLE, 3, 1>, rows::<D, WIDTH, WHOLE, 3, 2>],
            five_taps: if FIVE_TAP_WINDOWS.is_kept() {
                [rows::<D, WIDTH, WHOLE, 5, 1>, rows::<D, WIDTH, WHOLE, 5, 2>]
            } else {
                [rows::<D, WIDTH, WHOLE, ANY, ANY>; 2]
            },
        }
    }
}

/// The taps and the stride of the kernel that takes any window.
const ANY: usize = 0;
/// What a tile costs beyond the pixels that it computes, in pixels.
const TILE_OVERHEAD: usize = 3;

pub(in crate::kernels) struct DepthwiseKernels {
    widths: &'static [Windows],
    /// [`Dot::interleave`].
    pub interleave: unsafe fn([*const u8; 4], usize, *mut u8),
    pub arrangement: Arrangement,
}

impl DepthwiseKernels {
    pub(super) const fn new<D: Dot>() -> Self {
        Self {
            widths: const {
                // Many networks have images that are a multiple of seven wide. A phone's library has room for no more.
                if D::Simd::LANES == 4 {
                    &[Windows::new::<D, 8, true>(), Windows::new::<D, 7, false>(), Windows::new::<D, 4, false>()]
                } else {
                    &[
                        Windows::new::<D, 8, true>(),
                        Windows::new::<D, 7, true>(),
                        Windows::new::<D, 6, true>(),
                        Windows::new::<D, 5, true>(),
                        Windows::new::<D, 4, false>(),
                    ]
                }
            },
            interleave: interleave::<D>,
            arrangement: D::ARRANGEMENT,
        }
    }

    /// The kernel for a window that slides along the rows in this way, and the width of its tiles.
    pub fn choose(&self, columns: Slide) -> (Kernel, usize) {
        let fits = |windows: &&Windows| !windows.are_whole || columns.output >= windows.width;
        let cost = |windows: &&Windows| columns.output.div_ceil(windows.width) * (windows.width + TILE_OVERHEAD);
        let windows = self.widths.iter().filter(fits).min_by_key(cost).expect("the narrowest tiles fit any row");
        let kernel = match columns {
            Slide { kernel: 3, stride: stride @ (1 | 2), dilation: 1, .. } => windows.three_taps[stride - 1],
            Slide { kernel: 5, stride: stride @ (1 | 2), dilation: 1, .. } => windows.five_taps[stride - 1],
            _ => windows.any,
        };
        (kernel, windows.width)
    }
}

/// # Safety
/// As for [`Dot::interleave`].
unsafe fn interleave<D: Dot>(rows: [*const u8; 4], len: usize, words: *mut u8) {
    if D::INTEGER {
        // SAFETY: the caller guarantees the instruction set, `len` bytes in each row, and room for as many words.
        unsafe {
            D::enter(
                #[inline(always)]
                move || D::interleave(rows, len, words),
            );
        }
    }
}

/// A [`Kernel`]. `TAPS` and `STRIDE` describe a row of the window, or are [`ANY`].
unsafe fn rows<D: Dot, const WIDTH: usize, const WHOLE: bool, const TAPS: usize, const STRIDE: usize>(
    job: &DepthwiseJob<'_>,
) {
    // SAFETY: the caller guarantees the instruction set and a valid job, and the loops keep to its rows, pixels and
    // channels. Each tile leaves `weights` at those of the next channels. The copies end here.
    unsafe {
        D::enter(
            #[inline(always)]
            move || {
                let epilogue = job.epilogue.local_copy();
                let own = DepthwiseJob { epilogue: &epilogue, ..*job };
                let job = if COPIES_JOBS { &own } else { job };
                let tile_channels = VECTORS * D::CHANNELS;
                let result_size =
                    if D::INTEGER { job.epilogue.element_size() } else { WORD * D::Simd::LANES / D::CHANNELS };
                let Output { start: output, step } = job.output;
                for y in 0..job.height {
                    let rows = job.inputs.as_ptr().add(y * job.row_step);
                    let mut next = 0;
                    while next < job.width {
                        let x = if WHOLE { next.min(job.width - WIDTH) } else { next };
                        let pixels = if WHOLE { WIDTH } else { (job.width - x).min(WIDTH) };
                        let mut offset = x * job.window_step;
                        let mut to = output.add((y * job.output_row + x) * step);
                        let mut weights = job.weights.cast();
                        let mut first_channel = job.first_channel;
                        let mut left = job.channels;
                        loop {
                            let sums = tile::<D, WIDTH, TAPS, STRIDE>(job, rows, offset, first_channel, &mut weights);
                            let channels = left.min(tile_channels);
                            let mut target = Target {
                                pixels: Walk::flat(to, step),
                                first_channel,
                                channels,
                                residual: Residual::NONE,
                            };
                            D::write::<WIDTH, VECTORS>(job.epilogue, sums, pixels, &mut target);
                            if left <= tile_channels {
                                break;
                            }
                            left -= tile_channels;
                            first_channel += tile_channels;
                            offset += VECTORS * D::Simd::LANES * WORD;
                            to = to.add(tile_channels * result_size);
                        }
                        next += WIDTH;
                    }
                }
            },
        );
    }
}

/// The sums of the tile whose windows start `offset` bytes into the rows from `row` on. It moves past its `weights`.
///
/// # Safety
/// The CPU has the instructions of `D`, the job is valid, and the tile starts within it.
#[inline(always)]
unsafe fn tile<D: Dot, const WIDTH: usize, const TAPS: usize, const STRIDE: usize>(
    job: &DepthwiseJob<'_>,
    mut row: *const *const u8,
    offset: usize,
    first_channel: usize,
    weights: &mut *const f32,
) -> Sums<D, WIDTH, VECTORS> {
    // SAFETY: the caller guarantees the instruction set and a valid job, whose rows and weights hold whole tiles, so
    // every read is within them.
    unsafe {
        let s = D::simd();
        let mut sums = starts::<D, WIDTH, VECTORS>(job.epilogue, first_channel);
        std::hint::assert_unchecked(job.window_rows > 0);
        for _ in 0..job.window_rows {
            let mut at = (*row).add(offset);
            row = row.wrapping_add(job.row_dilation);
            if TAPS == ANY {
                for _ in 0..job.window_columns {
                    let tap = read_vectors::<D, VECTORS>(weights);
                    unroll!(pixel in 0..WIDTH => {
                        let input = read_vectors::<D, VECTORS>(&mut at.add(pixel * job.window_step).cast());
                        D::dot_pixel(&mut sums[pixel], input, tap);
                    });
                    at = at.wrapping_add(job.tap_step);
                }
                continue;
            }
            let mut taps = [[s.splat(0.0); VECTORS]; TAPS];
            unroll!(tap in 0..TAPS, at most 5 => taps[tap] = read_vectors::<D, VECTORS>(weights));
            // Each input is loaded once, for all the windows that it is in.
            unroll!(pixel in 0..WIDTH => unroll!(tap in 0..TAPS, at most 5 => if pixel == 0 || tap + STRIDE >= TAPS {
                let input = read_vectors::<D, VECTORS>(&mut at.cast());
                at = at.wrapping_add(job.tap_step);
                unroll!(later in 0..TAPS, at most 5 => if later * STRIDE <= tap && pixel + later < WIDTH {
                    D::dot_pixel(&mut sums[pixel + later], input, taps[tap - later * STRIDE]);
                });
            }));
        }
        sums
    }
}
