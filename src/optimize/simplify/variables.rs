//! Turns the reads and assignments of a variable into plain values, between one load and one store.
//!
//! The planner can then put those values in the variable's own buffer. A node that might reach a variable by another
//! way, such as a call, has the variables stored before it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::graph::{Node, Origin, Subgraph, Value, ValueId};
use crate::ops::movement::Reshape;
use crate::ops::variable::{AssignVariable, LoadVariable, ReadVariable, StoreVariable};
use crate::optimize::findings::list_of;
use crate::tensor::{DType, Shape, cast};

/// A variable that has been loaded, and not yet stored.
struct Held {
    latest: ValueId,
    is_assigned: bool,
    /// Of the last node that used it.
    origin: Arc<Origin>,
}

struct Rewriter<'a> {
    graph: &'a mut Subgraph,
    held: BTreeMap<i32, Held>,
}

/// Constants must have been folded, so that handles are among them.
pub(super) fn hold_variables(graph: &mut Subgraph, bodies: &[Subgraph]) {
    if !graph.nodes.iter().any(|node| node.op_as::<ReadVariable>().is_some()) {
        return;
    }
    let may_use_variables = |node: &Node| is_access(node) || !node.op.subgraphs().is_empty();
    let is_pure: Vec<bool> = bodies.iter().map(|body| !body.nodes.iter().any(may_use_variables)).collect();
    let nodes = std::mem::take(&mut graph.nodes);
    let mut rewriter = Rewriter { graph, held: BTreeMap::new() };
    for node in nodes {
        let variable = rewriter.variable_of(&node);
        if variable.and_then(|variable| rewriter.absorb(&node, variable)).is_some() {
            continue;
        }
        let calls_impure_body = node.op.subgraphs().iter().any(|&body| is_pure.get(body) != Some(&true));
        match variable {
            Some(variable) => rewriter.store(variable),
            None if is_access(&node) || calls_impure_body => rewriter.store_all(),
            None => {}
        }
        rewriter.graph.nodes.push(node);
    }
    rewriter.store_all();
}

fn is_access(node: &Node) -> bool {
    node.op_as::<ReadVariable>().is_some() || node.op_as::<AssignVariable>().is_some()
}

impl Rewriter<'_> {
    /// The variable that a node reads or assigns, if its handle is a constant.
    fn variable_of(&self, node: &Node) -> Option<i32> {
        let handle = &self.graph[node.input(0).filter(|_| is_access(node))?];
        matches!(handle.dtype, DType::Resource | DType::I32).then_some(())?;
        let [variable] = *cast(handle.constant.as_ref()?) else { return None };
        Some(variable)
    }

    /// Does the work of a read or an assignment with plain values, where the variable has a fixed type and shape.
    fn absorb(&mut self, node: &Node, variable: i32) -> Option<()> {
        match (node.op_as::<ReadVariable>(), &node.inputs[..], &node.outputs[..]) {
            (Some(read), [_], &[output]) => self.read(variable, read.shape.as_ref()?, output, &node.origin),
            (None, &[_, Some(value)], []) => self.assign(variable, value, &node.origin),
            _ => None,
        }
    }

    fn read(&mut self, variable: i32, shape: &Shape, output: ValueId, origin: &Arc<Origin>) -> Option<()> {
        let dtype = Some(self.graph[output].dtype).filter(|dtype| dtype.is_sized())?;
        let mut node = Node {
            op: Arc::new(LoadVariable { variable, shape: shape.clone() }),
            inputs: Vec::new(),
            outputs: vec![output],
            origin: origin.clone(),
        };
        if let Some(held) = self.held.get(&variable) {
            (self.graph[held.latest].dtype == dtype).then_some(())?;
            let sizes: Vec<i64> = shape.iter().map(|&size| size as i64).collect();
            let sizes: Value = list_of(&sizes)?;
            node.op = Arc::new(Reshape);
            node.inputs = vec![Some(held.latest), Some(self.graph.add_value(sizes))];
        } else {
            self.held.insert(variable, Held { latest: output, is_assigned: false, origin: origin.clone() });
        }
        self.graph.nodes.push(node);
        Some(())
    }

    fn assign(&mut self, variable: i32, value: ValueId, origin: &Arc<Origin>) -> Option<()> {
        let held = self.held.get_mut(&variable)?;
        (self.graph[held.latest].dtype == self.graph[value].dtype).then_some(())?;
        *held = Held { latest: value, is_assigned: true, origin: origin.clone() };
        Some(())
    }

    fn store(&mut self, variable: i32) {
        if let Some(Held { latest, is_assigned, origin }) = self.held.remove(&variable) {
            let inputs = vec![is_assigned.then_some(latest)];
            self.graph.nodes.push(Node { op: Arc::new(StoreVariable { variable }), inputs, outputs: vec![], origin });
        }
    }

    fn store_all(&mut self) {
        while let Some(&variable) = self.held.keys().next() {
            self.store(variable);
        }
    }
}
