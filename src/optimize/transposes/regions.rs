//! Finds the connected runs of nodes that work in any order of dimensions, and the order that suits each best.

use std::collections::BTreeSet;

use super::shuffle::{Shuffle, inverse, order_of, permuted};
use super::turn::{Role, role};
use crate::graph::ValueId;
use crate::optimize::editor::Editor;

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
}

/// For each node that should turn: the first node of its region, and the region's new order of dimensions.
pub(super) fn choose_orders(editor: &Editor<'_>) -> Vec<Option<(usize, Vec<usize>)>> {
    let count = editor.node_count();
    let mut roles: Vec<Option<Role>> = (0..count).map(|index| role(editor.node(index)?, editor.graph())).collect();
    let (mut orders, mut is_claimed) = (vec![None; count], vec![false; count]);
    for first in 0..count {
        let Some((region, reductions)) = Region::grow(editor, first, &mut roles) else { continue };
        let neighbours = region.neighbours();
        if neighbours.iter().any(|&(node, _)| is_claimed[node]) {
            continue;
        }
        let mut candidates: Vec<Vec<usize>> = Vec::new();
        for order in neighbours.iter().filter_map(|(_, order)| order.as_ref()) {
            let keeps_order = |kept: &Vec<usize>| order.iter().filter(|axis| kept.contains(axis)).is_sorted();
            if candidates.len() < MOST_ORDERS && !candidates.contains(order) && reductions.iter().all(keeps_order) {
                candidates.push(order.clone());
            }
        }
        let best = candidates.into_iter().map(|order| (region.gain(&order), order)).max_by_key(|best| best.0);
        if let Some((1.., order)) = best {
            neighbours.iter().for_each(|&(node, _)| is_claimed[node] = true);
            region.nodes.iter().for_each(|&node| orders[node] = Some((first, order.clone())));
        }
    }
    orders
}

impl<'a> Region<'a> {
    /// Takes the roles of the region that `first` is in. Also gives the axes kept by each node that drops others.
    fn grow(editor: &'a Editor<'a>, first: usize, roles: &mut [Option<Role>]) -> Option<(Self, Vec<Vec<usize>>)> {
        let role = roles[first].take()?;
        let mut region =
            Self { editor, nodes: Vec::new(), rank: role.rank, inputs: BTreeSet::new(), outputs: Vec::new() };
        let (mut pending, mut reductions) = (vec![(first, role)], Vec::new());
        while let Some((index, Role { data, kept, .. })) = pending.pop() {
            let node = editor.node(index)?;
            let inputs = node.inputs[..data].iter().flatten().copied();
            let outputs = if kept.is_none() { &node.outputs[..] } else { &[] };
            // A value that is shared by the two sides of an edge has the region's rank.
            let writers =
                inputs.clone().filter(|&id| editor.shape(id).is_some_and(|shape| shape.rank() == region.rank));
            let readers = outputs.iter().flat_map(|&id| editor.readers(id)).copied();
            for other in writers.filter_map(|id| editor.producer(id)).chain(readers) {
                pending.extend(roles[other].take_if(|role| role.rank == region.rank).map(|role| (other, role)));
            }
            region.nodes.push(index);
            region.inputs.extend(inputs);
            region.outputs.extend(outputs);
            reductions.extend(kept);
        }
        region.nodes.sort_unstable();
        region.outputs.iter().for_each(|id| _ = region.inputs.remove(id));
        Some((region, reductions))
    }

    fn holds(&self, node: usize) -> bool {
        self.nodes.binary_search(&node).is_ok()
    }

    fn shuffle(&self, node: usize) -> Option<(usize, Shuffle)> {
        Some((node, Shuffle::of_node(self.editor.node(node)?, self.editor.graph())?))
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

    /// The transpositions around the region, each with the order in which it would have nothing to do.
    fn neighbours(&self) -> Vec<(usize, Option<Vec<usize>>)> {
        let editor = self.editor;
        let order = |node| order_of(editor.node(node)?, editor.graph()).filter(|order| order.len() == self.rank);
        let before = self.inputs.iter().filter_map(|&id| self.before(id));
        let after = self.outputs.iter().flat_map(|&id| editor.readers(id)).filter_map(|&reader| self.after(reader));
        let before = before.map(|(node, _)| (node, order(node).map(|order| inverse(&order))));
        before.chain(after.map(|(node, _)| (node, order(node)))).collect()
    }

    /// How many fewer bytes would be transposed with the region's dimensions in `order`.
    fn gain(&self, order: &[usize]) -> i64 {
        let (editor, mut gain) = (self.editor, 0);
        let measure = |id: ValueId| {
            let shape = editor[id].shape.clone().unwrap_or_default().padded_to(self.rank);
            (shape.elements() as i64 * editor[id].dtype.size() as i64, shape)
        };
        for &id in &self.inputs {
            let (bytes, shape) = measure(id);
            let turn = Shuffle::transposing(&shape, order);
            if editor.readers(id).iter().any(|&reader| self.after(reader).is_some_and(|(_, other)| other == turn)) {
                continue;
            }
            let merged = self.before(id).and_then(|(node, before)| Some((node, before.then(&turn)?)));
            let is_ours = editor.consumers(id).is_some_and(|readers| readers.iter().all(|&reader| self.holds(reader)));
            let goes = |node| {
                is_ours && editor.output(node).is_some_and(|from| from == id || editor.past_reshapes(from) == id)
            };
            gain += bytes
                * merged
                    .map_or(-i64::from(turn.moves()), |(node, both)| i64::from(goes(node)) - i64::from(both.moves()));
        }
        for &id in &self.outputs {
            let (bytes, shape) = measure(id);
            let back = Shuffle::transposing(&permuted(&shape, order), &inverse(order));
            let mut is_needed = editor.consumers(id).is_none();
            for &reader in editor.readers(id).iter().filter(|&&reader| !self.holds(reader)) {
                match self.after(reader).and_then(|(_, after)| back.then(&after)) {
                    Some(both) => gain += bytes * i64::from(!both.moves()),
                    None => is_needed = true,
                }
            }
            gain -= bytes * i64::from(is_needed && back.moves());
        }
        gain
    }
}
