//! Tensors of one value.

use super::moves::{Moves, Source};
use crate::error::Result;
use crate::graph::{Operator, Prepare, Prepared};
use crate::tensor::{Shape, Tensor};

/// Inputs: a shape, and the value of every element.
pub(crate) struct Fill;

impl Operator for Fill {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(2..=2, 1)?;
        let mut moves = Moves::new(cx, 1)?;
        moves.carrier.scalar(cx, 1)?;
        moves.output(&Shape::from_signed(&cx.ints(0)?)?)?;
        moves.fill(Source::Input(1));
        moves.finish()
    }
}

/// Zeros, in the shape of the input.
pub(crate) struct ZerosLike;

impl Operator for ZerosLike {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(1..=1, 1)?;
        let input = cx.input(0)?;
        cx.expect_output(0, input.dtype)?;
        let ty = input.clone();
        if !ty.dtype.is_sized() {
            return Ok(Prepared::dynamic(move |io| io.set_output(0, Tensor::zeros(ty.clone())?)));
        }
        Ok(Prepared::new(ty.shape, |io| {
            io.output::<u8>(0).fill(0);
            Ok(())
        }))
    }

    fn reads_only_shapes(&self) -> bool {
        true
    }
}
