//! Gathers the subgraphs that an entry point needs, and gives each of their nodes an operator.

use std::fmt::Write;
use std::sync::Arc;

use super::Resolver;
use super::custom::Custom;
use crate::error::{Result, ensure};
use crate::graph::Subgraph;
use crate::model::{Alteration, Model, NodeInfo};
use crate::ops::control::While;
use crate::ops::missing::Missing;
use crate::optimize::with_invariants;
use crate::runtime::Engine;

pub(super) struct Linker {
    pub model: Model,
    resolver: Resolver,
    /// The model shares an altered subgraph between interpreters only while one of them holds it.
    held: Vec<Arc<Subgraph>>,
}

struct MissingNode<'a> {
    reason: &'a str,
    kind: &'a str,
    label: &'a str,
}

impl Linker {
    pub fn new(model: &Model, resolver: &Resolver) -> Self {
        #[cfg(feature = "keras")]
        let resolver = &model.custom_objects::<Resolver>().unwrap_or(resolver).overridden_by(resolver);
        Self { model: model.clone(), resolver: resolver.clone(), held: Vec::new() }
    }

    /// The graph of an entry point, ready to plan. The subgraphs that it calls go to the engine.
    pub fn link(&mut self, alteration: Alteration, engine: &mut Engine) -> Result<Arc<Subgraph>> {
        let subgraph = alteration.subgraph;
        let mut is_seen = vec![false; self.model.graph().subgraphs.len()];
        let mut graphs = vec![(subgraph, self.simplified(alteration, engine)?)];
        let mut visited = 0;
        while let Some((_, graph)) = graphs.get(visited).cloned() {
            for subgraph in graph.nodes.iter().flat_map(|node| node.op.subgraphs()) {
                if engine.body(subgraph).is_none() && !std::mem::replace(&mut is_seen[subgraph], true) {
                    graphs.push((subgraph, self.simplified(Alteration { subgraph, ..Alteration::default() }, engine)?));
                }
            }
            visited += 1;
        }
        self.refuse_missing(&graphs)?;
        let linked = graphs.iter().map(|(subgraph, graph)| self.with_custom_operators(*subgraph, graph));
        let linked: Vec<Arc<Subgraph>> = linked.collect::<Result<_>>()?;
        graphs.iter().zip(&linked).skip(1).for_each(|((subgraph, _), body)| engine.add_body(*subgraph, body.clone()));
        self.held.extend(graphs.into_iter().map(|(_, graph)| graph));
        let mut entry = linked[0].clone();
        if const { crate::trim::keeps("WHILE") } {
            self.give_loops_their_constants(&mut entry, engine);
        }
        Ok(entry)
    }

    /// A body that has taken in a loop's constants gets a number after the model's own. Only its first loop has one.
    fn give_loops_their_constants(&self, entry: &mut Arc<Subgraph>, engine: &mut Engine) {
        for index in 0..entry.nodes.len() {
            let node = &entry.nodes[index];
            let Some(&While { condition, body }) = node.op_as() else { continue };
            let own_body = self.model.graph().subgraphs.len() + body;
            let general = engine.body(body).filter(|_| engine.body(own_body).is_none());
            if let Some(graph) = general.and_then(|general| with_invariants(general, entry, node, &engine.setup)) {
                engine.add_body(own_body, graph.into());
                Arc::make_mut(entry).nodes[index].op = Arc::new(While { condition, body: own_body });
            }
        }
    }

    fn simplified(&self, mut alteration: Alteration, engine: &Engine) -> Result<Arc<Subgraph>> {
        // In any subgraph, because calls are inlined.
        let nodes = self.model.graph().subgraphs.iter().flat_map(|graph| &graph.nodes);
        let is_used = |name: &&String| nodes.clone().any(|node| node.origin.kind == **name);
        alteration.reserved = self.resolver.names().filter(is_used).cloned().collect();
        self.model.simplified(alteration, &engine.setup)
    }

    /// Fails with every missing operator named, grouped by what can be done about it.
    fn refuse_missing(&self, graphs: &[(usize, Arc<Subgraph>)]) -> Result<()> {
        let mut missing = Vec::new();
        for node in graphs.iter().flat_map(|(_, graph)| &graph.nodes) {
            let kind = &node.origin.kind;
            if let Some(Missing { reason }) = node.op_as().filter(|_| self.resolver.get(kind).is_none()) {
                missing.push(MissingNode { reason, kind, label: &node.origin.label });
            }
        }
        missing.sort_by_key(|node| (node.reason, node.kind));
        let mut text = String::new();
        for group in missing.chunk_by(|a, b| a.reason == b.reason) {
            for (index, nodes) in group.chunk_by(|a, b| a.kind == b.kind).enumerate() {
                let kind = nodes[0].kind.escape_debug();
                let label = nodes[0].label.escape_debug();
                let others = if nodes.len() > 1 { format!(" and {} more", nodes.len() - 1) } else { String::new() };
                let _ = write!(text, "{}{kind} (node {label}{others})", if index == 0 { "\n  " } else { ", " });
            }
            let _ = write!(text, ": {}", group[0].reason);
        }
        ensure!(text.is_empty(), Unsupported, "the model needs operators that are missing:{text}");
        Ok(())
    }

    fn with_custom_operators(&self, subgraph: usize, shared: &Arc<Subgraph>) -> Result<Arc<Subgraph>> {
        let mut graph = shared.clone();
        for (index, node) in shared.nodes.iter().enumerate() {
            let Some(create) = self.resolver.get(&node.origin.kind) else { continue };
            // The passes may have rewired the node, and the app is told of it as the file has it.
            let original = &self.model.graph().subgraphs[subgraph];
            let graph_of_node = if node.origin.wiring.is_some() { original } else { &**shared };
            let operator = create(&NodeInfo { graph: graph_of_node, node }).map_err(|e| e.within(&node.origin))?;
            Arc::make_mut(&mut graph).nodes[index].op = Arc::new(Custom::new(operator));
        }
        Ok(graph)
    }
}
