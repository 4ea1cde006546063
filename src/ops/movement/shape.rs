//! Operators whose results are facts about shapes.

use crate::error::{Result, bail};
use crate::graph::{Operator, Prepare, Prepared};
use crate::tensor::{DType, Shape};

/// An output of known integers, in the type that the model declares.
fn integers(cx: &Prepare<'_>, shape: Shape, values: &[usize]) -> Result<Prepared> {
    let size = match cx.output(0)?.dtype {
        dtype @ (DType::I32 | DType::I64) => dtype.size(),
        other => bail!(TypeMismatch, "output 0 wants int32 or int64, got {other}"),
    };
    let bytes: Vec<u8> = values.iter().flat_map(|&value| (value as u64).to_le_bytes().into_iter().take(size)).collect();
    Ok(Prepared::new(shape, move |io| {
        io.output(0).copy_from_slice(&bytes);
        Ok(())
    }))
}

/// What to tell of the input's shape.
#[derive(Clone, Copy)]
pub(crate) enum Measure {
    /// The size of each dimension.
    Shape,
    Rank,
    /// The number of elements.
    Size,
}

impl Operator for Measure {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(1..=1, 1)?;
        let input = &cx.input(0)?.shape;
        match self {
            Self::Shape => integers(cx, [input.rank()].into(), input),
            Self::Rank => integers(cx, Shape::scalar(), &[input.rank()]),
            Self::Size => integers(cx, Shape::scalar(), &[input.elements()]),
        }
    }

    fn reads_only_shapes(&self) -> bool {
        true
    }
}

/// Inputs: two shapes. The output is the shape that they broadcast to.
pub(crate) struct BroadcastArgs;

impl Operator for BroadcastArgs {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(2..=2, 1)?;
        let shape = Shape::from_signed(&cx.ints(0)?)?.broadcast(&Shape::from_signed(&cx.ints(1)?)?)?;
        integers(cx, [shape.rank()].into(), &shape)
    }
}
