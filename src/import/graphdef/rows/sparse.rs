//! Segments, sparse tensors and ragged tensors.

use super::movement::filled;
use super::{Row, output_count};
use crate::error::{Result, bail, ensure};
use crate::graph::ValueId;
use crate::import::graphdef::builder::{Builder, Outputs};
use crate::limits::Limit;
use crate::ops::binary::BinaryFunction as B;
use crate::ops::movement::{BroadcastTo, Concat, Gather, Slice, SparseToDense};
use crate::ops::reduce::ReduceFunction as R;
use crate::ops::segment::SegmentReduce;
use crate::ops::tensorflow::{FillEmptyRows, Partition, RaggedGather, RaggedRange, RaggedToDense, SparseReshape};
use crate::ops::unary::UnaryFunction;
use crate::tensor::DType;

const PICK_ROWS: Gather = Gather { axis: 0, batch_dims: 0 };

pub(super) const ROWS: &[Row] = &[
    ("RaggedGather", ragged_gather),
    ("RaggedRange", |n| {
        let bounds = n.first::<3>()?.map(|bound| n.cast(bound, DType::F64));
        let outputs = n.emit_many(RaggedRange, &bounds, &[DType::I64, DType::F64]);
        Ok(vec![n.cast(outputs[0], n.def.dtype_or("Tsplits", DType::I64)), n.cast(outputs[1], n.dtype(n.input(0)?))])
    }),
    ("RaggedTensorToTensor", ragged_to_dense),
    ("SegmentMean", |n| average(n, &n.first::<2>()?, false)),
    ("SegmentSum", |n| n.same(SegmentReduce { function: R::Sum })),
    ("SparseFillEmptyRows", |n| {
        let [positions, values, shape, default] = n.first()?;
        let mut outputs =
            n.emit_many(FillEmptyRows, &[positions, shape], &[DType::I64, DType::I64, DType::Bool, DType::I64]);
        outputs[1] = pick_or_default(n, values, default, outputs[1])?;
        Ok(outputs)
    }),
    ("SparseReshape", |n| Ok(n.emit_many(SparseReshape, n.inputs, &[DType::I64; 2]))),
    ("SparseSegmentMean", |n| picked(n).and_then(|inputs| average(n, &inputs, false))),
    ("SparseSegmentMeanWithNumSegments", |n| picked(n).and_then(|inputs| average(n, &inputs, false))),
    ("SparseSegmentSqrtN", |n| picked(n).and_then(|inputs| average(n, &inputs, true))),
    ("SparseSegmentSum", sparse_sum),
    ("SparseSegmentSumWithNumSegments", sparse_sum),
    ("SparseToDense", |n| n.like(SparseToDense, 2)),
    ("UnsortedSegmentMax", |n| n.same(SegmentReduce { function: R::Max })),
    ("UnsortedSegmentMin", |n| n.same(SegmentReduce { function: R::Min })),
    ("UnsortedSegmentProd", |n| n.same(SegmentReduce { function: R::Product })),
    ("UnsortedSegmentSum", |n| n.same(SegmentReduce { function: R::Sum })),
];

/// The rows that a sparse segment operator picks, then its other inputs.
fn picked(n: &mut Builder<'_>) -> Outputs {
    let [data, indices, _] = n.first()?;
    Ok([&[n.apply(PICK_ROWS, &[data, indices])], &n.inputs[2..]].concat())
}

fn sparse_sum(n: &mut Builder<'_>) -> Outputs {
    let inputs = picked(n)?;
    Ok(vec![n.apply(SegmentReduce { function: R::Sum }, &inputs)])
}

/// Each segment's sum over its number of rows, or over the root of that.
fn average(n: &mut Builder<'_>, inputs: &[ValueId], by_root: bool) -> Outputs {
    let shape = n.shape(inputs[0]);
    let ones = filled(n, shape, 1, n.dtype(inputs[0]))?;
    let sums = n.apply(SegmentReduce { function: R::Sum }, inputs);
    let counts = n.apply(SegmentReduce { function: R::Sum }, &[&ones, &inputs[1..]].concat());
    let divisors = if by_root { n.unary(UnaryFunction::Sqrt, counts) } else { counts };
    Ok(vec![n.binary(B::DivNoNan, sums, divisors)])
}

/// The elements at `places` in the flat `values` followed by the flat `default`.
fn pick_or_default(n: &mut Builder<'_>, values: ValueId, default: ValueId, places: ValueId) -> Result<ValueId> {
    let parts = [n.reshape(values, &[-1])?, n.reshape(default, &[-1])?];
    let all = n.apply(Concat { axis: 0 }, &parts);
    Ok(n.apply(PICK_ROWS, &[all, places]))
}

fn ragged_gather(n: &mut Builder<'_>) -> Outputs {
    let &[ref splits @ .., values, indices] = n.inputs else { bail!(InvalidModel, "it lacks inputs") };
    let (rank, shape) = (output_count(n, "OUTPUT_RAGGED_RANK")?, n.shape(values));
    // Each comes from the splits, or from an axis of the indices.
    let fits = rank.saturating_sub(splits.len()) as u64 <= Limit::Rank.current();
    ensure!(fits, InvalidModel, "{} ragged dimensions cannot give {rank}", splits.len());
    let outputs = n.emit_many(RaggedGather, &[&[indices, shape], splits].concat(), &vec![DType::I64; rank + 1]);
    let mut results: Vec<_> =
        outputs[..rank].iter().map(|&id| n.cast(id, n.def.dtype_or("Tsplits", DType::I64))).collect();
    results.push(n.apply(PICK_ROWS, &[values, outputs[rank]]));
    Ok(results)
}

fn ragged_to_dense(n: &mut Builder<'_>) -> Outputs {
    let [shape, values, default] = n.first()?;
    let partition = |name: &Vec<u8>| match &name[..] {
        b"FIRST_DIM_SIZE" => Ok(Partition::RowCount),
        b"VALUE_ROWIDS" => Ok(Partition::RowIds),
        b"ROW_SPLITS" => Ok(Partition::Splits),
        other => bail!(Unsupported, "the partition '{}' is unknown", other.escape_ascii()),
    };
    let partitions: Vec<_> = n.def.list("row_partition_types").texts.iter().map(partition).collect::<Result<_>>()?;
    ensure!(!partitions.is_empty(), InvalidModel, "it has no partition");
    let bounds = [n.shape(values), n.ints(&[1])?, n.ints(&[-1])?];
    let places = n.emit(RaggedToDense { partitions }, &[&[shape, bounds[0]], &n.inputs[3..]].concat(), DType::I64);
    let item_shape = n.apply(Slice, &bounds);
    let default = n.apply(BroadcastTo, &[default, item_shape]);
    Ok(vec![pick_or_default(n, values, default, places)?])
}
