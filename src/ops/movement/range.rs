//! Evenly spaced numbers.

use super::carrier::Carrier;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::DType;

// The positions of the inputs.
const START: usize = 0;
const LIMIT: usize = 1;
const STEP: usize = 2;

/// Inputs: the first value, a limit that is not reached, and the step.
pub(crate) struct Range;

impl Operator for Range {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        use DType::*;
        cx.expect_arity(3..=3, 1)?;
        let dtype = cx.input_of(START, &[I32, I64, F32, F64])?.dtype;
        let carrier = Carrier::of(cx, START)?;
        [START, LIMIT, STEP].into_iter().try_for_each(|index| carrier.scalar(cx, index))?;
        Ok(Inferred::one([if dtype.is_float() { float_len(cx)? } else { integer_len(cx)? }]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let dtype = cx.input(START)?.dtype;
        if dtype.is_float() {
            return float_range(cx, dtype);
        }
        let start = cx.int(START)?;
        let step = cx.int(STEP)?;
        Ok(Prepared::new(move |io| {
            let value = |index: usize| start.wrapping_add(step.wrapping_mul(index as i64));
            match dtype {
                DType::I32 => io.output(0).iter_mut().enumerate().for_each(|(index, to)| *to = value(index) as i32),
                _ => io.output(0).iter_mut().enumerate().for_each(|(index, to)| *to = value(index)),
            }
            Ok(())
        }))
    }
}

fn integer_len(cx: &Operands<'_>) -> Result<usize> {
    let [start, limit, step] = [cx.int(START)?, cx.int(LIMIT)?, cx.int(STEP)?];
    let reaches = if step > 0 { start <= limit } else { step < 0 && start >= limit };
    ensure!(reaches, InvalidValue, "steps of {step} do not lead from {start} to {limit}");
    Ok(usize::try_from(start.abs_diff(limit).div_ceil(step.unsigned_abs())).unwrap_or(usize::MAX))
}

fn float_len(cx: &Operands<'_>) -> Result<usize> {
    let dtype = cx.input(START)?.dtype;
    let [start, limit, step] = [float(cx, START)?, float(cx, LIMIT)?, float(cx, STEP)?];
    let reaches = if step > 0.0 { start <= limit } else { step < 0.0 && start >= limit };
    ensure!(reaches, InvalidValue, "steps of {step} do not lead from {start} to {limit}");
    Ok(libm::ceil(rounded(dtype, rounded(dtype, limit - start) / step)) as usize)
}

/// The one value of a `float32` or `float64` input.
fn float(cx: &Operands<'_>, index: usize) -> Result<f64> {
    let value = cx.value(index)?;
    Ok(if value.ty.dtype == DType::F32 { value.values::<f32>()[0].into() } else { value.values()[0] })
}

/// The nearest value that `dtype` has.
fn rounded(dtype: DType, value: f64) -> f64 {
    if dtype == DType::F32 { f64::from(value as f32) } else { value }
}

fn float_range(cx: &Prepare<'_>, dtype: DType) -> Result<Prepared> {
    let start = float(cx, START)?;
    let step = float(cx, STEP)?;
    Ok(Prepared::new(move |io| {
        // Added up step by step, with the rounding that this gives in LiteRT.
        let values = std::iter::successors(Some(start), |value| Some(rounded(dtype, value + step)));
        match dtype {
            DType::F32 => io.output(0).iter_mut().zip(values).for_each(|(to, value)| *to = value as f32),
            _ => io.output(0).iter_mut().zip(values).for_each(|(to, value)| *to = value),
        }
        Ok(())
    }))
}
