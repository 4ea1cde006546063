//! Operators that give the same bytes another shape or type.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{MAX_RANK, Shape};

/// The rule of an operator whose output is its first input in `shape`.
fn infer_view(cx: &Operands<'_>, shape: Shape) -> Result<Inferred> {
    cx.expect_output(0, cx.input(0)?.dtype)?;
    Ok(Inferred::one(shape))
}

/// The output is the input.
pub(crate) struct Identity;

impl Operator for Identity {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        infer_view(cx, cx.input(0)?.shape.clone())
    }

    fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
        Ok(Prepared::view(0))
    }
}

/// Inputs: the data and its new shape, in which one size may be -1.
#[derive(PartialEq)]
pub(crate) struct Reshape;

impl Operator for Reshape {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let input = &cx.input(0)?.shape;
        let wanted = cx.ints(1)?;
        let mut sizes = wanted.clone();
        if let Some(free) = sizes.iter().position(|&size| size == -1) {
            sizes[free] = 1;
            // Where both shapes are empty, their other dimensions still decide the free one.
            let given = Shape::from_signed(&sizes)?;
            let product = |shape: &Shape| shape.iter().filter(|&&size| size > 0).product::<usize>();
            let must_be_empty = input.elements() == 0 && given.elements() > 0;
            sizes[free] = if must_be_empty { 0 } else { (product(input) / product(&given)) as i64 };
        }
        let shape = Shape::from_signed(&sizes)?;
        ensure!(shape.elements() == input.elements(), ShapeMismatch, "cannot reshape {input} to {wanted:?}");
        infer_view(cx, shape)
    }

    fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
        Ok(Prepared::view(0))
    }
}

/// Drops dimensions of size one: those in `axes`, or all if that is empty.
pub(crate) struct Squeeze {
    pub axes: Vec<i64>,
}

impl Operator for Squeeze {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        let input = &cx.input(0)?.shape;
        let mut dropped = [self.axes.is_empty(); MAX_RANK];
        for &axis in &self.axes {
            let axis = input.axis(axis)?;
            ensure!(input[axis] == 1, ShapeMismatch, "cannot squeeze axis {axis} of shape {input}");
            dropped[axis] = true;
        }
        let kept = (0..input.rank()).filter(|&axis| !(dropped[axis] && input[axis] == 1));
        infer_view(cx, kept.map(|axis| input[axis]).collect())
    }

    fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
        Ok(Prepared::view(0))
    }
}

/// Inputs: the data, and the axis of the output at which to insert a dimension of size one.
pub(crate) struct ExpandDims;

impl Operator for ExpandDims {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        infer_view(cx, with_new_axis(&cx.input(0)?.shape, cx.int(1)?, 1)?)
    }

    fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
        Ok(Prepared::view(0))
    }
}

/// `shape` with a dimension of `size` at an axis that may count from the result's end.
pub(super) fn with_new_axis(shape: &Shape, axis: i64, size: usize) -> Result<Shape> {
    let rank = shape.rank() as i64;
    let mut shape = shape.clone();
    ensure!((-rank - 1..=rank).contains(&axis), InvalidValue, "cannot insert axis {axis} in shape {shape}");
    let axis = axis.rem_euclid(rank + 1) as usize;
    shape.insert(axis, size);
    Ok(shape)
}

/// Sees the bytes as the declared output type. A narrower type adds a last dimension, and a wider one takes it.
pub(crate) struct Bitcast;

impl Operator for Bitcast {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        let input = cx.input(0)?;
        let dtype = cx.output(0)?.dtype;
        let from = input.dtype.size();
        let to = dtype.size();
        let mut shape = input.shape.clone();
        ensure!(from > 0 && to > 0, Unsupported, "cannot see {input} as {dtype}");
        if to < from {
            shape.push(from / to);
        } else if to > from {
            ensure!(shape.pop() == Some(to / from), ShapeMismatch, "cannot see {input} as {dtype}");
        }
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        if cx.output(0)?.dtype.size() <= cx.input(0)?.dtype.size() {
            return Ok(Prepared::view(0));
        }
        // A copy, because the input may not be aligned for the wider type.
        Ok(Prepared::new(|io| {
            io.output::<u8>(0).copy_from_slice(io.input(0));
            Ok(())
        }))
    }
}
