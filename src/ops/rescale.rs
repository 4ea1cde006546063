//! Quantised elementwise operators that round as LiteRT's fixed-point arithmetic does.
//!
//! LiteRT has one set of kernels for 16-bit tensors, so every 16x8 model was validated with this rounding.

use super::elementwise::{Elementwise, broadcast_shape, buffers};
use super::quantized::Affine;
use crate::error::Result;
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared, Value};
use crate::kernels::Clamp;
use crate::kernels::binary::BinaryFunction;
use crate::kernels::fixed_point::{Multiplier, saturate};
use crate::kernels::rescale::{Formula, Integers, SUM_FRACTION_BITS};
use crate::kernels::simd::dispatch;
use crate::kernels::unary::UnaryFunction;
use crate::kernels::wide::convert;
use crate::tensor::DType;

/// The work for one element, in additions.
const COST: usize = 4;

fn integers(dtype: DType, affine: Affine, clamp: Clamp) -> Integers {
    Integers { dtype, zero_point: affine.zero_point, bounds: affine.bounds(clamp) }
}

/// `QUANTIZE` between two quantised types, unless both have 8 bits: LiteRT's kernels differ among themselves on those.
pub(super) fn requantize(cx: &Prepare<'_>) -> Option<Result<Prepared>> {
    use DType::*;
    let input = cx.input(0).ok()?;
    let output = cx.output(0).ok()?;
    let ratio = f64::from(Affine::of_input(input).ok()?.scale) / f64::from(Affine::of_output(output).ok()?.scale);
    let applies = match (input.dtype, output.dtype) {
        (I8 | U8 | I16 | I32, I16) | (I16 | I32, I8 | U8) => true,
        // With a larger ratio the fixed-point product overflows before the result does.
        (I16, I32) => ratio < f64::from(1 << 14),
        _ => false,
    };
    applies.then(|| prepare(cx, 1, Formula::Identity(Multiplier::of_double(ratio)), Clamp::NONE))
}

/// A function of a quantised int16 tensor, if LiteRT computes it in fixed point.
pub(super) fn unary(cx: &Prepare<'_>, function: UnaryFunction) -> Option<Result<Prepared>> {
    let from = f64::from(Affine::of_input(cx.input(0).ok().filter(|input| input.dtype == DType::I16)?).ok()?.scale);
    let to = f64::from(Affine::of_output(cx.output(0).ok()?).ok()?.scale);
    let above = Multiplier::of_double(from / to);
    Some(match function {
        UnaryFunction::Clamp(clamp) => prepare(cx, 1, Formula::Identity(above), clamp),
        UnaryFunction::Abs => prepare(cx, 1, Formula::Magnitude(above), Clamp::NONE),
        UnaryFunction::LeakyRelu(slope) => {
            let below = Multiplier::of_double(from * f64::from(slope.abs()) / to);
            let below_sign = if slope < 0.0 { -1 } else { 1 };
            prepare(cx, 1, Formula::Leaky { above, below, below_sign }, Clamp::NONE)
        }
        UnaryFunction::Sqrt => square_root(cx),
        _ => return None,
    })
}

/// LiteRT takes the root in floats, and rounds it down.
fn square_root(cx: &Prepare<'_>) -> Result<Prepared> {
    let from = Affine::of_input(cx.input(0)?)?;
    let to = Affine::of_output(cx.output(0)?)?;
    /// Any more steps than this saturate.
    const MOST_STEPS: f32 = 65536.0;
    /// A whole number plus this has the number in its low bits. A cast would not be vectorised.
    const BIAS: f32 = (1 << 23) as f32;
    let root = move |stored: i16| {
        let steps = ((i32::from(stored) - from.zero_point) as f32 * from.scale).sqrt() / to.scale;
        let whole = (steps.min(MOST_STEPS).floor() + BIAS).to_bits() - BIAS.to_bits();
        // NaN is the lowest value, as it is for other functions.
        if steps.is_nan() { i16::MIN } else { saturate(whole as i32 + to.zero_point) }
    };
    let isa = cx.isa();
    Ok(Elementwise::new(cx, 1)?.costing(COST).run(move |from, to, _| dispatch!(isa, |_s| convert(from[0], to, root))))
}

/// A function of two quantised tensors, if LiteRT computes it in fixed point.
pub(super) fn binary(cx: &Prepare<'_>, function: BinaryFunction, clamp: Clamp) -> Option<Result<Prepared>> {
    let input = cx.input(0).ok()?;
    let first = Affine::of_input(input).ok()?;
    let second = Affine::of_input(cx.input(1).ok()?).ok()?;
    let applies = match input.dtype {
        // LiteRT has no zero points at 16 bits, and with two of them a product could overflow.
        DType::I16 => first.zero_point == 0,
        // XNNPACK has the other functions of bytes, and rounds them in its own way.
        _ => function == BinaryFunction::Prelu,
    };
    applies.then_some(())?;
    let a = f64::from(first.scale);
    let b = f64::from(second.scale);
    let result = f64::from(Affine::of_output(cx.output(0).ok()?).ok()?.scale);
    let formula = match function {
        BinaryFunction::Add | BinaryFunction::Sub => {
            // Each term then fills at most half of the range, so their sum cannot overflow.
            let common = 2.0 * a.max(b);
            let steps = f64::from(1u32 << SUM_FRACTION_BITS) * result;
            Formula::Sum {
                terms: [a, b].map(|scale| Multiplier::of_double(scale / common)),
                sign: sign(function),
                total: Multiplier::of_double(common / steps),
            }
        }
        BinaryFunction::Mul => Formula::Product(Multiplier::of_double(a * b / result)),
        BinaryFunction::Div => Formula::Quotient(Multiplier::of_double(a / (b * result))),
        BinaryFunction::Prelu => {
            Formula::Prelu { above: Multiplier::of_double(a / result), below: Multiplier::of_double(a * b / result) }
        }
        _ => return None,
    };
    Some(prepare(cx, 2, formula, clamp))
}

fn sign(function: BinaryFunction) -> i32 {
    if function == BinaryFunction::Sub { -1 } else { 1 }
}

/// The sum or difference of int16 tensors whose scales count as powers of two, so that shifts align them.
pub(crate) struct ShiftedSum {
    formula: Formula,
    clamp: Clamp,
}

impl ShiftedSum {
    /// How far the logarithm of a scale may be from a whole number.
    const TOLERANCE: f32 = 1e-3;

    /// `None` unless one operand has the result's scale, and the other that scale or a finer one.
    pub fn new(function: BinaryFunction, clamp: Clamp, operands: [&Value; 2], result: &Value) -> Option<Self> {
        let exponent = |value: &Value| {
            let exact = libm::log2f(Affine::of_output(value).ok().filter(|_| value.dtype == DType::I16)?.scale);
            let whole = libm::roundf(exact);
            ((exact - whole).abs() < Self::TOLERANCE).then_some(whole as i32)
        };
        let shift = |operand| u32::try_from(exponent(result)? - exponent(operand)?).ok().filter(|&bits| bits < 32);
        let shifts = [shift(operands[0])?, shift(operands[1])?];
        shifts.contains(&0).then_some(Self { formula: Formula::ShiftedSum { shifts, sign: sign(function) }, clamp })
    }
}

impl Operator for ShiftedSum {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        Ok(Inferred::one(broadcast_shape(cx, 2)?))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        prepare(cx, 2, self.formula, self.clamp)
    }
}

/// Applies `formula` to the node's first one or two inputs.
pub(super) fn prepare(cx: &Prepare<'_>, count: usize, formula: Formula, clamp: Clamp) -> Result<Prepared> {
    let operand = |index| -> Result<Integers> {
        let input = cx.input(index)?;
        Ok(integers(input.dtype, Affine::of_input(input)?, Clamp::NONE))
    };
    let first = operand(0)?;
    let second = (count > 1).then(|| operand(1)).transpose()?;
    let output = cx.output(0)?;
    let result = integers(output.dtype, Affine::of_output(output)?, clamp);
    let isa = cx.isa();
    Ok(Elementwise::new(cx, count)?.costing(COST).with_work(2 * size_of::<i32>()).run(move |from, to, work| {
        let [a, b] = buffers(work);
        let a = &mut a[..to.len() / result.dtype.size()];
        first.read(isa, from[0], a);
        if let Some(second) = second {
            second.read(isa, from[1], b);
        }
        formula.apply(isa, a, b);
        result.write(isa, a, to);
    }))
}
