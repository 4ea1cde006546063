//! Operators that move data or compute shapes.

use std::sync::Arc;

use crate::error::{Result, bail, ensure};
use crate::graph::Operator;
use crate::import::builder::AddNodes;
use crate::import::tflite::node::{NodeReader, Row, op};
use crate::import::tflite::schema::{
    combiner, concatenation, depth_to_space, embedding_lookup_sparse, gather, mirror_pad, one_hot, pack, reshape,
    reverse_sequence, space_to_depth, squeeze, strided_slice, unpack,
};
use crate::kernels::Clamp;
use crate::ops::embedding::{QuantizedEmbedding, SparseEmbedding};
use crate::ops::hashtable::{SortedLookup, Unique};
use crate::ops::movement::*;
use crate::tensor::{DType, Tensor};

pub(super) const ROWS: &[Row] = &[
    ("BATCH_TO_SPACE_ND", |_| op(BatchToSpace)),
    ("BITCAST", |_| op(Bitcast)),
    ("BROADCAST_ARGS", |_| op(BroadcastArgs)),
    ("BROADCAST_TO", |_| op(BroadcastTo)),
    ("CONCATENATION", |node| {
        ensure!(
            node.clamp(concatenation::ACTIVATION)? == Clamp::NONE,
            Unsupported,
            "a concatenation cannot have a fused activation"
        );
        op(Concat { axis: int(node, concatenation::AXIS)? })
    }),
    ("DENSIFY", |_| op(Identity)),
    ("DEPTH_TO_SPACE", |node| op(DepthToSpace { block: node.options.size(depth_to_space::BLOCK_SIZE)? })),
    ("DILATE", |_| op(Dilate)),
    ("DYNAMIC_UPDATE_SLICE", |_| op(DynamicUpdateSlice)),
    ("EMBEDDING_LOOKUP", |node| {
        // The file has the indices before the table.
        node.inputs.reverse();
        let table_type = node.input(0).map(|id| node.graph[id].dtype);
        let output_type = node.outputs.first().map(|&id| node.graph[id].dtype);
        if table_type == output_type { op(Gather { axis: 0, batch_dims: 0 }) } else { op(QuantizedEmbedding) }
    }),
    ("EMBEDDING_LOOKUP_SPARSE", |node| match node.options.get(embedding_lookup_sparse::COMBINER)? {
        combiner::SUM => op(SparseEmbedding::Sum),
        combiner::MEAN => op(SparseEmbedding::Mean),
        combiner::SQRTN => op(SparseEmbedding::RootSumOfSquares),
        other => bail!(Unsupported, "combiner {other} is unknown"),
    }),
    ("EXPAND_DIMS", |_| op(ExpandDims)),
    ("FILL", |_| op(Fill)),
    ("GATHER", |node| op(Gather { axis: int(node, gather::AXIS)?, batch_dims: int(node, gather::BATCH_DIMS)? })),
    ("GATHER_ND", |_| op(GatherNd)),
    ("HASHTABLE_LOOKUP", |_| op(SortedLookup)),
    ("MATRIX_DIAG", |_| op(MatrixDiag)),
    ("MATRIX_SET_DIAG", |_| op(MatrixSetDiag)),
    ("MIRROR_PAD", |node| op(MirrorPad { symmetric: node.options.flag(mirror_pad::IS_SYMMETRIC)? })),
    ("ONE_HOT", |node| op(OneHot { axis: int(node, one_hot::AXIS)? })),
    ("PACK", |node| op(Pack { axis: int(node, pack::AXIS)? })),
    ("PAD", |_| op(Pad)),
    ("PADV2", |_| op(Pad)),
    ("RANGE", |_| op(Range)),
    ("RANK", |_| op(Measure::Rank)),
    ("RESHAPE", reshape),
    ("REVERSE_SEQUENCE", |node| {
        op(ReverseSequence {
            sequence_axis: int(node, reverse_sequence::SEQUENCE_AXIS)?,
            batch_axis: int(node, reverse_sequence::BATCH_AXIS)?,
        })
    }),
    ("REVERSE_V2", |_| op(Reverse)),
    ("SCATTER_ND", scatter_nd),
    ("SHAPE", |_| op(Measure::Shape)),
    ("SLICE", |_| op(Slice)),
    ("SPACE_TO_BATCH_ND", |_| op(SpaceToBatch)),
    ("SPACE_TO_DEPTH", |node| op(SpaceToDepth { block: node.options.size(space_to_depth::BLOCK_SIZE)? })),
    ("SPARSE_TO_DENSE", |_| op(SparseToDense)),
    ("SPLIT", |node| {
        // The file has the axis before the data.
        node.inputs.reverse();
        op(Split)
    }),
    ("SPLIT_V", |_| op(SplitV)),
    ("SQUEEZE", |node| {
        op(Squeeze { axes: node.options.vector::<i32>(squeeze::AXES)?.into_iter().map(i64::from).collect() })
    }),
    ("STRIDED_SLICE", |node| {
        op(StridedSlice {
            begin_mask: node.options.get(strided_slice::BEGIN_MASK)?,
            end_mask: node.options.get(strided_slice::END_MASK)?,
            ellipsis_mask: node.options.get(strided_slice::ELLIPSIS_MASK)?,
            new_axis_mask: node.options.get(strided_slice::NEW_AXIS_MASK)?,
            shrink_axis_mask: node.options.get(strided_slice::SHRINK_AXIS_MASK)?,
            offset: node.options.flag(strided_slice::OFFSET)?,
        })
    }),
    ("TILE", |_| op(Tile)),
    ("TRANSPOSE", |_| op(Transpose)),
    ("UNIQUE", |_| op(Unique)),
    ("UNPACK", |node| op(Unpack { axis: int(node, unpack::AXIS)? })),
    ("WHERE", |_| op(Where)),
    ("ZEROS_LIKE", |_| op(ZerosLike)),
];

fn int(node: &NodeReader<'_>, field: u16) -> Result<i64> {
    node.options.get::<i32>(field).map(i64::from)
}

/// The new shape is the second input if that is a vector, and otherwise an option.
fn reshape(node: &mut NodeReader<'_>) -> Result<Arc<dyn Operator>> {
    let option = node.options.optional_vector::<i32>(reshape::NEW_SHAPE)?;
    let is_vector = node.input(1).is_some_and(|id| {
        let value = &node.graph[id];
        let rank = value.declared.as_ref().map(|declared| declared.sizes.rank());
        match option {
            Some(_) => value.dtype == DType::I32 && rank.is_none_or(|rank| rank == 1),
            None => value.constant.is_none() || rank == Some(1),
        }
    });
    if !is_vector {
        // Old converters wrote the shape of a scalar as [0].
        let sizes = option.filter(|sizes| sizes != &[0]).unwrap_or_default();
        let shape = node.constant(Tensor::from_slice([sizes.len()], &sizes)?);
        node.inputs.resize(1, None);
        node.inputs.push(Some(shape));
    }
    op(Reshape)
}

/// Adds the updates to a tensor of zeros.
fn scatter_nd(node: &mut NodeReader<'_>) -> Result<Arc<dyn Operator>> {
    let [Some(indices), Some(updates), Some(shape)] = node.inputs[..] else { bail!(InvalidModel, "wants 3 inputs") };
    node.inputs = vec![Some(shape), Some(indices), Some(updates)];
    op(ScatterIntoZeros)
}
