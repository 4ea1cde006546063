//! Puts the nodes of a called subgraph in place of the call, so that their shapes stay static and they can be fused.

use crate::graph::{Node, Subgraph, ValueId};
use crate::ops::control::Call;
use crate::ops::movement::Identity;

/// Calls beyond these limits stay calls. They stop a subgraph that calls itself, and calls that multiply.
const MOST_DEPTH: usize = 8;
const MOST_ADDED: usize = 1 << 20;

/// `bodies` are the model's subgraphs, by the numbers that calls name them by. One that uses a `reserved`
/// operator, which the app supplies, stays a call.
pub(crate) fn inline_calls(graph: &mut Subgraph, bodies: &[Subgraph], reserved: &[String]) {
    if !graph.nodes.iter().any(|node| node.op_as::<Call>().is_some()) {
        return;
    }
    let mut budget = MOST_ADDED;
    let mut pending: Vec<(Node, usize)> = graph.nodes.drain(..).rev().map(|node| (node, 0)).collect();
    while let Some((node, depth)) = pending.pop() {
        let cost = |body: &Subgraph| body.values.len() + body.nodes.len();
        let body = node.op_as::<Call>().and_then(|call| bodies.get(call.body));
        let body = body.filter(|body| !body.nodes.iter().any(|node| reserved.contains(&node.origin.kind)));
        match body.filter(|body| depth < MOST_DEPTH && cost(body) <= budget && matches(&node, graph, body)) {
            Some(body) => {
                budget -= cost(body);
                pending.extend(expand(&node, graph, body).into_iter().rev().map(|node| (node, depth + 1)));
            }
            None => graph.nodes.push(node),
        }
    }
}

fn matches(call: &Node, graph: &Subgraph, body: &Subgraph) -> bool {
    let inputs = call.inputs.iter().map(|id| id.map(|id| graph[id].dtype));
    // Two arguments for one value would both write it.
    let mut is_input = vec![false; body.values.len()];
    body.inputs.iter().all(|id| !std::mem::replace(&mut is_input[id.0], true))
        && inputs.eq(body.inputs.iter().map(|&id| Some(body[id].dtype)))
        && call.outputs.iter().map(|&id| graph[id].dtype).eq(body.outputs.iter().map(|&id| body[id].dtype))
}

/// The body's nodes, on values that are added to `graph`.
fn expand(call: &Node, graph: &mut Subgraph, body: &Subgraph) -> Vec<Node> {
    let first = graph.values.len();
    graph.values.extend_from_slice(&body.values);
    let mut ids: Vec<ValueId> = (first..graph.values.len()).map(ValueId).collect();
    let link = |from: ValueId, to: ValueId| Node {
        op: std::sync::Arc::new(Identity),
        inputs: vec![Some(from)],
        outputs: vec![to],
        origin: call.origin.clone(),
    };
    // A value on both sides of the call is one value, unless the two sides quantise it differently.
    let is_same = |inner: ValueId, outer: ValueId| body[inner].quantization == graph[outer].quantization;
    let mut nodes = Vec::new();
    for (&inner, outer) in body.inputs.iter().zip(call.present_inputs()) {
        if is_same(inner, outer) { ids[inner.0] = outer } else { nodes.push(link(outer, ValueId(first + inner.0))) }
    }
    let mut is_unclaimed = vec![false; ids.len()];
    body.nodes.iter().flat_map(|node| &node.outputs).for_each(|id| is_unclaimed[id.0] = true);
    let mut results = Vec::new();
    for (&inner, &outer) in body.outputs.iter().zip(&call.outputs) {
        if is_same(inner, outer) && std::mem::take(&mut is_unclaimed[inner.0]) {
            ids[inner.0] = outer;
        } else {
            results.push((inner, outer));
        }
    }
    nodes.extend(body.nodes.iter().map(|node| Node {
        inputs: node.inputs.iter().map(|id| id.map(|id| ids[id.0])).collect(),
        outputs: node.outputs.iter().map(|id| ids[id.0]).collect(),
        ..node.clone()
    }));
    nodes.extend(results.into_iter().map(|(inner, outer)| link(ids[inner.0], outer)));
    // An input's stored value is only a default, which the call replaces.
    body.inputs
        .iter()
        .for_each(|id| (graph.values[first + id.0].constant, graph.values[first + id.0].shape) = (None, None));
    nodes
}
