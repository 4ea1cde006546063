//! What a mask says of whole runs of positions.

use std::ops::Range;

use crate::kernels::Isa;
use crate::kernels::lanes::{for_vectors, inlined};
use crate::kernels::simd::{Simd, dispatch};

/// A mask below this leaves a position no weight, beside any position that it does not hide.
pub(super) const HIDING: f32 = -1e30;

/// What is added to the scores of some queries: a row for each, or one for all.
#[derive(Clone, Copy)]
pub(super) struct Masks<'a> {
    pub values: &'a [f32],
    pub stride: usize,
    pub rows: usize,
}

impl<'a> Masks<'a> {
    pub fn new(values: &'a [f32], stride: usize, queries: usize) -> Self {
        Self { values, stride, rows: if stride == 0 { 1 } else { queries } }
    }

    #[inline]
    pub fn skip(self, positions: usize) -> Self {
        Self { values: &self.values[positions..], ..self }
    }

    /// From the first position that any query is shown to the last.
    pub fn shown(self, isa: Isa, positions: usize) -> Range<usize> {
        let are_hidden = |run: Range<usize>| dispatch!(isa, |s| self.highest(s, run, inlined!(|mask| mask))) < HIDING;
        let mut start = 0;
        let mut end = positions;
        // Most of a cache may be empty.
        for step in [256, 32, 4, 1] {
            while start + step <= end && are_hidden(end - step..end) {
                end -= step;
            }
        }
        if start < end && are_hidden(0..1) {
            for step in [256, 32, 4, 1] {
                while start + step <= end && are_hidden(start..start + step) {
                    start += step;
                }
            }
        }
        start..end
    }

    /// Whether it adds nothing to the first positions.
    #[inline(always)]
    pub fn is_clear<S: Simd>(self, s: S, positions: usize) -> bool {
        let differs = inlined!(|mask| s.select(s.eq(mask, s.splat(0.0)), mask, s.splat(1.0)));
        self.highest(s, 0..positions, differs) == 0.0
    }

    /// The highest that `measure` gives at these positions.
    #[inline(always)]
    fn highest<S: Simd>(self, s: S, positions: Range<usize>, measure: impl Fn(S::F) -> S::F) -> f32 {
        let nothing = s.splat(f32::NEG_INFINITY);
        let mut highest = nothing;
        let take_in = inlined!(|at: usize, count: usize| {
            let mut of_columns = nothing;
            for row in 0..self.rows {
                let masks = &self.values[row * self.stride + positions.start + at..][..count];
                of_columns = s.max(of_columns, measure(s.load(masks)));
            }
            highest = s.max(highest, s.select(s.first_lanes(count), of_columns, nothing));
        });
        for_vectors::<S>(positions.len(), take_in);
        s.max_lanes(highest)
    }
}
