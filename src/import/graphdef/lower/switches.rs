//! TensorFlow 1's control flow: each group of merges becomes one conditional, and each frame one loop.

use std::collections::HashMap;

use super::{Lowerer, Scope, add_input, computed, pass_in};
use crate::error::{Result, err};
use crate::graph::{Origin, Subgraph, ValueId};
use crate::import::builder::Unranked;
use crate::import::graphdef::body::Edge;
use crate::import::graphdef::flow::{Flow, Guard, Role};
use crate::import::graphdef::node::NodeReader;
use crate::ops::control::While;

#[derive(PartialEq, Eq, Hash)]
enum Construct {
    Conditional { predicate: Edge, branches: usize, level: usize },
    Loop { frame: usize },
}

impl Construct {
    fn ended_by(flow: &Flow<'_>, node: usize) -> Option<Self> {
        let position = &flow.positions[node];
        match &position.role {
            Role::Choice { predicate, inputs } => {
                Some(Self::Conditional { predicate: *predicate, branches: inputs.len(), level: position.level })
            }
            &Role::Exit { frame } => Some(Self::Loop { frame }),
            _ => None,
        }
    }
}

/// The nodes that end each conditional and loop.
pub(super) struct Groups(HashMap<Option<Construct>, Vec<usize>>);

pub(super) fn groups(flow: &Flow<'_>, nodes: &[usize]) -> Groups {
    let mut groups = HashMap::<_, Vec<usize>>::new();
    nodes.iter().for_each(|&node| groups.entry(Construct::ended_by(flow, node)).or_default().push(node));
    Groups(groups)
}

impl Groups {
    /// `node`, and the others that end the same construct.
    pub fn take(&mut self, flow: &Flow<'_>, node: usize) -> Vec<usize> {
        self.0.remove(&Construct::ended_by(flow, node)).unwrap_or_else(|| vec![node])
    }
}

/// What a nested region reads from the scope around it.
struct Captures {
    edges: Vec<Edge>,
    values: Vec<ValueId>,
    /// Nodes that it only waits for.
    awaited: Vec<usize>,
}

impl Captures {
    /// Also gives the nodes of the region.
    fn find(flow: &Flow<'_>, outer: &Scope<'_>, targets: &[Edge]) -> Result<(Self, Vec<usize>)> {
        let (nodes, boundary) = flow.walk(targets, &|edge| outer.has(edge));
        let (awaited, edges): (Vec<Edge>, Vec<Edge>) = boundary.into_iter().partition(|edge| edge.is_control());
        let values = edges.iter().map(|&edge| outer.value(flow, edge)).collect::<Result<_>>()?;
        Ok((Self { edges, values, awaited: awaited.iter().map(|edge| edge.node).collect() }, nodes))
    }

    /// A scope over `graph` that has the captures, and in which the `further` guards hold too.
    fn open<'g>(&self, outer: &Scope<'_>, graph: &'g mut Subgraph, further: &[Guard]) -> Scope<'g> {
        let mut scope = Scope::new(graph, [&outer.guards, further].concat());
        for (&edge, &value) in self.edges.iter().zip(&self.values) {
            scope.values.insert(edge, pass_in(&outer.graph[value], scope.graph));
        }
        scope.lowered.extend(&self.awaited);
        scope
    }

    /// As [`Self::open`], over the outer scope's own graph.
    fn open_in_place<'g>(&self, outer: &'g mut Scope<'_>, further: &[Guard]) -> Scope<'g> {
        let mut scope = Scope::new(outer.graph, [&outer.guards, further].concat());
        scope.values.extend(self.edges.iter().copied().zip(self.values.iter().copied()));
        scope.lowered.extend(&self.awaited);
        scope
    }
}

impl<'a> Lowerer<'a> {
    pub(super) fn conditional(&mut self, flow: &Flow<'a>, scope: &mut Scope<'_>, merges: &[usize]) -> Result<()> {
        let vertices = &flow.body.vertices;
        let positions = |merge: usize| match &flow.positions[merge].role {
            Role::Choice { inputs, .. } => &inputs[..],
            _ => &[],
        };
        let Role::Choice { predicate, .. } = flow.positions[merges[0]].role else { return Ok(()) };
        let results_of = |taken| merges.iter().map(|&merge| vertices[merge].inputs[positions(merge)[taken]]).collect();
        let results: Vec<Vec<Edge>> = (0..positions(merges[0]).len()).map(results_of).collect();
        let (captures, _) = Captures::find(flow, scope, &results.concat())?;
        let origin = Origin::new("Merge", &vertices[merges[0]].def.name);
        // A merge's second output tells which input came.
        let telling: Vec<usize> = merges.iter().copied().filter(|&merge| flow.ports_wanted(merge) > 1).collect();
        let mut branches = Vec::new();
        for (taken, results) in results.iter().enumerate() {
            let mut graph = Subgraph::default();
            let mut inner = captures.open(scope, &mut graph, &[Guard::Branch { predicate, taken }]);
            graph.outputs = self.region(flow, &mut inner, results)?;
            for &merge in &telling {
                let position = NodeReader::new(&mut graph, origin.clone()).int(positions(merge)[taken] as i32)?;
                graph.outputs.push(position);
            }
            branches.push(self.add(graph));
        }
        let selector = scope.value(flow, predicate)?;
        let arguments = computed(scope.graph, &captures.values);
        let outputs = self.emit_choice(&mut NodeReader::new(scope.graph, origin), selector, &arguments, branches);
        merges.iter().zip(&outputs).for_each(|(&merge, &output)| scope.define(merge, &[output]));
        scope.values.extend(telling.iter().map(|&node| Edge { node, port: 1 }).zip(outputs[merges.len()..].to_vec()));
        Ok(())
    }

    /// The loop carries only the variables that `exits` need. Its captures follow them, and never change.
    pub(super) fn frame(
        &mut self,
        flow: &Flow<'a>,
        scope: &mut Scope<'_>,
        frame: usize,
        exits: &[usize],
    ) -> Result<()> {
        let origin = Origin::new("Exit", &flow.body.vertices[exits[0]].def.name);
        let predicate = flow.frames[frame].condition.map(Edge::first);
        let predicate = predicate.ok_or_else(|| err!(InvalidModel, "{origin}: its loop has no LoopCond"))?;
        let results: Vec<Edge> = exits.iter().map(|&exit| flow.body.vertices[exit].inputs[0]).collect();
        let (captures, nodes) = Captures::find(flow, scope, &[&results[..], &[predicate]].concat())?;
        let mut heads = Vec::new();
        let mut initial = Vec::new();
        let mut next = Vec::new();
        for node in nodes {
            if let Role::Variable { frame: own, initial: from, next: then } = flow.positions[node].role
                && own == frame
            {
                heads.push(node);
                initial.push(from);
                next.push(then);
            }
        }

        // What comes before the first iteration and after the last is part of the graph around the loop.
        let within = Guard::Frame(frame);
        let initial = self.region(flow, &mut captures.open_in_place(scope, &[within]), &initial)?;

        let mut lower = |further: &[Guard], targets: &[Edge], is_body: bool| -> Result<usize> {
            let mut graph = Subgraph::default();
            let variables: Vec<ValueId> = initial.iter().map(|&id| add_input(&scope.graph[id], &mut graph)).collect();
            let mut inner = captures.open(scope, &mut graph, further);
            heads.iter().zip(variables).for_each(|(&head, variable)| inner.define(head, &[variable]));
            if is_body {
                let holds = NodeReader::new(inner.graph, origin.clone()).flag(true)?;
                inner.define(predicate.node, &[holds]);
            }
            graph.outputs = self.region(flow, &mut inner, targets)?;
            if is_body {
                graph.outputs.extend_from_slice(&graph.inputs[heads.len()..]);
            }
            Ok(self.add(graph))
        };
        let condition = lower(&[within], &[predicate], false)?;
        let body = lower(&[within, Guard::Branch { predicate, taken: 1 }], &next, true)?;
        let inputs = [initial, computed(scope.graph, &captures.values)].concat();
        let finals = NodeReader::new(scope.graph, origin.clone()).emit_loop(While { condition, body }, &inputs);

        let ended = NodeReader::new(scope.graph, origin).flag(false)?;
        let mut ending = captures.open_in_place(scope, &[within, Guard::Branch { predicate, taken: 0 }]);
        ending.define(predicate.node, &[ended]);
        heads.iter().zip(finals).for_each(|(&head, value)| ending.define(head, &[value]));
        let values = self.region(flow, &mut ending, &results)?;
        exits.iter().zip(values).for_each(|(&exit, value)| scope.define(exit, &[value]));
        Ok(())
    }
}
