//! Softmax along the last axis.

use super::real::{expect_encodings, input_encoding, output_encoding, through_floats};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Clamp;
use crate::kernels::encoding::Encoding;
use crate::kernels::softmax::{ByteSoftmax, softmax};
use crate::kernels::word_table::WordSoftmax;
use crate::tensor::{DType, cast_mut};

pub(crate) struct Softmax {
    /// The factor of the input.
    pub beta: f32,
    /// Whether the result is the logarithm of the softmax.
    pub log: bool,
}

/// The work for one element, in additions.
const COST: usize = 4;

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
        let Self { beta, log } = *self;
        let input = cx.input(0)?;
        let len = input.shape[input.shape.rank() - 1];
        let isa = cx.isa();
        let Encoding::Affine { dtype, scale, .. } = input_encoding(input)? else {
            return through_floats(
                cx,
                0,
                Box::new(move |io, input, output, _| {
                    io.pool().for_rows(output, len, len.saturating_mul(COST), &|first, output| {
                        softmax(isa, beta, log, len, &input[first * len..][..output.len()], output)
                    })
                }),
            );
        };
        let to = output_encoding(cx.output(0)?, Clamp::NONE)?;
        if dtype == DType::I16 {
            return Ok(of_words(scale * beta, len));
        }
        let kernel = ByteSoftmax::new(scale * beta, dtype == DType::I8);
        let from_bytes = dtype.byte_size(len)?;
        let to_bytes = cx.output(0)?.dtype.byte_size(len)?;
        let batch = (1024 / len.max(1)).clamp(1, input.shape.elements().max(1));
        let prepared = Prepared::new(move |io| {
            let input = io.input::<u8>(0);
            io.pool().for_rows_with(
                io.output::<u8>(0),
                to_bytes,
                len.saturating_mul(4 * COST),
                io.scratch(),
                &|first, output, scratch| {
                    for (from, output) in
                        input[first * from_bytes..].chunks(batch * from_bytes).zip(output.chunks_mut(batch * to_bytes))
                    {
                        to.write(isa, output, cast_mut(scratch), &mut |reals| {
                            for (from, reals) in from.chunks(from_bytes).zip(reals.chunks_mut(len)) {
                                kernel.row(log, from, reals);
                            }
                        });
                    }
                },
            );
            Ok(())
        });
        Ok(prepared.with_scratch(DType::F32.byte_size(batch * len)?.saturating_mul(cx.pool().threads())))
    }
}

fn of_words(step: f32, len: usize) -> Prepared {
    let kernel = WordSoftmax::new(step);
    Prepared::new(move |io| {
        let input = io.input::<i16>(0);
        io.pool().for_rows(io.output::<i16>(0), len, len.saturating_mul(8 * COST), &|first, output| {
            input[first * len..].chunks(len).zip(output.chunks_mut(len)).for_each(|(from, to)| kernel.row(from, to))
        });
        Ok(())
    })
}
