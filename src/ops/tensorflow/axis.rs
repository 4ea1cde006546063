//! An operator whose axis is computed by the graph.

use crate::error::Result;
use crate::graph::{Operator, Prepare, Prepared};

/// Makes the operator from the last input, and gives it the others. It must not wait for any of their values.
pub(crate) struct AxisFromInput(pub Box<dyn Fn(i64) -> Box<dyn Operator> + Send + Sync>);

impl Operator for AxisFromInput {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let axis = cx.int(cx.input_count().saturating_sub(1))?;
        self.0(axis).prepare(&cx.without_last_input())
    }
}
