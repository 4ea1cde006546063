//! Drops the nodes and constants that no output needs.

use crate::graph::Subgraph;
use crate::ops::missing::Missing;

pub(super) fn drop_unread_nodes(graph: &mut Subgraph) {
    let mut needed = vec![false; graph.values.len()];
    graph.outputs.iter().for_each(|id| needed[id.0] = true);
    graph.nodes.reverse();
    graph.nodes.retain(|node| {
        // An unknown operator with no outputs is there for its effects.
        let is_unknown_effect = node.outputs.is_empty() && node.op_as::<Missing>().is_some();
        let keep = is_unknown_effect || node.op.has_effects() || node.outputs.iter().any(|id| needed[id.0]);
        if keep {
            node.present_inputs().for_each(|id| needed[id.0] = true);
        }
        keep
    });
    graph.nodes.reverse();
}

pub(super) fn drop_unread_constants(graph: &mut Subgraph) {
    let mut needed = vec![false; graph.values.len()];
    let read = graph.nodes.iter().flat_map(|node| node.present_inputs());
    read.chain(graph.outputs.iter().copied()).for_each(|id| needed[id.0] = true);
    for (value, needed) in graph.values.iter_mut().zip(needed) {
        if !needed {
            value.constant = None;
        }
    }
}
