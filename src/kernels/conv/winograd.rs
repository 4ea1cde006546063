//! Float 3x3 convolution with fewer multiplications, by Winograd's minimal filtering (Lavin and Gray, 2015).
//!
//! The image is cut into tiles of `SIZE - 2` outputs a side. Each tile's inputs and each filter are transformed to
//! `SIZE` by `SIZE` points, at each of which the convolution is one matrix product, and the results are transformed
//! back. A size of 4 takes 2.25 times fewer multiplications and a size of 6 four times, for as many more weights.

use super::{Addend, Buffers, Geometry, Parameters, lines};
use crate::error::Result;
use crate::kernels::Isa;
use crate::kernels::dot::{Family, Float, Narrow, Word, unroll};
use crate::kernels::epilogue::{Activation, Epilogue, Finish, Residual, Table, Target};
use crate::kernels::gemm::{Input, Layout, Packed, Packer, WeightSource};
use crate::kernels::simd::{Simd, dispatch};
use crate::kernels::walk::Walk;
use crate::tensor::cast_mut;
use crate::threads::{Disjoint, Pool, part};

/// With fewer tiles than this, fetching the larger weights costs more than the multiplications that they save.
const FEWEST_TILES: usize = 32;
/// With fewer channels than this, the transforms do.
const FEWEST_CHANNELS: usize = 16;
/// What a batch of tiles may take once transformed, if that is more than whole tiles of the matrix kernels.
const BATCH_BYTES: usize = 448 << 10;

pub(crate) struct Winograd {
    geometry: Geometry,
    size: usize,
    layout: Layout,
    plain: Epilogue,
    /// The tiles down and across an image.
    tiles: [usize; 2],
    batches: usize,
    /// The floats that a tile takes at one point, before and after the product: whole vectors.
    widths: [usize; 2],
}

impl Winograd {
    /// `None` if the direct method suits the layer better.
    pub fn new(isa: Isa, geometry: Geometry, pool: &Pool) -> Result<Option<Self>> {
        let family = Family::float(isa);
        let Geometry { batch, rows, columns, in_channels, out_channels, groups } = geometry;
        let is_three_by_three =
            [rows, columns].iter().all(|axis| (axis.kernel, axis.stride, axis.dilation) == (3, 1, 1));
        let applies = is_three_by_three && groups == 1 && in_channels.min(out_channels) >= FEWEST_CHANNELS;
        let tiles = |size: usize| [rows.output, columns.output].map(|len| len.div_ceil(size - 2));
        let pays = |&size: &usize| {
            let count = batch * tiles(size)[0] * tiles(size)[1];
            applies
                && count >= FEWEST_TILES
                && count.saturating_mul(size * size) <= geometry.out_pixels().saturating_mul(6)
        };
        let Some(size) = [6, 4].into_iter().find(pays) else { return Ok(None) };
        let (tiles, widths) =
            (tiles(size), [in_channels, out_channels].map(|channels| channels.next_multiple_of(family.lanes())));
        let fitting = BATCH_BYTES / size_of::<f32>() / (size * size) / (widths[0] + widths[1]);
        let count = batch * tiles[0] * tiles[1];
        let batches = (count / fitting.max(Layout::WHOLE_TILES)).max(1).next_multiple_of(pool.threads()).min(count);
        let (layout, plain) = (
            Layout::new(family, out_channels, 1, 1, in_channels)?,
            Epilogue::new(Finish::Float(Activation::NONE), out_channels)?,
        );
        Ok(Some(Self { geometry, size, layout, plain, tiles, batches, widths }))
    }

    pub fn scratch_bytes(&self, pool: &Pool) -> usize {
        let [before, after] = self.point_steps();
        (before + after).saturating_mul(self.size * self.size * size_of::<f32>() * pool.threads())
    }

    pub fn run(&self, Parameters { weights, epilogue }: Parameters<'_>, buffers: Buffers<'_>, pool: &Pool) {
        let Buffers { input, residual, output, scratch, stop, .. } = buffers;
        let (input, output): (&[f32], &mut [f32]) = (crate::tensor::cast(input), cast_mut(output));
        let (pixels, points, [before, after]) = (self.geometry.out_pixels(), self.size * self.size, self.point_steps());
        assert!(
            input.len() == self.geometry.batch * self.geometry.image_len()
                && output.len() == pixels * self.geometry.out_channels
        );
        assert!(weights.words.len() == points * self.point_bytes());
        assert!(epilogue.suits(Word::Float, self.geometry.out_channels));
        let (output, residual, isa) = (Disjoint::new(output), Addend::new(residual, pixels), self.layout.family.isa());
        pool.run_with(self.batches, scratch, &|batch, scratch| {
            if stop.is_due() {
                return;
            }
            let tiles = part(self.tile_count(), self.batches, batch);
            let (spread, products) =
                cast_mut::<f32>(scratch)[..points * (before + after)].split_at_mut(points * before);
            for (slot, tile) in tiles.clone().enumerate() {
                let to = spread[slot * self.widths[0]..].as_mut_ptr();
                // SAFETY: the scratch has a slot for each tile at each point.
                dispatch!(isa, |s| unsafe {
                    if self.size == 6 {
                        self.spread::<_, 6>(s, input, tile, to, before)
                    } else {
                        self.spread::<_, 4>(s, input, tile, to, before)
                    }
                });
            }
            for (point, weights) in weights.words.chunks_exact(self.point_bytes()).enumerate() {
                let input = Input::rows(spread[point * before..].as_ptr(), self.widths[0], tiles.len());
                for panel in &self.layout.panels {
                    let start = products[point * after + panel.first_channel..].as_mut_ptr();
                    let target = Target {
                        pixels: Walk::flat(start.cast(), self.widths[1] * size_of::<f32>()),
                        first_channel: panel.first_channel,
                        channels: panel.vectors * self.layout.family.lanes(),
                        residual: Residual::NONE,
                    };
                    // SAFETY: as above, and a slot holds whole vectors.
                    unsafe { self.layout.multiply(weights, panel, input, &self.plain, target) };
                }
            }
            for (slot, tile) in tiles.enumerate() {
                let (from, to) = ((products[slot * self.widths[1]..].as_ptr(), after), output.as_ptr());
                // SAFETY: as above; the output's size is checked, and no other batch has this tile.
                dispatch!(isa, |s| unsafe {
                    if self.size == 6 {
                        self.gather::<_, 6, 4>(s, from, tile, epilogue, residual, to)
                    } else {
                        self.gather::<_, 4, 2>(s, from, tile, epilogue, residual, to)
                    }
                });
            }
        });
    }

    fn tile_count(&self) -> usize {
        self.geometry.batch * self.tiles[0] * self.tiles[1]
    }

    fn point_bytes(&self) -> usize {
        lines(self.layout.packed_bytes())
    }

    /// The floats from one point to the next: an odd number of cache lines, so that the points fall in different sets.
    fn point_steps(&self) -> [usize; 2] {
        self.widths.map(|width| ((self.tile_count().div_ceil(self.batches) * width).div_ceil(16) | 1) * 16)
    }

    /// A tile's image, and its first output row and column.
    fn locate(&self, tile: usize) -> [usize; 3] {
        let (line, side) = (tile / self.tiles[1], self.size - 2);
        [line / self.tiles[0], line % self.tiles[0] * side, tile % self.tiles[1] * side]
    }

    /// Transforms a tile's inputs, to `SIZE` squared points that are `step` apart.
    #[inline(always)]
    unsafe fn spread<S: Simd, const SIZE: usize>(&self, s: S, input: &[f32], tile: usize, to: *mut f32, step: usize) {
        let Geometry { rows, columns, in_channels, .. } = self.geometry;
        let [image, top, left] = self.locate(tile);
        let lines: [Option<usize>; SIZE] =
            std::array::from_fn(|y| Some((image * rows.input + rows.source(top, y)?) * columns.input));
        let places: [Option<usize>; SIZE] = std::array::from_fn(|x| columns.source(left, x));
        for channel in (0..in_channels).step_by(S::LANES) {
            let count = (in_channels - channel).min(S::LANES);
            let mut square = [[s.splat(0.0); SIZE]; SIZE];
            for (row, line) in square.iter_mut().zip(lines) {
                let Some(line) = line else { continue };
                let mut values = [s.splat(0.0); SIZE];
                unroll!(x in 0..SIZE => if let Some(place) = places[x] {
                    // SAFETY: the pixel is on the image, whose size `run` checked.
                    values[x] = unsafe { s.read(input.as_ptr().add((line + place) * in_channels + channel), count) };
                });
                *row = input_transform(s, values);
            }
            #[allow(clippy::needless_range_loop)]
            for x in 0..SIZE {
                let mut column = [s.splat(0.0); SIZE];
                unroll!(y in 0..SIZE => column[y] = square[y][x]);
                let column = input_transform(s, column);
                // SAFETY: by the caller's word.
                unroll!(y in 0..SIZE => unsafe { s.write(to.add((y * SIZE + x) * step + channel), S::LANES, column[y]) });
            }
        }
    }

    /// Transforms a tile's products, at points that are a step apart, to its `SIDE` squared outputs.
    #[inline(always)]
    unsafe fn gather<S: Narrow, const SIZE: usize, const SIDE: usize>(
        &self,
        s: S,
        (from, step): (*const f32, usize),
        tile: usize,
        epilogue: &Epilogue,
        residual: Addend<'_>,
        output: *mut f32,
    ) {
        let Geometry { rows, columns, out_channels, .. } = self.geometry;
        let [image, top, left] = self.locate(tile);
        let (height, width) = (SIDE.min(rows.output - top), SIDE.min(columns.output - left));
        let target = |y: usize, first_channel: usize, channels: usize| {
            let pixel = (image * rows.output + top + y) * columns.output + left;
            let pixels = Walk::flat(
                output.wrapping_add(pixel * out_channels + first_channel).cast(),
                out_channels * size_of::<f32>(),
            );
            Target { pixels, first_channel, channels, residual: residual.at(pixel) }
        };
        // SAFETY: by the caller's word, and `s` proves the instructions.
        unsafe {
            for channel in (0..out_channels).step_by(S::LANES) {
                let mut halfway = [[s.splat(0.0); SIDE]; SIZE];
                for (x, column) in halfway.iter_mut().enumerate() {
                    let mut values = [s.splat(0.0); SIZE];
                    unroll!(y in 0..SIZE => values[y] = s.read(from.add((y * SIZE + x) * step + channel), S::LANES));
                    *column = output_transform(s, values);
                }
                let (bias, count) =
                    (s.read(epilogue.table(Table::Start, channel), S::LANES), (out_channels - channel).min(S::LANES));
                #[allow(clippy::needless_range_loop)]
                for y in 0..height {
                    let (mut values, mut sums) = ([bias; SIZE], [[bias]; SIDE]);
                    unroll!(x in 0..SIZE => values[x] = halfway[x][y]);
                    let row: [S::F; SIDE] = output_transform(s, values);
                    unroll!(x in 0..SIDE => sums[x][0] = s.add(row[x], bias));
                    epilogue.write_tile::<Float<S>, SIDE, 1>(sums, width, &mut target(y, channel, count));
                }
            }
            for y in (0..height).filter(|_| epilogue.has_second_pass()) {
                epilogue.second_pass(self.layout.family.isa(), target(y, 0, out_channels), width, &[]);
            }
        }
    }
}

/// Lets a branch on a generic size give an array of that size.
#[inline(always)]
fn resized<T: Copy, const FROM: usize, const TO: usize>(values: [T; FROM]) -> [T; TO] {
    let mut result = [values[0]; TO];
    unroll!(index in 0..TO => result[index] = values[index % FROM]);
    result
}

// The three transforms along one axis evaluate at 0, 1, -1, then for a size of 6 at 2 and -2, and at infinity.

#[inline(always)]
fn input_transform<S: Simd, const SIZE: usize>(s: S, values: [S::F; SIZE]) -> [S::F; SIZE] {
    let d = &values[..];
    if SIZE == 4 {
        return resized([s.sub(d[0], d[2]), s.add(d[1], d[2]), s.sub(d[2], d[1]), s.sub(d[1], d[3])]);
    }
    let (four, minus_four) = (s.splat(4.0), s.splat(-4.0));
    let (even, odd) = (s.mul_add(d[2], minus_four, d[4]), s.mul_add(d[1], minus_four, d[3]));
    let (far_even, far_odd) = (s.sub(d[4], d[2]), s.sub(d[3], d[1]));
    resized([
        s.mul_add(s.sub(d[0], d[2]), four, far_even),
        s.add(even, odd),
        s.sub(even, odd),
        s.mul_add(far_odd, s.splat(2.0), far_even),
        s.mul_add(far_odd, s.splat(-2.0), far_even),
        s.mul_add(far_odd, minus_four, s.sub(d[5], d[3])),
    ])
}

#[inline(always)]
fn output_transform<S: Simd, const SIZE: usize, const SIDE: usize>(s: S, points: [S::F; SIZE]) -> [S::F; SIDE] {
    let m = &points[..];
    let (even, odd) = (s.add(m[1], m[2]), s.sub(m[1], m[2]));
    if SIZE == 4 {
        return resized([s.add(m[0], even), s.sub(odd, m[3])]);
    }
    let (far_even, far_odd) = (s.add(m[3], m[4]), s.sub(m[3], m[4]));
    resized([
        s.add(s.add(m[0], even), far_even),
        s.mul_add(far_odd, s.splat(2.0), odd),
        s.mul_add(far_even, s.splat(4.0), even),
        s.mul_add(far_odd, s.splat(8.0), s.add(odd, m[5])),
    ])
}

/// The first `size` are the points.
#[inline(always)]
fn filter_transform<S: Simd>(s: S, size: usize, [a, b, c]: [S::F; 3]) -> [S::F; 6] {
    let (scale, ends) = (s.splat(if size == 4 { 0.5 } else { -1.0 / 6.0 }), s.add(a, c));
    let (plus, minus) = (s.mul(s.add(ends, b), scale), s.mul(s.sub(ends, b), scale));
    if size == 4 {
        return [a, plus, minus, c, c, c];
    }
    let (even, odd) = (s.mul_add(a, s.splat(1.0 / 24.0), s.mul(c, s.splat(1.0 / 6.0))), s.mul(b, s.splat(1.0 / 12.0)));
    [s.mul(a, s.splat(0.25)), plus, minus, s.add(even, odd), s.sub(even, odd), c]
}

/// The weights of one tap.
struct Tap<'a> {
    filters: &'a dyn WeightSource,
    start: usize,
}

impl WeightSource for Tap<'_> {
    fn floats(&self, row: usize, start: usize, values: &mut [f32]) {
        self.filters.floats(row, self.start + start, values);
    }

    fn integers(&self, row: usize, start: usize, values: &mut [i16]) {
        self.filters.integers(row, self.start + start, values);
    }
}

impl Packer for Winograd {
    fn key(&self) -> [usize; 8] {
        let mut key = self.layout.key();
        // A float layout has no zero point.
        key[6] = self.size;
        key
    }

    fn sizes(&self) -> (usize, usize) {
        (self.point_bytes().saturating_mul(self.size * self.size), 0)
    }

    /// Packs the nine taps as the first nine points, and transforms them in place.
    fn pack(&self, filters: &dyn WeightSource, packed: &mut Packed, pool: &Pool) {
        for (tap, words) in packed.words.chunks_exact_mut(self.point_bytes()).take(9).enumerate() {
            self.layout.pack_words(&Tap { filters, start: tap * self.geometry.in_channels }, words, &mut [], pool);
        }
        let (size, len, lanes) = (self.size, self.point_bytes() / size_of::<f32>(), self.layout.family.lanes());
        let (tasks, words) = (pool.tasks_for(len * size * size), Disjoint::new(packed.words.values_mut::<f32>()));
        pool.run(tasks, &|task, _| {
            dispatch!(self.layout.family.isa(), |s| {
                // A run of each point at a time, because all the points fall in the same few cache sets.
                const RUN: usize = 8;
                let vectors = part(len / lanes, tasks, task);
                for first in vectors.clone().step_by(RUN) {
                    let count = RUN.min(vectors.end - first);
                    // SAFETY: the tasks have different vectors of each point, and hold one run at a time.
                    let run = |point: usize| unsafe { words.slice(point * len + first * lanes, count * lanes) };
                    let mut rows = [[[s.splat(0.0); 6]; 3]; RUN];
                    for (index, rows) in rows[..count].iter_mut().enumerate() {
                        for (y, row) in rows.iter_mut().enumerate() {
                            let (at, mut taps) = (index * lanes, [s.splat(0.0); 3]);
                            unroll!(x in 0..3 => taps[x] = s.load(&run(y * 3 + x)[at..][..lanes]));
                            *row = filter_transform(s, size, taps);
                        }
                    }
                    for x in 0..size {
                        for (index, rows) in rows[..count].iter().enumerate() {
                            let column = filter_transform(s, size, [rows[0][x], rows[1][x], rows[2][x]]);
                            unroll!(y in 0..6 => if y < size {
                                s.store(&mut run(y * size + x)[index * lanes..][..lanes], column[y]);
                            });
                        }
                    }
                }
            });
        });
    }
}
