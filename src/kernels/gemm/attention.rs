//! `softmax(scale * Q * K + mask) * V`, a few rows at a time, so that the scores never leave the cache.

use super::{Matrices, Product, WHOLE_TILES};
use crate::error::Result;
use crate::kernels::Isa;
use crate::kernels::cache::staggered_stride;
use crate::kernels::dot::Family;
use crate::kernels::lanes::{inlined, update};
use crate::kernels::simd::{Simd, dispatch};
use crate::kernels::vector_math::exp_bounded;
use crate::tensor;
use crate::threads::{Disjoint, Pool, Stop, part};

const BAND_ROWS: usize = WHOLE_TILES;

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

pub(crate) struct Attention {
    shape: AttentionShape,
    scores: Product,
    blend: Product,
    isa: Isa,
}

impl Attention {
    /// No size may be zero.
    pub fn new(isa: Isa, shape: AttentionShape) -> Result<Self> {
        let scores = Product::new(isa, shape.key_depth, shape.keys)?;
        let blend = Product::new(isa, shape.keys, shape.value_depth)?;
        Ok(Self { shape, scores, blend, isa })
    }

    pub fn macs(&self) -> usize {
        let AttentionShape { queries, keys, key_depth, value_depth, .. } = self.shape;
        (self.shape.operands[3].count() * queries * keys).saturating_mul(key_depth + value_depth)
    }

    pub fn scratch_bytes(&self, pool: &Pool) -> usize {
        let floats = self.scores.packed_len().saturating_add(self.blend.packed_len());
        floats
            .saturating_add(self.score_stride().saturating_mul(BAND_ROWS))
            .saturating_mul(size_of::<f32>() * pool.threads())
    }

    /// `inputs` are the queries, keys, values and mask.
    pub fn run(&self, inputs: [&[f32]; 4], output: &mut [f32], scratch: &mut [u8], pool: &Pool, stop: &Stop<'_>) {
        let [query_data, key_data, value_data, mask_data] = inputs;
        let [queries, keys, values, results] = &self.shape.operands;
        let rows = self.shape.queries;
        let stride = self.score_stride();
        results.assert_fit(rows, self.shape.value_depth, output.len());
        let output = Disjoint::new(output);
        let bands_per_head = rows.div_ceil(BAND_ROWS);
        let bands = results.count() * bands_per_head;
        let tasks = pool.tasks_for(Family::float(self.isa).cost(self.macs())).min(bands);
        pool.run_with(tasks, scratch, &|task, scratch| {
            let (packed_keys, scratch) = tensor::cast_mut::<f32>(scratch).split_at_mut(self.scores.packed_len());
            let (packed_values, scores) = scratch.split_at_mut(self.blend.packed_len());
            let mut packed_head = None;
            for band in part(bands, tasks, task).take_while(|_| !stop.is_due()) {
                let head = band / bands_per_head;
                let first_row = band % bands_per_head * BAND_ROWS;
                let count = BAND_ROWS.min(rows - first_row);
                let band_start = |matrices: &Matrices| matrices.offset(head) + first_row * matrices.stride;
                if packed_head.replace(head) != Some(head) {
                    self.scores.pack(&key_data[keys.offset(head)..], keys.stride, keys.transposed, packed_keys);
                    self.blend.pack(
                        &value_data[values.offset(head)..],
                        values.stride,
                        values.transposed,
                        packed_values,
                    );
                }

                let scores = &mut scores[..count * stride];
                let band_queries = &query_data[band_start(queries)..];
                // SAFETY: `scores` was just cut to `count` rows of `stride`, which `score_stride` makes long enough.
                unsafe {
                    self.scores.multiply(band_queries, queries.stride, count, packed_keys, scores.as_mut_ptr(), stride)
                };
                let mask = self.shape.mask.as_ref().map(|mask| (&mask_data[band_start(mask)..], mask.stride));
                let totals = self.exponentiate_band(scores, mask);

                // Dividing by the totals comes last, where there are fewer numbers.
                let start = band_start(results);
                // SAFETY: `assert_fit` found the results' rows in bounds and apart, and `part` gives each band to one
                // task.
                unsafe {
                    self.blend.multiply(
                        scores,
                        stride,
                        count,
                        packed_values,
                        output.as_ptr().add(start),
                        results.stride,
                    );
                    dispatch!(self.isa, |s| for (row, total) in totals[..count].iter().enumerate() {
                        divide(s, output.slice(start + row * results.stride, self.shape.value_depth), *total);
                    });
                }
            }
        });
    }

    /// Turns a band's scores into the numerators of their softmax, and gives each row's denominator. `mask` is the
    /// band's rows of it, and their stride.
    fn exponentiate_band(&self, scores: &mut [f32], mask: Option<(&[f32], usize)>) -> [f32; BAND_ROWS] {
        let AttentionShape { keys: len, scale, .. } = self.shape;
        let stride = self.score_stride();
        let mut largest = [0.0; BAND_ROWS];
        let mut totals = [0.0; BAND_ROWS];
        dispatch!(self.isa, |s| {
            for (row, (scores, largest)) in scores.chunks_exact_mut(stride).zip(&mut largest).enumerate() {
                *largest = adjust(s, scores, len, scale, mask.map(|(mask, stride)| &mask[row * stride..][..len]));
            }
            for ((scores, total), &largest) in scores.chunks_exact_mut(stride).zip(&mut totals).zip(&largest) {
                *total = exponentiate(s, &mut scores[..len.next_multiple_of(self.isa.lanes())], largest);
            }
        });
        totals
    }

    fn score_stride(&self) -> usize {
        staggered_stride(self.shape.keys)
    }
}

#[inline(always)]
fn divide<S: Simd>(s: S, values: &mut [f32], divisor: f32) {
    let factor = s.splat(divisor.recip());
    update(s, values, inlined!(|value| s.mul(value, factor)));
}

/// Scales and masks the first `len` scores, makes the rest of their last vector count for nothing, and gives the
/// largest.
#[inline(always)]
fn adjust<S: Simd>(s: S, scores: &mut [f32], len: usize, scale: f32, mask: Option<&[f32]>) -> f32 {
    let nothing = s.splat(f32::NEG_INFINITY);
    let scale = s.splat(scale);
    let whole = len - len % S::LANES;
    let mut largest = nothing;
    let vectors = scores[..whole].chunks_exact_mut(S::LANES);
    if let Some(mask) = mask {
        for (scores, added) in vectors.zip(mask[..whole].chunks_exact(S::LANES)) {
            let score = s.mul_add(s.load(scores), scale, s.load(added));
            s.store(scores, score);
            largest = s.max(largest, score);
        }
    } else {
        for scores in vectors {
            let score = s.mul(s.load(scores), scale);
            s.store(scores, score);
            largest = s.max(largest, score);
        }
    }
    if whole < len {
        let added = if let Some(mask) = mask { s.load(&mask[whole..]) } else { s.splat(0.0) };
        let score = s.select(s.first_lanes(len - whole), s.mul_add(s.load(&scores[whole..len]), scale, added), nothing);
        s.store(&mut scores[whole..][..S::LANES], score);
        largest = s.max(largest, score);
    }
    s.max_lanes(largest)
}

/// Raises whole vectors of scores, and gives their sum.
#[inline(always)]
fn exponentiate<S: Simd>(s: S, scores: &mut [f32], largest: f32) -> f32 {
    let largest = s.splat(largest);
    let mut total = s.splat(0.0);
    for scores in scores.chunks_exact_mut(S::LANES) {
        let power = exp_bounded(s, s.sub(s.load(scores), largest));
        s.store(scores, power);
        total = s.add(total, power);
    }
    s.sum_lanes(total)
}
