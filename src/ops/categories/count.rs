//! Counts category numbers.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::DType;

/// Replaces the last axis with one that has the count of each category. Inputs: the numbers, and optionally what each
/// of them counts for.
#[derive(Clone, Copy)]
pub(crate) struct Count {
    pub depth: usize,
    /// Whether a category that occurs counts as one, however often it does.
    pub is_binary: bool,
    /// Whether a number out of range is an error, or is skipped.
    pub is_strict: bool,
}

impl Operator for Count {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=2, 1)?;
        cx.expect_output(0, DType::F32)?;
        let mut shape = cx.input_of(0, &[DType::I64])?.shape.clone();
        if cx.input_count() == 2 {
            let weights = cx.input_of(1, &[DType::F32])?;
            ensure!(weights.shape == shape, ShapeMismatch, "the weights want shape {shape}, got {weights}");
        }
        let last = shape.axis(-1)?;
        shape[last] = self.depth;
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let Self { depth, is_binary, is_strict } = *self;
        let input = &cx.input(0)?.shape;
        let width = input[input.rank() - 1];
        Ok(Prepared::new(move |io| {
            let counts = io.output::<f32>(0);
            let weights = io.input::<f32>(1);
            counts.fill(0.0);
            for (at, &number) in io.input::<i64>(0).iter().enumerate() {
                let Some(category) = usize::try_from(number).ok().filter(|&category| category < depth) else {
                    ensure!(!is_strict, InvalidValue, "{number} is not one of the {depth} categories");
                    continue;
                };
                let count = &mut counts[at / width * depth + category];
                *count = if is_binary { 1.0 } else { *count + weights.get(at).unwrap_or(&1.0) };
            }
            Ok(())
        }))
    }
}
