//! `softmax(scale * Q * K + mask) * V`, with scores that never leave the cache.
//!
//! The keys and the values are read where they lie, and only at the positions that the mask shows. So the time follows
//! the filled part of a cache, or of a padded text.

mod band;
mod mask;
mod query;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::{Matrices, Stored};
use crate::kernels::Isa;
use crate::kernels::cache::{CACHE_LINE, prefetch};
use crate::kernels::dot::Family;
use crate::kernels::lanes::inlined;
use crate::kernels::unroll::unroll;
use crate::kernels::whole_cache_lines;
use crate::tensor::cast_mut;
use crate::threads::{Disjoint, Pool, Stop, part};
use mask::Masks;

/// The sizes of an attention, and where its matrices are. Only the keys and the values may be transposed.
#[derive(Clone, Debug)]
pub(crate) struct AttentionShape {
    pub queries: usize,
    pub keys: usize,
    pub key_depth: usize,
    pub value_depth: usize,
    pub scale: f32,
    /// The queries, the keys as the right side of their product, the values, and the result.
    pub operands: [Matrices; 4],
    pub mask: Option<Matrices>,
}

/// Some queries of one head, and all that they attend to.
#[derive(Clone, Copy)]
struct Unit<'a> {
    shape: &'a AttentionShape,
    count: usize,
    queries: &'a [f32],
    /// The keys, the values and the masks all start at the first of them.
    positions: usize,
    /// With a channel for each position.
    keys: Stored<'a>,
    /// With an input for each position.
    values: Stored<'a>,
    masks: Option<Masks<'a>>,
}

impl Unit<'_> {
    /// Starts to fetch `COUNT` keys and values from these positions on. The hardware foresees those that are transposed.
    #[inline(always)]
    fn prefetch<const COUNT: usize>(&self, key: usize, value: usize) {
        let fetch = inlined!(|matrix: Stored<'_>, first: usize, len: usize| {
            let stride = matrix.stride * size_of::<f32>();
            let mut at = matrix.bytes.as_ptr().wrapping_add(first * stride);
            let end = at.wrapping_add(len * size_of::<f32>());
            while at < end {
                unroll!(line in 0..COUNT => prefetch(at.wrapping_add(line * stride)));
                at = at.wrapping_add(CACHE_LINE);
            }
        });
        if self.keys.by_channel {
            fetch(self.keys, key, self.shape.key_depth);
        }
        if !self.values.by_channel {
            fetch(self.values, value, self.shape.value_depth);
        }
    }

    fn cut_to(self, positions: Range<usize>) -> Self {
        Self {
            positions: positions.len(),
            keys: self.keys.skip_channels(positions.start),
            values: self.values.skip_inputs(positions.start),
            masks: self.masks.map(|masks| masks.skip(positions.start)),
            ..self
        }
    }
}

pub(crate) struct Attention {
    shape: AttentionShape,
    isa: Isa,
    /// The queries in a unit.
    band: usize,
}

impl Attention {
    /// No size may be zero.
    pub fn new(isa: Isa, shape: &AttentionShape) -> Self {
        let fills_lanes = 4 * shape.queries > isa.lanes().max(8);
        let band = if fills_lanes { band::queries(isa) } else { 1 };
        Self { shape: shape.clone(), isa, band }
    }

    /// If the mask hides nothing.
    pub fn macs(&self) -> usize {
        let AttentionShape { queries, keys, key_depth, value_depth, .. } = self.shape;
        (self.shape.operands[3].count() * queries * keys).saturating_mul(key_depth + value_depth)
    }

    pub fn scratch_bytes(&self, pool: &Pool) -> usize {
        let AttentionShape { keys, key_depth, value_depth, .. } = self.shape;
        let lines = if self.band == 1 { keys } else { band::scratch_lines(key_depth, value_depth) };
        whole_cache_lines(lines.saturating_mul(self.band * size_of::<f32>())).saturating_mul(pool.threads())
    }

    /// `inputs` are the queries, keys, values and mask.
    pub fn run(&self, inputs: [&[f32]; 4], output: &mut [f32], scratch: &mut [u8], pool: &Pool, stop: &Stop<'_>) {
        /// A single query reads a weight for each product, which takes this many times as long.
        const SINGLE_SLOWNESS: usize = 2;
        let AttentionShape { queries, value_depth, .. } = self.shape;
        let results = &self.shape.operands[3];
        results.assert_fit(queries, value_depth, output.len());
        let output = Disjoint::new(output);
        let bands = queries.div_ceil(self.band);
        let units = results.count() * bands;
        let cost = Family::float(self.isa).cost(self.macs()) * if self.band == 1 { SINGLE_SLOWNESS } else { 1 };
        let tasks = pool.tasks_for(cost).min(units);
        let scratch = &mut scratch[..self.scratch_bytes(pool)];
        pool.run_with(tasks, scratch, &|task, scratch| {
            for number in part(units, tasks, task).take_while(|_| !stop.is_due()) {
                let head = number / bands;
                let first = number % bands * self.band;
                let start = results.offset(head) + first * results.stride;
                // SAFETY: the results' rows are in bounds and apart, and a kernel holds each of its own only once.
                let result = |query: usize| unsafe { output.slice(start + query * results.stride, value_depth) };
                self.attend(self.unit(inputs, head, first), &result, cast_mut(scratch));
            }
        });
    }

    /// `result` gives the row to fill for each query.
    fn attend<'r>(&self, unit: Unit<'_>, result: &dyn Fn(usize) -> &'r mut [f32], scratch: &mut [f32]) {
        // A kernel gives the lowest of its queries' highest scores.
        let mut kernel = |unit: Unit<'_>| match self.band {
            1 => query::attend(self.isa, &unit, result(0), scratch),
            _ => band::attend(self.isa, &unit, result, scratch),
        };
        let all = 0..unit.positions;
        let shown = unit.masks.map_or(all.clone(), |masks| masks.shown(self.isa, unit.positions));
        if shown == all || shown.is_empty() {
            kernel(unit);
        } else if kernel(unit.cut_to(shown)) < mask::HIDING {
            // Softmax weighs every position for a query that is shown none.
            kernel(unit);
        }
    }

    fn unit<'a>(&'a self, inputs: [&'a [f32]; 4], head: usize, first: usize) -> Unit<'a> {
        let shape = &self.shape;
        let [queries, keys, values, _] = &shape.operands;
        let count = self.band.min(shape.queries - first);
        let masks =
            |mask: &Matrices| Masks::new(&inputs[3][mask.offset(head) + first * mask.stride..], mask.stride, count);
        Unit {
            shape,
            count,
            queries: &inputs[0][queries.offset(head) + first * queries.stride..],
            positions: shape.keys,
            keys: keys.stored(inputs[1], head),
            values: values.stored(inputs[2], head),
            masks: shape.mask.as_ref().map(masks),
        }
    }
}
