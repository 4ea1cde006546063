//! Float products and attention that read and write their matrices where they lie. Only the optimiser makes them,
//! for inputs of known shapes.

use crate::error::Result;
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::gemm::{self, AttentionShape, BatchProduct, Matrices};
use crate::tensor::Shape;

pub(crate) struct StridedMatMul {
    /// The rows, the depth and the columns.
    pub sizes: [usize; 3],
    /// The two inputs, and the result.
    pub operands: [Matrices; 3],
    pub output: Shape,
}

impl Operator for StridedMatMul {
    fn infer(&self, _: &Operands<'_>) -> Result<Inferred> {
        Ok(Inferred::one(&self.output))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let product = BatchProduct::new(cx.isa(), self.sizes, self.operands.clone())?;
        let scratch = product.scratch_bytes(cx.pool());
        let macs = self.output.elements() as u64 * self.sizes[1] as u64;
        let prepared = Prepared::new(move |io| {
            product.run(io.input(0), io.input(1), io.output(0), io.scratch(), io.pool(), io.host().stop());
            Ok(())
        });
        Ok(prepared.with_scratch(scratch).with_macs(macs))
    }
}

/// The inputs are the queries, the keys, the values, and the mask if the shape has one.
pub(crate) struct Attention {
    pub shape: AttentionShape,
    pub output: Shape,
}

impl Operator for Attention {
    fn infer(&self, _: &Operands<'_>) -> Result<Inferred> {
        Ok(Inferred::one(&self.output))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let attention = gemm::Attention::new(cx.isa(), &self.shape);
        let scratch = attention.scratch_bytes(cx.pool());
        let macs = attention.macs() as u64;
        let prepared = Prepared::new(move |io| {
            let inputs = [0, 1, 2, 3].map(|index| io.input(index));
            attention.run(inputs, io.output(0), io.scratch(), io.pool(), io.host().stop());
            Ok(())
        });
        Ok(prepared.with_scratch(scratch).with_macs(macs))
    }
}
