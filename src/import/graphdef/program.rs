//! A model as its file has it: the main graph, its functions, and which tensors are its inputs and outputs.

use std::collections::{HashMap, HashSet};

use serde_json::Value as Json;

use super::body::{Body, Constants, Edge};
use super::flow::{Flow, Role};
use super::proto::{Attr, AttrValue, GraphDef, NodeDef};
use super::{json, types};
use crate::error::{Result, err};
use crate::graph::DeclaredShape;
use crate::tensor::DType;

/// An input or an output.
pub(super) struct End {
    /// Its name in the signature, or else its own.
    pub key: String,
    pub edge: Edge,
    declared: Option<DeclaredShape>,
}

pub(crate) struct Program {
    pub(super) main: Body,
    /// The graph that fills the hash tables of a TF.js model.
    pub(super) initializer: Body,
    pub(super) functions: HashMap<String, Body>,
    pub(super) inputs: Vec<End>,
    pub(super) outputs: Vec<End>,
    pub(super) has_signature: bool,
    /// The functions whose calls matter although nothing reads their results.
    effectful: HashSet<String>,
    /// The versions of the GraphDef format that wrote the model, and that can first read it.
    pub versions: [i32; 2],
}

impl Program {
    /// `description` is a TF.js model's JSON, or null, and `signature` its inputs and outputs.
    pub(super) fn new(
        mut graph: GraphDef,
        constants: Constants<'_>,
        description: &Json,
        signature: &[Vec<(String, Json)>; 2],
    ) -> Result<Self> {
        let mut initializer = json::graph(&description["modelInitializer"])?;
        let mut functions = HashMap::new();
        for function in
            [graph.library.take(), initializer.library.take()].into_iter().flatten().flat_map(|all| all.functions)
        {
            let name = function.signature.as_ref().map(|signature| signature.name.clone()).unwrap_or_default();
            let body = Body::of_function(function, constants);
            functions.insert(name.clone(), body.map_err(|error| error.within(&format_args!("function {name:?}")))?);
        }
        let versions = graph.versions.unwrap_or_default();
        let mut program = Self {
            main: Body::of_graph(graph.nodes, constants)?,
            initializer: Body::of_graph(initializer.nodes, constants)?,
            effectful: effectful(&functions),
            functions,
            inputs: Vec::new(),
            outputs: Vec::new(),
            has_signature: false,
            versions: [versions.producer, versions.min_consumer],
        };
        let [inputs, outputs] = signature;
        program.bind_tables(inputs, &description["initializerSignature"]["outputs"]);
        program.inputs = program.ends(inputs)?;
        program.outputs = program.ends(outputs)?;
        program.has_signature = !(program.inputs.is_empty() && program.outputs.is_empty());
        if program.inputs.is_empty() {
            // Freezing leaves placeholders behind for the loop variables that it removes.
            let is_left_over =
                |node: usize| program.main.vertices[node].def.name.starts_with("unused_control_flow_input");
            let is_input =
                |&node: &usize| matches!(program.main.op(node), "Placeholder" | "PlaceholderV2") && !is_left_over(node);
            program.inputs =
                (0..program.main.vertices.len()).filter(is_input).map(|node| program.end_at(node)).collect();
        }
        if program.outputs.is_empty() {
            program.outputs = program.sinks()?.into_iter().map(|node| program.end_at(node)).collect();
        }
        Ok(program)
    }

    /// Whether a node matters although nothing reads it.
    pub(super) fn has_effects(&self, def: &NodeDef) -> bool {
        is_effect(def) || callees(def).any(|name| self.effectful.contains(name))
    }

    /// What the file says of the shape of a tensor of the main graph.
    pub(super) fn declared(&self, edge: Edge) -> Option<DeclaredShape> {
        let def = &self.main.vertices[edge.node].def;
        // Before version 22, a placeholder's empty shape meant any.
        let is_old = (1..22).contains(&self.versions[0]);
        let own =
            def.shape("shape").filter(|shape| def.op.starts_with("Placeholder") && !(is_old && shape.dims.is_empty()));
        let stated = || self.inputs.iter().chain(&self.outputs).find(|end| end.edge == edge)?.declared.clone();
        own.or(def.list("_output_shapes").shapes.get(edge.port)).and_then(|shape| shape.declared()).or_else(stated)
    }

    /// The likely types of the outputs of an unknown operator, so that they can be fed or computed by the app.
    pub(super) fn guess_types(body: &Body, node: usize, ports: usize) -> Vec<DType> {
        let vertex = &body.vertices[node];
        let def = &vertex.def;
        let guess = |port: usize| {
            let listed =
                ["output_types", "component_types", "Tout", "dtypes"].map(|name| def.list(name).types.get(port));
            let listed = listed.into_iter().flatten().find_map(|&code| types::dtype(code).ok());
            let own = ["dtype", "out_type", "Tout", "T"].into_iter().find_map(|name| def.dtype(name).ok());
            let expected = || {
                let reader = &body.vertices[*vertex.first_readers.get(&port)?].def;
                ["SrcT", "T"].into_iter().find_map(|name| reader.dtype(name).ok())
            };
            listed.or_else(expected).or(own).unwrap_or(DType::F32)
        };
        (0..ports.max(1)).map(guess).collect()
    }

    fn end_at(&self, node: usize) -> End {
        End { key: self.main.name(Edge::first(node)), edge: Edge::first(node), declared: None }
    }

    fn ends(&self, entries: &[(String, Json)]) -> Result<Vec<End>> {
        let end = |(key, entry): &(String, Json)| {
            let name = entry["name"].as_str().unwrap_or(key);
            let edge = self
                .main
                .edge(name)
                .ok_or_else(|| err!(InvalidModel, "the signature names {name:?}, which does not exist"))?;
            let shape = Some(&entry["tensorShape"]).filter(|shape| !shape.is_null()).map(json::shape).transpose()?;
            Ok(End { key: key.clone(), edge, declared: shape.and_then(|shape| shape.declared()) })
        };
        entries.iter().filter(|(_, entry)| entry["resourceId"].is_null()).map(end).collect()
    }

    /// Turns each input that the initializer supplies into the table that it supplies.
    fn bind_tables(&mut self, inputs: &[(String, Json)], tables: &Json) {
        for (_, input) in inputs.iter().filter(|(_, input)| !input["resourceId"].is_null()) {
            let table = json::entries(tables).find(|(_, table)| table["resourceId"] == input["resourceId"]);
            let table = table.and_then(|(_, table)| self.initializer.edge(table["name"].as_str()?));
            if let Some((table, input)) = table.zip(input["name"].as_str().and_then(|name| self.main.edge(name))) {
                let table = &self.initializer.vertices[self.initializer.source(table).node].def;
                let def = &mut self.main.vertices[input.node].def;
                def.op.clone_from(&table.op);
                def.attrs.insert(
                    "shared_name".to_owned(),
                    AttrValue { value: Some(Attr::Text(table_name(table).to_vec())) },
                );
            }
        }
    }

    /// The nodes whose results nothing reads, but for leftovers such as the unused ends of loops and branches.
    fn sinks(&self) -> Result<Vec<usize>> {
        let vertices = &self.main.vertices;
        let mut is_awaited = vec![false; vertices.len()];
        vertices.iter().flat_map(|vertex| &vertex.controls).for_each(|&node| is_awaited[node] = true);
        let gives_nothing =
            |def: &NodeDef| is_effect(def) || matches!(&def.op[..], "NoOp" | "TensorArrayCloseV3" | "SaveV2");
        let is_sink =
            |&node: &usize| vertices[node].ports_read == 0 && !is_awaited[node] && !gives_nothing(&vertices[node].def);
        // From every node, so that a cycle with no way out is found too.
        let all: Vec<Edge> = (0..vertices.len()).map(Edge::control).collect();
        let flow = Flow::new(&self.main, &all, HashMap::new(), &|_| false)?;
        let mut sinks: Vec<usize> = (0..vertices.len()).filter(is_sink).collect();
        sinks.retain(|&node| flow.runs_under(node, &[]) && !matches!(flow.positions[node].role, Role::Dead));
        for leftover in ["Const", "Placeholder", "PlaceholderWithDefault", "Switch", "HashTableV2", "Exit"] {
            if sinks.iter().any(|&node| self.main.op(node) != leftover) {
                sinks.retain(|&node| self.main.op(node) != leftover);
            }
        }
        Ok(sinks)
    }
}

/// What identifies a hash table throughout a model.
pub(super) fn table_name(def: &NodeDef) -> &[u8] {
    Some(def.text("shared_name")).filter(|name| !name.is_empty()).unwrap_or(def.name.as_bytes())
}

pub(super) fn fills_table(def: &NodeDef) -> bool {
    def.op.starts_with("InitializeTable") || def.op.starts_with("LookupTableImport")
}

fn is_effect(def: &NodeDef) -> bool {
    def.op == "Assert" || fills_table(def)
}

/// An operator may itself be a function.
fn callees(def: &NodeDef) -> impl Iterator<Item = &str> {
    def.functions().chain([def.op.as_str()])
}

fn effectful(functions: &HashMap<String, Body>) -> HashSet<String> {
    let mut callers = HashMap::<&str, Vec<&str>>::new();
    let mut pending = Vec::new();
    for (name, body) in functions {
        for def in body.vertices.iter().map(|vertex| &vertex.def) {
            callees(def).for_each(|callee| callers.entry(callee).or_default().push(name));
            pending.extend(is_effect(def).then_some(name.as_str()));
        }
    }
    let mut effectful = HashSet::new();
    while let Some(name) = pending.pop() {
        effectful.insert(name.to_owned());
        pending.extend(callers.remove(name).unwrap_or_default());
    }
    effectful
}
