//! Choosing the best of overlapping boxes.

#[cfg(feature = "graphdef")]
mod combined;
mod post_process;
mod suppression;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

#[cfg(feature = "graphdef")]
pub(crate) use combined::CombinedSuppression;
pub(crate) use post_process::DetectionPostProcess;
pub(crate) use suppression::NonMaxSuppression;

use crate::error::Result;
use crate::tensor::{try_extend, try_filled};

/// Top, left, bottom, right.
type Corners = [f32; 4];

/// The intersection over the union; zero if either box is empty.
fn overlap(a: Corners, b: Corners) -> f32 {
    let area = |[top, left, bottom, right]: Corners| (bottom - top) * (right - left);
    if area(a) <= 0.0 || area(b) <= 0.0 {
        return 0.0;
    }
    let common = |axis: usize| (a[axis + 2].min(b[axis + 2]) - a[axis].max(b[axis])).max(0.0);
    let intersection = common(0) * common(1);
    intersection / (area(a) + area(b) - intersection)
}

/// A box that waits in a heap, which gives the highest score first and, among equals, the lowest `order`.
#[derive(Clone, Copy, Default)]
struct Candidate {
    /// Never NaN.
    score: f32,
    order: [u32; 2],
}

impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        self.score.partial_cmp(&other.score).unwrap_or(Ordering::Equal).then_with(|| other.order.cmp(&self.order))
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Candidate {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Candidate {}

/// A heap of candidates that is filled anew in each run, and never allocates after it is made.
struct Queue(std::collections::BinaryHeap<Candidate>);

impl Queue {
    fn new(capacity: usize) -> Result<Self> {
        let mut storage = try_filled(capacity, Candidate::default())?;
        storage.clear();
        Ok(Self(storage.into()))
    }

    fn refill(&mut self, candidates: impl Iterator<Item = Candidate>) -> Result<()> {
        let mut all = std::mem::take(&mut self.0).into_vec();
        all.clear();
        try_extend(&mut all, candidates)?;
        self.0 = all.into();
        Ok(())
    }
}
