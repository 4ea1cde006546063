//! Writes an Einstein sum of inputs with known shapes as transposes, sums and matrix products.

use std::sync::Arc;

use super::equation::{Equation, Label};
use crate::error::Result;
use crate::graph::{Operator, Origin, Subgraph, Value, ValueId};
use crate::ops::matmul::MatMul;
use crate::ops::movement::{Gather, Reshape, Transpose};
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::tensor::{Shape, Tensor, try_collect};

/// A value, with the label and the size of each axis.
struct Term {
    id: ValueId,
    labels: Vec<Label>,
    sizes: Vec<usize>,
}

impl Term {
    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    fn sizes_of(&self, labels: &[Label]) -> Vec<usize> {
        labels.iter().filter_map(|&label| Some(self.sizes[self.axis(label)?])).collect()
    }

    /// The value `id`, which has these `axes` of this term.
    fn with_axes(&self, id: ValueId, axes: &[usize]) -> Self {
        let labels = axes.iter().map(|&axis| self.labels[axis]).collect();
        Self { id, labels, sizes: axes.iter().map(|&axis| self.sizes[axis]).collect() }
    }
}

pub(super) struct Expansion<'a> {
    pub graph: &'a mut Subgraph,
    pub origin: &'a Arc<Origin>,
}

impl Expansion<'_> {
    /// Appends the nodes, of which the last gives the result. The shapes of `inputs` must suit the equation.
    pub fn append(&mut self, equation: &Equation, inputs: &[ValueId]) -> Result<()> {
        let mut result = self.input(inputs[0], &equation.inputs[0])?;
        for (position, &id) in inputs.iter().enumerate().skip(1) {
            let next = self.input(id, &equation.inputs[position])?;
            let needed_later = [equation.inputs[position + 1..].concat(), equation.output.clone()].concat();
            let left = self.sum(result, &[&needed_later[..], &next.labels].concat())?;
            let right = self.sum(next, &[&needed_later[..], &left.labels].concat())?;
            result = self.product(&left, &right, &needed_later)?;
        }
        let result = self.sum(result, &equation.output)?;
        self.arrange(&result, &equation.output, &result.sizes_of(&equation.output)).map(drop)
    }

    fn add(&mut self, op: impl Operator, inputs: [ValueId; 2]) -> ValueId {
        let output = Value::new("", self.graph[inputs[0]].dtype);
        self.graph.add_node(op, &inputs, output, self.origin)
    }

    fn with_ints(&mut self, op: impl Operator, input: ValueId, ints: &[usize]) -> Result<ValueId> {
        let ints = try_collect(ints.iter().map(|&int| int as i32))?;
        let ints = self.graph.add_value(Value::from_tensor("", Tensor::from_slice([ints.len()], &ints)?));
        Ok(self.add(op, [input, ints]))
    }

    /// Puts the axes in the order of `labels`, and then sees them in `shape`.
    fn arrange(&mut self, term: &Term, labels: &[Label], shape: &[usize]) -> Result<ValueId> {
        let order: Vec<usize> = labels.iter().filter_map(|&label| term.axis(label)).collect();
        let id = if order.is_sorted() { term.id } else { self.with_ints(Transpose, term.id, &order)? };
        self.with_ints(Reshape, id, shape)
    }

    /// An input, with one axis for each label: where it has two, their diagonal.
    fn input(&mut self, id: ValueId, labels: &[Label]) -> Result<Term> {
        let sizes = self.graph[id].shape.clone().unwrap_or_default().to_vec();
        let mut term = Term { id, labels: labels.to_vec(), sizes };
        while let Some([first, second]) = repeated_axes(&term) {
            term = self.diagonal(&term, first, second)?;
        }
        Ok(term)
    }

    /// Puts the diagonal of two axes in their place, as the last axis.
    fn diagonal(&mut self, term: &Term, first: usize, second: usize) -> Result<Term> {
        let size = term.sizes[first];
        let others: Vec<usize> = (0..term.labels.len()).filter(|&axis| axis != first && axis != second).collect();
        let squares = self.with_ints(Transpose, term.id, &[&others[..], &[first, second]].concat())?;
        let flat_shape: Vec<usize> = others.iter().map(|&axis| term.sizes[axis]).chain([size * size]).collect();
        let flat = self.with_ints(Reshape, squares, &flat_shape)?;
        let places = try_collect((0..size).map(|index| index * (size + 1)))?;
        let id = self.with_ints(Gather { axis: -1, batch_dims: 0 }, flat, &places)?;
        Ok(term.with_axes(id, &[&others[..], &[first]].concat()))
    }

    /// Sums over all the axes but the `kept`.
    fn sum(&mut self, term: Term, kept: &[Label]) -> Result<Term> {
        let (left, summed): (Vec<usize>, Vec<usize>) =
            (0..term.labels.len()).partition(|&axis| kept.contains(&term.labels[axis]));
        if summed.is_empty() {
            return Ok(term);
        }
        let id = self.with_ints(Reduce { function: ReduceFunction::Sum, keep_dims: false }, term.id, &summed)?;
        Ok(term.with_axes(id, &left))
    }

    /// Multiplies two terms, and sums over the axes that they share and that are not `kept`.
    fn product(&mut self, left: &Term, right: &Term, kept: &[Label]) -> Result<Term> {
        let (shared, rows): (Vec<Label>, Vec<Label>) =
            left.labels.iter().partition(|label| right.labels.contains(label));
        let (batch, depth): (Vec<Label>, Vec<Label>) = shared.iter().partition(|label| kept.contains(label));
        let columns: Vec<Label> = right.labels.iter().copied().filter(|label| !shared.contains(label)).collect();

        let mut matrices = |term: &Term, first: &[Label], second: &[Label]| {
            let sides = [first, second].map(|side| term.sizes_of(side).iter().product());
            self.arrange(term, &[&batch, first, second].concat(), &[&term.sizes_of(&batch)[..], &sides].concat())
        };
        // A right side that ends in its depth is read as it lies, which saves a transpose.
        let is_transposed = !columns.is_empty() && right.labels.last().is_some_and(|last| depth.contains(last));
        let a = matrices(left, &rows, &depth)?;
        let b = if is_transposed { matrices(right, &columns, &depth)? } else { matrices(right, &depth, &columns)? };

        let batch_sizes = Shape::from(&left.sizes_of(&batch)[..]).broadcast(&right.sizes_of(&batch)[..].into())?;
        let sizes = [&batch_sizes[..], &left.sizes_of(&rows), &right.sizes_of(&columns)].concat();
        Shape::from(&sizes[..]).checked_elements()?;
        let product = self.add(MatMul::new(false, is_transposed), [a, b]);
        let id = self.with_ints(Reshape, product, &sizes)?;
        Ok(Term { id, labels: [batch, rows, columns].concat(), sizes })
    }
}

/// Two axes that have the same label, if there are any.
fn repeated_axes(term: &Term) -> Option<[usize; 2]> {
    let mut axes = term.labels.iter().enumerate();
    axes.find_map(|(axis, &label)| term.axis(label).filter(|&first| first != axis).map(|first| [first, axis]))
}
