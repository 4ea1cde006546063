//! Operators that run other subgraphs.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Tensor, TensorType};

/// The inputs that a node hands to a subgraph.
struct Arguments {
    first: usize,
    types: Vec<TensorType>,
}

impl Arguments {
    fn from(cx: &Prepare<'_>, first: usize) -> Result<Self> {
        let types = (first..cx.input_count()).map(|index| cx.input(index).cloned()).collect::<Result<_>>()?;
        Ok(Self { first, types })
    }

    fn take(&self, io: &Io<'_>) -> Result<Vec<Tensor>> {
        let tensor = |(ty, index): (&TensorType, usize)| Ok(Tensor { ty: ty.clone(), bytes: io.borrowed(index)? });
        self.types.iter().zip(self.first..).map(tensor).collect()
    }
}

fn set_outputs(io: &Io<'_>, results: Vec<Tensor>) -> Result<()> {
    for (index, mut result) in results.into_iter().enumerate() {
        io.own(&mut result.bytes)?;
        io.set_output(index, result)?;
    }
    Ok(())
}

/// Runs the subgraph that `choose` names on the inputs from `first` on.
fn call(cx: &Prepare<'_>, first: usize, choose: Box<dyn Fn(&Io<'_>) -> usize + Send>) -> Result<Prepared> {
    let arguments = Arguments::from(cx, first)?;
    Ok(Prepared::dynamic(move |io| {
        let mut results = Vec::new();
        let inputs = arguments.take(io)?;
        io.call(choose(io), &inputs, &mut results)?;
        inputs.into_iter().for_each(|input| io.recycler().give(input.bytes));
        set_outputs(io, results)
    }))
}

/// The rule of a node that hands a subgraph its inputs from `first` on, all of which must be present.
fn infer_call(cx: &Operands<'_>, first: usize) -> Result<Inferred> {
    (first..cx.input_count()).try_for_each(|index| cx.input(index).map(drop))?;
    Ok(Inferred::AtRunTime)
}

fn expect_selector(cx: &Operands<'_>, dtype: DType) -> Result<()> {
    let selector = cx.input_of(0, &[dtype])?;
    ensure!(selector.shape.elements() == 1, ShapeMismatch, "input 0 wants one value, got {selector}");
    Ok(())
}

/// Writes the methods that say which subgraphs an operator calls, any of which may change state.
macro_rules! calls {
    (|$self:ident| $subgraphs:expr) => {
        fn subgraphs(&$self) -> Vec<usize> {
            $subgraphs
        }

        fn has_effects(&self) -> bool {
            true
        }
    };
}

/// Runs a subgraph on its inputs. Most calls are inlined, and never run as such.
pub(crate) struct Call {
    pub body: usize,
}

impl Operator for Call {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        infer_call(cx, 0)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let body = self.body;
        call(cx, 0, Box::new(move |_| body))
    }

    calls!(|self| vec![self.body]);
}

/// Inputs: a `bool`, then the inputs of the branch that it chooses.
pub(crate) struct If {
    pub then_branch: usize,
    pub else_branch: usize,
}

impl Operator for If {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        expect_selector(cx, DType::Bool)?;
        infer_call(cx, 1)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let Self { then_branch, else_branch } = *self;
        call(cx, 1, Box::new(move |io| if io.input::<u8>(0)[0] != 0 { then_branch } else { else_branch }))
    }

    calls!(|self| vec![self.then_branch, self.else_branch]);
}

/// Inputs: the `int32` number of a branch, then its inputs. A number out of range chooses the last.
pub(crate) struct Case {
    pub branches: Vec<usize>,
}

impl Operator for Case {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        expect_selector(cx, DType::I32)?;
        ensure!(!self.branches.is_empty(), InvalidModel, "has no branch");
        infer_call(cx, 1)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let branches = self.branches.clone();
        let last = branches.len() - 1;
        call(cx, 1, Box::new(move |io| branches[last.min(io.input::<u32>(0)[0] as usize)]))
    }

    calls!(|self| self.branches.clone());
}

/// Replaces its inputs with the results of `body` for as long as `condition` holds of them. Their shapes may change.
pub(crate) struct While {
    pub condition: usize,
    pub body: usize,
}

impl Operator for While {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(0..=usize::MAX, cx.input_count())?;
        infer_call(cx, 0)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let arguments = Arguments::from(cx, 0)?;
        let Self { condition, body } = *self;
        Ok(Prepared::dynamic(move |io| {
            let mut values = arguments.take(io)?;
            io.repeat(condition, body, &mut values)?;
            set_outputs(io, values)
        }))
    }

    calls!(|self| vec![self.condition, self.body]);
}

/// Runs a subgraph that sets up variables and tables: in the first invoke, and again after a reset.
pub(crate) struct CallOnce {
    pub body: usize,
}

#[derive(Default)]
struct HasRun(bool);

impl Operator for CallOnce {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(0..=0, 0)?;
        Ok(Inferred::each(&[]))
    }

    fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
        let body = self.body;
        Ok(Prepared::new(move |io| {
            let has_run = io.host().state().entry::<HasRun>(body as i64).0;
            if !has_run {
                io.call(body, &[], &mut Vec::new())?;
                io.host().state().entry::<HasRun>(body as i64).0 = true;
            }
            Ok(())
        }))
    }

    calls!(|self| vec![self.body]);
}
