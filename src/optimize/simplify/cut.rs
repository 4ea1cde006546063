//! Changes that the app asks for, made before any pass can hide a tensor or a node.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::graph::{Node, Subgraph, ValueId};
use crate::ops::missing::Missing;

/// Appends `feeds` to the inputs, in place of what computes them, and makes `fetches` the outputs.
pub(crate) fn cut(graph: &mut Subgraph, feeds: &[ValueId], fetches: Option<&[ValueId]>) {
    // A node with several outputs may still be needed for the others, so it writes the fed one to a spare value.
    let spares: HashMap<ValueId, ValueId> = feeds.iter().map(|&id| (id, graph.add_value(graph[id].clone()))).collect();
    for id in graph.nodes.iter_mut().flat_map(|node| &mut node.outputs) {
        *id = spares.get(id).copied().unwrap_or(*id);
    }
    graph.inputs.extend(feeds);
    if let Some(fetches) = fetches {
        graph.outputs = fetches.to_vec();
    }
}

/// Puts one [`Missing`] node, wired as in the file, in place of all that was imported for each use of `operators`.
pub(crate) fn reserve(graph: &mut Subgraph, operators: &[String]) {
    let mut replaced = HashSet::new();
    // Backwards, because of several nodes with one origin, the last gives the result.
    for node in std::mem::take(&mut graph.nodes).into_iter().rev() {
        if !operators.contains(&node.origin.kind) {
            graph.nodes.push(node);
        } else if replaced.insert(Arc::as_ptr(&node.origin)) {
            let op = Arc::new(Missing { reason: "the app supplies this operator".to_owned() });
            let inputs = node.original_inputs().to_vec();
            let outputs = node.original_outputs().to_vec();
            graph.nodes.push(Node { op, inputs, outputs, origin: node.origin });
        }
    }
    graph.nodes.reverse();
}
