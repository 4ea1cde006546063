//! Packs a panel straight from a [`Stored`] matrix, a vector of channels at a time.

use super::stored::{Element, Stored, lanes_of, signed_field};
use super::{ChannelSums, Packing, Panel};
use crate::kernels::Isa;
use crate::kernels::dot::{Arrangement, WORD, Word};
use crate::kernels::lanes::inlined;
use crate::kernels::simd::{MAX_LANES, Simd, dispatch};
use crate::kernels::unroll::unroll;
use crate::tensor::cast;

impl Packing {
    /// Whether [`Self::copy_panel`] can read this matrix.
    pub(super) fn can_copy(&self, matrix: Stored<'_>) -> bool {
        let is_one_run = self.segments == 1 || !self.pads_segments();
        let has_its_elements = match (self.packed_word(), matrix.element) {
            (Word::Float, Element::Float | Element::Half) | (Word::Pair, Element::Byte { .. }) => true,
            (Word::Quad { .. }, Element::Byte { zero_point, .. }) => self.zero_point == i32::from(zero_point),
            _ => false,
        };
        is_one_run && has_its_elements && self.depth() > 0
    }

    /// Writes the panel's words in their plain order. Integers also give each channel's `sums`.
    pub(super) fn copy_panel(&self, matrix: Stored<'_>, panel: &Panel, words: &mut [f32], sums: &mut [ChannelSums]) {
        let lanes = self.family.lanes();
        for first in (0..panel.channels).step_by(lanes) {
            let strip = Strip {
                matrix: matrix.skip_channels(panel.first_channel + first),
                channels: (panel.channels - first).min(lanes),
                depth: self.depth(),
                width: panel.vectors * lanes,
            };
            let words = &mut words[first..];
            let Element::Byte { flip, zero_point } = matrix.element else {
                copy_words(self.family.isa(), strip.matrix, [strip.channels, strip.depth], words, strip.width);
                continue;
            };
            let widens = self.packed_word() == Word::Pair;
            let [all, high] = dispatch!(self.family.isa(), |s| strip.copy_bytes(s, flip, zero_point, widens, words));
            let adds_extra = self.family.kernels.arrangement == Arrangement::SplitWords;
            for (lane, sums) in sums[first..][..strip.channels].iter_mut().enumerate() {
                *sums = ChannelSums { all: all[lane], extra: if adds_extra { high[lane] } else { 0 } };
            }
        }
    }
}

/// Writes a vector for each input of a matrix of floats or halves, `width` words apart. It has no more channels than a
/// vector has lanes.
pub(super) fn copy_words(isa: Isa, matrix: Stored<'_>, [channels, depth]: [usize; 2], words: &mut [f32], width: usize) {
    dispatch!(isa, |s| Strip { matrix, channels, depth, width }.copy_floats(s, words));
}

/// The channels of one vector of a panel.
struct Strip<'a> {
    matrix: Stored<'a>,
    channels: usize,
    depth: usize,
    /// The words in a row of the panel.
    width: usize,
}

impl Strip<'_> {
    #[inline(always)]
    fn copy_floats<S: Simd>(&self, s: S, words: &mut [f32]) {
        let Self { matrix, channels, depth, width } = *self;
        let mut put = inlined!(|row: usize, vector: S::F| s.store(&mut words[row * width..][..S::LANES], vector));
        if matrix.by_channel {
            return matrix.for_each_word(s, channels, depth, put);
        }
        for row in 0..depth {
            let line = row * matrix.stride..row * matrix.stride + channels;
            let vector = match matrix.element {
                Element::Half => s.load_f16(&cast(matrix.bytes)[line]),
                _ => s.load(&cast(matrix.bytes)[line]),
            };
            put(row, vector);
        }
    }

    /// Gives each channel's sum, and the part of it that comes from the high halves of words. If it `widens` the
    /// weights to 16 bits, they lose their zero point.
    #[inline(always)]
    fn copy_bytes<S: Simd>(
        &self,
        s: S,
        flip: u8,
        zero_point: i8,
        widens: bool,
        words: &mut [f32],
    ) -> [[i32; MAX_LANES]; 2] {
        let Self { matrix, channels, depth, width } = *self;
        let zero = s.splat_int(0);
        let mut low_sums = zero;
        let mut high_sums = zero;
        let mut store =
            inlined!(|row: usize, word: S::I| s.store(&mut words[row * width..][..S::LANES], s.with_bits(word)));
        let pair = inlined!(|low: S::I, high: S::I| s.or(s.and(low, s.splat_int(0xffff)), s.shift_left(high, 16)));
        // Takes the first `len` bytes of each lane.
        let mut put = inlined!(|index: usize, stored: S::I, len: usize| {
            let present = (u32::MAX >> (8 * (WORD - len))) as i32;
            let word = s.and(s.xor(stored, s.splat_byte(flip)), s.splat_int(present));
            let mut values = [zero; WORD];
            unroll!(byte in 0..WORD, at most 5 => if byte < len {
                values[byte] = s.sub_int(signed_field(s, word, byte, 8), s.splat_int(zero_point.into()));
            });
            low_sums = s.add_int(low_sums, s.add_int(values[0], values[1]));
            high_sums = s.add_int(high_sums, s.add_int(values[2], values[3]));
            if !widens {
                return store(index, word);
            }
            store(2 * index, pair(values[0], values[1]));
            if len > 2 {
                store(2 * index + 1, pair(values[2], values[3]));
            }
        });

        let transposed = if matrix.by_channel { depth / WORD } else { 0 };
        if transposed > 0 {
            matrix.for_each_word(s, channels, transposed, inlined!(|index, word| put(index, s.to_bits(word), WORD)));
        }
        for index in transposed..depth.div_ceil(WORD) {
            let len = (depth - index * WORD).min(WORD);
            let mut word = zero;
            for byte in 0..len {
                let weights = self.weights_of_input(s, index * WORD + byte);
                word = s.or(word, s.shift_left(weights, 8 * byte as u32));
            }
            put(index, word, len);
        }
        [lanes_of(s, s.add_int(low_sums, high_sums)), lanes_of(s, high_sums)]
    }

    /// Each channel's stored byte for one input.
    #[inline(always)]
    fn weights_of_input<S: Simd>(&self, s: S, input: usize) -> S::I {
        let Self { matrix, channels, .. } = *self;
        let mut gathered = [0; MAX_LANES];
        let bytes = if matrix.by_channel {
            (0..channels).for_each(|channel| gathered[channel] = matrix.bytes[channel * matrix.stride + input]);
            &gathered[..channels]
        } else {
            &matrix.bytes[input * matrix.stride..][..channels]
        };
        // SAFETY: `min` keeps the count within both the slice and the vector.
        unsafe { s.read_u8(bytes.as_ptr(), bytes.len().min(S::LANES)) }
    }
}
