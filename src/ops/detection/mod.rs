//! Choosing the best of overlapping boxes.

#[cfg(feature = "graphdef")]
mod combined;
mod kept;
mod post_process;
mod suppression;
#[cfg(test)]
mod tests;

use std::collections::BinaryHeap;

#[cfg(feature = "graphdef")]
pub(crate) use combined::CombinedSuppression;
pub(crate) use post_process::DetectionPostProcess;
pub(crate) use suppression::NonMaxSuppression;

use crate::error::Result;
use crate::tensor::{try_extend, with_room};

/// Top, left, bottom, right.
type Corners = [f32; 4];

#[inline(always)]
fn area([top, left, bottom, right]: Corners) -> f32 {
    (bottom - top) * (right - left)
}

/// The intersection over the union; zero if either box is empty.
fn overlap(a: Corners, b: Corners) -> f32 {
    if area(a) <= 0.0 || area(b) <= 0.0 {
        return 0.0;
    }
    let common = |axis: usize| (a[axis + 2].min(b[axis + 2]) - a[axis].max(b[axis])).max(0.0);
    let intersection = common(0) * common(1);
    intersection / (area(a) + area(b) - intersection)
}

/// A box that waits in a heap, which gives the highest score first and, among equals, the lowest `order`.
#[derive(Clone, Copy)]
struct Candidate {
    /// Never NaN.
    score: f32,
    order: [u32; 2],
}

impl Candidate {
    /// An integer that is greater for a candidate that comes earlier, and from which it can be made again.
    fn key(self) -> u128 {
        // The sum makes both zeros one.
        let bits = (self.score + 0.0).to_bits();
        let rank = if bits as i32 >= 0 { bits | 1 << 31 } else { !bits };
        let [major, minor] = self.order;
        u128::from(rank) << 96 | u128::from(!major) << 64 | u128::from(!minor) << 32 | u128::from(self.score.to_bits())
    }

    fn of_key(key: u128) -> Self {
        Self { score: f32::from_bits(key as u32), order: [!(key >> 64) as u32, !(key >> 32) as u32] }
    }
}

/// A heap of candidates that is filled anew in each run, and never allocates after it is made.
struct Queue(BinaryHeap<u128>);

impl Queue {
    fn new(capacity: usize) -> Result<Self> {
        Ok(Self(with_room(capacity)?.into()))
    }

    fn refill(&mut self, candidates: impl Iterator<Item = Candidate>) -> Result<()> {
        let mut all = std::mem::take(&mut self.0).into_vec();
        all.clear();
        try_extend(&mut all, candidates.map(Candidate::key))?;
        self.0 = all.into();
        Ok(())
    }

    fn push(&mut self, candidate: Candidate) {
        self.0.push(candidate.key())
    }

    fn pop(&mut self) -> Option<Candidate> {
        self.0.pop().map(Candidate::of_key)
    }

    fn has_one_before(&self, candidate: Candidate) -> bool {
        self.0.peek().is_some_and(|&first| first > candidate.key())
    }
}
