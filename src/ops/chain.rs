//! Several elementwise operators as one pass, so that what lies between them never leaves the first-level cache.

use super::elementwise::{Elementwise, MAX_OPERANDS, broadcast_shape, buffers};
use super::real::output_encoding;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::binary::BinaryFunction;
use crate::kernels::encoding::Encoding;
use crate::kernels::unary::UnaryFunction;
use crate::kernels::{Clamp, Isa};
use crate::tensor::{DType, cast};

/// How many results of steps can be alive at once.
pub(crate) const REGISTERS: usize = 4;

/// Where a step finds floats.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    Input(usize),
    Register(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Step {
    /// Reads an input that is not float32.
    Decode(usize, Encoding),
    Unary(UnaryFunction, Source),
    Binary(BinaryFunction, Clamp, [Source; 2]),
}

/// The inputs are broadcast together, and the last step's result is written in the output's encoding.
#[derive(Clone)]
pub(crate) struct Chain {
    /// Each with the register that it writes, which it must not read.
    pub steps: Vec<(Step, usize)>,
}

impl Step {
    fn run(self, isa: Isa, inputs: &[&[u8]], registers: &[&mut [f32]; REGISTERS], to: &mut [f32]) {
        let len = to.len();
        let read = |source| match source {
            Source::Input(index) => cast(inputs[index]),
            Source::Register(index) => &registers[index][..len],
        };
        match self {
            Self::Decode(index, encoding) => encoding.decode(isa, inputs[index], to),
            Self::Unary(function, x) => function.apply(isa, read(x), to),
            Self::Binary(function, clamp, [a, b]) => function.apply(isa, clamp, read(a), read(b), to),
        }
    }

    /// The work for one element, in additions.
    fn cost(self) -> usize {
        match self {
            Self::Decode(..) => 1,
            Self::Unary(function, _) => function.cost(),
            Self::Binary(function, ..) => function.cost(),
        }
    }

    /// Checks what the step reads against the node, and against the register that it writes.
    fn check(self, cx: &Operands<'_>, target: usize) -> Result<()> {
        let sources = match self {
            Self::Decode(index, encoding) => {
                ensure!(cx.input(index)?.dtype.size() == encoding.size(), Internal, "a chain misreads input {index}");
                return Ok(());
            }
            Self::Unary(_, x) => [x, x],
            Self::Binary(_, _, sources) => sources,
        };
        for source in sources {
            match source {
                Source::Input(index) => _ = cx.input_of(index, &[DType::F32])?,
                Source::Register(index) => {
                    ensure!(index < REGISTERS && index != target, Internal, "a chain misuses register {index}");
                }
            }
        }
        Ok(())
    }
}

impl Operator for Chain {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=MAX_OPERANDS, 1)?;
        let is_sound = !self.steps.is_empty() && self.steps.iter().all(|&(_, target)| target < REGISTERS);
        ensure!(is_sound, Internal, "a chain has no result");
        self.steps.iter().try_for_each(|&(step, target)| step.check(cx, target))?;
        Ok(Inferred::one(broadcast_shape(cx, cx.input_count())?))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let steps = self.steps.clone();
        let to = output_encoding(cx.output(0)?, Clamp::NONE)?;
        let isa = cx.isa();
        let cost = steps.iter().map(|(step, _)| step.cost()).sum();
        let pass = Elementwise::new(cx, cx.input_count())?.costing(cost).with_work(4 * REGISTERS);
        Ok(pass.run(move |inputs, output, work| {
            let mut registers = buffers::<f32, REGISTERS>(work);
            let len = output.len() / to.size();
            for (index, &(step, target)) in steps.iter().enumerate() {
                let buffer = std::mem::take(&mut registers[target]);
                if index + 1 == steps.len() {
                    return to.write(isa, output, buffer, &mut |to| step.run(isa, inputs, &registers, to));
                }
                step.run(isa, inputs, &registers, &mut buffer[..len]);
                registers[target] = buffer;
            }
        }))
    }
}
