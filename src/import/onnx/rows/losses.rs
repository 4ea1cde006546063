//! The losses of classifiers.

use super::indexing::gather_elements;
use super::normalization::softmax;
use super::reductions::along;
use super::{Row, one};
use crate::error::Result;
use crate::import::builder::Term;
use crate::import::onnx::node::NodeReader;
use crate::ops::compare::Comparison::Equal;
use crate::ops::reduce::ReduceFunction::Sum;
use crate::ops::unary::UnaryFunction::Neg;
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("NegativeLogLikelihoodLoss", |node| one(likelihood_loss(node, node.input(0)?)?)),
    ("SoftmaxCrossEntropyLoss", |node| {
        let logarithms = along(node.input(0)?, 1, false, &|x| softmax(x, true));
        Ok(vec![likelihood_loss(node, logarithms)?, logarithms])
    }),
];

#[derive(Clone, Copy)]
enum Reduction {
    Mean,
    Sum,
    None,
}

/// The classes lie along axis 1 of the `logarithms`.
fn likelihood_loss<'a>(node: &NodeReader<'a>, logarithms: Term<'a>) -> Result<Term<'a>> {
    let given = node.input(1)?.cast(DType::I64);
    let is_ignored = node.get("ignore_index").map(|index| given.compare(Equal, node.sheet.int(index.int)));
    let unless_ignored = |x: Term<'a>| is_ignored.map_or(x, |is_ignored| is_ignored.select(x.number(0.0), x));
    let labels = unless_ignored(given);
    let weights = node.optional(2).map(|weights| weights.gather(labels, 0));
    let weights = unless_ignored(weights.unwrap_or_else(|| logarithms.number(1.0).fill(labels.shape())));
    let losses = unless_ignored(gather_elements(logarithms, labels.expand(1), 1).squeeze(1).unary(Neg)) * weights;
    let total = |x: Term<'a>| x.flat().reduce_away(Sum, node.sheet.int(0));
    let reductions = [("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)];
    Ok(match node.choice("reduction", &reductions)? {
        Reduction::Mean => total(losses) / total(weights),
        Reduction::Sum => total(losses),
        Reduction::None => losses,
    })
}
