//! The innermost kernels of depthwise convolution: a few pixels of a row by a vector or two of channels.

use crate::kernels::dot::{Dot, Order, WORD, unroll};
use crate::kernels::epilogue::{Epilogue, Residual, Table, Target};
use crate::kernels::gemm::tile::read_vectors;
use crate::kernels::simd::Simd;
use crate::kernels::walk::Walk;

/// The vectors of channels in a tile. arm64 has the registers for two, and loads them with one instruction.
pub(in crate::kernels) const VECTORS: usize = if cfg!(target_arch = "aarch64") { 2 } else { 1 };

/// One panel of channels over some output rows.
pub(in crate::kernels) struct Rows<'a> {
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
    /// The first pixel's first channel, and the bytes to the next pixel. Rows follow each other with no gap.
    pub output: (*mut u8, usize),
}

pub(in crate::kernels) type Kernel = unsafe fn(&Rows<'_>);

pub(in crate::kernels) struct DepthwiseKernels {
    /// By tile width, then by the window, as in [`Self::choose`].
    kernels: [[Kernel; 5]; 3],
    /// [`Dot::interleave`].
    pub interleave: unsafe fn([*const u8; 4], usize, *mut u8),
    pub order: Order,
}

const TILE_WIDTHS: [usize; 3] = [8, 7, 4];

impl DepthwiseKernels {
    pub const fn new<D: Dot>() -> Self {
        const fn windows<D: Dot, const WIDTH: usize>() -> [Kernel; 5] {
            [
                rows::<D, WIDTH, 0, 0>,
                rows::<D, WIDTH, 3, 1>,
                rows::<D, WIDTH, 3, 2>,
                rows::<D, WIDTH, 5, 1>,
                rows::<D, WIDTH, 5, 2>,
            ]
        }
        Self {
            kernels: [windows::<D, 8>(), windows::<D, 7>(), windows::<D, 4>()],
            interleave: interleave::<D>,
            order: D::ORDER,
        }
    }

    /// The kernel for rows of `width` pixels, and the width of its tiles.
    pub fn choose(&self, width: usize, taps: usize, stride: usize, dilation: usize) -> (Kernel, usize) {
        let window = match (taps, stride, dilation) {
            (3, 1, 1) => 1,
            (3, 2, 1) => 2,
            (5, 1, 1) => 3,
            (5, 2, 1) => 4,
            _ => 0,
        };
        // A tile costs about three pixels beyond those that it computes.
        let cost = |index: &usize| width.div_ceil(TILE_WIDTHS[*index]) * (TILE_WIDTHS[*index] + 3);
        let best = (0..TILE_WIDTHS.len()).min_by_key(cost).unwrap_or(0);
        (self.kernels[best][window], TILE_WIDTHS[best])
    }
}

unsafe fn interleave<D: Dot>(rows: [*const u8; 4], len: usize, words: *mut u8) {
    if D::INTEGER {
        // SAFETY: the same contract.
        unsafe {
            D::enter(
                #[inline(always)]
                move || D::interleave(rows, len, words),
            );
        }
    }
}

/// `TAPS` and `STRIDE` describe a row of the window, or are zero for the kernel that takes any.
unsafe fn rows<D: Dot, const WIDTH: usize, const TAPS: usize, const STRIDE: usize>(job: &Rows<'_>) {
    // SAFETY: the caller vouches for the CPU, and for what `job` points to.
    unsafe {
        D::enter(
            #[inline(always)]
            move || {
                for y in 0..job.height {
                    let mut x = 0;
                    while x < job.width {
                        let mut channel = 0;
                        let mut weights = job.weights.cast();
                        while channel < job.channels {
                            tile::<D, WIDTH, TAPS, STRIDE>(job, y, x, channel, &mut weights);
                            channel += VECTORS * D::Simd::LANES;
                        }
                        x += WIDTH;
                    }
                }
            },
        );
    }
}

#[inline(always)]
unsafe fn tile<D: Dot, const WIDTH: usize, const TAPS: usize, const STRIDE: usize>(
    job: &Rows<'_>,
    y: usize,
    x: usize,
    channel: usize,
    weights: &mut *const f32,
) {
    let lanes = D::Simd::LANES;
    // SAFETY: the contract of `rows`.
    unsafe {
        let s = D::simd();
        let start = read_vectors::<D, VECTORS>(&mut job.epilogue.table(Table::Start, job.first_channel + channel));
        let mut sums = [start; WIDTH];
        macro_rules! accumulate {
            ($pixel:expr, $input:expr, $weights:expr) => {
                unroll!(vector in 0..VECTORS, at most 5 => {
                    sums[$pixel][vector] = D::dot(sums[$pixel][vector], $input[vector], $weights[vector]);
                })
            };
        }
        let offset = x * job.window_step + channel * WORD;
        let mut row = job.inputs.as_ptr().add(y * job.row_step);
        for _ in 0..job.window_rows {
            let mut at = (*row).add(offset);
            row = row.wrapping_add(job.row_dilation);
            if TAPS == 0 {
                for _ in 0..job.window_columns {
                    let tap = read_vectors::<D, VECTORS>(weights);
                    unroll!(pixel in 0..WIDTH => {
                        let input = read_vectors::<D, VECTORS>(&mut at.add(pixel * job.window_step).cast());
                        accumulate!(pixel, input, tap);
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
                    accumulate!(pixel + later, input, taps[tap - later * STRIDE]);
                });
            }));
        }
        let (output, step) = job.output;
        let element = if D::INTEGER { job.epilogue.element_size() } else { WORD };
        let mut target = Target {
            pixels: Walk::flat(output.add((y * job.width + x) * step + channel * element), step),
            first_channel: job.first_channel + channel,
            channels: (job.channels - channel).min(VECTORS * lanes),
            residual: Residual::NONE,
        };
        job.epilogue.write_tile::<D, WIDTH, VECTORS>(sums, (job.width - x).min(WIDTH), &mut target);
    }
}
