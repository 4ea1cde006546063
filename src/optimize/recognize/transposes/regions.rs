//! Finds the connected runs of nodes that work in any order of dimensions, and the order that suits each best.
//!
//! Any order that is chosen gives the right result, so the sizes are only peeked at.

use std::collections::BTreeSet;

use super::shuffle::{Shuffle, inverse, order_of, permuted};
use super::turn::{Role, Turn, role};
use crate::graph::ValueId;
use crate::optimize::editor::Editor;
use crate::tensor::Shape;

/// How many orders are tried for a region.
const MOST_ORDERS: usize = 4;

struct Region<'a> {
    editor: &'a Editor<'a>,
    /// Sorted.
    nodes: Vec<usize>,
    rank: usize,
    /// The data that it reads and does not write, and the values that it writes in its order of dimensions.
    inputs: BTreeSet<ValueId>,
    outputs: Vec<ValueId>,
    /// The axes kept by each node that drops others. They must stay in their order.
    kept_axes: Vec<Vec<usize>>,
}

/// A transposition at the edge of a region.
struct Neighbour {
    node: usize,
    /// The region's order in which it would have nothing to do.
    idle_order: Option<Vec<usize>>,
}

/// One entry for each node.
pub(super) fn choose_turns(editor: &Editor<'_>) -> Vec<Option<Turn>> {
    let count = editor.node_count();
    let role_of = |index| role(editor.node(index)?, editor.peek(), editor.findings);
    let mut roles: Vec<Option<Role>> = (0..count).map(role_of).collect();
    let mut turns = vec![None; count];
    let mut is_claimed = vec![false; count];
    for first in 0..count {
        let Some(region) = Region::grow(editor, first, &mut roles) else { continue };
        let neighbours = region.neighbours();
        if neighbours.iter().any(|neighbour| is_claimed[neighbour.node]) {
            continue;
        }
        if let Some(order) = region.best_order(&neighbours) {
            neighbours.iter().for_each(|neighbour| is_claimed[neighbour.node] = true);
            region.nodes.iter().for_each(|&node| turns[node] = Some(Turn { region: first, order: order.to_vec() }));
        }
    }
    turns
}

impl<'a> Region<'a> {
    /// Takes the roles of the region that `first` is in.
    fn grow(editor: &'a Editor<'a>, first: usize, roles: &mut [Option<Role>]) -> Option<Self> {
        let role = roles[first].take()?;
        let rank = role.rank;
        let mut region =
            Self { editor, nodes: vec![], rank, inputs: BTreeSet::new(), outputs: vec![], kept_axes: vec![] };
        let mut pending = vec![(first, role)];
        while let Some((index, Role { data, kept, .. })) = pending.pop() {
            let node = editor.node(index)?;
            let inputs = node.inputs[..data].iter().flatten().copied();
            let outputs = if kept.is_none() { &node.outputs[..] } else { &[] };
            // A value that is shared by the two sides of an edge has the region's rank.
            let has_rank = |id: &ValueId| editor.outline(*id).is_some_and(|outline| outline.rank() == rank);
            let writers = inputs.clone().filter(has_rank).filter_map(|id| editor.producer(id));
            let readers = outputs.iter().flat_map(|&id| editor.readers(id)).copied();
            for other in writers.chain(readers) {
                pending.extend(roles[other].take_if(|role| role.rank == rank).map(|role| (other, role)));
            }
            region.nodes.push(index);
            region.inputs.extend(inputs);
            region.outputs.extend(outputs);
            region.kept_axes.extend(kept);
        }
        region.nodes.sort_unstable();
        region.outputs.iter().for_each(|id| _ = region.inputs.remove(id));
        Some(region)
    }

    /// The order that gains most, if any gains.
    fn best_order<'n>(&self, neighbours: &'n [Neighbour]) -> Option<&'n [usize]> {
        let mut candidates: Vec<&[usize]> = Vec::new();
        for order in neighbours.iter().filter_map(|neighbour| neighbour.idle_order.as_deref()) {
            let keeps_order = |kept: &Vec<usize>| order.iter().filter(|axis| kept.contains(axis)).is_sorted();
            if candidates.len() < MOST_ORDERS && !candidates.contains(&order) && self.kept_axes.iter().all(keeps_order)
            {
                candidates.push(order);
            }
        }
        let (gain, order) =
            candidates.into_iter().map(|order| (self.gain(order), order)).max_by_key(|(gain, _)| *gain)?;
        (gain > 0).then_some(order)
    }

    fn holds(&self, node: usize) -> bool {
        self.nodes.binary_search(&node).is_ok()
    }

    fn shuffle(&self, node: usize) -> Option<(usize, Shuffle)> {
        Some((node, Shuffle::of_node(self.editor.node(node)?, self.editor.peek())?))
    }

    /// The transposition that writes a value, through any reshapes.
    fn before(&self, input: ValueId) -> Option<(usize, Shuffle)> {
        self.shuffle(self.editor.producer(self.editor.before_reshapes(input))?)
    }

    /// The transposition that a node is, or that is all that reads its reshapes.
    fn after(&self, reader: usize) -> Option<(usize, Shuffle)> {
        let editor = self.editor;
        match editor.reshaped(reader) {
            Some(_) => self.shuffle(editor.sole_consumer(editor.past_reshapes(editor.output(reader)?))?),
            None => self.shuffle(reader),
        }
    }

    fn neighbours(&self) -> Vec<Neighbour> {
        let editor = self.editor;
        let order = |node| order_of(editor.node(node)?, editor.peek()).filter(|order| order.len() == self.rank);
        let before = self.inputs.iter().filter_map(|&id| self.before(id));
        let after = self.outputs.iter().flat_map(|&id| editor.readers(id)).filter_map(|&reader| self.after(reader));
        let before = before.map(|(node, _)| Neighbour { node, idle_order: order(node).map(|order| inverse(&order)) });
        before.chain(after.map(|(node, _)| Neighbour { node, idle_order: order(node) })).collect()
    }

    /// How many fewer bytes would be transposed with the region's dimensions in `order`.
    fn gain(&self, order: &[usize]) -> i64 {
        let bytes = |id: ValueId| self.shape(id).elements() as i64 * self.editor.dtype(id).size() as i64;
        let on_inputs = self.inputs.iter().map(|&id| bytes(id) * self.saved_at_input(id, order));
        let on_outputs = self.outputs.iter().map(|&id| bytes(id) * self.saved_at_output(id, order));
        on_inputs.chain(on_outputs).sum()
    }

    fn shape(&self, id: ValueId) -> Shape {
        self.editor.peek()[id].shape.clone().unwrap_or_default().padded_to(self.rank)
    }

    /// How many fewer times an input would be transposed.
    fn saved_at_input(&self, id: ValueId, order: &[usize]) -> i64 {
        let editor = self.editor;
        let turn = Shuffle::transposing(&self.shape(id), order);
        let turns_it_already = |&reader: &usize| self.after(reader).is_some_and(|(_, other)| other == turn);
        if editor.readers(id).iter().any(turns_it_already) {
            return 0;
        }
        let merged = self.before(id).and_then(|(node, before)| Some((node, before.then(&turn)?)));
        let Some((earlier, both)) = merged else { return -i64::from(turn.moves()) };
        let is_ours_alone = editor.consumers(id).is_some_and(|readers| readers.iter().all(|&node| self.holds(node)));
        let serves_only_it = editor.output(earlier).is_some_and(|from| from == id || editor.past_reshapes(from) == id);
        i64::from(is_ours_alone && serves_only_it) - i64::from(both.moves())
    }

    /// How many fewer times an output would be transposed.
    fn saved_at_output(&self, id: ValueId, order: &[usize]) -> i64 {
        let editor = self.editor;
        let back = Shuffle::transposing(&permuted(&self.shape(id), order), &inverse(order));
        let mut needs_old_order = editor.consumers(id).is_none();
        let mut cancelled = 0;
        for &reader in editor.readers(id).iter().filter(|&&reader| !self.holds(reader)) {
            match self.after(reader).and_then(|(_, after)| back.then(&after)) {
                Some(both) => cancelled += i64::from(!both.moves()),
                None => needs_old_order = true,
            }
        }
        cancelled - i64::from(needs_old_order && back.moves())
    }
}
