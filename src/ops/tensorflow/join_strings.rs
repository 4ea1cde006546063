//! Joins strings with a separator.

use super::{StringWriter, of_tensors};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Shape};

/// Joins the strings at each position of its inputs, which have one shape or are scalars.
pub(crate) struct JoinEach {
    pub separator: Vec<u8>,
}

impl Operator for JoinEach {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let mut shape = &Shape::scalar();
        for index in 0..cx.input_count() {
            let own = &cx.input_of(index, &[DType::String])?.shape;
            if own.rank() > 0 {
                ensure!(shape.rank() == 0 || own == shape, ShapeMismatch, "cannot join shapes {shape} and {own}");
                shape = own;
            }
        }
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let separator = self.separator.clone();
        let shape = cx.output_shape(0).clone();
        of_tensors(cx, move |inputs| {
            let parts = inputs.iter().map(|input| input.view().strings()).collect::<Result<Vec<_>>>()?;
            let piece = |at: usize, part: usize| parts[part].get(at % parts[part].len());
            Ok(vec![join(shape.elements(), parts.len(), &separator, &piece)?.to_tensor(&shape)?])
        })
    }
}

/// Inputs: strings, and the axes to join along. The first of those is joined first.
pub(crate) struct JoinAlong {
    pub separator: Vec<u8>,
    pub keep_dims: bool,
}

impl JoinAlong {
    fn axes(cx: &Operands<'_>) -> Result<Vec<usize>> {
        let shape = &cx.input_of(0, &[DType::String])?.shape;
        let mut axes = Vec::new();
        for &axis in cx.ints(1)?.iter() {
            let axis = shape.axis(axis)?;
            ensure!(!axes.contains(&axis), InvalidValue, "axis {axis} is listed twice");
            axes.push(axis);
        }
        Ok(axes)
    }
}

impl Operator for JoinAlong {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let joined = Self::axes(cx)?;
        let size = |(axis, &size)| if joined.contains(&axis) { self.keep_dims.then_some(1) } else { Some(size) };
        Ok(Inferred::one(cx.input(0)?.shape.iter().enumerate().filter_map(size).collect::<Shape>()))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let separator = self.separator.clone();
        let joined = Self::axes(cx)?;
        let sizes = cx.input(0)?.shape.clone();
        let kept: Vec<usize> = (0..sizes.rank()).rev().filter(|axis| !joined.contains(axis)).collect();
        let shape = cx.output_shape(0).clone();
        let count = sizes.elements().checked_div(shape.elements()).unwrap_or(0);
        of_tensors(cx, move |inputs| {
            let strings = inputs[0].view().strings()?;
            let strides = sizes.strides();
            // The first of `axes` moves fastest.
            let offset = |mut index: usize, axes: &[usize]| {
                let mut offset = 0;
                for &axis in axes {
                    offset += index % sizes[axis] * strides[axis];
                    index /= sizes[axis];
                }
                offset
            };
            let piece = |at: usize, part: usize| strings.get(offset(at, &kept) + offset(part, &joined));
            Ok(vec![join(shape.elements(), count, &separator, &piece)?.to_tensor(&shape)?])
        })
    }
}

/// `len` strings, each of so many `parts`.
fn join<'a>(
    len: usize,
    parts: usize,
    separator: &[u8],
    piece: &dyn Fn(usize, usize) -> &'a [u8],
) -> Result<StringWriter> {
    let mut strings = StringWriter::default();
    for at in 0..len {
        for part in 0..parts {
            strings.write(if part > 0 { separator } else { &[] })?;
            strings.write(piece(at, part))?;
        }
        strings.end_string()?;
    }
    Ok(strings)
}
