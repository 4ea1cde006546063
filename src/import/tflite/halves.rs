//! Layers on half-precision inputs, which the converter writes for a `mixed_float16` model beside Flex operators.

use std::sync::Arc;

use super::node::NodeReader;
use crate::graph::{Node, Value};
use crate::import::builder::AddNodes;
use crate::ops::cast::Cast;
use crate::tensor::DType;

/// The builtin operators whose kernels take no halves.
const LAYERS: [&str; 6] =
    ["ADD_N", "BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"];

/// Makes such a node compute in float32. Gives the node that then narrows its result, which must run last.
pub(super) fn widen(node: &mut NodeReader<'_>) -> Option<Node> {
    let is_half = |dtype| matches!(dtype, DType::F16 | DType::BF16);
    let &[output] = &node.outputs[..] else { return None };
    if !is_half(node.graph[output].dtype) || !LAYERS.contains(&node.origin.kind.as_str()) {
        return None;
    }
    for position in 0..node.inputs.len() {
        if let Some(input) = node.inputs[position].filter(|&input| is_half(node.graph[input].dtype)) {
            node.inputs[position] = Some(node.emit(Cast, &[input], DType::F32));
        }
    }
    let wide = node.graph.add_value(Value::new("", DType::F32));
    node.outputs = vec![wide];
    Some(Node { op: Arc::new(Cast), inputs: vec![Some(wide)], outputs: vec![output], origin: node.origin.clone() })
}
