//! Attention of a band of queries, one in each lane. The keys and the values are broadcast one by one, in any layout.
//!
//! The positions are taken a block at a time. Each query keeps its highest score so far, and what it has summed is
//! scaled down when that rises.

use super::Unit;
use crate::kernels::Isa;
use crate::kernels::gemm::Stored;
use crate::kernels::interleave::{Interleaved, WAYS};
use crate::kernels::lanes::inlined;
use crate::kernels::simd::{MAX_LANES, Simd, dispatch};
use crate::kernels::unroll::unroll;
use crate::kernels::vector_math::{EXP_VANISHES, exp_bounded};

/// The most positions in a block, whose scores stay in the first-level cache.
pub(super) const MOST_POSITIONS: usize = 96;

/// The vectors that a whole band fills.
const VECTORS: usize = if cfg!(target_arch = "aarch64") { 4 } else { 2 };

/// The queries in a whole band.
pub(super) fn queries(isa: Isa) -> usize {
    VECTORS * isa.lanes()
}

/// Gives the lowest of the queries' highest scores. `result` gives the row to fill for each query. The scratch has a
/// float for each query of a band, times the positions of a block and the features of a key and of a value.
pub(super) fn attend<'r>(
    isa: Isa,
    unit: &Unit<'_>,
    result: &dyn Fn(usize) -> &'r mut [f32],
    scratch: &mut [f32],
) -> f32 {
    if 2 * unit.count <= queries(isa) {
        return dispatch!(isa, |s| Band::<_, { VECTORS / 2 }, 8>(s).attend(unit, result, scratch));
    }
    dispatch!(isa, |s| attend_whole(s, unit, result, scratch))
}

/// Chooses the tile that fills the registers.
#[inline(always)]
fn attend_whole<'r, S: Simd>(
    s: S,
    unit: &Unit<'_>,
    result: &dyn Fn(usize) -> &'r mut [f32],
    scratch: &mut [f32],
) -> f32 {
    if const { VECTORS == 4 } {
        Band::<S, VECTORS, 5>(s).attend(unit, result, scratch)
    } else if const { S::LANES == 16 } {
        Band::<S, VECTORS, 8>(s).attend(unit, result, scratch)
    } else {
        Band::<S, VECTORS, 6>(s).attend(unit, result, scratch)
    }
}

/// The arithmetic on *lines*, which have a number for each query in `WIDTH` vectors. A tile has `ROWS` lines.
#[derive(Clone, Copy)]
struct Band<S, const WIDTH: usize, const ROWS: usize>(S);

/// A line in registers. A narrow one is repeated.
type Line<S> = [<S as Simd>::F; WAYS];

impl<S: Simd, const WIDTH: usize, const ROWS: usize> Band<S, WIDTH, ROWS> {
    const QUERIES: usize = WIDTH * S::LANES;
    /// Whole tiles, and whole steps of [`Self::exponentiate`].
    const POSITIONS: usize = MOST_POSITIONS - MOST_POSITIONS % (WAYS * ROWS);

    #[inline(always)]
    fn attend<'r>(self, unit: &Unit<'_>, result: &dyn Fn(usize) -> &'r mut [f32], scratch: &mut [f32]) -> f32 {
        let s = self.0;
        let lines = Interleaved(s);
        let shape = unit.shape;
        let (queries, scratch) = scratch.split_at_mut(shape.key_depth * Self::QUERIES);
        let (blended, scores) = scratch.split_at_mut(shape.value_depth * Self::QUERIES);
        self.put_in_lanes(unit.queries, shape.operands[0].stride, unit.count, shape.scale, queries);

        // Finite, so that a block whose scores are all minus infinity adds nothing.
        let mut highest = lines.splat(f32::MIN);
        let mut totals = lines.splat(0.0);
        for first in (0..unit.positions).step_by(Self::POSITIONS) {
            let positions = (unit.positions - first).min(Self::POSITIONS);
            let block = &mut scores[..positions * Self::QUERIES];
            let mut masks_share = None;
            if let Some(masks) = unit.masks.map(|masks| masks.skip(first))
                && !masks.is_clear(s, positions)
            {
                self.put_in_lanes(masks.values, masks.stride, masks.rows, 1.0, block);
                masks_share = Some(lines.splat(1.0));
            }
            let block_highest = self.multiply(unit.keys.skip_channels(first), queries, masks_share, block);
            // A mask such as -10000 does not hide for certain, but the scores now show it.
            if first > 0 && masks_share.is_some() && self.most(lines.sub(block_highest, highest)) < EXP_VANISHES {
                continue;
            }

            let earlier = highest;
            highest = lines.max(highest, block_highest);
            let decay = exp_bounded(lines, lines.sub(earlier, highest));
            totals = lines.mul_add(totals, decay, self.exponentiate(scores, positions, highest));
            let powers = &scores[..positions * Self::QUERIES];
            self.multiply(unit.values.skip_inputs(first), powers, (first > 0).then_some(decay), blended);
        }

        let mut shares = [s.splat(0.0); WIDTH];
        for (way, &total) in totals.iter().enumerate() {
            shares[way % WIDTH] = s.add(shares[way % WIDTH], total);
        }
        for share in &mut shares {
            *share = s.div(s.splat(1.0), *share);
        }
        self.take_from_lanes(blended, shares, unit.count, result);
        -self.most(lines.neg(highest))
    }

    #[inline(always)]
    fn most(self, line: Line<S>) -> f32 {
        let s = self.0;
        let mut most = line[0];
        unroll!(vector in 0..WIDTH, at most 5 => most = s.max(most, line[vector]));
        s.max_lanes(most)
    }

    /// Makes a line of each column of `count` rows, times `factor`. The last row stands in for those that are lacking.
    #[inline(always)]
    fn put_in_lanes(self, rows: &[f32], stride: usize, count: usize, factor: f32, lines: &mut [f32]) {
        let s = self.0;
        let len = lines.len() / Self::QUERIES;
        for (at, lines) in (0..).step_by(S::LANES).zip(lines.chunks_mut(S::LANES * Self::QUERIES)) {
            for first in (0..Self::QUERIES).step_by(S::LANES) {
                let mut square = [s.splat(0.0); MAX_LANES];
                for (row, vector) in (first..).zip(&mut square[..S::LANES]) {
                    *vector = s.load(&rows[row.min(count - 1) * stride..][..len][at..]);
                }
                s.transpose(&mut square);
                for (line, vector) in lines.chunks_exact_mut(Self::QUERIES).zip(square) {
                    s.store(&mut line[first..][..S::LANES], s.mul(vector, s.splat(factor)));
                }
            }
        }
    }

    /// The reverse of [`Self::put_in_lanes`].
    #[inline(always)]
    fn take_from_lanes<'r>(
        self,
        lines: &[f32],
        factors: [S::F; WIDTH],
        count: usize,
        row_of: &dyn Fn(usize) -> &'r mut [f32],
    ) {
        let s = self.0;
        for (first, factor) in (0..count).step_by(S::LANES).zip(factors) {
            let mut rows: [&mut [f32]; MAX_LANES] = Default::default();
            for (query, row) in (first..count).zip(&mut rows[..S::LANES]) {
                *row = row_of(query);
            }
            for (at, lines) in (0..).step_by(S::LANES).zip(lines.chunks(S::LANES * Self::QUERIES)) {
                let mut square = [s.splat(0.0); MAX_LANES];
                for (vector, line) in square.iter_mut().zip(lines.chunks_exact(Self::QUERIES)) {
                    *vector = s.mul(s.load(&line[first..][..S::LANES]), factor);
                }
                s.transpose(&mut square);
                for (row, vector) in rows[..S::LANES.min(count - first)].iter_mut().zip(square) {
                    s.store(&mut row[at..], vector);
                }
            }
        }
    }

    /// Raises the first lines of scores. Each query's sum is that of its lanes in the result.
    #[inline(always)]
    fn exponentiate(self, scores: &mut [f32], positions: usize, highest: Line<S>) -> Line<S> {
        let s = self.0;
        let lines = Interleaved(s);
        let len = positions * Self::QUERIES;
        let scores = &mut scores[..len.next_multiple_of(WAYS * S::LANES)];
        for padding in scores[len..].chunks_exact_mut(S::LANES) {
            s.store(padding, s.splat(f32::NEG_INFINITY));
        }
        let mut totals = lines.splat(0.0);
        for step in scores.chunks_exact_mut(WAYS * S::LANES) {
            let read = inlined!(|way: usize| s.load(&step[way * S::LANES..][..S::LANES]));
            let powers = exp_bounded(lines, lines.sub([read(0), read(1), read(2), read(3)], highest));
            unroll!(way in 0..WAYS, at most 5 => s.store(&mut step[way * S::LANES..][..S::LANES], powers[way]));
            totals = lines.add(totals, powers);
        }
        totals
    }

    /// `output = input * matrix + kept * output`, and gives each query's highest result. The input has a line for each
    /// of the matrix's inputs, and the output one for each of its channels.
    #[inline(always)]
    fn multiply(self, matrix: Stored<'_>, input: &[f32], kept: Option<Line<S>>, output: &mut [f32]) -> Line<S> {
        let s = self.0;
        let channels = output.len() / Self::QUERIES;
        matrix.assert_has(channels, input.len() / Self::QUERIES);
        let start = matrix.bytes.as_ptr().cast::<f32>();
        let channel_step = matrix.channel_step();
        let input_step = matrix.input_step();
        let mut highest = [s.splat(f32::NEG_INFINITY); WIDTH];
        for (first, output) in (0..).step_by(ROWS).zip(output.chunks_mut(ROWS * Self::QUERIES)) {
            let rows: [_; ROWS] =
                std::array::from_fn(|row| start.wrapping_add((first + row).min(channels - 1) * channel_step));
            let mut sums = [[s.splat(0.0); WIDTH]; ROWS];
            for (index, line) in input.chunks_exact(Self::QUERIES).enumerate() {
                let mut factors = [s.splat(0.0); WIDTH];
                unroll!(vector in 0..WIDTH, at most 5 => factors[vector] = s.load(&line[vector * S::LANES..][..S::LANES]));
                unroll!(row in 0..ROWS => {
                    // SAFETY: a unit's matrices have floats, and the assertion above found this input of each channel.
                    let weight = s.splat(unsafe { *rows[row].add(index * input_step) });
                    unroll!(vector in 0..WIDTH, at most 5 => {
                        sums[row][vector] = s.mul_add(weight, factors[vector], sums[row][vector]);
                    });
                });
            }
            unroll!(row in 0..ROWS => if let Some(line) = output.get_mut(row * Self::QUERIES..(row + 1) * Self::QUERIES) {
                unroll!(vector in 0..WIDTH, at most 5 => {
                    let part = &mut line[vector * S::LANES..][..S::LANES];
                    let mut result = sums[row][vector];
                    if let Some(kept) = &kept {
                        result = s.mul_add(s.load(part), kept[vector], result);
                    }
                    s.store(part, result);
                    highest[vector] = s.max(highest[vector], result);
                });
            });
        }
        [highest[0], highest[1 % WIDTH], highest[2 % WIDTH], highest[3 % WIDTH]]
    }
}
