//! Softmax along the last axis.

use super::real::{expect_encodings, input_encoding, output_encoding, rows_through_floats};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Clamp;
use crate::kernels::encoding::Encoding;
use crate::kernels::int16_table::Int16Softmax;
use crate::kernels::softmax::{ByteSoftmax, softmax};
use crate::tensor::{DType, cast_mut};
use crate::trim::FLOAT_MATH;

pub(crate) struct Softmax {
    /// The factor of the input.
    pub beta: f32,
    /// Whether the result is the logarithm of the softmax.
    pub log: bool,
}

// The work for one element, in additions.
const FLOAT_COST: usize = 4;
const BYTE_COST: usize = 16;
const INT16_COST: usize = 32;

/// About how many results of bytes wait as floats to be encoded together, so that short rows still fill vectors.
const BATCH_ELEMENTS: usize = 1024;

impl Operator for Softmax {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        let input = cx.input(0)?;
        let beta = self.beta;
        ensure!(beta >= 0.0 && beta.is_finite(), Unsupported, "beta must be finite and not negative, got {beta}");
        input.shape.axis(-1)?;
        if let Encoding::Affine { dtype, .. } = input_encoding(input)? {
            output_encoding(cx.output(0)?, Clamp::NONE)?;
            if dtype == DType::I16 {
                ensure!(!self.log, Unsupported, "the logarithm of a softmax does not take int16");
                cx.expect_output(0, DType::I16)?;
            }
        } else {
            expect_encodings(cx)?;
        }
        Ok(Inferred::one(&input.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = cx.input(0)?;
        let len = input.shape[input.shape.rank() - 1];
        match input_encoding(input)? {
            Encoding::Affine { dtype: DType::I16, scale, .. } => Ok(self.on_int16(scale, len)),
            Encoding::Affine { scale, .. } => self.on_bytes(cx, scale, len),
            _ => self.on_floats(cx, len),
        }
    }
}

// Each kernel is for rows of `len` elements.
impl Softmax {
    fn on_floats(&self, cx: &Prepare<'_>, len: usize) -> Result<Prepared> {
        FLOAT_MATH.require()?;
        let Self { beta, log } = *self;
        let isa = cx.isa();
        rows_through_floats(cx, len, FLOAT_COST, Box::new(move |from, to| softmax(isa, beta, log, len, from, to)))
    }

    fn on_bytes(&self, cx: &Prepare<'_>, scale: f32, len: usize) -> Result<Prepared> {
        let input = cx.input(0)?;
        let kernel = ByteSoftmax::new(scale * self.beta, input.dtype == DType::I8);
        let encoding = output_encoding(cx.output(0)?, Clamp::NONE)?;
        let result_bytes = cx.output(0)?.dtype.byte_size(len)?;
        let batch = (BATCH_ELEMENTS / len.max(1)).clamp(1, input.shape.elements().max(1));
        let log = self.log;
        let isa = cx.isa();
        let prepared = Prepared::new(move |io| {
            let input = io.input::<u8>(0);
            let job = |first: usize, output: &mut [u8], scratch: &mut [u8]| {
                let batches = input[first * len..].chunks(batch * len);
                for (rows, output) in batches.zip(output.chunks_mut(batch * result_bytes)) {
                    encoding
                        .write(isa, output, cast_mut(scratch), &mut |reals| kernel.rows(isa, log, len, rows, reals));
                }
            };
            io.pool().for_rows_with(io.output(0), result_bytes, len.saturating_mul(BYTE_COST), io.scratch(), &job);
            Ok(())
        });
        Ok(prepared.with_scratch(DType::F32.byte_size(batch * len)?.saturating_mul(cx.pool().threads())))
    }

    fn on_int16(&self, scale: f32, len: usize) -> Prepared {
        let kernel = Int16Softmax::new(scale * self.beta);
        Prepared::new(move |io| {
            let input = io.input::<i16>(0);
            io.pool().for_rows(io.output::<i16>(0), len, len.saturating_mul(INT16_COST), &|first, output| {
                input[first * len..].chunks(len).zip(output.chunks_mut(len)).for_each(|(row, to)| kernel.row(row, to))
            });
            Ok(())
        })
    }
}
