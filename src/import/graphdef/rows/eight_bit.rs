//! The operators on quantised tensors that TensorFlow 1's graph transforms write. They compute in float32 here.

use std::sync::Arc;

use super::quantize::{Quantized, Scheme, dequantize, limits, quantize_to};
use super::{Row, import_as};
use crate::error::{Result, ensure};
use crate::graph::ValueId;
use crate::import::builder::Unranked;
use crate::import::graphdef::node::{Imported, NodeReader};
use crate::ops::binary::BinaryFunction::{self, Add, Max, Min, Mul};
use crate::ops::grid::{Grid, Snap, Ties};
use crate::ops::movement::Reshape;
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::ops::unary::UnaryFunction;
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("QuantizeDownAndShrinkRange", |node| {
        let reals = reals(node, [0, 1, 2])?;
        let range = range_in_use(node, reals)?;
        quantize_to(node, reals, range, node.def.dtype("out_type")?)?.outputs()
    }),
    ("QuantizedAdd", |node| sum(node, 1 << 14)),
    ("QuantizedAvgPool", |node| {
        // A mean that should be whole may come out just below, and is about to be rounded down.
        let window: f32 = node.def.list("ksize").ints.iter().map(|&size| size as f32).product();
        on_integers(node, "AvgPool", 0.5 / window)
    }),
    ("QuantizedBiasAdd", |node| sum(node, 1 << 17)),
    ("QuantizedConcat", concat),
    ("QuantizedConv2D", |node| product(node, "Conv2D")),
    ("QuantizedMatMul", |node| product(node, "MatMul")),
    ("QuantizedMaxPool", |node| on_integers(node, "MaxPool", 0.0)),
    ("QuantizedMul", |node| product(node, "Mul")),
    ("QuantizedRelu", |node| {
        let input = Quantized::at(node, [0, 1, 2])?;
        let integers = bounded(node, input, Max, 0.0)?;
        Quantized { integers, ..input }.outputs()
    }),
    ("QuantizedRelu6", |node| {
        let mut input = Quantized::at(node, [0, 1, 2])?;
        input.integers = bounded(node, input, Max, 0.0)?;
        input.integers = bounded(node, input, Min, 6.0)?;
        input.outputs()
    }),
    ("QuantizedReshape", |node| {
        let [integers, shape, min, max] = node.first()?;
        Quantized { integers: node.apply(Reshape, &[integers, shape]), min, max }.outputs()
    }),
    ("RequantizationRange", |node| {
        let reals = reals(node, [0, 1, 2])?;
        Ok(range_in_use(node, reals)?.into())
    }),
    ("Requantize", |node| {
        let [_, _, _, min, max] = node.first()?;
        let reals = reals(node, [0, 1, 2])?;
        quantize_to(node, reals, [min, max], node.def.dtype("out_type")?)?.outputs()
    }),
];

/// The positions of the operands of an operator that has two.
const OPERANDS: [[usize; 3]; 2] = [[0, 2, 3], [1, 4, 5]];

fn reals(node: &mut NodeReader<'_>, positions: [usize; 3]) -> Result<ValueId> {
    dequantize(node, Quantized::at(node, positions)?, Scheme::MIN_FIRST)
}

/// From the least value, or zero, to the greatest.
fn range_in_use(node: &mut NodeReader<'_>, reals: ValueId) -> Result<[ValueId; 2]> {
    let inputs = [node.reshape(reals, &[-1])?, node.int(0)?];
    let least = node.apply(Reduce { function: ReduceFunction::Min, keep_dims: false }, &inputs);
    let greatest = node.apply(Reduce { function: ReduceFunction::Max, keep_dims: false }, &inputs);
    Ok([node.with_number(Min, least, 0.0)?, greatest])
}

/// `function` of each integer and the one that stands for `real`.
fn bounded(node: &mut NodeReader<'_>, input: Quantized, function: BinaryFunction, real: f32) -> Result<ValueId> {
    let real = node.number(real, input.min)?;
    let bound = quantize_to(node, real, [input.min, input.max], node.dtype(input.integers))?;
    Ok(node.binary(function, input.integers, bound.integers))
}

/// Runs the float operator `op` on the integers, adds `margin` and rounds down. The range stays.
fn on_integers(node: &mut NodeReader<'_>, op: &str, margin: f32) -> Imported {
    let input = Quantized::at(node, [0, 1, 2])?;
    let floats = node.cast(input.integers, DType::F32);
    let results = import_as(node, op, &[floats])?[0];
    let results = node.with_number(Add, results, margin)?;
    Quantized { integers: node.cast(results, node.dtype(input.integers)), ..input }.outputs()
}

/// Runs the float operator `op` on each operand's steps from zero. A step of the result is the product of theirs.
fn product(node: &mut NodeReader<'_>, op: &str) -> Imported {
    let mut operands = Vec::new();
    let mut steps = Vec::new();
    for positions in OPERANDS {
        let Quantized { integers, min, max } = Quantized::at(node, positions)?;
        let [lowest, highest] = limits(node.dtype(integers))?;
        let grid = Arc::new(move |[min, max]: [f32; 2]| {
            let step = (max - min) / (highest - lowest);
            let first = if step == 0.0 { 0.0 } else { libm::roundf(min / step) };
            Ok(Grid { offset: first - lowest, range: [0.0, step], ..Grid::PLAIN })
        });
        let inputs = [node.cast(integers, DType::F32), min, max];
        let [operand, _, step] =
            node.emit_each(Snap { axis: None, ties: Ties::ToEven, grid }, &inputs, [DType::F32; 3]);
        operands.push(operand);
        steps.push(step);
    }
    let sums = import_as(node, op, &operands)?[0];
    let sums = node.unary(UnaryFunction::Round, sums);
    let step = node.binary(Mul, steps[0], steps[1]);
    let [lowest, highest] = limits(DType::I32)?;
    let min = node.with_number(Mul, step, lowest)?;
    let max = node.with_number(Mul, step, highest)?;
    Quantized { integers: node.cast(sums, DType::I32), min, max }.outputs()
}

/// The result's range is `headroom` times as wide as the operands need.
fn sum(node: &mut NodeReader<'_>, headroom: i32) -> Imported {
    let [_, _, ends @ ..] = node.first::<6>()?;
    let terms = [reals(node, OPERANDS[0])?, reals(node, OPERANDS[1])?];
    let sums = node.binary(Add, terms[0], terms[1]);
    let widest = widest(node, &ends)?;
    let range = [node.with_number(Mul, widest, -headroom as f32)?, node.with_number(Mul, widest, headroom as f32)?];
    quantize_to(node, sums, range, DType::I32)?.outputs()
}

/// The greatest distance from zero.
fn widest(node: &mut NodeReader<'_>, ends: &[ValueId]) -> Result<ValueId> {
    let mut widest = node.number(0.0, ends[0])?;
    for &end in ends {
        let distance = node.unary(UnaryFunction::Abs, end);
        widest = node.binary(Max, widest, distance);
    }
    Ok(widest)
}

/// Inputs: the axis, then all the parts, all their least values, and all their greatest.
fn concat(node: &mut NodeReader<'_>) -> Imported {
    let [axis, first] = node.first()?;
    let count = node.inputs.len() / 3;
    ensure!(node.inputs.len() == 1 + 3 * count, InvalidModel, "each part wants a range");
    let ends = &node.inputs[1 + count..];
    let mut parts = vec![axis];
    for part in 1..=count {
        parts.push(reals(node, [part, count + part, 2 * count + part])?);
    }
    let joined = import_as(node, "Concat", &parts)?[0];
    let dtype = node.dtype(first);
    let range = if dtype == DType::U8 {
        let zero = node.number(0.0, joined)?;
        let min = ends[..count].iter().fold(zero, |min, &end| node.binary(Min, min, end));
        [min, ends[count + 1..].iter().fold(ends[count], |max, &end| node.binary(Max, max, end))]
    } else {
        let widest = widest(node, ends)?;
        [node.unary(UnaryFunction::Neg, widest), widest]
    };
    quantize_to(node, joined, range, dtype)?.outputs()
}
