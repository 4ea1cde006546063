//! An operator whose axis is computed by the graph.

use crate::error::Result;
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};

/// Makes the operator from the last input, and gives it the others. It must not wait for any of their values.
pub(crate) struct AxisFromInput(pub Box<dyn Fn(i64) -> Box<dyn Operator> + Send + Sync>);

impl AxisFromInput {
    fn inner(&self, cx: &Operands<'_>) -> Result<Box<dyn Operator>> {
        Ok(self.0(cx.int(cx.input_count().saturating_sub(1))?))
    }
}

impl Operator for AxisFromInput {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        self.inner(cx)?.infer(&cx.without_last_input())
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        self.inner(cx)?.prepare(&cx.without_last_input())
    }
}
