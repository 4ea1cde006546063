//! Operators that give the same bytes another shape or type.

use crate::error::{Result, ensure};
use crate::graph::{Operator, Prepare, Prepared};
use crate::tensor::Shape;

fn view(cx: &Prepare<'_>, shape: Shape) -> Result<Prepared> {
    cx.expect_output(0, cx.input(0)?.dtype)?;
    Ok(Prepared::view(shape, 0))
}

/// The output is the input.
pub(crate) struct Identity;

impl Operator for Identity {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(1..=1, 1)?;
        view(cx, cx.input(0)?.shape.clone())
    }
}

/// Inputs: the data and its new shape, in which one size may be -1.
pub(crate) struct Reshape;

impl Operator for Reshape {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(2..=2, 1)?;
        let (input, wanted) = (&cx.input(0)?.shape, cx.ints(1)?);
        let mut sizes = wanted.clone();
        if let Some(free) = sizes.iter().position(|&size| size == -1) {
            sizes[free] = 1;
            // Where both shapes are empty, their other dimensions still decide the free one.
            let given = Shape::from_signed(&sizes)?;
            let product = |shape: &Shape| shape.iter().filter(|&&size| size > 0).product::<usize>();
            let is_zero = input.elements() == 0 && given.elements() > 0;
            sizes[free] = if is_zero { 0 } else { (product(input) / product(&given)) as i64 };
        }
        let shape = Shape::from_signed(&sizes)?;
        ensure!(shape.elements() == input.elements(), ShapeMismatch, "cannot reshape {input} to {wanted:?}");
        view(cx, shape)
    }
}

/// Drops dimensions of size one: those in `axes`, or all if that is empty.
pub(crate) struct Squeeze {
    pub axes: Vec<i64>,
}

impl Operator for Squeeze {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(1..=1, 1)?;
        let input = &cx.input(0)?.shape;
        let mut dropped: Vec<bool> = input.iter().map(|&size| size == 1 && self.axes.is_empty()).collect();
        for &axis in &self.axes {
            let axis = input.axis(axis)?;
            ensure!(input[axis] == 1, ShapeMismatch, "cannot squeeze axis {axis} of shape {input}");
            dropped[axis] = true;
        }
        view(cx, input.iter().zip(dropped).filter(|(_, dropped)| !dropped).map(|(&size, _)| size).collect())
    }
}

/// Inputs: the data, and the axis of the output at which to insert a dimension of size one.
pub(crate) struct ExpandDims;

impl Operator for ExpandDims {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(2..=2, 1)?;
        view(cx, with_new_axis(&cx.input(0)?.shape, cx.int(1)?, 1)?.0)
    }
}

/// `shape` with a dimension of `size` at an axis that may count from the result's end, and that axis.
pub(super) fn with_new_axis(shape: &Shape, axis: i64, size: usize) -> Result<(Shape, usize)> {
    let (rank, mut shape) = (shape.rank() as i64, shape.clone());
    ensure!((-rank - 1..=rank).contains(&axis), InvalidValue, "cannot insert axis {axis} in shape {shape}");
    let axis = axis.rem_euclid(rank + 1) as usize;
    shape.insert(axis, size);
    Ok((shape, axis))
}

/// Sees the bytes as the declared output type. A narrower type adds a last dimension, and a wider one takes it.
pub(crate) struct Bitcast;

impl Operator for Bitcast {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(1..=1, 1)?;
        let (input, dtype) = (cx.input(0)?, cx.output(0)?.dtype);
        let (from, to, mut shape) = (input.dtype.size(), dtype.size(), input.shape.clone());
        ensure!(from > 0 && to > 0, Unsupported, "cannot see {input} as {dtype}");
        if to <= from {
            shape.extend((to < from).then_some(from / to));
            return Ok(Prepared::view(shape, 0));
        }
        ensure!(shape.pop() == Some(to / from), ShapeMismatch, "cannot see {input} as {dtype}");
        // A copy, because the input may not be aligned for the wider type.
        Ok(Prepared::new(shape, |io| {
            io.output::<u8>(0).copy_from_slice(io.input(0));
            Ok(())
        }))
    }
}
