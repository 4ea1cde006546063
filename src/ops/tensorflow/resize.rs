//! Resizes whose pixels do not lie where those of [`Resample`](crate::ops::resample::Resample) do.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::ops::resample::{Filter, Span, TABLE_STEPS, infer_resampled, prepare_resampled};
use crate::tensor::{DType, try_filled};

/// The resizes of TensorFlow 1, which count from the first pixel and repeat the pixels at the edges.
///
/// Inputs: float images and their new size.
pub(crate) struct CornerResize {
    pub method: CornerMethod,
    /// Whether the last pixels lie on each other too.
    pub align_corners: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum CornerMethod {
    /// Keys's cubic, with `a = -0.75`.
    Cubic,
    Area,
}

impl CornerResize {
    fn span(&self, index: usize, input: usize, output: usize) -> Result<Span> {
        let end_pixels = usize::from(self.align_corners && output > 1);
        let scale = (input - end_pixels) as f32 / (output - end_pixels) as f32;
        let from = index as f32 * scale;
        let pixel = from as i64;
        match self.method {
            CornerMethod::Cubic => {
                let fraction = ((from - from.floor()) * TABLE_STEPS).round_ties_even() / TABLE_STEPS;
                with_edges_repeated(pixel - 1, pixel + 2, input, &|at| sharp_cubic((at - pixel) as f32 - fraction))
            }
            // One pixel, stretched from corner to corner.
            CornerMethod::Area if scale == 0.0 => with_edges_repeated(0, 0, input, &|_| 1.0),
            CornerMethod::Area => {
                let to = (index + 1) as f32 * scale;
                let covered = |at: i64| (to.min((at + 1) as f32) - from.max(at as f32)) / scale;
                with_edges_repeated(pixel, pixel.max(to.ceil() as i64 - 1), input, &covered)
            }
        }
    }
}

fn sharp_cubic(distance: f32) -> f32 {
    const A: f32 = -0.75;
    let x = distance.abs();
    if x <= 1.0 { ((A + 2.0) * x - (A + 3.0)) * x * x + 1.0 } else { (((x - 5.0) * x + 8.0) * x - 4.0) * A }
}

/// The span of the taps from `first` to `last`. One outside the input gives its weight to the nearest pixel.
fn with_edges_repeated(first: i64, last: i64, input: usize, weight: &dyn Fn(i64) -> f32) -> Result<Span> {
    let nearest = |at: i64| at.clamp(0, input as i64 - 1) as usize;
    let start = nearest(first);
    let mut weights = try_filled(nearest(last) - start + 1, 0.0)?;
    (first..=last).for_each(|at| weights[nearest(at) - start] += weight(at));
    Ok(Span { start, weights })
}

impl Operator for CornerResize {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        infer_resampled(cx)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        prepare_resampled(cx, false, &|_, index, input, output| self.span(index, input, output))
    }
}

/// Inputs: float images, their new size, and for each axis a scale and a shift in output pixels. An output pixel whose
/// centre falls outside the image is zero.
pub(crate) struct ScaleAndTranslate {
    pub filter: Filter,
    /// Whether the filter widens as the image shrinks.
    pub antialias: bool,
}

impl ScaleAndTranslate {
    // The positions of the inputs.
    const SCALES: usize = 2;
    const SHIFTS: usize = 3;
}

impl Operator for ScaleAndTranslate {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(4..=4, 1)?;
        cx.input(0)?.shape.fixed::<4>()?;
        for index in [Self::SCALES, Self::SHIFTS] {
            let pair = cx.input_of(index, &[DType::F32])?;
            ensure!(pair.shape[..] == [2], ShapeMismatch, "input {index} wants two numbers, got {pair}");
            cx.value(index)?;
        }
        let are_positive = cx.value(Self::SCALES)?.values::<f32>().iter().all(|&scale| scale > 0.0);
        ensure!(are_positive, InvalidValue, "the scales must be positive");
        infer_resampled(cx)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let scales = cx.value(Self::SCALES)?.values::<f32>();
        let shifts = cx.value(Self::SHIFTS)?.values::<f32>();
        prepare_resampled(cx, false, &|axis, index, input, _| {
            let step = 1.0 / scales[axis];
            let centre = (index as f32 + 0.5) * step - step * shifts[axis];
            if !(0.0..=input as f32).contains(&centre) {
                return Ok(Span { start: 0, weights: Vec::new() });
            }
            self.filter.span(centre - 0.5, if self.antialias { step.max(1.0) } else { 1.0 }, input)
        })
    }
}
