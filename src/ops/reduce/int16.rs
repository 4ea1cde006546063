//! Sums and means of quantised int16 tensors.

use super::{ReduceFunction, Reduction};
use crate::error::Result;
use crate::graph::{Prepare, Prepared};
use crate::kernels::Clamp;
use crate::kernels::fixed_point::Multiplier;
use crate::kernels::rescale::{Formula, Integers};
use crate::kernels::simd::Lane;
use crate::ops::quantized::Affine;
use crate::ops::rescale;
use crate::tensor::{DType, cast_mut};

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
    if reduction.count == 1 {
        return rescale::prepare(cx, 1, Formula::Identity(factor), Clamp::NONE);
    }
    let sums = Integers { dtype: DType::I32, zero_point: from.zero_point * reduction.count as i32, bounds: i32::RANGE };
    let stored = Integers { dtype: DType::I16, zero_point: to.zero_point, bounds: to.range };
    let isa = cx.isa();
    let sum_bytes = Reduction::room(DType::I32, results)?;
    let scratch = sum_bytes.saturating_mul(2).saturating_add(reduction.work_bytes(DType::I32)?);
    let prepared = Prepared::new(move |io| {
        let (steps, rest) = io.scratch::<u8>().split_at_mut(sum_bytes);
        let (folded, work) = rest.split_at_mut(sum_bytes);
        reduction.fold(isa, function, [DType::I16, DType::I32], io.input(0), folded, work);
        let steps = &mut cast_mut::<i32>(steps)[..results];
        sums.read(isa, folded, steps);
        Formula::Identity(factor).apply(isa, steps, cast_mut(folded));
        stored.write(isa, steps, io.output(0));
        Ok(())
    });
    Ok(prepared.with_scratch(scratch))
}
