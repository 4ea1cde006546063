//! The rotation that quantisers put before a matrix product to spread outliers.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::simd::dispatch;
use crate::tensor::DType;

/// The orthonormal Walsh-Hadamard transform of each run of `size` values along the last axis.
pub(crate) struct HadamardRotation {
    pub size: usize,
}

impl Operator for HadamardRotation {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        cx.expect_output(0, DType::F32)?;
        let input = cx.input_of(0, &[DType::F32])?;
        let size = self.size;
        ensure!(size.is_power_of_two(), InvalidModel, "the size {size} is not a power of two");
        let divides = input.shape.last().is_some_and(|last| last.is_multiple_of(size));
        ensure!(divides, ShapeMismatch, "the size {size} does not divide the last axis of {input}");
        Ok(Inferred::one(&input.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let size = self.size;
        let isa = cx.isa();
        Ok(Prepared::new(move |io| {
            let input = io.input::<f32>(0);
            let cost = size.saturating_mul(size.ilog2() as usize + 1);
            io.pool().for_rows(io.output(0), size, cost, &|first, runs| {
                dispatch!(isa, |_s| for (from, to) in input[first * size..].chunks(size).zip(runs.chunks_mut(size)) {
                    rotate(from, to);
                });
            });
            Ok(())
        }))
    }
}

#[inline(always)]
fn rotate(input: &[f32], output: &mut [f32]) {
    /// The stages within a block are unrolled, because their spans are shorter than a vector.
    const BLOCK: usize = 16;
    let scale = 1.0 / (input.len() as f32).sqrt();
    output.iter_mut().zip(input).for_each(|(to, from)| *to = from * scale);
    let mut span = 1;
    for block in output.as_chunks_mut::<BLOCK>().0 {
        // Taking neighbours to the two halves is one stage, and four such shuffles restore the order.
        for _ in 0..BLOCK.ilog2() {
            let from = *block;
            for index in 0..BLOCK / 2 {
                block[index] = from[2 * index] + from[2 * index + 1];
                block[index + BLOCK / 2] = from[2 * index] - from[2 * index + 1];
            }
        }
        span = BLOCK;
    }
    while span < output.len() {
        for pair in output.chunks_exact_mut(2 * span) {
            let (low, high) = pair.split_at_mut(span);
            low.iter_mut().zip(high).for_each(|(low, high)| (*low, *high) = (*low + *high, *low - *high));
        }
        span *= 2;
    }
}
