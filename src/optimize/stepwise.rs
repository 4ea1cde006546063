//! Turns a causal decoder that takes all its tokens at once into one that takes the next, and keeps caches.
//!
//! Every value that runs over the tokens keeps only the next token's part. Attention is the one place where tokens meet:
//! there, the right side of a product is written to a cache. Whatever depends on no token is computed apart, once.

use std::any::Any;
use std::sync::Arc;

use super::fold::infer_shapes;
use super::{Axis, prune};
use crate::error::{Result, err};
use crate::graph::{DeclaredShape, Inferred, Node, Operands, Operator, Origin, Setup, Subgraph, Value, ValueId};
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::cast::Cast;
use crate::ops::embedding::QuantizedEmbedding;
use crate::ops::fully_connected::FullyConnected;
use crate::ops::matmul::MatMul;
use crate::ops::movement::{DynamicUpdateSlice, Gather, Identity, Reshape, Transpose};
use crate::ops::reduce::Reduce;
use crate::ops::softmax::Softmax;
use crate::ops::unary::Unary;
use crate::tensor::{DType, Shape, Tensor};

/// A decoder in two parts.
pub(crate) struct Stepwise {
    /// From the decoder's other inputs, to what the steps need of them.
    pub context: Subgraph,
    /// Its inputs are those that ran over the tokens, the token's position, the caches, and the context's outputs.
    /// Its outputs are the decoder's, and then the caches.
    pub step: Subgraph,
    pub cache_count: usize,
}

/// `decoder` is [`flattened`](super::flattened), and `axes` are those of its inputs that run over the tokens.
pub(crate) fn stepwise(decoder: &Subgraph, axes: &[Axis], setup: &Setup) -> Result<Stepwise> {
    let declared = |id: &ValueId| decoder[*id].declared.clone().unwrap_or_default().sizes;
    let (full, _) = infer_shapes(decoder, &decoder.inputs.iter().map(declared).collect::<Vec<_>>(), setup)?;
    let mut rewriter = Rewriter::new(full);
    for &Axis { value, axis } in axes {
        rewriter.narrow(value, axis);
    }
    let mut context = Subgraph { nodes: Vec::new(), outputs: Vec::new(), ..decoder.clone() };
    context.inputs.retain(|id| axes.iter().all(|axis| axis.value != *id));
    let mut is_of_context = vec![false; decoder.values.len()];
    context.inputs.iter().for_each(|id| is_of_context[id.0] = true);

    for node in &decoder.nodes {
        if node.present_inputs().any(|id| rewriter.token_axis(id).is_some()) {
            let mixes = || err!(Unsupported, "{} keeps the decoder from taking one token at a time", node.origin);
            rewriter.add(node.clone()).ok_or_else(mixes)?;
            context.outputs.extend(node.present_inputs().filter(|id| is_of_context[id.0]));
            continue;
        }
        context.nodes.push(node.clone());
        if node.present_inputs().any(|id| is_of_context[id.0]) {
            node.outputs.iter().for_each(|id| is_of_context[id.0] = true);
        } else {
            // Either part may need what is made of weights alone.
            rewriter.graph.nodes.push(node.clone());
        }
    }
    context.outputs.sort_unstable();
    context.outputs.dedup();
    prune::drop_unread_nodes(&mut context);

    let Rewriter { graph: mut step, position, caches, .. } = rewriter;
    step.inputs = axes.iter().map(|axis| axis.value).chain([position]).collect();
    step.inputs.extend(caches.iter().map(|cache| cache.before).chain(context.outputs.iter().copied()));
    step.outputs = decoder.outputs.iter().copied().chain(caches.iter().map(|cache| cache.after)).collect();
    for value in step.values.iter_mut().filter(|value| value.constant.is_none()) {
        value.declared = value.shape.take().map(|sizes| DeclaredShape { sizes, free: 0, names: None });
    }
    prune::drop_unread_nodes(&mut step);
    Ok(Stepwise { context, step, cache_count: caches.len() })
}

struct Cache {
    before: ValueId,
    after: ValueId,
}

struct Rewriter {
    /// The values with all the tokens.
    full: Subgraph,
    /// The step so far.
    graph: Subgraph,
    /// For each value of the decoder.
    token_axes: Vec<Option<usize>>,
    position: ValueId,
    caches: Vec<Cache>,
}

impl Rewriter {
    fn new(full: Subgraph) -> Self {
        let mut graph = Subgraph { nodes: Vec::new(), ..full.clone() };
        let position = graph.add_value(Value { shape: Some([1].into()), ..Value::new("position", DType::I32) });
        Self { token_axes: vec![None; full.values.len()], full, graph, position, caches: Vec::new() }
    }

    fn token_axis(&self, id: ValueId) -> Option<usize> {
        *self.token_axes.get(id.0)?
    }

    fn narrow(&mut self, id: ValueId, axis: usize) {
        self.token_axes[id.0] = Some(axis);
        self.graph[id].shape.iter_mut().for_each(|shape| shape[axis] = 1);
    }

    /// Adds a node that reads tokens, if it gives each token a part of its own.
    fn add(&mut self, mut node: Node) -> Option<()> {
        let &[output] = &node.outputs[..] else { return None };
        let full = self.full[output].shape.clone()?;
        let op = node.op.clone();
        let op = &*op as &dyn Any;
        if op.is::<Reshape>() {
            self.follow_in_reshape(&mut node, &full)?;
        } else if op.is::<Binary>() {
            self.pick_from_tables(&mut node)?;
        } else if op.is::<MatMul>() {
            self.cache_right_side(&mut node)?;
        } else if op.is::<Softmax>() {
            (self.token_axis(node.input(0)?)? + 1 < full.rank()).then_some(())?;
        } else {
            let is_by_element = op.is::<Unary>() || op.is::<Cast>() || op.is::<Identity>() || op.is::<Transpose>();
            let is_by_row = op.is::<FullyConnected>() || op.is::<Reduce>();
            let is_look_up = op.is::<QuantizedEmbedding>() || op.is::<Gather>();
            let gathers_from_tokens = op.is::<Gather>() && self.token_axis(node.input(0)?).is_some();
            ((is_by_element || is_by_row || is_look_up) && !gathers_from_tokens).then_some(())?;
        }

        let Inferred::Shapes(shapes) = Operands::of_node(&node, &self.graph)?.infer(&*node.op).ok()? else {
            return None;
        };
        let narrow = shapes.first().filter(|narrow| narrow.rank() == full.rank())?;
        let narrowed: Vec<usize> = (0..full.rank()).filter(|&axis| narrow[axis] != full[axis]).collect();
        let &[axis] = &narrowed[..] else { return None };
        (narrow[axis] == 1).then_some(())?;
        self.narrow(output, axis);
        self.graph.nodes.push(node);
        Some(())
    }

    /// The tokens must keep an axis to themselves.
    fn follow_in_reshape(&mut self, node: &mut Node, output: &Shape) -> Option<()> {
        let data = node.input(0)?;
        let input = self.full[data].shape.clone()?;
        let axis = self.token_axis(data)?;
        let is_same = |&other: &usize| output[other] == input[axis] && output.strides()[other] == input.strides()[axis];
        let mut sizes = output.clone();
        sizes[(0..output.rank()).find(is_same)?] = 1;
        node.inputs = vec![Some(data), Some(self.add_list(&sizes)?)];
        Some(())
    }

    /// Cuts an operand that has a part for each position, such as their embeddings, to the token's.
    fn pick_from_tables(&mut self, node: &mut Node) -> Option<()> {
        let token_side = usize::from(self.token_axis(node.input(0)?).is_none());
        let tokens = node.input(token_side)?;
        let table = node.input(1 - token_side)?;
        let from_end = self.full[tokens].shape.as_ref()?.rank() - self.token_axis(tokens)?;
        let mut shape = self.graph[table].shape.clone()?;
        let Some(axis) = shape.rank().checked_sub(from_end).filter(|&axis| shape[axis] > 1) else { return Some(()) };
        shape[axis] = 1;
        let row = Value { shape: Some(shape), constant: None, ..self.graph[table].clone() };
        let gather = Gather { axis: axis.try_into().ok()?, batch_dims: 0 };
        node.inputs[1 - token_side] = Some(self.graph.add_node(gather, &[table, self.position], row, &node.origin));
        Some(())
    }

    /// Makes a product read every position of its keys or its values.
    fn cache_right_side(&mut self, node: &mut Node) -> Option<()> {
        let update = node.input(1)?;
        let Some(axis) = self.token_axis(update) else { return Some(()) };
        let whole = self.full[update].clone();
        let rank = whole.shape.as_ref()?.rank();
        let direction = self.add_list(&(0..rank).map(|other| usize::from(other == axis)).collect::<Vec<_>>())?;
        let corner = self.add_arithmetic(Binary::new(BinaryFunction::Mul), direction, &node.origin);
        let before = self.graph.add_value(whole.clone());
        let after = self.graph.add_node(DynamicUpdateSlice, &[before, update, corner], whole, &node.origin);
        self.caches.push(Cache { before, after });
        node.inputs[1] = Some(after);
        Some(())
    }

    fn add_arithmetic(&mut self, op: impl Operator, list: ValueId, origin: &Arc<Origin>) -> ValueId {
        let result = Value { constant: None, ..self.graph[list].clone() };
        self.graph.add_node(op, &[list, self.position], result, origin)
    }

    fn add_list(&mut self, values: &[usize]) -> Option<ValueId> {
        let values: Vec<i32> = values.iter().map(|&value| value as i32).collect();
        Some(self.graph.add_value(Value::from_tensor("", Tensor::from_slice([values.len()], &values).ok()?)))
    }
}
