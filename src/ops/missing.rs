//! The stand-in for an operator that this build lacks, so that its model still loads and can be inspected.

use crate::error::{Result, err};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};

pub(crate) struct Missing {
    /// Why it cannot run, and what to do about it.
    pub reason: String,
}

impl Operator for Missing {
    fn infer(&self, _: &Operands<'_>) -> Result<Inferred> {
        Err(err!(Unsupported, "{}", self.reason))
    }

    fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
        Err(err!(Internal, "a missing operator was prepared"))
    }
}
