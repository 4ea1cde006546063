//! Attention of a band of queries, one in each lane. A cache's elements are broadcast one by one, in any layout.

use super::Unit;
use crate::kernels::simd::{MAX_LANES, Simd};
use crate::kernels::unroll::unroll;
use crate::kernels::vector_math::exp_bounded;

/// The vectors that a band's queries fill.
pub(super) const VECTORS: usize = 2;

/// One number for each query of the band.
type Line<S> = [<S as Simd>::F; VECTORS];

/// `result` gives the row to fill for each query. The scratch has a line for each position, and for each feature of a
/// key and of a value.
#[inline(always)]
pub(super) fn attend<'r, S: Simd>(s: S, unit: &Unit<'_>, result: &dyn Fn(usize) -> &'r mut [f32], scratch: &mut [f32]) {
    let Unit { keys, values, positions, count, .. } = *unit;
    let band = VECTORS * S::LANES;
    let (queries, scratch) = scratch.split_at_mut(keys.depth * band);
    let (blended, scratch) = scratch.split_at_mut(values.depth * band);
    let scores = &mut scratch[..positions * band];

    put_in_lanes(s, unit.queries, unit.query_stride, count, queries);
    if unit.masks.is_empty() {
        scores.fill(0.0);
    } else {
        put_in_lanes(s, unit.masks, unit.mask_stride, count, scores);
    }
    multiply(
        s,
        keys.elements,
        [keys.position_stride, keys.feature_stride],
        queries,
        [s.splat(unit.scale); VECTORS],
        scores,
    );
    let totals = exponentiate(s, scores);
    let shares = [s.div(s.splat(1.0), totals[0]), s.div(s.splat(1.0), totals[1])];
    blended.fill(0.0);
    multiply(s, values.elements, [values.feature_stride, values.position_stride], scores, shares, blended);
    take_from_lanes(s, blended, count, result);
}

/// Makes a line of each column of `count` rows. The last row stands in for those that the band lacks.
#[inline(always)]
fn put_in_lanes<S: Simd>(s: S, rows: &[f32], stride: usize, count: usize, lines: &mut [f32]) {
    let band = VECTORS * S::LANES;
    let len = lines.len() / band;
    for (at, lines) in (0..).step_by(S::LANES).zip(lines.chunks_mut(S::LANES * band)) {
        for first in (0..band).step_by(S::LANES) {
            let mut square = [s.splat(0.0); MAX_LANES];
            for (row, vector) in (first..).zip(&mut square[..S::LANES]) {
                *vector = s.load(&rows[row.min(count - 1) * stride..][..len][at..]);
            }
            s.transpose(&mut square);
            for (line, vector) in lines.chunks_exact_mut(band).zip(square) {
                s.store(&mut line[first..][..S::LANES], vector);
            }
        }
    }
}

/// The reverse of [`put_in_lanes`].
#[inline(always)]
fn take_from_lanes<'r, S: Simd>(s: S, lines: &[f32], count: usize, row_of: &dyn Fn(usize) -> &'r mut [f32]) {
    let band = VECTORS * S::LANES;
    for first in (0..count).step_by(S::LANES) {
        let mut rows: [&mut [f32]; MAX_LANES] = Default::default();
        for (query, row) in (first..count).zip(&mut rows[..S::LANES]) {
            *row = row_of(query);
        }
        for (at, lines) in (0..).step_by(S::LANES).zip(lines.chunks(S::LANES * band)) {
            let mut square = [s.splat(0.0); MAX_LANES];
            for (vector, line) in square.iter_mut().zip(lines.chunks_exact(band)) {
                *vector = s.load(&line[first..][..S::LANES]);
            }
            s.transpose(&mut square);
            for (row, vector) in rows[..S::LANES.min(count - first)].iter_mut().zip(square) {
                s.store(&mut row[at..], vector);
            }
        }
    }
}

/// Raises the scores, and gives each query's sum.
#[inline(always)]
fn exponentiate<S: Simd>(s: S, scores: &mut [f32]) -> Line<S> {
    let mut largest = [s.splat(f32::NEG_INFINITY); VECTORS];
    for line in scores.chunks_exact(VECTORS * S::LANES) {
        for (largest, part) in largest.iter_mut().zip(line.chunks_exact(S::LANES)) {
            *largest = s.max(*largest, s.load(part));
        }
    }
    let mut totals = [s.splat(0.0); VECTORS];
    for line in scores.chunks_exact_mut(VECTORS * S::LANES) {
        for (vector, part) in line.chunks_exact_mut(S::LANES).enumerate() {
            let power = exp_bounded(s, s.sub(s.load(part), largest[vector]));
            s.store(part, power);
            totals[vector] = s.add(totals[vector], power);
        }
    }
    totals
}

/// `output += factors * (matrix * input)`, given the strides of the matrix's rows and of its columns. The input has a
/// line for each column, and the output one for each row.
#[inline(always)]
fn multiply<S: Simd>(s: S, matrix: &[f32], strides: [usize; 2], input: &[f32], factors: Line<S>, output: &mut [f32]) {
    let has_32_registers = S::LANES == 16 || cfg!(target_arch = "aarch64");
    if has_32_registers {
        multiply_in_tiles::<S, 8>(s, matrix, strides, input, factors, output);
    } else {
        multiply_in_tiles::<S, 6>(s, matrix, strides, input, factors, output);
    }
}

#[inline(always)]
fn multiply_in_tiles<S: Simd, const ROWS: usize>(
    s: S,
    matrix: &[f32],
    [row_stride, column_stride]: [usize; 2],
    input: &[f32],
    factors: Line<S>,
    output: &mut [f32],
) {
    let band = VECTORS * S::LANES;
    let last_row = output.len() / band - 1;
    assert!(last_row * row_stride + (input.len() / band - 1) * column_stride < matrix.len());
    for (first, output) in (0..).step_by(ROWS).zip(output.chunks_mut(ROWS * band)) {
        let rows: [_; ROWS] = std::array::from_fn(|row| matrix[(first + row).min(last_row) * row_stride..].as_ptr());
        let mut sums = [[s.splat(0.0); VECTORS]; ROWS];
        for (column, line) in input.chunks_exact(band).enumerate() {
            let line = [s.load(&line[..S::LANES]), s.load(&line[S::LANES..])];
            unroll!(row in 0..ROWS => {
                // SAFETY: the last column of the last row is in the matrix.
                let element = s.splat(unsafe { *rows[row].add(column * column_stride) });
                unroll!(vector in 0..VECTORS, at most 5 => {
                    sums[row][vector] = s.mul_add(element, line[vector], sums[row][vector]);
                });
            });
        }
        unroll!(row in 0..ROWS => if let Some(line) = output.get_mut(row * band..(row + 1) * band) {
            for (vector, part) in line.chunks_exact_mut(S::LANES).enumerate() {
                s.store(part, s.mul_add(sums[row][vector], factors[vector], s.load(part)));
            }
        });
    }
}
