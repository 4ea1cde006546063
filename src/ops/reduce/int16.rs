//! Sums and means of quantised int16 tensors.

use super::{ReduceFunction, Reduction};
use crate::error::Result;
use crate::graph::{Prepare, Prepared};
use crate::kernels::fixed_point::Multiplier;
use crate::kernels::wide::Wide;
use crate::ops::quantized::Affine;
use crate::tensor::DType;

/// The sum of this many int16 values, less their zero point, fits in 32 bits.
pub(super) const MOST_INT16_TERMS: usize = 1 << 15;

/// The sum or the mean of quantised int16 values, exact and then scaled in LiteRT's fixed point.
pub(super) fn sum_int16(
    cx: &Prepare<'_>,
    function: ReduceFunction,
    reduction: Reduction,
    results: usize,
) -> Result<Prepared> {
    let from = Affine::of_input(cx.input(0)?)?;
    let to = Affine::of_output(cx.output(0)?)?;
    let mut factor = Multiplier::of_double(f64::from(from.scale) / f64::from(to.scale));
    if function == ReduceFunction::Mean {
        factor = factor.divided_by(reduction.count as u32);
    }
    let offset = i64::from(from.zero_point) * reduction.count as i64;
    let (lowest, highest) = to.range;
    let scratch = DType::I64.byte_size(reduction.elements.max(results))?;
    let prepared = Prepared::new(move |io| {
        let sums = io.scratch::<i64>();
        i64::widen(DType::I16, io.input(0), &mut sums[..reduction.elements]);
        reduction.fold(ReduceFunction::Sum, 0, sums, results);
        for (result, &sum) in io.output::<i16>(0).iter_mut().zip(&*sums) {
            let steps = factor.apply_saturating((sum - offset) as i32);
            *result = steps.saturating_add(to.zero_point).clamp(lowest, highest) as i16;
        }
        Ok(())
    });
    Ok(prepared.with_scratch(scratch))
}
