//! Operators that make tensors: constants, ranges and random numbers.

use super::indexing::diagonals;
use super::{Row, one};
use crate::error::{Result, bail, err};
use crate::import::builder::Term;
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::ops::compare::Comparison::{Equal, Greater, Less};
use crate::ops::movement::Range;
use crate::ops::random::{Multinomial, Random, Stream};
use crate::tensor::{DType, Tensor};

pub(super) const ROWS: &[Row] = &[
    ("Bernoulli", |node| {
        let chances = node.input(0)?;
        let drawn = random(node, chances.shape(), false).compare(Less, chances.cast(DType::F32));
        one(drawn.cast(node.dtype("dtype", chances.dtype())?))
    }),
    ("Constant", |node| one(node.scope.constant(constant(node)?))),
    ("ConstantOfShape", |node| {
        let value = node.get("value").map(|_| tensor(node)).transpose()?;
        let value = value.map_or_else(|| node.sheet.number(0.0, DType::F32), |value| node.scope.constant(value));
        one(value.fill(node.input(0)?))
    }),
    ("EyeLike", |node| {
        let x = node.input(0)?;
        one(diagonals(x).compare(Equal, node.sheet.int(node.int("k", 0))).cast(node.dtype("dtype", x.dtype())?))
    }),
    ("Multinomial", |node| {
        let count = node.sheet.int(node.int("sample_size", 1));
        let op = Multinomial { stream: stream(node) };
        one(node.input(0)?.cast(DType::F32).apply_as(node.dtype("dtype", DType::I32)?, op, &[count]))
    }),
    ("RandomNormal", |node| normal(node, node.list("shape", 0), DType::F32)),
    ("RandomNormalLike", |node| normal(node, node.input(0)?.shape(), node.input(0)?.dtype())),
    ("RandomUniform", |node| uniform(node, node.list("shape", 0), DType::F32)),
    ("RandomUniformLike", |node| uniform(node, node.input(0)?.shape(), node.input(0)?.dtype())),
    ("Range", range),
];

fn tensor(node: &NodeReader<'_>) -> Result<Tensor> {
    let tensor = node.require("value")?.tensor.as_ref().ok_or_else(|| err!(InvalidModel, "'value' is no tensor"))?;
    node.scope.context.storage.tensor(tensor)
}

fn constant(node: &NodeReader<'_>) -> Result<Tensor> {
    let names = ["value", "value_float", "value_floats", "value_int", "value_ints", "value_string", "value_strings"];
    match names.into_iter().find_map(|name| Some((name, node.get(name)?))) {
        Some(("value", _)) => tensor(node),
        Some(("value_float", value)) => Tensor::from_slice([], &[value.float]),
        Some(("value_floats", value)) => Tensor::from_slice([value.floats.len()], &value.floats),
        Some(("value_int", value)) => Tensor::from_slice([], &[value.int]),
        Some(("value_ints", value)) => Tensor::from_slice([value.ints.len()], &value.ints),
        Some(("value_string", value)) => Tensor::from_strings([], std::slice::from_ref(&value.text)),
        Some((_, value)) => Tensor::from_strings([value.texts.len()], &value.texts),
        None => bail!(Unsupported, "Serin lacks sparse constants"),
    }
}

fn range<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let dtype = node.input(0)?.dtype();
    let [start, limit, step] = node.first()?.map(|x| if dtype == DType::I16 { x.cast(DType::I32) } else { x });
    // Steps that lead away from the limit make an empty range.
    let limit = step.is(Greater, 0.0).select(limit.max(start), limit.min(start));
    one(start.apply(Range, &[limit, step]).cast(dtype).of_rank(Some(1)))
}

fn stream(node: &NodeReader<'_>) -> Stream {
    let seeds = node.get("seed").map_or([0, 0], |seed| [seed.float.to_bits().into(), 1]);
    Stream { id: node.scope.context.serial_number(), seeds }
}

fn random<'a>(node: &NodeReader<'a>, sizes: Term<'a>, normal: bool) -> Term<'a> {
    sizes.apply_as(DType::F32, Random { stream: stream(node), normal }, &[])
}

fn normal<'a>(node: &NodeReader<'a>, sizes: Term<'a>, dtype: DType) -> Lowered<'a> {
    let drawn = random(node, sizes, true) * node.float("scale", 1.0) + node.float("mean", 0.0);
    one(drawn.cast(node.dtype("dtype", dtype)?))
}

fn uniform<'a>(node: &NodeReader<'a>, sizes: Term<'a>, dtype: DType) -> Lowered<'a> {
    let low = node.float("low", 0.0);
    let drawn = random(node, sizes, false) * (node.float("high", 1.0) - low) + low;
    one(drawn.cast(node.dtype("dtype", dtype)?))
}
