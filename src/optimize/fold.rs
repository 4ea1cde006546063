//! Computes what can be known before a run: constants, and shapes.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::twins::Twins;
use crate::error::Result;
use crate::graph::{Inferred, Node, Operand, Operands, Setup, Subgraph, Value, evaluate_within};
use crate::tensor::Shape;

/// A result may be this large, or [`MOST_GROWTH`] times its inputs. A larger one is computed in each run instead.
const ALWAYS_FOLDED_BYTES: usize = 4 << 20;
const MOST_GROWTH: usize = 64;
/// Likewise for the steps that it takes, since nothing can cancel a fold.
const ALWAYS_FOLDED_STEPS: u64 = 1 << 27;
const MOST_STEPS_PER_BYTE: u64 = 1 << 10;

/// Replaces each node whose inputs are all constants with its results.
pub(super) fn fold_constants(graph: &mut Subgraph, setup: &Setup) {
    let room = Vec::with_capacity(graph.nodes.len());
    for node in std::mem::replace(&mut graph.nodes, room) {
        // A node that fails here stays, and fails in its turn if it is ever reached.
        let is_folded = is_foldable(&node, graph)
            && infer(&node, graph).is_ok_and(|inferred| fold(&node, inferred.shapes(), graph, setup));
        if !is_folded {
            graph.nodes.push(node);
        }
    }
}

/// Gives a shape to each value whose shape follows from `input_shapes`, and folds what that makes constant.
///
/// The nodes that remain come apart from the graph, so that they need not be copied unless a pass is to change them.
pub(super) fn infer_shapes<'a>(
    source: &'a Subgraph,
    input_shapes: &[Shape],
    setup: &Setup,
) -> Result<(Subgraph, Vec<Cow<'a, Node>>)> {
    let mut graph = Subgraph {
        values: source.values.clone(),
        inputs: source.inputs.clone(),
        outputs: source.outputs.clone(),
        ..Subgraph::default()
    };
    for (&id, shape) in source.inputs.iter().zip(input_shapes) {
        graph[id].shape = Some(shape.clone());
    }
    let mut remaining = Vec::with_capacity(source.nodes.len());
    let mut pending: Vec<Cow<'a, Node>> = source.nodes.iter().rev().map(Cow::Borrowed).collect();
    let mut twins = Twins::new();
    while let Some(node) = pending.pop() {
        let slot = Twins::slot(&node, &graph);
        if let Some(twin) = twins.find(slot, &node, &graph) {
            let output = node.outputs[0];
            graph[output].shape = graph[twin].shape.clone();
            graph[output].constant = graph[twin].constant.clone();
            remaining.extend(graph[output].constant.is_none().then_some(node));
            continue;
        }
        if let Cow::Borrowed(node) = node {
            twins.keep(slot, node);
        }
        let inferred = infer(&node, &graph).map_err(|error| error.within(&node.origin))?;
        let shapes = inferred.shapes();
        #[cfg(any(feature = "graphdef", feature = "keras", feature = "onnx"))]
        if let Some(einsum) = node.op_as::<crate::ops::einsum::Einsum>().filter(|_| shapes.is_some()) {
            einsum.expand(&mut graph, &node.present_inputs().collect::<Vec<_>>(), node.outputs[0], &node.origin)?;
            pending.extend(graph.nodes.drain(..).rev().map(Cow::Owned));
            continue;
        }
        if is_foldable(&node, &graph) && fold(&node, shapes, &mut graph, setup) {
            continue;
        }
        for (&id, shape) in node.outputs.iter().zip(shapes.unwrap_or_default()) {
            graph[id].shape = Some(shape.clone());
        }
        remaining.push(node);
    }
    Ok((graph, remaining))
}

fn infer(node: &Node, graph: &Subgraph) -> Result<Inferred> {
    Operands::of_node(node, graph).map_or(Ok(Inferred::AtRunTime), |operands| operands.infer(&*node.op))
}

fn is_foldable(node: &Node, graph: &Subgraph) -> bool {
    let is_known = |value: &Value| value.constant.is_some() || (value.shape.is_some() && node.op.reads_only_shapes());
    node.present_inputs().all(|id| is_known(&graph[id])) && !node.op.has_effects() && node.op.subgraphs().is_empty()
}

/// Makes the node's outputs constants, and says whether it did.
fn fold(node: &Node, shapes: Option<&[Shape]>, graph: &mut Subgraph, setup: &Setup) -> bool {
    let outputs: SmallVec<[&Value; 4]> = node.outputs.iter().map(|&id| &graph[id]).collect();
    let constants = || node.present_inputs().filter_map(|id| graph[id].constant.as_ref());
    let input_bytes = constants().fold(0usize, |sum, bytes| sum.saturating_add(bytes.len()));
    let most_bytes = input_bytes.saturating_mul(MOST_GROWTH).max(ALWAYS_FOLDED_BYTES);
    let most_steps = (input_bytes as u64).saturating_mul(MOST_STEPS_PER_BYTE).max(ALWAYS_FOLDED_STEPS);
    let is_too_large =
        |(shape, output): (&Shape, &&Value)| shape.elements().saturating_mul(output.dtype.size()) > most_bytes;
    if shapes.unwrap_or_default().iter().zip(&outputs).any(is_too_large) {
        return false;
    }
    let inputs: Vec<_> = node.inputs.iter().map(|id| Operand::of(&graph[(*id)?])).collect();
    let Ok(results) = evaluate_within(most_steps, &*node.op, &inputs, &outputs, setup) else { return false };
    constants().for_each(|bytes| bytes.release());
    drop(outputs);
    for (&id, result) in node.outputs.iter().zip(results) {
        graph[id].shape = Some(result.ty.shape);
        graph[id].constant = Some(result.bytes);
    }
    true
}
