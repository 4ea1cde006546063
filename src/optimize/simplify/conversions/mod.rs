//! Cancels the conversions that a channels-first or a quantised ONNX model has around each of its operators.
//!
//! Each pass rebuilds the list of nodes in order. It adds a better way to a value and leaves the old nodes where they
//! are, so any that something else still reads are kept, and the others are dropped as unread.

mod dynamic_range;
mod guards;
mod integers;
mod layout;

use std::sync::Arc;

use crate::graph::{Node, Operator, Origin, Setup, Subgraph, Value, ValueId};
use crate::ops::movement::{Identity, Measure};
use crate::optimize::findings::{ints_of, list_of};
use crate::optimize::{fold, prune};

/// This comes before constants are folded, which would widen the weights.
pub(super) fn use_integer_kernels(graph: &mut Subgraph) {
    if graph.spells_out_conversions {
        prune::drop_unread_nodes(graph);
        guards::guard_later(graph);
        dynamic_range::fuse_dynamic_range(graph);
        integers::compute_on_integers(graph);
    }
}

/// This comes after constants are folded, and folds those that it turns.
pub(super) fn use_channels_last(graph: &mut Subgraph, setup: &Setup) {
    if graph.spells_out_conversions {
        layout::keep_channels_last(graph);
        prune::drop_unread_nodes(graph);
        fold::fold_constants(graph, setup);
    }
}

/// A subgraph whose nodes are being put back one by one.
struct Rewriter<'a> {
    graph: &'a mut Subgraph,
    /// What the new nodes come from.
    origin: Arc<Origin>,
    facts: Vec<Facts>,
}

#[derive(Clone, Copy, Default)]
struct Facts {
    /// The position of the node that writes it.
    producer: Option<usize>,
    /// How often the old nodes and the graph's caller read its elements.
    readers: usize,
    /// An earlier value that is the same.
    equal: Option<ValueId>,
}

impl<'a> Rewriter<'a> {
    /// Calls `rewrite` on each node, which may add others before it, and change it.
    fn run(graph: &'a mut Subgraph, rewrite: &mut dyn FnMut(&mut Self, &mut Node)) {
        let nodes = std::mem::take(&mut graph.nodes);
        let mut facts = vec![Facts::default(); graph.values.len()];
        let reads = nodes.iter().filter(|node| node.op_as::<Measure>().is_none()).flat_map(Node::present_inputs);
        reads.chain(graph.outputs.iter().copied()).for_each(|id| facts[id.0].readers += 1);
        let mut rewriter = Self { graph, origin: Origin::new("", ""), facts };
        for mut node in nodes {
            rewriter.origin = node.origin.clone();
            node.inputs.iter_mut().flatten().for_each(|id| *id = rewriter.facts[id.0].equal.unwrap_or(*id));
            rewrite(&mut rewriter, &mut node);
            rewriter.push(node);
        }
    }

    fn push(&mut self, node: Node) {
        node.outputs.iter().for_each(|id| self.facts[id.0].producer = Some(self.graph.nodes.len()));
        self.graph.nodes.push(node);
    }

    fn producer(&self, id: ValueId) -> Option<&Node> {
        Some(&self.graph.nodes[self.facts[id.0].producer?])
    }

    /// The node that writes a value, if its operator is a `T`.
    fn made_by<T: Operator>(&self, id: ValueId) -> Option<&Node> {
        self.producer(id).filter(|node| node.op_as::<T>().is_some())
    }

    fn add_value(&mut self, value: Value) -> ValueId {
        self.facts.push(Facts::default());
        self.graph.add_value(value)
    }

    /// A value with the element type and quantisation of `id`.
    fn add_like(&mut self, id: ValueId) -> ValueId {
        let Value { dtype, quantization, .. } = &self.graph[id];
        self.add_value(Value { quantization: quantization.clone(), ..Value::new("", *dtype) })
    }

    fn add_ints(&mut self, ints: &[i64]) -> Option<ValueId> {
        Some(self.add_value(list_of(ints)?))
    }

    /// The values of an integer constant.
    fn ints(&self, id: ValueId) -> Option<Vec<i64>> {
        ints_of(&self.graph[id])
    }

    /// Adds a node that writes the new value `output`.
    fn emit(&mut self, op: Arc<dyn Operator>, inputs: &[ValueId], output: ValueId) -> ValueId {
        let inputs = inputs.iter().copied().map(Some).collect();
        self.push(Node { op, inputs, outputs: vec![output], origin: self.origin.clone() });
        output
    }

    /// Adds a node whose output is like its first input.
    fn apply(&mut self, op: Arc<dyn Operator>, inputs: &[ValueId]) -> ValueId {
        let output = self.add_like(inputs[0]);
        self.emit(op, inputs, output)
    }

    /// Has the later nodes read `source` in place of the node's one output.
    fn skip(&mut self, node: &mut Node, source: ValueId) {
        self.facts[node.outputs[0].0].equal = Some(source);
        replace(node, Arc::new(Identity), &[source]);
    }
}

fn replace(node: &mut Node, op: Arc<dyn Operator>, inputs: &[ValueId]) {
    node.op = op;
    node.inputs = inputs.iter().copied().map(Some).collect();
}
