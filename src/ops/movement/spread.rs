//! Spreads out a tensor's elements, with margins that may also crop.

use super::carrier::Carrier;
use super::moves::{CopySource, Moves, Region};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::Shape;

/// How one dimension is spread out: a distance between its elements, and margins that crop where they are negative.
#[derive(Clone, Copy)]
pub(crate) struct Spacing {
    pub before: i64,
    pub after: i64,
    pub step: i64,
}

impl Spacing {
    /// The size that a dimension of `size` grows to.
    pub(crate) fn size(self, size: usize) -> Result<usize> {
        let Self { before, after, step } = self;
        let in_range = [before, after, step].iter().all(|&value| i32::try_from(value).is_ok());
        ensure!(step > 0 && in_range, InvalidValue, "cannot pad by {before} and {after} with a step of {step}");
        let spread = if size == 0 { 0 } else { (size as i64 - 1) * step + 1 };
        Ok(usize::try_from((spread + before + after).max(0)).unwrap_or(usize::MAX))
    }
}

/// Inputs: the data, and the value for the margins and the gaps.
pub(crate) struct Spread {
    pub axes: Vec<Spacing>,
}

impl Spread {
    /// The position of the input that fills the margins and the gaps.
    const VALUE: usize = 1;
}

impl Operator for Spread {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        infer_spread(cx, &self.axes, Self::VALUE)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        spread(cx, &self.axes, Self::VALUE)
    }
}

/// Inputs: the data, the distance between the elements of each dimension, and the value for the gaps.
pub(crate) struct Dilate;

impl Dilate {
    // The positions of the inputs.
    const STEPS: usize = 1;
    const VALUE: usize = 2;

    fn spacings(cx: &Operands<'_>) -> Result<Vec<Spacing>> {
        Ok(cx.ints(Self::STEPS)?.iter().map(|&step| Spacing { before: 0, after: 0, step }).collect())
    }
}

impl Operator for Dilate {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 1)?;
        infer_spread(cx, &Self::spacings(cx)?, Self::VALUE)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        spread(cx, &Self::spacings(cx)?, Self::VALUE)
    }
}

/// Input number `value` holds what fills the margins and the gaps.
fn infer_spread(cx: &Operands<'_>, axes: &[Spacing], value: usize) -> Result<Inferred> {
    let input = &cx.input(0)?.shape;
    Carrier::of(cx, 0)?.scalar(cx, value)?;
    ensure!(axes.len() == input.rank(), ShapeMismatch, "pads {} dimensions of shape {input}", axes.len());
    let sizes = axes.iter().zip(input.iter()).map(|(spacing, &size)| spacing.size(size));
    Ok(Inferred::one(sizes.collect::<Result<Shape>>()?))
}

fn spread(cx: &Prepare<'_>, axes: &[Spacing], value: usize) -> Result<Prepared> {
    let input = &cx.input(0)?.shape;
    let shape = cx.output_shape(0);
    let mut moves = Moves::new(cx, 0)?;
    let mut region = Region::between(input, &input.strides(), &shape.strides());
    for (index, (axis, &Spacing { before, step, .. })) in region.axes.iter_mut().zip(axes).enumerate() {
        // How many elements land before a position of the output.
        let landed = |at: usize| ((at as i64 - before).max(0) as u64).div_ceil(step as u64).min(axis.len as u64);
        let first = landed(0) as usize;
        let past = landed(shape[index]) as usize;
        axis.len = past - first;
        if axis.len > 0 {
            region.from += first * axis.from as usize;
            region.to += (before + first as i64 * step) as usize * axis.to;
            axis.to *= if axis.len > 1 { step as usize } else { 1 };
        }
    }
    let leaves_gaps = region.axes.iter().zip(shape.iter()).any(|(axis, &size)| axis.len < size);
    if leaves_gaps {
        moves.fill(CopySource::Input(value));
    }
    moves.add(CopySource::Input(0), &region);
    moves.finish()
}
