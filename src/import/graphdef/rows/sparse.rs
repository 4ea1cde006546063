//! Segments, sparse tensors and ragged tensors.

use super::movement::filled;
use super::{Row, output_count};
use crate::error::{Result, bail, ensure};
use crate::graph::ValueId;
use crate::import::builder::{AddNodes, Unranked};
use crate::import::graphdef::node::{Imported, NodeReader};
use crate::limits::Limit;
use crate::ops::binary::BinaryFunction;
use crate::ops::movement::{BroadcastTo, Concat, Gather, Slice, SparseToDense};
use crate::ops::reduce::ReduceFunction;
use crate::ops::segment::SegmentReduce;
use crate::ops::tensorflow::{
    Bins, CountRows, FillEmptyRows, Partition, RaggedGather, RaggedPositions, RaggedRange, RaggedToDense, RowsFrom,
    SparseReshape,
};
use crate::ops::unary::UnaryFunction;
use crate::tensor::DType;

const PICK_ROWS: Gather = Gather { axis: 0, batch_dims: 0 };

pub(super) const ROWS: &[Row] = &[
    ("DenseCountSparseOutput", |node| {
        let [values, weights] = node.first()?;
        count_sparsely(node, RowsFrom::Shape, &[values, weights])
    }),
    ("RaggedBincount", |node| {
        let [splits, values, bins, weights] = node.first()?;
        count(node, RowsFrom::Splits, Bins::Dense, &[values, weights, splits, bins])
    }),
    ("RaggedCountSparseOutput", |node| {
        let [splits, values, weights] = node.first()?;
        count_sparsely(node, RowsFrom::Splits, &[values, weights, splits])
    }),
    ("RaggedGather", ragged_gather),
    ("RaggedRange", |node| {
        let bounds = node.first::<3>()?.map(|bound| node.cast(bound, DType::F64));
        let [splits, values] = node.emit_each(RaggedRange, &bounds, [DType::I64, DType::F64]);
        Ok(vec![
            node.cast(splits, node.def.dtype_or("Tsplits", DType::I64)),
            node.cast(values, node.dtype(node.input(0)?)),
        ])
    }),
    ("RaggedTensorToSparse", |node| {
        let &[ref splits @ .., values] = node.inputs else { bail!(InvalidModel, "it lacks inputs") };
        let inputs = [&[node.shape(values)], splits].concat();
        let [positions, shape] = node.emit_each(RaggedPositions, &inputs, [DType::I64; 2]);
        Ok(vec![positions, node.reshape(values, &[-1])?, shape])
    }),
    ("RaggedTensorToTensor", ragged_to_dense),
    ("SegmentMean", |node| average(node, &node.first::<2>()?, Divisor::Count)),
    ("SegmentSum", |node| node.direct(SegmentReduce { function: ReduceFunction::Sum })),
    ("SparseBincount", |node| {
        let [positions, values, shape, bins, weights] = node.first()?;
        count(node, RowsFrom::Positions, Bins::Dense, &[values, weights, positions, shape, bins])
    }),
    ("SparseCountSparseOutput", |node| {
        let [positions, values, shape, weights] = node.first()?;
        count_sparsely(node, RowsFrom::Positions, &[values, weights, positions, shape])
    }),
    ("SparseFillEmptyRows", |node| {
        let [positions, values, shape, default] = node.first()?;
        let [positions, sources, were_empty, moved_to] =
            node.emit_each(FillEmptyRows, &[positions, shape], [DType::I64, DType::I64, DType::Bool, DType::I64]);
        Ok(vec![positions, pick_or_default(node, values, default, sources)?, were_empty, moved_to])
    }),
    ("SparseReshape", |node| Ok(node.emit_many(SparseReshape, node.inputs, &[DType::I64; 2]))),
    ("SparseSegmentMean", |node| picked(node).and_then(|inputs| average(node, &inputs, Divisor::Count))),
    ("SparseSegmentMeanWithNumSegments", |node| picked(node).and_then(|inputs| average(node, &inputs, Divisor::Count))),
    ("SparseSegmentSqrtN", |node| picked(node).and_then(|inputs| average(node, &inputs, Divisor::RootOfCount))),
    ("SparseSegmentSum", sparse_sum),
    ("SparseSegmentSumWithNumSegments", sparse_sum),
    ("SparseToDense", |node| {
        let [_indices, _shape, values] = node.first()?;
        node.direct_like(SparseToDense, values)
    }),
    ("UnsortedSegmentMax", |node| node.direct(SegmentReduce { function: ReduceFunction::Max })),
    ("UnsortedSegmentMin", |node| node.direct(SegmentReduce { function: ReduceFunction::Min })),
    ("UnsortedSegmentProd", |node| node.direct(SegmentReduce { function: ReduceFunction::Product })),
    ("UnsortedSegmentSum", |node| node.direct(SegmentReduce { function: ReduceFunction::Sum })),
];

/// `inputs` are those of [`CountRows`]. The counts get the type of the weights.
fn count(node: &mut NodeReader<'_>, rows: RowsFrom, bins: Bins, inputs: &[ValueId]) -> Imported {
    const WEIGHTS: usize = 1;
    let dtype = node.dtype(inputs[WEIGHTS]);
    let mut inputs = inputs.to_vec();
    inputs[WEIGHTS] = node.cast(inputs[WEIGHTS], DType::F64);
    let op = CountRows { rows, bins, binary: node.def.flag("binary_output") };
    if let Bins::Dense = bins {
        let counts = node.emit(op, &inputs, DType::F64);
        return Ok(vec![node.cast(counts, dtype)]);
    }
    let [positions, counts, shape] = node.emit_each(op, &inputs, [DType::I64, DType::F64, DType::I64]);
    Ok(vec![positions, node.cast(counts, dtype), shape])
}

fn count_sparsely(node: &mut NodeReader<'_>, rows: RowsFrom, inputs: &[ValueId]) -> Imported {
    let exactly = node.def.int("maxlength").ok().filter(|&bins| bins >= 0);
    count(node, rows, Bins::Sparse { at_least: node.def.int_or("minlength", 0), exactly }, inputs)
}

/// The rows that a sparse segment operator picks, then its other inputs.
fn picked(node: &mut NodeReader<'_>) -> Imported {
    let [data, indices, _] = node.first()?;
    Ok([&[node.apply(PICK_ROWS, &[data, indices])], &node.inputs[2..]].concat())
}

fn sparse_sum(node: &mut NodeReader<'_>) -> Imported {
    let inputs = picked(node)?;
    Ok(vec![node.apply(SegmentReduce { function: ReduceFunction::Sum }, &inputs)])
}

/// What a segment's sum is divided by, of its count of rows.
enum Divisor {
    Count,
    RootOfCount,
}

fn average(node: &mut NodeReader<'_>, inputs: &[ValueId], divisor: Divisor) -> Imported {
    let shape = node.shape(inputs[0]);
    let ones = filled(node, shape, 1, node.dtype(inputs[0]))?;
    let sums = node.apply(SegmentReduce { function: ReduceFunction::Sum }, inputs);
    let counts = node.apply(SegmentReduce { function: ReduceFunction::Sum }, &[&ones, &inputs[1..]].concat());
    let divisors = match divisor {
        Divisor::Count => counts,
        Divisor::RootOfCount => node.unary(UnaryFunction::Sqrt, counts),
    };
    Ok(vec![node.binary(BinaryFunction::DivNoNan, sums, divisors)])
}

/// The elements at `places` in the flat `values` followed by the flat `default`.
fn pick_or_default(node: &mut NodeReader<'_>, values: ValueId, default: ValueId, places: ValueId) -> Result<ValueId> {
    let parts = [node.reshape(values, &[-1])?, node.reshape(default, &[-1])?];
    let all = node.apply(Concat { axis: 0 }, &parts);
    Ok(node.apply(PICK_ROWS, &[all, places]))
}

fn ragged_gather(node: &mut NodeReader<'_>) -> Imported {
    let &[ref splits @ .., values, indices] = node.inputs else { bail!(InvalidModel, "it lacks inputs") };
    let rank = output_count(node, "OUTPUT_RAGGED_RANK")?;
    let shape = node.shape(values);
    // Each comes from the splits, or from an axis of the indices.
    let fits = rank.saturating_sub(splits.len()) as u64 <= Limit::Rank.current();
    ensure!(fits, InvalidModel, "{} ragged dimensions cannot give {rank}", splits.len());
    let outputs = node.emit_many(RaggedGather, &[&[indices, shape], splits].concat(), &vec![DType::I64; rank + 1]);
    let mut results: Vec<_> =
        outputs[..rank].iter().map(|&id| node.cast(id, node.def.dtype_or("Tsplits", DType::I64))).collect();
    results.push(node.apply(PICK_ROWS, &[values, outputs[rank]]));
    Ok(results)
}

fn ragged_to_dense(node: &mut NodeReader<'_>) -> Imported {
    let [shape, values, default] = node.first()?;
    let partition = |name: &Vec<u8>| match &name[..] {
        b"FIRST_DIM_SIZE" => Ok(Partition::RowCount),
        b"VALUE_ROWIDS" => Ok(Partition::RowIds),
        b"ROW_SPLITS" => Ok(Partition::Splits),
        other => bail!(Unsupported, "the partition '{}' is unknown", other.escape_ascii()),
    };
    let partitions: Vec<_> = node.def.list("row_partition_types").texts.iter().map(partition).collect::<Result<_>>()?;
    ensure!(!partitions.is_empty(), InvalidModel, "it has no partition");
    let values_shape = node.shape(values);
    let partitioning = &node.inputs[[shape, values, default].len()..];
    let places = node.emit(RaggedToDense { partitions }, &[&[shape, values_shape], partitioning].concat(), DType::I64);
    let after_first_axis = [values_shape, node.ints(&[1])?, node.ints(&[-1])?];
    let item_shape = node.apply(Slice, &after_first_axis);
    let default = node.apply(BroadcastTo, &[default, item_shape]);
    Ok(vec![pick_or_default(node, values, default, places)?])
}
