//! Surrounds or spreads out a tensor's elements.

use smallvec::SmallVec;

use super::carrier::Carrier;
use super::indices;
use super::moves::{Moves, Region, Source, infer_moved};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::copy::Axis;
use crate::tensor::Shape;

/// The amounts before and after each dimension.
pub(super) type Margins = SmallVec<[[usize; 2]; 6]>;

/// The margins of `rank` dimensions, from an input of shape `[rank, 2]`.
pub(super) fn margins(cx: &Operands<'_>, input: usize, rank: usize) -> Result<Margins> {
    Ok(Margins::from_slice(indices::sizes(&indices::exactly(cx, input, 2 * rank)?)?.as_chunks().0))
}

fn grown(input: &Shape, margins: &[[usize; 2]]) -> Shape {
    input.iter().zip(margins).map(|(size, [before, after])| size.saturating_add(before + after)).collect()
}

/// Inputs: the data, the `[rank, 2]` paddings, and optionally the value to pad with, which is otherwise zero.
pub(crate) struct Pad;

impl Operator for Pad {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=3, 1)?;
        let input = &cx.input(0)?.shape;
        let carrier = Carrier::of(cx, 0)?;
        if cx.optional_input(2).is_some() {
            carrier.scalar(cx, 2)?;
        }
        Ok(Inferred::one(grown(input, &margins(cx, 1, input.rank())?)))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = &cx.input(0)?.shape;
        let shape = cx.output_shape(0);
        let margins = margins(cx, 1, input.rank())?;
        let value = if cx.optional_input(2).is_some() { Source::Input(2) } else { Source::zero(cx)? };
        let mut moves = Moves::new(cx, 0)?;
        // Each dimension in turn fills its two margins, and leaves the box between them to the next.
        let strides = shape.strides();
        let mut left = Region::between(shape, &vec![0; shape.rank()], &strides);
        for (axis, &[before, after]) in margins.iter().enumerate() {
            for (len, source) in [(before, Some(value)), (input[axis], None), (after, Some(value))] {
                left.axes[axis].len = len;
                source.into_iter().for_each(|source| moves.add(source, &left));
                left.to += len * strides[axis];
            }
            left.axes[axis].len = input[axis];
            left.to -= (input[axis] + after) * strides[axis];
        }
        moves.add(Source::Input(0), &Region { to: left.to, ..Region::between(input, &input.strides(), &strides) });
        moves.finish()
    }
}

/// Pads with mirror images. Inputs: the data and the `[rank, 2]` paddings.
pub(crate) struct MirrorPad {
    /// Whether an image starts with the edge itself.
    pub symmetric: bool,
}

impl MirrorPad {
    /// How many elements at an edge are left out of its image.
    fn skipped(&self) -> usize {
        usize::from(!self.symmetric)
    }
}

impl Operator for MirrorPad {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let input = &cx.input(0)?.shape;
        let margins = margins(cx, 1, input.rank())?;
        for (axis, &[before, after]) in margins.iter().enumerate() {
            let fits = before.max(after) <= input[axis].saturating_sub(self.skipped());
            ensure!(fits, InvalidValue, "cannot mirror {before} and {after} elements of axis {axis} of shape {input}");
        }
        infer_moved(cx, grown(input, &margins))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = &cx.input(0)?.shape;
        let shape = cx.output_shape(0);
        let margins = margins(cx, 1, input.rank())?;
        let skip = self.skipped();
        let mut moves = Moves::new(cx, 0)?;
        let mut lists = Vec::new();
        for (axis, (from, to)) in input.strides().into_iter().zip(shape.strides()).enumerate() {
            let size = input[axis];
            let [before, after] = margins[axis];
            let image = |len: usize, past: usize, at: usize| {
                Region::new(past.saturating_sub(1) * from, at * to, &[Axis { len, from: -(from as isize), to }])
            };
            lists.push(vec![
                image(before, before + skip, 0),
                Region::new(0, before * to, &[Axis::new(size, from, to)]),
                image(after, size.saturating_sub(skip), before + size),
            ]);
        }
        Region::product(&lists)?.iter().for_each(|region| moves.add(Source::Input(0), region));
        moves.finish()
    }
}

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

impl Operator for Spread {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        infer_spread(cx, &self.axes, 1)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        spread(cx, &self.axes, 1)
    }
}

/// Inputs: the data, the distance between the elements of each dimension, and the value for the gaps.
pub(crate) struct Dilate;

impl Dilate {
    fn spacings(cx: &Operands<'_>) -> Result<Vec<Spacing>> {
        Ok(cx.ints(1)?.iter().map(|&step| Spacing { before: 0, after: 0, step }).collect())
    }
}

impl Operator for Dilate {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 1)?;
        infer_spread(cx, &Self::spacings(cx)?, 2)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        spread(cx, &Self::spacings(cx)?, 2)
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
    moves.fill(Source::Input(value));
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
    moves.add(Source::Input(0), &region);
    moves.finish()
}
