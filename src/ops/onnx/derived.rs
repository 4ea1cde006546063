//! The settings of other nodes, worked out from shapes and from other lists of integers.

use std::sync::Arc;

use super::{set_outputs, vector};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{TensorRef, TensorType};

/// A rule may copy its lists freely, since none is longer than this.
const MOST_ENTRIES: usize = 4096;

type Rule = dyn Fn(&[Vec<i64>]) -> Result<Vec<Vec<i64>>> + Send + Sync;

/// The inputs are integers, and the outputs are vectors of `int64`. Most such nodes fold away in a plan.
pub(crate) struct Derived(Arc<Rule>);

impl Derived {
    pub fn lists(rule: Box<Rule>) -> Arc<dyn Operator> {
        Arc::new(Self(rule.into()))
    }
}

impl Operator for Derived {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        for index in 0..cx.input_count() {
            let list = cx.input(index)?;
            let is_short = list.shape.elements() <= MOST_ENTRIES;
            ensure!(is_short, LimitExceeded, "{list} is past the limit of {MOST_ENTRIES} sizes or axes");
        }
        Ok(Inferred::AtRunTime)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let types: Vec<TensorType> = super::WholeInputs::new(cx)?.0;
        let rule = self.0.clone();
        Ok(Prepared::dynamic(move |io| {
            let lists = types.iter().enumerate().map(|(index, ty)| TensorRef { ty, bytes: io.input(index) }.to_i64s());
            let results = rule(&lists.collect::<Result<Vec<_>>>()?)?;
            set_outputs(io, results.iter().map(|list| vector(list)).collect::<Result<_>>()?)
        }))
    }
}
