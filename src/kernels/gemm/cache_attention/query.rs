//! Attention of one query, with vectors that run along whichever axis of a cache is contiguous.

use super::Unit;
use crate::kernels::lanes::{for_vectors, inlined, update};
use crate::kernels::simd::{MAX_LANES, Simd};
use crate::kernels::unroll::unroll;
use crate::kernels::vector_math::exp_bounded;

#[inline(always)]
pub(super) fn attend<S: Simd>(s: S, unit: &Unit<'_>, result: &mut [f32], scratch: &mut [f32]) {
    let Unit { keys, values, positions, .. } = *unit;
    let query = &unit.queries[..keys.depth];
    let scores = &mut scratch[..positions];
    multiply(s, keys.elements, [keys.position_stride, keys.feature_stride], query, scores);
    let total = exponentiate(s, scores, unit.scale, unit.masks);
    multiply(s, values.elements, [values.feature_stride, values.position_stride], scores, result);
    update(s, result, inlined!(|sum| s.mul(sum, s.splat(total.recip()))));
}

/// Scales, masks and raises the scores, and gives their sum.
#[inline(always)]
fn exponentiate<S: Simd>(s: S, scores: &mut [f32], scale: f32, mask: &[f32]) -> f32 {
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

    let largest = s.splat(s.max_lanes(largest));
    let mut total = s.splat(0.0);
    let raise = inlined!(|at: usize, count: usize| {
        let scores = &mut scores[at..][..count];
        let power = exp_bounded(s, s.select(s.first_lanes(count), s.sub(s.load(scores), largest), s.splat(0.0)));
        s.store(scores, power);
        total = s.add(total, s.select(s.first_lanes(count), power, s.splat(0.0)));
    });
    for_vectors::<S>(len, raise);
    s.sum_lanes(total)
}

/// `output = matrix * vector`, given the strides of the matrix's rows and of its columns, one of which is 1.
#[inline(always)]
fn multiply<S: Simd>(s: S, matrix: &[f32], strides: [usize; 2], vector: &[f32], output: &mut [f32]) {
    let [row_stride, column_stride] = strides;
    assert!((output.len() - 1) * row_stride + (vector.len() - 1) * column_stride < matrix.len());
    assert!(strides.contains(&1));
    // SAFETY: the last element of the matrix is in the slice.
    unsafe {
        if column_stride == 1 {
            dot_rows(s, matrix.as_ptr(), row_stride, vector, output);
        } else {
            add_columns(s, matrix.as_ptr(), column_stride, vector, output);
        }
    }
}

/// The sums that are worked on at once, so that none waits for its last multiplication.
const CHAINS: usize = 4;

/// # Safety
/// For each output, the matrix has a contiguous row as long as the vector.
#[inline(always)]
unsafe fn dot_rows<S: Simd>(s: S, matrix: *const f32, stride: usize, vector: &[f32], output: &mut [f32]) {
    let last = output.len() - 1;
    for (first, output) in (0..).step_by(S::LANES).zip(output.chunks_mut(S::LANES)) {
        let mut square = [s.splat(0.0); MAX_LANES];
        for (row, sums) in (first..).step_by(CHAINS).zip(square[..S::LANES].as_chunks_mut::<CHAINS>().0) {
            let rows: [_; CHAINS] = std::array::from_fn(|chain| matrix.wrapping_add((row + chain).min(last) * stride));
            let mut chains = [s.splat(0.0); CHAINS];
            let accumulate = inlined!(|at: usize, count: usize| {
                // SAFETY: the vector and each of the rows have `at + count` elements.
                unsafe {
                    let factors = s.read(vector.as_ptr().add(at), count);
                    unroll!(chain in 0..CHAINS, at most 5 => {
                        chains[chain] = s.mul_add(s.read(rows[chain].add(at), count), factors, chains[chain]);
                    });
                }
            });
            for_vectors::<S>(vector.len(), accumulate);
            *sums = chains;
        }
        s.transpose(&mut square);
        let mut total = square[0];
        for &part in &square[1..S::LANES] {
            total = s.add(total, part);
        }
        s.store(output, total);
    }
}

/// # Safety
/// For each element of the vector, the matrix has a contiguous column as long as the output.
#[inline(always)]
unsafe fn add_columns<S: Simd>(s: S, matrix: *const f32, stride: usize, vector: &[f32], output: &mut [f32]) {
    let (groups, rest) = vector.as_chunks::<CHAINS>();
    let len = output.len();
    let add_all = inlined!(|at: usize, count: usize| {
        // SAFETY: each column has `at + count` elements.
        let part_of = inlined!(|column: usize| unsafe { s.read(matrix.add(column * stride + at), count) });
        let mut chains = [s.splat(0.0); CHAINS];
        for (first, factors) in (0..).step_by(CHAINS).zip(groups) {
            unroll!(chain in 0..CHAINS, at most 5 => {
                chains[chain] = s.mul_add(part_of(first + chain), s.splat(factors[chain]), chains[chain]);
            });
        }
        let mut total = s.add(s.add(chains[0], chains[1]), s.add(chains[2], chains[3]));
        for (column, &factor) in (groups.len() * CHAINS..).zip(rest) {
            total = s.mul_add(part_of(column), s.splat(factor), total);
        }
        s.store(&mut output[at..][..count], total);
    });
    for_vectors::<S>(len, add_all);
}
