//! Tensors made from a few numbers.

use super::carrier::Carrier;
use super::moves::{Moves, Source};
use crate::error::{Result, ensure};
use crate::graph::{Operator, Prepare, Prepared};
use crate::tensor::{DType, Shape, Tensor};

/// Inputs: a shape, and the value of every element.
pub(crate) struct Fill;

impl Operator for Fill {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(2..=2, 1)?;
        let mut moves = Moves::new(cx, 1)?;
        moves.carrier.scalar(cx, 1)?;
        moves.output(&Shape::from_signed(&cx.ints(0)?)?)?;
        moves.fill(Source::Input(1));
        moves.finish()
    }
}

/// Zeros, in the shape of the input.
pub(crate) struct ZerosLike;

impl Operator for ZerosLike {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(1..=1, 1)?;
        let input = cx.input(0)?;
        cx.expect_output(0, input.dtype)?;
        let ty = input.clone();
        if !ty.dtype.is_sized() {
            return Ok(Prepared::dynamic(move |io| io.set_output(0, Tensor::zeros(ty.clone())?)));
        }
        Ok(Prepared::new(ty.shape, |io| {
            io.output::<u8>(0).fill(0);
            Ok(())
        }))
    }

    fn reads_only_shapes(&self) -> bool {
        true
    }
}

/// Inputs: the first value, a limit that is not reached, and the step.
pub(crate) struct Range;

impl Operator for Range {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        use DType::*;
        cx.expect_arity(3..=3, 1)?;
        let (dtype, carrier) = (cx.input_of(0, &[I32, I64, F32, F64])?.dtype, Carrier::of(cx, 0)?);
        (0..3).try_for_each(|index| carrier.scalar(cx, index))?;
        if dtype.is_float() {
            return float_range(cx, dtype);
        }
        let (start, limit, step) = (cx.int(0)?, cx.int(1)?, cx.int(2)?);
        let reaches = if step > 0 { start <= limit } else { step < 0 && start >= limit };
        ensure!(reaches, InvalidValue, "steps of {step} do not lead from {start} to {limit}");
        let len = usize::try_from(start.abs_diff(limit).div_ceil(step.unsigned_abs())).unwrap_or(usize::MAX);
        Ok(Prepared::new([len], move |io| {
            let value = |index: usize| start.wrapping_add(step.wrapping_mul(index as i64));
            match dtype {
                I32 => io.output(0).iter_mut().enumerate().for_each(|(index, to)| *to = value(index) as i32),
                _ => io.output(0).iter_mut().enumerate().for_each(|(index, to)| *to = value(index)),
            }
            Ok(())
        }))
    }
}

fn float_range(cx: &Prepare<'_>, dtype: DType) -> Result<Prepared> {
    let is_single = dtype == DType::F32;
    let round = move |value: f64| if is_single { f64::from(value as f32) } else { value };
    let read = |index| {
        cx.value(index).map(|value| if is_single { value.values::<f32>()[0].into() } else { value.values()[0] })
    };
    let (start, limit, step): (f64, f64, f64) = (read(0)?, read(1)?, read(2)?);
    let reaches = if step > 0.0 { start <= limit } else { step < 0.0 && start >= limit };
    ensure!(reaches, InvalidValue, "steps of {step} do not lead from {start} to {limit}");
    let len = libm::ceil(round(round(limit - start) / step)) as usize;
    Ok(Prepared::new([len], move |io| {
        // Added up step by step, with the rounding that this gives in LiteRT.
        let values = std::iter::successors(Some(start), |value| Some(round(value + step)));
        match is_single {
            true => io.output(0).iter_mut().zip(values).for_each(|(to, value)| *to = value as f32),
            false => io.output(0).iter_mut().zip(values).for_each(|(to, value)| *to = value),
        }
        Ok(())
    }))
}
