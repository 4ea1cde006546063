//! Operators whose results are facts about shapes.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Shape};

/// The rule of an output of integers, in either width that the model may declare.
fn infer_integers(cx: &Operands<'_>, shape: Shape) -> Result<Inferred> {
    let dtype = cx.output(0)?.dtype;
    ensure!(matches!(dtype, DType::I32 | DType::I64), TypeMismatch, "output 0 wants int32 or int64, got {dtype}");
    Ok(Inferred::one(shape))
}

/// A kernel that writes known integers.
fn integers(cx: &Prepare<'_>, values: &[usize]) -> Result<Prepared> {
    let size = cx.output(0)?.dtype.size();
    let bytes: Vec<u8> = values.iter().flat_map(|&value| (value as u64).to_le_bytes().into_iter().take(size)).collect();
    Ok(Prepared::new(move |io| {
        io.output(0).copy_from_slice(&bytes);
        Ok(())
    }))
}

/// What to tell of the input's shape.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Measure {
    /// The size of each dimension.
    Shape,
    Rank,
    /// The number of elements.
    Size,
}

impl Operator for Measure {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        let rank = cx.input(0)?.shape.rank();
        infer_integers(cx, if let Self::Shape = self { [rank].into() } else { Shape::scalar() })
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = &cx.input(0)?.shape;
        match self {
            Self::Shape => integers(cx, input),
            Self::Rank => integers(cx, &[input.rank()]),
            Self::Size => integers(cx, &[input.elements()]),
        }
    }

    fn reads_only_shapes(&self) -> bool {
        true
    }
}

/// Inputs: two shapes. The output is the shape that they broadcast to.
pub(crate) struct BroadcastArgs;

impl BroadcastArgs {
    fn result(cx: &Operands<'_>) -> Result<Shape> {
        Shape::from_signed(&cx.ints(0)?)?.broadcast(&Shape::from_signed(&cx.ints(1)?)?)
    }
}

impl Operator for BroadcastArgs {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        infer_integers(cx, [Self::result(cx)?.rank()].into())
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        integers(cx, &Self::result(cx)?)
    }
}
