//! Einstein summation, which becomes transposes, sums and one matrix product once the shapes are known.

use std::sync::Arc;

use crate::error::{Result, ensure, err};
use crate::graph::{
    Inferred, Operand, Operands, Operator, Origin, Prepare, Prepared, Setup, Subgraph, Value, ValueId, evaluate,
};
use crate::ops::matmul::MatMul;
use crate::ops::movement::{Gather, Reshape, Transpose};
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::tensor::{MAX_RANK, Shape, Tensor, TensorType, try_collect};

/// One or two inputs, and an equation with an explicit result, such as `...ij,jk->...ik`.
pub(crate) struct Einsum {
    pub equation: String,
}

/// A letter, or past all letters a dimension under the ellipsis, counted from the last.
type Label = u32;

const ELLIPSIS: Label = char::MAX as Label + 1;

/// A value, with the label and the size of each dimension.
struct Term {
    id: ValueId,
    axes: Vec<(Label, usize)>,
}

impl Term {
    fn labels(&self) -> Vec<Label> {
        self.axes.iter().map(|axis| axis.0).collect()
    }

    fn sizes(&self, labels: &[Label]) -> Vec<usize> {
        labels.iter().filter_map(|label| self.axes.iter().find(|axis| axis.0 == *label)).map(|axis| axis.1).collect()
    }
}

impl Einsum {
    /// Appends the plain nodes that compute `output` from `inputs`, whose shapes must be known, and gives its shape.
    pub fn expand(
        &self,
        graph: &mut Subgraph,
        inputs: &[ValueId],
        output: ValueId,
        origin: &Arc<Origin>,
    ) -> Result<Shape> {
        let equation = self.equation.replace(' ', "");
        let misfit = || err!(ShapeMismatch, "the equation {equation:?} does not fit the inputs");
        let (operands, result) = equation.split_once("->").ok_or_else(misfit)?;
        ensure!(operands.split(',').count() == inputs.len() && inputs.len() <= 2, ShapeMismatch, "{}", misfit());
        let mut terms = Vec::new();
        for (text, &id) in operands.split(',').zip(inputs) {
            let shape = graph[id].shape.clone().unwrap_or_default();
            let hidden = (shape.rank() + "...".len()).saturating_sub(text.chars().count());
            let labels = Some(labels(text, hidden)).filter(|labels| labels.len() == shape.rank()).ok_or_else(misfit)?;
            terms.push(Term { id, axes: labels.into_iter().zip(shape.iter().copied()).collect() });
        }
        let all: Vec<Label> = terms.iter().flat_map(Term::labels).collect();
        let result =
            labels(result, all.iter().map(|&label| (label + 1).saturating_sub(ELLIPSIS)).max().unwrap_or(0) as usize);
        let is_fit = |(at, label)| all.contains(label) && !result[..at].contains(label);
        ensure!(result.len() <= 2 * MAX_RANK && result.iter().enumerate().all(is_fit), ShapeMismatch, "{}", misfit());

        let mut nodes = Nodes { graph, origin };
        let mut simplified = Vec::new();
        for (index, term) in terms.iter().enumerate() {
            let other = terms.get(1 - index).map(Term::labels).unwrap_or_default();
            let term = nodes.diagonals(Term { id: term.id, axes: term.axes.clone() })?;
            simplified.push(nodes.sum(term, &[&result[..], &other].concat())?);
        }
        let term = match (simplified.pop(), simplified.pop()) {
            (Some(right), Some(left)) => nodes.product(&left, &right, &result)?,
            (only, _) => only.ok_or_else(misfit)?,
        };
        let shape = Shape::from(&term.sizes(&result)[..]);
        nodes.arrange(&term, &result, &shape)?;
        graph.nodes.last_mut().into_iter().for_each(|last| last.outputs = vec![output]);
        Ok(shape)
    }

    /// A graph of its own for inputs of these types, and the shape of its output.
    fn standalone(&self, cx: &Operands<'_>) -> Result<(Subgraph, Shape)> {
        cx.expect_arity(1..=2, 1)?;
        let mut graph = Subgraph::default();
        for index in 0..cx.input_count() {
            let TensorType { dtype, shape, .. } = cx.input(index)?;
            let id = graph.add_value(Value { shape: Some(shape.clone()), ..Value::new("", *dtype) });
            graph.inputs.push(id);
        }
        let (inputs, output) =
            (graph.inputs.clone(), graph.add_value(cx.expect_output(0, cx.input(0)?.dtype)?.clone()));
        graph.outputs.push(output);
        let shape = self.expand(&mut graph, &inputs, output, &Origin::new("Einsum", ""))?;
        Ok((graph, shape))
    }
}

impl Operator for Einsum {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        Ok(Inferred::one(self.standalone(cx)?.1))
    }

    /// Only for shapes that depend on data. A plan holds the expanded nodes in place of any other use.
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let ((graph, _), setup) = (self.standalone(cx)?, Setup::standalone(cx.isa()));
        Ok(Prepared::dynamic(move |io| {
            let mut tensors: Vec<Option<Tensor>> = graph.values.iter().map(Value::tensor).collect();
            for (index, &id) in graph.inputs.iter().enumerate() {
                tensors[id.0] = graph[id].ty().zip(Some(io.shared(index)?)).map(|(ty, bytes)| Tensor { ty, bytes });
            }
            for node in &graph.nodes {
                let operands = node.present_inputs().map(|id| {
                    let Tensor { ty, bytes } = tensors[id.0].as_ref()?;
                    Some(Operand { ty: ty.clone(), constant: None, current: Some(bytes) })
                });
                let output = node.outputs[0];
                tensors[output.0] =
                    evaluate(&*node.op, &operands.collect::<Vec<_>>(), &[&graph[output]], &setup)?.pop();
            }
            tensors.swap_remove(graph.outputs[0].0).map_or(Ok(()), |result| io.set_output(0, result))
        }))
    }
}

/// The labels of one term, in which an ellipsis stands for `hidden` dimensions.
fn labels(text: &str, hidden: usize) -> Vec<Label> {
    let (before, after, hidden) =
        text.split_once("...").map_or((text, "", 0), |(before, after)| (before, after, hidden));
    let hidden = (0..hidden as Label).rev().map(|from_last| ELLIPSIS + from_last);
    before.chars().map(Label::from).chain(hidden).chain(after.chars().map(Label::from)).collect()
}

struct Nodes<'a> {
    graph: &'a mut Subgraph,
    origin: &'a Arc<Origin>,
}

impl Nodes<'_> {
    fn add(&mut self, op: impl Operator, inputs: [ValueId; 2]) -> ValueId {
        let output = Value::new("", self.graph[inputs[0]].dtype);
        self.graph.add_node(op, &inputs, output, self.origin)
    }

    fn with_ints(&mut self, op: impl Operator, input: ValueId, ints: &[usize]) -> Result<ValueId> {
        let ints = try_collect(ints.iter().map(|&int| int as i32))?;
        let ints = self.graph.add_value(Value::from_tensor("", Tensor::from_slice([ints.len()], &ints)?));
        Ok(self.add(op, [input, ints]))
    }

    /// Puts the dimensions in the order of `labels`, and then sees them in `shape`.
    fn arrange(&mut self, term: &Term, labels: &[Label], shape: &[usize]) -> Result<ValueId> {
        let order = labels.iter().filter_map(|label| term.axes.iter().position(|axis| axis.0 == *label));
        let order: Vec<usize> = order.collect();
        let id = if order.is_sorted() { term.id } else { self.with_ints(Transpose, term.id, &order)? };
        self.with_ints(Reshape, id, shape)
    }

    /// Leaves one dimension for each label.
    fn diagonals(&mut self, term: Term) -> Result<Term> {
        let labels = term.labels();
        let first_of = |at: usize| labels.iter().position(|&label| label == labels[at]).unwrap_or(at);
        let Some(again) = (0..labels.len()).find(|&at| first_of(at) != at) else { return Ok(term) };
        let (first, size) = (first_of(again), term.axes[again].1);
        ensure!(
            term.axes[first].1 == size,
            ShapeMismatch,
            "one letter has the sizes {} and {size}",
            term.axes[first].1
        );
        let mut order: Vec<usize> = (0..labels.len()).filter(|&at| at != first && at != again).collect();
        let axes: Vec<_> = order.iter().chain([&first]).map(|&at| term.axes[at]).collect();
        let shape: Vec<usize> = order.iter().map(|&at| term.axes[at].1).chain([size * size]).collect();
        order.extend([first, again]);
        let id = self.with_ints(Transpose, term.id, &order)?;
        let id = self.with_ints(Reshape, id, &shape)?;
        let places = try_collect((0..size).map(|index| index * (size + 1)))?;
        let id = self.with_ints(Gather { axis: -1, batch_dims: 0 }, id, &places)?;
        self.diagonals(Term { id, axes })
    }

    /// Sums over all the dimensions but the `kept`.
    fn sum(&mut self, mut term: Term, kept: &[Label]) -> Result<Term> {
        let summed: Vec<usize> = (0..term.axes.len()).filter(|&at| !kept.contains(&term.axes[at].0)).collect();
        if !summed.is_empty() {
            term.id = self.with_ints(Reduce { function: ReduceFunction::Sum, keep_dims: false }, term.id, &summed)?;
            term.axes.retain(|axis| kept.contains(&axis.0));
        }
        Ok(term)
    }

    fn product(&mut self, left: &Term, right: &Term, result: &[Label]) -> Result<Term> {
        let (on_left, on_right) = (left.labels(), right.labels());
        let (shared, rows): (Vec<Label>, Vec<Label>) = on_left.iter().partition(|label| on_right.contains(label));
        let (batch, depth): (Vec<Label>, Vec<Label>) = shared.iter().partition(|label| result.contains(label));
        let columns: Vec<Label> = on_right.iter().copied().filter(|label| !shared.contains(label)).collect();
        let (left_depth, right_depth) = (left.sizes(&depth), right.sizes(&depth));
        ensure!(left_depth == right_depth, ShapeMismatch, "cannot sum over sizes {left_depth:?} and {right_depth:?}");
        let mut matrices = |term: &Term, first: &[Label], second: &[Label]| {
            let sides = [first, second].map(|side| term.sizes(side).iter().product());
            self.arrange(term, &[&batch, first, second].concat(), &[&term.sizes(&batch)[..], &sides].concat())
        };
        let is_transposed = !columns.is_empty() && on_right.last().is_some_and(|last| depth.contains(last));
        let a = matrices(left, &rows, &depth)?;
        let b = if is_transposed { matrices(right, &columns, &depth)? } else { matrices(right, &depth, &columns)? };
        let batch_sizes = Shape::from(&left.sizes(&batch)[..]).broadcast(&right.sizes(&batch)[..].into())?;
        let sizes = [&batch_sizes[..], &left.sizes(&rows), &right.sizes(&columns)].concat();
        Shape::from(&sizes[..]).checked_elements()?;
        let id = self.add(MatMul::new(false, is_transposed), [a, b]);
        let id = self.with_ints(Reshape, id, &sizes)?;
        Ok(Term { id, axes: [batch, rows, columns].concat().into_iter().zip(sizes).collect() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::testing::{output, run, tensor};
    use crate::tensor::DType;

    fn einsum(equation: &str, shapes: &[&[usize]]) -> Result<(Vec<usize>, Vec<f32>)> {
        let counting = |shape: &&[usize]| {
            tensor(shape, &(1..=shape.iter().product()).map(|n: usize| n as f32).collect::<Vec<_>>())
        };
        let inputs: Vec<Tensor> = shapes.iter().map(counting).collect();
        let result = run(&Einsum { equation: equation.to_owned() }, &inputs, &[output(DType::F32)])?.remove(0);
        Ok((result.ty.shape.to_vec(), result.values().to_vec()))
    }

    #[test]
    fn equations_give_their_sums() {
        assert_eq!(einsum("ij,jk->ki", &[&[2, 2], &[2, 2]]).unwrap(), (vec![2, 2], vec![7.0, 15.0, 10.0, 22.0]));
        assert_eq!(einsum("...j,...j->...", &[&[2, 2], &[1, 2]]).unwrap(), (vec![2], vec![5.0, 11.0]));
        assert_eq!(einsum("i,j->ij", &[&[2], &[1]]).unwrap(), (vec![2, 1], vec![1.0, 2.0]));
        assert_eq!(einsum("ij,k->k", &[&[2, 2], &[2]]).unwrap(), (vec![2], vec![10.0, 20.0]));
        assert_eq!(einsum("ii->", &[&[3, 3]]).unwrap(), (vec![], vec![15.0]));
    }

    #[test]
    fn equations_that_do_not_fit_are_refused() {
        for equation in ["ij,jk", "ij->i", "i,jk->k", "ij,jk->z", "ij,jk->ii", "ij,kj->ik"] {
            assert!(einsum(equation, &[&[2, 2], &[2, 3]]).is_err(), "{equation}");
        }
    }
}
