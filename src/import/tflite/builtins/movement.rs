//! Operators that move data or compute shapes.

use std::sync::Arc;

use crate::error::{Result, bail, ensure};
use crate::graph::{Operator, Value, ValueId};
use crate::import::tflite::node::{NodeReader, Row, op};
use crate::kernels::Clamp;
use crate::kernels::combine::Combine;
use crate::ops::embedding::{QuantizedEmbedding, SparseEmbedding};
use crate::ops::hashtable::{SortedLookup, Unique};
use crate::ops::movement::*;
use crate::tensor::{DType, Shape, Tensor, TensorType};

pub(super) const ROWS: &[Row] = &[
    ("BATCH_TO_SPACE_ND", |_| op(BatchToSpace)),
    ("BITCAST", |_| op(Bitcast)),
    ("BROADCAST_ARGS", |_| op(BroadcastArgs)),
    ("BROADCAST_TO", |_| op(BroadcastTo)),
    ("CONCATENATION", |node| {
        ensure!(node.clamp(1)? == Clamp::NONE, Unsupported, "a concatenation cannot have a fused activation");
        op(Concat { axis: int(node, 0)? })
    }),
    ("DENSIFY", |_| op(Identity)),
    ("DEPTH_TO_SPACE", |node| op(DepthToSpace { block: node.options.size_or(0, 0)? })),
    ("DILATE", |_| op(Dilate)),
    ("DYNAMIC_UPDATE_SLICE", |_| op(DynamicUpdateSlice)),
    ("EMBEDDING_LOOKUP", |node| {
        node.inputs.reverse();
        let dtype = |id: Option<ValueId>| id.map(|id| node.graph[id].dtype);
        match dtype(node.inputs.first().copied().flatten()) == dtype(node.outputs.first().copied()) {
            true => op(Gather { axis: 0, batch_dims: 0 }),
            false => op(QuantizedEmbedding),
        }
    }),
    ("EMBEDDING_LOOKUP_SPARSE", |node| match node.options.get::<u8>(0)? {
        0 => op(SparseEmbedding::Sum),
        1 => op(SparseEmbedding::Mean),
        2 => op(SparseEmbedding::RootSumOfSquares),
        other => bail!(Unsupported, "combiner {other} is unknown"),
    }),
    ("EXPAND_DIMS", |_| op(ExpandDims)),
    ("FILL", |_| op(Fill)),
    ("GATHER", |node| op(Gather { axis: int(node, 0)?, batch_dims: int(node, 1)? })),
    ("GATHER_ND", |_| op(GatherNd)),
    ("HASHTABLE_LOOKUP", |_| op(SortedLookup)),
    ("MATRIX_DIAG", |_| op(MatrixDiag)),
    ("MATRIX_SET_DIAG", |_| op(MatrixSetDiag)),
    ("MIRROR_PAD", |node| op(MirrorPad { symmetric: node.options.flag(0)? })),
    ("ONE_HOT", |node| op(OneHot { axis: int(node, 0)? })),
    ("PACK", |node| op(Pack { axis: int(node, 1)? })),
    ("PAD", |_| op(Pad)),
    ("PADV2", |_| op(Pad)),
    ("RANGE", |_| op(Range)),
    ("RANK", |_| op(Measure::Rank)),
    ("RESHAPE", reshape),
    ("REVERSE_SEQUENCE", |node| op(ReverseSequence { sequence_axis: int(node, 0)?, batch_axis: int(node, 1)? })),
    ("REVERSE_V2", |_| op(Reverse)),
    ("SCATTER_ND", scatter_nd),
    ("SHAPE", |_| op(Measure::Shape)),
    ("SLICE", |_| op(Slice)),
    ("SPACE_TO_BATCH_ND", |_| op(SpaceToBatch)),
    ("SPACE_TO_DEPTH", |node| op(SpaceToDepth { block: node.options.size_or(0, 0)? })),
    ("SPARSE_TO_DENSE", |_| op(SparseToDense)),
    ("SPLIT", |node| {
        node.inputs.reverse();
        op(Split)
    }),
    ("SPLIT_V", |_| op(SplitV)),
    ("SQUEEZE", |node| op(Squeeze { axes: node.options.vector::<i32>(0)?.into_iter().map(i64::from).collect() })),
    ("STRIDED_SLICE", |node| {
        op(StridedSlice {
            begin_mask: node.options.get(0)?,
            end_mask: node.options.get(1)?,
            ellipsis_mask: node.options.get(2)?,
            new_axis_mask: node.options.get(3)?,
            shrink_axis_mask: node.options.get(4)?,
            offset: node.options.flag(5)?,
        })
    }),
    ("TILE", |_| op(Tile)),
    ("TRANSPOSE", |_| op(Transpose)),
    ("UNIQUE", |_| op(Unique)),
    ("UNPACK", |node| op(Unpack { axis: int(node, 1)? })),
    ("WHERE", |_| op(Where)),
    ("ZEROS_LIKE", |_| op(ZerosLike)),
];

fn int(node: &NodeReader<'_>, field: u16) -> Result<i64> {
    node.options.get::<i32>(field).map(i64::from)
}

/// The new shape is the second input if that is a vector, and otherwise an option.
fn reshape(node: &mut NodeReader<'_>) -> Result<Arc<dyn Operator>> {
    let option = node.options.optional_vector::<i32>(0)?;
    let is_vector = node.inputs.get(1).copied().flatten().is_some_and(|id| {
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
        let shape = node.add_constant(Tensor::from_slice([sizes.len()], &sizes)?);
        node.inputs.resize(1, None);
        node.inputs.push(Some(shape));
    }
    op(Reshape)
}

/// Adds the updates to a tensor of zeros.
fn scatter_nd(node: &mut NodeReader<'_>) -> Result<Arc<dyn Operator>> {
    let [Some(indices), Some(updates), Some(shape)] = node.inputs[..] else { bail!(InvalidModel, "wants 3 inputs") };
    let dtype = node.graph[updates].dtype;
    let zero = node.add_constant(Tensor::zeros(TensorType::new(dtype, Shape::scalar()))?);
    let zeros = node.graph.add_node(Fill, &[shape, zero], Value::new("", dtype), &node.origin);
    node.inputs = vec![Some(zeros), Some(indices), Some(updates)];
    op(ScatterNd { combine: Combine::Add })
}
