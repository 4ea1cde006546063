//! TensorFlow 2's control flow, which calls functions.

use super::{Lowerer, add_input, computed, pass_in};
use crate::error::{Result, ensure, err};
use crate::graph::{Subgraph, ValueId};
use crate::import::builder::{AddNodes, Unranked};
use crate::import::graphdef::body::{Body, Edge};
use crate::import::graphdef::node::NodeReader;
use crate::import::graphdef::types;
use crate::ops::control::{Case, If, While};
use crate::tensor::DType;

/// How a selector picks a branch.
pub(super) enum Choosing {
    /// The second of two if it is true.
    ByTruth,
    ByIndex,
}

impl<'a> Lowerer<'a> {
    /// A plain call is inlined, so that the passes see through it.
    pub(super) fn call(&mut self, name: &str, reader: &mut NodeReader<'_>) -> Result<Vec<ValueId>> {
        self.inline(name, reader.graph, reader.inputs)
    }

    /// Calls the branch that the first input picks.
    pub(super) fn choose(
        &mut self,
        names: &[&str],
        choosing: Choosing,
        reader: &mut NodeReader<'_>,
    ) -> Result<Vec<ValueId>> {
        let mut selector = reader.input(0)?;
        let arguments = &reader.inputs[1..];
        let last = names.last().ok_or_else(|| err!(InvalidModel, "there is no branch"))?;
        if let Some(index) = reader.graph[selector].tensor().as_ref().and_then(types::scalar) {
            let name = usize::try_from(index).ok().and_then(|index| names.get(index));
            return self.inline(name.unwrap_or(last), reader.graph, arguments);
        }
        if matches!(choosing, Choosing::ByTruth) {
            selector = reader.cast(selector, DType::Bool);
        }
        let mut branches = Vec::new();
        for name in names {
            let mut graph = Subgraph::default();
            let inner: Vec<ValueId> = arguments.iter().map(|&id| pass_in(&reader.graph[id], &mut graph)).collect();
            graph.outputs = self.inline(name, &mut graph, &inner)?;
            branches.push(self.add(graph));
        }
        let arguments = computed(reader.graph, arguments);
        Ok(self.emit_choice(reader, selector, &arguments, branches))
    }

    /// A boolean `selector` picks the second of two branches if it is true. An integer is an index.
    pub(super) fn emit_choice(
        &self,
        reader: &mut NodeReader<'_>,
        selector: ValueId,
        arguments: &[ValueId],
        branches: Vec<usize>,
    ) -> Vec<ValueId> {
        let first = &self.subgraphs[branches[0]];
        let dtypes: Vec<DType> = first.outputs.iter().map(|&id| first[id].dtype).collect();
        let inputs = [&[selector], arguments].concat();
        match (reader.dtype(selector), &branches[..]) {
            (DType::Bool, &[else_branch, then_branch]) => {
                reader.emit_many(If { then_branch, else_branch }, &inputs, &dtypes)
            }
            _ => reader.emit_many(Case { branches }, &inputs, &dtypes),
        }
    }

    pub(super) fn repeat(&mut self, condition: &str, body: &str, reader: &mut NodeReader<'_>) -> Result<Vec<ValueId>> {
        let function = self.function(body)?;
        let initial = reader.inputs;
        let results = function.results.len();
        let count = initial.len();
        ensure!(results == count, InvalidModel, "the body gives {results} results for {count} variables");
        // Weights come in as variables that never change. Within the loop they must be constants again.
        let is_fixed = |index: usize| {
            reader.graph[initial[index]].constant.is_some()
                && function.source(function.results[index]) == Edge::first(index)
        };
        let fixed: Vec<bool> = (0..count).map(is_fixed).collect();
        let varying = |values: &[ValueId]| -> Vec<ValueId> {
            values.iter().zip(&fixed).filter(|(_, fixed)| !**fixed).map(|(&id, _)| id).collect()
        };
        let mut lower = |name: &str, is_body: bool| -> Result<usize> {
            let mut graph = Subgraph::default();
            let enter = |(&id, &is_fixed)| match is_fixed {
                true => pass_in(&reader.graph[id], &mut graph),
                false => add_input(&reader.graph[id], &mut graph),
            };
            let arguments: Vec<ValueId> = initial.iter().zip(&fixed).map(enter).collect();
            let results = self.inline(name, &mut graph, &arguments)?;
            graph.outputs = if is_body { varying(&results) } else { results };
            Ok(self.add(graph))
        };
        let op = While { condition: lower(condition, false)?, body: lower(body, true)? };
        let mut finals = reader.emit_loop(op, &varying(initial)).into_iter();
        Ok(initial
            .iter()
            .zip(&fixed)
            .filter_map(|(&id, &fixed)| if fixed { Some(id) } else { finals.next() })
            .collect())
    }

    fn inline(&mut self, name: &str, graph: &mut Subgraph, arguments: &[ValueId]) -> Result<Vec<ValueId>> {
        let function = self.function(name)?;
        let wanted = function.argument_count;
        let count = arguments.len();
        ensure!(wanted == count, InvalidModel, "function {name:?} takes {wanted} arguments, got {count}");
        let given: Vec<(Edge, ValueId)> = (0..).map(Edge::first).zip(arguments.iter().copied()).collect();
        let effects = function.control_results.iter().copied();
        let effects = effects.filter(|&node| self.program.has_effects(&function.vertices[node].def));
        let targets: Vec<Edge> = function.results.iter().copied().chain(effects.map(Edge::control)).collect();
        self.body(function, graph, &given, &targets)
    }

    fn function(&self, name: &str) -> Result<&'a Body> {
        self.program.functions.get(name).ok_or_else(|| err!(InvalidModel, "the library has no function {name:?}"))
    }
}
