//! Products of quantised rows with weights that stay narrower than the kernels' elements, to save memory traffic.
//!
//! This is the driver. [`crate::kernels::dot::compact`] describes the words and the runs.

mod pack;

use super::{Buffers, Parameters, SharedResidual};
use crate::kernels::cache::whole_cache_lines;
use crate::kernels::dot::compact::{CompactJob, VECTORS};
use crate::kernels::dot::{Family, WORD, Word};
use crate::kernels::epilogue::Target;
use crate::kernels::gemm::Packer;
use crate::kernels::simd::dispatch;
use crate::kernels::walk::Walk;
use crate::tensor::cast_mut;
use crate::threads::{Disjoint, Pool, part};

const WORD_BITS: usize = u32::BITS as usize;
/// Narrower weights are widened to this many bits as they are packed.
const FEWEST_BITS: usize = 4;
/// A run is a multiple of this many weights, which fill whole words.
const UNIT: usize = WORD_BITS / FEWEST_BITS;
/// No sum of this many products overflows.
const LONGEST_RUN: usize = 256;
/// The rows that meet all the weights before the next ones do.
const BAND_ROWS: usize = 64;
/// Up to this many rows, fetching widened bytes costs more than widening them.
const FEW_ROWS: usize = 2;
/// What follows a channel's runs: its sum of real weights, and what the kernel adds up for an input of zeros.
const CLOSING_WORDS: usize = 2;

pub(crate) struct Compact {
    family: Family,
    bits: usize,
    rows: usize,
    depth: usize,
    channels: usize,
    run_len: usize,
    /// The weights of a channel that share a scale: whole runs.
    block_len: usize,
}

impl Compact {
    /// Whether this is the way to multiply `rows` by signed weights of `bits`, of which `block_len` share a scale.
    pub fn suits(family: Family, rows: usize, bits: usize, block_len: usize) -> bool {
        let would_widen_bytes = bits == 8 && family.widens_bytes();
        let pays = bits <= FEWEST_BITS || (would_widen_bytes && rows <= FEW_ROWS);
        pays && block_len > 0 && block_len.is_multiple_of(UNIT)
    }

    /// For a layer that it [`Self::suits`], whose blocks divide `depth`.
    pub fn new(family: Family, [rows, depth, channels]: [usize; 3], bits: usize, block_len: usize) -> Self {
        let mut lengths = (1..=LONGEST_RUN / UNIT).rev().map(|units| units * UNIT);
        let run_len = lengths.find(|&len| block_len.is_multiple_of(len)).unwrap_or(UNIT);
        Self { family, bits: bits.max(FEWEST_BITS), rows, depth, channels, run_len, block_len }
    }

    pub fn scratch_bytes(&self) -> usize {
        whole_cache_lines(self.rows.saturating_mul(self.row_bytes()))
    }

    /// The input is `i8`, with a scale for each row.
    pub fn run(&self, Parameters { weights, epilogue }: Parameters<'_>, buffers: Buffers<'_>, pool: &Pool) {
        let Self { family, bits, rows, depth, channels, run_len, .. } = *self;
        let Buffers { input, residual, scales, output, scratch, stop } = buffers;
        assert!(input.len() == rows * depth && output.len() == rows * channels * WORD && scales.len() == rows);
        assert!(weights.words.len() == self.packed_bytes() && epilogue.suits(false, false, channels));
        let words = &mut scratch[..rows * self.row_bytes()];
        let flip = family.word().flip();
        dispatch!(family.isa(), |_s| match family.word() {
            Word::Pair =>
                cast_mut::<i16>(words).iter_mut().zip(input).for_each(|(to, &from)| *to = (from as i8).into()),
            _ => words.iter_mut().zip(input).for_each(|(to, from)| *to = from ^ flip),
        });
        let words = &*words;
        let output = Disjoint::new(output);
        let panels = channels.div_ceil(self.width());
        let residual = SharedResidual::new(residual, rows, size_of::<f32>());
        let kernel =
            if bits == FEWEST_BITS { family.kernels.compact.four_bits } else { family.kernels.compact.eight_bits };
        // Fetching the weights takes about as long as one more row.
        let tasks = pool.tasks_for(family.cost((rows + 1).saturating_mul(depth * channels))).min(panels);
        pool.run(tasks, &|task, _| {
            for (band, scales) in scales.chunks(BAND_ROWS).enumerate().take_while(|_| !stop.is_due()) {
                for panel in part(panels, tasks, task) {
                    let row = band * BAND_ROWS;
                    let first_channel = panel * self.width();
                    let start = output.as_ptr().wrapping_add((row * channels + first_channel) * WORD);
                    let target = Target {
                        pixels: Walk::flat(start, channels * WORD),
                        first_channel,
                        channels: (channels - first_channel).min(self.width()),
                        residual: residual.at(row),
                    };
                    let mut job = CompactJob {
                        input: words[row * self.row_bytes()..].as_ptr(),
                        scales,
                        run_words: self.words(run_len),
                        runs: depth / run_len,
                        weights: weights.words[panel * self.panel_words() * WORD..].as_ptr().cast(),
                        epilogue,
                        target,
                    };
                    // SAFETY: the family proves the instructions. The assertions above cover the rows, the weights and
                    // the output, and `part` gives this panel to no other task.
                    unsafe {
                        kernel(&mut job);
                        if epilogue.has_second_pass() {
                            epilogue.second_pass(family.isa(), target, scales.len(), &[]);
                        }
                    }
                }
            }
        });
    }

    /// The channels in a panel.
    fn width(&self) -> usize {
        VECTORS * self.family.lanes()
    }

    /// The words that hold this many weights.
    fn words(&self, weights: usize) -> usize {
        weights / (WORD_BITS / self.bits)
    }

    fn row_bytes(&self) -> usize {
        self.depth * (WORD / self.family.word().depth())
    }

    /// For each channel: its runs, each with its scale, and then [`CLOSING_WORDS`].
    fn panel_words(&self) -> usize {
        (self.words(self.depth) + self.depth / self.run_len + CLOSING_WORDS) * self.width()
    }
}
