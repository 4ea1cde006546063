//! TensorFlow 2's control flow, which calls functions.

use super::{Lowerer, add_input, computed, pass_in};
use crate::error::{Result, ensure, err};
use crate::graph::{Subgraph, ValueId};
use crate::import::graphdef::body::{Body, Edge};
use crate::import::graphdef::builder::Builder;
use crate::import::graphdef::types;
use crate::ops::control::{Case, If, While};
use crate::tensor::DType;

impl<'a> Lowerer<'a> {
    /// A plain call is inlined, so that the passes see through it.
    pub(super) fn call(&mut self, name: &str, builder: &mut Builder<'_>) -> Result<Vec<ValueId>> {
        self.inline(name, builder.graph, builder.inputs)
    }

    /// Calls the branch that the first input picks: by its truth if `by_truth`, else as an index.
    pub(super) fn choose(&mut self, names: &[&str], by_truth: bool, builder: &mut Builder<'_>) -> Result<Vec<ValueId>> {
        let (mut selector, arguments) = (builder.input(0)?, &builder.inputs[1..]);
        let last = names.last().ok_or_else(|| err!(InvalidModel, "there is no branch"))?;
        if let Some(index) = builder.graph[selector].tensor().as_ref().and_then(types::scalar) {
            let name = usize::try_from(index).ok().and_then(|index| names.get(index));
            return self.inline(name.unwrap_or(last), builder.graph, arguments);
        }
        if by_truth {
            selector = builder.cast(selector, DType::Bool);
        }
        let mut branches = Vec::new();
        for name in names {
            let mut graph = Subgraph::default();
            let inner: Vec<ValueId> = arguments.iter().map(|&id| pass_in(&builder.graph[id], &mut graph)).collect();
            graph.outputs = self.inline(name, &mut graph, &inner)?;
            branches.push(self.add(graph));
        }
        let arguments = computed(builder.graph, arguments);
        Ok(self.emit_choice(builder, selector, &arguments, branches))
    }

    /// A boolean `selector` picks the second of two branches if it is true. An integer is an index.
    pub(super) fn emit_choice(
        &self,
        builder: &mut Builder<'_>,
        selector: ValueId,
        arguments: &[ValueId],
        branches: Vec<usize>,
    ) -> Vec<ValueId> {
        let first = &self.subgraphs[branches[0]];
        let dtypes: Vec<DType> = first.outputs.iter().map(|&id| first[id].dtype).collect();
        let inputs = [&[selector], arguments].concat();
        match (builder.dtype(selector), &branches[..]) {
            (DType::Bool, &[else_branch, then_branch]) => {
                builder.emit_many(If { then_branch, else_branch }, &inputs, &dtypes)
            }
            _ => builder.emit_many(Case { branches }, &inputs, &dtypes),
        }
    }

    pub(super) fn repeat(&mut self, condition: &str, body: &str, builder: &mut Builder<'_>) -> Result<Vec<ValueId>> {
        let (function, initial) = (self.function(body)?, builder.inputs);
        let (results, count) = (function.results.len(), initial.len());
        ensure!(results == count, InvalidModel, "the body gives {results} results for {count} variables");
        // Weights come in as variables that never change. Within the loop they must be constants again.
        let is_fixed = |index: usize| {
            builder.graph[initial[index]].constant.is_some()
                && function.source(function.results[index]) == Edge::first(index)
        };
        let fixed: Vec<bool> = (0..count).map(is_fixed).collect();
        let varying = |values: &[ValueId]| -> Vec<ValueId> {
            values.iter().zip(&fixed).filter(|(_, fixed)| !**fixed).map(|(&id, _)| id).collect()
        };
        let mut lower = |name: &str, is_body: bool| -> Result<usize> {
            let mut graph = Subgraph::default();
            let enter = |(&id, &fixed)| if fixed { pass_in } else { add_input }(&builder.graph[id], &mut graph);
            let arguments: Vec<ValueId> = initial.iter().zip(&fixed).map(enter).collect();
            let results = self.inline(name, &mut graph, &arguments)?;
            graph.outputs = if is_body { varying(&results) } else { results };
            Ok(self.add(graph))
        };
        let op = While { condition: lower(condition, false)?, body: lower(body, true)? };
        let mut finals = builder.emit_loop(op, &varying(initial)).into_iter();
        Ok(initial
            .iter()
            .zip(&fixed)
            .filter_map(|(&id, &fixed)| if fixed { Some(id) } else { finals.next() })
            .collect())
    }

    fn inline(&mut self, name: &str, graph: &mut Subgraph, arguments: &[ValueId]) -> Result<Vec<ValueId>> {
        let function = self.function(name)?;
        let (wanted, count) = (function.argument_count, arguments.len());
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
