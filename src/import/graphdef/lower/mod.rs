//! Turns the part of a program that a request needs into Serin's graph.

mod functions;
mod switches;

use std::collections::{HashMap, HashSet};

use super::body::{Body, Edge};
use super::flow::{Flow, Guard, Role};
use super::node::NodeReader;
use super::program::{Program, fills_table, table_name};
use super::{rows, types};
use crate::error::{ErrorKind, Result, bail, ensure, err};
use crate::graph::{Graph, Origin, Subgraph, Value, ValueId};
use crate::import::builder::{AddNodes, Unranked};
use crate::limits::Limit;
use crate::ops::control::CallOnce;
use crate::ops::movement::Identity;
use crate::tensor::{refusal, try_filled};
use functions::Choosing;

/// How deep functions, loops and branches may nest.
const MAX_DEPTH: usize = 32;

/// The graph whose inputs are `feeds` and then the other placeholders that it needs, and whose outputs are `fetches`
/// under the names given. Also tells which tensors its inputs are.
pub(super) fn lower(
    program: &Program,
    feeds: &[(Edge, Value)],
    fetches: &[(Edge, String)],
) -> Result<(Graph, Vec<Edge>)> {
    let mut lowerer = Lowerer {
        program,
        subgraphs: vec![Subgraph::default()],
        placeholders: Vec::new(),
        tables: Vec::new(),
        depth: 0,
        budget: (program.main.vertices.len() as u64 * MAX_DEPTH as u64).saturating_add(Limit::Nodes.current()),
    };
    let mut graph = Subgraph::default();
    let given: Vec<(Edge, ValueId)> =
        feeds.iter().map(|(edge, value)| (*edge, graph.add_value(value.clone()))).collect();
    let targets: Vec<Edge> = fetches.iter().map(|fetch| fetch.0).collect();
    let results = lowerer.body(&program.main, &mut graph, &given, &targets)?;
    for ((edge, name), result) in fetches.iter().zip(results) {
        // One value may be fetched under several names.
        let declared = program.declared(*edge).or_else(|| graph[result].declared.clone());
        let value = Value { declared, ..Value::new(name.as_str(), graph[result].dtype) };
        let output = graph.add_node(Identity, &[result], value, &Origin::new("Identity", name));
        graph.outputs.push(output);
    }
    let mut placeholders = std::mem::take(&mut lowerer.placeholders);
    let ranks: HashMap<Edge, usize> = program.inputs.iter().map(|input| input.edge).zip(0..).collect();
    placeholders.sort_by_key(|&(edge, _)| (ranks.get(&edge).copied().unwrap_or(usize::MAX), edge));
    let edges;
    (edges, graph.inputs) = given.into_iter().chain(placeholders).unzip();
    if !lowerer.tables.is_empty() {
        let body = lowerer.table_initializer()?;
        NodeReader::new(&mut graph, Origin::new("Initializer", "of the tables")).emit_many(CallOnce { body }, &[], &[]);
        graph.nodes.rotate_right(1);
    }
    lowerer.subgraphs[0] = graph;
    let graph = Graph { subgraphs: lowerer.subgraphs, ..Graph::default() };
    graph.validate()?;
    Ok((graph, edges))
}

struct Lowerer<'a> {
    program: &'a Program,
    subgraphs: Vec<Subgraph>,
    /// Those of the main body that were needed and not fed.
    placeholders: Vec<(Edge, ValueId)>,
    /// The names of the hash tables in use; a table's number is its position.
    tables: Vec<&'a [u8]>,
    depth: usize,
    /// How many more nodes may be visited, which stops calls that multiply.
    budget: u64,
}

/// A subgraph under construction, and what the nodes of one body have become in it.
struct Scope<'a> {
    graph: &'a mut Subgraph,
    guards: Vec<Guard>,
    values: HashMap<Edge, ValueId>,
    lowered: HashSet<usize>,
}

impl<'a> Scope<'a> {
    fn new(graph: &'a mut Subgraph, guards: Vec<Guard>) -> Self {
        Self { graph, guards, values: HashMap::new(), lowered: HashSet::new() }
    }

    fn has(&self, edge: Edge) -> bool {
        self.values.contains_key(&edge) || self.lowered.contains(&edge.node)
    }

    fn value(&self, flow: &Flow<'_>, edge: Edge) -> Result<ValueId> {
        self.values.get(&edge).copied().ok_or_else(|| {
            let name = flow.body.name(edge);
            if flow.is_dead(edge) {
                err!(InvalidArgument, "{name:?} is in a branch that is never taken")
            } else if self.lowered.contains(&edge.node) {
                err!(NotFound, "there is no tensor {name:?}: its node has fewer outputs")
            } else {
                err!(InvalidArgument, "{name:?} is within a branch or a loop, and has no value outside it")
            }
        })
    }

    /// A tensor that is fed keeps the value that it has.
    fn define(&mut self, node: usize, outputs: &[ValueId]) {
        self.lowered.insert(node);
        for (port, &output) in outputs.iter().enumerate() {
            self.values.entry(Edge { node, port }).or_insert(output);
        }
    }
}

impl<'a> Lowerer<'a> {
    /// Appends to `graph` the nodes of `body` that `targets` need, and returns the values of those that have one.
    fn body(
        &mut self,
        body: &'a Body,
        graph: &mut Subgraph,
        given: &[(Edge, ValueId)],
        targets: &[Edge],
    ) -> Result<Vec<ValueId>> {
        self.spend(body.vertices.len())?;
        let scalar = |id: ValueId| types::scalar(&graph[id].tensor()?);
        let scalars = given.iter().map(|&(edge, id)| (edge, scalar(id))).collect();
        let program = self.program;
        let flow = Flow::new(body, targets, scalars, &|node| program.has_effects(&body.vertices[node].def))?;
        let mut scope = Scope::new(graph, Vec::new());
        scope.values.extend(given.iter().copied());
        self.region(&flow, &mut scope, targets)
    }

    /// Lowers what `targets` need and `scope` lacks. Nodes under further guards go into subgraphs of their own.
    fn region(&mut self, flow: &Flow<'a>, scope: &mut Scope<'_>, targets: &[Edge]) -> Result<Vec<ValueId>> {
        ensure!(self.depth < MAX_DEPTH, LimitExceeded, "functions and control flow nest deeper than {MAX_DEPTH}");
        let (mut nodes, _) = flow.walk(targets, &|edge| scope.has(edge));
        self.spend(nodes.len())?;
        nodes.retain(|&node| flow.runs_under(node, &scope.guards));
        let mut groups = switches::groups(flow, &nodes);
        self.depth += 1;
        for node in nodes {
            match &flow.positions[node].role {
                _ if scope.lowered.contains(&node) => {}
                Role::Choice { .. } => self.conditional(flow, scope, &groups.take(flow, node))?,
                &Role::Exit { frame } => self.frame(flow, scope, frame, &groups.take(flow, node))?,
                _ => self.node(flow, scope, node)?,
            }
        }
        self.depth -= 1;
        targets.iter().filter(|edge| !edge.is_control()).map(|&edge| scope.value(flow, edge)).collect()
    }

    fn node(&mut self, flow: &Flow<'a>, scope: &mut Scope<'_>, node: usize) -> Result<()> {
        let vertex = &flow.body.vertices[node];
        let role = &flow.positions[node].role;
        let edges = match *role {
            Role::Passes(index) => &vertex.inputs[index..=index],
            Role::Unstructured | Role::Variable { .. } => &[],
            _ => &vertex.inputs[..],
        };
        let inputs = edges.iter().map(|&edge| scope.value(flow, edge)).collect::<Result<Vec<_>>>();
        let origin = Origin::new(&vertex.def.op, &vertex.def.name);
        let node_count = scope.graph.nodes.len();
        let value_count = scope.graph.values.len();
        let found = inputs.as_deref().unwrap_or_default();
        let mut reader = NodeReader { graph: scope.graph, def: &vertex.def, inputs: found, origin: origin.clone() };
        let outputs = match &inputs {
            Ok(_) => self.outputs(flow, node, &mut reader),
            Err(error) => Err(err!(Unsupported, "{error}")),
        };
        let outputs = match outputs {
            // It fails only if an interpreter is made for it, and then along with all the others.
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                reader.graph.nodes.truncate(node_count);
                reader.missing(error.to_string(), &Program::guess_types(flow.body, node, flow.ports_wanted(node)))?
            }
            outputs => outputs.map_err(|error| error.within(&origin))?,
        };
        for (port, &output) in outputs.iter().enumerate().filter(|(_, output)| output.0 >= value_count) {
            scope.graph[output].name = flow.body.name(Edge { node, port }).into();
        }
        scope.values.try_reserve(outputs.len()).map_err(|_| refusal(outputs.len() * size_of::<(Edge, ValueId)>()))?;
        scope.define(node, &outputs);
        Ok(())
    }

    fn outputs(&mut self, flow: &Flow<'a>, node: usize, reader: &mut NodeReader<'_>) -> Result<Vec<ValueId>> {
        let vertex = &flow.body.vertices[node];
        let def = &vertex.def;
        Ok(match (&flow.positions[node].role, flow.body.op(node)) {
            (Role::Switch { .. }, _) => try_filled(vertex.ports_read.max(2), reader.input(0)?)?,
            (&Role::Passes(index), _) => vec![reader.input(0)?, reader.int(index as i32)?],
            (_, "Merge") => bail!(Unsupported, "its inputs are not the branches of one predicate"),
            (_, "Enter" | "NextIteration" | "LoopCond") => vec![reader.input(0)?],
            (_, "Const") => {
                vertex.constant.clone().transpose()?.map(|tensor| reader.constant(tensor)).into_iter().collect()
            }
            (_, "Placeholder" | "PlaceholderV2") => {
                let is_outermost = self.depth == 1 && std::ptr::eq(flow.body, &self.program.main);
                ensure!(is_outermost, Unsupported, "a placeholder cannot be fed here");
                let value =
                    Value { declared: self.program.declared(Edge::first(node)), ..Value::new("", def.dtype("dtype")?) };
                let id = reader.graph.add_value(value);
                self.placeholders.push((Edge::first(node), id));
                vec![id]
            }
            (_, "HashTable" | "HashTableV2") => {
                let name = table_name(def);
                if !self.tables.contains(&name) {
                    self.tables.push(name);
                }
                let number = self.tables.iter().position(|&table| table == name).unwrap_or_default();
                rows::hash_table(reader, number as i32)?
            }
            (_, "PartitionedCall" | "StatefulPartitionedCall") => self.call(def.function("f")?, reader)?,
            (_, "If" | "StatelessIf") => {
                self.choose(&[def.function("else_branch")?, def.function("then_branch")?], Choosing::ByTruth, reader)?
            }
            (_, "Case" | "StatelessCase") => {
                let branches: Vec<&str> = def.list("branches").functions.iter().map(|to| to.name.as_str()).collect();
                self.choose(&branches, Choosing::ByIndex, reader)?
            }
            (_, "While" | "StatelessWhile") => self.repeat(def.function("cond")?, def.function("body")?, reader)?,
            (_, op) if self.program.functions.contains_key(op) => self.call(op, reader)?,
            _ => rows::import(reader)?,
        })
    }

    /// The subgraph that fills the hash tables in use.
    fn table_initializer(&mut self) -> Result<usize> {
        let mut graph = Subgraph::default();
        self.depth += 1;
        for body in [&self.program.initializer, &self.program.main] {
            let is_needed = |&node: &usize| {
                let vertex = &body.vertices[node];
                let is_used =
                    |&table: &Edge| self.tables.contains(&table_name(&body.vertices[body.source(table).node].def));
                let is_call = vertex.def.functions().next().is_some() && !std::ptr::eq(body, &self.program.main);
                (fills_table(&vertex.def) && vertex.inputs.first().is_some_and(is_used))
                    || (is_call && self.program.has_effects(&vertex.def))
            };
            let targets: Vec<Edge> = (0..body.vertices.len()).filter(is_needed).map(Edge::control).collect();
            self.body(body, &mut graph, &[], &targets)?;
        }
        Ok(self.add(graph))
    }

    fn add(&mut self, graph: Subgraph) -> usize {
        self.subgraphs.push(graph);
        self.subgraphs.len() - 1
    }

    fn spend(&mut self, nodes: usize) -> Result<()> {
        let left = self.budget.checked_sub(nodes as u64);
        self.budget = left.ok_or_else(|| err!(LimitExceeded, "the functions expand past the Nodes limit"))?;
        Ok(())
    }
}

/// What stands for `outer` within a new subgraph: a constant itself, so that it still folds, or else a new input.
fn pass_in(outer: &Value, inner: &mut Subgraph) -> ValueId {
    if outer.constant.is_some() { inner.add_value(outer.clone()) } else { add_input(outer, inner) }
}

fn add_input(outer: &Value, inner: &mut Subgraph) -> ValueId {
    let id = inner.add_value(Value::new(outer.name.clone(), outer.dtype));
    inner.inputs.push(id);
    id
}

/// Those of `values` that [`pass_in`] makes inputs of.
fn computed(graph: &Subgraph, values: &[ValueId]) -> Vec<ValueId> {
    values.iter().copied().filter(|&id| graph[id].constant.is_none()).collect()
}
