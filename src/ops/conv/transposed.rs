//! Transposed convolution: an ordinary one that computes all the outputs within a stride as its channels, and a copy
//! that deals those out.

use super::inputs;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::conv::Geometry;
use crate::kernels::epilogue::Activation;
use crate::kernels::whole_cache_lines;
use crate::kernels::{Clamp, Slide};
use crate::ops::layer::{ABSENT, Kind, Layers, Order, PhaseAxis, Spec, dynamic_range};
use crate::ops::window::{Padding, Stepping};
use crate::tensor::{Shape, TensorType};

/// The input that holds the output's shape, for [`TransposedSize::Given`].
const SHAPE: usize = 3;

/// The gradient of a convolution with respect to its input. The inputs are the image, OHWI weights and an optional
/// bias; `stepping` is that of the convolution.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TransposeConv {
    pub stepping: [Stepping; 2],
    pub size: TransposedSize,
    pub activation: Activation,
}

/// Which of the sizes that the convolution would shrink to the image's is meant.
#[derive(Clone, Copy, Debug)]
pub(crate) enum TransposedSize {
    /// The fourth input holds the output's shape.
    Given,
    /// All that the windows cover, less the padding that `Same` would give an image of the *input's* size.
    Trimmed,
}

/// One axis of the result.
#[derive(Clone, Copy)]
struct Axis {
    output: usize,
    stride: usize,
    /// Where the output starts among the phases that the ordinary convolution computes.
    skipped: usize,
    slide: Slide,
}

impl TransposeConv {
    pub fn new(stepping: [Stepping; 2], size: TransposedSize, clamp: Clamp) -> Self {
        Self { stepping, size, activation: Activation::Clamp(clamp) }
    }

    fn axis(&self, cx: &Operands<'_>, index: usize, input: usize, kernel: usize) -> Result<(Axis, PhaseAxis)> {
        let stepping = self.stepping[index];
        let stride = stepping.stride;
        let extent = stepping.slide(input, kernel)?.extent();
        let covered = input.checked_sub(1).map_or(0, |last| last.saturating_mul(stride).saturating_add(extent));
        let (output, before) = match (self.size, stepping.padding) {
            (TransposedSize::Given, _) => (Shape::from_signed(&cx.ints(SHAPE)?)?.fixed::<4>()?[1 + index], None),
            (TransposedSize::Trimmed, Padding::Same) => {
                let padding = (extent - 1).saturating_sub(input.saturating_sub(1) % stride);
                (covered.saturating_sub(padding), Some(padding / 2))
            }
            (TransposedSize::Trimmed, Padding::Explicit { .. }) => (covered, Some(0)),
        };
        let before = before.unwrap_or(stepping.slide(output, kernel)?.before);
        let dilation = stepping.dilation;
        if input == 1 && (1..=extent).contains(&output) {
            // Each output meets one tap of the one input, as in a generator's first layer. The rest would be padding.
            let phases = PhaseAxis { kernel, dilation, phases: output, start: before, taps: 1 };
            return Ok((Axis { output, stride: output, skipped: 0, slide: Slide::identity(1) }, phases));
        }
        let taps = extent.div_ceil(stride);
        let phases = PhaseAxis { kernel, dilation, phases: stride, start: 0, taps };
        let first = (before / stride).min(taps - 1);
        let count = if output == 0 { 0 } else { (before + output).div_ceil(stride) - first };
        let slide = Slide { input, output: count, kernel: taps, stride: 1, dilation: 1, before: taps - 1 - first };
        Ok((Axis { output, stride, skipped: before - first * stride, slide }, phases))
    }

    fn plan(&self, cx: &Operands<'_>) -> Result<(Spec, [Axis; 2], Shape)> {
        cx.expect_arity(2..=4, 1)?;
        let input = cx.input(inputs::DATA)?;
        let weights = &cx.input(inputs::WEIGHTS)?.shape;
        let [batch, height, width, in_channels] = input.shape.fixed()?;
        let [channels, kernel_height, kernel_width, depth] = weights.fixed()?;
        ensure!(
            depth == in_channels && depth > 0,
            ShapeMismatch,
            "weights {weights} do not fit the image {}",
            input.shape
        );
        let (down, down_phases) = self.axis(cx, 0, height, kernel_height)?;
        let (across, across_phases) = self.axis(cx, 1, width, kernel_width)?;
        let shape = Shape::from([batch, down.output, across.output, channels]);
        if let TransposedSize::Given = self.size {
            let given = Shape::from_signed(&cx.ints(SHAPE)?)?;
            ensure!(
                given[1..] == shape[1..],
                ShapeMismatch,
                "cannot make {given} from {} with weights {weights}",
                input.shape
            );
        }
        let rows = down.slide;
        let columns = across.slide;
        Shape::from([batch, rows.output, columns.output, down.stride, across.stride, channels]).checked_elements()?;
        Shape::from([down.stride, across.stride, channels, rows.kernel, columns.kernel, depth]).checked_elements()?;
        let geometry = Geometry {
            batch,
            rows,
            columns,
            in_channels,
            out_channels: down.stride * across.stride * channels,
            groups: 1,
        };
        let spec = Spec {
            geometry,
            input: input.clone(),
            output: cx.output(0)?.with_shape(shape.clone()),
            weights: inputs::WEIGHTS,
            bias: inputs::BIAS,
            slopes: ABSENT,
            order: Order::Phases { channels, inputs: in_channels, axes: [down_phases, across_phases] },
            channel_axis: 0,
            activation: self.activation,
            dynamic: dynamic_range::of_transposed_convolution(cx, &geometry),
            kind: Kind::Convolution,
        };
        Ok((spec, [down, across], shape))
    }
}

impl Operator for TransposeConv {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        Ok(Inferred::one(self.plan(cx)?.2))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let (spec, axes, shape) = self.plan(cx)?;
        let pixel_bytes = shape[3] * spec.output.dtype.size();
        let phases_bytes =
            TensorType::new(spec.output.dtype, [spec.geometry.out_pixels(), spec.geometry.out_channels]).byte_size()?;
        let mut layers = Layers::single(cx, spec)?;
        let scratch = layers.scratch_bytes().saturating_add(whole_cache_lines(phases_bytes));
        let macs = layers.macs();
        let prepared = Prepared::new(move |io| {
            let (phases, scratch) = io.scratch::<u8>().split_at_mut(whole_cache_lines(phases_bytes));
            let phases = &mut phases[..phases_bytes];
            let row_bytes = axes[1].output * pixel_bytes;
            layers.refresh(io, 0);
            layers.run(io.input(inputs::DATA), &[], phases, scratch, io.pool(), io.host().stop());
            io.pool().for_rows(io.output::<u8>(0), row_bytes, row_bytes, &|first, rows| {
                (first..)
                    .zip(rows.chunks_exact_mut(row_bytes))
                    .for_each(|(index, row)| deal_row(axes, pixel_bytes, phases, index, row));
            });
            Ok(())
        });
        Ok(prepared.with_scratch(scratch).with_macs(macs))
    }
}

/// Gathers row number `index` of the output, counted through all its images.
fn deal_row([down, across]: [Axis; 2], pixel_bytes: usize, phases: &[u8], index: usize, row: &mut [u8]) {
    let image = index / down.output;
    let y = index % down.output + down.skipped;
    let run = across.stride * pixel_bytes;
    let step = down.stride * across.stride * pixel_bytes;
    let line = (image * down.slide.output + y / down.stride) * across.slide.output + across.skipped / across.stride;
    let phases = &phases[line * step + y % down.stride * run..];
    let offset = across.skipped % across.stride * pixel_bytes;
    let (head, row) = row.split_at_mut((run - offset).min(row.len()));
    head.copy_from_slice(&phases[offset..][..head.len()]);
    let copy = |run: usize, row: &mut [u8]| {
        let mut runs = row.chunks_exact_mut(run);
        let mut sources = phases.chunks(step).skip(1);
        runs.by_ref().zip(&mut sources).for_each(|(to, from)| to.copy_from_slice(&from[..run]));
        let rest = runs.into_remainder();
        rest.copy_from_slice(&sources.next().unwrap_or_default()[..rest.len()]);
    };
    // The runs of a mask with one or two channels are too short to pay for a call each.
    match run {
        8 => copy(8, row),
        16 => copy(16, row),
        _ => copy(run, row),
    }
}
