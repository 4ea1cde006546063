//! Has a language model's layers read their weights in the file, where they are pages that the system can drop.

use std::sync::Arc;

use crate::graph::{Node, Subgraph};
use crate::ops::conv::inputs;
use crate::ops::fully_connected::FullyConnected;
use crate::ops::unpacked::Unpacked;

/// Such a layer takes no residual or activation, which a pass over a few rows does for less than packing would cost.
pub(crate) fn leave_weights_in_file(graph: &mut Subgraph) {
    let unpacked = |node: &Node| {
        let layer = *node.op_as::<FullyConnected>()?;
        let data = &graph[node.input(inputs::DATA)?];
        let weights = &graph[node.input(inputs::WEIGHTS)?];
        let bias = node.input(inputs::BIAS).map(|id| &graph[id]);
        let has_no_more_inputs = node.inputs.len() <= inputs::BIAS + 1;
        Unpacked::of(layer, data, weights, bias).filter(|_| has_no_more_inputs)
    };
    let replacements: Vec<_> = graph.nodes.iter().map(unpacked).collect();
    for (node, replacement) in graph.nodes.iter_mut().zip(replacements) {
        if let Some(op) = replacement {
            node.op = Arc::new(op);
        }
    }
}
