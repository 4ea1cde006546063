//! Lists that are kept in the interpreter's state, under a handle.
//!
//! A `.tflite` file declares the flow of a tensor array as a float, in loops and branches too. So there the flow cannot
//! be the list, and it only orders the nodes, as it does in TensorFlow.

use crate::error::{Result, err};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::ops::variable::{expect_handle, handle};
use crate::tensor::{DType, Shape, Tensor};

#[derive(Default)]
struct Stored(Option<Tensor>);

#[derive(Clone, Copy)]
pub(crate) enum StoredList {
    /// Inputs: the handle and a flow. Output: the list.
    Load,
    /// Inputs: the handle and the list. Output: a flow.
    Store,
}

impl Operator for StoredList {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        expect_handle(cx)?;
        if let Self::Load = self {
            return Ok(Inferred::AtRunTime);
        }
        cx.input_of(1, &[DType::Variant])?;
        cx.expect_output(0, DType::F32)?;
        Ok(Inferred::one(Shape::scalar()))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        if let Self::Load = self {
            return Ok(Prepared::dynamic(|io| {
                let list = io.host().state().entry::<Stored>(handle(io)).0.clone();
                io.set_output(0, list.ok_or_else(|| err!(InvalidValue, "the handle is not that of a tensor array"))?)
            }));
        }
        let ty = cx.input(1)?.clone();
        Ok(Prepared::dynamic(move |io| {
            let list = Tensor { ty: ty.clone(), bytes: io.shared(1)? };
            io.host().state().entry::<Stored>(handle(io)).0 = Some(list);
            io.set_output(0, Tensor::from_slice([], &[0.0_f32])?)
        }))
    }

    fn has_effects(&self) -> bool {
        true
    }
}
