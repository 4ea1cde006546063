//! Depthwise convolution of one panel of channels, from padded rows.
//!
//! An integer word holds the same pixel and channel of two or four rows, so one dot product covers a column of the
//! window, and what remains is a float convolution in all but its instruction. Where the words have room for the next
//! window's rows too, two output rows share them, and the second has its own set of weights, moved down.

use std::ops::Range;

use super::{ByteInput, Geometry, Parameters, row_table};
use crate::kernels::Slide;
use crate::kernels::cache::whole_cache_lines;
use crate::kernels::dot::depthwise::{DepthwiseJob, Kernel, Output, VECTORS};
use crate::kernels::dot::{Arrangement, Family, WORD};
use crate::kernels::encoding::Encoding;
use crate::kernels::epilogue::{Residual, Target};
use crate::kernels::gemm::{ChannelSums, Packed, Packer, PackerKind, PackingKey, WeightMatrix, packing_key};
use crate::kernels::simd::{MAX_LANES, dispatch};
use crate::kernels::walk::Walk;
use crate::threads::Pool;

/// How many bytes of words to make before they are used, so that they stay in the first-level cache.
const WORDS_BYTES: usize = 12 << 10;

pub(crate) struct Depthwise {
    pub(super) family: Family,
    pub(super) geometry: Geometry,
    pub(super) byte_input: ByteInput,
    /// Into how many bytes each weight is split: two if it has a zero point, which makes it too wide for one.
    parts: usize,
    /// How many output rows share their rows of words: one or two.
    sharers: usize,
    kernel: Kernel,
    /// The pixels in a padded row.
    padded_width: usize,
}

impl Depthwise {
    /// Integer weights, with their zero point taken off, must be from -256 to 254, and within `i8` if they have none.
    pub fn new(family: Family, geometry: Geometry, byte_input: ByteInput, has_weight_zero_point: bool) -> Self {
        let columns = geometry.columns;
        let (kernel, tile_width) = family.kernels.depthwise.choose(columns);
        let last_window = (columns.output.max(1).next_multiple_of(tile_width) - 1).saturating_mul(columns.stride);
        let padded_width = last_window.saturating_add(columns.extent()).max(columns.before + columns.input);
        let packs_bytes = family.word().depth() == WORD;
        let parts = if has_weight_zero_point && packs_bytes { 2 } else { 1 };
        let Slide { kernel: taps, stride, dilation, output, .. } = geometry.rows;
        let has_room = dilation == 1 && stride <= taps.next_multiple_of(family.word().depth()) - taps;
        // With split words, the sums of the two rows would start differently.
        let starts_alike = family.kernels.depthwise.arrangement == Arrangement::Words;
        let sharers = if family.word().is_integer() && has_room && starts_alike && output > 1 { 2 } else { 1 };
        Self { family, geometry, byte_input, parts, sharers, kernel, padded_width }
    }

    /// The channels in a tile.
    pub(super) fn tile_channels(&self) -> usize {
        VECTORS * self.family.lanes()
    }

    /// The size of a padded row whose pixels take `pixel_bytes`.
    pub(super) fn row_bytes(&self, pixel_bytes: usize) -> usize {
        whole_cache_lines(self.padded_width.saturating_mul(pixel_bytes))
    }

    /// The working memory of [`Self::run`].
    pub(super) fn scratch_bytes(&self, pixel_bytes: usize) -> usize {
        if !self.family.word().is_integer() {
            return 0;
        }
        let word_rows = self.rows_at_once(pixel_bytes) * self.word_rows();
        let words = word_rows.saturating_mul(self.row_bytes(pixel_bytes)).saturating_mul(WORD);
        words.saturating_add(whole_cache_lines(word_rows * self.parts * size_of::<usize>()))
    }

    /// Computes `height` rows of `channels`, which start on a whole tile.
    ///
    /// # Safety
    /// `inputs` are all the padded rows under those windows, each of [`Self::row_bytes`] and holding whole tiles of
    /// the channels. Those rows and channels of `output` are writable by this thread alone.
    #[allow(clippy::too_many_arguments)]
    pub(super) unsafe fn run(
        &self,
        Parameters { weights, epilogue }: Parameters<'_>,
        inputs: &[*const u8],
        pixel_bytes: usize,
        height: usize,
        channels: Range<usize>,
        output: Output,
        scratch: &mut [u8],
    ) {
        let Geometry { rows, columns, .. } = self.geometry;
        assert!(weights.words.len() == self.packed_bytes() && rows.kernel > 0 && !channels.is_empty());
        assert!(inputs.len() >= (height - 1) * rows.stride + rows.extent());
        assert!(epilogue.suits(self.family.word().is_integer(), self.family.word().is_half(), channels.end));
        let word_step = pixel_bytes / self.family.element_size() * self.channel_bytes();
        let job = DepthwiseJob {
            inputs,
            row_step: rows.stride,
            row_dilation: rows.dilation,
            window_rows: rows.kernel,
            window_columns: columns.kernel,
            window_step: columns.stride * word_step,
            tap_step: columns.dilation.wrapping_mul(word_step),
            height,
            width: columns.output,
            weights: weights.words[channels.start / self.tile_channels() * self.tile_bytes()..].as_ptr(),
            epilogue,
            first_channel: channels.start,
            channels: channels.len(),
            output,
            output_row: columns.output,
        };
        if self.family.word().is_integer() {
            // SAFETY: the job has the caller's rows and output, and the assertions above cover its weights and tables.
            return unsafe { self.run_on_words(job, pixel_bytes, scratch) };
        }
        // SAFETY: the family proves the instructions. The caller guarantees the rows and the output, and the assertions
        // above cover the weights and the tables.
        unsafe { (self.kernel)(&job) };
        if epilogue.has_second_pass() {
            let pixels = Walk::flat(output.start, output.step);
            let target =
                Target { pixels, first_channel: channels.start, channels: channels.len(), residual: Residual::NONE };
            // SAFETY: the target is the caller's output, which the kernel has just written.
            unsafe { epilogue.second_pass(self.family.isa(), target, height * columns.output, &[]) };
        }
    }

    /// Interleaves rows of bytes into rows of words, for a few output rows at a time, and runs the kernel on those.
    ///
    /// # Safety
    /// `bytes` would be a valid job, but that its input rows have a byte in place of each word.
    unsafe fn run_on_words(&self, bytes: DepthwiseJob<'_>, pixel_bytes: usize, scratch: &mut [u8]) {
        let rows = self.geometry.rows;
        let depth = self.family.word().depth();
        let at_once = self.rows_at_once(pixel_bytes);
        let row_len = self.row_bytes(pixel_bytes);
        let word_rows = self.word_rows();
        // Each part of the weights meets the same row of words.
        let entries = word_rows * self.parts;
        let (words, table) =
            scratch[..self.scratch_bytes(pixel_bytes)].split_at_mut(at_once * word_rows * row_len * WORD);
        let words = words.as_mut_ptr();
        let table = row_table(table, at_once * entries);
        for (index, entries) in table.chunks_exact_mut(self.parts).enumerate() {
            entries.fill(words.wrapping_add(index * row_len * WORD));
        }
        let output_row = self.sharers * bytes.width;
        let mut job = DepthwiseJob {
            inputs: table,
            row_step: entries,
            row_dilation: 1,
            window_rows: entries,
            output_row,
            ..bytes
        };
        let interleave = self.family.kernels.depthwise.interleave;
        let set_bytes = self.set_bytes();
        // Past the windows' last row the weights are zero, so any row will do.
        let last_input = bytes.inputs.len() - 1;
        let input = |row: usize| bytes.inputs[row.min(last_input)];
        let mut first = 0;
        while first < bytes.height {
            let end = (first + at_once * self.sharers).min(bytes.height);
            let mut to = words;
            let mut y = first;
            while y < end {
                for word_row in 0..word_rows {
                    // A window of one row may have any dilation.
                    let step = rows.dilation.min(last_input);
                    let top = y * rows.stride + word_row * depth * step;
                    let from = [input(top), input(top + step), input(top + 2 * step), input(top + 3 * step)];
                    // SAFETY: the family proves the instructions. The caller guarantees rows of `row_len` bytes, which
                    // `row_bytes` makes whole cache lines, and `words` was cut to hold this many rows of as many words.
                    unsafe { interleave(from, row_len, to) };
                    to = to.wrapping_add(row_len * WORD);
                }
                y += self.sharers;
            }
            for sharer in 0..self.sharers.min(end - first) {
                job.height = (end - first - sharer).div_ceil(self.sharers);
                job.weights = bytes.weights.wrapping_add(sharer * set_bytes);
                job.output.start = bytes.output.start.wrapping_add((first + sharer) * bytes.width * bytes.output.step);
                // SAFETY: the loop above wrote the rows of words that the job reads, and each sharer has a set of
                // weights. The caller guarantees the rest.
                unsafe { (self.kernel)(&job) };
            }
            first = end;
        }
    }

    /// The rows of words that a window takes.
    fn word_rows(&self) -> usize {
        let word = self.family.word();
        self.geometry.rows.kernel.div_ceil(if word.is_integer() { word.depth() } else { 1 })
    }

    /// What a channel takes in the rows and the weights that the kernel reads: a word, but for halves.
    fn channel_bytes(&self) -> usize {
        if self.family.word().is_integer() { WORD } else { self.family.element_size() }
    }

    fn rows_at_once(&self, pixel_bytes: usize) -> usize {
        (WORDS_BYTES / WORD / self.word_rows() / self.row_bytes(pixel_bytes).max(1)).max(1)
    }

    /// The packed size of one set of weights.
    fn set_bytes(&self) -> usize {
        self.geometry.out_channels.div_ceil(self.tile_channels()).saturating_mul(self.tile_bytes())
    }

    /// The packed size of one tile's channels.
    fn tile_bytes(&self) -> usize {
        let taps = self.word_rows() * self.parts * self.geometry.columns.kernel;
        taps.saturating_mul(self.tile_channels() * self.channel_bytes())
    }
}

impl Packer for Depthwise {
    fn key(&self) -> PackingKey {
        let Geometry { rows, columns, out_channels, .. } = self.geometry;
        let moved_by = (self.sharers - 1) * rows.stride;
        packing_key(
            PackerKind::Depthwise,
            self.family,
            &[rows.kernel, columns.kernel, out_channels, self.parts, moved_by],
        )
    }

    fn packed_bytes(&self) -> usize {
        self.set_bytes().saturating_mul(self.sharers)
    }

    fn summed_channels(&self) -> usize {
        if self.family.word().is_integer() { self.geometry.out_channels } else { 0 }
    }

    /// Packs a matrix that has a row for each tap and a column for each channel.
    fn pack(&self, matrix: &dyn WeightMatrix, packed: &mut Packed, _: &Pool) {
        /// The channels that are read at a time: whole tiles.
        const CHUNK: usize = 16 * MAX_LANES;
        let channels = self.geometry.out_channels;
        let width = self.tile_channels();
        let tile_words = self.tile_bytes() / WORD;
        let words = packed.words.values_mut::<u32>();
        words.fill(0);
        packed.sums.fill(ChannelSums::default());
        let (words, moved_words) = words.split_at_mut(self.set_bytes() / WORD);
        let mut floats = [0.0; CHUNK];
        let mut integers = [0; CHUNK];
        for (first, words) in (0..channels).step_by(CHUNK).zip(words.chunks_mut((CHUNK / width * tile_words).max(1))) {
            let count = (channels - first).min(CHUNK);
            for tap in 0..self.geometry.taps() {
                if self.family.word().is_integer() {
                    matrix.integers(tap, first, &mut integers[..count]);
                    self.pack_integers(tap, &integers[..count], words, &mut packed.sums[first..]);
                    if self.sharers > 1 {
                        let moved_tap = tap + self.geometry.rows.stride * self.geometry.columns.kernel;
                        let words = &mut moved_words[first / width * tile_words..];
                        self.pack_integers(moved_tap, &integers[..count], words, &mut []);
                    }
                    continue;
                }
                matrix.floats(tap, first, &mut floats[..count]);
                for (tile, values) in words.chunks_exact_mut(tile_words).zip(floats[..count].chunks(width)) {
                    if self.family.word().is_half() {
                        let halves = &mut bytemuck::cast_slice_mut::<_, u16>(tile)[tap * width..][..values.len()];
                        Encoding::F16.encode(self.family.isa(), values, bytemuck::cast_slice_mut(halves));
                    } else {
                        tile[tap * width..].iter_mut().zip(values).for_each(|(word, value)| *word = value.to_bits());
                    }
                }
            }
        }
        if self.family.word().is_integer() {
            self.family.kernels.depthwise.arrangement.apply(bytemuck::cast_slice_mut(words), width);
        }
    }
}

impl Depthwise {
    /// Puts one tap's weights in their bits of the tiles' words, and adds them to their channels' sums.
    fn pack_integers(&self, tap: usize, values: &[i16], words: &mut [u32], sums: &mut [ChannelSums]) {
        let columns = self.geometry.columns.kernel;
        let row = tap / columns;
        let width = self.tile_channels();
        let depth = self.family.word().depth();
        let bits = u32::BITS as usize / depth;
        let shift = row % depth * bits;
        let field = |value: i16| (value as u32 & ((1 << bits) - 1)) << shift;
        let highest = i16::MAX >> (i16::BITS as usize - bits);
        let first_part = (row / depth * self.parts * columns + tap % columns) * width;
        let extra_share = i32::from(self.family.kernels.depthwise.arrangement.adds_extra(row));
        dispatch!(self.family.isa(), |_s| {
            for (sums, &value) in sums.iter_mut().zip(values) {
                sums.all = sums.all.wrapping_add(value.into());
                sums.extra = sums.extra.wrapping_add(extra_share * i32::from(value));
            }
            for (tile, values) in words.chunks_exact_mut(self.tile_bytes() / WORD).zip(values.chunks(width)) {
                let fitted = |value: i16| value.max(!highest).min(highest);
                tile[first_part..].iter_mut().zip(values).for_each(|(word, &value)| *word |= field(fitted(value)));
                if self.parts == 2 {
                    let second_part = &mut tile[first_part + columns * width..];
                    second_part.iter_mut().zip(values).for_each(|(word, &value)| *word |= field(value - fitted(value)));
                }
            }
        });
    }
}
