//! Limits pairs of weights, so that AVX2's quickest product of bytes is exact.
//!
//! `vpmaddubsw` multiplies two unsigned activations by two signed weights, and saturates their sum to 16 bits. That
//! happens to no input if the two weights add up to at most [`LIMIT`] in magnitude. Where they do not, the panel keeps
//! what fits, and the rest becomes an [`Excess`], which the tile multiplies by the same word of the input afterwards.
//! A zero point comes off in the same way. In a matrix with one scale, hardly any pair is too large.

use std::arch::x86_64::{
    __m256i, _mm256_add_epi16, _mm256_and_si256, _mm256_max_epi16, _mm256_min_epi16, _mm256_or_si256,
    _mm256_set1_epi16, _mm256_slli_epi16, _mm256_srai_epi16, _mm256_sub_epi16, _mm256_testz_si256,
};
use std::sync::Mutex;

use super::{Element, Packed, Packing, Panel, Stored};
use crate::error::Result;
use crate::kernels::dot::{Excess, WORD};
use crate::tensor::{Window, cast_mut, make_room, try_filled, try_push};
use crate::threads::{Disjoint, Pool, part};

const LIMIT: i16 = i16::MAX / u8::MAX as i16;
/// The channels in a vector.
const LANES: usize = Excess::PAIRS / 2;

/// A vector of weights as pairs of bytes.
type Pairs = [i16; Excess::PAIRS];

/// Estimates the share of a matrix's vectors that would have an excess. It decides only which kernel is quicker.
pub(crate) fn share_with_excess(
    matrix: Stored<'_>,
    channels: usize,
    depth: usize,
    window: &mut Window<'_>,
) -> Option<f32> {
    /// The samples are runs of words, which share their cache lines, of a few vectors.
    const RUNS: usize = 6;
    const RUN_WORDS: usize = 8;
    let Element::Byte { flip, zero_point } = matrix.element else { return None };
    let words = Some(depth / WORD).filter(|&words| words > 0)?;
    let run_words = words.min(RUN_WORDS);
    let run_len = run_words * WORD;
    let weight = |stored: i16| i16::from((stored as u8 ^ flip) as i8) - i16::from(zero_point);
    let is_byte = |weight: i16| i16::from(weight as i8) == weight;
    let mut with_excess = 0;
    for run in 0..RUNS {
        let first_channel = run * channels.div_ceil(LANES) / RUNS * LANES;
        let first_input = run * (words - run_words) / RUNS * WORD;
        let count = (channels - first_channel).min(LANES);
        let sample = matrix.skip_channels(first_channel).skip_inputs(first_input).through(window, count, run_len);
        let mut has_excess = [0i16; 2 * RUN_WORDS];
        for channel in 0..count {
            let bytes = sample.skip_channels(channel).bytes;
            let mut pairs = [0i16; 2 * RUN_WORDS];
            let line = &mut bytemuck::bytes_of_mut(&mut pairs)[..run_len];
            match sample.input_step() {
                1 => line.copy_from_slice(&bytes[..run_len]),
                step => line.iter_mut().zip(bytes.iter().step_by(step)).for_each(|(to, &from)| *to = from),
            }
            for (has_excess, pair) in has_excess.iter_mut().zip(pairs) {
                let [first, second] = [weight(pair), weight(pair >> 8)];
                *has_excess |= i16::from(!(is_byte(first) & is_byte(second) & ((first + second).abs() <= LIMIT)));
            }
        }
        with_excess += has_excess.as_chunks().0[..run_words].iter().filter(|&&word| word != [0, 0]).count();
    }
    Some(with_excess as f32 / (RUNS * run_words) as f32)
}

/// A vector of weights: for each pair its first, and its second.
#[derive(Clone, Copy)]
struct Wide([__m256i; 2]);

impl Wide {
    #[inline]
    #[target_feature(enable = "avx2")]
    fn new(pairs: Pairs, Self(zero_points): Self) -> Self {
        let pairs = bytemuck::cast(pairs);
        let firsts = _mm256_srai_epi16::<8>(_mm256_slli_epi16::<8>(pairs));
        let seconds = _mm256_srai_epi16::<8>(pairs);
        Self([_mm256_sub_epi16(firsts, zero_points[0]), _mm256_sub_epi16(seconds, zero_points[1])])
    }

    /// Takes out the part of each pair that the instruction can take.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn take_limited(&mut self) -> Pairs {
        let clamp = |a, min, max| _mm256_min_epi16(_mm256_max_epi16(a, _mm256_set1_epi16(min)), _mm256_set1_epi16(max));
        let as_bytes = |a| clamp(a, i8::MIN.into(), i8::MAX.into());
        let [firsts, seconds] = self.0;
        let first = as_bytes(firsts);
        let second = _mm256_sub_epi16(clamp(_mm256_add_epi16(first, as_bytes(seconds)), -LIMIT, LIMIT), first);
        self.0 = [_mm256_sub_epi16(firsts, first), _mm256_sub_epi16(seconds, second)];
        let low_bytes = _mm256_and_si256(first, _mm256_set1_epi16(0xff));
        bytemuck::cast(_mm256_or_si256(low_bytes, _mm256_slli_epi16::<8>(second)))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn is_zero(self) -> bool {
        let bits = _mm256_or_si256(self.0[0], self.0[1]);
        _mm256_testz_si256(bits, bits) != 0
    }
}

impl Packing {
    /// Takes the zero point and the excess out of panels that hold the stored bytes.
    pub(super) fn take_excess(&self, packed: &mut Packed, pool: &Pool) -> Result<()> {
        let mut all_excess = try_filled(self.vectors(), Vec::new())?;
        let tasks = pool.tasks_for(packed.words.len() / WORD).min(self.panels.len());
        let words = Disjoint::new(&mut packed.words[..]);
        let excess = Disjoint::new(&mut all_excess[..]);
        let failure = Mutex::new(None);
        pool.run(tasks, &|task, _| {
            let mut found = Vec::new();
            for panel in &self.panels[part(self.panels.len(), tasks, task)] {
                // SAFETY: `cut_into_panels` gave each panel vectors of its own, and `part` gives it to one task.
                let words = unsafe { words.slice(panel.vectors_before * self.vector_bytes(), self.panel_bytes(panel)) };
                // SAFETY: likewise.
                let excess = unsafe { excess.slice(panel.vectors_before, panel.vectors) };
                // SAFETY: only a family for AVX2 has limited weights.
                let outcome = unsafe { self.limit_panel(panel, cast_mut(words), excess, &mut found) };
                if let (Err(error), Ok(mut failure)) = (outcome, failure.lock()) {
                    *failure = Some(error);
                }
            }
        });
        packed.excess = all_excess;
        failure.into_inner().ok().flatten().map_or(Ok(()), Err)
    }

    /// `found` is empty, and lends its room.
    #[target_feature(enable = "avx2")]
    fn limit_panel(
        &self,
        panel: &Panel,
        words: &mut [Pairs],
        excess: &mut [Vec<Excess>],
        found: &mut Vec<Excess>,
    ) -> Result<()> {
        /// Words are limited this many at a time with no branch, since no CPU could foresee which leave a remainder.
        const BATCH: usize = u32::BITS as usize;
        let mut remainders = [Wide(bytemuck::Zeroable::zeroed()); BATCH];
        let last_word_len = self.segment_len - (self.segment_words - 1) * WORD;
        for (vector, excess) in excess.iter_mut().enumerate() {
            let channels = panel.channels - vector * LANES;
            let in_whole_word = self.zero_points(channels, WORD);
            let in_last_word =
                if last_word_len == WORD { in_whole_word } else { self.zero_points(channels, last_word_len) };
            for segment in 0..self.segments {
                for first in (0..self.segment_words).step_by(BATCH) {
                    let mut have_remainders = 0u32;
                    for (word, remainder) in (first..self.segment_words).zip(&mut remainders) {
                        let pairs = &mut words[(segment * self.segment_words + word) * panel.vectors + vector];
                        let zero_points = if word + 1 < self.segment_words { in_whole_word } else { in_last_word };
                        let mut weights = Wide::new(*pairs, zero_points);
                        *pairs = weights.take_limited();
                        *remainder = weights;
                        have_remainders |= u32::from(!weights.is_zero()) << (word - first);
                    }
                    while have_remainders != 0 {
                        let index = have_remainders.trailing_zeros() as usize;
                        have_remainders &= have_remainders - 1;
                        let mut remainder = remainders[index];
                        while !remainder.is_zero() {
                            let pairs = remainder.take_limited();
                            try_push(found, Excess { pairs, segment: segment as u32, word: (first + index) as u32 })?;
                        }
                    }
                }
            }
            make_room(excess, found.len())?;
            excess.append(found);
        }
        Ok(())
    }

    /// The zero point of each weight of a vector with that many channels and bytes of a word. Padding has none.
    fn zero_points(&self, channels: usize, bytes: usize) -> Wide {
        if channels >= LANES && bytes == WORD {
            return Wide(bytemuck::cast([self.zero_point as i16; 2 * Excess::PAIRS]));
        }
        Wide([0, 1].map(|place| {
            let zero_points: Pairs = std::array::from_fn(|pair| {
                let is_weight = pair / 2 < channels && pair % 2 * 2 + place < bytes;
                if is_weight { self.zero_point as i16 } else { 0 }
            });
            bytemuck::cast(zero_points)
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_limited_pair_saturates_and_every_pair_is_used_up() {
        if !is_x86_feature_detected!("avx2") {
            return;
        }
        for (first, second) in ndarray::indices((511, 511)) {
            let whole = [first as i16 - 255, second as i16 - 255];
            let mut left = Wide(bytemuck::cast(whole.map(|weight| [weight; Excess::PAIRS])));
            let mut total = [0, 0];
            for _ in 0..4 {
                // SAFETY: the CPU has AVX2.
                let taken = unsafe { left.take_limited() }[0].to_le_bytes().map(|byte| i16::from(byte as i8));
                let [a, b] = taken.map(|weight| i32::from(weight) * 255);
                assert!([a, b, a + b].into_iter().all(|sum| i16::try_from(sum).is_ok()));
                total = [total[0] + taken[0], total[1] + taken[1]];
            }
            assert_eq!(total, whole);
        }
    }
}
