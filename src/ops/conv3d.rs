//! Convolutions over three axes, as matrix products on a few gathered or scattered patches at a time.
//!
//! Tensors are `[batch, depth, height, width, channels]`.

use super::linear::{Linear, LinearInputs, Numbers};
use super::window::Stepping;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::conv::convert::Symmetry;
use crate::kernels::simd::dispatch;
use crate::kernels::{Clamp, Isa, Slide};
use crate::tensor::{DType, Shape, cast_mut};

/// About how much memory the patches of one product take, so that they stay in the cache.
const PATCH_BYTES: usize = 512 << 10;

/// With fewer patches than this, a product would spend its time fetching weights.
const LEAST_ROWS: usize = 48;

/// The position of the weights among the inputs of both operators.
const WEIGHTS: usize = 1;

/// Inputs: the values, weights `[depth, height, width, inputs, outputs]`, and an optional bias.
pub(crate) struct Conv3d {
    pub stepping: [Stepping; 3],
    pub clamp: Clamp,
}

impl Conv3d {
    // The positions of the inputs.
    const DATA: usize = 0;
    const BIAS: usize = 2;
}

impl Operator for Conv3d {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=3, 1)?;
        let input = cx.input_of(Self::DATA, &[DType::F32])?.shape.fixed()?;
        let patches = Patches::new(cx, self.stepping, input)?;
        check_bias(cx, Self::BIAS, patches.filters)?;
        Ok(Inferred::one(patches.smaller_shape(input[0])))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let patches = Patches::new(cx, self.stepping, cx.input(Self::DATA)?.shape.fixed()?)?;
        let channels = patches.filters;
        let pixels = cx.output_shape(0).elements() / channels;
        let clamp = self.clamp;
        let isa = cx.isa();
        let rows = patches.per_product(pixels);
        let is_padded = patches.slides.iter().any(Slide::is_padded);
        let inputs = LinearInputs { weights: WEIGHTS, transposed: true, bias: None };
        let mut linear = Linear::new(cx, inputs, rows, Numbers::Float(Symmetry::Symmetric))?;
        let scratch = linear.scratch_bytes();
        let prepared = Prepared::new(move |io| {
            let (scratch, buffer) = io.scratch::<u8>().split_at_mut(scratch);
            let input = io.input::<f32>(Self::DATA);
            let output = io.output::<f32>(0);
            let buffer = cast_mut::<f32>(buffer);
            linear.refresh(io);
            for first in (0..pixels).step_by(rows.max(1)) {
                io.host().check_cancelled()?;
                // The last product overlaps the one before, so that all have the same size.
                let first = first.min(pixels - rows);
                io.pool().for_rows(buffer, patches.len, patches.len, &|row, buffer| {
                    if is_padded {
                        buffer.fill(0.0);
                    }
                    for (pixel, patch) in (first + row..).zip(buffer.chunks_exact_mut(patches.len)) {
                        patches.for_runs(pixel, &mut |at, from, len| {
                            patch[at..][..len].copy_from_slice(&input[from..][..len])
                        });
                    }
                });
                linear.run(buffer, &[], &mut output[first * channels..][..rows * channels], scratch, io.pool());
            }
            add_bias_and_clamp(isa, output, io.input(Self::BIAS), clamp);
            Ok(())
        });
        Ok(patches.measured(prepared, scratch, rows, pixels * channels))
    }
}

/// The transpose of [`Conv3d`]. Inputs: the output's shape, weights `[depth, height, width, outputs, inputs]`, the
/// values, and an optional bias.
pub(crate) struct TransposeConv3d {
    pub stepping: [Stepping; 3],
    pub clamp: Clamp,
}

impl TransposeConv3d {
    // The positions of the inputs.
    const SHAPE: usize = 0;
    const DATA: usize = 2;
    const BIAS: usize = 3;
}

impl Operator for TransposeConv3d {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=4, 1)?;
        let shape = Shape::from_signed(&cx.ints(Self::SHAPE)?)?;
        let input = cx.input_of(Self::DATA, &[DType::F32])?;
        let patches = Patches::new(cx, self.stepping, shape.fixed()?)?;
        check_bias(cx, Self::BIAS, patches.channels)?;
        let fits = input.shape == patches.smaller_shape(shape[0]);
        ensure!(fits, ShapeMismatch, "the weights and strides do not take {input} to {shape}");
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let patches = Patches::new(cx, self.stepping, cx.output_shape(0).fixed()?)?;
        let channels = patches.filters;
        let pixels = cx.input(Self::DATA)?.shape.elements() / channels;
        let clamp = self.clamp;
        let isa = cx.isa();
        let rows = patches.per_product(pixels);
        let mut linear = Linear::over_last_axis(cx, WEIGHTS, rows)?;
        let scratch = linear.scratch_bytes();
        let prepared = Prepared::new(move |io| {
            let (scratch, buffer) = io.scratch::<u8>().split_at_mut(scratch);
            let input = io.input::<f32>(Self::DATA);
            let output = io.output::<f32>(0);
            let buffer = cast_mut::<f32>(buffer);
            linear.refresh(io);
            output.fill(0.0);
            for first_new in (0..pixels).step_by(rows.max(1)) {
                io.host().check_cancelled()?;
                let first = first_new.min(pixels - rows);
                linear.run(&input[first * channels..][..rows * channels], &[], buffer, scratch, io.pool());
                for (pixel, patch) in (first..).zip(buffer.chunks_exact(patches.len)).skip(first_new - first) {
                    patches.for_runs(pixel, &mut |at, to, len| {
                        output[to..][..len].iter_mut().zip(&patch[at..]).for_each(|(sum, value)| *sum += value);
                    });
                }
            }
            add_bias_and_clamp(isa, output, io.input(Self::BIAS), clamp);
            Ok(())
        });
        Ok(patches.measured(prepared, scratch, rows, pixels * channels))
    }
}

/// Checks that input `index` is absent, or a bias of `count` values.
fn check_bias(cx: &Operands<'_>, index: usize, count: usize) -> Result<()> {
    if cx.optional_input(index).is_some() {
        let bias = cx.input_of(index, &[DType::F32])?;
        ensure!(bias.shape.elements() == count, ShapeMismatch, "wants a bias of {count} values, got {bias}");
    }
    Ok(())
}

/// The windows on the larger side of a convolution.
#[derive(Clone, Copy)]
struct Patches {
    slides: [Slide; 3],
    channels: usize,
    /// The channels on the smaller side.
    filters: usize,
    /// The values in a window.
    len: usize,
}

impl Patches {
    /// Checks the weights against `shape`, which is that of the larger side.
    fn new(cx: &Operands<'_>, stepping: [Stepping; 3], shape: [usize; 5]) -> Result<Self> {
        cx.expect_output(0, DType::F32)?;
        let weights = cx.input_of(WEIGHTS, &[DType::F32])?;
        let sizes @ [.., channels, filters] = weights.shape.fixed::<5>()?;
        let fits = channels == shape[4] && !sizes.contains(&0);
        ensure!(fits, ShapeMismatch, "the weights {weights} do not suit {} channels", shape[4]);
        let slide = |axis: usize| stepping[axis].slide(shape[axis + 1], sizes[axis]);
        let slides = [slide(0)?, slide(1)?, slide(2)?];
        Ok(Self { slides, channels, filters, len: weights.shape.elements() / filters })
    }

    fn smaller_shape(&self, batch: usize) -> Shape {
        let [depth, height, width] = self.slides.map(|slide| slide.output);
        Shape::from([batch, depth, height, width, self.filters])
    }

    /// How many of the patches of `pixels` one matrix product takes.
    fn per_product(&self, pixels: usize) -> usize {
        let most = (PATCH_BYTES / size_of::<f32>() / self.len).max(LEAST_ROWS);
        let products = pixels.div_ceil(most);
        pixels.div_ceil(products.max(1))
    }

    /// Adds the product's `scratch`, room for `rows` patches, and the work for `smaller_side` elements.
    fn measured(&self, prepared: Prepared, scratch: usize, rows: usize, smaller_side: usize) -> Prepared {
        let buffer = (rows * self.len).saturating_mul(size_of::<f32>());
        prepared.with_scratch(scratch.saturating_add(buffer)).with_macs(smaller_side as u64 * self.len as u64)
    }

    /// Calls `visit(start in the patch, start in the tensor, length)` for each run of a window that is not padding.
    fn for_runs(&self, pixel: usize, visit: &mut dyn FnMut(usize, usize, usize)) {
        let [planes, rows, columns] = &self.slides;
        let line = pixel / columns.output;
        let x = pixel % columns.output;
        let plane = line / rows.output;
        let y = line % rows.output;
        let image = plane / planes.output;
        let z = plane % planes.output;
        let source = |slide: &Slide, at: usize, tap: usize| at * slide.stride + tap * slide.dilation - slide.before;
        let taps = columns.taps(x);
        let run = if columns.dilation == 1 { taps.len().max(1) } else { 1 };
        for tap_z in planes.taps(z) {
            for tap_y in rows.taps(y) {
                let line = (image * planes.input + source(planes, z, tap_z)) * rows.input + source(rows, y, tap_y);
                let mut tap_x = taps.start;
                while tap_x < taps.end {
                    let tap = (tap_z * rows.kernel + tap_y) * columns.kernel + tap_x;
                    let pixel = line * columns.input + source(columns, x, tap_x);
                    visit(tap * self.channels, pixel * self.channels, run * self.channels);
                    tap_x += run;
                }
            }
        }
    }
}

fn add_bias_and_clamp(isa: Isa, output: &mut [f32], bias: &[f32], clamp: Clamp) {
    dispatch!(isa, |_s| {
        if !bias.is_empty() {
            for pixel in output.chunks_exact_mut(bias.len()) {
                for (value, bias) in pixel.iter_mut().zip(bias) {
                    *value += bias;
                }
            }
        }
        if clamp != Clamp::NONE {
            let bounds = clamp;
            for value in output {
                *value = bounds.apply(*value);
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::testing::{assert_close, output, random_floats, run, run_with, setups, tensor};
    use crate::ops::window::Padding;

    #[test]
    fn both_directions_follow_the_definition() {
        let mut random = fastrand::Rng::with_seed(3);
        for case in 0..12 {
            let padding = if case % 2 == 0 { Padding::Same } else { Padding::VALID };
            let stepping =
                [0; 3].map(|_| Stepping { stride: random.usize(1..3), dilation: random.usize(1..3), padding });
            // The first case has patches enough for two products.
            let (sizes, kernel) =
                if case == 0 { ([9, 5, 5, 120], [3; 3]) } else { ([5, 6, 4, 3], [0; 3].map(|_| random.usize(1..4))) };
            let slides = [0, 1, 2].map(|axis| stepping[axis].slide(sizes[axis], kernel[axis]).unwrap());
            let large_shape = [2, sizes[0], sizes[1], sizes[2], sizes[3]];
            let inner = sizes[3];
            let small_shape = [2, slides[0].output, slides[1].output, slides[2].output, 2];
            let shapes = [&large_shape[..], &small_shape, &[kernel[0], kernel[1], kernel[2], inner, 2], &[2]];
            let [large, small, weights, bias] = shapes.map(|shape| random_floats(&mut random, shape));

            let mut forwards = bias.values::<f32>().repeat(small.ty.shape.elements() / 2);
            let mut backwards = vec![0.0; large.ty.shape.elements()];
            let place = |shape: &Shape, index: usize, axis: usize| {
                index / shape[axis + 1..].iter().product::<usize>() % shape[axis]
            };
            for (at, sum) in forwards.iter_mut().enumerate() {
                for tap in (at % 2..weights.ty.shape.elements()).step_by(inner * 2) {
                    let pixel = (0..3).try_fold(place(&small.ty.shape, at, 0), |pixel, axis| {
                        let source = slides[axis]
                            .source(place(&small.ty.shape, at, axis + 1), place(&weights.ty.shape, tap, axis));
                        Some(pixel * sizes[axis] + source?)
                    });
                    for (pixel, channel) in
                        pixel.into_iter().flat_map(|pixel| (0..inner).map(move |channel| (pixel, channel)))
                    {
                        let weight = weights.values::<f32>()[tap + 2 * channel];
                        *sum += weight * large.values::<f32>()[pixel * inner + channel];
                        backwards[pixel * inner + channel] += weight * small.values::<f32>()[at];
                    }
                }
                *sum = sum.max(0.0);
            }
            let shape = tensor(&[5], &large_shape.map(|size| size as i32));
            let floats = [output(DType::F32)];
            for setup in setups() {
                let inputs = [large.clone(), weights.clone(), bias.clone()];
                let result = run_with(&setup, &Conv3d { stepping, clamp: Clamp::RELU }, &inputs, 1 + case % 3, &floats);
                assert_close(result.unwrap()[0].values(), &forwards, 1e-4);
                let op = TransposeConv3d { stepping, clamp: Clamp::NONE };
                let inputs = [shape.clone(), weights.clone(), small.clone()];
                assert_close(run_with(&setup, &op, &inputs, case % 3, &floats).unwrap()[0].values(), &backwards, 1e-4);
            }
            assert!(run(&Conv3d { stepping, clamp: Clamp::NONE }, &[small, weights], &floats).is_err());
        }
    }
}
