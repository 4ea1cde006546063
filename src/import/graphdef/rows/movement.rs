//! Operators that move data or compute shapes.

use super::{Row, output_count};
use crate::error::{Result, ensure, err};
use crate::graph::{Operator, ValueId};
use crate::import::graphdef::builder::{Builder, Outputs};
use crate::import::graphdef::proto::TensorShape;
use crate::import::graphdef::types;
use crate::kernels::combine::Combine;
use crate::ops::binary::BinaryFunction;
use crate::ops::compare::Comparison;
use crate::ops::hashtable::Unique;
use crate::ops::movement::*;
use crate::ops::tensorflow::{AxisFromInput, EnsureShape, ListDiff};
use crate::tensor::{DType, try_filled};

pub(super) const ROWS: &[Row] = &[
    ("BatchToSpaceND", |n| n.same(BatchToSpace)),
    ("Bitcast", |n| n.typed(Bitcast, n.def.dtype("type")?)),
    ("BroadcastArgs", |n| n.same(BroadcastArgs)),
    ("BroadcastTo", |n| n.same(BroadcastTo)),
    ("Concat", |n| with_axis(n, &n.inputs[1.min(n.inputs.len())..], n.input(0)?, |axis| Concat { axis })),
    ("ConcatV2", |n| {
        let last = n.inputs.len().saturating_sub(1);
        with_axis(n, &n.inputs[..last], n.input(last)?, |axis| Concat { axis })
    }),
    ("EnsureShape", |n| match n.def.shape("shape").and_then(TensorShape::sizes) {
        Some(sizes) => n.same(EnsureShape { sizes }),
        None => pass(n),
    }),
    ("ExpandDims", |n| n.same(ExpandDims)),
    ("Fill", |n| n.like(Fill, 1)),
    ("Gather", |n| n.same(Gather { axis: 0, batch_dims: 0 })),
    ("GatherNd", |n| n.same(GatherNd)),
    ("GatherV2", |n| {
        let batch_dims = n.def.int_or("batch_dims", 0);
        // With batch dimensions, the axis 0 stands for the first after them.
        let gather = move |axis| Gather { axis: if axis == 0 { batch_dims.max(0) } else { axis }, batch_dims };
        with_axis(n, &n.first::<2>()?, n.input(2)?, gather)
    }),
    ("Identity", pass),
    ("IdentityN", |n| Ok(n.inputs.to_vec())),
    ("InvertPermutation", |n| {
        let [permutation] = n.first()?;
        let (count, places) = (n.size(permutation, 0)?, n.expand(permutation, 1)?);
        let order = count_to(n, count)?;
        let order = n.cast(order, n.dtype(permutation));
        Ok(vec![n.apply(ScatterNd { combine: Combine::Replace }, &[permutation, places, order])])
    }),
    ("ListDiff", |n| {
        let places = n.emit(ListDiff, n.inputs, DType::I64);
        let values = n.apply(Gather { axis: 0, batch_dims: 0 }, &[n.input(0)?, places]);
        Ok(vec![values, n.cast(places, n.def.dtype_or("out_idx", DType::I32))])
    }),
    ("MatrixBandPart", band_part),
    ("MatrixDiag", |n| n.same(MatrixDiag)),
    ("MatrixSetDiag", |n| n.same(MatrixSetDiag)),
    ("MirrorPad", |n| n.same(MirrorPad { symmetric: n.def.text("mode") == b"SYMMETRIC" })),
    ("NoOp", |_| Ok(Vec::new())),
    ("OneHot", |n| n.like(OneHot { axis: n.def.int_or("axis", -1) }, 2)),
    ("Ones", |n| filled(n, n.input(0)?, 1, n.def.dtype_or("T", DType::F32))),
    ("OnesLike", |n| {
        let shape = n.shape(n.input(0)?);
        filled(n, shape, 1, n.dtype(n.input(0)?))
    }),
    ("Pack", |n| n.same(Pack { axis: n.def.int_or("axis", 0) })),
    ("Pad", |n| n.same(Pad)),
    ("PadV2", |n| n.same(Pad)),
    ("PlaceholderWithDefault", pass),
    ("PreventGradient", pass),
    ("Print", pass),
    ("Range", |n| n.same(Range)),
    ("Rank", |n| n.typed(Measure::Rank, DType::I32)),
    ("Reshape", |n| n.same(Reshape)),
    ("Reverse", |n| {
        let places = n.emit(Where, &[n.input(1)?], DType::I64);
        let axes = n.reshape(places, &[-1])?;
        Ok(vec![n.apply(Reverse, &[n.input(0)?, axes])])
    }),
    ("ReverseSequence", |n| {
        n.same(ReverseSequence { sequence_axis: n.def.int("seq_dim")?, batch_axis: n.def.int_or("batch_dim", 0) })
    }),
    ("ReverseV2", |n| n.same(Reverse)),
    ("ScatterNd", |n| {
        let [indices, updates, shape] = n.first()?;
        let zeros = filled(n, shape, 0, n.dtype(updates))?[0];
        let combine = if n.dtype(updates) == DType::Bool { Combine::Any } else { Combine::Add };
        Ok(vec![n.apply(ScatterNd { combine }, &[zeros, indices, updates])])
    }),
    ("Shape", |n| n.typed(Measure::Shape, out_type(n))),
    ("ShapeN", |n| Ok(n.inputs.iter().map(|&input| n.emit(Measure::Shape, &[input], out_type(n))).collect())),
    ("Size", |n| n.typed(Measure::Size, out_type(n))),
    ("Slice", |n| n.same(Slice)),
    ("Snapshot", pass),
    ("SpaceToBatchND", |n| n.same(SpaceToBatch)),
    ("Split", |n| split(n, Split, &[n.input(1)?, n.input(0)?], "num_split")),
    ("SplitV", |n| split(n, SplitV, &n.first::<3>()?, "num_split")),
    ("Squeeze", |n| {
        let axes = [&n.def.list("squeeze_dims").ints[..], &n.def.list("axis").ints].concat();
        n.same(Squeeze { axes })
    }),
    ("StopGradient", pass),
    ("StridedSlice", |n| {
        let masks = ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"];
        let [begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask] =
            masks.map(|mask| n.def.int_or(mask, 0) as u32);
        n.same(StridedSlice { begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask, offset: false })
    }),
    ("TensorScatterAdd", |n| n.same(ScatterNd { combine: Combine::Add })),
    ("TensorScatterMax", |n| n.same(ScatterNd { combine: Combine::Max })),
    ("TensorScatterMin", |n| n.same(ScatterNd { combine: Combine::Min })),
    ("TensorScatterUpdate", |n| n.same(ScatterNd { combine: Combine::Replace })),
    ("Tile", |n| n.same(Tile)),
    ("Transpose", |n| n.same(Transpose)),
    ("Unique", unique),
    ("UniqueV2", unique),
    ("Unpack", |n| split(n, Unpack { axis: n.def.int_or("axis", 0) }, &n.first::<1>()?, "num")),
    ("Where", |n| n.typed(Where, DType::I64)),
    ("Zeros", |n| filled(n, n.input(0)?, 0, n.def.dtype_or("T", DType::F32))),
    ("ZerosLike", |n| n.same(ZerosLike)),
];

fn pass(n: &mut Builder<'_>) -> Outputs {
    Ok(vec![n.input(0)?])
}

fn out_type(n: &Builder<'_>) -> DType {
    n.def.dtype_or("out_type", DType::I32)
}

fn with_axis<T: Operator>(
    n: &mut Builder<'_>,
    inputs: &[ValueId],
    axis: ValueId,
    make: impl Fn(i64) -> T + Send + Sync + 'static,
) -> Outputs {
    ensure!(!inputs.is_empty(), InvalidModel, "it has nothing but an axis");
    Ok(vec![match n.graph[axis].tensor().as_ref().and_then(types::scalar) {
        Some(axis) => n.apply(make(axis), inputs),
        None => n.apply(AxisFromInput(Box::new(move |axis| Box::new(make(axis)))), &[inputs, &[axis]].concat()),
    }])
}

fn split(n: &mut Builder<'_>, op: impl Operator, inputs: &[ValueId], count: &str) -> Outputs {
    Ok(n.emit_many(op, inputs, &try_filled(output_count(n, count)?, n.dtype(inputs[0]))?))
}

pub(super) fn filled(n: &mut Builder<'_>, shape: ValueId, value: i32, dtype: DType) -> Outputs {
    let value = n.int(value)?;
    let value = n.cast(value, dtype);
    Ok(vec![n.emit(Fill, &[shape, value], dtype)])
}

fn count_to(n: &mut Builder<'_>, count: ValueId) -> Result<ValueId> {
    let bounds = [n.int(0)?, count, n.int(1)?];
    Ok(n.apply(Range, &bounds))
}

/// Along an axis too, if the input is a vector.
fn unique(n: &mut Builder<'_>) -> Outputs {
    let input = *n.inputs.first().ok_or_else(|| err!(InvalidModel, "it has no input"))?;
    Ok(n.emit_many(Unique, &[input], &[n.dtype(input), n.def.dtype_or("out_idx", DType::I32)]))
}

fn band_part(n: &mut Builder<'_>) -> Outputs {
    let [matrices, lower, upper] = n.first()?;
    let (rows, columns) = (n.size(matrices, -2)?, n.size(matrices, -1)?);
    let (rows, columns) = (count_to(n, rows)?, count_to(n, columns)?);
    let (rows, zero) = (n.expand(rows, 1)?, n.int(0)?);
    let [below, above] = [(rows, columns, lower), (columns, rows, upper)].map(|(from, to, width)| {
        let (distance, width) = (n.binary(BinaryFunction::Sub, from, to), n.cast(width, DType::I32));
        let (is_near, is_whole) =
            (n.compare(Comparison::LessEqual, distance, width), n.compare(Comparison::Less, width, zero));
        n.binary(BinaryFunction::Or, is_near, is_whole)
    });
    let (in_band, blank) = (n.binary(BinaryFunction::And, below, above), n.number(0.0, matrices)?);
    Ok(vec![n.select(in_band, matrices, blank)])
}
