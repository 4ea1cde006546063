//! Cuts a tensor along an axis, into as many parts as the node has outputs.

use super::carrier::Carrier;
use super::indices;
use super::moves::{CopySource, Moves, Region};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared, Shapes};
use crate::tensor::Dims;

/// Cuts into equal parts. Inputs: the data, then the axis; file formats have them the other way round.
pub(crate) struct Split;

impl Operator for Split {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let parts = cx.output_count().max(1);
        cx.expect_arity(2..=2, parts)?;
        let input = &cx.input(0)?.shape;
        let axis = input.axis(cx.int(1)?)?;
        let divides = input[axis].is_multiple_of(parts);
        ensure!(divides, ShapeMismatch, "axis {axis} of shape {input} does not split into {parts} equal parts");
        infer_parts(cx, axis, &Dims::from_elem(input[axis] / parts, parts))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cut(cx, cx.int(1)?)
    }
}

/// Inputs: the data, the sizes of the parts, of which one may be -1, and the axis.
pub(crate) struct SplitV;

impl SplitV {
    // The positions of the inputs.
    const DATA: usize = 0;
    const SIZES: usize = 1;
    const AXIS: usize = 2;
}

impl Operator for SplitV {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, cx.output_count().max(1))?;
        let input = &cx.input(Self::DATA)?.shape;
        let wanted = indices::exactly(cx, Self::SIZES, cx.output_count())?;
        let axis = input.axis(cx.int(Self::AXIS)?)?;
        let sum = |sizes: &[i64]| sizes.iter().fold(0, |sum: i64, &size| sum.saturating_add(size.max(0)));
        let mut sizes = wanted.clone();
        if let Some(free) = sizes.iter_mut().find(|size| **size == -1) {
            *free = input[axis] as i64 - sum(&wanted);
        }
        let fits = sum(&sizes) == input[axis] as i64;
        ensure!(fits, ShapeMismatch, "axis {axis} of shape {input} does not split into {wanted:?}");
        infer_parts(cx, axis, &indices::sizes(&sizes)?)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cut(cx, cx.int(Self::AXIS)?)
    }
}

/// Cuts into parts of size one, and drops their dimension.
pub(crate) struct Unpack {
    pub axis: i64,
}

impl Operator for Unpack {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let input = &cx.input(0)?.shape;
        let axis = input.axis(self.axis)?;
        cx.expect_arity(1..=1, input[axis])?;
        Carrier::of(cx, 0)?;
        let mut part = input.clone();
        part.remove(axis);
        Ok(Inferred::Shapes(Shapes::from_elem(part, input[axis])))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cut(cx, self.axis)
    }
}

/// The shapes of parts that have these `sizes` along `axis`.
fn infer_parts(cx: &Operands<'_>, axis: usize, sizes: &[usize]) -> Result<Inferred> {
    Carrier::of(cx, 0)?;
    let mut shapes = Shapes::from_elem(cx.input(0)?.shape.clone(), sizes.len());
    shapes.iter_mut().zip(sizes).for_each(|(shape, &size)| shape[axis] = size);
    Ok(Inferred::Shapes(shapes))
}

/// Gives each output in turn as much of the input along `axis` as it has room for.
fn cut(cx: &Prepare<'_>, axis: i64) -> Result<Prepared> {
    let input = &cx.input(0)?.shape;
    let axis = input.axis(axis)?;
    let (outer, total, inner) = input.split_at_axis(axis);
    let mut moves = Moves::new(cx, 0)?;
    let mut start = 0;
    for (output, shape) in cx.output_shapes().iter().enumerate() {
        let run: usize = shape[axis..].iter().product();
        moves.add_to(
            output,
            CopySource::Input(0),
            &Region::read(start, &[(outer, (total * inner) as isize), (run, 1)]),
        );
        start += run;
    }
    moves.finish()
}
