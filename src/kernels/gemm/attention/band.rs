//! Attention of a band of queries, one in each lane. The keys and the values are broadcast one by one, in any layout.
//!
//! The positions are taken a block at a time. Each query keeps its highest score so far, and what it has summed is
//! scaled down when that rises.

use std::ops::Range;

use super::Unit;
use crate::kernels::Isa;
use crate::kernels::cache::CAN_PREFETCH;
use crate::kernels::gemm::Stored;
use crate::kernels::interleave::{Interleaved, WAYS};
use crate::kernels::lanes::inlined;
use crate::kernels::simd::{MAX_LANES, Simd, dispatch};
use crate::kernels::unroll::unroll;
use crate::kernels::vector_math::{EXP_VANISHES, exp_of_share};

/// The most positions in a block, whose scores stay in the first-level cache.
const MOST_POSITIONS: usize = 96;
/// The most lines in a tile.
const MOST_ROWS: usize = 8;

/// With more positions than this, the keys and the values are too far from the cache to wait for.
const NEAR_POSITIONS: usize = 256;

/// The queries in a whole band, which fill a tile's registers in the way that needs the fewest loads.
pub(super) fn queries(isa: Isa) -> usize {
    let vectors = match isa.lanes() {
        _ if cfg!(target_arch = "aarch64") => 4,
        8 => 3,
        _ => 2,
    };
    vectors * isa.lanes()
}

/// The floats of working memory for each query of a band.
pub(super) fn scratch_lines(key_depth: usize, value_depth: usize) -> usize {
    key_depth + value_depth + MOST_ROWS + MOST_POSITIONS
}

/// Gives the lowest of the queries' highest scores. `result` gives the row to fill for each query. The scratch has
/// [`scratch_lines`].
pub(super) fn attend<'r>(
    isa: Isa,
    unit: &Unit<'_>,
    result: &dyn Fn(usize) -> &'r mut [f32],
    scratch: &mut [f32],
) -> f32 {
    dispatch!(isa, |s| attend_in_tiles(s, unit, result, scratch))
}

/// Chooses the tile that fills the registers, for as many vectors as the queries need.
#[inline(always)]
fn attend_in_tiles<'r, S: Simd>(
    s: S,
    unit: &Unit<'_>,
    result: &dyn Fn(usize) -> &'r mut [f32],
    scratch: &mut [f32],
) -> f32 {
    macro_rules! in_tiles {
        ($rows:literal x $vectors:literal) => {
            s.enter(
                #[inline(always)]
                || Band::<S, $vectors, $rows>(s).attend(unit, result, scratch),
            )
        };
    }
    let vectors = unit.count.div_ceil(S::LANES);
    if const { cfg!(target_arch = "aarch64") } {
        if vectors <= 2 { in_tiles!(8 x 2) } else { in_tiles!(5 x 4) }
    } else if vectors == 1 {
        in_tiles!(8 x 1)
    } else if const { S::LANES == 16 } {
        in_tiles!(8 x 2)
    } else if const { S::LANES == 8 } && vectors == 3 {
        in_tiles!(4 x 3)
    } else {
        in_tiles!(6 x 2)
    }
}

/// The arithmetic on *lines*, which have a number for each query in `WIDTH` vectors. A tile has `ROWS` lines.
#[derive(Clone, Copy)]
struct Band<S, const WIDTH: usize, const ROWS: usize>(S);

/// Some lines times a matrix.
struct Product<'a, S: Simd, const WIDTH: usize> {
    matrix: Stored<'a>,
    channels: usize,
    /// A line for each of the matrix's inputs.
    input: &'a [f32],
    /// What to multiply the output by, if the product is added to it.
    kept: Option<[S::F; WIDTH]>,
    /// If the channels are keys that are worth fetching ahead, their unit and the first one's position.
    fetched: Option<(&'a Unit<'a>, usize)>,
}

impl<S: Simd, const WIDTH: usize, const ROWS: usize> Band<S, WIDTH, ROWS> {
    const QUERIES: usize = WIDTH * S::LANES;
    /// Whole tiles, and whole steps of [`Self::exponentiate`].
    const POSITIONS: usize = MOST_POSITIONS - MOST_POSITIONS % (WAYS * ROWS);

    #[inline(always)]
    fn attend<'r>(self, unit: &Unit<'_>, result: &dyn Fn(usize) -> &'r mut [f32], scratch: &mut [f32]) -> f32 {
        let s = self.0;
        let shape = unit.shape;
        let (queries, scratch) = scratch.split_at_mut(shape.key_depth * Self::QUERIES);
        let (blended, scores) = scratch.split_at_mut(shape.value_depth.next_multiple_of(ROWS) * Self::QUERIES);
        self.put_in_lanes(unit.queries, shape.operands[0].stride, unit.count, shape.scale, queries);

        // Finite, so that a block whose scores are all minus infinity adds nothing.
        let mut highest = [s.splat(f32::MIN); WIDTH];
        let mut totals = [s.splat(0.0); WIDTH];
        for first in (0..unit.positions).step_by(Self::POSITIONS) {
            let positions = (unit.positions - first).min(Self::POSITIONS);
            let block = &mut scores[..positions * Self::QUERIES];
            let mut masks_share = None;
            if let Some(masks) = unit.masks.map(|masks| masks.skip(first))
                && !masks.is_clear(s, positions)
            {
                self.put_in_lanes(masks.values, masks.stride, masks.rows, 1.0, block);
                masks_share = Some([s.splat(1.0); WIDTH]);
            }
            let fetched = (unit.positions > NEAR_POSITIONS).then_some((unit, first));
            let keys = unit.keys.skip_channels(first);
            self.multiply(
                &Product { matrix: keys, channels: positions, input: queries, kept: masks_share, fetched },
                scores,
            );
            let block_highest = self.highest(&scores[..positions * Self::QUERIES]);
            // A mask such as -10000 does not hide for certain, but the scores now show it.
            if first > 0 && masks_share.is_some() && self.most_above(block_highest, highest) < EXP_VANISHES {
                continue;
            }

            let mut decay = highest;
            for vector in 0..WIDTH {
                let earlier = highest[vector];
                highest[vector] = s.max(earlier, block_highest[vector]);
                decay[vector] = exp_of_share(s, s.sub(earlier, highest[vector]));
                let total = self.exponentiate(scores, positions, vector, highest[vector]);
                totals[vector] = s.mul_add(totals[vector], decay[vector], total);
            }
            let powers = &scores[..positions * Self::QUERIES];
            let values = unit.values.skip_inputs(first);
            let kept = (first > 0).then_some(decay);
            self.multiply(
                &Product { matrix: values, channels: shape.value_depth, input: powers, kept, fetched: None },
                blended,
            );
        }

        for total in &mut totals {
            *total = s.div(s.splat(1.0), *total);
        }
        self.take_from_lanes(&blended[..shape.value_depth * Self::QUERIES], totals, unit.count, result);
        -self.most_above([s.splat(0.0); WIDTH], highest)
    }

    /// Each query's highest score. A tile has no registers to spare for it.
    #[inline(always)]
    fn highest(self, scores: &[f32]) -> [S::F; WIDTH] {
        let s = self.0;
        let mut highest = [s.splat(f32::NEG_INFINITY); WIDTH];
        for line in scores.chunks_exact(Self::QUERIES) {
            unroll!(vector in 0..WIDTH, at most 5 => {
                highest[vector] = s.max(highest[vector], s.load(&line[vector * S::LANES..][..S::LANES]));
            });
        }
        highest
    }

    /// The most by which one line lies above another.
    #[inline(always)]
    fn most_above(self, upper: [S::F; WIDTH], lower: [S::F; WIDTH]) -> f32 {
        let s = self.0;
        let mut most = s.sub(upper[0], lower[0]);
        unroll!(vector in 0..WIDTH, at most 5 => most = s.max(most, s.sub(upper[vector], lower[vector])));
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

    /// Raises one vector of each of the first lines of scores, and gives their sum.
    #[inline(always)]
    fn exponentiate(self, scores: &mut [f32], positions: usize, vector: usize, highest: S::F) -> S::F {
        let s = self.0;
        let lines = Interleaved(s);
        let at = vector.min(WIDTH - 1) * S::LANES;
        let scores = &mut scores[..positions.next_multiple_of(WAYS) * Self::QUERIES];
        for padding in scores[positions * Self::QUERIES..].chunks_exact_mut(Self::QUERIES) {
            s.store(&mut padding[at..][..S::LANES], s.splat(f32::NEG_INFINITY));
        }
        let mut total = s.splat(0.0);
        for step in scores.chunks_exact_mut(WAYS * Self::QUERIES) {
            let read = inlined!(|way: usize| s.sub(s.load(&step[way * Self::QUERIES + at..][..S::LANES]), highest));
            let powers = exp_of_share(lines, [read(0), read(1), read(2), read(3)]);
            unroll!(way in 0..WAYS, at most 5 => s.store(&mut step[way * Self::QUERIES + at..][..S::LANES], powers[way]));
            total = s.add(total, s.add(s.add(powers[0], powers[1]), s.add(powers[2], powers[3])));
        }
        total
    }

    /// The output has a line for each channel, and room for whole tiles.
    #[inline(always)]
    fn multiply(self, product: &Product<'_, S, WIDTH>, output: &mut [f32]) {
        // A tile needs every register, and so a function of its own.
        self.0.enter(
            #[inline(always)]
            || self.tiles(product, output),
        );
    }

    #[inline(always)]
    fn tiles(self, product: &Product<'_, S, WIDTH>, output: &mut [f32]) {
        let s = self.0;
        let &Product { matrix, channels, input, .. } = product;
        assert!(!input.is_empty() && input.len().is_multiple_of(Self::QUERIES));
        matrix.assert_has(channels, input.len() / Self::QUERIES);
        let start = matrix.bytes.as_ptr().cast::<f32>();
        let channel_step = matrix.channel_step();
        let input_step = matrix.input_step();
        let output = &mut output[..channels.next_multiple_of(ROWS) * Self::QUERIES];
        for (first, output) in (0..).step_by(ROWS).zip(output.chunks_exact_mut(ROWS * Self::QUERIES)) {
            if CAN_PREFETCH && let Some((unit, position)) = product.fetched {
                unit.prefetch::<ROWS>(position + first + 2 * ROWS, position + first);
            }
            let rows: [_; ROWS] =
                std::array::from_fn(|row| start.wrapping_add((first + row).min(channels - 1) * channel_step));
            let mut sums = [[s.splat(0.0); WIDTH]; ROWS];
            let Range { start: mut line, end } = input.as_ptr_range();
            let mut at = 0;
            // SAFETY: the assertions above found whole lines, at least one, and an input of each channel for each. A
            // unit's matrices have floats.
            unsafe {
                loop {
                    let mut factors = [s.splat(0.0); WIDTH];
                    unroll!(vector in 0..WIDTH, at most 5 => factors[vector] = s.read(line.add(vector * S::LANES), S::LANES));
                    unroll!(row in 0..ROWS => {
                        let weight = s.splat(*rows[row].add(at));
                        unroll!(vector in 0..WIDTH, at most 5 => {
                            sums[row][vector] = s.mul_add(weight, factors[vector], sums[row][vector]);
                        });
                        // The compiler would otherwise begin the next row early, and run out of registers.
                        unroll!(vector in 0..WIDTH, at most 5 => sums[row][vector] = s.in_order(sums[row][vector]));
                    });
                    at += input_step;
                    line = line.add(Self::QUERIES);
                    if line == end {
                        break;
                    }
                }
            }
            let place = inlined!(|row: usize, vector: usize| row * Self::QUERIES + vector * S::LANES);
            if let Some(kept) = std::hint::black_box(product).kept {
                unroll!(vector in 0..WIDTH, at most 5 => unroll!(row in 0..ROWS => {
                    let earlier = s.load(&output[place(row, vector)..][..S::LANES]);
                    sums[row][vector] = s.mul_add(earlier, kept[vector], sums[row][vector]);
                }));
            }
            unroll!(row in 0..ROWS => unroll!(vector in 0..WIDTH, at most 5 => {
                s.store(&mut output[place(row, vector)..][..S::LANES], sums[row][vector]);
            }));
        }
    }
}
