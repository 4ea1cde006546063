//! Makes each transposition read past the transpositions and reshapes before it, and drops those that repeat one.

use super::shuffle::{Shuffle, is_movable};
use crate::graph::{Subgraph, ValueId};
use crate::optimize::editor::Editor;

/// How many transpositions of one value are remembered.
const MOST_KNOWN: usize = 8;

pub(super) fn merge(graph: &mut Subgraph) {
    let editor = Editor::new(graph);
    let reshapes: Vec<bool> = (0..editor.node_count()).map(|index| editor.reshaped(index).is_some()).collect();
    drop(editor);
    let ids = (0..graph.values.len()).map(ValueId);
    // Each value as a shuffle of an earlier one, and the earliest value that it equals.
    let mut sources: Vec<(ValueId, Shuffle)> = ids.clone().map(|id| (id, Shuffle::default())).collect();
    let mut equals: Vec<ValueId> = ids.collect();
    // The transpositions of each value so far.
    let mut known: Vec<Vec<ValueId>> = vec![Vec::new(); equals.len()];
    for (mut node, is_reshape) in std::mem::take(&mut graph.nodes).into_iter().zip(reshapes) {
        let own = if is_reshape { Some(Shuffle::default()) } else { Shuffle::of_node(&node, graph) };
        node.inputs.iter_mut().flatten().for_each(|id| *id = equals[id.0]);
        let ends = node.input(0).zip(node.outputs.first().copied());
        let ends = ends.filter(|&(input, output)| is_movable(&graph[input]) && is_movable(&graph[output]));
        if let Some((own, (input, output))) = own.zip(ends) {
            let (earlier, before) = &sources[input.0];
            let (source, whole) = before.then(&own).map_or((input, own), |whole| (*earlier, whole));
            let twin = known[source.0].iter().copied().find(|twin| sources[twin.0].1 == whole);
            // A value whose elements are already in the order of the output's.
            match if whole.moves() { twin } else { Some(source) } {
                Some(same) => {
                    equals[output.0] = if graph[same].shape == graph[output].shape { same } else { output };
                    if !is_reshape {
                        node = Shuffle::default().into_node(graph, same, output, &node.origin);
                    }
                }
                None => {
                    // A lone transposition stays as it is.
                    if !is_reshape && before.moves() && source != input {
                        node = whole.clone().into_node(graph, source, output, &node.origin);
                    }
                    known[source.0].truncate(MOST_KNOWN - 1);
                    known[source.0].push(output);
                }
            }
            sources[output.0] = (source, whole);
        }
        graph.nodes.push(node);
    }
}
