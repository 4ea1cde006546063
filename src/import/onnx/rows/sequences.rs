//! Sequences of tensors, and optional values, which are either always there or never.

use std::sync::Arc;

use super::control::{Body, graph};
use super::{Row, one};
use crate::error::{Result, err};
use crate::import::builder::{Term, position};
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::ops::onnx::SequenceOp;
use crate::tensor::{DType, try_collect};

pub(super) const ROWS: &[Row] = &[
    ("ConcatFromSequence", |node| {
        let op = SequenceOp::Join { axis: node.require("axis")?.int, stacks: node.flag("new_axis") };
        one(node.input(0)?.apply_as(item_type(node.input(0)?)?, op, &[]))
    }),
    ("Optional", |node| {
        node.get("type");
        one(node.optional(0).ok_or_else(|| err!(Unsupported, "Serin lacks empty optional values"))?)
    }),
    ("OptionalGetElement", |node| one(node.input(0)?)),
    ("OptionalHasElement", |node| one(node.sheet.number(node.optional(0).is_some().into(), DType::Bool))),
    ("SequenceAt", |node| one(item(node.input(0)?, node.input(1)?)?)),
    ("SequenceConstruct", |node| one(sequence(node, SequenceOp::Construct, &node.rest(0)?, node.input(0)?.dtype()))),
    ("SequenceEmpty", |node| one(sequence(node, SequenceOp::Construct, &[], node.dtype("dtype", DType::F32)?))),
    ("SequenceErase", |node| {
        let position = node.optional(1).unwrap_or_else(|| node.sheet.int(-1));
        one(sequence(node, SequenceOp::Erase, &[node.input(0)?, position], item_type(node.input(0)?)?))
    }),
    ("SequenceInsert", |node| {
        let inputs = Vec::from_iter(node.first::<2>()?.into_iter().chain(node.optional(2)));
        one(sequence(node, SequenceOp::Insert, &inputs, inputs[1].dtype()))
    }),
    ("SequenceLength", |node| one(length(node.input(0)?))),
    ("SequenceMap", map),
    ("SplitToSequence", split),
];

fn item_type(sequence: Term<'_>) -> Result<DType> {
    sequence.item_type().ok_or_else(|| err!(TypeMismatch, "wants a sequence, got {}", sequence.dtype()))
}

fn sequence<'a>(node: &NodeReader<'a>, op: SequenceOp, inputs: &[Term<'a>], item_type: DType) -> Term<'a> {
    node.sheet.emit(Arc::new(op), inputs, &[DType::Variant])[0].holding(Some(item_type))
}

fn item<'a>(sequence: Term<'a>, position: Term<'a>) -> Result<Term<'a>> {
    Ok(sequence.apply_as(item_type(sequence)?, SequenceOp::At, &[position]))
}

fn length(sequence: Term<'_>) -> Term<'_> {
    sequence.apply_as(DType::I64, SequenceOp::Length, &[])
}

fn split<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let x = node.input(0)?;
    let axis = node.int("axis", 0);
    let drops_axis = node.int("keepdims", 1) == 0 && node.optional(1).is_none();
    let given = node.optional(1).unwrap_or_else(|| node.sheet.int(1));
    // A scalar is the size of every part but the last.
    let sizes = node.sheet.derive([x.shape(), given, given.shape()], move |[shape, sizes, layout]| {
        let whole = shape[position(axis, shape)?] as usize;
        match sizes {
            &[size @ 1..=i64::MAX] if layout.is_empty() => {
                try_collect((0..whole).step_by(size as usize).map(|start| size.min((whole - start) as i64)))
            }
            _ => try_collect(sizes.iter().copied()),
        }
    });
    one(sequence(node, SequenceOp::Split { axis, drops_axis }, &[x, sizes], x.dtype()))
}

/// A loop that carries a growing sequence for each output.
fn map<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let graph = graph(node, "body")?;
    let empty = sequence(node, SequenceOp::Construct, &[], DType::F32);
    let body = Body::new(node);
    let round = body.start(length(node.input(0)?), None, &vec![empty; graph.outputs.len()]);
    let mut items = Vec::new();
    for input in node.rest(0)?.into_iter().map(|input| body.capture(input)) {
        items.push(if input.dtype() == DType::Variant { item(input, round.index)? } else { input });
    }
    let results = body.lower(graph, &[graph], &items)?;
    let grown = round.carried.iter().zip(results);
    let grown =
        grown.map(|(sequence, result)| sequence.apply(SequenceOp::Insert, &[result]).holding(Some(result.dtype())));
    body.repeat(&round, round.condition, &Vec::from_iter(grown))
}
