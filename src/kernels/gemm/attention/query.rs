//! Attention of one query, with vectors that run along whichever axis of a cache is contiguous.

use super::Unit;
use crate::kernels::Isa;
use crate::kernels::gemm::one_row;
use crate::kernels::lanes::{for_vectors, inlined, update};
use crate::kernels::simd::{Simd, dispatch};
use crate::kernels::vector_math::exp_bounded;

/// Gives the highest score. The scratch has a float for each position.
pub(super) fn attend(isa: Isa, unit: &Unit<'_>, result: &mut [f32], scratch: &mut [f32]) -> f32 {
    let scores = &mut scratch[..unit.positions];
    one_row::multiply(isa, &unit.queries[..unit.shape.key_depth], unit.keys, scores);
    let mask = unit.masks.map_or(&[][..], |masks| masks.values);
    let Softmax { highest, total } = dispatch!(isa, |s| exponentiate(s, scores, unit.shape.scale, mask));
    one_row::multiply(isa, scores, unit.values, result);
    dispatch!(isa, |s| update(s, result, inlined!(|sum| s.mul(sum, s.splat(total.recip())))));
    highest
}

struct Softmax {
    highest: f32,
    /// Of the powers.
    total: f32,
}

/// Scales, masks and raises the scores.
#[inline(always)]
fn exponentiate<S: Simd>(s: S, scores: &mut [f32], scale: f32, mask: &[f32]) -> Softmax {
    let nothing = s.splat(f32::NEG_INFINITY);
    let mut largest = nothing;
    let len = scores.len();
    let adjust = inlined!(|at: usize, count: usize| {
        let scores = &mut scores[at..][..count];
        let score = s.mul_add(s.load(scores), s.splat(scale), s.load(mask.get(at..at + count).unwrap_or_default()));
        s.store(scores, score);
        largest = s.max(largest, s.select(s.first_lanes(count), score, nothing));
    });
    for_vectors::<S>(len, adjust);

    let highest = s.max_lanes(largest);
    let largest = s.splat(highest);
    let mut total = s.splat(0.0);
    let raise = inlined!(|at: usize, count: usize| {
        let scores = &mut scores[at..][..count];
        let power = exp_bounded(s, s.select(s.first_lanes(count), s.sub(s.load(scores), largest), s.splat(0.0)));
        s.store(scores, power);
        total = s.add(total, s.select(s.first_lanes(count), power, s.splat(0.0)));
    });
    for_vectors::<S>(len, raise);
    Softmax { highest, total: s.sum_lanes(total) }
}
