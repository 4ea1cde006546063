//! A loop with a count and a condition, which may keep a result of every round.

use super::{WholeInputs, int, parts, set_outputs};
use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared};
use crate::limits::Limit;
use crate::tensor::{DType, Tensor, TensorType, try_push};

/// Inputs: the most rounds, whether to start, the `carried` values, and any others that the body reads. The body takes
/// the same, with the round's number first. It gives whether to go on, the next carried values, and then any to keep.
///
/// Outputs: the last carried values, and each kept one stacked over the rounds.
#[derive(Clone, Copy)]
pub(crate) struct Loop {
    pub body: usize,
    pub carried: usize,
}

// The positions among the body's inputs.
const ROUND: usize = 0;
const CONDITION: usize = 1;
const FIRST_CARRIED: usize = 2;

impl Operator for Loop {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(FIRST_CARRIED + self.carried..=usize::MAX, cx.output_count().max(self.carried))?;
        Ok(Inferred::AtRunTime)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let op = *self;
        let inputs = WholeInputs::new(cx)?;
        let kept_types = (op.carried..cx.output_count()).map(|index| Ok(cx.output(index)?.dtype));
        let kept_types: Vec<DType> = kept_types.collect::<Result<_>>()?;
        Ok(Prepared::dynamic(move |io| {
            let mut values = inputs.take(io)?;
            let kept = op.run(io, &mut values, kept_types.len())?;
            let mut outputs = values[FIRST_CARRIED..][..op.carried].to_vec();
            for (rounds, &dtype) in kept.iter().zip(&kept_types) {
                match rounds[..] {
                    [] => outputs.push(Tensor::zeros(TensorType::new(dtype, [0]))?),
                    _ => outputs.push(parts::join(rounds, 0, true)?),
                }
            }
            set_outputs(io, outputs)
        }))
    }

    fn subgraphs(&self) -> Vec<usize> {
        vec![self.body]
    }
}

impl Loop {
    /// Leaves the last carried values among the body's `arguments`, and gives the rounds of each kept one.
    fn run(self, io: &Io<'_>, arguments: &mut [Tensor], kept_count: usize) -> Result<Vec<Vec<Tensor>>> {
        let mut kept = vec![Vec::new(); kept_count];
        let mut results = Vec::new();
        let rounds = int(&arguments[ROUND])?;
        for round in 0..rounds {
            if !holds(&arguments[CONDITION])? {
                break;
            }
            io.host().check_cancelled()?;
            arguments[ROUND] = Tensor::from_slice([], &[round])?;
            io.call(self.body, arguments, &mut results)?;
            let passed_on = 1 + self.carried;
            ensure!(results.len() == passed_on + kept_count, InvalidModel, "the body gives {} values", results.len());
            for (rounds, result) in kept.iter_mut().zip(results.drain(passed_on..)) {
                Limit::Nodes.check(rounds.len() as u64 + 1)?;
                try_push(rounds, result)?;
            }
            // The body reuses the buffers of the values that these replace.
            arguments[CONDITION..][..passed_on].swap_with_slice(&mut results);
        }
        Ok(kept)
    }
}

fn holds(condition: &Tensor) -> Result<bool> {
    match (condition.ty.dtype, &condition.bytes[..]) {
        (DType::Bool, &[truth]) => Ok(truth != 0),
        _ => Err(err!(InvalidModel, "the condition must be one bool, got {}", condition.ty)),
    }
}
