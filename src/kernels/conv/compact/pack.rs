//! Packs narrow weights, a vector of channels at a time.

use std::ops::Range;

use super::{CLOSING_WORDS, Compact, LONGEST_RUN, UNIT, WORD_BITS};
use crate::kernels::dot::WORD;
use crate::kernels::gemm::stored::{lanes_of, signed_field};
use crate::kernels::gemm::{Element, Packed, Packer, PackerKind, PackingKey, Stored, WeightMatrix, packing_key};
use crate::kernels::lanes::inlined;
use crate::kernels::simd::{MAX_LANES, Simd, dispatch};
use crate::threads::Pool;

impl Packer for Compact {
    fn key(&self) -> PackingKey {
        packing_key(PackerKind::Compact, self.family, &[self.bits, self.depth, self.channels, self.run_len])
    }

    fn packed_bytes(&self) -> usize {
        self.channels.div_ceil(self.width()).saturating_mul(self.panel_words() * WORD)
    }

    fn pack(&self, matrix: &dyn WeightMatrix, packed: &mut Packed, pool: &Pool) {
        let width = self.width();
        let lanes = self.family.lanes();
        let panel_words = self.panel_words();
        let run_words = self.words(self.run_len) * width;
        pool.for_rows(packed.words.values_mut::<f32>(), panel_words, panel_words, &|first, panels| {
            for (panel, words) in (first..).zip(panels.chunks_exact_mut(panel_words)) {
                let channels = panel * width..((panel + 1) * width).min(self.channels);
                for first in channels.clone().step_by(lanes) {
                    self.pack_vector(matrix, first..(first + lanes).min(channels.end), &mut words[first % width..]);
                }
                matrix.done_with(channels);
                for run in words[..panel_words - CLOSING_WORDS * width].chunks_exact_mut(run_words + width) {
                    self.family.kernels.depthwise.arrangement.apply(&mut run[..run_words], width);
                }
            }
        });
    }
}

impl Compact {
    /// `words` start at the vector's place in the first row of its panel.
    fn pack_vector(&self, matrix: &dyn WeightMatrix, channels: Range<usize>, words: &mut [f32]) {
        let widened;
        let stored = match matrix.stored().filter(|stored| stored.element.bits() == self.bits) {
            Some(stored) => stored.skip_channels(channels.start),
            None => {
                widened = self.widen(matrix, channels.clone());
                let element = if self.bits == 8 { Element::Byte { flip: 0, zero_point: 0 } } else { Element::Nibble };
                Stored { bytes: &widened, element, stride: self.depth, by_channel: true }
            }
        };
        let mut scales: [&[f32]; MAX_LANES] = Default::default();
        scales.iter_mut().zip(channels.clone()).for_each(|(scales, channel)| *scales = matrix.scales(channel));
        dispatch!(self.family.isa(), |s| self.pack_stored(s, stored, &scales[..channels.len()], words));
    }

    /// These channels as a tensor of this layer's bits would have them.
    fn widen(&self, matrix: &dyn WeightMatrix, channels: Range<usize>) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(channels.len() * self.words(self.depth) * WORD);
        let values = &mut [0; LONGEST_RUN][..self.run_len];
        let field =
            |(place, &value): (usize, &i16)| (value as u8 & (u8::MAX >> (8 - self.bits))) << (place * self.bits);
        for channel in channels {
            for start in (0..self.depth).step_by(self.run_len) {
                matrix.integers(channel, start, values);
                bytes.extend(
                    values.chunks(8 / self.bits).map(|values| values.iter().enumerate().map(field).sum::<u8>()),
                );
            }
        }
        bytes
    }

    /// `scales` has each channel's.
    #[inline(always)]
    fn pack_stored<S: Simd>(&self, s: S, stored: Stored<'_>, scales: &[&[f32]], words: &mut [f32]) {
        let Self { family, bits, .. } = *self;
        let depth = family.word().depth();
        let element_bits = WORD_BITS / depth;
        // Where each weight goes in its word: the first of each element at the top, and the later ones below it.
        let place = |field: usize| ((field % depth + 1) * element_bits).saturating_sub((field / depth + 1) * bits);
        let places: [usize; UNIT] = std::array::from_fn(place);
        let places = &places[..WORD_BITS / bits];
        // The kernel sees each weight at the top of its element.
        let worth = 1.0 / (1 << (element_bits - bits)) as f32;
        let run_words = self.words(self.run_len);
        let runs_per_block = self.block_len / self.run_len;

        let zero = s.splat_int(0);
        let mut rows = words.chunks_mut(self.width());
        let mut next_row = inlined!(|| rows.next().unwrap_or_default());
        let mut run = 0;
        let mut sums = zero;
        let mut extras = zero;
        let mut real_sums = [0f64; MAX_LANES];
        let mut real_extras = [0f64; MAX_LANES];
        let pack_word = inlined!(|index: usize, word: S::F| {
            let mut packed = zero;
            for (field, &place) in places.iter().enumerate() {
                let value = signed_field(s, s.to_bits(word), field, bits);
                packed = s.or(packed, s.shift_left(s.and(value, s.splat_int((1 << bits) - 1)), place as u32));
                sums = s.add_int(sums, value);
                if family.kernels.depthwise.arrangement.adds_extra(field) {
                    extras = s.add_int(extras, value);
                }
            }
            s.store(next_row(), s.with_bits(packed));
            if index + 1 < (run + 1) * run_words {
                return;
            }
            let block = run / runs_per_block;
            let run_sums = lanes_of(s, std::mem::replace(&mut sums, zero));
            let run_extras = lanes_of(s, std::mem::replace(&mut extras, zero));
            for (lane, (to, scales)) in next_row().iter_mut().zip(scales).enumerate() {
                *to = scales[block] * worth;
                real_sums[lane] += f64::from(scales[block]) * f64::from(run_sums[lane]);
                real_extras[lane] += f64::from(scales[block]) * f64::from(run_extras[lane]);
            }
            run += 1;
        });
        stored.for_each_word(s, scales.len(), self.words(self.depth), pack_word);

        let zero_operand = f64::from(family.word().operand(0));
        let sums_row = next_row();
        let zeros_row = next_row();
        for lane in 0..scales.len() {
            sums_row[lane] = real_sums[lane] as f32;
            zeros_row[lane] = (real_sums[lane] * zero_operand + real_extras[lane]) as f32;
        }
    }
}
