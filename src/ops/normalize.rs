//! Scales each element by a norm of its row, or of its neighbours in the row.

use super::real::{expect_encodings, is_quantized, rows_through_floats, through_floats};
use crate::error::Result;
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
pub(crate) use crate::kernels::normalize::LocalResponseNorm;
use crate::kernels::normalize::{l2_normalize, l2_normalize_in_order};
use crate::tensor::{DType, cast_mut};

// The work for one element, in additions.
const L2_COST: usize = 2;
const LOCAL_RESPONSE_COST: usize = 16;

/// Divides each row by its Euclidean norm.
pub(crate) struct L2Normalize;

impl Operator for L2Normalize {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        expect_encodings(cx)?;
        Ok(Inferred::one(&cx.input(0)?.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = cx.input(0)?;
        let isa = cx.isa();
        let len = input.shape.last().copied().unwrap_or(1);
        let kernel = if is_quantized(input) { l2_normalize_in_order } else { l2_normalize };
        rows_through_floats(cx, len, L2_COST, Box::new(move |from, to| kernel(isa, len, from, to)))
    }
}

impl Operator for LocalResponseNorm {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        let input = cx.input_of(0, &[DType::F32, DType::F16, DType::BF16])?;
        input.shape.axis(-1)?;
        expect_encodings(cx)?;
        Ok(Inferred::one(&input.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let shape = cx.output_shape(0);
        let len = shape[shape.rank() - 1];
        let this = *self;
        let isa = cx.isa();
        let scratch = DType::F32.byte_size(self.work_len(len))?.saturating_mul(cx.pool().threads());
        through_floats(
            cx,
            scratch,
            Box::new(move |io, input, output, scratch| {
                io.pool().for_rows_with(
                    output,
                    len,
                    len.saturating_mul(LOCAL_RESPONSE_COST),
                    scratch,
                    &|first, to, work| this.run(isa, len, &input[first * len..], to, cast_mut(work)),
                )
            }),
        )
    }
}
