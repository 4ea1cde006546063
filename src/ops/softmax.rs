//! Softmax along the last axis.

use super::real::{input_encoding, output_encoding, through_floats};
use crate::error::{Result, ensure};
use crate::graph::{Operator, Prepare, Prepared};
use crate::kernels::Clamp;
use crate::kernels::encoding::Encoding;
use crate::kernels::softmax::{ByteSoftmax, softmax};
use crate::tensor::{DType, cast, cast_mut};

pub(crate) struct Softmax {
    /// The factor of the input.
    pub beta: f32,
    /// Whether the result is the logarithm of the softmax.
    pub log: bool,
}

/// The work for one element, in additions.
const COST: usize = 4;

impl Operator for Softmax {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(1..=1, 1)?;
        let (input, &Self { beta, log }, isa) = (cx.input(0)?, self, cx.isa());
        ensure!(beta >= 0.0, Unsupported, "beta must not be negative, got {beta}");
        let len = input.shape[input.shape.axis(-1)?];
        let Encoding::Affine { dtype, scale, .. } = input_encoding(input)? else {
            return through_floats(
                cx,
                input.shape.clone(),
                0,
                Box::new(move |pool, input, output, _| {
                    pool.for_rows(output, len, len.saturating_mul(COST), &|first, output| {
                        softmax(isa, beta, log, len, &input[first * len..][..output.len()], output)
                    })
                }),
            );
        };
        let to = output_encoding(cx.output(0)?, Clamp::NONE)?;
        let bytes = (dtype != DType::I16).then(|| ByteSoftmax::new(scale * beta, dtype == DType::I8));
        let (from_bytes, to_bytes) = (dtype.byte_size(len)?, cx.output(0)?.dtype.byte_size(len)?);
        let batch = (1024 / len.max(1)).clamp(1, input.shape.elements().max(1));
        let prepared = Prepared::new(&input.shape, move |io| {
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
                                match &bytes {
                                    Some(kernel) => kernel.row(log, from, reals),
                                    None => of_words(scale * beta, log, cast(from), reals),
                                }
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

fn of_words(step: f32, log: bool, from: &[i16], to: &mut [f32]) {
    let max = from.iter().fold(i16::MIN, |max, &word| max.max(word));
    let mut sum = 0.0;
    for (to, &word) in to.iter_mut().zip(from) {
        let exponent = f64::from(i32::from(word) - i32::from(max)) * f64::from(step);
        let power = libm::exp(exponent);
        (*to, sum) = (if log { exponent } else { power } as f32, sum + power);
    }
    let (factor, offset) = if log { (1.0, libm::log(sum) as f32) } else { (1.0 / sum as f32, 0.0) };
    to.iter_mut().for_each(|to| *to = *to * factor - offset);
}
