//! Reductions, running sums, and the search for extremes.

use std::sync::Arc;

use super::{Row, one};
use crate::error::{Result, ensure};
use crate::import::builder::{Term, position};
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::ops::arg_extreme::ArgExtreme;
use crate::ops::cumulative::Cumulative;
use crate::ops::movement::{Measure, OneHot};
use crate::ops::onnx::Unique;
use crate::ops::reduce::ReduceFunction::{self, *};
use crate::ops::top_k::TopK;
use crate::ops::unary::UnaryFunction::{Abs, Exp, IsFinite, Log, Neg, Not, Sqrt, Square};
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("ArgMax", |node| arg_extreme(node, true)),
    ("ArgMin", |node| arg_extreme(node, false)),
    ("CumProd", |node| cumulative(node, Product)),
    ("CumSum", |node| cumulative(node, Sum)),
    ("Hardmax", |node| one(along_axis(node, &hardmax)?)),
    ("ReduceL1", |node| one(reduce(node, Sum, node.input(0)?.unary(Abs))?)),
    ("ReduceL2", |node| in_floats(node, &|x| Ok(reduce(node, Sum, x.unary(Square))?.unary(Sqrt)))),
    ("ReduceLogSum", |node| in_floats(node, &|x| Ok(reduce(node, Sum, x)?.unary(Log)))),
    ("ReduceLogSumExp", |node| in_floats(node, &|x| log_sum_exp(node, x))),
    ("ReduceMax", |node| extreme(node, Max, Any)),
    ("ReduceMean", |node| plain(node, Mean)),
    ("ReduceMin", |node| extreme(node, Min, All)),
    ("ReduceProd", |node| plain(node, Product)),
    ("ReduceSum", |node| plain(node, Sum)),
    ("ReduceSumSquare", |node| one(reduce(node, Sum, node.input(0)? * node.input(0)?)?)),
    ("TopK", top_k),
    ("Unique", unique),
];

fn plain<'a>(node: &NodeReader<'a>, function: ReduceFunction) -> Lowered<'a> {
    one(reduce(node, function, node.input(0)?)?)
}

fn extreme<'a>(node: &NodeReader<'a>, of_numbers: ReduceFunction, of_flags: ReduceFunction) -> Lowered<'a> {
    let x = node.input(0)?;
    if !x.dtype().is_float() {
        return plain(node, if x.dtype() == DType::Bool { of_flags } else { of_numbers });
    }
    // Of no floats the kernel gives the last finite one, and dividing that by zero gives the infinity that is wanted.
    let has_any = x.apply_as(DType::I64, Measure::Size, &[]).cast(DType::Bool).cast(x.dtype());
    one(reduce(node, of_numbers, x)? / has_any.of_rank(Some(0)))
}

fn in_floats<'a>(node: &NodeReader<'a>, compute: &dyn Fn(Term<'a>) -> Result<Term<'a>>) -> Lowered<'a> {
    let x = node.input(0)?;
    one(compute(if x.dtype().is_float() { x } else { x.cast(DType::F64) })?.cast(x.dtype()))
}

/// With none listed, that is all of them, unless the node says that it is none.
fn axes<'a>(node: &NodeReader<'a>) -> Result<Term<'a>> {
    let listed = node.list("axes", 1);
    if node.flag("noop_with_empty_axes") || listed.constant_ints().is_some_and(|axes| !axes.is_empty()) {
        return Ok(listed);
    }
    Ok(node.sheet.derive([node.input(0)?.shape(), listed], |[shape, listed]| {
        Ok(if listed.is_empty() { (0..shape.len() as i64).collect() } else { listed.to_vec() })
    }))
}

fn reduce<'a>(node: &NodeReader<'a>, function: ReduceFunction, x: Term<'a>) -> Result<Term<'a>> {
    let keeps_axes = node.int("keepdims", 1) != 0;
    Ok(if keeps_axes { x.reduce(function, axes(node)?) } else { x.reduce_away(function, axes(node)?) })
}

fn log_sum_exp<'a>(node: &NodeReader<'a>, x: Term<'a>) -> Result<Term<'a>> {
    let largest = x.reduce(Max, axes(node)?);
    let shift = largest.unary(IsFinite).select(largest, x.number(0.0));
    let logarithm = reduce(node, Sum, (x - shift).unary(Exp))?.unary(Log);
    Ok(logarithm + shift.reshape_like(logarithm))
}

fn arg_extreme<'a>(node: &NodeReader<'a>, largest: bool) -> Lowered<'a> {
    let x = node.input(0)?;
    let axis = node.int("axis", 0);
    let first = |x: Term<'a>| x.apply_as(DType::I64, ArgExtreme { largest }, &[node.sheet.int(axis)]);
    let found = if node.flag("select_last_index") { x.size(axis) - 1.0 - first(x.reverse(&[axis])) } else { first(x) };
    one(if node.int("keepdims", 1) != 0 { found.expand(axis) } else { found })
}

fn cumulative<'a>(node: &NodeReader<'a>, function: ReduceFunction) -> Lowered<'a> {
    let op = Cumulative { function, exclusive: node.flag("exclusive"), reverse: node.flag("reverse") };
    one(node.input(0)?.apply(op, &[node.input(1)?]))
}

/// Applies a function of the last axis to the node's axis. Before opset 13, all the axes after that count with it.
pub(super) fn along_axis<'a>(node: &NodeReader<'a>, function: &dyn Fn(Term<'a>) -> Term<'a>) -> Result<Term<'a>> {
    let x = node.input(0)?;
    let merges = node.opset < 13;
    Ok(along(x, node.int("axis", if merges { 1 } else { -1 }), merges, function))
}

pub(super) fn along<'a>(x: Term<'a>, axis: i64, merges: bool, function: &dyn Fn(Term<'a>) -> Term<'a>) -> Term<'a> {
    if axis == -1 || !merges {
        return function(x.move_axis(axis, -1)).of_rank(x.rank()).move_axis(-1, axis);
    }
    let rows = x.reshaped(move |shape| {
        let (kept, merged) = shape.split_at(position(axis, shape)?);
        Ok([kept, &[merged.iter().product()]].concat())
    });
    function(rows).reshape_like(x)
}

fn hardmax(x: Term<'_>) -> Term<'_> {
    let found = x.apply_as(DType::I64, ArgExtreme { largest: true }, &[x.sheet.int(-1)]);
    found.apply_as(x.dtype(), OneHot { axis: -1 }, &[x.size(-1), x.number(1.0), x.number(0.0)])
}

fn top_k<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let x = node.input(0)?;
    ensure!(x.dtype() != DType::U64, Unsupported, "Serin lacks the ordering of uint64");
    let count = node.optional(1).unwrap_or_else(|| node.sheet.int(node.int("k", 1)));
    let axis = node.int("axis", -1);
    // Sorted results also do for a node that leaves their order open.
    node.get("sorted");
    let wants_largest = node.int("largest", 1) != 0;
    let reversal = if x.dtype().is_float() { Neg } else { Not };
    let ordered = |x: Term<'a>| if wants_largest { x } else { x.unary(reversal) };
    let found = node.sheet.emit(Arc::new(TopK), &[ordered(x).move_axis(axis, -1), count], &[x.dtype(), DType::I64]);
    Ok([ordered(found[0]), found[1]].map(|result| result.of_rank(x.rank()).move_axis(-1, axis)).to_vec())
}

fn unique<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let input = node.input(0)?;
    ensure!(input.dtype().size() > 0, Unsupported, "Serin lacks this operator for {}", input.dtype());
    let (x, axis) = node.get("axis").map_or_else(|| (input.flat(), 0), |axis| (input, axis.int));
    // Adding zero makes both zeros the same.
    let keys = if x.dtype().is_float() { x.cast(DType::F64) + 0.0 } else { x.cast(DType::I64) };
    let op = Unique { sorts: node.int("sorted", 1) != 0 };
    let found = node.sheet.emit(Arc::new(op), &[keys.move_axis(axis, 0)], &[DType::I64; 3]);
    Ok([&[x.gather(found[0], axis)], &found[..]].concat())
}
