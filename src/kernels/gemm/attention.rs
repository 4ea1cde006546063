//! `softmax(scale * Q * K + mask) * V`, a few rows at a time, so that the scores never leave the cache.

use super::{Layout, Matrices, Product};
use crate::error::Result;
use crate::kernels::Isa;
use crate::kernels::simd::{MAX_LANES, Simd, dispatch};
use crate::kernels::vector_math::exp_bounded;
use crate::tensor;
use crate::threads::{Disjoint, Pool, Stop, part};

const BAND_ROWS: usize = Layout::WHOLE_TILES;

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
        let (scores, blend) =
            (Product::new(isa, shape.key_depth, shape.keys)?, Product::new(isa, shape.keys, shape.value_depth)?);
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
        let AttentionShape { queries: rows, keys: len, value_depth, scale, .. } = self.shape;
        let ([queries, keys, values, results], stride) = (&self.shape.operands, self.score_stride());
        results.assert_fit(rows, value_depth, output.len());
        let (output, bands) = (Disjoint::new(output), rows.div_ceil(BAND_ROWS));
        let units = results.count() * bands;
        let tasks = pool.tasks_for(self.macs() / 4).min(units);
        pool.run_with(tasks, scratch, &|task, scratch| {
            let (packed_keys, scratch) = tensor::cast_mut::<f32>(scratch).split_at_mut(self.scores.packed_len());
            let (packed_values, scores) = scratch.split_at_mut(self.blend.packed_len());
            let mut packed_for = None;
            for unit in part(units, tasks, task).take_while(|_| !stop.is_due()) {
                let (index, first) = (unit / bands, unit % bands * BAND_ROWS);
                let count = BAND_ROWS.min(rows - first);
                if packed_for.replace(index) != Some(index) {
                    self.scores.pack(&inputs[1][keys.offset(index)..], keys.stride, keys.transposed, packed_keys);
                    self.blend.pack(
                        &inputs[2][values.offset(index)..],
                        values.stride,
                        values.transposed,
                        packed_values,
                    );
                }
                let (band, scores) =
                    (&inputs[0][queries.offset(index) + first * queries.stride..], &mut scores[..count * stride]);
                // SAFETY: the scores have `count` rows of `stride`.
                unsafe { self.scores.multiply(band, queries.stride, count, packed_keys, scores.as_mut_ptr(), stride) };

                let mask = self
                    .shape
                    .mask
                    .as_ref()
                    .map(|mask| (&inputs[3][mask.offset(index) + first * mask.stride..], mask.stride));
                let mut totals = [0.0; BAND_ROWS];
                dispatch!(self.isa, |s| {
                    for (row, (scores, largest)) in scores.chunks_exact_mut(stride).zip(&mut totals).enumerate() {
                        *largest =
                            adjust(s, scores, len, scale, mask.map(|(mask, stride)| &mask[row * stride..][..len]));
                    }
                    for (scores, total) in scores.chunks_exact_mut(stride).zip(&mut totals) {
                        *total = exponentiate(s, &mut scores[..len.next_multiple_of(self.isa.lanes())], *total);
                    }
                });

                let start = results.offset(index) + first * results.stride;
                // SAFETY: the results' rows are in bounds and apart, and each is in one unit.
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
                        for part in output.slice(start + row * results.stride, value_depth).chunks_mut(self.isa.lanes())
                        {
                            let normalised = s.mul(s.load(part), s.splat(total.recip()));
                            s.store(part, normalised);
                        }
                    });
                }
            }
        });
    }

    /// An odd number of cache lines, so that the rows of a band fall in different sets.
    fn score_stride(&self) -> usize {
        (self.shape.keys.div_ceil(MAX_LANES) | 1) * MAX_LANES
    }
}

/// Scales and masks the first `len` scores, makes the rest of their last vector count for nothing, and gives the largest.
#[inline(always)]
fn adjust<S: Simd>(s: S, scores: &mut [f32], len: usize, scale: f32, mask: Option<&[f32]>) -> f32 {
    let (nothing, scale) = (s.splat(f32::NEG_INFINITY), s.splat(scale));
    let (whole, mut largest) = (len - len % S::LANES, nothing);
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
    let (largest, mut total) = (s.splat(largest), s.splat(0.0));
    for scores in scores.chunks_exact_mut(S::LANES) {
        let power = exp_bounded(s, s.sub(s.load(scores), largest));
        s.store(scores, power);
        total = s.add(total, power);
    }
    s.sum_lanes(total)
}
