//! Variable tensors: those that nodes update in place, and that keep their values from one invoke to the next.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::graph::{Node, Origin, Subgraph, UpdatedInput, Value, ValueId};
use crate::ops::movement::Identity;
use crate::ops::recurrent::{BasicLstm, LoadState, Recurrent, StoreState, Svdf};

/// What has become of a variable, at some point of the subgraph.
#[derive(Clone, Copy)]
struct Variable {
    /// The value that it has there.
    latest: ValueId,
    /// The value that it was loaded as, if it starts from the last invoke's.
    loaded: Option<ValueId>,
}

/// Gives each update of a variable a value of its own, so that nodes stay pure. A variable is loaded before its first
/// use and stored after the last node. Its own tensor is the loaded value, which can thus be fed, unless the subgraph
/// outputs it; the final value has the same name with `/next` added.
///
/// `marked` tells for each tensor whether the file calls it a variable. One that is also an input is kept there, so
/// that the app can set it.
pub(super) fn separate(graph: &mut Subgraph, subgraph: usize, marked: &[bool]) {
    let is_marked = |id: ValueId| marked.get(id.0) == Some(&true);
    let state_id = |id: ValueId| (subgraph as i64) << 32 | id.0 as i64;
    let mut is_defined: Vec<bool> = graph.values.iter().map(|value| value.constant.is_some()).collect();
    graph.inputs.iter().for_each(|id| is_defined[id.0] = true);
    let load = |graph: &mut Subgraph, id: ValueId| {
        let shape = graph[id].declared.clone().unwrap_or_default().sizes;
        let latest = if graph.outputs.contains(&id) { graph.add_value(blank(&graph[id])) } else { id };
        let op = Arc::new(LoadState { id: state_id(id), shape });
        graph.nodes.push(Node { op, inputs: Vec::new(), outputs: vec![latest], origin: origin(id) });
        Variable { latest, loaded: Some(latest) }
    };

    let mut variables: BTreeMap<ValueId, Variable> = BTreeMap::new();
    let room = Vec::with_capacity(graph.nodes.len());
    for mut node in std::mem::replace(&mut graph.nodes, room) {
        // The basic cell hands its first two outputs back to its two states.
        let carried = if node.op_as::<BasicLstm>().is_some() { [node.input(1), node.input(4)] } else { [None; 2] };
        let updates_in_place = node.op_as::<Recurrent>().is_some() || node.op_as::<Svdf>().is_some();
        let states: Vec<ValueId> =
            node.present_inputs().filter(|id| updates_in_place && node.outputs.contains(id)).collect();
        for id in node.inputs.iter_mut().flatten() {
            let is_state = is_marked(*id) || states.contains(id) || carried.contains(&Some(*id));
            if is_state && !is_defined[id.0] && !variables.contains_key(id) {
                variables.insert(*id, load(graph, *id));
            }
            *id = variables.get(id).map_or(*id, |variable| variable.latest);
        }
        for id in &mut node.outputs {
            if is_marked(*id) || states.contains(id) {
                let latest = graph.add_value(blank(&graph[*id]));
                variables.entry(*id).or_insert(Variable { latest, loaded: None }).latest = latest;
                *id = latest;
            } else {
                is_defined[id.0] = true;
            }
        }
        for (id, &latest) in carried.into_iter().zip(&node.outputs) {
            id.and_then(|id| variables.get_mut(&id)).into_iter().for_each(|variable| variable.latest = latest);
        }
        graph.nodes.push(node);
    }

    for id in graph.outputs.clone().into_iter().filter(|&id| is_marked(id) && !is_defined[id.0]) {
        variables.entry(id).or_insert_with(|| load(graph, id));
    }
    for (id, Variable { latest, loaded }) in variables {
        let (inputs, origin) = (vec![Some(latest)], origin(id));
        if loaded.is_some_and(|loaded| loaded != latest) {
            let op = Arc::new(StoreState { id: state_id(id) });
            graph.nodes.push(Node { op, inputs: inputs.clone(), outputs: Vec::new(), origin: origin.clone() });
        }
        if latest != id {
            graph[latest].name = format!("{}/next", graph[id].name).into();
        }
        if latest != id && graph.inputs.contains(&id) {
            graph.updated_inputs.push(UpdatedInput { input: id, last: latest });
        }
        if is_defined[id.0] {
            graph.outputs.iter_mut().filter(|output| **output == id).for_each(|output| *output = latest);
        } else if loaded != Some(id) {
            graph.nodes.push(Node { op: Arc::new(Identity), inputs, outputs: vec![id], origin });
        }
    }
}

/// A nameless value of the same type.
fn blank(value: &Value) -> Value {
    Value { name: "".into(), shape: None, constant: None, ..value.clone() }
}

fn origin(id: ValueId) -> Arc<Origin> {
    Origin::new("VARIABLE", format!("for tensor {}", id.0))
}
