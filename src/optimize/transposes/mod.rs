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

/// Two regions that share a transpose are not turned in one round.
const MOST_ROUNDS: usize = 4;

/// Needs shapes.
pub(super) fn cancel_transposes(graph: &mut Subgraph) {
    if !graph.nodes.iter().any(|node| node.op_as::<Transpose>().is_some()) {
        return;
    }
    for round in 0.. {
        merge::merge(graph);
        prune(graph);
        let orders = regions::choose_orders(&Editor::new(graph));
        if round == MOST_ROUNDS || orders.iter().all(Option::is_none) {
            break;
        }
        turn::turn(graph, &orders);
    }
}
