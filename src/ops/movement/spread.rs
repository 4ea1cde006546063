//! Spreads out a tensor's elements, with margins that may also crop.

use super::carrier::Carrier;
use super::moves::{CopySource, Moves, Region};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::HAS_ROOM;
use crate::kernels::copy::Axis;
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
    let mut landings = Vec::new();
    for (index, (axis, &Spacing { before, step, .. })) in region.axes.iter_mut().zip(axes).enumerate() {
        // How many elements land before a position of the output.
        let landed = |at: usize| ((at as i64 - before).max(0) as u64).div_ceil(step as u64).min(axis.len as u64);
        let first = landed(0) as usize;
        let count = landed(shape[index]) as usize - first;
        let start = if count > 0 { (before + first as i64 * step) as usize } else { 0 };
        let step = if count > 1 { step as usize } else { 1 };
        region.from += if count > 0 { first * axis.from as usize } else { 0 };
        region.to += start * axis.to;
        *axis = Axis { len: count, from: axis.from, to: axis.to * step };
        if HAS_ROOM {
            landings.push(Landing { start, count, step });
        }
    }
    if HAS_ROOM {
        fill_gaps(&mut moves, CopySource::Input(value), shape, &landings);
    } else if region.axes.iter().zip(shape.iter()).any(|(axis, &size)| axis.len < size) {
        moves.fill(CopySource::Input(value));
    }
    moves.add(CopySource::Input(0), &region);
    moves.finish()
}

/// The positions along one dimension of the output that get data.
struct Landing {
    start: usize,
    count: usize,
    step: usize,
}

/// Fills whatever gets no data. Where the gaps are short, it fills the data's places too.
fn fill_gaps(moves: &mut Moves<'_, '_>, value: CopySource, shape: &Shape, landings: &[Landing]) {
    const LEAST_GAP: usize = 64;
    // The places that get data along the dimensions so far.
    let mut slabs = Region::default();
    for ((&Landing { start, count, step }, &size), stride) in landings.iter().zip(shape.iter()).zip(shape.strides()) {
        // Fills `len` positions from `first` on, and so on at each step.
        let mut fill = |first: usize, len: usize, times: usize| {
            let mut gaps = Region::new(0, slabs.to + first * stride, &slabs.axes);
            gaps.axes.extend_from_slice(&[Axis::new(times, 0, step * stride), Axis::new(len * stride, 0, 1)]);
            moves.add(value, &gaps);
        };
        if count == 0 || (count < size && stride < LEAST_GAP) {
            return fill(0, size, 1);
        }
        let end = start + (count - 1) * step + 1;
        fill(0, start, 1);
        fill(start + 1, step - 1, count - 1);
        fill(end, size - end, 1);
        slabs.to += start * stride;
        slabs.axes.push(Axis::new(count, 0, step * stride));
    }
}
