//! Operators that pick or place elements by index. A negative index counts from the end.

use super::{Row, one};
use crate::error::{Result, ensure};
use crate::import::builder::{Term, position};
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::kernels::combine::Combine;
use crate::ops::binary::BinaryFunction::{FloorDiv, FloorMod};
use crate::ops::compare::Comparison::{GreaterEqual, LessEqual};
use crate::ops::movement::{GatherNd, OneHot, ReverseSequence, ScatterNd, Where};
use crate::ops::onnx::ElementOffsets;
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("Compress", |node| {
        let [input, condition] = node.first()?;
        let (x, axis) = node.get("axis").map_or_else(|| (input.flat(), 0), |axis| (input, axis.int));
        one(x.gather(condition.apply_as(DType::I64, Where, &[]).flat(), axis))
    }),
    ("Gather", |node| {
        let [x, indices] = node.first()?;
        one(gather(x, indices, node.int("axis", 0)))
    }),
    ("GatherElements", |node| one(gather_elements(node.input(0)?, node.input(1)?, node.int("axis", 0)))),
    ("GatherND", gather_slices),
    ("NonZero", |node| one(node.input(0)?.apply_as(DType::I64, Where, &[]).transpose(&[1, 0]))),
    ("OneHot", one_hot),
    ("ReverseSequence", |node| {
        let op = ReverseSequence { sequence_axis: node.int("time_axis", 0), batch_axis: node.int("batch_axis", 1) };
        one(node.input(0)?.apply(op, &[node.input(1)?]))
    }),
    ("Scatter", scatter_elements),
    ("ScatterElements", scatter_elements),
    ("ScatterND", |node| {
        let [x, indices, updates] = node.first()?;
        one(scatter(node, x, wrapped_tuples(x, indices, 0), updates)?.of_rank(x.rank()))
    }),
    ("TensorScatter", update_cache),
    ("Trilu", triangle),
];

pub(super) fn gather<'a>(x: Term<'a>, indices: Term<'a>, axis: i64) -> Term<'a> {
    let counts_from_start = indices.constant_ints().is_some_and(|indices| indices.iter().all(|&index| index >= 0));
    x.gather(if counts_from_start { indices } else { indices.wrapped(x.size(axis)) }, axis)
}

fn offsets<'a>(x: Term<'a>, indices: Term<'a>, axis: i64) -> Term<'a> {
    indices.cast(DType::I64).apply(ElementOffsets { axis }, &[x.shape()])
}

pub(super) fn gather_elements<'a>(x: Term<'a>, indices: Term<'a>, axis: i64) -> Term<'a> {
    x.flat().gather(offsets(x, indices, axis), 0).of_rank(x.rank())
}

/// Tuples of positions along the axes of `x` from `first` on.
fn wrapped_tuples<'a>(x: Term<'a>, tuples: Term<'a>, first: i64) -> Term<'a> {
    let sizes = x.sheet.derive([x.shape(), tuples.shape()], move |[shape, tuples]| {
        let depth = tuples[position(-1, tuples)?] as usize;
        Ok(shape.iter().copied().skip(first as usize).take(depth).collect())
    });
    tuples.wrapped(sizes)
}

fn gather_slices<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [x, tuples] = node.first()?;
    let shared = node.int("batch_dims", 0);
    ensure!(shared >= 0, InvalidModel, "'batch_dims' cannot be {shared}");
    let tuples = wrapped_tuples(x, tuples.cast(DType::I64), shared);
    if shared == 0 {
        return one(x.apply(GatherNd, &[tuples]));
    }
    // The shared axes become one, and each tuple starts with its position along that.
    let merged = x.reshaped(move |shape| {
        let (batch, rest) = shape.split_at(position(shared, shape)?);
        Ok([&[batch.iter().product()], rest].concat())
    });
    let column = tuples.by_shape(|shape| Ok([&shape[..position(-1, shape)?], &[1]].concat()));
    let entries = tuples.by_shape(move |shape| {
        let (batch, rest) = shape.split_at(position(shared, shape)?);
        Ok([batch, &vec![1; rest.len()]].concat())
    });
    let positions = merged.size(0).range().reshape(entries).broadcast_to(column);
    one(merged.apply(GatherNd, &[positions.concat(&[tuples], -1)]))
}

fn one_hot<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [indices, depth, values] = node.first()?;
    let depth = depth.cast(DType::I64).scalar();
    let op = OneHot { axis: node.int("axis", -1) };
    one(indices.cast(DType::I64).wrapped(depth).apply_as(values.dtype(), op, &[depth, values.row(1), values.row(0)]))
}

fn scatter<'a>(node: &NodeReader<'a>, x: Term<'a>, tuples: Term<'a>, updates: Term<'a>) -> Result<Term<'a>> {
    use Combine::*;
    let reductions = [("none", Some(Replace)), ("add", Some(Add)), ("mul", Some(Multiply))];
    let more = [("max", Some(Max)), ("min", Some(Min)), ("mean", None)];
    if let Some(combine) = node.choice("reduction", &[reductions, more].concat())? {
        return Ok(x.apply(ScatterNd { combine }, &[tuples, updates]));
    }
    // The sums of a narrow type would overflow.
    let wide = if x.dtype().is_float() { DType::F64 } else { DType::I64 };
    let ones = |like: Term<'a>| node.sheet.number(1.0, wide).fill(like.shape());
    let sums = x.cast(wide).apply(ScatterNd { combine: Add }, &[tuples, updates.cast(wide)]);
    let counts = ones(x).apply(ScatterNd { combine: Add }, &[tuples, ones(updates)]);
    Ok(if wide.is_float() { sums / counts } else { sums.binary(FloorDiv, counts) }.cast(x.dtype()))
}

fn scatter_elements<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [x, indices, updates] = node.first()?;
    let places = offsets(x, indices, node.int("axis", 0)).expand(-1);
    one(scatter(node, x.flat(), places, updates)?.reshape_like(x))
}

/// Writes a run of positions in each entry of a batch.
fn update_cache<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let axis = node.int("axis", -2);
    let [cache, update] = node.first()?.map(|x| x.move_axis(axis, 1));
    let starts = node.optional(2).unwrap_or_else(|| node.sheet.int(0).fill(cache.size(0).flat()));
    let mut positions = starts.expand(1) + update.size(1).range();
    if node.choice("mode", &[("linear", false), ("circular", true)])? {
        positions = positions.binary(FloorMod, cache.size(1));
    }
    let entries = cache.size(0).range().expand(1).broadcast_to(positions.shape());
    let tuples = entries.expand(2).concat(&[positions.expand(2)], 2);
    one(cache.apply(ScatterNd { combine: Combine::Replace }, &[tuples, update]).move_axis(1, axis))
}

/// For each element of a matrix in the last two axes of `x`, its column less its row.
pub(super) fn diagonals(x: Term<'_>) -> Term<'_> {
    x.size(-1).range() - x.size(-2).range().expand(1)
}

fn triangle<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let x = node.input(0)?;
    let edge = node.optional(1).map_or_else(|| node.sheet.int(0), Term::scalar);
    let side = if node.int("upper", 1) != 0 { GreaterEqual } else { LessEqual };
    one(diagonals(x).compare(side, edge).select(x, x.number(0.0)).of_rank(x.rank()))
}
