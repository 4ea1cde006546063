//! 3x3 convolution with fewer multiplications, by Winograd's minimal filtering (Lavin and Gray, 2015).
//!
//! The image is cut into *patches* of `SIZE - 2` outputs a side. Each patch's inputs and each filter are transformed to
//! `SIZE` by `SIZE` points, at each of which the convolution is one matrix product, and the results are transformed
//! back. A size of 4 takes 2.25 times fewer multiplications and a size of 6 four times, for as many more weights.

mod floats;
#[cfg(target_arch = "x86_64")]
mod integers;
mod line;
mod pack;

pub(crate) use line::LineWinograd;

use super::{Buffers, Geometry, Parameters, SharedResidual};
use crate::error::Result;
use crate::kernels::Isa;
use crate::kernels::cache::{staggered_stride, whole_cache_lines};
use crate::kernels::dot::{Family, WORD};
use crate::kernels::epilogue::{Activation, Epilogue, Finish, Residual, Table, Target};
use crate::kernels::gemm::{Input, Packing, Panels, WHOLE_TILES};
use crate::kernels::simd::Simd;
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

type Vector<N> = <<N as Numbers>::Simd as Simd>::F;

/// The arithmetic of the transforms. Each works along one axis. They evaluate at 0, 1 and -1, then for a size of 6 at 2
/// and -2, and at infinity.
trait Numbers: Copy {
    type Simd: Simd;
    /// The input channels in a vector.
    const INPUT_LANES: usize;
    /// The size of an element of the input.
    const ELEMENT_SIZE: usize;

    fn simd(self) -> Self::Simd;

    /// What lies outside the image.
    fn padding(self) -> Vector<Self>;

    /// # Safety
    /// `count` is at most [`Self::INPUT_LANES`], and that many elements are readable.
    unsafe fn read(self, from: *const u8, count: usize) -> Vector<Self>;

    fn input_transform<const SIZE: usize>(self, values: [Vector<Self>; SIZE]) -> [Vector<Self>; SIZE];

    fn output_transform<const SIZE: usize, const SIDE: usize>(
        self,
        points: [Vector<Self>; SIZE],
    ) -> [Vector<Self>; SIDE];

    /// The first `size` are the points.
    fn filter_transform(self, size: usize, taps: [Vector<Self>; TAPS]) -> [Vector<Self>; LARGE];

    /// Adds the channels' `start` to a row of a patch, and hands its first `pixels` to the epilogue.
    ///
    /// # Safety
    /// `target` is valid for `pixels`.
    unsafe fn write<const SIDE: usize>(
        self,
        row: [Vector<Self>; SIDE],
        start: Vector<Self>,
        epilogue: &Epilogue,
        pixels: usize,
        target: &mut Target,
    );
}

/// `with_numbers!(winograd, |numbers| kernel)` runs a kernel with the layer's [`Numbers`].
macro_rules! with_numbers {
    ($winograd:expr, |$numbers:ident| $body:expr) => {
        match $winograd {
            #[cfg(target_arch = "x86_64")]
            &Winograd { integers: Some($numbers), .. } => $numbers.simd().enter(
                #[inline(always)]
                || $body,
            ),
            winograd => $crate::kernels::simd::dispatch!(winograd.packing.family.isa(), |s| {
                let $numbers = $crate::kernels::conv::winograd::floats::Floats(s);
                $body
            }),
        }
    };
}
use with_numbers;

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
    /// The words that a patch takes at one point, before and after the product: whole vectors.
    widths: [usize; 2],
    /// Absent for floats.
    #[cfg(target_arch = "x86_64")]
    integers: Option<integers::Integers>,
}

impl Winograd {
    /// `None` if the direct method suits the layer better.
    pub fn for_floats(isa: Isa, geometry: Geometry, pool: &Pool) -> Result<Option<Self>> {
        Self::new(Family::float(isa), geometry, &|_| true, pool)
    }

    /// The same for a layer of bytes, on the kernels of [`Family::integer`].
    #[cfg(target_arch = "x86_64")]
    pub fn for_bytes(
        isa: Isa,
        geometry: Geometry,
        input: super::ByteInput,
        has_weight_zero_point: bool,
        pool: &Pool,
    ) -> Result<Option<Self>> {
        let family = Family::integer(isa);
        let Some(avx2) = crate::kernels::simd::Avx2::new(isa).filter(|_| family.has_avx2_pairs()) else {
            return Ok(None);
        };
        let is_exact = |size| integers::is_exact(size, geometry.in_channels, has_weight_zero_point);
        let winograd = Self::new(family, geometry, &is_exact, pool)?;
        Ok(winograd.map(|winograd| Self { integers: Some(integers::Integers(avx2, input)), ..winograd }))
    }

    fn new(
        family: Family,
        geometry: Geometry,
        allows_size: &dyn Fn(usize) -> bool,
        pool: &Pool,
    ) -> Result<Option<Self>> {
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
        let Some(size) = [LARGE, SMALL].into_iter().filter(|&size| allows_size(size)).find(pays) else {
            return Ok(None);
        };

        let in_words = in_channels.div_ceil(family.word().depth());
        let widths = [in_words, out_channels].map(|words| words.next_multiple_of(family.lanes()));
        let patches_in_cache = BATCH_BYTES / WORD / (size * size) / (widths[0] + widths[1]);
        let fewest_batches = (count(size) / patches_in_cache.max(WHOLE_TILES)).max(1);
        Ok(Some(Self {
            geometry,
            size,
            packing: Packing::new(family, out_channels, 1, 1, in_channels)?,
            plain: Epilogue::new(Finish::Float(Activation::NONE), out_channels)?,
            patches: patches(size),
            batches: fewest_batches.next_multiple_of(pool.threads()).min(count(size)),
            widths,
            #[cfg(target_arch = "x86_64")]
            integers: None,
        }))
    }

    pub fn family(&self) -> Family {
        self.packing.family
    }

    pub fn scratch_bytes(&self, pool: &Pool) -> usize {
        let [before, after] = self.point_steps();
        (before + after).saturating_mul(self.size * self.size * WORD * pool.threads())
    }

    pub fn run(&self, Parameters { weights, epilogue }: Parameters<'_>, buffers: Buffers<'_>, pool: &Pool) {
        let Buffers { input, residual, output, scratch, stop, .. } = buffers;
        let family = self.packing.family;
        let result_size = epilogue.element_size();
        let pixels = self.geometry.out_pixels();
        let points = self.size * self.size;
        let [before, after] = self.point_steps();
        assert!(input.len() == self.geometry.batch * self.geometry.image_len() * family.element_size());
        assert!(output.len() == pixels * self.geometry.out_channels * result_size);
        assert!(weights.words.len() == points * self.point_bytes());
        assert!(epilogue.suits(family.word().is_integer(), false, self.geometry.out_channels));
        let output = Disjoint::new(output);
        let residual = SharedResidual::new(residual, pixels, result_size);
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
                with_numbers!(self, |numbers| unsafe {
                    if self.size == LARGE {
                        self.spread::<_, LARGE>(numbers, input, patch, to, before)
                    } else {
                        self.spread::<_, SMALL>(numbers, input, patch, to, before)
                    }
                });
            }
            for (point, weights) in weights.words.chunks_exact(self.point_bytes()).enumerate() {
                let input = Input::rows(spread[point * before..].as_ptr(), self.widths[0], patches.len());
                for panel in &self.packing.panels {
                    let start = products[point * after + panel.first_channel..].as_mut_ptr();
                    let target = Target {
                        pixels: Walk::flat(start.cast(), self.widths[1] * WORD),
                        first_channel: panel.first_channel,
                        channels: panel.vectors * self.packing.family.lanes(),
                        residual: Residual::NONE,
                    };
                    // SAFETY: the weights' size is asserted above. `point_steps` leaves a slot for each of a batch's
                    // patches on both sides, and `widths` makes each slot whole vectors.
                    unsafe { self.packing.multiply(Panels::new(weights), panel, input, &self.plain, target) };
                }
            }
            for (slot, patch) in patches.enumerate() {
                let from = (products[slot * self.widths[1]..].as_ptr(), after);
                let to = output.as_ptr();
                // SAFETY: the loop above wrote this slot at every point. The output's size is asserted above, and
                // `part` gives this patch to no other batch.
                with_numbers!(self, |numbers| unsafe {
                    if self.size == LARGE {
                        self.gather::<_, LARGE, { side(LARGE) }>(numbers, from, patch, epilogue, residual, to)
                    } else {
                        self.gather::<_, SMALL, { side(SMALL) }>(numbers, from, patch, epilogue, residual, to)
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

    /// The words from one point to the next, before and after the product.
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
    unsafe fn spread<N: Numbers, const SIZE: usize>(
        &self,
        numbers: N,
        input: &[u8],
        patch: usize,
        to: *mut f32,
        step: usize,
    ) {
        let s = numbers.simd();
        let lanes = N::Simd::LANES;
        let Geometry { rows, columns, in_channels, .. } = self.geometry;
        let [image, top, left] = self.locate(patch);
        let lines: [Option<usize>; SIZE] =
            std::array::from_fn(|y| Some((image * rows.input + rows.source(top, y)?) * columns.input));
        let places: [Option<usize>; SIZE] = std::array::from_fn(|x| columns.source(left, x));
        let padding_row = numbers.input_transform([numbers.padding(); SIZE]);
        for channel in (0..in_channels).step_by(N::INPUT_LANES) {
            let count = (in_channels - channel).min(N::INPUT_LANES);
            let word = channel / (N::INPUT_LANES / lanes);
            let mut square = [padding_row; SIZE];
            for (row, line) in square.iter_mut().zip(lines) {
                let Some(line) = line else { continue };
                let mut values = [numbers.padding(); SIZE];
                unroll!(x in 0..SIZE => if let Some(place) = places[x] {
                    let element = (line + place) * in_channels + channel;
                    // SAFETY: `Slide::source` gave a pixel on the images, whose size the caller guarantees.
                    values[x] = unsafe { numbers.read(input.as_ptr().add(element * N::ELEMENT_SIZE), count) };
                });
                *row = numbers.input_transform(values);
            }
            #[allow(clippy::needless_range_loop)]
            for x in 0..SIZE {
                let mut column = [s.splat(0.0); SIZE];
                unroll!(y in 0..SIZE => column[y] = square[y][x]);
                let column = numbers.input_transform(column);
                // SAFETY: the caller guarantees whole vectors of the channels at each point.
                unroll!(y in 0..SIZE => unsafe { s.write(to.add((y * SIZE + x) * step + word), lanes, column[y]) });
            }
        }
    }

    /// Transforms a patch's products, at points that are a step apart, to its `SIDE` squared outputs.
    ///
    /// # Safety
    /// Each point has whole vectors of the output channels. `output` has the size of the result, and no other thread
    /// writes this patch of it.
    #[inline(always)]
    unsafe fn gather<N: Numbers, const SIZE: usize, const SIDE: usize>(
        &self,
        numbers: N,
        (from, step): (*const f32, usize),
        patch: usize,
        epilogue: &Epilogue,
        residual: SharedResidual<'_>,
        output: *mut u8,
    ) {
        let s = numbers.simd();
        let lanes = N::Simd::LANES;
        let result_size = epilogue.element_size();
        let Geometry { rows, columns, out_channels, .. } = self.geometry;
        let [image, top, left] = self.locate(patch);
        let height = SIDE.min(rows.output - top);
        let width = SIDE.min(columns.output - left);
        let target = |y: usize, first_channel: usize, channels: usize| {
            let pixel = (image * rows.output + top + y) * columns.output + left;
            let pixels = Walk::flat(
                output.wrapping_add((pixel * out_channels + first_channel) * result_size),
                out_channels * result_size,
            );
            Target { pixels, first_channel, channels, residual: residual.at(pixel) }
        };
        // SAFETY: the caller guarantees the points and the output, and the targets are cut to the image and its
        // channels. `Epilogue::new` pads its tables to whole vectors.
        unsafe {
            for channel in (0..out_channels).step_by(lanes) {
                let mut halfway = [[s.splat(0.0); SIDE]; SIZE];
                for (x, column) in halfway.iter_mut().enumerate() {
                    let mut values = [s.splat(0.0); SIZE];
                    unroll!(y in 0..SIZE => values[y] = s.read(from.add((y * SIZE + x) * step + channel), lanes));
                    *column = numbers.output_transform(values);
                }
                let start = s.read(epilogue.table(Table::Start, channel), lanes);
                let count = (out_channels - channel).min(lanes);
                #[allow(clippy::needless_range_loop)]
                for y in 0..height {
                    let mut values = [start; SIZE];
                    unroll!(x in 0..SIZE => values[x] = halfway[x][y]);
                    let row = numbers.output_transform::<SIZE, SIDE>(values);
                    numbers.write(row, start, epilogue, width, &mut target(y, channel, count));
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
