//! Packs a panel straight from a [`Stored`] matrix, a vector of channels at a time.

use super::stored::{Element, Stored, lanes_of, signed_field};
use super::{ChannelSums, Packing, Panel};
use crate::kernels::Isa;
use crate::kernels::dot::{Arrangement, WORD, Word};
use crate::kernels::lanes::inlined;
use crate::kernels::simd::{MAX_LANES, Simd, dispatch};
use crate::kernels::unroll::unroll;
use crate::tensor::{Window, cast};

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
    pub(super) fn copy_panel(
        &self,
        matrix: Stored<'_>,
        panel: &Panel,
        words: &mut [f32],
        sums: &mut [ChannelSums],
        window: &mut Window<'_>,
    ) {
        let lanes = self.family.lanes();
        for first in (0..panel.channels).step_by(lanes) {
            let channels = (panel.channels - first).min(lanes);
            let strip = Strip {
                matrix: matrix.skip_channels(panel.first_channel + first).through(window, channels, self.depth()),
                channels,
                depth: self.depth(),
                width: panel.vectors * lanes,
            };
            let words = &mut words[first..];
            let Element::Byte { flip, zero_point } = matrix.element else {
                copy_words(self.family.isa(), strip.matrix, [strip.channels, strip.depth], words, strip.width);
                continue;
            };
            let widens = self.packed_word() == Word::Pair;
            // A loop for each case is quicker, but a phone's library has no room for both.
            let [all, high] = dispatch!(self.family.isa(), |s| match cfg!(target_arch = "x86_64") && !widens {
                true => strip.copy_bytes(s, flip, zero_point, false, words),
                false => strip.copy_bytes(s, flip, zero_point, widens, words),
            });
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

/// Checks once that `words` has a vector in each of these rows. A check for each would take as long as the copy.
#[inline(always)]
fn first_of_rows<S: Simd>(words: &mut [f32], rows: usize, width: usize) -> *mut f32 {
    assert!(rows == 0 || (rows - 1).saturating_mul(width) < (words.len() + 1).saturating_sub(S::LANES));
    words.as_mut_ptr()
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
        let first = first_of_rows::<S>(words, depth, width);
        // SAFETY: there is a row for each input.
        let put = inlined!(|row: usize, vector: S::F| unsafe { s.write(first.add(row * width), S::LANES, vector) });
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
        // The sums are of the bytes with 128 added, two to each half of a lane, and the low half may carry.
        let mut both_halves = zero;
        let mut high_halves = zero;
        let first = first_of_rows::<S>(words, depth.div_ceil(if widens { 2 } else { WORD }), width);
        // SAFETY: `put` writes only the rows that hold some of the `depth` inputs.
        let store =
            inlined!(|row: usize, word: S::I| unsafe { s.write(first.add(row * width), S::LANES, s.with_bits(word)) });
        let even_bytes = inlined!(|word: S::I| s.and(word, s.splat_int(0x00ff_00ff)));
        let pair = inlined!(|low: S::I, high: S::I| s.or(s.and(low, s.splat_int(0xffff)), s.shift_left(high, 16)));
        // Takes the first `len` bytes of each lane.
        let mut put = inlined!(|index: usize, stored: S::I, len: usize| {
            let present = s.splat_int((u32::MAX >> (8 * (WORD - len))) as i32);
            let unsigned = s.and(s.xor(stored, s.splat_byte(flip ^ 0x80)), present);
            let halves = s.add_int(even_bytes(unsigned), even_bytes(s.shift_right(unsigned, 8)));
            both_halves = s.add_int(both_halves, halves);
            high_halves = s.add_int(high_halves, s.shift_right(halves, 16));
            let word = s.and(s.xor(stored, s.splat_byte(flip)), present);
            if !widens {
                return store(index, word);
            }
            let mut values = [zero; WORD];
            unroll!(byte in 0..WORD, at most 5 => if byte < len {
                values[byte] = s.sub_int(signed_field(s, word, byte, 8), s.splat_int(zero_point.into()));
            });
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
        let low_halves = s.sub_int(both_halves, s.shift_left(high_halves, 16));
        let high_count = depth / WORD * 2 + (depth % WORD).saturating_sub(2);
        let offset = inlined!(|count: usize| s.splat_int((count as i32).wrapping_mul(128 + i32::from(zero_point))));
        let all = s.sub_int(s.add_int(low_halves, high_halves), offset(depth));
        [lanes_of(s, all), lanes_of(s, s.sub_int(high_halves, offset(high_count)))]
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
