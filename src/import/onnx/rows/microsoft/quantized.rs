//! Layers on integers.

use crate::error::Result;
use crate::import::builder::{Term, position};
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::import::onnx::rows::normalization::softmax;
use crate::import::onnx::rows::pooling::{average, global};
use crate::import::onnx::rows::products::gemm;
use crate::import::onnx::rows::quantization::{
    Scaling, dequantize, integer_product, quantize, quantize_to_fit, real_input,
};
use crate::import::onnx::rows::recurrent::{Cell, layer};
use crate::import::onnx::rows::reductions::along;
use crate::import::onnx::rows::{Row, one};
use crate::ops::reduce::ReduceFunction;
use crate::ops::unary::UnaryFunction::{LeakyRelu, Sigmoid};
use crate::tensor::DType;

pub(in crate::import::onnx) const ROWS: &[Row] = &[
    ("DequantizeLinear", dequantize),
    ("DynamicQuantizeLSTM", lstm),
    ("DynamicQuantizeMatMul", |node| {
        let [x, weights, scales] = node.first()?;
        let [bytes, scale, zero_point] = quantize_to_fit(x);
        let sums = integer_product(node, [bytes, weights], [Some(zero_point), node.optional(3)])?;
        one((sums.cast(DType::F32) * (scale * scales)).plus(node.optional(4)))
    }),
    ("MatMulIntegerToFloat", |node| {
        let [left, right, left_scale, right_scales] = node.first()?;
        let sums = integer_product(node, [left, right], [node.optional(4), node.optional(5)])?;
        one((sums.cast(DType::F32) * (left_scale * right_scales)).plus(node.optional(6)))
    }),
    ("QGemm", quantized_gemm),
    ("QLinearAdd", |node| stored(node, 6, real(node, 0)? + real(node, 3)?)),
    ("QLinearAveragePool", |node| {
        node.assume("channels_last", 0)?;
        stored(node, 3, average(node, real(node, 0)?)?)
    }),
    ("QLinearConcat", concat),
    ("QLinearGlobalAveragePool", |node| {
        node.assume("channels_last", 0)?;
        stored(node, 3, global(real(node, 0)?, ReduceFunction::Mean))
    }),
    ("QLinearLeakyRelu", |node| stored(node, 3, real(node, 0)?.unary(LeakyRelu(node.float("alpha", 0.01) as f32)))),
    ("QLinearMul", |node| stored(node, 6, real(node, 0)? * real(node, 3)?)),
    ("QLinearSigmoid", |node| stored(node, 3, real(node, 0)?.unary(Sigmoid))),
    ("QLinearSoftmax", |node| {
        let merges = node.require("opset")?.int < 13;
        stored(node, 3, along(real(node, 0)?, node.int("axis", -1), merges, &|x| softmax(x, false)))
    }),
    ("QLinearWhere", |node| {
        let chosen = node.input(0)?.select(real(node, 1)?, real(node, 4)?);
        one(Scaling::at(node, 7, 0)?.quantize(node, chosen, node.input(1)?.dtype())?)
    }),
    ("QuantizeLinear", quantize),
];

/// For an input that has one scale.
fn real<'a>(node: &NodeReader<'a>, index: usize) -> Result<Term<'a>> {
    real_input(node, index, 0)
}

/// Quantises a result to the type of the first input, with the scale at `index`.
fn stored<'a>(node: &NodeReader<'a>, index: usize, result: Term<'a>) -> Lowered<'a> {
    one(Scaling::at(node, index, 0)?.quantize(node, result, node.input(0)?.dtype())?)
}

fn concat<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let others = (5..node.def.inputs.len()).step_by(3).map(|index| real(node, index)).collect::<Result<Vec<_>>>()?;
    stored(node, 0, real(node, 2)?.concat(&others, node.require("axis")?.int))
}

fn quantized_gemm<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let weights = real_input(node, 3, i64::from(!node.flag("transB")))?;
    let scales = (node.input(1)?.flat() * node.input(4)?.flat()).scaled(node.float("alpha", 1.0));
    let bias = node.optional(6).map(|bias| (bias.cast(DType::F32) * scales).like(bias));
    let result = gemm(node, [real(node, 0)?, weights], bias);
    if node.optional(7).is_some() { stored(node, 7, result) } else { one(result) }
}

/// It runs in floats, on weights that are widened once.
fn lstm<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let widened = |index: usize, scales: usize| -> Result<Term<'a>> {
        let by_channel =
            |numbers: Term<'a>| numbers.cast(DType::F32).reshaped(|shape| Ok(vec![shape[position(0, shape)?], -1, 1]));
        let steps = node.input(index)?.transpose(&[0, 2, 1]).cast(DType::F32) - by_channel(node.input(scales + 1)?);
        Ok(steps * by_channel(node.input(scales)?))
    };
    layer(node, Cell::Lstm, [node.input(0)?, widened(1, 8)?, widened(2, 10)?])
}
