//! Attention to a cache of keys and values, of which a mask hides the part that is not filled yet.
//!
//! The cache is read where it lies, and only at the positions that a query sees, so the time follows the filled
//! positions and not the cache's size.

mod band;
mod query;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::AttentionShape;
use crate::kernels::Isa;
use crate::kernels::simd::{MAX_LANES, Simd, dispatch};
use crate::tensor::cast_mut;
use crate::threads::{Disjoint, Pool, Stop};

/// A mask below this leaves a position no weight, beside any position that it does not hide.
const HIDING: f32 = -1e30;

/// The keys or the values of one head.
#[derive(Clone, Copy)]
struct Cache<'a> {
    elements: &'a [f32],
    depth: usize,
    /// One of the two strides is 1.
    position_stride: usize,
    feature_stride: usize,
}

/// Some queries of one head, and all that they attend to.
struct Unit<'a> {
    count: usize,
    queries: &'a [f32],
    query_stride: usize,
    scale: f32,
    /// The number of positions. The caches and the masks start at the first.
    positions: usize,
    keys: Cache<'a>,
    values: Cache<'a>,
    /// Empty if there are none.
    masks: &'a [f32],
    mask_stride: usize,
}

pub(crate) struct CacheAttention {
    shape: AttentionShape,
    isa: Isa,
    /// The queries in a unit.
    band: usize,
}

impl CacheAttention {
    /// No size may be zero.
    pub fn new(isa: Isa, shape: &AttentionShape) -> Self {
        let fills_lanes = 2 * shape.queries > isa.lanes();
        let band = if fills_lanes { band::VECTORS * isa.lanes() } else { 1 };
        Self { shape: shape.clone(), isa, band }
    }

    /// If the mask hides nothing.
    pub fn macs(&self) -> usize {
        let AttentionShape { queries, keys, key_depth, value_depth, .. } = self.shape;
        (self.shape.operands[3].count() * queries * keys).saturating_mul(key_depth + value_depth)
    }

    pub fn scratch_bytes(&self, pool: &Pool) -> usize {
        let sizes = [self.shape.keys, self.shape.key_depth, self.shape.value_depth];
        let per_query: usize = sizes.map(|size| size.next_multiple_of(MAX_LANES)).iter().sum();
        per_query.saturating_mul(self.band * size_of::<f32>() * pool.threads())
    }

    /// `inputs` are the queries, keys, values and mask.
    pub fn run(&self, inputs: [&[f32]; 4], output: &mut [f32], scratch: &mut [u8], pool: &Pool, stop: &Stop<'_>) {
        let AttentionShape { queries, value_depth, .. } = self.shape;
        let results = &self.shape.operands[3];
        results.assert_fit(queries, value_depth, output.len());
        let output = Disjoint::new(output);
        let bands = queries.div_ceil(self.band);
        let units = results.count() * bands;
        let tasks = pool.tasks_for(self.macs() / 2).min(units);
        let scratch = &mut scratch[..self.scratch_bytes(pool)];
        pool.run_with(tasks, scratch, &|task, scratch| {
            for number in crate::threads::part(units, tasks, task).take_while(|_| !stop.is_due()) {
                let head = number / bands;
                let first = number % bands * self.band;
                let start = results.offset(head) + first * results.stride;
                // SAFETY: the results' rows are in bounds and apart, and a unit asks once for each of its own.
                let result = |query: usize| unsafe { output.slice(start + query * results.stride, value_depth) };
                let scratch = cast_mut(scratch);
                if self.band == 1 {
                    dispatch!(self.isa, |s| query::attend(s, &self.unit(s, inputs, head, first), result(0), scratch));
                } else {
                    dispatch!(self.isa, |s| band::attend(s, &self.unit(s, inputs, head, first), &result, scratch));
                }
            }
        });
    }

    #[inline(always)]
    fn unit<'a, S: Simd>(&self, s: S, inputs: [&'a [f32]; 4], head: usize, first: usize) -> Unit<'a> {
        let shape = &self.shape;
        let [queries, keys, values, _] = &shape.operands;
        let count = self.band.min(shape.queries - first);
        let mask_stride = shape.mask.as_ref().map_or(0, |mask| mask.stride);
        let masks = shape.mask.as_ref().map_or(&[][..], |mask| &inputs[3][mask.offset(head) + first * mask_stride..]);
        let mut seen = if masks.is_empty() { 0..shape.keys } else { visible(s, &masks[..shape.keys]) };
        for query in (1..count).filter(|_| !masks.is_empty()) {
            let more = visible(s, &masks[query * mask_stride..][..shape.keys]);
            seen = seen.start.min(more.start)..seen.end.max(more.end);
        }
        let cache = |elements: &'a [f32], depth, stride, is_by_position: bool| {
            let (position_stride, feature_stride) = if is_by_position { (stride, 1) } else { (1, stride) };
            Cache { elements: &elements[seen.start * position_stride..], depth, position_stride, feature_stride }
        };
        Unit {
            count,
            queries: &inputs[0][queries.offset(head) + first * queries.stride..],
            query_stride: queries.stride,
            scale: shape.scale,
            positions: seen.len(),
            keys: cache(&inputs[1][keys.offset(head)..], shape.key_depth, keys.stride, keys.transposed),
            values: cache(&inputs[2][values.offset(head)..], shape.value_depth, values.stride, !values.transposed),
            masks: &masks[seen.start..],
            mask_stride,
        }
    }
}

/// From the first position that a query's mask shows to the last. If it shows none, softmax weighs them all.
#[inline(always)]
fn visible<S: Simd>(s: S, mask: &[f32]) -> Range<usize> {
    let mut start = 0;
    let mut end = mask.len();
    while start + S::LANES <= end && are_hidden::<S, 1>(s, &mask[start..]) {
        start += S::LANES;
    }
    while start < end && mask[start] < HIDING {
        start += 1;
    }
    // Most of a cache may be empty.
    const AT_ONCE: usize = 4;
    while start + AT_ONCE * S::LANES <= end && are_hidden::<S, AT_ONCE>(s, &mask[end - AT_ONCE * S::LANES..]) {
        end -= AT_ONCE * S::LANES;
    }
    while start + S::LANES <= end && are_hidden::<S, 1>(s, &mask[end - S::LANES..]) {
        end -= S::LANES;
    }
    while start < end && mask[end - 1] < HIDING {
        end -= 1;
    }
    if start < end { start..end } else { 0..mask.len() }
}

/// Whether the first vectors of a mask hide all their positions.
#[inline(always)]
fn are_hidden<S: Simd, const VECTORS: usize>(s: S, mask: &[f32]) -> bool {
    let mut shown = s.splat(0.0);
    for vector in mask[..VECTORS * S::LANES].chunks_exact(S::LANES) {
        shown = s.select(s.lt(s.load(vector), s.splat(HIDING)), shown, s.splat(1.0));
    }
    s.max_lanes(shown) == 0.0
}
