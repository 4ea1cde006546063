//! Multiplies quantised rows by 8-bit weights that lie as a file has them: one row of weights for each channel.
//!
//! The other products pack their weights, which makes a second copy of a model. Here the input is packed instead.

#[cfg(test)]
mod tests;

use crate::error::Result;
use crate::kernels::dot::unpacked::{Channels, InputOrder, Job, Kernel, widen};
use crate::kernels::dot::{Family, WORD, Word};
use crate::kernels::epilogue::RowScale;
use crate::kernels::simd::{MAX_LANES, Simd, dispatch};
use crate::kernels::{Isa, whole_cache_lines};
use crate::tensor::{cast, cast_mut, try_filled};
use crate::threads::{Disjoint, Pool, Stop, part};

/// The sum of each channel's weights, which takes the input's zero point out of a result.
pub(crate) struct RowSums(pub Vec<i32>);

pub(crate) struct UnpackedProduct {
    family: Family,
    kernel: Kernel,
    order: InputOrder,
    rows: usize,
    depth: usize,
    channels: usize,
}

impl UnpackedProduct {
    /// There is none on a CPU whose dot product needs its weights reordered. The depth is a multiple of four.
    pub fn new(isa: Isa, rows: usize, depth: usize, channels: usize) -> Option<Self> {
        assert!(depth > 0 && depth.is_multiple_of(WORD));
        let family = Family::integer(isa);
        let fills_lanes = rows > family.lanes() / 4 + 1;
        let order = if fills_lanes { InputOrder::Lanes } else { InputOrder::Rows };
        Some(Self { family, kernel: family.kernels.unpacked?, order, rows, depth, channels })
    }

    pub fn row_sums(&self, weights: &[i8], pool: &Pool) -> Result<RowSums> {
        let depth = self.depth;
        let isa = self.family.isa();
        let mut sums = try_filled(self.channels, 0)?;
        pool.for_rows(&mut sums, 1, depth / WORD, &|first, sums| {
            dispatch!(isa, |_s| for (sum, row) in sums.iter_mut().zip(weights[first * depth..].chunks_exact(depth)) {
                *sum = row.iter().fold(0, |sum, &weight| sum + i32::from(weight));
            });
        });
        Ok(RowSums(sums))
    }

    pub fn scratch_bytes(&self, pool: &Pool) -> usize {
        self.input_bytes() + self.block_bytes() * pool.threads()
    }

    /// Writes a row of floats for each row of `quantized`.
    #[allow(clippy::too_many_arguments)]
    pub fn run(
        &self,
        quantized: &[i8],
        scales: &[RowScale],
        channels: Channels<'_>,
        output: &mut [f32],
        scratch: &mut [u8],
        pool: &Pool,
        stop: &Stop<'_>,
    ) {
        assert_eq!(channels.weights.len(), self.channels * self.depth);
        assert_eq!(channels.sums.len(), self.channels);
        assert_eq!(output.len(), self.rows * self.channels);
        if output.is_empty() {
            return;
        }
        let (input, scratch) = scratch.split_at_mut(self.input_bytes());
        let scratch = &mut scratch[..self.block_bytes() * pool.threads()];
        match self.order {
            InputOrder::Rows => dispatch!(self.family.isa(), |_s| to_words(self.word(), quantized, input)),
            InputOrder::Lanes => self.put_rows_in_lanes(quantized, cast_mut(input), scratch, pool),
        }

        let job = Job {
            rows: self.rows,
            depth: self.depth,
            order: self.order,
            input: cast(input),
            scales,
            channels,
            output: Disjoint::new(output),
        };
        let blocks = self.channels.div_ceil(self.family.lanes());
        // Reading a weight from memory takes as long as multiplying it by this many rows.
        const ROWS_PER_READ: usize = 16;
        let cost = self.family.cost((self.rows + ROWS_PER_READ).saturating_mul(self.depth * self.channels));
        let tasks = pool.tasks_for(cost).min(blocks);
        pool.run_with(tasks, scratch, &|task, scratch| {
            for block in part(blocks, tasks, task).take_while(|_| !stop.is_due()) {
                // SAFETY: the family is this CPU's, the sizes are checked above, and each block is in one task.
                unsafe { (self.kernel)(&job, block * self.family.lanes(), scratch) };
            }
        });
    }

    fn word(&self) -> Word {
        self.family.word()
    }

    /// The words in a row.
    fn words(&self) -> usize {
        self.depth / self.word().depth()
    }

    fn input_bytes(&self) -> usize {
        let rows = match self.order {
            InputOrder::Rows => self.rows,
            InputOrder::Lanes => self.rows.next_multiple_of(self.family.lanes()),
        };
        whole_cache_lines(rows * self.words() * WORD)
    }

    /// Room for the words of a vector's worth of rows, of the input or of the weights.
    fn block_bytes(&self) -> usize {
        whole_cache_lines(self.family.lanes() * self.words() * WORD)
    }

    fn put_rows_in_lanes(&self, quantized: &[i8], input: &mut [f32], scratch: &mut [u8], pool: &Pool) {
        let isa = self.family.isa();
        let word = self.word();
        let words = self.words();
        let panel_len = words * isa.lanes();
        let source_len = self.depth * isa.lanes();
        let input = &mut input[..self.rows.div_ceil(isa.lanes()) * panel_len];
        pool.for_rows_with(input, panel_len, panel_len, scratch, &|first, panels, scratch| {
            let sources = quantized[first * source_len..].chunks(source_len);
            dispatch!(isa, |s| for (panel, source) in panels.chunks_exact_mut(panel_len).zip(sources) {
                // The lanes past the last row hold whatever was there, and their sums are never written.
                to_words(word, source, scratch);
                transpose_panel(s, cast(scratch), words, panel);
            });
        });
    }
}

/// Turns activations into the numbers that a dot product takes.
#[inline(always)]
fn to_words(word: Word, quantized: &[i8], words: &mut [u8]) {
    match word {
        Word::Quad { flip } => words.iter_mut().zip(quantized).for_each(|(to, &from)| *to = from as u8 ^ flip),
        _ => widen(quantized, cast_mut(words)),
    }
}

/// Makes a vector of each column of a vector's worth of rows.
#[inline(always)]
fn transpose_panel<S: Simd>(s: S, rows: &[f32], len: usize, panel: &mut [f32]) {
    for (at, columns) in (0..).step_by(S::LANES).zip(panel.chunks_mut(S::LANES * S::LANES)) {
        let mut square = [s.splat(0.0); MAX_LANES];
        for (row, vector) in square[..S::LANES].iter_mut().enumerate() {
            *vector = s.load(&rows[row * len..][..len][at..]);
        }
        s.transpose(&mut square);
        for (column, vector) in columns.chunks_exact_mut(S::LANES).zip(square) {
            s.store(column, vector);
        }
    }
}
