//! Puts weights in the order that the tile kernels read them.

use super::{Layout, Panel};
use crate::error::Result;
use crate::kernels::dot::{Kernels, Order, WORD, Word, round_to_halves};
use crate::kernels::simd::{MAX_LANES, Simd, dispatch};
use crate::tensor::{self, Block, try_filled};
use crate::threads::{Disjoint, Pool, part};

/// The words of each channel that are converted at a time.
const CHUNK: usize = 256;

/// A matrix of weights, whatever its type and order in the model.
pub(crate) trait WeightSource: Sync {
    /// Fills `values` with the weights of `row` from `start` on.
    fn floats(&self, row: usize, start: usize, values: &mut [f32]);

    /// The same for integer weights, with their zero point taken off.
    fn integers(&self, row: usize, start: usize, values: &mut [i16]);

    /// What a step of this integer weight is worth.
    fn scale(&self, _row: usize, _element: usize) -> f32 {
        1.0
    }

    /// A hint that these rows will not be read again.
    fn done_with(&self, _rows: std::ops::Range<usize>) {}
}

/// Weights that are ready for the kernels.
pub(crate) struct Packed {
    pub(in crate::kernels) words: Block,
    /// For integer weights.
    pub sums: Vec<ChannelSums>,
}

/// Sums of one channel's weights.
#[derive(Clone, Copy, Default)]
pub(crate) struct ChannelSums {
    pub all: i32,
    /// What the kernels add beyond the products.
    pub extra: i32,
}

impl Packed {
    /// Room for what `packer` writes, from zeroed memory that `allocate` gives.
    pub fn new(packer: &dyn Packer, allocate: &dyn Fn(usize) -> Result<Block>) -> Result<Self> {
        let (bytes, sums) = packer.sizes();
        Ok(Self { words: allocate(bytes)?, sums: try_filled(sums, ChannelSums::default())? })
    }
}

/// A kernel's way of packing weights.
pub(crate) trait Packer {
    /// What the packed bytes depend on, beside the weights.
    fn key(&self) -> [usize; 8];

    /// The packed bytes, and the number of sums.
    fn sizes(&self) -> (usize, usize);

    fn pack(&self, source: &dyn WeightSource, packed: &mut Packed, pool: &Pool);
}

impl Packer for Layout {
    fn key(&self) -> [usize; 8] {
        let Kernels { word, order, lanes, .. } = *self.family.kernels;
        let word = word.depth() + 2 * WORD * order as usize;
        let panels = 2 * self.panels.len() + usize::from(self.panels.last().is_some_and(|panel| panel.is_paired));
        let last_group = self.panels.last().map_or(0, |panel| panel.group);
        [word, lanes, self.channels, panels, self.segments, self.segment_len, self.zero_point as usize, last_group]
    }

    fn sizes(&self) -> (usize, usize) {
        (self.packed_bytes(), if self.family.word().is_integer() { self.channels } else { 0 })
    }

    fn pack(&self, source: &dyn WeightSource, packed: &mut Packed, pool: &Pool) {
        self.pack_words(source, &mut packed.words, &mut packed.sums, pool);
    }
}

impl Layout {
    /// Packs a matrix that has a row for each channel.
    pub(in crate::kernels) fn pack_words(
        &self,
        source: &dyn WeightSource,
        words: &mut [u8],
        sums: &mut [ChannelSums],
        pool: &Pool,
    ) {
        let (panels, zero_points) = words.split_at_mut(self.vectors() * self.vector_bytes());
        if self.zero_point != 0 {
            self.pack_zero_points(zero_points);
        }
        let is_integer = self.family.word().is_integer();
        let tasks = pool.tasks_for(panels.len()).min(self.panels.len());
        let (words, sums) = (Disjoint::new(panels), Disjoint::new(sums));
        pool.run(tasks, &|task, _| {
            let mut chunk = [[0.0; CHUNK]; MAX_LANES];
            for panel in &self.panels[part(self.panels.len(), tasks, task)] {
                let (start, len) = (panel.vectors_before * self.vector_bytes(), panel.vectors * self.vector_bytes());
                // SAFETY: each panel has its own words and channels, and is in one task.
                let (words, sums) = unsafe {
                    (
                        words.slice(start, len),
                        if is_integer { sums.slice(panel.first_channel, panel.channels) } else { &mut [] },
                    )
                };
                sums.fill(ChannelSums::default());
                self.pack_panel(source, panel, tensor::cast_mut(words), sums, &mut chunk);
                self.pair_up(panel, tensor::cast_mut(words));
                self.family.kernels.order.apply(tensor::cast_mut(words), panel.vectors * self.family.lanes());
                source.done_with(panel.first_channel..panel.first_channel + panel.channels);
            }
        });
    }

    fn pack_panel(
        &self,
        source: &dyn WeightSource,
        panel: &Panel,
        words: &mut [f32],
        sums: &mut [ChannelSums],
        chunk: &mut [[f32; CHUNK]; MAX_LANES],
    ) {
        let (lanes, depth) = (self.family.lanes(), self.family.word().depth());
        let (runs, run_len, run_words) = match self.packed_segment_words() * depth == self.segment_len {
            true => (1, self.depth(), 0),
            false => (self.segments, self.segment_len, self.packed_segment_words()),
        };
        let stride = panel.vectors * lanes;
        for first in (0..panel.channels).step_by(lanes) {
            let count = (panel.channels - first).min(lanes);
            for (run, start) in (0..runs).flat_map(|run| (0..run_len).step_by(CHUNK * depth).map(move |at| (run, at))) {
                let len = (run_len - start).min(CHUNK * depth);
                for (channel, words) in (first..first + count).zip(&mut *chunk) {
                    let (row, start) = (panel.first_channel + channel, run * run_len + start);
                    match sums.get_mut(channel) {
                        Some(sums) => self.read_integers(source, row, start, len, words, sums),
                        None if depth == 1 => source.floats(row, start, &mut words[..len]),
                        None => read_halves(source, row, start, len, words),
                    }
                }
                let to = &mut words[(run * run_words + start / depth) * stride + first..];
                let from = chunk.as_flattened();
                dispatch!(self.family.isa(), |s| transpose(s, from, CHUNK, count, len.div_ceil(depth), to, stride));
            }
        }
        if self.packed_segment_words() > self.segment_words() {
            let segments = words.chunks_exact_mut(run_words * stride);
            segments.for_each(|segment| segment[(run_words - 1) * stride..].fill(0.0));
        }
    }

    /// Converts `len` weights to words, the last padded with zeros, and adds them to their channel's sums.
    fn read_integers(
        &self,
        source: &dyn WeightSource,
        row: usize,
        start: usize,
        len: usize,
        words: &mut [f32],
        sums: &mut ChannelSums,
    ) {
        words[len.div_ceil(self.family.word().depth()) - 1] = 0.0;
        if self.family.word() == Word::Pair {
            let values = &mut bytemuck::cast_slice_mut(words)[..len];
            source.integers(row, start, values);
            sums.all = sums.all.wrapping_add(values.iter().map(|&value| i32::from(value)).sum());
            return;
        }
        let values = &mut [0; CHUNK * WORD];
        source.integers(row, start, &mut values[..len]);
        let (bytes, zero_point): (&mut [i8], _) = (bytemuck::cast_slice_mut(words), self.zero_point as i16);
        sums.all = sums.all.wrapping_add(dispatch!(self.family.isa(), |_s| {
            let mut sum = 0;
            for (byte, &value) in bytes.iter_mut().zip(&values[..len]) {
                *byte = value.wrapping_add(zero_point) as i8;
                sum += i32::from(value);
            }
            sum
        }));
        if self.family.kernels.order == Order::SplitWords {
            let words = values.as_chunks::<WORD>().0[..len.div_ceil(WORD)].iter();
            sums.extra = sums.extra.wrapping_add(words.map(|word| i32::from(word[2] + word[3])).sum());
        }
    }

    /// Rewrites a paired panel so that each channel has two words of a segment side by side.
    fn pair_up(&self, panel: &Panel, words: &mut [f32]) {
        if !panel.is_paired {
            return;
        }
        let (width, len) = (panel.vectors * self.family.lanes(), self.segment_words());
        let channels = width - self.family.lanes() / 2;
        let pairs = (0..self.segments)
            .flat_map(|segment| (0..len).step_by(2).map(move |word| (segment * len + word, word + 1 < len)));
        for (index, (first, has_second)) in pairs.enumerate() {
            let mut rows = [[0.0; 3 * MAX_LANES]; 2];
            for (row, values) in rows.iter_mut().enumerate().take(1 + usize::from(has_second)) {
                values[..channels].copy_from_slice(&words[(first + row) * width..][..channels]);
            }
            let to = words[index * 2 * channels..][..2 * channels].chunks_exact_mut(2);
            to.zip(rows[0].iter().zip(&rows[1]))
                .for_each(|(pair, (&first, &second))| pair.copy_from_slice(&[first, second]));
        }
    }

    fn pack_zero_points(&self, bytes: &mut [u8]) {
        let vectors = bytes.chunks_exact_mut(self.family.lanes() * WORD);
        for (vector, word) in vectors.zip((0..self.packed_segment_words()).cycle()) {
            vector.fill(0);
            vector[..self.segment_len.saturating_sub(word * WORD).min(WORD)].fill(self.zero_point as u8);
        }
        self.family.kernels.order.apply(tensor::cast_mut(bytes), self.family.lanes());
    }

    /// Packs floats quickly, for operands that change in every run. `stride` is between the matrix's rows, of which
    /// there is one for each channel if `by_channel`, and otherwise one for each input element.
    pub(in crate::kernels) fn pack_floats(&self, matrix: &[f32], stride: usize, by_channel: bool, words: &mut [f32]) {
        let depth = self.depth();
        dispatch!(self.family.isa(), |s| {
            let lanes = self.family.lanes();
            for panel in self.panels.iter().filter(|_| depth > 0) {
                let (words, width) = (&mut words[panel.vectors_before * lanes * depth..], panel.vectors * lanes);
                for first in (0..panel.channels).step_by(lanes) {
                    let (channel, count) = (panel.first_channel + first, (panel.channels - first).min(lanes));
                    if by_channel {
                        transpose(s, &matrix[channel * stride..], stride, count, depth, &mut words[first..], width);
                    } else {
                        for row in 0..depth {
                            let vector = s.load(&matrix[row * stride + channel..][..count]);
                            s.store(&mut words[row * width + first..][..lanes], vector);
                        }
                    }
                }
                self.pair_up(panel, words);
            }
        });
    }
}

/// Converts `len` weights to words of two halves, the last padded with zero.
fn read_halves(source: &dyn WeightSource, row: usize, start: usize, len: usize, words: &mut [f32]) {
    let (floats, padded) = (&mut [0.0; 2 * CHUNK], len.next_multiple_of(2));
    source.floats(row, start, &mut floats[..len]);
    round_to_halves(&floats[..padded], &mut bytemuck::cast_slice_mut(words)[..padded]);
}

/// Writes a vector for each of `columns`, from up to a vector's worth of `rows`; the other lanes are zero.
#[inline(always)]
fn transpose<S: Simd>(
    s: S,
    from: &[f32],
    from_stride: usize,
    rows: usize,
    columns: usize,
    to: &mut [f32],
    to_stride: usize,
) {
    for first in (0..columns).step_by(S::LANES) {
        let count = (columns - first).min(S::LANES);
        let mut square = [s.splat(0.0); MAX_LANES];
        for (row, vector) in square.iter_mut().enumerate().take(S::LANES) {
            if row < rows {
                *vector = s.load(&from[row * from_stride + first..][..count]);
            }
        }
        s.transpose(&mut square);
        for (column, &vector) in square.iter().enumerate().take(S::LANES) {
            if column < count {
                s.store(&mut to[(first + column) * to_stride..][..S::LANES], vector);
            }
        }
    }
}
