//! The rotation that quantisers put before a matrix product to spread outliers.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::arg_extreme::transposed;
use crate::kernels::simd::{Simd, dispatch};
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
                dispatch!(isa, |s| rotate(s, size, &input[first * size..][..runs.len()], runs));
            });
            Ok(())
        }))
    }
}

/// Transforms each run of `size` values.
#[inline(always)]
fn rotate<S: Simd>(s: S, size: usize, input: &[f32], output: &mut [f32]) {
    let n = S::LANES;
    let scale = s.splat(1.0 / (size as f32).sqrt());
    // In a transposed square, the stages whose spans are shorter than a vector also pair whole vectors.
    for (from, to) in input.chunks(n * n).zip(output.chunks_mut(n * n)) {
        let mut square = transposed(s, from, n);
        for column in &mut square[..n] {
            *column = s.mul(*column, scale);
        }
        for span in [1, 2, 4, 8] {
            if span < n.min(size) {
                for pair in 0..n / 2 {
                    let low = pair / span * 2 * span + pair % span;
                    let [a, b] = [square[low], square[low + span]];
                    square[low] = s.add(a, b);
                    square[low + span] = s.sub(a, b);
                }
            }
        }
        s.transpose(&mut square);
        for (to, &row) in to.chunks_mut(n).zip(&square) {
            s.store(to, row);
        }
    }
    let mut span = n;
    while span < size {
        for pair in output.chunks_exact_mut(2 * span) {
            let (low, high) = pair.split_at_mut(span);
            for (low, high) in low.chunks_exact_mut(n).zip(high.chunks_exact_mut(n)) {
                let [a, b] = [s.load(low), s.load(high)];
                s.store(low, s.add(a, b));
                s.store(high, s.sub(a, b));
            }
        }
        span *= 2;
    }
}
