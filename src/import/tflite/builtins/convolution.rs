//! Convolutions and matrix products.

use std::sync::Arc;

use crate::error::{Result, ensure};
use crate::graph::{Node, Value};
use crate::import::tflite::node::{NodeReader, Row, op};
use crate::kernels::conv::convert::Symmetry;
use crate::ops::cast::Cast;
use crate::ops::conv::{Conv, TransposeConv, TransposedSize};
use crate::ops::fully_connected::{FullyConnected, WeightOrder};
use crate::ops::matmul::MatMul;
use crate::ops::window::Stepping;
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("BATCH_MATMUL", |node| {
        widen_halves(node);
        op(MatMul {
            transpose_a: node.options.flag(0)?,
            transpose_b: node.options.flag(1)?,
            symmetry: symmetry(node, 2)?,
        })
    }),
    ("CONV_2D", |node| op(Conv::new(stepping(node, Some(4))?, layer_clamp(node, 3)?))),
    ("DEPTHWISE_CONV_2D", |node| op(Conv::depthwise(stepping(node, Some(5))?, layer_clamp(node, 4)?))),
    ("FULLY_CONNECTED", |node| {
        let weights = if node.options.flag(1)? { WeightOrder::Shuffled } else { WeightOrder::Plain };
        // The shuffled form has a second output, which is only working memory.
        node.outputs.truncate(1);
        widen_halves(node);
        let (keep_dims, symmetry) = (node.options.flag(2)?, symmetry(node, 3)?);
        op(FullyConnected { keep_dims, symmetry, weights, ..FullyConnected::new(layer_clamp(node, 0)?) })
    }),
    ("TRANSPOSE_CONV", |node| {
        node.inputs = [2, 1, 3, 0].map(|index| node.inputs.get(index).copied().flatten()).to_vec();
        op(TransposeConv::new(stepping(node, None)?, TransposedSize::Given, node.clamp(3)?))
    }),
];

/// The options start with the padding and the strides; each pair has the width's first.
fn stepping(node: &NodeReader<'_>, dilations: Option<u16>) -> Result<[Stepping; 2]> {
    let axis = |offset: u16| {
        let dilation = dilations.map_or(Ok(1), |field| node.options.size_or(field + offset, 1))?;
        Ok(Stepping { stride: node.options.size_or(1 + offset, 0)?, dilation, padding: node.padding(0)? })
    };
    Ok([axis(1)?, axis(0)?])
}

/// The activation of a layer, which in a file has no inputs past its bias.
fn layer_clamp(node: &NodeReader<'_>, field: u16) -> Result<crate::kernels::Clamp> {
    ensure!(node.inputs.len() <= 3, InvalidModel, "wants at most 3 inputs, got {}", node.inputs.len());
    node.clamp(field)
}

fn symmetry(node: &NodeReader<'_>, field: u16) -> Result<Symmetry> {
    Ok(if node.options.flag(field)? { Symmetry::Asymmetric } else { Symmetry::Symmetric })
}

/// Computes a `float16` product in `float32`.
fn widen_halves(node: &mut NodeReader<'_>) {
    let [output] = &mut node.outputs[..] else { return };
    if node.graph[*output].dtype != DType::F16 {
        return;
    }
    for id in node.inputs.iter_mut().flatten() {
        if node.graph[*id].dtype == DType::F16 {
            *id = node.graph.add_node(Cast, &[*id], Value::new("", DType::F32), &node.origin);
        }
    }
    let wide = node.graph.add_value(Value::new("", DType::F32));
    let (outputs, origin) = (vec![std::mem::replace(output, wide)], node.origin.clone());
    node.followers.push(Node { op: Arc::new(Cast), inputs: vec![Some(wide)], outputs, origin });
}
