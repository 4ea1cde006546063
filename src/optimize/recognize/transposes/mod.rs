//! Removes transposes: merges those that follow each other, and turns the nodes between others so that they cancel.
//!
//! Models that were written with channels first have a pair of transposes around every convolution.

mod draft;
mod merge;
mod regions;
mod shuffle;
#[cfg(test)]
mod tests;
mod turn;

use crate::graph::Subgraph;
use crate::ops::movement::Transpose;
use crate::optimize::editor::Editor;
use crate::optimize::findings::Findings;
use crate::optimize::prune::drop_unread_nodes;
use draft::Draft;
use shuffle::Shuffle;

/// Two regions that share a transpose are not turned in one round.
const MOST_ROUNDS: usize = 4;

/// The choices go by the sizes at hand, and stay right, if not the best, for any others.
pub(super) fn cancel_transposes(graph: &mut Subgraph, findings: &Findings) {
    if !graph.nodes.iter().any(|node| node.op_as::<Transpose>().is_some()) {
        return;
    }
    let mut draft = Draft::new(std::mem::take(graph), findings);
    merge::merge(&mut draft);
    drop_unread_nodes(&mut draft.graph);
    for _ in 0..MOST_ROUNDS {
        let before = findings.mark();
        let turned = turn_regions(&mut draft);
        // A region's gain is an estimate: it misjudges a transpose that leads from the region back into it.
        match turned.filter(|turned| transposed_bytes(&turned.graph) < transposed_bytes(&draft.graph)) {
            Some(turned) => draft = turned,
            None => {
                findings.forget_since(before);
                break;
            }
        }
    }
    *graph = draft.graph;
}

/// A copy in which the regions that promise a gain are turned, if there are any.
fn turn_regions<'a>(draft: &mut Draft<'a>) -> Option<Draft<'a>> {
    let turns = regions::choose_turns(&Editor::new(&mut draft.graph, draft.findings));
    turns.iter().any(Option::is_some).then_some(())?;
    let mut turned = draft.clone();
    turn::turn(&mut turned, &turns)?;
    merge::merge(&mut turned);
    drop_unread_nodes(&mut turned.graph);
    Some(turned)
}

fn transposed_bytes(graph: &Subgraph) -> u64 {
    let moving = graph.nodes.iter().filter(|node| Shuffle::of_node(node, graph).is_some_and(|shuffle| shuffle.moves()));
    moving.filter_map(|node| graph[node.outputs[0]].ty()?.byte_size().ok()).map(|bytes| bytes as u64).sum()
}
