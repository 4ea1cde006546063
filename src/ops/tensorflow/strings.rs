//! Functions of each string on its own: hashing it, or rewriting it.

use std::sync::Arc;

use super::{StringWriter, of_tensors};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::farmhash::fingerprint64;
use crate::tensor::DType;

/// Each string's FarmHash fingerprint, modulo the number of buckets.
pub(crate) struct HashBucket {
    pub buckets: i64,
}

impl Operator for HashBucket {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        cx.expect_output(0, DType::I64)?;
        ensure!(self.buckets > 0, InvalidModel, "there are {} buckets", self.buckets);
        Ok(Inferred::one(&cx.input_of(0, &[DType::String])?.shape))
    }

    fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
        let buckets = self.buckets;
        Ok(Prepared::new(move |io| {
            let pairs = io.output::<u64>(0).iter_mut().zip(io.strings(0)?.iter());
            pairs.for_each(|(bucket, text)| *bucket = fingerprint64(text) % buckets as u64);
            Ok(())
        }))
    }
}

type Rewriter = dyn Fn(&[u8], &mut StringWriter) -> Result<()> + Send + Sync;

/// Changes each string with a function that writes the new one.
pub(crate) struct Rewrite(pub Arc<Rewriter>);

impl Operator for Rewrite {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        Ok(Inferred::one(&cx.input(0)?.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let rewriter = self.0.clone();
        of_tensors(cx, move |inputs| {
            let mut strings = StringWriter::default();
            for text in inputs[0].view().strings()?.iter() {
                rewriter(text, &mut strings)?;
                strings.end_string()?;
            }
            Ok(vec![strings.to_tensor(&inputs[0].ty.shape)?])
        })
    }
}
