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
#[cfg(target_arch = "x86_64")]
pub(super) mod excess;
mod on_unit;
mod one_row;
mod pack;
mod pack_stored;
mod peak;
mod product;
mod skipping;
pub(super) mod stored;
mod streamed;
#[cfg(feature = "language")]
pub(crate) mod unpacked;

pub(crate) use attention::{Attention, AttentionShape};
pub(crate) use batch::{BatchProduct, Matrices};
#[cfg(target_arch = "x86_64")]
pub(crate) use excess::share_with_excess;
pub(crate) use one_row::FEW_ROWS;
pub(crate) use pack::{ChannelSums, Packed, Packer, PackingKey, WeightMatrix};
pub(super) use pack::{PackerKind, packing_key};
pub(crate) use peak::peak_rate;
use product::Product;
pub(super) use skipping::{MarkedBand, Skipping};
pub(crate) use stored::{Element, Stored};
pub(crate) use streamed::{StreamedProduct, Streams};

use super::cache::{CACHE_LINE, CAN_PREFETCH};
use super::dot::tile::{TileJob, TileKernels, Upcoming};
use super::dot::{Arrangement, Family, Kernels, WORD, Word, depthwise};
use super::epilogue::{Epilogue, Residual, SECOND_PASS_CHANNELS, Target};
use super::walk::Walk;
use crate::error::Result;
use crate::tensor::with_room;

/// The number of pixels that is a whole number of tiles for most panels.
pub(super) const WHOLE_TILES: usize = 24;
/// The most that a panel should take, so that it stays in the second-level cache beside its input.
const PANEL_BYTES: usize = 320 << 10;
/// With fewer vectors in a panel, loading the input would limit the kernels.
const NARROWEST_PANEL: usize = 2;
/// Past this many vectors of channels, saving half of one is not worth the narrower panels that pairing needs.
const MOST_VECTORS_TO_PAIR: usize = 9;
/// A result of this size is not in the second-level cache when its turn comes.
const COLD_RESULT_BYTES: usize = 256 << 10;
/// A tile of this many words takes long enough for its target to be fetched meanwhile.
const WORDS_TO_HIDE_A_FETCH: usize = 32;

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

impl Panel {
    /// Takes the first of some panels. If it is for one pixel, it stands for those like it that follow, too.
    #[inline]
    pub fn take_run(panels: &mut &[Self], is_for_one_pixel: bool) -> Option<Self> {
        let mut run = *panels.split_off_first()?;
        while is_for_one_pixel
            && let [next, rest @ ..] = panels
            && (next.vectors, next.group, next.is_paired) == (run.vectors, run.group, false)
            && run.channels + next.channels <= SECOND_PASS_CHANNELS
        {
            run.channels += next.channels;
            *panels = rest;
        }
        Some(run)
    }

    /// The same panel, for weights that start with its own.
    fn on_its_own(self) -> Self {
        Self { vectors_before: 0, ..self }
    }
}

/// How a matrix of weights is cut into panels and packed.
pub(super) struct Packing {
    pub family: Family,
    pub panels: Vec<Panel>,
    pub channels: usize,
    segments: usize,
    /// In elements.
    segment_len: usize,
    segment_words: usize,
    /// That of weights which are packed as bytes, and so have no room to lose it.
    zero_point: i32,
    has_cold_target: bool,
    #[cfg(target_arch = "aarch64")]
    has_one_pixel: bool,
}

/// Packed weights, as the tiles read them.
#[derive(Clone, Copy)]
pub(super) struct Panels<'a> {
    words: &'a [u8],
    #[cfg(target_arch = "x86_64")]
    excess: &'a [Vec<super::dot::Excess>],
}

impl<'a> Panels<'a> {
    /// For a family whose weights are not limited.
    #[inline]
    pub fn new(words: &'a [u8]) -> Self {
        Self {
            words,
            #[cfg(target_arch = "x86_64")]
            excess: &[],
        }
    }

    #[inline]
    pub fn of(packed: &'a Packed) -> Self {
        Self {
            words: &packed.words,
            #[cfg(target_arch = "x86_64")]
            excess: &packed.excess,
        }
    }
}

/// The pixels that a panel is applied to.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub pixels: Walk,
    pub count: usize,
    /// In bytes from a pixel's address. Each segment must be readable to the end of its last word.
    pub segments: &'a [usize],
    /// Null, or what [`Packing::pixel_terms`] gave.
    pub terms: *const i32,
    /// Null, or what [`Packing::turn`] made of just these pixels.
    pub turned: *const u8,
    /// Null, or the panel's sums for just these pixels, which [`Skipping::sweep`] has computed.
    pub sums: *const u8,
}

impl Input<'_> {
    /// The rows of a plain matrix, `stride` floats apart.
    pub fn rows(start: *const f32, stride: usize, count: usize) -> Self {
        Self {
            pixels: Walk::flat(start.cast(), stride * size_of::<f32>()),
            count,
            segments: &[0],
            terms: std::ptr::null(),
            turned: std::ptr::null(),
            sums: std::ptr::null(),
        }
    }
}

impl Packing {
    /// `channels` are split equally between `groups`. The weights of each are `segments` runs of `segment_len`.
    pub fn new(family: Family, channels: usize, groups: usize, segments: usize, segment_len: usize) -> Result<Self> {
        let segments = if segment_len == 0 { 0 } else { segments };
        let mut packing = Self {
            family,
            panels: Vec::new(),
            channels,
            segments,
            segment_len,
            segment_words: segment_len.div_ceil(family.word().depth()),
            zero_point: 0,
            has_cold_target: false,
            #[cfg(target_arch = "aarch64")]
            has_one_pixel: false,
        };
        packing.panels = packing.cut_into_panels(groups)?;
        Ok(packing)
    }

    fn cut_into_panels(&self, groups: usize) -> Result<Vec<Panel>> {
        let Kernels { lanes, tiles, paired_tiles, .. } = *self.family.kernels;
        let group_channels = self.channels / groups;
        let group_vectors = group_channels.div_ceil(lanes);
        let wastes_half_a_vector = (1..=lanes / 2).contains(&(group_channels % lanes));
        // Pairing changes the order of a sum's terms.
        let can_pair = !paired_tiles.is_empty() && !self.family.in_order;
        let may_pair = can_pair && wastes_half_a_vector && group_vectors <= MOST_VECTORS_TO_PAIR;
        let widest_in_cache = (PANEL_BYTES / self.vector_bytes().max(1)).max(NARROWEST_PANEL);
        let widest = widest_in_cache.min(if may_pair { paired_tiles.len() } else { tiles.len() });

        let mut panels = with_room(groups * split_vectors(group_vectors, widest).len())?;
        let mut vectors_before = 0;
        for group in 0..groups {
            let mut done = 0;
            for vectors in split_vectors(group_vectors, widest) {
                let channels = (vectors * lanes).min(group_channels - done);
                let is_last = done + channels == group_channels;
                let is_paired = may_pair && is_last && self.pairing_pays(vectors);
                let first_channel = group * group_channels + done;
                panels.push(Panel { first_channel, channels, vectors, group, is_paired, vectors_before });
                done += channels;
                vectors_before += vectors;
            }
        }
        Ok(panels)
    }

    /// Whether pairing a panel saves more instructions than adding up the pairs costs.
    fn pairing_pays(&self, vectors: usize) -> bool {
        let plain = self.segment_words * vectors;
        let paired = self.segment_words.div_ceil(2) * (2 * vectors - 1);
        self.segments * plain.saturating_sub(paired) >= 2 * vectors
    }

    /// Allows for 8-bit weights that are stored with this zero point, counted as for `i8`. Not for several groups.
    pub fn with_zero_point(self, zero_point: i32) -> Self {
        // Weights that are packed in 16 bits have room to lose it as they are packed.
        let packs_bytes = self.packed_word().depth() == WORD;
        Self { zero_point: if packs_bytes { zero_point } else { 0 }, ..self }
    }

    /// Says how many pixels the whole result has.
    pub fn with_result_pixels(self, pixels: usize) -> Self {
        let bytes = pixels.saturating_mul(self.channels * WORD);
        let has_long_tiles = self.segments * self.segment_words >= WORDS_TO_HIDE_A_FETCH;
        Self {
            has_cold_target: bytes >= COLD_RESULT_BYTES && has_long_tiles,
            #[cfg(target_arch = "aarch64")]
            has_one_pixel: pixels == 1,
            ..self
        }
    }

    /// The error of a sum grows with the square root of its terms, if each is added to all that came before. So a long
    /// sum of halves is made of partial sums, each of this much input.
    #[cfg(target_arch = "aarch64")]
    fn partial_sum_bytes(&self) -> usize {
        const USUAL_TERMS: usize = 64;
        const FEWER_TERMS: usize = 16;
        /// A sum of no more terms, such as a 3 × 3 window of a picture, gains too little from being cut.
        const SHORT_SUM: usize = 32;
        // A window of a picture has nearly equal values, which most filters cancel.
        let reads_picture = self.segments > 1 && self.segment_len <= SHORT_SUM;
        let cancels = reads_picture && self.depth() > SHORT_SUM;
        // One pixel waits for its weights, so that more additions cost it nothing.
        let terms = if cancels || self.has_one_pixel { FEWER_TERMS } else { USUAL_TERMS };
        terms * size_of::<half::f16>()
    }

    /// The weights of one channel.
    pub fn depth(&self) -> usize {
        self.segments * self.segment_len
    }

    /// Whether each pixel needs [`Self::pixel_terms`].
    pub fn has_zero_point(&self) -> bool {
        self.zero_point != 0 && !self.family.kernels.arrangement.is_limited()
    }

    /// The panels, and after them a vector's worth of the zero point if there is one.
    pub fn packed_bytes(&self) -> usize {
        (self.vectors() + usize::from(self.has_zero_point())).saturating_mul(self.vector_bytes())
    }

    /// Applies one of this packing's panels, or to one pixel a [run](Panel::take_run) of them. The epilogue's second pass
    /// is left to the caller.
    ///
    /// # Safety
    /// `weights` reach to the end of the packed panel. For each of its pixels, `input` has readable segments, and a term
    /// and sums unless it has none, and `target` is [valid](Target).
    pub unsafe fn multiply(
        &self,
        weights: Panels<'_>,
        panel: &Panel,
        input: Input<'_>,
        epilogue: &Epilogue,
        target: Target,
    ) {
        let Kernels { tiles, paired_tiles, lanes, .. } = *self.family.kernels;
        let (kernels, pixels) = match input.sums.is_null() {
            true => (&if panel.is_paired { paired_tiles } else { tiles }[panel.vectors - 1], input.pixels),
            false => (self.finisher(panel), Walk::flat(input.sums, panel.vectors * lanes * WORD)),
        };
        let start = weights.words.as_ptr().wrapping_add(panel.vectors_before * self.vector_bytes());
        if let Some(unit) = self.family.matrix_unit.filter(|_| !input.turned.is_null()) {
            // SAFETY: the caller guarantees the panel, the input and the target.
            return unsafe { self.multiply_on_unit(unit, start, panel, input, epilogue, target) };
        }
        // The next panel is fetched over the time that this one takes, in which each tile goes through it once.
        let tile_count = if CAN_PREFETCH { input.count.div_ceil(kernels.rows).max(1) } else { 1 };
        let panel_bytes = panel.vectors * self.vector_bytes();
        let upcoming = Upcoming {
            at: start.wrapping_add(panel_bytes),
            step: (panel.vectors * lanes * WORD).div_ceil(tile_count).min(CACHE_LINE),
        };
        let mut job = TileJob {
            input: pixels,
            segments: &input.segments[..self.segments],
            segment_bytes: self.segment_words * WORD,
            weights: start,
            panel_bytes,
            #[cfg(target_arch = "x86_64")]
            excess: match self.family.kernels.arrangement.is_limited() {
                true => &weights.excess[panel.vectors_before..][..panel.channels.div_ceil(lanes)],
                false => &[],
            },
            upcoming,
            pixel_terms: input.terms,
            epilogue,
            target,
            is_target_cold: self.has_cold_target && epilogue.element_size() == WORD,
            #[cfg(target_arch = "aarch64")]
            is_on_small_core: super::arm_cpu::is_on_small_core(),
            #[cfg(target_arch = "aarch64")]
            partial_sum_bytes: self.partial_sum_bytes(),
        };
        // SAFETY: the kernels are the family's for this panel, which lies within the weights that the caller guarantees.
        // The caller guarantees the input and the target too.
        unsafe { kernels.run(&mut job, input.count) };
    }

    /// The kernels that hand the sums of a panel's sweep to the epilogue.
    fn finisher(&self, panel: &Panel) -> &'static TileKernels {
        let finishers = self.family.skipping_kernels().map_or(&[][..], |kernels| kernels.finishers);
        &finishers[self.family.kernels.tiles.len() - panel.vectors]
    }

    /// Writes for each pixel the product of its input with the weights' zero point. `sums` leaves sums as they are.
    ///
    /// # Safety
    /// `weights` has [`Self::packed_bytes`], `input` is as for [`Self::multiply`], there is a zero point, and `terms` has room for each pixel.
    pub unsafe fn pixel_terms(&self, weights: &[u8], input: Input<'_>, sums: &Epilogue, terms: *mut i32) {
        let zero_points = Panel {
            first_channel: 0,
            channels: 1,
            vectors: 1,
            group: 0,
            is_paired: false,
            vectors_before: self.vectors(),
        };
        let pixels = Walk::flat(terms.cast(), size_of::<i32>());
        let target = Target { pixels, first_channel: 0, channels: 1, residual: Residual::NONE };
        // SAFETY: `packed_bytes` counts this panel, since there is a zero point. The caller guarantees the rest, with
        // room for the target's one channel of each pixel.
        unsafe { self.multiply(Panels::new(weights), &zero_points, input, sums, target) }
    }

    /// The vectors of all the panels.
    fn vectors(&self) -> usize {
        self.panels.last().map_or(0, |panel| panel.vectors_before + panel.vectors)
    }

    /// What a word of the panels holds.
    fn packed_word(&self) -> Word {
        if self.family.kernels.arrangement.is_narrow() { Word::Quad { flip: 0 } } else { self.family.word() }
    }

    fn packed_segment_words(&self) -> usize {
        match self.family.kernels.arrangement {
            Arrangement::WordPairs => self.segment_words.next_multiple_of(2),
            arrangement if arrangement.is_narrow() => self.segment_words.div_ceil(2),
            _ => self.segment_words,
        }
    }

    /// Whether a packed segment ends in zeros.
    fn pads_segments(&self) -> bool {
        self.packed_segment_words() * self.packed_word().depth() != self.segment_len
    }

    fn panel_bytes(&self, panel: &Panel) -> usize {
        panel.vectors.saturating_mul(self.vector_bytes())
    }

    /// The packed size of one vector of channels.
    fn vector_bytes(&self) -> usize {
        (self.segments * self.packed_segment_words()).saturating_mul(self.family.lanes() * WORD)
    }
}

/// Splits vectors into the fewest panels of at most `most`, as equal as they can be, the larger first. Each starts on
/// a whole depthwise tile.
pub(super) fn split_vectors(total: usize, most: usize) -> impl ExactSizeIterator<Item = usize> {
    const UNIT: usize = depthwise::VECTORS;
    let units = total.div_ceil(UNIT);
    let panels = units.div_ceil(most / UNIT);
    let missing_from_last = units * UNIT - total;
    (0..panels).map(move |panel| {
        let own_units = units / panels + usize::from(panel < units % panels);
        own_units * UNIT - if panel + 1 == panels { missing_from_last } else { 0 }
    })
}
