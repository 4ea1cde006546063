//! Conditions that a model's author asked to have checked.

use crate::error::{Result, bail};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, TensorRef, TensorType};

/// Inputs: a condition, and the tensors to report if it is false.
pub(crate) struct Assert;

impl Operator for Assert {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=usize::MAX, 0)?;
        cx.input_of(0, &[DType::Bool])?;
        Ok(Inferred::each(&[]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let types: Vec<TensorType> = (1..cx.input_count()).map(|at| cx.input(at).cloned()).collect::<Result<_>>()?;
        Ok(Prepared::new(move |io| {
            if io.input::<u8>(0).contains(&0) {
                let report = types.iter().zip(1..).map(|(ty, at)| describe(TensorRef { ty, bytes: io.input(at) }));
                bail!(InvalidValue, "the model's assertion failed: {}", report.collect::<Vec<_>>().join(" "));
            }
            Ok(())
        }))
    }

    fn has_effects(&self) -> bool {
        true
    }
}

fn describe(tensor: TensorRef<'_>) -> String {
    const SHOWN: usize = 8;
    if let Some(text) = tensor.strings().ok().and_then(|strings| strings.iter().next()) {
        format!("{:?}", String::from_utf8_lossy(text))
    } else if let Ok(values) = tensor.to_i64s() {
        format!("{:?}", &values[..values.len().min(SHOWN)])
    } else if tensor.ty.dtype == DType::F32 {
        format!("{:?}", tensor.values::<f32>().iter().take(SHOWN).collect::<Vec<_>>())
    } else {
        tensor.ty.to_string()
    }
}
