//! Matrix products on packed weights.
//!
//! The output channels are cut into *panels* of a few vectors. A packed panel holds, for each word of the input in
//! turn, that word's weights for all the panel's channels. A pixel's input is a list of equally long *segments*: one
//! for a matrix's row, and one for each row or tap of a convolution's window.
//!
//! A last panel that would leave half a vector empty is *paired* where the instruction set allows: each vector then
//! holds half as many channels for two words at once, and neighbouring lanes are added at the end.

mod attention;
mod batch;
pub(super) mod compact;
mod pack;
mod product;
pub(super) mod tile;

pub(crate) use attention::{Attention, AttentionShape};
pub(crate) use batch::{BatchProduct, Matrices};
pub(crate) use compact::Compact;
pub(crate) use pack::{ChannelSums, Packed, Packer, WeightSource};
pub(super) use product::Product;

use super::dot::{Family, Kernels, Order, WORD};
use super::epilogue::{Epilogue, Residual, RowScale, Target};
use super::walk::Walk;
use crate::error::Result;
use crate::tensor::with_room;
use tile::Tiles;

/// The most that a panel should take, so that it stays in the second-level cache beside its input.
const PANEL_BYTES: usize = 320 << 10;
/// A result of this size is not in the second-level cache when its turn comes.
const COLD_RESULT_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug)]
pub(super) struct Panel {
    pub first_channel: usize,
    pub channels: usize,
    pub vectors: usize,
    pub group: usize,
    is_paired: bool,
    /// How many vectors the earlier panels have.
    vectors_before: usize,
}

/// How a matrix of weights is packed.
pub(crate) struct Layout {
    pub(super) family: Family,
    pub(super) panels: Vec<Panel>,
    pub(super) channels: usize,
    segments: usize,
    /// In elements.
    segment_len: usize,
    /// Taken from each pixel's sums as a separate product: a zero point that the packed weights have no room for.
    zero_point: i32,
    has_cold_target: bool,
}

/// The pixels that a panel is applied to.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub pixels: Walk,
    pub count: usize,
    /// In bytes from a pixel's address. Each segment must be readable to the end of its last word.
    pub segments: &'a [usize],
    /// Null, or what [`Layout::pixel_terms`] gave.
    pub terms: *const i32,
    /// For an input that was quantised at run time: one for each pixel, or one for all.
    pub scales: &'a [RowScale],
}

impl Input<'_> {
    /// The rows of a plain matrix, `stride` floats apart.
    pub fn rows(start: *const f32, stride: usize, count: usize) -> Self {
        Self {
            pixels: Walk::flat(start.cast(), stride * size_of::<f32>()),
            count,
            segments: &[0],
            terms: std::ptr::null(),
            scales: &[],
        }
    }
}

impl Layout {
    /// `channels` are split equally between `groups`. The weights of each are `segments` runs of `segment_len`.
    pub(super) fn new(
        family: Family,
        channels: usize,
        groups: usize,
        segments: usize,
        segment_len: usize,
    ) -> Result<Self> {
        let segments = if segment_len == 0 { 0 } else { segments };
        let mut layout =
            Self { family, panels: Vec::new(), channels, segments, segment_len, zero_point: 0, has_cold_target: false };
        let (lanes, per_group) = (family.lanes(), channels / groups);
        let widest = (PANEL_BYTES / layout.vector_bytes().max(1)).clamp(2, family.kernels.tiles.len());
        let (all_vectors, words) = (per_group.div_ceil(lanes), layout.segment_words());
        // Past this many vectors, half of one is not worth narrower panels.
        let wastes_half = all_vectors <= 9 && (1..=lanes / 2).contains(&(per_group % lanes));
        let paired = if wastes_half && !family.in_order { family.kernels.paired_tiles.len() } else { 0 };
        let widest = if paired > 0 { widest.min(paired) } else { widest };
        let pairing_pays = |vectors: usize| {
            segments * (words * vectors).saturating_sub(words.div_ceil(2) * (2 * vectors - 1)) >= 2 * vectors
        };
        layout.panels = with_room(groups * split_vectors(all_vectors, widest).len())?;
        let mut vectors_before = 0;
        for group in 0..groups {
            let mut done = 0;
            for vectors in split_vectors(all_vectors, widest) {
                let channels = (vectors * lanes).min(per_group - done);
                let is_paired = paired > 0 && done + channels == per_group && pairing_pays(vectors);
                layout.panels.push(Panel {
                    is_paired,
                    first_channel: group * per_group + done,
                    channels,
                    vectors,
                    group,
                    vectors_before,
                });
                done += channels;
                vectors_before += vectors;
            }
        }
        Ok(layout)
    }

    /// Allows for 8-bit weights that are stored with this zero point, counted as for `i8`. Not for several groups.
    pub(super) fn with_zero_point(self, zero_point: i32) -> Self {
        Self { zero_point: if self.family.word().depth() == WORD { zero_point } else { 0 }, ..self }
    }

    /// Says how many bytes the whole result has.
    pub(super) fn with_result_size(self, bytes: usize) -> Self {
        Self { has_cold_target: bytes >= COLD_RESULT_BYTES && self.segments * self.segment_words() >= 32, ..self }
    }

    /// The weights of one channel.
    pub fn depth(&self) -> usize {
        self.segments * self.segment_len
    }

    pub fn zero_point(&self) -> i32 {
        self.zero_point
    }

    pub(super) fn packed_bytes(&self) -> usize {
        (self.vectors() + usize::from(self.zero_point != 0)).saturating_mul(self.vector_bytes())
    }

    /// The number of pixels that is a whole number of tiles for every panel.
    pub(super) const WHOLE_TILES: usize = 24;

    /// Applies one panel.
    ///
    /// # Safety
    /// `weights` were packed in this layout, `epilogue` has its channels, and `input` and `target` are valid.
    pub(super) unsafe fn multiply(
        &self,
        weights: &[u8],
        panel: &Panel,
        input: Input<'_>,
        epilogue: &Epilogue,
        target: Target,
    ) {
        let Kernels { tiles, paired_tiles, .. } = self.family.kernels;
        let kernels = &if panel.is_paired { paired_tiles } else { tiles }[panel.vectors - 1];
        let size = panel.vectors * self.vector_bytes();
        let start = weights.as_ptr().wrapping_add(panel.vectors_before * self.vector_bytes());
        // The next panel is fetched over the time that this one takes.
        let step = (panel.vectors * self.family.lanes() * WORD).div_ceil(input.count.div_ceil(kernels.rows).max(1));
        let mut tiles = Tiles {
            input: input.pixels,
            segments: &input.segments[..self.segments],
            segment_bytes: self.segment_words() * WORD,
            weights: start,
            upcoming: (start.wrapping_add(size), step.min(64)),
            pixel_terms: input.terms,
            epilogue,
            target,
            is_target_cold: self.has_cold_target && epilogue.element_size() == WORD,
        };
        // A second pass follows a few tiles at a time, while their results are in the first-level cache.
        let at_once = if epilogue.has_second_pass() { 2 * kernels.rows } else { input.count.max(1) };
        let mut done = 0;
        while done < input.count {
            let (count, mut written) = (at_once.min(input.count - done), tiles.target);
            // SAFETY: the same contract, and a family exists only on a CPU that can run it.
            unsafe { kernels.run(&mut tiles, count) };
            if epilogue.has_second_pass() {
                written.residual = target.residual.skip(done);
                let scales = if input.scales.len() > 1 { &input.scales[done..] } else { input.scales };
                // SAFETY: these pixels have just been written.
                unsafe { epilogue.second_pass(self.family.isa(), written, count, scales) };
            }
            done += count;
        }
    }

    /// Writes for each pixel the product of its input with the weights' zero point. `sums` leaves sums as they are.
    ///
    /// # Safety
    /// As [`Self::multiply`], and `terms` has room for each pixel.
    pub(super) unsafe fn pixel_terms(&self, weights: &[u8], input: Input<'_>, sums: &Epilogue, terms: *mut i32) {
        let panel = Panel {
            first_channel: 0,
            channels: 1,
            vectors: 1,
            group: 0,
            is_paired: false,
            vectors_before: self.vectors(),
        };
        let pixels = Walk::flat(terms.cast(), size_of::<i32>());
        let target = Target { pixels, first_channel: 0, channels: 1, residual: Residual::NONE };
        // SAFETY: the same contract; the packer puts a vector of zero points after the panels.
        unsafe { self.multiply(weights, &panel, input, sums, target) }
    }

    fn vectors(&self) -> usize {
        self.panels.last().map_or(0, |panel| panel.vectors_before + panel.vectors)
    }

    fn segment_words(&self) -> usize {
        self.segment_len.div_ceil(self.family.word().depth())
    }

    fn packed_segment_words(&self) -> usize {
        self.segment_words().next_multiple_of(if self.family.kernels.order == Order::WordPairs { 2 } else { 1 })
    }

    /// The packed size of one vector of channels.
    fn vector_bytes(&self) -> usize {
        (self.segments * self.packed_segment_words()).saturating_mul(self.family.lanes() * WORD)
    }
}

/// Splits vectors into the fewest panels of at most `most`, as equal as they can be, the larger first. Each starts on
/// a whole depthwise tile.
pub(super) fn split_vectors(total: usize, most: usize) -> impl ExactSizeIterator<Item = usize> {
    const UNIT: usize = super::conv::depthwise_tile::VECTORS;
    let units = total.div_ceil(UNIT);
    let (panels, missing) = (units.div_ceil(most / UNIT), units * UNIT - total);
    (0..panels).map(move |panel| {
        (units / panels + usize::from(panel < units % panels)) * UNIT - if panel + 1 == panels { missing } else { 0 }
    })
}
