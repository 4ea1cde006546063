//! Operators that move data or compute shapes.

use super::{Row, output_count};
use crate::error::{Result, ensure, err};
use crate::graph::{Operator, ValueId};
use crate::import::builder::{AddNodes, Unranked};
use crate::import::graphdef::node::{Imported, NodeReader};
use crate::import::graphdef::proto::TensorShape;
use crate::import::graphdef::types;
use crate::kernels::combine::Combine;
use crate::ops::binary::BinaryFunction;
use crate::ops::compare::Comparison;
use crate::ops::ensure_shape::EnsureShape;
use crate::ops::hashtable::Unique;
use crate::ops::movement::*;
use crate::ops::tensorflow::{AxisFromInput, ListDiff, Roll};
use crate::tensor::{DType, try_filled};

pub(super) const ROWS: &[Row] = &[
    ("BatchToSpaceND", |node| node.direct(BatchToSpace)),
    ("Bitcast", |node| node.direct_as(Bitcast, node.def.dtype("type")?)),
    ("BroadcastArgs", |node| node.direct(BroadcastArgs)),
    ("BroadcastTo", |node| node.direct(BroadcastTo)),
    ("Concat", |node| {
        let [axis] = node.first()?;
        with_axis(node, &node.inputs[1..], axis, |axis| Concat { axis })
    }),
    ("ConcatV2", |node| {
        let last = node.inputs.len().saturating_sub(1);
        with_axis(node, &node.inputs[..last], node.input(last)?, |axis| Concat { axis })
    }),
    ("ConjugateTranspose", |node| node.direct(Transpose)),
    ("EnsureShape", |node| match node.def.shape("shape").and_then(TensorShape::sizes) {
        Some(sizes) => node.direct(EnsureShape { sizes }),
        None => pass(node),
    }),
    ("ExpandDims", |node| node.direct(ExpandDims)),
    ("Fill", |node| {
        let [_shape, value] = node.first()?;
        node.direct_like(Fill, value)
    }),
    ("Gather", |node| node.direct(Gather { axis: 0, batch_dims: 0 })),
    ("GatherNd", |node| node.direct(GatherNd)),
    ("GatherV2", |node| {
        let batch_dims = node.def.int_or("batch_dims", 0);
        // With batch dimensions, the axis 0 stands for the first after them.
        let gather = move |axis| Gather { axis: if axis == 0 { batch_dims.max(0) } else { axis }, batch_dims };
        let [data, indices, axis] = node.first()?;
        with_axis(node, &[data, indices], axis, gather)
    }),
    ("Identity", pass),
    ("IdentityN", |node| Ok(node.inputs.to_vec())),
    ("InvertPermutation", |node| {
        let [permutation] = node.first()?;
        let count = node.size(permutation, 0)?;
        let places = node.expand(permutation, 1)?;
        let order = count_to(node, count)?;
        let order = node.cast(order, node.dtype(permutation));
        Ok(vec![node.apply(ScatterNd { combine: Combine::Replace }, &[permutation, places, order])])
    }),
    ("ListDiff", |node| {
        let places = node.emit(ListDiff, node.inputs, DType::I64);
        let values = node.apply(Gather { axis: 0, batch_dims: 0 }, &[node.input(0)?, places]);
        Ok(vec![values, node.cast(places, node.def.dtype_or("out_idx", DType::I32))])
    }),
    ("MatrixBandPart", band_part),
    ("MatrixDiag", |node| node.direct(MatrixDiag)),
    ("MatrixSetDiag", |node| node.direct(MatrixSetDiag)),
    ("MirrorPad", |node| node.direct(MirrorPad { symmetric: node.def.text("mode") == b"SYMMETRIC" })),
    ("NoOp", |_| Ok(Vec::new())),
    ("OneHot", |node| {
        let [_indices, _depth, on_value] = node.first()?;
        node.direct_like(OneHot { axis: node.def.int_or("axis", -1) }, on_value)
    }),
    ("Ones", |node| filled(node, node.input(0)?, 1, node.def.dtype_or("T", DType::F32))),
    ("OnesLike", |node| {
        let shape = node.shape(node.input(0)?);
        filled(node, shape, 1, node.dtype(node.input(0)?))
    }),
    ("Pack", |node| node.direct(Pack { axis: node.def.int_or("axis", 0) })),
    ("Pad", |node| node.direct(Pad)),
    ("PadV2", |node| node.direct(Pad)),
    ("PlaceholderWithDefault", pass),
    ("PreventGradient", pass),
    ("Print", pass),
    ("Range", |node| node.direct(Range)),
    ("Rank", |node| node.direct_as(Measure::Rank, DType::I32)),
    ("Reshape", |node| node.direct(Reshape)),
    ("Reverse", |node| {
        let [input, is_reversed] = node.first()?;
        let places = node.emit(Where, &[is_reversed], DType::I64);
        let axes = node.reshape(places, &[-1])?;
        Ok(vec![node.apply(Reverse, &[input, axes])])
    }),
    ("ReverseSequence", |node| {
        node.direct(ReverseSequence {
            sequence_axis: node.def.int("seq_dim")?,
            batch_axis: node.def.int_or("batch_dim", 0),
        })
    }),
    ("ReverseV2", |node| node.direct(Reverse)),
    ("Roll", |node| node.direct(Roll)),
    ("ScatterNd", |node| {
        let [indices, updates, shape] = node.first()?;
        let zeros = filled(node, shape, 0, node.dtype(updates))?[0];
        let combine = if node.dtype(updates) == DType::Bool { Combine::Any } else { Combine::Add };
        Ok(vec![node.apply(ScatterNd { combine }, &[zeros, indices, updates])])
    }),
    ("Shape", |node| node.direct_as(Measure::Shape, out_type(node))),
    ("ShapeN", |node| {
        Ok(node.inputs.iter().map(|&input| node.emit(Measure::Shape, &[input], out_type(node))).collect())
    }),
    ("Size", |node| node.direct_as(Measure::Size, out_type(node))),
    ("Slice", |node| node.direct(Slice)),
    ("Snapshot", pass),
    ("SpaceToBatchND", |node| node.direct(SpaceToBatch)),
    ("Split", |node| {
        let [axis, value] = node.first()?;
        split(node, Split, &[value, axis], "num_split")
    }),
    ("SplitV", |node| split(node, SplitV, &node.first::<3>()?, "num_split")),
    ("Squeeze", |node| {
        let axes = [&node.def.list("squeeze_dims").ints[..], &node.def.list("axis").ints].concat();
        node.direct(Squeeze { axes })
    }),
    ("StopGradient", pass),
    ("StridedSlice", |node| {
        let masks = ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"];
        let [begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask] =
            masks.map(|mask| node.def.int_or(mask, 0) as u32);
        node.direct(StridedSlice {
            begin_mask,
            end_mask,
            ellipsis_mask,
            new_axis_mask,
            shrink_axis_mask,
            offset: false,
        })
    }),
    ("TensorScatterAdd", |node| node.direct(ScatterNd { combine: Combine::Add })),
    ("TensorScatterMax", |node| node.direct(ScatterNd { combine: Combine::Max })),
    ("TensorScatterMin", |node| node.direct(ScatterNd { combine: Combine::Min })),
    ("TensorScatterUpdate", |node| node.direct(ScatterNd { combine: Combine::Replace })),
    ("Tile", |node| node.direct(Tile)),
    ("Transpose", |node| node.direct(Transpose)),
    ("Unique", unique),
    ("UniqueV2", unique),
    ("Unpack", |node| split(node, Unpack { axis: node.def.int_or("axis", 0) }, &node.first::<1>()?, "num")),
    ("Where", |node| node.direct_as(Where, DType::I64)),
    ("Zeros", |node| filled(node, node.input(0)?, 0, node.def.dtype_or("T", DType::F32))),
    ("ZerosLike", |node| node.direct(ZerosLike)),
];

fn pass(node: &mut NodeReader<'_>) -> Imported {
    Ok(vec![node.input(0)?])
}

fn out_type(node: &NodeReader<'_>) -> DType {
    node.def.dtype_or("out_type", DType::I32)
}

/// The values, each broadcast to the shape of all.
pub(super) fn broadcast_together<const N: usize>(node: &mut NodeReader<'_>, values: [ValueId; N]) -> [ValueId; N] {
    let shapes = values.map(|value| node.shape(value));
    let shape = shapes[1..].iter().fold(shapes[0], |shape, &other| node.apply(BroadcastArgs, &[shape, other]));
    values.map(|value| node.apply(BroadcastTo, &[value, shape]))
}

fn with_axis<T: Operator>(
    node: &mut NodeReader<'_>,
    inputs: &[ValueId],
    axis: ValueId,
    make: impl Fn(i64) -> T + Send + Sync + 'static,
) -> Imported {
    ensure!(!inputs.is_empty(), InvalidModel, "it has nothing but an axis");
    Ok(vec![match node.graph[axis].tensor().as_ref().and_then(types::scalar) {
        Some(axis) => node.apply(make(axis), inputs),
        None => node.apply(AxisFromInput(Box::new(move |axis| Box::new(make(axis)))), &[inputs, &[axis]].concat()),
    }])
}

fn split(node: &mut NodeReader<'_>, op: impl Operator, inputs: &[ValueId], count: &str) -> Imported {
    Ok(node.emit_many(op, inputs, &try_filled(output_count(node, count)?, node.dtype(inputs[0]))?))
}

pub(super) fn filled(node: &mut NodeReader<'_>, shape: ValueId, value: i32, dtype: DType) -> Imported {
    let value = node.int(value)?;
    let value = node.cast(value, dtype);
    Ok(vec![node.emit(Fill, &[shape, value], dtype)])
}

fn count_to(node: &mut NodeReader<'_>, count: ValueId) -> Result<ValueId> {
    let bounds = [node.int(0)?, count, node.int(1)?];
    Ok(node.apply(Range, &bounds))
}

/// Along an axis too, if the input is a vector.
fn unique(node: &mut NodeReader<'_>) -> Imported {
    let input = *node.inputs.first().ok_or_else(|| err!(InvalidModel, "it has no input"))?;
    Ok(node.emit_many(Unique, &[input], &[node.dtype(input), node.def.dtype_or("out_idx", DType::I32)]))
}

fn band_part(node: &mut NodeReader<'_>) -> Imported {
    let [matrices, lower, upper] = node.first()?;
    let rows = node.size(matrices, -2)?;
    let columns = node.size(matrices, -1)?;
    let rows = count_to(node, rows)?;
    let columns = count_to(node, columns)?;
    let rows = node.expand(rows, 1)?;
    let zero = node.int(0)?;
    let [below, above] = [(rows, columns, lower), (columns, rows, upper)].map(|(from, to, width)| {
        let distance = node.binary(BinaryFunction::Sub, from, to);
        let width = node.cast(width, DType::I32);
        let is_near = node.compare(Comparison::LessEqual, distance, width);
        let is_whole = node.compare(Comparison::Less, width, zero);
        node.binary(BinaryFunction::Or, is_near, is_whole)
    });
    let in_band = node.binary(BinaryFunction::And, below, above);
    let blank = node.number(0.0, matrices)?;
    Ok(vec![node.select(in_band, matrices, blank)])
}
