//! Limits pairs of weights, so that AVX2's quickest product of bytes is exact.
//!
//! `vpmaddubsw` multiplies two unsigned activations by two signed weights, and saturates their sum to 16 bits. That
//! happens to no input if the two weights add up to at most [`LIMIT`] in magnitude. Where they do not, the panel keeps
//! what fits, and the rest becomes an [`Excess`], which the tile multiplies by the same word of the input afterwards.
//! A zero point comes off in the same way. In a matrix with one scale, hardly any pair is too large.

use std::sync::Mutex;

use super::{Element, Packed, Packing, Panel, Stored};
use crate::error::Result;
use crate::kernels::dot::{Excess, WORD};
use crate::kernels::simd::dispatch;
use crate::tensor::{cast_mut, try_collect, try_filled, try_push};
use crate::threads::{Disjoint, Pool, part};

const LIMIT: i16 = i16::MAX / u8::MAX as i16;
/// The channels in a vector.
const LANES: usize = Excess::PAIRS / 2;

/// A vector of weights: for each pair its first, and its second.
type Wide = [[i16; Excess::PAIRS]; 2];

/// Estimates the share of a matrix's vectors that would have an excess. It decides only which kernel is quicker.
pub(crate) fn share_with_excess(matrix: Stored<'_>, channels: usize, depth: usize) -> Option<f32> {
    /// The samples are runs of words, which share their cache lines, of a few vectors.
    const RUNS: usize = 6;
    const RUN_WORDS: usize = 8;
    let Element::Byte { flip, zero_point } = matrix.element else { return None };
    let words = Some(depth / WORD).filter(|&words| words > 0)?;
    let run_words = words.min(RUN_WORDS);
    let weight = |stored: u8| i16::from((stored ^ flip) as i8) - i16::from(zero_point);
    let step = matrix.input_step();
    let mut with_excess = 0;
    for run in 0..RUNS {
        let first_channel = run * channels.div_ceil(LANES) / RUNS * LANES;
        let first_input = run * (words - run_words) / RUNS * WORD;
        let mut has_excess = [false; RUN_WORDS];
        for channel in first_channel..channels.min(first_channel + LANES) {
            let bytes = matrix.skip_channels(channel).skip_inputs(first_input).bytes;
            for pair in 0..2 * run_words {
                let weights = [weight(bytes[2 * pair * step]), weight(bytes[(2 * pair + 1) * step])];
                has_excess[pair / 2] |= limited(weights) != weights;
            }
        }
        with_excess += has_excess.iter().filter(|&&has| has).count();
    }
    Some(with_excess as f32 / (RUNS * run_words) as f32)
}

/// The part of a pair that the instruction can take.
#[inline(always)]
fn limited([first, second]: [i16; 2]) -> [i16; 2] {
    let as_byte = |weight: i16| weight.clamp(i8::MIN.into(), i8::MAX.into());
    let first = as_byte(first);
    let sum = (first + as_byte(second)).clamp(-LIMIT, LIMIT);
    [first, sum - first]
}

/// Takes what fits out of `weights`, as pairs of bytes.
#[inline(always)]
fn take_limited([firsts, seconds]: &mut Wide) -> [i16; Excess::PAIRS] {
    let mut pairs = [0; Excess::PAIRS];
    for index in 0..Excess::PAIRS {
        let [first, second] = limited([firsts[index], seconds[index]]);
        firsts[index] -= first;
        seconds[index] -= second;
        pairs[index] = (first & 0xff) | (second << 8);
    }
    pairs
}

#[inline(always)]
fn is_zero([firsts, seconds]: &Wide) -> bool {
    firsts.iter().zip(seconds).fold(0, |bits, (first, second)| bits | first | second) == 0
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
                let outcome =
                    dispatch!(self.family.isa(), |_s| self.limit_panel(panel, cast_mut(words), excess, &mut found));
                if let (Err(error), Ok(mut failure)) = (outcome, failure.lock()) {
                    *failure = Some(error);
                }
            }
        });
        packed.excess = all_excess;
        failure.into_inner().ok().flatten().map_or(Ok(()), Err)
    }

    /// `found` is empty, and lends its room.
    #[inline(always)]
    fn limit_panel(
        &self,
        panel: &Panel,
        words: &mut [[i16; Excess::PAIRS]],
        excess: &mut [Vec<Excess>],
        found: &mut Vec<Excess>,
    ) -> Result<()> {
        for (vector, excess) in excess.iter_mut().enumerate() {
            let channels = panel.channels - vector * LANES;
            let in_whole_word = self.zero_points(channels, WORD);
            let in_last_word = self.zero_points(channels, self.segment_len - (self.segment_words - 1) * WORD);
            for segment in 0..self.segments {
                for word in 0..self.segment_words {
                    let pairs = &mut words[(segment * self.segment_words + word) * panel.vectors + vector];
                    let zero_points = if word + 1 < self.segment_words { &in_whole_word } else { &in_last_word };
                    let mut weights = *zero_points;
                    for index in 0..Excess::PAIRS {
                        weights[0][index] = (pairs[index] << 8 >> 8) - zero_points[0][index];
                        weights[1][index] = (pairs[index] >> 8) - zero_points[1][index];
                    }
                    *pairs = take_limited(&mut weights);
                    while !is_zero(&weights) {
                        let pairs = take_limited(&mut weights);
                        try_push(found, Excess { pairs, segment: segment as u32, word: word as u32 })?;
                    }
                }
            }
            *excess = try_collect(found.drain(..))?;
        }
        Ok(())
    }

    /// The zero point of each weight of a vector with that many channels and bytes of a word. Padding has none.
    fn zero_points(&self, channels: usize, bytes: usize) -> Wide {
        [0, 1].map(|place| {
            std::array::from_fn(|pair| {
                let is_weight = pair / 2 < channels && pair % 2 * 2 + place < bytes;
                if is_weight { self.zero_point as i16 } else { 0 }
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_limited_pair_saturates_and_every_pair_is_used_up() {
        for (first, second) in ndarray::indices((511, 511)) {
            let mut left = [first as i16 - 255, second as i16 - 255];
            for _ in 0..4 {
                let taken = limited(left);
                let [a, b] = taken.map(|weight| i32::from(i8::try_from(weight).unwrap()) * 255);
                assert!([a, b, a + b].into_iter().all(|sum| i16::try_from(sum).is_ok()));
                left = [left[0] - taken[0], left[1] - taken[1]];
            }
            assert_eq!(left, [0, 0]);
        }
    }
}
