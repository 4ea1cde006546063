//! Resizes with filters wider than bilinear, one axis at a time.

use std::f32::consts::PI;

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Shape, try_collect, with_room};

/// Each element of a side has several weights, so the limit on elements alone would not bound their memory.
const LONGEST_SIDE: usize = 1 << 20;

/// The positions between two pixels that [`Filter::TabulatedCubic`] tells apart.
pub(super) const TABLE_STEPS: f32 = 1024.0;

/// Nearer to its centre than this, a Lanczos filter counts as one, since its formula divides by zero there.
const LANCZOS_CENTRE: f32 = 1e-3;

/// How an output element draws on the inputs around it. Pixel centres lie at halves.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(all(feature = "graphdef", feature = "keras")), allow(dead_code, reason = "each format has its own"))]
pub(crate) enum Filter {
    Box,
    Triangle,
    /// Keys's cubic, with `a = -0.5`.
    Cubic,
    /// The same at positions rounded to 1/1024, as TensorFlow's `ResizeBicubic` has it.
    TabulatedCubic,
    Mitchell,
    Gaussian,
    /// With this radius.
    Lanczos(f32),
    /// The mean of the area that the output covers.
    Area,
    /// The mean of the inputs that the output touches.
    CoveringMean,
    /// Their maximum.
    CoveringMax,
}

/// Inputs: floats of shape `[batch, spatial axes..., channels]`, and the new size of each spatial axis.
pub(crate) struct Resample {
    pub filter: Filter,
    /// Whether the filter widens as the image shrinks.
    pub antialias: bool,
}

/// The inputs of one output element: the first, and the weight of each.
pub(super) struct Span {
    pub start: usize,
    pub weights: Vec<f32>,
}

/// The resizing of one axis.
struct AxisResize {
    input: usize,
    /// The elements after the axis.
    inner: usize,
    spans: Vec<Span>,
    output_elements: usize,
}

impl Filter {
    fn radius(self) -> f32 {
        match self {
            Self::Cubic | Self::TabulatedCubic | Self::Mitchell => 2.0,
            Self::Gaussian => 1.5,
            Self::Lanczos(radius) => radius,
            _ => 1.0,
        }
    }

    fn weight(self, distance: f32) -> f32 {
        let x = distance.abs();
        match self {
            _ if x >= self.radius() => 0.0,
            Self::Box if x == 0.5 => 0.5,
            Self::Box => f32::from(x < 0.5),
            Self::Cubic | Self::TabulatedCubic if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
            Self::Cubic | Self::TabulatedCubic => ((-0.5 * x + 2.5) * x - 4.0) * x + 2.0,
            Self::Mitchell if x < 1.0 => (7.0 / 6.0 * x - 2.0) * x * x + 8.0 / 9.0,
            Self::Mitchell => ((-7.0 / 18.0 * x + 2.0) * x - 10.0 / 3.0) * x + 16.0 / 9.0,
            Self::Gaussian => libm::expf(-2.0 * x * x),
            Self::Lanczos(radius) if x > LANCZOS_CENTRE => {
                radius * libm::sinf(PI * x) * libm::sinf(PI * x / radius) / (PI * x).powi(2)
            }
            Self::Lanczos(_) => 1.0,
            _ => 1.0 - x,
        }
    }

    /// The filter around `centre`, made `width` times as wide, on an axis of `input` elements.
    pub(super) fn span(self, centre: f32, width: f32, input: usize) -> Result<Span> {
        let reach = self.radius() * width;
        let within = |at: f32| (at as usize).min(input - 1);
        let taps = within((centre - reach).ceil())..=within((centre + reach).floor());
        Ok(Span::normalized(*taps.start(), try_collect(taps.map(|at| self.weight((at as f32 - centre) / width)))?))
    }
}

impl Span {
    /// What would fall outside the image is shared among the rest.
    fn normalized(start: usize, mut weights: Vec<f32>) -> Self {
        let total: f32 = weights.iter().sum();
        weights.iter_mut().filter(|_| total != 0.0).for_each(|weight| *weight /= total);
        Self { start, weights }
    }
}

impl Resample {
    fn span(&self, index: usize, input: usize, output: usize) -> Result<Span> {
        if matches!(self.filter, Filter::Area | Filter::CoveringMean | Filter::CoveringMax) {
            // In units of 1 / output, so that the edges are exact.
            let unit = output as u64;
            let low = index as u64 * input as u64;
            let high = (index as u64 + 1) * input as u64;
            let overlap = |at: u64| (high.min((at + 1) * unit) - low.max(at * unit)) as f32;
            let weight = |at| if self.filter == Filter::Area { overlap(at) } else { 1.0 };
            let weights = try_collect((low / unit..high.div_ceil(unit)).map(weight))?;
            return Ok(Span::normalized((low / unit) as usize, weights));
        }
        let scale = input as f32 / output as f32;
        let mut centre = (index as f32 + 0.5) * scale - 0.5;
        if self.filter == Filter::TabulatedCubic {
            centre = (centre * TABLE_STEPS).round_ties_even() / TABLE_STEPS;
        }
        self.filter.span(centre, if self.antialias { scale.max(1.0) } else { 1.0 }, input)
    }
}

impl Operator for Resample {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        infer_resampled(cx)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let is_max = self.filter == Filter::CoveringMax;
        prepare_resampled(cx, is_max, &|_, index, input, output| self.span(index, input, output))
    }
}

/// The rule of an operator whose first two inputs are those of [`Resample`].
pub(super) fn infer_resampled(cx: &Operands<'_>) -> Result<Inferred> {
    cx.expect_output(0, DType::F32)?;
    let mut shape = cx.input_of(0, &[DType::F32])?.shape.clone();
    let sizes = Shape::from_signed(&cx.ints(1)?)?;
    let ranks_agree = sizes.rank() > 0 && shape.rank() == sizes.rank() + 2;
    let fits = ranks_agree && !sizes.contains(&0) && !shape[1..=sizes.rank()].contains(&0);
    ensure!(fits, ShapeMismatch, "cannot resize shape {shape} to {sizes}");
    for (size, &wanted) in shape[1..].iter_mut().zip(sizes.iter()) {
        ensure!(wanted.max(*size) <= LONGEST_SIDE, LimitExceeded, "a side is past the limit of {LONGEST_SIDE}");
        *size = wanted;
    }
    Ok(Inferred::one(shape))
}

/// `span(spatial axis, index, input size, output size)` gives the inputs of each output element.
pub(super) fn prepare_resampled(
    cx: &Prepare<'_>,
    is_max: bool,
    span: &dyn Fn(usize, usize, usize, usize) -> Result<Span>,
) -> Result<Prepared> {
    // The shape after the passes so far.
    let mut shape = cx.input(0)?.shape.clone();
    let mut passes = Vec::new();
    for axis in 1..shape.rank() - 1 {
        let (_, input, inner) = shape.split_at_axis(axis);
        let output = cx.output_shape(0)[axis];
        shape[axis] = output;
        let mut spans = with_room(output)?;
        for index in 0..output {
            spans.push(span(axis - 1, index, input, output)?);
        }
        passes.push(AxisResize { input, inner, spans, output_elements: shape.checked_elements()? });
    }
    // The passes before the last take turns with two buffers.
    let buffer_len = passes[..passes.len() - 1].iter().map(|pass| pass.output_elements).max().unwrap_or(0);
    let prepared = Prepared::new(move |io| {
        let (mut from, mut to) = io.scratch::<f32>().split_at_mut(buffer_len);
        for (index, pass) in passes.iter().enumerate() {
            let target = if index + 1 == passes.len() { io.output(0) } else { &mut to[..pass.output_elements] };
            pass.run(if index == 0 { io.input(0) } else { from }, target, is_max);
            std::mem::swap(&mut from, &mut to);
        }
        Ok(())
    });
    Ok(prepared.with_scratch(buffer_len.saturating_mul(2 * size_of::<f32>())))
}

impl AxisResize {
    fn run(&self, input: &[f32], output: &mut [f32], is_max: bool) {
        for (index, row) in output.chunks_exact_mut(self.inner.max(1)).enumerate() {
            let Span { start, weights } = &self.spans[index % self.spans.len()];
            let sources =
                input[(index / self.spans.len() * self.input + start) * self.inner..].chunks_exact(self.inner);
            row.fill(if is_max { f32::NEG_INFINITY } else { 0.0 });
            for (source, &weight) in sources.zip(weights) {
                let pairs = row.iter_mut().zip(source);
                if is_max {
                    pairs.for_each(|(best, &value)| *best = best.max(value));
                } else {
                    pairs.for_each(|(sum, &value)| *sum += weight * value);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::testing::{assert_close, output, run, tensor};

    fn resized(filter: Filter, antialias: bool, values: &[f32], size: i32) -> Vec<f32> {
        let inputs = [tensor(&[1, 1, values.len(), 1], values), tensor(&[2], &[1, size])];
        run(&Resample { filter, antialias }, &inputs, &[output(DType::F32)]).unwrap()[0].values().to_vec()
    }

    #[test]
    fn boxes_weigh_what_they_cover() {
        let values = [3.0, 6.0, 0.0];
        assert_close(&resized(Filter::Area, false, &values, 2), &[4.0, 2.0], 1e-6);
        assert_close(&resized(Filter::CoveringMean, false, &values, 2), &[4.5, 3.0], 1e-6);
        assert_eq!(resized(Filter::CoveringMax, false, &values, 2), [6.0, 6.0]);
    }

    #[test]
    fn antialiasing_widens_the_filter() {
        let values = [0.0, 0.0, 7.0, 0.0];
        assert_close(&resized(Filter::Triangle, false, &values, 2), &[0.0, 3.5], 1e-6);
        assert_close(&resized(Filter::Triangle, true, &values, 2), &[1.0, 3.0], 1e-6);
    }

    #[test]
    fn every_filter_keeps_a_flat_image_flat() {
        for filter in [Filter::Cubic, Filter::TabulatedCubic, Filter::Mitchell, Filter::Gaussian, Filter::Lanczos(3.0)]
        {
            for (size, antialias) in [(1, true), (3, false), (11, true)] {
                assert_close(&resized(filter, antialias, &[2.0; 5], size), &vec![2.0; size as usize], 1e-5);
            }
        }
    }
}
