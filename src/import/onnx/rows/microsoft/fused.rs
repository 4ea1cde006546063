//! Activations and norms with what comes before them.

use crate::import::builder::Term;
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::import::onnx::rows::elementwise::swish;
use crate::import::onnx::rows::normalization::Norm;
use crate::import::onnx::rows::products::matmul;
use crate::import::onnx::rows::{Row, one};
use crate::ops::reduce::ReduceFunction::Sum;
use crate::ops::unary::UnaryFunction::{Gelu, GeluTanh};
use crate::tensor::DType;

pub(in crate::import::onnx) const ROWS: &[Row] = &[
    ("BiasGelu", |node| one((node.input(0)? + node.input(1)?).unary(Gelu))),
    ("EmbedLayerNormalization", embed),
    ("FastGelu", |node| one(node.input(0)?.plus(node.optional(1)).unary(GeluTanh))),
    ("FusedMatMul", |node| {
        node.assume("transBatchA", 0)?;
        node.assume("transBatchB", 0)?;
        let [left, right] = node.first()?;
        let sides = [(left, "transA"), (right, "transB")];
        let [left, right] = sides.map(|(x, name)| if node.flag(name) { x.move_axis(-1, -2) } else { x });
        one(matmul(left, right).scaled(node.float("alpha", 1.0)))
    }),
    ("Gelu", |node| one(node.input(0)?.unary(Gelu))),
    ("QuickGelu", |node| one(swish(node.input(0)?, node.float("alpha", 1.702)))),
    ("SkipLayerNormalization", |node| {
        let [x, skipped, scales] = node.first()?;
        let sum = x.plus(node.optional(4)) + skipped;
        let Norm { values, mean, factor } = Norm::centered(sum, node.sheet.ints(&[-1]), node.float("epsilon", EPSILON));
        Ok(vec![(values * scales).plus(node.optional(3)), mean, factor, sum])
    }),
    ("SkipSimplifiedLayerNormalization", |node| {
        let [x, skipped, scales] = node.first()?;
        let sum = x.plus(node.optional(3)) + skipped;
        let Norm { values, mean, factor } =
            Norm::uncentered(sum, node.sheet.ints(&[-1]), node.float("epsilon", EPSILON));
        Ok(vec![values * scales, mean, factor, sum])
    }),
];

const EPSILON: f32 = 1e-12;

/// The first layer of BERT. Its second output is the length of each text.
fn embed<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [tokens, words, places, scales, offsets] = [0, 2, 3, 5, 6].map(|index| node.input(index));
    let tokens = tokens?;
    let positions = node.optional(8).unwrap_or_else(|| tokens.size(1).range());
    let segments = node.optional(4).zip(node.optional(1)).map(|(table, segments)| table.gather(segments, 0));
    let sum = (words?.gather(tokens, 0) + places?.gather(positions, 0)).plus(segments);
    let normal = Norm::centered(sum, node.sheet.ints(&[-1]), node.float("epsilon", EPSILON)).values;
    // This only says whether the second output is wanted.
    node.get("mask_index_type");
    let mask: Term<'a> = node.optional(7).unwrap_or_else(|| node.sheet.int(0).fill(tokens.shape()));
    Ok(vec![normal * scales? + offsets?, mask.cast(DType::I32).reduce_away(Sum, node.sheet.int(1)), sum])
}
