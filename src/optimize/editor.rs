//! What the passes share: who writes and reads each value, kept right while nodes are changed.
//!
//! An editor shows no sizes, but for the questions that it records as [`Findings`].

use std::any::Any;
use std::sync::Arc;

use smallvec::SmallVec;

use super::findings::{Findings, Fitted, Outline};
use crate::graph::{Node, Operator, Subgraph, Value, ValueId};
use crate::ops::movement::{ExpandDims, Identity, Reshape, Squeeze};
use crate::tensor::{DType, Shape, Tensor, TensorType, cast};

/// A subgraph under change. Nodes keep their numbers until the editor is dropped.
pub(super) struct Editor<'a> {
    graph: &'a mut Subgraph,
    pub findings: &'a Findings,
    /// `None` once removed.
    nodes: Vec<Option<Node>>,
    producers: Vec<Option<usize>>,
    /// Once for each use. Not kept for constants.
    consumers: Vec<SmallVec<[usize; 2]>>,
    is_output: Vec<bool>,
}

impl<'a> Editor<'a> {
    pub fn new(graph: &'a mut Subgraph, findings: &'a Findings) -> Self {
        let nodes = std::mem::take(&mut graph.nodes);
        let value_count = graph.values.len();
        let mut is_output = vec![false; value_count];
        graph.outputs.iter().for_each(|id| is_output[id.0] = true);
        let mut editor = Self {
            graph,
            findings,
            nodes: vec![None; nodes.len()],
            producers: vec![None; value_count],
            consumers: vec![SmallVec::new(); value_count],
            is_output,
        };
        nodes.into_iter().enumerate().for_each(|(index, node)| editor.put(index, node));
        editor
    }

    /// Calls `rewrite` on each node in order. It returns `None` where its pattern does not match.
    pub fn sweep(&mut self, rewrite: fn(&mut Self, usize) -> Option<()>) {
        (0..self.nodes.len()).for_each(|index| _ = rewrite(self, index));
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn node(&self, index: usize) -> Option<&Node> {
        self.nodes[index].as_ref()
    }

    /// The node's operator, if it is a `T`.
    pub fn op<T: Operator>(&self, index: usize) -> Option<&T> {
        self.node(index)?.op_as()
    }

    pub fn input(&self, index: usize, position: usize) -> Option<ValueId> {
        self.node(index)?.input(position)
    }

    /// The output of a node that has exactly one.
    pub fn output(&self, index: usize) -> Option<ValueId> {
        match self.node(index)?.outputs[..] {
            [output] => Some(output),
            _ => None,
        }
    }

    pub fn producer(&self, id: ValueId) -> Option<usize> {
        self.producers[id.0]
    }

    /// The nodes that read a value, or `None` if the graph's caller does too.
    pub fn consumers(&self, id: ValueId) -> Option<&[usize]> {
        (!self.is_output[id.0]).then_some(&self.consumers[id.0])
    }

    /// The nodes that read a value, whether or not the graph's caller does too.
    pub fn readers(&self, id: ValueId) -> &[usize] {
        &self.consumers[id.0]
    }

    /// The node that reads a value, if nothing else does and it does so once.
    pub fn sole_consumer(&self, id: ValueId) -> Option<usize> {
        match self.consumers(id)? {
            &[consumer] => Some(consumer),
            _ => None,
        }
    }

    /// The last of the reshapes that are all that reads `id`, or `id` itself.
    pub fn past_reshapes(&self, mut id: ValueId) -> ValueId {
        while let Some(next) = self.sole_consumer(id).filter(|&next| self.reshaped(next) == Some(id)) {
            id = self.nodes[next].as_ref().map_or(id, |node| node.outputs[0]);
        }
        id
    }

    /// The value that `id` is a reshape of, through any number of them, or `id` itself.
    pub fn before_reshapes(&self, mut id: ValueId) -> ValueId {
        while let Some(source) = self.producer(id).and_then(|producer| self.reshaped(producer)) {
            id = source;
        }
        id
    }

    /// The input of a node that changes at most its shape.
    pub fn reshaped(&self, index: usize) -> Option<ValueId> {
        let node = self.node(index)?;
        let op = &*node.op as &dyn Any;
        let reshapes = op.is::<Reshape>() || op.is::<Identity>() || op.is::<Squeeze>() || op.is::<ExpandDims>();
        let input = node.input(0).filter(|_| reshapes)?;
        self.stored_alike(input, self.output(index)?).then_some(input)
    }

    /// Whether the same bytes mean the same numbers in both.
    pub fn stored_alike(&self, a: ValueId, b: ValueId) -> bool {
        let [a, b] = [a, b].map(|id| &self.graph[id]);
        a.dtype == b.dtype && (a.dtype.is_float() || a.quantization == b.quantization)
    }

    pub fn graph_inputs(&self) -> &[ValueId] {
        &self.graph.inputs
    }

    pub fn dtype(&self, id: ValueId) -> DType {
        self.graph[id].dtype
    }

    /// The type of one element: that of a scalar with the value's quantisation.
    pub fn element_type(&self, id: ValueId) -> TensorType {
        self.graph[id].with_shape(Shape::scalar())
    }

    pub fn is_constant(&self, id: ValueId) -> bool {
        self.graph[id].constant.is_some()
    }

    /// `None` if the shape is not known.
    pub fn outline(&self, id: ValueId) -> Option<Outline> {
        Outline::of(&self.graph[id])
    }

    /// Whether a value is `float32` of a known shape.
    pub fn is_float(&self, id: ValueId) -> bool {
        self.dtype(id) == DType::F32 && self.graph[id].shape.is_some()
    }

    /// See [`Findings::same_shape`].
    pub fn same_shape(&self, a: ValueId, b: ValueId) -> bool {
        self.findings.same_shape(self.graph, a, b)
    }

    /// See [`Findings::ask`].
    pub fn ask<T: Clone + PartialEq + Send + 'static>(&self, question: impl Fn(&Subgraph) -> T + Send + 'static) -> T {
        self.findings.ask(self.graph, question)
    }

    /// See [`Findings::fit`].
    pub fn fit(&self, fit: impl Fn(&Subgraph) -> Option<Fitted> + Send + 'static) -> Option<Fitted> {
        self.findings.fit(self.graph, Box::new(fit))
    }

    /// See [`Findings::constant`].
    pub fn constant(&self, id: ValueId) -> Option<&Value> {
        self.findings.constant(self.graph, id)
    }

    /// The values of a `float32` constant.
    pub fn floats(&self, id: ValueId) -> Option<&[f32]> {
        self.is_float(id).then_some(())?;
        self.constant(id)?.constant.as_deref().map(cast)
    }

    /// The value of a `float32` constant that has one element.
    pub fn scalar(&self, id: ValueId) -> Option<f32> {
        self.outline(id).filter(|outline| outline.has_one_element())?;
        self.floats(id)?.first().copied()
    }

    /// The values of an integer constant.
    pub fn ints(&self, id: ValueId) -> Option<Vec<i64>> {
        self.findings.ints(self.graph, id)
    }

    /// The values with their present sizes, for estimates that no result rests on.
    pub fn peek(&self) -> &Subgraph {
        self.graph
    }

    /// Gives `None`, and tells the user why a node that came close to a fusion stays as it is.
    pub fn leave<T>(&self, index: usize, reason: &'static str) -> Option<T> {
        self.findings.note_miss(&self.node(index)?.origin, reason);
        None
    }

    pub fn add_constant(&mut self, tensor: Tensor) -> Option<ValueId> {
        let make = move |_: &Subgraph| Some(Value::from_tensor("", tensor.clone()));
        let id = self.findings.add_value(self.graph, Box::new(make))?;
        self.producers.push(None);
        self.consumers.push(SmallVec::new());
        self.is_output.push(false);
        Some(id)
    }

    /// Takes a node out. What it wrote must be written by another, or read by none, when the pass ends.
    pub fn remove(&mut self, index: usize) -> Option<Node> {
        let node = self.nodes[index].take()?;
        node.present_inputs().for_each(|id| self.consumers[id.0].retain(|consumer| *consumer != index));
        node.outputs.iter().for_each(|id| _ = self.producers[id.0].take_if(|producer| *producer == index));
        Some(node)
    }

    /// Puts a node in place of number `index`, which must come after all that it reads.
    pub fn put(&mut self, index: usize, node: Node) {
        self.remove(index);
        let computed = node.present_inputs().filter(|&id| self.graph[id].constant.is_none());
        computed.for_each(|id| self.consumers[id.0].push(index));
        node.outputs.iter().for_each(|id| self.producers[id.0] = Some(index));
        self.nodes[index] = Some(node);
    }

    /// Changes a node's operator or wiring.
    pub fn edit(&mut self, index: usize, change: impl FnOnce(&mut Node)) {
        if let Some(mut node) = self.remove(index) {
            change(&mut node);
            self.put(index, node);
        }
    }

    /// Gives a node another operator and other inputs.
    pub fn replace(&mut self, index: usize, op: Arc<dyn Operator>, inputs: &[ValueId]) {
        self.edit(index, |node| {
            node.op = op;
            node.inputs = inputs.iter().copied().map(Some).collect();
        });
    }

    /// Sets one input of a node, leaving absent any that it lacks before that.
    pub fn set_input(&mut self, index: usize, position: usize, id: ValueId) {
        self.edit(index, |node| {
            node.inputs.resize(node.inputs.len().max(position + 1), None);
            node.inputs[position] = Some(id);
        });
    }

    /// Drops a node whose output now equals its input `source`, in shape too.
    pub fn bypass(&mut self, index: usize, source: ValueId) {
        let Some(output) = self.output(index) else { return };
        let only_reader = self.sole_consumer(source) == Some(index);
        match self.producer(source).filter(|_| only_reader) {
            Some(producer) => {
                self.remove(index);
                self.edit(producer, |node| {
                    node.outputs.iter_mut().filter(|id| **id == source).for_each(|id| *id = output)
                });
            }
            None => self.replace(index, Arc::new(Identity), &[source]),
        }
    }
}

impl Drop for Editor<'_> {
    fn drop(&mut self) {
        self.graph.nodes = self.nodes.drain(..).flatten().collect();
    }
}
