//! Operators on complex numbers, as arithmetic on their parts. These rows come first when an input is complex.

use super::{Row, import_as};
use crate::error::Result;
use crate::graph::ValueId;
use crate::import::builder::{AddNodes, Unranked};
use crate::import::graphdef::node::{Imported, NodeReader};
use crate::ops::binary::BinaryFunction::{Add, And, Atan2, Div, DivNoNan, Mul, Sub};
use crate::ops::compare::Comparison;
use crate::ops::movement::{Bitcast, Pack, Transpose};
use crate::ops::unary::{Unary, UnaryFunction};
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("Abs", |node| Ok(vec![real_function(node, UnaryFunction::Abs, node.input(0)?)])),
    ("AddN", |node| {
        let [first] = node.first()?;
        Ok(vec![node.inputs[1..].iter().fold(first, |sum, &term| node.binary(Add, sum, term))])
    }),
    ("Angle", |node| Ok(vec![angle(node, node.input(0)?)])),
    ("BatchMatMul", product),
    ("BatchMatMulV2", product),
    ("BatchMatMulV3", product),
    ("Conj", |node| Ok(vec![conjugate(node, node.input(0)?)])),
    ("ConjugateTranspose", |node| {
        let [input, order] = node.first()?;
        let conjugate = conjugate(node, input);
        Ok(vec![node.apply(Transpose, &[conjugate, order])])
    }),
    ("Cumsum", on_each_part),
    ("DivNoNan", |node| {
        let [dividend, divisor] = node.first()?;
        let quotient = node.binary(Div, dividend, divisor);
        let zero = node.number(0.0, divisor)?;
        let is_by_zero = are_equal(node, divisor, zero);
        Ok(vec![node.select(is_by_zero, zero, quotient)])
    }),
    ("Equal", |node| Ok(vec![are_equal(node, node.input(0)?, node.input(1)?)])),
    ("Exp", |node| Ok(vec![exp(node, node.input(0)?)])),
    ("Inv", |node| Ok(vec![reciprocal(node, node.input(0)?)?])),
    ("Log", |node| Ok(vec![log(node, node.input(0)?)])),
    ("MatMul", product),
    ("Mean", on_each_part),
    ("Neg", on_each_part),
    ("NotEqual", |node| {
        let are_equal = are_equal(node, node.input(0)?, node.input(1)?);
        Ok(vec![node.unary(UnaryFunction::Not, are_equal)])
    }),
    ("Pow", power),
    ("Reciprocal", |node| Ok(vec![reciprocal(node, node.input(0)?)?])),
    ("Rsqrt", |node| {
        let root = root(node, node.input(0)?)?;
        Ok(vec![reciprocal(node, root)?])
    }),
    ("Sign", |node| {
        let [input] = node.first()?;
        let magnitude = real_function(node, UnaryFunction::Abs, input);
        let parts = parts(node, input).map(|part| node.binary(DivNoNan, part, magnitude));
        Ok(vec![join(node, parts)])
    }),
    ("Sqrt", |node| Ok(vec![root(node, node.input(0)?)?])),
    ("Square", |node| Ok(vec![node.binary(Mul, node.input(0)?, node.input(0)?)])),
    ("Sum", on_each_part),
];

pub(super) fn is_complex(dtype: DType) -> bool {
    matches!(dtype, DType::Complex64 | DType::Complex128)
}

/// From a real and an imaginary part of one shape.
pub(super) fn join(node: &mut NodeReader<'_>, parts: [ValueId; 2]) -> ValueId {
    let dtype = if node.dtype(parts[0]) == DType::F64 { DType::Complex128 } else { DType::Complex64 };
    let pairs = node.apply(Pack { axis: -1 }, &parts);
    node.emit(Bitcast, &[pairs], dtype)
}

fn real_function(node: &mut NodeReader<'_>, function: UnaryFunction, input: ValueId) -> ValueId {
    let dtype = if node.dtype(input) == DType::Complex128 { DType::F64 } else { DType::F32 };
    node.emit(Unary(function), &[input], dtype)
}

fn parts(node: &mut NodeReader<'_>, input: ValueId) -> [ValueId; 2] {
    [UnaryFunction::Real, UnaryFunction::Imag].map(|part| real_function(node, part, input))
}

/// For an operator that is linear in its first input.
fn on_each_part(node: &mut NodeReader<'_>) -> Imported {
    let mut results = parts(node, node.input(0)?);
    for part in &mut results {
        *part = import_as(node, &node.def.op, &[&[*part], &node.inputs[1..]].concat())?[0];
    }
    Ok(vec![join(node, results)])
}

fn conjugate(node: &mut NodeReader<'_>, input: ValueId) -> ValueId {
    let [real, imaginary] = parts(node, input);
    let imaginary = node.unary(UnaryFunction::Neg, imaginary);
    join(node, [real, imaginary])
}

fn angle(node: &mut NodeReader<'_>, input: ValueId) -> ValueId {
    let [real, imaginary] = parts(node, input);
    node.binary(Atan2, imaginary, real)
}

fn from_polar(node: &mut NodeReader<'_>, magnitude: ValueId, angle: ValueId) -> ValueId {
    let parts = [UnaryFunction::Cos, UnaryFunction::Sin].map(|wave| {
        let unit = node.unary(wave, angle);
        node.binary(Mul, magnitude, unit)
    });
    join(node, parts)
}

fn exp(node: &mut NodeReader<'_>, input: ValueId) -> ValueId {
    let [real, imaginary] = parts(node, input);
    let magnitude = node.unary(UnaryFunction::Exp, real);
    from_polar(node, magnitude, imaginary)
}

fn log(node: &mut NodeReader<'_>, input: ValueId) -> ValueId {
    let magnitude = real_function(node, UnaryFunction::Abs, input);
    let parts = [node.unary(UnaryFunction::Log, magnitude), angle(node, input)];
    join(node, parts)
}

fn root(node: &mut NodeReader<'_>, input: ValueId) -> Result<ValueId> {
    let magnitude = real_function(node, UnaryFunction::Abs, input);
    let magnitude = node.unary(UnaryFunction::Sqrt, magnitude);
    let angle = angle(node, input);
    let angle = node.with_number(Mul, angle, 0.5)?;
    Ok(from_polar(node, magnitude, angle))
}

fn reciprocal(node: &mut NodeReader<'_>, input: ValueId) -> Result<ValueId> {
    let one = node.number(1.0, input)?;
    Ok(node.binary(Div, one, input))
}

fn power(node: &mut NodeReader<'_>) -> Imported {
    let [base, exponent] = node.first()?;
    let log = log(node, base);
    let scaled = node.binary(Mul, exponent, log);
    let power = exp(node, scaled);
    // Zero has no logarithm. Its powers are zero, but for the zeroth.
    let zero = node.number(0.0, base)?;
    let is_zeroth = are_equal(node, exponent, zero);
    let of_zero = node.cast(is_zeroth, node.dtype(base));
    let is_of_zero = are_equal(node, base, zero);
    Ok(vec![node.select(is_of_zero, of_zero, power)])
}

fn are_equal(node: &mut NodeReader<'_>, left: ValueId, right: ValueId) -> ValueId {
    let left = parts(node, left);
    let right = parts(node, right);
    let [real, imaginary] = [0, 1].map(|part| node.compare(Comparison::Equal, left[part], right[part]));
    node.binary(And, real, imaginary)
}

/// Four real products. Those transpose an adjoint, which is conjugated here.
fn product(node: &mut NodeReader<'_>) -> Imported {
    let mut sides = node.first::<2>()?;
    for (side, adjoint) in sides.iter_mut().zip(["adj_x", "adj_y"]) {
        if node.def.flag(adjoint) {
            *side = conjugate(node, *side);
        }
    }
    let [[a, b], [c, d]] = sides.map(|side| parts(node, side));
    let mut multiply = |left, right| Result::Ok(import_as(node, &node.def.op, &[left, right])?[0]);
    let [ac, bd, ad, bc] = [multiply(a, c)?, multiply(b, d)?, multiply(a, d)?, multiply(b, c)?];
    let parts = [node.binary(Sub, ac, bd), node.binary(Add, ad, bc)];
    Ok(vec![join(node, parts)])
}
