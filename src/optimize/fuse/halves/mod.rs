//! Keeps the tensors between layers in half precision, where the app allows it and the CPU gains from it.
//!
//! A value that is written or read as halves gets a *twin* of that type, and a cast makes whichever of the two its
//! producer does not. The graph's inputs and outputs keep their types.

mod roles;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use roles::{Role, operands, role_of};

use crate::graph::{Node, Setup, Subgraph, Value, ValueId};
use crate::kernels::Isa;
use crate::kernels::dot::Family;
use crate::kernels::encoding::Encoding;
use crate::ops::cast::Cast;
use crate::ops::conv::ConvBlock;
use crate::optimize::findings::Findings;
use crate::tensor::{DType, Tensor, cast, try_filled};

pub(super) fn use_half_precision(graph: &mut Subgraph, findings: &Findings, setup: &Setup) {
    if !setup.half_precision || Family::half(setup.isa).is_none() {
        return;
    }
    let roles: Vec<Role> = graph.nodes.iter().map(|node| role_of(graph, findings, setup.isa, node)).collect();
    let is_exact = exact_values(graph, &roles);
    let nodes = std::mem::take(&mut graph.nodes);
    let forms = vec![Forms::default(); graph.values.len()];
    let mut rewriter = Rewriter { graph, findings, isa: setup.isa, forms };
    for (node, role) in nodes.into_iter().zip(roles) {
        let has_half_input = node.present_inputs().any(|id| rewriter.forms[id.0].is_only_half);
        let gains = role == Role::Layer || (has_half_input && matches!(role, Role::LightLayer | Role::Follower));
        let may_round = !node.outputs.iter().any(|id| is_exact[id.0]);
        let narrowed = (gains && may_round).then(|| rewriter.in_halves(&node, role)).flatten();
        match narrowed {
            Some(narrowed) => rewriter.graph.nodes.push(narrowed),
            None => rewriter.keep(node),
        }
    }
}

/// For each value, whether it must be computed in single precision: the graph's outputs, what sensitive nodes read, and
/// all that those are made from, back to the nearest layer or norm.
fn exact_values(graph: &Subgraph, roles: &[Role]) -> Vec<bool> {
    let mut is_exact = vec![false; graph.values.len()];
    graph.outputs.iter().for_each(|id| is_exact[id.0] = true);
    for (node, role) in graph.nodes.iter().zip(roles).rev() {
        let needs_exact_inputs = match role {
            Role::Sensitive => true,
            Role::Follower => node.outputs.iter().any(|id| is_exact[id.0]),
            Role::Layer | Role::LightLayer | Role::Tolerant => false,
        };
        if needs_exact_inputs {
            node.present_inputs().for_each(|id| is_exact[id.0] = true);
        }
    }
    is_exact
}

/// The forms in which a value exists after the nodes so far.
#[derive(Clone, Copy, Default)]
struct Forms {
    twin: Option<ValueId>,
    is_only_half: bool,
}

struct Rewriter<'a> {
    graph: &'a mut Subgraph,
    findings: &'a Findings,
    isa: Isa,
    forms: Vec<Forms>,
}

impl Rewriter<'_> {
    /// Adds the node as it is, after the casts that it needs.
    fn keep(&mut self, node: Node) {
        for id in node.present_inputs() {
            if let Forms { twin: Some(twin), is_only_half: true } = self.forms[id.0] {
                self.add_cast(&node, twin, id);
                self.forms[id.0].is_only_half = false;
            }
        }
        self.graph.nodes.push(node);
    }

    /// The node on twins. It adds the casts that it needs.
    fn in_halves(&mut self, node: &Node, role: Role) -> Option<Node> {
        let mut narrowed = node.clone();
        for (position, id) in operands(self.graph, node, role) {
            narrowed.inputs[position] = Some(self.twin_for(node, id)?);
        }
        for output in &mut narrowed.outputs {
            *output = self.add_twin(*output)?;
        }
        for (id, &twin) in node.outputs.iter().zip(&narrowed.outputs) {
            self.forms[id.0] = Forms { twin: Some(twin), is_only_half: true };
        }
        if let Some(block) = node.op_as::<ConvBlock>() {
            let mut layers = block.layers.clone();
            layers.iter_mut().flatten().for_each(|(_, output)| output.dtype = DType::F16);
            narrowed.op = Arc::new(ConvBlock { layers });
        }
        Some(narrowed)
    }

    /// The twin of one of the node's inputs, made if need be.
    fn twin_for(&mut self, node: &Node, id: ValueId) -> Option<ValueId> {
        if let Some(twin) = self.forms[id.0].twin {
            return Some(twin);
        }
        let twin = if self.graph[id].constant.is_some() {
            self.add_rounded_constant(id)?
        } else {
            let twin = self.add_twin(id)?;
            self.add_cast(node, id, twin);
            twin
        };
        self.forms[id.0].twin = Some(twin);
        Some(twin)
    }

    fn add_twin(&mut self, id: ValueId) -> Option<ValueId> {
        let make = move |graph: &Subgraph| Some(Value { dtype: DType::F16, ..graph[id].clone() });
        self.findings.add_value(self.graph, Box::new(make))
    }

    fn add_rounded_constant(&mut self, id: ValueId) -> Option<ValueId> {
        let Tensor { ty, bytes } = self.findings.constant(self.graph, id)?.tensor()?;
        let mut halves = try_filled(ty.shape.elements(), half::f16::ZERO).ok()?;
        Encoding::F16.encode(self.isa, cast(&bytes), bytemuck::cast_slice_mut(&mut halves));
        let rounded = Tensor::from_slice(ty.shape, &halves).ok()?;
        self.findings.add_value(self.graph, Box::new(move |_| Some(Value::from_tensor("", rounded.clone()))))
    }

    /// Profiles and errors name the cast after the node that needs it.
    fn add_cast(&mut self, reader: &Node, from: ValueId, to: ValueId) {
        let cast =
            Node { op: Arc::new(Cast), inputs: vec![Some(from)], outputs: vec![to], origin: reader.origin.clone() };
        self.graph.nodes.push(cast);
    }
}
