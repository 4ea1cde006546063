//! The innermost loop of products with weights that stay narrower than the elements of a word.
//!
//! A packed word has eight 4-bit weights of a channel, or four bytes where the CPU multiplies only 16-bit integers. A
//! shift and a mask bring them, a word's worth at a time, to the tops of its elements, which multiplies them by a
//! power of two. After each *run* of words come the run's scales, and there the integer sums become floats. So the
//! weights may have a scale for each block.

use super::{Dot, WORD, Word, read_vectors};
use crate::kernels::epilogue::{Epilogue, RowScale, Table, Target};
use crate::kernels::simd::Simd;
use crate::kernels::unroll::unroll;
use crate::trim::FLOAT_LAYERS;

/// The vectors of channels in a panel.
pub(in crate::kernels) const VECTORS: usize = 2;
/// The rows in a full tile.
const ROWS: usize = 4;
const WORD_BITS: usize = u32::BITS as usize;

/// One panel, applied to a row for each of `scales`.
///
/// A job is *valid* if `input` has those rows, each with an element for every weight of a channel, `weights` is a whole
/// packed panel, and the target is [valid](Target) for the rows. `Compact::run` makes every job, and establishes this.
pub(in crate::kernels) struct CompactJob<'a> {
    pub input: *const u8,
    pub scales: &'a [RowScale],
    /// In packed words of one channel.
    pub run_words: usize,
    pub runs: usize,
    pub weights: *const f32,
    pub epilogue: &'a Epilogue,
    pub target: Target,
}

/// # Safety
/// The CPU has the kernel's instructions, and the job is valid.
type Kernel = unsafe fn(&mut CompactJob<'_>);

/// They want their weights in the arrangement of the depthwise kernels.
pub(in crate::kernels) struct CompactKernels {
    pub four_bits: Kernel,
    pub eight_bits: Kernel,
}

impl CompactKernels {
    pub(super) const fn new<D: Dot>() -> Self {
        Self { four_bits: multiply::<D, 4>, eight_bits: multiply::<D, 8> }
    }
}

/// The words of input that meet one packed word, or zero if `D` has no use for weights of `bits`.
const fn input_words<D: Dot>(bits: usize) -> usize {
    let count = WORD_BITS / bits / D::WORD.depth();
    if D::INTEGER && count > 1 { count } else { 0 }
}

/// A [`Kernel`].
unsafe fn multiply<D: Dot, const BITS: usize>(job: &mut CompactJob<'_>) {
    if const { input_words::<D>(BITS) > 0 } {
        assert!(FLOAT_LAYERS.is_kept(), "`Scheme::new` refuses compact layers");
        // SAFETY: the caller guarantees the instruction set and a valid job, and the tiles take one row for each scale.
        unsafe {
            D::enter(
                #[inline(always)]
                move || {
                    let (tiles, rest) = job.scales.as_chunks::<ROWS>();
                    for scales in tiles {
                        tile::<D, ROWS, BITS>(job, scales);
                    }
                    for &scale in rest {
                        tile::<D, 1, BITS>(job, &[scale]);
                    }
                },
            );
        }
    }
}

/// Computes the job's next rows.
///
/// # Safety
/// The CPU has the instructions of `D`, and the job is valid and has `ROWS` rows left.
#[inline(always)]
unsafe fn tile<D: Dot, const ROWS: usize, const BITS: usize>(job: &mut CompactJob<'_>, scales: &[RowScale; ROWS]) {
    let lanes = D::Simd::LANES;
    let input_step = const { input_words::<D>(BITS) } * WORD;
    let row_bytes = job.runs * job.run_words * input_step;
    let element_tops: u32 = match (D::WORD, BITS) {
        (Word::Pair, 8) => 0xff00_ff00,
        (Word::Pair, _) => 0xf000_f000,
        _ => 0xf0f0_f0f0,
    };
    // SAFETY: the caller guarantees the instruction set and a valid job. The loops read each row once, and the panel in
    // the order that `Compact::pack_stored` wrote it. `Epilogue::new` pads its tables to whole vectors.
    unsafe {
        let s = D::simd();
        let element_tops = s.splat_int(element_tops as i32);
        let mut weights = job.weights;
        let mut input = job.input;
        let mut totals = [[s.splat(0.0); VECTORS]; ROWS];
        for _ in 0..job.runs {
            let mut sums = [[s.splat(0.0); VECTORS]; ROWS];
            for _ in 0..job.run_words {
                let packed = read_vectors::<D, VECTORS>(&mut weights);
                unroll!(word in 0..input_words::<D>(BITS), at most 5 => {
                    let mut widened = packed;
                    unroll!(vector in 0..VECTORS, at most 5 => {
                        let shifted = s.shift_left(s.to_bits(packed[vector]), (BITS * word) as u32);
                        widened[vector] = s.with_bits(s.and(shifted, element_tops));
                    });
                    unroll!(row in 0..ROWS, at most 5 => {
                        let from = input.add(row * row_bytes + word * WORD);
                        let activations = D::broadcast(from.cast::<f32>().read_unaligned());
                        unroll!(vector in 0..VECTORS, at most 5 => {
                            sums[row][vector] = D::dot(sums[row][vector], activations, widened[vector]);
                        });
                    });
                });
                input = input.add(input_step);
            }
            let run_scales = read_vectors::<D, VECTORS>(&mut weights);
            unroll!(row in 0..ROWS, at most 5 => unroll!(vector in 0..VECTORS, at most 5 => {
                let sum = s.to_float(s.to_bits(sums[row][vector]));
                totals[row][vector] = s.mul_add(sum, run_scales[vector], totals[row][vector]);
            }));
        }

        let weight_sums = read_vectors::<D, VECTORS>(&mut weights);
        let totals_of_zeros = read_vectors::<D, VECTORS>(&mut weights);
        for vector in 0..job.target.channels.div_ceil(lanes) {
            let first_channel = job.target.first_channel + vector * lanes;
            let bias = s.read(job.epilogue.table(Table::Start, first_channel), lanes);
            let mut results = [[s.splat(0.0)]; ROWS];
            unroll!(row in 0..ROWS, at most 5 => {
                let offset = s.mul_add(weight_sums[vector], s.splat(scales[row].zero_point as f32), totals_of_zeros[vector]);
                results[row][0] = s.mul_add(s.sub(totals[row][vector], offset), s.splat(scales[row].scale), bias);
            });
            let mut target = Target {
                pixels: job.target.pixels.offset(vector * lanes * WORD),
                first_channel,
                channels: (job.target.channels - vector * lanes).min(lanes),
                residual: job.target.residual,
            };
            job.epilogue.write_floats(s, results, ROWS, &mut target);
        }
        job.target.pixels.take::<ROWS>(ROWS);
        job.target.residual = job.target.residual.skip(ROWS);
        job.input = job.input.add(ROWS * row_bytes);
    }
}
