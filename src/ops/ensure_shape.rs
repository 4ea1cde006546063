//! A check of the shape that the nodes after it were built for.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};

/// Passes on an input that has these sizes, of which a negative one allows any.
pub(crate) struct EnsureShape {
    pub sizes: Vec<i64>,
}

impl Operator for EnsureShape {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        let shape = &cx.input(0)?.shape;
        let sizes = &self.sizes;
        let agree = sizes.iter().zip(shape.iter()).all(|(&wanted, &size)| wanted < 0 || wanted == size as i64);
        ensure!(agree && sizes.len() == shape.rank(), ShapeMismatch, "wants shape {sizes:?}, got {shape}");
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
        Ok(Prepared::view(0))
    }
}
