//! Cuts a tensor along an axis, into as many parts as the node has outputs.

use super::indices;
use super::moves::{Moves, Region, Source};
use crate::error::{Result, ensure};
use crate::graph::{Operator, Prepare, Prepared};

/// Cuts into equal parts. Inputs: the data, then the axis; file formats have them the other way round.
pub(crate) struct Split;

impl Operator for Split {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let parts = cx.output_count().max(1);
        cx.expect_arity(2..=2, parts)?;
        let input = &cx.input(0)?.shape;
        let axis = input.axis(cx.int(1)?)?;
        let divides = input[axis].is_multiple_of(parts);
        ensure!(divides, ShapeMismatch, "axis {axis} of shape {input} does not split into {parts} equal parts");
        cut(cx, axis, &vec![input[axis] / parts; parts], true)
    }
}

/// Inputs: the data, the sizes of the parts, of which one may be -1, and the axis.
pub(crate) struct SplitV;

impl Operator for SplitV {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(3..=3, cx.output_count().max(1))?;
        let input = &cx.input(0)?.shape;
        let (wanted, axis) = (indices::exactly(cx, 1, cx.output_count())?, input.axis(cx.int(2)?)?);
        let sum = |sizes: &[i64]| sizes.iter().fold(0, |sum: i64, &size| sum.saturating_add(size.max(0)));
        let mut sizes = wanted.clone();
        if let Some(free) = sizes.iter_mut().find(|size| **size == -1) {
            *free = input[axis] as i64 - sum(&wanted);
        }
        let fits = sum(&sizes) == input[axis] as i64;
        ensure!(fits, ShapeMismatch, "axis {axis} of shape {input} does not split into {wanted:?}");
        cut(cx, axis, &indices::sizes(&sizes)?, true)
    }
}

/// Cuts into parts of size one, and drops their dimension.
pub(crate) struct Unpack {
    pub axis: i64,
}

impl Operator for Unpack {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = &cx.input(0)?.shape;
        let axis = input.axis(self.axis)?;
        cx.expect_arity(1..=1, input[axis])?;
        cut(cx, axis, &vec![1; input[axis]], false)
    }
}

fn cut(cx: &Prepare<'_>, axis: usize, sizes: &[usize], keep_axis: bool) -> Result<Prepared> {
    let (input, mut moves) = (&cx.input(0)?.shape, Moves::new(cx, 0)?);
    let (outer, total, inner) = input.split_at_axis(axis);
    let mut start = 0;
    for &size in sizes {
        let mut shape = input.clone();
        shape[axis] = size;
        if !keep_axis {
            shape.remove(axis);
        }
        moves.output(&shape)?;
        moves.add(Source::Input(0), &Region::read(start, &[(outer, (total * inner) as isize), (size * inner, 1)]));
        start += size * inner;
    }
    moves.finish()
}
