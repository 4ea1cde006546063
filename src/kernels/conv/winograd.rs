//! Float 3x3 convolution with fewer multiplications, by Winograd's minimal filtering (Lavin and Gray, 2015).
//!
//! The image is cut into *patches* of `SIZE - 2` outputs a side. Each patch's inputs and each filter are transformed to
//! `SIZE` by `SIZE` points, at each of which the convolution is one matrix product, and the results are transformed
//! back. A size of 4 takes 2.25 times fewer multiplications and a size of 6 four times, for as many more weights.

use super::{Buffers, Geometry, Parameters, SharedResidual};
use crate::error::Result;
use crate::kernels::Isa;
use crate::kernels::cache::{staggered_stride, whole_cache_lines};
use crate::kernels::dot::Family;
use crate::kernels::epilogue::{Activation, Epilogue, Finish, Residual, Table, Target};
use crate::kernels::gemm::{Input, Packed, Packer, PackerKind, Packing, PackingKey, Stored, WHOLE_TILES, WeightMatrix};
use crate::kernels::simd::{Simd, dispatch};
use crate::kernels::unroll::unroll;
use crate::kernels::walk::Walk;
use crate::tensor::cast_mut;
use crate::threads::{Disjoint, Pool, part};

/// The taps along each side of a filter.
const TAPS: usize = 3;
/// The two sizes. The larger saves more, on an image that is large enough.
const LARGE: usize = 6;
const SMALL: usize = 4;
/// With fewer patches than this, fetching the larger weights costs more than the multiplications that they save.
const FEWEST_PATCHES: usize = 32;
/// With fewer channels than this, the transforms do.
const FEWEST_CHANNELS: usize = 16;
/// Patches that hang over the image's edges waste points. Past this many for each pixel, too little is saved.
const MOST_POINTS_PER_PIXEL: usize = 6;
/// What a batch of patches may take once transformed, if that is more than whole tiles of the matrix kernels.
const BATCH_BYTES: usize = 448 << 10;

/// The outputs along each side of a patch.
const fn side(size: usize) -> usize {
    size - (TAPS - 1)
}

pub(crate) struct Winograd {
    geometry: Geometry,
    size: usize,
    /// Of the product at one point.
    packing: Packing,
    /// Leaves those products as they are.
    plain: Epilogue,
    /// The patches down and across an image.
    patches: [usize; 2],
    batches: usize,
    /// The floats that a patch takes at one point, before and after the product: whole vectors.
    widths: [usize; 2],
}

impl Winograd {
    /// `None` if the direct method suits the layer better.
    pub fn new(isa: Isa, geometry: Geometry, pool: &Pool) -> Result<Option<Self>> {
        let Geometry { batch, rows, columns, in_channels, out_channels, groups } = geometry;
        let is_three_by_three =
            [rows, columns].iter().all(|axis| axis.kernel == TAPS && axis.stride == 1 && axis.dilation == 1);
        if !is_three_by_three || groups != 1 || in_channels.min(out_channels) < FEWEST_CHANNELS {
            return Ok(None);
        }
        let patches = |size: usize| [rows.output, columns.output].map(|len| len.div_ceil(side(size)));
        let count = |size: usize| batch * patches(size)[0] * patches(size)[1];
        let most_points = geometry.out_pixels().saturating_mul(MOST_POINTS_PER_PIXEL);
        let pays =
            |&size: &usize| count(size) >= FEWEST_PATCHES && count(size).saturating_mul(size * size) <= most_points;
        let Some(size) = [LARGE, SMALL].into_iter().find(pays) else { return Ok(None) };

        let family = Family::float(isa);
        let widths = [in_channels, out_channels].map(|channels| channels.next_multiple_of(family.lanes()));
        let patches_in_cache = BATCH_BYTES / size_of::<f32>() / (size * size) / (widths[0] + widths[1]);
        let fewest_batches = (count(size) / patches_in_cache.max(WHOLE_TILES)).max(1);
        Ok(Some(Self {
            geometry,
            size,
            packing: Packing::new(family, out_channels, 1, 1, in_channels)?,
            plain: Epilogue::new(Finish::Float(Activation::NONE), out_channels)?,
            patches: patches(size),
            batches: fewest_batches.next_multiple_of(pool.threads()).min(count(size)),
            widths,
        }))
    }

    pub fn scratch_bytes(&self, pool: &Pool) -> usize {
        let [before, after] = self.point_steps();
        (before + after).saturating_mul(self.size * self.size * size_of::<f32>() * pool.threads())
    }

    pub fn run(&self, Parameters { weights, epilogue }: Parameters<'_>, buffers: Buffers<'_>, pool: &Pool) {
        let Buffers { input, residual, output, scratch, stop, .. } = buffers;
        let input: &[f32] = crate::tensor::cast(input);
        let output: &mut [f32] = cast_mut(output);
        let pixels = self.geometry.out_pixels();
        let points = self.size * self.size;
        let [before, after] = self.point_steps();
        assert!(input.len() == self.geometry.batch * self.geometry.image_len());
        assert!(output.len() == pixels * self.geometry.out_channels);
        assert!(weights.words.len() == points * self.point_bytes());
        assert!(epilogue.suits(false, false, self.geometry.out_channels));
        let output = Disjoint::new(output);
        let residual = SharedResidual::new(residual, pixels, size_of::<f32>());
        let isa = self.packing.family.isa();
        pool.run_with(self.batches, scratch, &|batch, scratch| {
            if stop.is_due() {
                return;
            }
            let patches = part(self.patch_count(), self.batches, batch);
            let (spread, products) =
                cast_mut::<f32>(scratch)[..points * (before + after)].split_at_mut(points * before);
            for (slot, patch) in patches.clone().enumerate() {
                let to = spread[slot * self.widths[0]..].as_mut_ptr();
                // SAFETY: the input's size is asserted above, and `point_steps` leaves a slot for each of a batch's
                // patches.
                dispatch!(isa, |s| unsafe {
                    if self.size == LARGE {
                        self.spread::<_, LARGE>(s, input, patch, to, before)
                    } else {
                        self.spread::<_, SMALL>(s, input, patch, to, before)
                    }
                });
            }
            for (point, weights) in weights.words.chunks_exact(self.point_bytes()).enumerate() {
                let input = Input::rows(spread[point * before..].as_ptr(), self.widths[0], patches.len());
                for panel in &self.packing.panels {
                    let start = products[point * after + panel.first_channel..].as_mut_ptr();
                    let target = Target {
                        pixels: Walk::flat(start.cast(), self.widths[1] * size_of::<f32>()),
                        first_channel: panel.first_channel,
                        channels: panel.vectors * self.packing.family.lanes(),
                        residual: Residual::NONE,
                    };
                    // SAFETY: the weights' size is asserted above. `point_steps` leaves a slot for each of a batch's
                    // patches on both sides, and `widths` makes each slot whole vectors.
                    unsafe { self.packing.multiply(weights, panel, input, &self.plain, target) };
                }
            }
            for (slot, patch) in patches.enumerate() {
                let from = (products[slot * self.widths[1]..].as_ptr(), after);
                let to = output.as_ptr();
                // SAFETY: the loop above wrote this slot at every point. The output's size is asserted above, and
                // `part` gives this patch to no other batch.
                dispatch!(isa, |s| unsafe {
                    if self.size == LARGE {
                        self.gather::<_, LARGE, { side(LARGE) }>(s, from, patch, epilogue, residual, to)
                    } else {
                        self.gather::<_, SMALL, { side(SMALL) }>(s, from, patch, epilogue, residual, to)
                    }
                });
            }
        });
    }

    fn patch_count(&self) -> usize {
        self.geometry.batch * self.patches[0] * self.patches[1]
    }

    fn point_bytes(&self) -> usize {
        whole_cache_lines(self.packing.packed_bytes())
    }

    /// The floats from one point to the next, before and after the product.
    fn point_steps(&self) -> [usize; 2] {
        self.widths.map(|width| staggered_stride(self.patch_count().div_ceil(self.batches) * width))
    }

    /// A patch's image, and its first output row and column.
    fn locate(&self, patch: usize) -> [usize; 3] {
        let line = patch / self.patches[1];
        let side = side(self.size);
        [line / self.patches[0], line % self.patches[0] * side, patch % self.patches[1] * side]
    }

    /// Transforms a patch's inputs, to `SIZE` squared points that are `step` apart.
    ///
    /// # Safety
    /// `input` has the size of the images, and each point has room for whole vectors of the input channels.
    #[inline(always)]
    unsafe fn spread<S: Simd, const SIZE: usize>(&self, s: S, input: &[f32], patch: usize, to: *mut f32, step: usize) {
        let Geometry { rows, columns, in_channels, .. } = self.geometry;
        let [image, top, left] = self.locate(patch);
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
                    // SAFETY: `Slide::source` gave a pixel on the images, whose size the caller guarantees.
                    values[x] = unsafe { s.read(input.as_ptr().add((line + place) * in_channels + channel), count) };
                });
                *row = input_transform(s, values);
            }
            #[allow(clippy::needless_range_loop)]
            for x in 0..SIZE {
                let mut column = [s.splat(0.0); SIZE];
                unroll!(y in 0..SIZE => column[y] = square[y][x]);
                let column = input_transform(s, column);
                // SAFETY: the caller guarantees whole vectors of the channels at each point.
                unroll!(y in 0..SIZE => unsafe { s.write(to.add((y * SIZE + x) * step + channel), S::LANES, column[y]) });
            }
        }
    }

    /// Transforms a patch's products, at points that are a step apart, to its `SIDE` squared outputs.
    ///
    /// # Safety
    /// Each point has whole vectors of the output channels. `output` has the size of the result, and no other thread
    /// writes this patch of it.
    #[inline(always)]
    unsafe fn gather<S: Simd, const SIZE: usize, const SIDE: usize>(
        &self,
        s: S,
        (from, step): (*const f32, usize),
        patch: usize,
        epilogue: &Epilogue,
        residual: SharedResidual<'_>,
        output: *mut f32,
    ) {
        let Geometry { rows, columns, out_channels, .. } = self.geometry;
        let [image, top, left] = self.locate(patch);
        let height = SIDE.min(rows.output - top);
        let width = SIDE.min(columns.output - left);
        let target = |y: usize, first_channel: usize, channels: usize| {
            let pixel = (image * rows.output + top + y) * columns.output + left;
            let pixels = Walk::flat(
                output.wrapping_add(pixel * out_channels + first_channel).cast(),
                out_channels * size_of::<f32>(),
            );
            Target { pixels, first_channel, channels, residual: residual.at(pixel) }
        };
        // SAFETY: the caller guarantees the points and the output, and the targets are cut to the image and its
        // channels. `Epilogue::new` pads the bias to whole vectors.
        unsafe {
            for channel in (0..out_channels).step_by(S::LANES) {
                let mut halfway = [[s.splat(0.0); SIDE]; SIZE];
                for (x, column) in halfway.iter_mut().enumerate() {
                    let mut values = [s.splat(0.0); SIZE];
                    unroll!(y in 0..SIZE => values[y] = s.read(from.add((y * SIZE + x) * step + channel), S::LANES));
                    *column = output_transform(s, values);
                }
                let bias = s.read(epilogue.table(Table::Start, channel), S::LANES);
                let count = (out_channels - channel).min(S::LANES);
                #[allow(clippy::needless_range_loop)]
                for y in 0..height {
                    let mut values = [bias; SIZE];
                    let mut sums = [[bias]; SIDE];
                    unroll!(x in 0..SIZE => values[x] = halfway[x][y]);
                    let row: [S::F; SIDE] = output_transform(s, values);
                    unroll!(x in 0..SIDE => sums[x][0] = s.add(row[x], bias));
                    epilogue.write_floats(s, sums, width, &mut target(y, channel, count));
                }
            }
            for y in (0..height).filter(|_| epilogue.has_second_pass()) {
                epilogue.second_pass(self.packing.family.isa(), target(y, 0, out_channels), width, &[]);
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
    if SIZE == SMALL {
        return resized([s.sub(d[0], d[2]), s.add(d[1], d[2]), s.sub(d[2], d[1]), s.sub(d[1], d[3])]);
    }
    let four = s.splat(4.0);
    let minus_four = s.splat(-4.0);
    let even = s.mul_add(d[2], minus_four, d[4]);
    let odd = s.mul_add(d[1], minus_four, d[3]);
    let far_even = s.sub(d[4], d[2]);
    let far_odd = s.sub(d[3], d[1]);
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
    let even = s.add(m[1], m[2]);
    let odd = s.sub(m[1], m[2]);
    if SIZE == SMALL {
        return resized([s.add(m[0], even), s.sub(odd, m[3])]);
    }
    let far_even = s.add(m[3], m[4]);
    let far_odd = s.sub(m[3], m[4]);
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
    let scale = s.splat(if size == SMALL { 0.5 } else { -1.0 / 6.0 });
    let ends = s.add(a, c);
    let plus = s.mul(s.add(ends, b), scale);
    let minus = s.mul(s.sub(ends, b), scale);
    if size == SMALL {
        return [a, plus, minus, c, c, c];
    }
    let even = s.mul_add(a, s.splat(1.0 / 24.0), s.mul(c, s.splat(1.0 / 6.0)));
    let odd = s.mul(b, s.splat(1.0 / 12.0));
    [s.mul(a, s.splat(0.25)), plus, minus, s.add(even, odd), s.sub(even, odd), c]
}

/// The weights of one tap.
struct Tap<'a> {
    filters: &'a dyn WeightMatrix,
    start: usize,
}

impl WeightMatrix for Tap<'_> {
    fn floats(&self, row: usize, start: usize, values: &mut [f32]) {
        self.filters.floats(row, self.start + start, values);
    }

    fn integers(&self, row: usize, start: usize, values: &mut [i16]) {
        self.filters.integers(row, self.start + start, values);
    }

    fn stored(&self) -> Option<Stored<'_>> {
        self.filters.stored().map(|filters| filters.skip_inputs(self.start))
    }
}

impl Packer for Winograd {
    fn key(&self) -> PackingKey {
        let mut key = self.packing.key_as(PackerKind::Winograd);
        key.push(self.size as u64);
        key
    }

    fn packed_bytes(&self) -> usize {
        self.point_bytes().saturating_mul(self.size * self.size)
    }

    /// Packs the nine taps as the first nine points, and transforms them in place.
    fn pack(&self, filters: &dyn WeightMatrix, packed: &mut Packed, pool: &Pool) {
        for (tap, words) in packed.words.chunks_exact_mut(self.point_bytes()).take(TAPS * TAPS).enumerate() {
            self.packing.pack_words(&Tap { filters, start: tap * self.geometry.in_channels }, words, &mut [], pool);
        }
        let size = self.size;
        let len = self.point_bytes() / size_of::<f32>();
        let lanes = self.packing.family.lanes();
        let tasks = pool.tasks_for(len * size * size);
        let words = Disjoint::new(packed.words.values_mut::<f32>());
        pool.run(tasks, &|task, _| {
            dispatch!(self.packing.family.isa(), |s| {
                // A run of each point at a time, because all the points fall in the same few cache sets.
                const RUN: usize = 8;
                let vectors = part(len / lanes, tasks, task);
                for first in vectors.clone().step_by(RUN) {
                    let count = RUN.min(vectors.end - first);
                    // SAFETY: `part` gives the tasks different vectors of each point, and each slice is dropped before
                    // the next is made.
                    let run = |point: usize| unsafe { words.slice(point * len + first * lanes, count * lanes) };
                    let mut rows = [[[s.splat(0.0); 6]; 3]; RUN];
                    for (index, rows) in rows[..count].iter_mut().enumerate() {
                        for (y, row) in rows.iter_mut().enumerate() {
                            let at = index * lanes;
                            let mut taps = [s.splat(0.0); 3];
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
