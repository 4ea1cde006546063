//! Finds layer norm and RMS norm in whatever form a converter has decomposed them.
//!
//! From a row mean onwards, each value is written as a polynomial in the element, the row's mean and variance, and
//! the reciprocal root that normalises it. A value that comes to `scale * (x - mean) * root + offset` is a norm.

use super::polynomial::{Outcome, Polynomial, Powers, compute, follow, is_close};
use crate::graph::{Subgraph, ValueId};
use crate::kernels::Clamp;
use crate::ops::binary::Binary;
use crate::ops::layer_norm::LayerNorm;
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::ops::unary::{Unary, UnaryFunction};
use crate::optimize::editor::Editor;
use crate::optimize::findings::Fitted;
use crate::tensor::{Shape, Tensor, with_room};

const ONE: Powers = [0; 4];
const X: Powers = [1, 0, 0, 0];
const MEAN: Powers = [0, 1, 0, 0];
const MEAN_SQUARED: Powers = [0, 2, 0, 0];
const VARIANCE: Powers = [0, 0, 1, 0];
const ROOT_SYMBOL: usize = 3;
const X_ROOT: Powers = [1, 0, 0, 1];
const MEAN_ROOT: Powers = [0, 1, 0, 1];

const MOST_NODES: usize = 48;

/// Starts from the first reduction of a norm.
pub(super) fn fuse_layer_norm(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    let before = editor.findings.mark();
    let traces = traces(editor, index);
    if traces.iter().all(|trace| trace.root.is_none()) {
        // A plain mean, whose length should not tie the passes' result to these shapes.
        editor.findings.forget_since(before);
        return None;
    }
    let Some((trace, result)) = traces.iter().find_map(|trace| Some((trace, trace.result(editor)?))) else {
        return editor.leave(index, "it leads to a root, but not to a layer norm or RMS norm over the last axes");
    };
    let Root { centered, epsilon } = trace.root?;
    let scales = trace.add_row(editor, result, X_ROOT)?;
    let offsets = trace.add_row(editor, result, ONE)?;
    let norm = editor
        .fit(move |graph| Some(Fitted::of(LayerNorm { centered, epsilon, shape: graph[result].shape.clone()? })))?;
    editor.replace(editor.producer(result)?, norm.op, &[trace.rows.input, scales, offsets]);
    Some(())
}

/// A trace from each value that a reduction's norm might be of: what it reduces, or what that is the square of.
fn traces(editor: &Editor<'_>, index: usize) -> Vec<Trace> {
    let len = row_length(editor, index).filter(|&len| len > 1);
    let Some((len, reduced)) = len.zip(editor.input(index, 0)) else { return Vec::new() };
    let reduced = editor.before_reshapes(reduced);
    let is_arithmetic = |&node: &usize| editor.op::<Unary>(node).is_some() || editor.op::<Binary>(node).is_some();
    let squared = editor.producer(reduced).filter(is_arithmetic).and_then(|node| editor.input(node, 0));
    let inputs = [Some(reduced), squared.map(|id| editor.before_reshapes(id))];
    let mut traces: Vec<Trace> = Vec::new();
    for input in inputs.into_iter().flatten() {
        if traces.iter().all(|trace| trace.result(editor).is_none()) {
            traces.extend(Trace::new(editor, Rows { input, len }));
        }
    }
    traces
}

/// The elements in each result of a float sum or mean over the last axes.
fn row_length(editor: &Editor<'_>, index: usize) -> Option<usize> {
    let reduce = editor.op::<Reduce>(index)?;
    matches!(reduce.function, ReduceFunction::Sum | ReduceFunction::Mean).then_some(())?;
    let input = editor.input(index, 0).filter(|&id| editor.is_float(id))?;
    let outline = editor.outline(input)?;
    let rank = Some(outline.rank()).filter(|&rank| rank > 0)?;
    let axes = editor.ints(editor.input(index, 1)?)?;
    let is_reduced = |axis: usize| axes.iter().any(|given| given.rem_euclid(rank as i64) == axis as i64);
    let first = (0..rank).find(|&axis| is_reduced(axis) && !outline.is_unit(axis))?;
    (first..rank).all(|axis| is_reduced(axis) || outline.is_unit(axis)).then_some(())?;
    editor.ask(move |graph| Some(graph[input].shape.as_ref()?[first..].iter().product()))
}

/// A tensor, seen as rows of `len` elements.
#[derive(Clone, Copy)]
struct Rows {
    input: ValueId,
    len: usize,
}

impl Rows {
    fn elements(self, graph: &Subgraph) -> Option<usize> {
        Some(graph[self.input].shape.as_ref()?.elements())
    }

    /// Whether broadcasting an operand to `result` keeps each element in its row and column.
    fn keep_their_places(self, graph: &Subgraph, operand: ValueId, result: ValueId) -> Option<bool> {
        let result: &Shape = graph[result].shape.as_ref()?;
        let shape = graph[operand].shape.as_ref()?.padded_to(result.rank());
        let elements = self.elements(graph)?;
        let has_every_element = result.elements() == elements;
        let has_one_for_each_row = result.elements() == elements / self.len;
        (has_every_element || has_one_for_each_row).then_some(())?;

        let is_constant = graph[operand].constant.is_some();
        let is_not_spread = if is_constant { shape.elements() == 1 } else { shape == *result };
        if is_not_spread {
            return Some(true);
        }
        let starts_row = |&axis: &usize| result[axis..].iter().product::<usize>() == self.len;
        let split = (0..result.rank()).find(starts_row).filter(|_| has_every_element)?;
        let is_one_row = shape[split..] == result[split..] && shape.elements() == self.len;
        let is_one_column = shape[..split] == result[..split] && shape[split..].iter().all(|&size| size == 1);
        Some(if is_constant { is_one_row } else { is_one_column })
    }
}

/// What the reciprocal root is taken of.
#[derive(Clone, Copy, PartialEq)]
struct Root {
    /// Whether that is the variance, and not the mean square.
    centered: bool,
    /// What is added to it.
    epsilon: f32,
}

/// The values that follow from one input. Each has an element for every one of the input's, or for every row.
struct Trace {
    rows: Rows,
    known: Vec<(ValueId, Polynomial)>,
    root: Option<Root>,
}

impl Trace {
    fn new(editor: &Editor<'_>, rows: Rows) -> Option<Self> {
        editor.outline(rows.input).filter(|outline| !outline.is_empty && editor.is_float(rows.input))?;
        editor.ask(move |graph| rows.elements(graph).is_some_and(|all| all.is_multiple_of(rows.len))).then_some(())?;
        let mut trace = Self { rows, known: vec![(rows.input, Polynomial::term(X, 1.0))], root: None };
        follow(editor, rows.input, MOST_NODES, &mut |index, output| {
            editor.is_float(output).then_some(())?;
            let polynomial = trace.step(editor, index, output)?;
            trace.known.push((output, polynomial));
            Some(())
        });
        Some(trace)
    }

    fn get(&self, id: ValueId) -> Option<&Polynomial> {
        self.known.iter().find(|(known, _)| *known == id).map(|(_, polynomial)| polynomial)
    }

    /// The polynomial of a node's output.
    fn step(&mut self, editor: &Editor<'_>, index: usize, output: ValueId) -> Option<Polynomial> {
        if let Some(source) = editor.reshaped(index) {
            return self.get(source).cloned();
        }
        if let Some(reduce) = editor.op::<Reduce>(index) {
            let rows = self.rows;
            let reduced = Rows { input: editor.input(index, 0)?, len: row_length(editor, index)? };
            let are_our_rows =
                reduced.len == rows.len && editor.ask(move |graph| reduced.elements(graph) == rows.elements(graph));
            are_our_rows.then_some(())?;
            let factor = if reduce.function == ReduceFunction::Sum { rows.len as f64 } else { 1.0 };
            return mean(self.get(reduced.input)?, factor);
        }
        match compute(editor, index, Some(ROOT_SYMBOL), &|id| self.operand(editor, id, output))? {
            Outcome::Polynomial(polynomial) => Some(polynomial),
            Outcome::Applied(function, argument) => self.take_root(function, argument),
        }
    }

    /// A function of the variance or the mean square, plus a constant.
    fn take_root(&mut self, function: UnaryFunction, argument: Polynomial) -> Option<Polynomial> {
        let [variance, mean_squared, constant] = argument.factors([VARIANCE, MEAN_SQUARED, ONE])?;
        (variance > 0.0 && mean_squared >= 0.0 && constant >= 0.0).then_some(())?;
        let power = match function {
            // The argument is never negative.
            UnaryFunction::Clamp(Clamp::RELU) => return Some(argument),
            UnaryFunction::Rsqrt => 1,
            UnaryFunction::Sqrt => -1,
            _ => return None,
        };
        let root = Root { centered: mean_squared == 0.0, epsilon: (constant / variance) as f32 };
        let is_mean_square = is_close(mean_squared, variance);
        (root.centered || is_mean_square).then_some(())?;
        let is_the_only_root = *self.root.get_or_insert(root) == root;
        is_the_only_root.then(|| Polynomial::term([0, 0, 0, power], variance.sqrt().powi((-power).into())))
    }

    fn operand(&self, editor: &Editor<'_>, id: ValueId, result: ValueId) -> Option<Polynomial> {
        let rows = self.rows;
        (editor.is_constant(id) || self.get(id).is_some()).then_some(())?;
        editor.ask(move |graph| rows.keep_their_places(graph, id, result) == Some(true)).then_some(())?;
        if editor.is_constant(id) { Polynomial::constant(editor.floats(id)?) } else { self.get(id).cloned() }
    }

    /// The first value that is a norm, or the last of the norms that alone read it.
    fn result(&self, editor: &Editor<'_>) -> Option<ValueId> {
        let centered = self.root?.centered;
        let is_norm = |id: &ValueId| self.get(*id).is_some_and(|polynomial| is_norm(polynomial, centered));
        let first = self.known.iter().map(|(id, _)| *id).find(is_norm)?;
        std::iter::successors(Some(first), |&id| editor.output(editor.sole_consumer(id)?).filter(is_norm)).last()
    }

    /// Adds a constant with one term's coefficient for each column.
    fn add_row(&self, editor: &mut Editor<'_>, result: ValueId, term: Powers) -> Option<ValueId> {
        let coefficients = self.get(result)?.coefficient(term).iter().cycle();
        let mut values = with_room(self.rows.len).ok()?;
        values.extend(coefficients.take(self.rows.len).map(|&value| value as f32));
        editor.add_constant(Tensor::from_slice([self.rows.len], &values).ok()?)
    }
}

fn is_norm(polynomial: &Polynomial, centered: bool) -> bool {
    let scales = polynomial.coefficient(X_ROOT);
    let of_mean = polynomial.coefficient(MEAN_ROOT);
    let subtracts_mean =
        scales.len() == of_mean.len() && scales.iter().zip(of_mean).all(|(scale, other)| is_close(-other, *scale));
    let treats_mean_rightly = if centered { subtracts_mean } else { of_mean == [0.0] };
    let has_no_others = polynomial.0.iter().all(|(powers, _)| [X_ROOT, MEAN_ROOT, ONE].contains(powers));
    has_no_others && scales != [0.0] && treats_mean_rightly
}

/// `factor` times the mean over a row.
fn mean(polynomial: &Polynomial, factor: f64) -> Option<Polynomial> {
    let mut sum = Polynomial::default();
    for (powers, coefficient) in &polynomial.0 {
        let [coefficient] = coefficient[..] else { return None };
        let mut others = *powers;
        let mean_of_x_power = match std::mem::take(&mut others[0]) {
            0 => Polynomial::term(ONE, 1.0),
            1 => Polynomial::term(MEAN, 1.0),
            2 => Polynomial::term(VARIANCE, 1.0).plus(1.0, &Polynomial::term(MEAN_SQUARED, 1.0))?,
            _ => return None,
        };
        sum = sum.plus(factor, &mean_of_x_power.times(&Polynomial::term(others, coefficient))?)?;
    }
    Some(sum)
}
