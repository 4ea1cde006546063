//! Finds layer norm and RMS norm in whatever form a converter has decomposed them.
//!
//! From a row mean onwards, each value is written as a polynomial in the element, the row's mean and variance, and
//! the reciprocal root that normalises it. A value that comes to `scale * (x - mean) * root + offset` is a norm.

use std::sync::Arc;

use super::editor::Editor;
use super::polynomial::{Outcome, Polynomial, Powers, compute, follow, is_close, is_float};
use crate::graph::ValueId;
use crate::kernels::Clamp;
use crate::ops::binary::Binary;
use crate::ops::layer_norm::LayerNorm;
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::ops::unary::{Unary, UnaryFunction};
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
    let len = row_length(editor, index).filter(|&len| len > 1)?;
    let reduced = editor.before_reshapes(editor.input(index, 0)?);
    let squared = editor
        .producer(reduced)
        .filter(|&node| editor.op::<Unary>(node).is_some() || editor.op::<Binary>(node).is_some());
    let squared = squared.and_then(|node| editor.input(node, 0)).map(|id| editor.before_reshapes(id));
    let (input, trace, result) = [Some(reduced), squared].into_iter().flatten().find_map(|input| {
        let trace = Trace::from(editor, input, len)?;
        let result = trace.result(editor)?;
        Some((input, trace, result))
    })?;
    let ((centered, epsilon), polynomial) = (trace.root?, trace.get(result)?);
    let [scales, offsets] = [X_ROOT, ONE].map(|powers| {
        let mut values = with_room(len).ok()?;
        values.extend(polynomial.coefficient(powers).iter().cycle().take(len).map(|&value| value as f32));
        Some(editor.add_constant(Tensor::from_slice([len], &values).ok()?))
    });
    let (op, inputs) =
        (LayerNorm { centered, epsilon, shape: editor.shape(result)?.clone() }, [input, scales?, offsets?]);
    editor.edit(editor.producer(result)?, |node| (node.op, node.inputs) = (Arc::new(op), inputs.map(Some).to_vec()));
    Some(())
}

/// The elements in each result of a float sum or mean over the last axes.
fn row_length(editor: &Editor<'_>, index: usize) -> Option<usize> {
    editor
        .op::<Reduce>(index)
        .filter(|reduce| matches!(reduce.function, ReduceFunction::Sum | ReduceFunction::Mean))?;
    let shape = editor.shape(editor.input(index, 0).filter(|&id| is_float(editor, id))?)?;
    let axes: Vec<usize> =
        editor.ints(editor.input(index, 1)?)?.iter().map(|&axis| shape.axis(axis).ok()).collect::<Option<_>>()?;
    let first = axes.iter().copied().filter(|&axis| shape[axis] != 1).min()?;
    (first..shape.rank()).all(|axis| shape[axis] == 1 || axes.contains(&axis)).then(|| shape[first..].iter().product())
}

/// The values that follow from one input. Each has an element for every one of the input's, or for every row.
struct Trace {
    len: usize,
    elements: usize,
    known: Vec<(ValueId, Polynomial)>,
    /// Whether the root is of the variance and not of the mean square, and what is added to that.
    root: Option<(bool, f32)>,
}

impl Trace {
    fn from(editor: &Editor<'_>, input: ValueId, len: usize) -> Option<Self> {
        let elements = editor.shape(input)?.elements();
        (is_float(editor, input) && elements > 0 && elements.is_multiple_of(len)).then_some(())?;
        let mut trace = Self { len, elements, known: vec![(input, Polynomial::term(X, 1.0))], root: None };
        follow(editor, input, MOST_NODES, &mut |index, output| {
            let polynomial = trace.step(editor, index, editor.shape(output).filter(|_| is_float(editor, output))?)?;
            trace.known.push((output, polynomial));
            Some(())
        });
        Some(trace)
    }

    fn get(&self, id: ValueId) -> Option<&Polynomial> {
        self.known.iter().find(|known| known.0 == id).map(|known| &known.1)
    }

    fn step(&mut self, editor: &Editor<'_>, index: usize, shape: &Shape) -> Option<Polynomial> {
        if let Some(source) = editor.reshaped(index) {
            return self.get(source).cloned();
        }
        if let Some(reduce) = editor.op::<Reduce>(index) {
            let input = editor.input(index, 0)?;
            (row_length(editor, index)? == self.len && editor.shape(input)?.elements() == self.elements)
                .then_some(())?;
            return mean(self.get(input)?, if reduce.function == ReduceFunction::Sum { self.len as f64 } else { 1.0 });
        }
        match compute(editor, index, Some(ROOT_SYMBOL), &|id| self.operand(editor, id, shape))? {
            Outcome::Polynomial(polynomial) => Some(polynomial),
            Outcome::Applied(function, x) => {
                let [variance, mean_squared, constant] = x.factors([VARIANCE, MEAN_SQUARED, ONE])?;
                (variance > 0.0 && mean_squared >= 0.0 && constant >= 0.0).then_some(())?;
                let power = match function {
                    UnaryFunction::Clamp(Clamp::RELU) => return Some(x),
                    UnaryFunction::Rsqrt => 1,
                    UnaryFunction::Sqrt => -1,
                    _ => return None,
                };
                let root = (mean_squared == 0.0, (constant / variance) as f32);
                (root.0 || is_close(mean_squared, variance)).then_some(())?;
                (*self.root.get_or_insert(root) == root)
                    .then(|| Polynomial::term([0, 0, 0, power], variance.sqrt().powi((-power).into())))
            }
        }
    }

    /// An operand's polynomial, if broadcasting it to `result` keeps each element in its row and column.
    fn operand(&self, editor: &Editor<'_>, id: ValueId, result: &Shape) -> Option<Polynomial> {
        let (shape, is_full) = (editor.shape(id)?.padded_to(result.rank()), result.elements() == self.elements);
        (is_full || result.elements() == self.elements / self.len).then_some(())?;
        let split = || (0..result.rank()).find(|&axis| is_full && result[axis..].iter().product::<usize>() == self.len);
        if let Some(values) = editor.floats(id) {
            let is_columns = |split: usize| shape[split..] == result[split..] && values.len() == self.len;
            return (values.len() == 1 || split().is_some_and(is_columns)).then(|| Polynomial::constant(values))?;
        }
        let is_rows = |split: usize| shape[..split] == result[..split] && shape[split..].iter().all(|&size| size == 1);
        self.get(id).filter(|_| shape == *result || split().is_some_and(is_rows)).cloned()
    }

    /// The first value that is a norm, or the last of the norms that alone read it.
    fn result(&self, editor: &Editor<'_>) -> Option<ValueId> {
        let centered = self.root?.0;
        let is_norm = |id: &ValueId| {
            self.get(*id).is_some_and(|polynomial| {
                let (scales, of_mean) = (polynomial.coefficient(X_ROOT), polynomial.coefficient(MEAN_ROOT));
                let balances =
                    scales.len() == of_mean.len() && scales.iter().zip(of_mean).all(|(a, b)| is_close(-b, *a));
                let has_no_others = polynomial.0.iter().all(|term| [X_ROOT, MEAN_ROOT, ONE].contains(&term.0));
                has_no_others && scales != [0.0] && if centered { balances } else { of_mean == [0.0] }
            })
        };
        let first = self.known.iter().map(|known| known.0).find(is_norm)?;
        std::iter::successors(Some(first), |&id| editor.output(editor.sole_consumer(id)?).filter(is_norm)).last()
    }
}

/// `factor` times the mean over a row.
fn mean(polynomial: &Polynomial, factor: f64) -> Option<Polynomial> {
    polynomial.0.iter().try_fold(Polynomial::default(), |sum, (powers, coefficient)| {
        let (&[coefficient], mut others) = (&coefficient[..], *powers) else { return None };
        let of_x = match std::mem::take(&mut others[0]) {
            0 => Polynomial::term(ONE, 1.0),
            1 => Polynomial::term(MEAN, 1.0),
            2 => Polynomial::term(VARIANCE, 1.0).plus(1.0, &Polynomial::term(MEAN_SQUARED, 1.0))?,
            _ => return None,
        };
        sum.plus(factor, &of_x.times(&Polynomial::term(others, coefficient))?)
    })
}
