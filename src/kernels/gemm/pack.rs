//! Puts weights in the order that the tile kernels read them.

use std::sync::OnceLock;

use smallvec::SmallVec;

use super::pack_stored::copy_words;
use super::{Packing, Panel, Stored};
use crate::error::Result;
use crate::kernels::Isa;
use crate::kernels::dot::{Arrangement, Family, Kernels, WORD, Word};
use crate::kernels::encoding::Encoding;
use crate::kernels::simd::{MAX_LANES, dispatch};
use crate::tensor::{self, Block, Bytes, Window, try_filled};
use crate::threads::{Disjoint, Pool, part};

/// The words of each channel that are converted at a time.
const CHUNK: usize = 256;

/// A matrix of weights, whatever its type and order in the model.
pub(crate) trait WeightMatrix: Sync {
    /// Fills `values` with the weights of `row` from `start` on.
    fn floats(&self, row: usize, start: usize, values: &mut [f32]);

    /// The same for integer weights, with their zero point taken off.
    fn integers(&self, row: usize, start: usize, values: &mut [i16]);

    /// What a step of this row's integers is worth: one number, or one for each block.
    fn scales(&self, _row: usize) -> &[f32] {
        &[1.0]
    }

    /// The matrix as its tensor has it, if a kernel can read that. It is far quicker than a row at a time.
    fn stored(&self) -> Option<Stored<'_>> {
        None
    }

    /// The constant that [`Self::stored`] is part of, if its channels are read once and in order.
    fn owner(&self) -> Option<&Bytes> {
        None
    }

    /// A hint that these rows will not be read again.
    fn done_with(&self, _rows: std::ops::Range<usize>) {}
}

/// Weights that are ready for the kernels.
pub(crate) struct Packed {
    pub(in crate::kernels) words: Block,
    /// For integer weights.
    pub sums: Vec<ChannelSums>,
    /// For limited weights: what each vector of channels lacks.
    #[cfg(target_arch = "x86_64")]
    pub(super) excess: Vec<Vec<crate::kernels::dot::Excess>>,
    are_finite: OnceLock<bool>,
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
        let sums = try_filled(packer.summed_channels(), ChannelSums::default())?;
        Ok(Self {
            words: allocate(packer.packed_bytes())?,
            sums,
            #[cfg(target_arch = "x86_64")]
            excess: Vec::new(),
            are_finite: OnceLock::new(),
        })
    }

    /// Only then is a product with zero nothing. Few layers ask, so the first to do so finds out.
    pub(super) fn are_finite_floats(&self, family: Family) -> bool {
        let magnitude = |bits: &u32| bits & i32::MAX as u32;
        *self.are_finite.get_or_init(|| {
            let words = tensor::cast::<u32>(&self.words);
            dispatch!(family.isa(), |_s| words.iter().map(magnitude).fold(0, u32::max)) < f32::INFINITY.to_bits()
        })
    }
}

/// A kernel's way of packing weights.
pub(crate) trait Packer {
    /// What the packed bytes depend on, beside the weights. It comes from [`packing_key`].
    fn key(&self) -> PackingKey;

    fn packed_bytes(&self) -> usize;

    /// How many channels have [`ChannelSums`].
    fn summed_channels(&self) -> usize {
        0
    }

    fn pack(&self, matrix: &dyn WeightMatrix, packed: &mut Packed, pool: &Pool);

    /// Follows [`Self::pack`] for constant weights, with whatever needs memory of its own.
    fn complete(&self, _packed: &mut Packed, _pool: &Pool) -> Result<()> {
        Ok(())
    }
}

pub(crate) type PackingKey = SmallVec<[u64; 16]>;

/// Keeps the keys of different packers apart.
pub(in crate::kernels) enum PackerKind {
    Panels,
    Depthwise,
    Compact,
    Winograd,
    LineWinograd,
}

/// `sizes` are whatever else the packed bytes depend on.
pub(in crate::kernels) fn packing_key(kind: PackerKind, family: Family, sizes: &[usize]) -> PackingKey {
    let Kernels { word, arrangement, lanes, ref depthwise, .. } = *family.kernels;
    let arrangement =
        if matches!(kind, PackerKind::Depthwise | PackerKind::Compact) { depthwise.arrangement } else { arrangement };
    let head = [kind as usize, word.depth(), word.is_integer().into(), word.flip().into(), arrangement as usize, lanes];
    head.iter().chain(sizes).map(|&number| number as u64).collect()
}

impl Packer for Packing {
    fn key(&self) -> PackingKey {
        self.key_as(PackerKind::Panels)
    }

    fn packed_bytes(&self) -> usize {
        Packing::packed_bytes(self)
    }

    fn summed_channels(&self) -> usize {
        if self.family.word().is_integer() { self.channels } else { 0 }
    }

    fn pack(&self, matrix: &dyn WeightMatrix, packed: &mut Packed, pool: &Pool) {
        packed.are_finite.take();
        self.pack_words(matrix, &mut packed.words, &mut packed.sums, pool);
    }

    #[cfg(target_arch = "x86_64")]
    fn complete(&self, packed: &mut Packed, pool: &Pool) -> Result<()> {
        if self.family.kernels.arrangement.is_limited() { self.take_excess(packed, pool) } else { Ok(()) }
    }
}

impl Packing {
    pub(in crate::kernels) fn key_as(&self, kind: PackerKind) -> PackingKey {
        let last = self.panels.last();
        let is_paired = last.is_some_and(|panel| panel.is_paired);
        let last_group = last.map_or(0, |panel| panel.group);
        let panels = [self.channels, self.panels.len(), is_paired.into(), last_group];
        let weights = [self.segments, self.segment_len, self.zero_point as usize];
        let mut key = packing_key(kind, self.family, &panels);
        key.extend(weights.map(|number| number as u64));
        key
    }

    /// Packs a matrix that has a row for each channel.
    pub(in crate::kernels) fn pack_words(
        &self,
        matrix: &dyn WeightMatrix,
        words: &mut [u8],
        sums: &mut [ChannelSums],
        pool: &Pool,
    ) {
        let (panels, zero_points) = words.split_at_mut(self.vectors() * self.vector_bytes());
        if self.has_zero_point() {
            self.pack_zero_points(zero_points);
        }
        let is_integer = self.family.word().is_integer();
        let tasks = pool.tasks_for(panels.len()).min(self.panels.len());
        let words = Disjoint::new(panels);
        let sums = Disjoint::new(sums);
        let stored = matrix.stored().filter(|&stored| self.can_copy(stored));
        pool.run(tasks, &|task, _| {
            let mut window = matrix.owner().map(Window::moving_along).unwrap_or_default();
            for panel in &self.panels[part(self.panels.len(), tasks, task)] {
                let start = panel.vectors_before * self.vector_bytes();
                // SAFETY: `cut_into_panels` gave each panel vectors of its own, and `part` gives each panel to one
                // task.
                let words = tensor::cast_mut(unsafe { words.slice(start, self.panel_bytes(panel)) });
                let sums = match is_integer {
                    // SAFETY: `cut_into_panels` gave each panel its own channels, and `part` gives it to one task.
                    true => unsafe { sums.slice(panel.first_channel, panel.channels) },
                    false => &mut [],
                };
                match stored {
                    Some(stored) => self.copy_panel(stored, panel, words, sums, &mut window),
                    None => self.convert_panel(matrix, panel, words, sums),
                }
                self.arrange(panel, words);
                if !window.has_copy() {
                    matrix.done_with(panel.first_channel..panel.first_channel + panel.channels);
                }
            }
        });
    }

    /// As [`Self::copy_panel`], for any matrix.
    fn convert_panel(&self, matrix: &dyn WeightMatrix, panel: &Panel, words: &mut [f32], sums: &mut [ChannelSums]) {
        let chunk = &mut [[0.0; CHUNK]; MAX_LANES];
        sums.fill(ChannelSums::default());
        let isa = self.family.isa();
        // A vector of halves has more channels than can be copied at once.
        let lanes = isa.lanes();
        let depth = self.packed_word().depth();
        let width = panel.vectors * self.family.lanes();
        // Segments that need no padding are read as one.
        let has_padding = self.pads_segments();
        let segments = if has_padding { self.segments } else { 1 };
        let segment_len = if has_padding { self.segment_len } else { self.depth() };
        for first in (0..panel.channels).step_by(lanes) {
            let count = (panel.channels - first).min(lanes);
            for segment in 0..segments {
                for start in (0..segment_len).step_by(CHUNK * depth) {
                    let len = (segment_len - start).min(CHUNK * depth);
                    let column = segment * segment_len + start;
                    for (channel, words) in (first..first + count).zip(&mut *chunk) {
                        let row = panel.first_channel + channel;
                        match sums.get_mut(channel) {
                            Some(sums) => self.read_integers(matrix, row, column, len, words, sums),
                            None if self.family.word().is_half() => read_halves(isa, matrix, row, column, len, words),
                            None => matrix.floats(row, column, &mut words[..len]),
                        }
                    }
                    let first_word = segment * self.packed_segment_words() + start / depth;
                    let to = &mut words[first_word * width + first..];
                    let converted = Stored::floats(chunk.as_flattened(), CHUNK, true);
                    copy_words(isa, converted, [count, len.div_ceil(depth)], to, width);
                }
            }
        }
    }

    /// Takes a panel's words from their plain order to the one that the kernels read.
    fn arrange(&self, panel: &Panel, words: &mut [f32]) {
        let width = panel.vectors * self.family.lanes();
        if self.packed_segment_words() > self.segment_words {
            for segment in words.chunks_exact_mut(self.packed_segment_words() * width) {
                segment[self.segment_words * width..].fill(0.0);
            }
        }
        self.pair_up(panel, words);
        self.family.kernels.arrangement.apply(words, width);
    }

    /// Converts `len` weights to words, the last padded with zeros, and adds them to their channel's sums.
    fn read_integers(
        &self,
        matrix: &dyn WeightMatrix,
        row: usize,
        start: usize,
        len: usize,
        words: &mut [f32],
        sums: &mut ChannelSums,
    ) {
        words[len.div_ceil(self.packed_word().depth()) - 1] = 0.0;
        if self.packed_word() == Word::Pair {
            let values = &mut bytemuck::cast_slice_mut(words)[..len];
            matrix.integers(row, start, values);
            sums.all = sums.all.wrapping_add(values.iter().map(|&value| i32::from(value)).sum());
            return;
        }
        let values = &mut [0; CHUNK * WORD];
        matrix.integers(row, start, &mut values[..len]);
        // A byte has no room for the weight without its zero point, so that goes back on.
        let zero_point = self.zero_point as i16;
        let bytes: &mut [i8] = bytemuck::cast_slice_mut(words);
        sums.all = sums.all.wrapping_add(dispatch!(self.family.isa(), |_s| {
            let mut sum = 0;
            for (byte, &value) in bytes.iter_mut().zip(&values[..len]) {
                *byte = value.wrapping_add(zero_point) as i8;
                sum += i32::from(value);
            }
            sum
        }));
        if self.family.kernels.arrangement == Arrangement::SplitWords {
            let words = values.as_chunks::<WORD>().0[..len.div_ceil(WORD)].iter();
            sums.extra = sums.extra.wrapping_add(words.map(|word| i32::from(word[2] + word[3])).sum());
        }
    }

    /// Rewrites a paired panel so that each channel has two words of a segment side by side.
    fn pair_up(&self, panel: &Panel, words: &mut [f32]) {
        if !panel.is_paired {
            return;
        }
        /// The most channels in a paired panel.
        const WIDEST: usize = 3 * MAX_LANES;
        let width = panel.vectors * self.family.lanes();
        let channels = width - self.family.lanes() / 2;
        let segment_words = self.segment_words;
        let mut written = 0;
        for segment in 0..self.segments {
            for word in (0..segment_words).step_by(2) {
                // A last word on its own is paired with zeros.
                let mut rows = [[0.0; WIDEST]; 2];
                for (row, word) in rows.iter_mut().zip(word..segment_words) {
                    row[..channels].copy_from_slice(&words[(segment * segment_words + word) * width..][..channels]);
                }
                let pairs = words[written..][..2 * channels].as_chunks_mut::<2>().0;
                for (channel, pair) in pairs.iter_mut().enumerate() {
                    *pair = [rows[0][channel], rows[1][channel]];
                }
                written += 2 * channels;
            }
        }
    }

    /// Packs one channel whose every weight is the zero point.
    fn pack_zero_points(&self, bytes: &mut [u8]) {
        let vectors = bytes.chunks_exact_mut(self.family.lanes() * WORD);
        for (vector, word) in vectors.zip((0..self.packed_segment_words()).cycle()) {
            vector.fill(0);
            vector[..self.segment_len.saturating_sub(word * WORD).min(WORD)].fill(self.zero_point as u8);
        }
        self.family.kernels.arrangement.apply(tensor::cast_mut(bytes), self.family.lanes());
    }

    /// Packs a matrix of floats, for operands that change in every run.
    pub(super) fn pack_floats(&self, matrix: Stored<'_>, words: &mut [f32]) {
        for panel in self.panels.iter().filter(|_| self.depth() > 0) {
            let start = panel.vectors_before * self.vector_bytes() / WORD;
            self.pack_float_panel(matrix, panel, &mut words[start..][..self.panel_bytes(panel) / WORD]);
        }
    }

    /// Packs one panel of a matrix of floats or halves.
    pub(super) fn pack_float_panel(&self, matrix: Stored<'_>, panel: &Panel, words: &mut [f32]) {
        self.copy_panel(matrix, panel, words, &mut [], &mut Window::default());
        self.arrange(panel, words);
    }
}

/// Converts `len` weights to words of two halves, the last padded with zero.
fn read_halves(isa: Isa, matrix: &dyn WeightMatrix, row: usize, start: usize, len: usize, words: &mut [f32]) {
    let floats = &mut [0.0; 2 * CHUNK];
    let padded = len.next_multiple_of(2);
    matrix.floats(row, start, &mut floats[..len]);
    Encoding::F16.encode(isa, &floats[..padded], bytemuck::cast_slice_mut(&mut words[..padded / 2]));
}
