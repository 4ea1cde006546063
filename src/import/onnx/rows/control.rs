//! Branches and loops. A body is a subgraph, whose last inputs are the values that it reads from around it.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

use super::Row;
use crate::error::{Result, ensure, err};
use crate::graph::{Operator, Value, ValueId};
use crate::import::builder::{Sheet, Term};
use crate::import::onnx::lower::Scope;
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::import::onnx::proto;
use crate::ops::control::If;
use crate::ops::onnx::Loop;
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[("If", branch), ("Loop", repeat), ("Scan", scan)];

/// A body under construction.
pub(super) struct Body<'n, 'a> {
    node: &'n NodeReader<'a>,
    sheet: Sheet,
    /// What the node must pass to it.
    arguments: RefCell<Vec<ValueId>>,
}

/// What the body of a loop is given in each round.
pub(super) struct Round<'a> {
    pub index: Term<'a>,
    pub condition: Term<'a>,
    pub carried: Vec<Term<'a>>,
}

impl<'n, 'a> Body<'n, 'a> {
    pub fn new(node: &'n NodeReader<'a>) -> Self {
        Self { node, sheet: Sheet::new(node.sheet.page().origin.clone()), arguments: RefCell::default() }
    }

    /// What stands in the body for a value from around it.
    pub fn capture(&self, outer: Term<'a>) -> Term<'_> {
        if self.node.take_constant(outer).is_none() {
            self.arguments.borrow_mut().push(outer.id);
        }
        self.sheet.capture(outer)
    }

    /// Starts a loop of at most `rounds`. Nothing may have been captured yet.
    pub fn start(&self, rounds: Term<'a>, condition: Option<Term<'a>>, carried: &[Term<'a>]) -> Round<'_> {
        let condition = condition.unwrap_or_else(|| self.node.sheet.number(1.0, DType::Bool));
        *self.arguments.borrow_mut() = [rounds, condition].iter().chain(carried).map(|outer| outer.id).collect();
        Round {
            index: self.sheet.add(Value::new("", DType::I64)),
            condition: self.sheet.add(Value::new("", DType::Bool)),
            carried: carried.iter().map(|&outer| self.sheet.input_like(outer)).collect(),
        }
    }

    /// Ends a loop. The `results` are the next carried values, and then those to stack over the rounds.
    pub fn repeat(&self, round: &Round<'_>, go_on: Term<'_>, results: &[Term<'_>]) -> Lowered<'a> {
        let carried = round.carried.len();
        let keeps_types =
            results.len() >= carried && results.iter().zip(&round.carried).all(|(a, b)| a.dtype() == b.dtype());
        ensure!(keeps_types, TypeMismatch, "the body does not give back the types that the loop carries");
        let types = types_of(results);
        let body = self.finish(&[&[go_on], results].concat())?;
        Ok(self.call(Arc::new(Loop { body, carried }), None, &types))
    }

    /// Lowers a graph on these `inputs`. It may read what the `graphs` do.
    pub fn lower<'b>(
        &'b self,
        graph: &'b proto::Graph,
        graphs: &[&'b proto::Graph],
        inputs: &[Term<'b>],
    ) -> Result<Vec<Term<'b>>> {
        let outer = self.node.scope;
        let count = graph.inputs.len();
        ensure!(count == inputs.len(), InvalidModel, "a body has {count} inputs, and is given {}", inputs.len());
        let mut scope = Scope::new(outer.context, &self.sheet, outer.frame.deeper()?);
        let mut names = Vec::new();
        graphs.iter().for_each(|graph| graph.for_outer_reads(&mut |name| names.push(name)));
        outer.context.grow(names.len() / 4)?;
        let mut seen = HashSet::new();
        for name in names.into_iter().filter(|&name| seen.insert(name)) {
            if outer.absent.contains(name) {
                scope.absent.insert(name);
            } else {
                scope.terms.insert(name, self.capture(outer.get(name)?));
            }
        }
        scope.terms.extend(graph.inputs.iter().map(|input| &*input.name).zip(inputs.iter().copied()));
        let outputs = scope.add_body(graph)?;
        Ok(outputs.into_iter().map(|output| self.sheet.term(output.id)).collect())
    }

    /// Gives the subgraph's number.
    fn finish(&self, outputs: &[Term<'_>]) -> Result<usize> {
        self.node.scope.context.add_subgraph(self.sheet.finish(outputs)?)
    }

    fn call(&self, op: Arc<dyn Operator>, first: Option<Term<'a>>, types: &[Type]) -> Vec<Term<'a>> {
        let dtypes: Vec<DType> = types.iter().map(|ty| ty.dtype).collect();
        let sheet = self.node.sheet;
        let arguments = self.arguments.take().into_iter().map(|id| sheet.term(id));
        let outputs = sheet.emit(op, &Vec::from_iter(first.into_iter().chain(arguments)), &dtypes);
        outputs.into_iter().zip(types).map(|(output, ty)| output.holding(ty.item)).collect()
    }
}

#[derive(PartialEq)]
struct Type {
    dtype: DType,
    /// Of a sequence.
    item: Option<DType>,
}

fn types_of(terms: &[Term<'_>]) -> Vec<Type> {
    terms.iter().map(|term| Type { dtype: term.dtype(), item: term.item_type() }).collect()
}

pub(super) fn graph<'a>(node: &NodeReader<'a>, name: &str) -> Result<&'a proto::Graph> {
    node.require(name)?.graph.as_deref().ok_or_else(|| err!(InvalidModel, "'{name}' is no graph"))
}

fn branch<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let graphs = [graph(node, "then_branch")?, graph(node, "else_branch")?];
    let bodies = [Body::new(node), Body::new(node)];
    let then = bodies[0].lower(graphs[0], &graphs, &[])?;
    let otherwise = bodies[1].lower(graphs[1], &graphs, &[])?;
    let types = types_of(&then);
    ensure!(types == types_of(&otherwise), TypeMismatch, "its branches give different types");
    let op = If { then_branch: bodies[0].finish(&then)?, else_branch: bodies[1].finish(&otherwise)? };
    Ok(bodies[0].call(Arc::new(op), Some(node.input(0)?), &types))
}

fn repeat<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let graph = graph(node, "body")?;
    let body = Body::new(node);
    let rounds = node.optional(0).unwrap_or_else(|| node.sheet.int(i64::MAX));
    let round = body.start(rounds, node.optional(1), &node.rest(2)?);
    let outputs = body.lower(graph, &[graph], &[&[round.index, round.condition], &round.carried[..]].concat())?;
    let (&go_on, results) = outputs.split_first().ok_or_else(|| err!(InvalidModel, "the body has no outputs"))?;
    body.repeat(&round, go_on, results)
}

fn scan<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    ensure!(node.opset >= 9, Unsupported, "Serin lacks the form of this operator that has a batch");
    let graph = graph(node, "body")?;
    let inputs = node.rest(0)?;
    let carried = inputs.len().checked_sub(node.count("num_scan_inputs", None)? as usize);
    let carried = carried.ok_or_else(|| err!(InvalidModel, "has fewer inputs than it scans"))?;
    let names = ["scan_input_axes", "scan_input_directions", "scan_output_axes", "scan_output_directions"];
    let lists = names.map(|name| node.get(name).map_or(&[][..], |list| &list.ints));
    let [input_axis, input_direction, output_axis, output_direction] =
        lists.map(|list| move |index: usize| list.get(index).copied().unwrap_or(0));
    let directed = |x: Term<'a>, direction: i64| if direction == 0 { x } else { x.reverse(&[0]) };
    let in_order = |(index, x): (usize, &Term<'a>)| directed(x.move_axis(input_axis(index), 0), input_direction(index));
    let sequences: Vec<Term<'a>> = inputs[carried..].iter().enumerate().map(in_order).collect();

    let body = Body::new(node);
    let round = body.start(sequences[0].size(0), None, &inputs[..carried]);
    let steps = sequences.iter().map(|&sequence| body.capture(sequence).gather(round.index, 0));
    let results = body.lower(graph, &[graph], &Vec::from_iter(round.carried.iter().copied().chain(steps)))?;
    let mut outputs = body.repeat(&round, round.condition, &results)?;
    for (index, stacked) in outputs[carried..].iter_mut().enumerate() {
        *stacked = directed(*stacked, output_direction(index)).move_axis(0, output_axis(index));
    }
    Ok(outputs)
}
