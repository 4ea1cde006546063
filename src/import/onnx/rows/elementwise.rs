//! Functions of each element, or of each pair.

use super::{Row, one};
use crate::error::{Result, ensure};
use crate::import::builder::Term;
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::import::onnx::types;
use crate::ops::binary::BinaryFunction::{self, *};
use crate::ops::compare::Comparison::{self, *};
use crate::ops::movement::Bitcast;
use crate::ops::unary::UnaryFunction::{self, *};
use crate::tensor::DType;

const SELU_ALPHA: f32 = 1.673_263_2;
const SELU_GAMMA: f32 = 1.050_701;

pub(super) const ROWS: &[Row] = &[
    ("Abs", |node| unary(node, Abs)),
    ("Acos", |node| unary(node, Acos)),
    ("Acosh", |node| unary(node, Acosh)),
    ("Add", |node| binary(node, Add)),
    ("And", |node| binary(node, And)),
    ("Asin", |node| unary(node, Asin)),
    ("Asinh", |node| unary(node, Asinh)),
    ("Atan", |node| unary(node, Atan)),
    ("Atanh", |node| unary(node, Atanh)),
    ("BitCast", bit_cast),
    ("BitShift", bit_shift),
    ("BitwiseAnd", |node| binary(node, And)),
    ("BitwiseNot", |node| unary(node, Not)),
    ("BitwiseOr", |node| binary(node, Or)),
    ("BitwiseXor", |node| binary(node, Xor)),
    ("Cast", |node| cast(node.input(0)?, types::stored(node.require("to")?.int)?)),
    ("CastLike", |node| cast(node.input(0)?, node.input(1)?.dtype())),
    ("Ceil", |node| unary(node, Ceil)),
    ("Celu", |node| {
        let alpha = node.float("alpha", 1.0);
        one((node.input(0)? / alpha).unary(Elu(1.0)) * alpha)
    }),
    ("Clip", clip),
    ("Cos", |node| unary(node, Cos)),
    ("Cosh", |node| unary(node, Cosh)),
    ("Div", |node| binary(node, Div)),
    ("Elu", |node| unary(node, Elu(node.float("alpha", 1.0) as f32))),
    ("Equal", |node| compare(node, Equal)),
    ("Erf", |node| unary(node, Erf)),
    ("Exp", |node| unary(node, Exp)),
    ("Expm1", |node| unary(node, Expm1)),
    ("Floor", |node| unary(node, Floor)),
    ("GeGLU", |node| one(gelu(node)? * node.input(1)?)),
    ("Gelu", |node| one(gelu(node)?)),
    ("Greater", |node| compare(node, Greater)),
    ("GreaterOrEqual", |node| compare(node, GreaterEqual)),
    ("HardSigmoid", |node| one(hard_sigmoid(node.input(0)?, node.float("alpha", 0.2), node.float("beta", 0.5)))),
    ("HardSwish", |node| unary(node, HardSwish)),
    ("IsInf", is_infinite),
    ("IsNaN", |node| unary(node, IsNan)),
    ("LeakyRelu", |node| unary(node, LeakyRelu(node.float("alpha", 0.01) as f32))),
    ("Less", |node| compare(node, Less)),
    ("LessOrEqual", |node| compare(node, LessEqual)),
    ("Log", |node| unary(node, Log)),
    ("Log1p", |node| unary(node, Log1p)),
    ("Max", |node| one(fold(node, Max)?)),
    ("Mean", |node| one(fold(node, Add)? / node.def.inputs.len() as f64)),
    ("Min", |node| one(fold(node, Min)?)),
    ("Mish", |node| unary(node, Mish)),
    ("Mod", |node| binary(node, if node.flag("fmod") { TruncateMod } else { FloorMod })),
    ("Mul", |node| binary(node, Mul)),
    ("Neg", |node| unary(node, Neg)),
    ("Not", |node| unary(node, Not)),
    ("Or", |node| binary(node, Or)),
    ("PRelu", |node| binary(node, Prelu)),
    ("Pow", power),
    ("Reciprocal", |node| unary(node, Reciprocal)),
    ("Relu", |node| {
        let x = node.input(0)?;
        one(if x.dtype().is_float() { x.clamp(0.0, f32::INFINITY) } else { x.max(x.number(0.0)) })
    }),
    ("Round", |node| unary(node, Round)),
    ("Selu", |node| {
        let exponential = node.input(0)?.unary(Elu(node.float("alpha", SELU_ALPHA) as f32));
        one(exponential * node.float("gamma", SELU_GAMMA))
    }),
    ("Shrink", shrink),
    ("Sigmoid", |node| unary(node, Sigmoid)),
    ("Sign", |node| unary(node, Sign)),
    ("Sin", |node| unary(node, Sin)),
    ("Sinh", |node| unary(node, Sinh)),
    ("Softplus", |node| unary(node, Softplus)),
    ("Softsign", |node| unary(node, Softsign)),
    ("Sqrt", |node| unary(node, Sqrt)),
    ("Sub", |node| binary(node, Sub)),
    ("Sum", |node| one(fold(node, Add)?)),
    ("SwiGLU", |node| one(swish(node.input(0)?, node.float("alpha", 1.0)) * node.input(1)?)),
    ("Swish", |node| one(swish(node.input(0)?, node.float("alpha", 1.0)))),
    ("Tan", |node| unary(node, Tan)),
    ("Tanh", |node| unary(node, Tanh)),
    ("ThresholdedRelu", |node| one(thresholded(node.input(0)?, node.float("alpha", 1.0)))),
    ("Where", |node| one(node.input(0)?.select(node.input(1)?, node.input(2)?))),
    ("Xor", |node| binary(node, Xor)),
];

fn unary<'a>(node: &NodeReader<'a>, function: UnaryFunction) -> Lowered<'a> {
    one(node.input(0)?.unary(function))
}

fn binary<'a>(node: &NodeReader<'a>, function: BinaryFunction) -> Lowered<'a> {
    let [left, right] = node.first()?;
    let divides = matches!(function, Div | FloorMod | TruncateMod);
    ensure!(!divides || left.dtype() != DType::U64, Unsupported, "Serin lacks the division of uint64");
    one(left.binary(function, right))
}

fn compare<'a>(node: &NodeReader<'a>, comparison: Comparison) -> Lowered<'a> {
    one(node.input(0)?.compare(comparison, node.input(1)?))
}

fn fold<'a>(node: &NodeReader<'a>, function: BinaryFunction) -> Result<Term<'a>> {
    Ok(node.rest(1)?.into_iter().fold(node.input(0)?, |result, next| result.binary(function, next)))
}

/// A cast to a half rounds, though the result is held as `float32`.
fn cast(x: Term<'_>, dtype: DType) -> Lowered<'_> {
    let has_one_string = (x.dtype() == DType::String) != (dtype == DType::String);
    ensure!(!has_one_string, Unsupported, "Serin lacks casts between strings and numbers");
    ensure!(dtype.size() > 0 || dtype == x.dtype(), Unsupported, "Serin lacks casts to {dtype}");
    one(x.cast(dtype).cast(types::computed(dtype)))
}

fn bit_cast<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let x = node.input(0)?;
    let dtype = types::stored(node.require("to")?.int)?;
    ensure!(x.dtype().size() == dtype.size(), Unsupported, "Serin lacks casts of the bits of halves");
    one(x.apply_as(dtype, Bitcast, &[]).cast(types::computed(dtype)))
}

/// A shift by more than the width, or by a negative amount, moves every bit out.
fn bit_shift<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    node.require("direction")?;
    let function = node.choice("direction", &[("LEFT", ShiftLeft), ("RIGHT", ShiftRight)])?;
    let [x, amount] = node.first()?;
    let widest = i64::BITS.into();
    let amount = amount.cast(DType::I64);
    let is_within = amount.is(GreaterEqual, 0.0).binary(And, amount.is(Less, widest));
    let amount = is_within.select(amount, amount.number(widest - 1.0));
    let mut shifted = x.cast(DType::I64).binary(function, amount);
    if function == ShiftRight && x.dtype() == DType::U64 {
        let copies_of_sign = node.sheet.int(i64::MIN).binary(ShiftRight, amount).binary(ShiftLeft, node.sheet.int(1));
        shifted = shifted.binary(And, copies_of_sign.unary(Not));
    }
    if function == ShiftLeft || x.dtype() == DType::U64 {
        shifted = is_within.select(shifted, shifted.number(0.0));
    }
    one(shifted.cast(x.dtype()))
}

fn clip<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let x = node.input(0)?;
    let bound = |name: &str, index: usize, none: f32| match node.optional(index) {
        Some(term) if term.dtype() == DType::F32 => node.take_constant(term)?.values::<f32>().first().copied(),
        Some(_) => None,
        None => Some(node.float(name, none) as f32),
    };
    let bounds = bound("min", 1, f32::NEG_INFINITY).zip(bound("max", 2, f32::INFINITY));
    if let Some((min, max)) = bounds.filter(|(min, max)| x.dtype().is_float() && min <= max) {
        return one(x.clamp(min, max));
    }
    let bound =
        |name: &str, index: usize| node.optional(index).or_else(|| Some(x.number(node.get(name)?.float.into())));
    let raised = bound("min", 1).map_or(x, |min| x.max(min));
    one(bound("max", 2).map_or(raised, |max| raised.min(max)))
}

fn gelu<'a>(node: &NodeReader<'a>) -> Result<Term<'a>> {
    Ok(node.input(0)?.unary(node.choice("approximate", &[("none", Gelu), ("tanh", GeluTanh)])?))
}

pub(super) fn swish(x: Term<'_>, alpha: f64) -> Term<'_> {
    if alpha == 1.0 { x.unary(Swish) } else { x * (x * alpha).unary(Sigmoid) }
}

pub(super) fn hard_sigmoid(x: Term<'_>, alpha: f64, beta: f64) -> Term<'_> {
    if beta == 0.5 { x.unary(HardSigmoid(alpha as f32)) } else { (x * alpha + beta).clamp(0.0, 1.0) }
}

pub(super) fn thresholded(x: Term<'_>, alpha: f64) -> Term<'_> {
    x.is(Greater, alpha).select(x, x.number(0.0))
}

fn is_infinite<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let x = node.input(0)?;
    one(match ["detect_negative", "detect_positive"].map(|name| node.int(name, 1) != 0) {
        [true, true] => x.unary(IsInf),
        [true, false] => x.is(Equal, f64::NEG_INFINITY),
        [false, true] => x.is(Equal, f64::INFINITY),
        [false, false] => x.is(Greater, f64::INFINITY),
    })
}

/// The two may differ in type, and the result has that of the base.
fn power<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [base, exponent] = node.first()?;
    let common = if exponent.dtype().is_float() && !base.dtype().is_float() { DType::F64 } else { base.dtype() };
    one(base.cast(common).binary(Pow, exponent.cast(common)).cast(base.dtype()))
}

fn shrink<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let input = node.input(0)?;
    let x = if input.dtype().is_float() { input } else { input.cast(DType::F64) };
    let shrunk = x - x.unary(Sign) * node.float("bias", 0.0);
    one(x.unary(Abs).is(Greater, node.float("lambd", 0.5)).select(shrunk, x.number(0.0)).cast(input.dtype()))
}
