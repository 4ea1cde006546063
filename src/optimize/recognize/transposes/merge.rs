//! Makes each transposition read past the transpositions and reshapes before it, and drops those that repeat one.

use super::draft::{Draft, Route};
use super::shuffle::is_movable;
use crate::graph::{Node, ValueId};
use crate::optimize::editor::Editor;

/// How many transpositions of one value are remembered.
const MOST_KNOWN: usize = 8;

/// What is known of one value.
struct Lineage {
    /// The earliest value that it is a rearrangement of, and the way from there.
    source: ValueId,
    route: Route,
    /// The earliest value that it equals.
    equal: ValueId,
    /// Its own transpositions so far.
    transpositions: Vec<ValueId>,
}

struct Merger<'a, 'f> {
    draft: &'a mut Draft<'f>,
    values: Vec<Lineage>,
}

pub(super) fn merge(draft: &mut Draft<'_>) {
    let editor = Editor::new(&mut draft.graph, draft.findings);
    let reshapes: Vec<bool> = (0..editor.node_count()).map(|index| editor.reshaped(index).is_some()).collect();
    drop(editor);
    let unrelated = |id| Lineage { source: id, route: Route::default(), equal: id, transpositions: Vec::new() };
    let values = (0..draft.graph.values.len()).map(ValueId).map(unrelated).collect();
    let nodes = std::mem::take(&mut draft.graph.nodes);
    let mut merger = Merger { draft, values };
    for (mut node, is_reshape) in nodes.into_iter().zip(reshapes) {
        let own = if is_reshape { Some(Route::default()) } else { merger.draft.route_of(&node) };
        node.inputs.iter_mut().flatten().for_each(|id| *id = merger.values[id.0].equal);
        let replacement = own.and_then(|own| merger.follow(&node, own, is_reshape));
        merger.draft.graph.nodes.push(replacement.unwrap_or(node));
    }
}

impl Merger<'_, '_> {
    /// Notes where a rearranging node's output comes from, and gives a node that gets there sooner if there is one.
    fn follow(&mut self, node: &Node, own: Route, is_reshape: bool) -> Option<Node> {
        let input = node.input(0)?;
        let output = *node.outputs.first()?;
        (is_movable(&self.draft.graph[input]) && is_movable(&self.draft.graph[output])).then_some(())?;

        let earlier = &self.values[input.0];
        let follows_a_move = earlier.route.moves();
        let (source, route) = self.draft.join(&earlier.route, &own).map_or((input, own), |all| (earlier.source, all));
        self.values[output.0].source = source;
        self.values[output.0].route = route.clone();

        if let Some(same) = self.already_in_order(source, &route) {
            if self.draft.findings.same_shape(&self.draft.graph, same, output) {
                self.values[output.0].equal = same;
            }
            return (!is_reshape).then(|| self.draft.node(Route::default(), same, output, &node.origin))?;
        }
        let known = &mut self.values[source.0].transpositions;
        known.truncate(MOST_KNOWN - 1);
        known.push(output);
        // A lone transposition stays as it is.
        let is_merged = !is_reshape && follows_a_move && source != input;
        is_merged.then(|| self.draft.node(route, source, output, &node.origin))?
    }

    /// A value that has the elements of `source` in the order that `route` gives them.
    fn already_in_order(&self, source: ValueId, route: &Route) -> Option<ValueId> {
        if !route.moves() {
            return Some(source);
        }
        let known = &self.values[source.0].transpositions;
        known.iter().copied().find(|twin| self.draft.agree(&self.values[twin.0].route, route))
    }
}
