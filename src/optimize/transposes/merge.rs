//! Makes each transposition read past the transpositions and reshapes before it.

use super::shuffle::{Shuffle, is_movable};
use crate::graph::{Subgraph, ValueId};
use crate::optimize::editor::Editor;

pub(super) fn merge(graph: &mut Subgraph) {
    let editor = Editor::new(graph);
    let reshapes: Vec<bool> = (0..editor.node_count()).map(|index| editor.reshaped(index).is_some()).collect();
    drop(editor);
    let ids = (0..graph.values.len()).map(ValueId);
    // Each value as a shuffle of an earlier one, and the earliest value that it equals.
    let mut sources: Vec<(ValueId, Shuffle)> = ids.clone().map(|id| (id, Shuffle::default())).collect();
    let mut equals: Vec<ValueId> = ids.collect();
    for (mut node, is_reshape) in std::mem::take(&mut graph.nodes).into_iter().zip(reshapes) {
        let own = if is_reshape { Some(Shuffle::default()) } else { Shuffle::of_node(&node, graph) };
        node.inputs.iter_mut().flatten().for_each(|id| *id = equals[id.0]);
        let ends = node.input(0).zip(node.outputs.first().copied());
        let ends = ends.filter(|&(input, output)| is_movable(&graph[input]) && is_movable(&graph[output]));
        if let Some((own, (input, output))) = own.zip(ends) {
            let (earlier, before) = &sources[input.0];
            let (source, whole) = before.then(&own).map_or((input, own), |whole| (*earlier, whole));
            if !whole.moves() && graph[source].shape == graph[output].shape {
                equals[output.0] = source;
            }
            // A lone transposition stays as it is.
            if !is_reshape && (!whole.moves() || (before.moves() && source != input)) {
                node = whole.clone().into_node(graph, source, output, &node.origin);
            }
            sources[output.0] = (source, whole);
        }
        graph.nodes.push(node);
    }
}
