//! Depthwise convolution of one panel of channels, from padded rows.
//!
//! An integer word holds the same pixel and channel of two or four rows, so one dot product covers a column of the
//! window, and what remains is a float convolution in all but its instruction.

use std::ops::Range;

use super::depthwise_tile::{Kernel, Rows, VECTORS};
use super::{ByteInput, Geometry, Parameters, lines};
use crate::kernels::dot::{Family, WORD, Word};
use crate::kernels::epilogue::{Residual, Target};
use crate::kernels::gemm::{ChannelSums, Packed, Packer, WeightSource};
use crate::kernels::simd::MAX_LANES;
use crate::kernels::walk::Walk;
use crate::threads::Pool;

/// How many bytes of words to make before they are used.
const WORDS_BYTES: usize = 12 << 10;

pub(crate) struct Depthwise {
    pub(super) family: Family,
    pub(super) geometry: Geometry,
    pub(super) stored: ByteInput,
    /// Into how many bytes each weight is split: two if it has a zero point, which makes it too wide for one.
    parts: usize,
    kernel: Kernel,
    /// The pixels in a padded row.
    pub(super) padded_width: usize,
}

impl Depthwise {
    /// Integer weights, with their zero point taken off, must be from -256 to 254; if not `wide`, within `i8`.
    pub fn new(family: Family, geometry: Geometry, stored: ByteInput, wide: bool) -> Self {
        let columns = geometry.columns;
        let (kernel, tile) =
            family.kernels.depthwise.choose(columns.output, columns.kernel, columns.stride, columns.dilation);
        let tiled = (columns.output.max(1).next_multiple_of(tile) - 1).saturating_mul(columns.stride);
        let padded_width = tiled.saturating_add(columns.extent()).max(columns.before + columns.input);
        let parts = if wide && family.word().depth() == WORD { 2 } else { 1 };
        Self { family, geometry, stored, parts, kernel, padded_width }
    }

    /// The channels in a tile.
    pub(super) fn lanes(&self) -> usize {
        VECTORS * self.family.lanes()
    }

    /// The size of a padded row whose pixels take `pixel_bytes`.
    pub(super) fn row_bytes(&self, pixel_bytes: usize) -> usize {
        lines(self.padded_width.saturating_mul(pixel_bytes))
    }

    /// The working memory of [`Self::run`].
    pub(super) fn scratch_bytes(&self, pixel_bytes: usize) -> usize {
        if self.family.word() == Word::Float {
            return 0;
        }
        let word_rows = self.rows_at_once(pixel_bytes) * self.word_rows();
        let words = word_rows.saturating_mul(self.row_bytes(pixel_bytes)).saturating_mul(WORD);
        words.saturating_add(lines(word_rows * self.parts * size_of::<usize>()))
    }

    /// Computes `height` rows of `channels`, which start on a whole tile.
    ///
    /// # Safety
    /// `inputs` are all the padded rows under those windows, each of [`Self::row_bytes`] and holding whole tiles of
    /// the channels. `output`, the first pixel's first channel and the step to the next pixel, is writable.
    #[allow(clippy::too_many_arguments)]
    pub(super) unsafe fn run(
        &self,
        Parameters { weights, epilogue }: Parameters<'_>,
        inputs: &[*const u8],
        pixel_bytes: usize,
        height: usize,
        channels: Range<usize>,
        output: (*mut u8, usize),
        scratch: &mut [u8],
    ) {
        let Geometry { rows, columns, .. } = self.geometry;
        assert!(
            weights.words.len() == self.packed_bytes() && inputs.len() >= (height - 1) * rows.stride + rows.extent()
        );
        assert!(epilogue.suits(self.family.word(), channels.end));
        let word_step = pixel_bytes / self.family.element_size() * WORD;
        let mut job = Rows {
            inputs,
            row_step: rows.stride,
            row_dilation: rows.dilation,
            window_rows: rows.kernel,
            window_columns: columns.kernel,
            window_step: columns.stride * word_step,
            tap_step: columns.dilation.wrapping_mul(word_step),
            height,
            width: columns.output,
            weights: weights.words[channels.start / self.lanes() * self.tile_bytes()..].as_ptr(),
            epilogue,
            first_channel: channels.start,
            channels: channels.len(),
            output,
        };
        if self.family.word() == Word::Float {
            // SAFETY: by the caller's word.
            unsafe { (self.kernel)(&job) };
            if epilogue.has_second_pass() {
                let pixels = Walk::flat(output.0, output.1);
                let target = Target {
                    pixels,
                    first_channel: channels.start,
                    channels: channels.len(),
                    residual: Residual::NONE,
                };
                // SAFETY: the kernel has just written these pixels.
                unsafe { epilogue.second_pass(self.family.isa(), target, height * columns.output, &[]) };
            }
            return;
        }

        let (at_once, row_bytes, depth) =
            (self.rows_at_once(pixel_bytes), self.row_bytes(pixel_bytes), self.family.word().depth());
        let (word_rows, entries) = (self.word_rows(), self.word_rows() * self.parts);
        let (words, table) =
            scratch[..self.scratch_bytes(pixel_bytes)].split_at_mut(at_once * word_rows * row_bytes * WORD);
        let (words, table) = (words.as_mut_ptr(), super::block::row_table(table, at_once * entries));
        for (index, entries) in table.chunks_exact_mut(self.parts).enumerate() {
            entries.fill(words.wrapping_add(index * row_bytes * WORD));
        }
        (job.inputs, job.row_step, job.row_dilation, job.window_rows) = (table, entries, 1, entries);
        for first in (0..height).step_by(at_once) {
            job.height = at_once.min(height - first);
            job.output.0 = output.0.wrapping_add(first * columns.output * output.1);
            let mut to = words;
            for y in first..first + job.height {
                for group in 0..word_rows {
                    // Past the window's last row the weights are zero, so any row will do.
                    let source = |index: usize| {
                        inputs[y * rows.stride + (group * depth + index).min(rows.kernel - 1) * rows.dilation]
                    };
                    // SAFETY: the rows have `row_bytes`, and the scratch has a word for each of those bytes.
                    unsafe { (self.family.kernels.depthwise.interleave)([0, 1, 2, 3].map(source), row_bytes, to) };
                    to = to.wrapping_add(row_bytes * WORD);
                }
            }
            // SAFETY: by the caller's word, with the words in place of the rows.
            unsafe { (self.kernel)(&job) };
        }
    }

    /// The rows of words that a window takes.
    fn word_rows(&self) -> usize {
        self.geometry.rows.kernel.div_ceil(self.family.word().depth())
    }

    fn rows_at_once(&self, pixel_bytes: usize) -> usize {
        (WORDS_BYTES / WORD / self.word_rows() / self.row_bytes(pixel_bytes).max(1)).max(1)
    }

    /// The packed size of one tile's channels.
    fn tile_bytes(&self) -> usize {
        (self.word_rows() * self.parts * self.geometry.columns.kernel).saturating_mul(self.lanes() * WORD)
    }

    fn packed_bytes(&self) -> usize {
        self.geometry.out_channels.div_ceil(self.lanes()).saturating_mul(self.tile_bytes())
    }
}

impl Packer for Depthwise {
    fn key(&self) -> [usize; 8] {
        let Geometry { rows, columns, out_channels, .. } = self.geometry;
        // No dense layout has words of depth zero.
        let word = self.family.word().depth() + 2 * WORD * self.family.kernels.depthwise.order as usize;
        [0, word, self.family.lanes(), rows.kernel, columns.kernel, out_channels, self.parts, 0]
    }

    fn sizes(&self) -> (usize, usize) {
        (self.packed_bytes(), if self.family.word() == Word::Float { 0 } else { self.geometry.out_channels })
    }

    /// Packs a matrix that has a row for each tap and a column for each channel.
    fn pack(&self, source: &dyn WeightSource, packed: &mut Packed, _: &Pool) {
        let Geometry { columns, out_channels, .. } = self.geometry;
        let (lanes, depth) = (self.lanes(), self.family.word().depth());
        let tile_words = self.tile_bytes() / WORD;
        let (words, order) = (packed.words.values_mut::<f32>(), self.family.kernels.depthwise.order);
        words.fill(0.0);
        packed.sums.fill(ChannelSums::default());
        for (tile, first) in (0..out_channels).step_by(lanes).enumerate() {
            let count = (out_channels - first).min(lanes);
            for tap in 0..self.geometry.taps() {
                let (row, column) = (tap / columns.kernel, tap % columns.kernel);
                let at = |part: usize| {
                    tile * tile_words + ((row / depth * self.parts + part) * columns.kernel + column) * lanes
                };
                if self.family.word() == Word::Float {
                    source.floats(tap, first, &mut words[at(0)..][..count]);
                    continue;
                }
                let values = &mut [0; MAX_LANES][..count];
                source.integers(tap, first, values);
                for (lane, &value) in values.iter().enumerate() {
                    let sums = &mut packed.sums[first + lane];
                    sums.all = sums.all.wrapping_add(value.into());
                    sums.extra = sums.extra.wrapping_add(if order.adds_extra(row) { value.into() } else { 0 });
                    if depth == 2 {
                        bytemuck::cast_mut::<f32, [i16; 2]>(&mut words[at(0) + lane])[row % 2] = value;
                        continue;
                    }
                    let most = value.clamp(i8::MIN.into(), i8::MAX.into());
                    for (part, value) in [most, value - most].into_iter().enumerate().take(self.parts) {
                        bytemuck::cast_mut::<f32, [i8; 4]>(&mut words[at(part) + lane])[row % 4] = value as i8;
                    }
                }
            }
        }
        order.apply(words, lanes);
    }
}
