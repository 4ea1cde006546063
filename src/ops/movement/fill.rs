//! Tensors whose elements are all alike.

use super::carrier::Carrier;
use super::moves::{CopySource, Moves};
use crate::error::Result;
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{Shape, Tensor};

/// Inputs: a shape, and the value of every element.
pub(crate) struct Fill;

impl Operator for Fill {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        Carrier::of(cx, 1)?.scalar(cx, 1)?;
        Ok(Inferred::one(Shape::from_signed(&cx.ints(0)?)?))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let mut moves = Moves::new(cx, 1)?;
        moves.fill(CopySource::Input(1));
        moves.finish()
    }
}

/// Zeros, in the shape of the input.
pub(crate) struct ZerosLike;

impl Operator for ZerosLike {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        let input = cx.input(0)?;
        cx.expect_output(0, input.dtype)?;
        Ok(Inferred::one(&input.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let ty = cx.input(0)?.clone();
        if !ty.dtype.is_sized() {
            return Ok(Prepared::dynamic(move |io| io.set_output(0, Tensor::zeros(ty.clone())?)));
        }
        Ok(Prepared::new(|io| {
            io.output::<u8>(0).fill(0);
            Ok(())
        }))
    }

    fn reads_only_shapes(&self) -> bool {
        true
    }
}
