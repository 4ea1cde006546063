//! Removes transposes: merges those that follow each other, and turns the nodes between others so that they cancel.
//!
//! Models that were written with channels first have a pair of transposes around every convolution.

mod merge;
mod regions;
mod shuffle;
#[cfg(test)]
mod tests;
mod turn;

use super::editor::Editor;
use super::prune::prune;
use crate::graph::Subgraph;
use crate::ops::movement::Transpose;
use shuffle::Shuffle;

/// Two regions that share a transpose are not turned in one round.
const MOST_ROUNDS: usize = 4;

/// Needs shapes.
pub(super) fn cancel_transposes(graph: &mut Subgraph) {
    if !graph.nodes.iter().any(|node| node.op_as::<Transpose>().is_some()) {
        return;
    }
    merge::merge(graph);
    prune(graph);
    for _ in 0..MOST_ROUNDS {
        let orders = regions::choose_orders(&Editor::new(graph));
        if orders.iter().all(Option::is_none) {
            break;
        }
        let mut turned = graph.clone();
        turn::turn(&mut turned, &orders);
        merge::merge(&mut turned);
        prune(&mut turned);
        // A region's gain is an estimate: it misjudges a transpose that leads from the region back into it.
        if transposed_bytes(&turned) >= transposed_bytes(graph) {
            break;
        }
        *graph = turned;
    }
}

fn transposed_bytes(graph: &Subgraph) -> u64 {
    let moving = graph.nodes.iter().filter(|node| Shuffle::of_node(node, graph).is_some_and(|shuffle| shuffle.moves()));
    moving.filter_map(|node| graph[node.outputs[0]].ty()?.byte_size().ok()).map(|bytes| bytes as u64).sum()
}
