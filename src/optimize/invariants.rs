//! Some converters hand a loop its weights and sizes as values, which the body only passes on. As constants of the body,
//! the weights are packed once, and the sizes fix the shapes.

use super::{fold, prune};
use crate::graph::{Node, Setup, Subgraph, Value, ValueId};
use crate::ops::movement::Identity;
use crate::tensor::DType;

/// The `body` of a loop of `caller`, with each constant that it reads and never changes made its own, if there is one.
/// It still takes and gives the same values.
pub(crate) fn with_invariants(body: &Subgraph, caller: &Subgraph, node: &Node, setup: &Setup) -> Option<Subgraph> {
    // For each value of the body: the input that it is, or is a mere copy of.
    let mut slots = vec![None; body.values.len()];
    body.inputs.iter().enumerate().for_each(|(slot, id)| slots[id.0] = Some(slot));
    let mut is_read = vec![false; body.values.len()];
    for node in &body.nodes {
        if let (Some(Identity), Some(source), &[copy]) = (node.op_as(), node.input(0), &node.outputs[..]) {
            slots[copy.0] = slots[source.0];
        }
        node.present_inputs().for_each(|id| is_read[id.0] = true);
    }
    let constant_for = |id: ValueId| {
        let slot = slots[id.0].filter(|&slot| is_read[id.0] && body.inputs[slot] == id)?;
        let is_passed_on = slots[body.outputs.get(slot)?.0] == Some(slot);
        let Value { dtype, shape, constant, .. } = &caller[node.input(slot)?];
        let is_plain = *dtype == body[id].dtype && dtype.is_sized() && *dtype != DType::Resource;
        (is_passed_on && is_plain).then_some(())?;
        Some(Value { shape: shape.clone(), constant: Some(constant.clone()?), ..body[id].clone() })
    };

    let mut fixed = None;
    let mut replacements = vec![None; body.values.len()];
    for &id in &body.inputs {
        if let Some(constant) = constant_for(id) {
            replacements[id.0] = Some(fixed.get_or_insert_with(|| body.clone()).add_value(constant));
        }
    }
    let mut fixed = fixed?;
    for id in fixed.nodes.iter_mut().flat_map(|node| &mut node.inputs).flatten() {
        *id = replacements[id.0].unwrap_or(*id);
    }
    fold::fold_constants(&mut fixed, setup);
    prune::drop_unread_constants(&mut fixed);
    Some(fixed)
}
