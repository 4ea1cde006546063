//! What any chain of reshapes and transposes does to the order of a tensor's elements.

use std::sync::Arc;

use crate::graph::{Node, Origin, Subgraph, Value, ValueId};
use crate::ops::movement::{Permute, Reshape, Transpose};
use crate::tensor::{Shape, Tensor};

/// The `(size, stride)` of the loops, outermost first, that read a dense source in the order of the result. No loop
/// has a size of one or continues its neighbour, so a shuffle that moves nothing has at most one.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Shuffle(Vec<(usize, usize)>);

impl Shuffle {
    pub fn transposing(shape: &Shape, order: &[usize]) -> Self {
        let strides = shape.strides();
        Self::of_loops(&mut order.iter().map(|&axis| (shape[axis], strides[axis])))
    }

    /// What a node does, if it is a transposition of a static shape that keeps the meaning of the bytes.
    pub fn of_node(node: &Node, graph: &Subgraph) -> Option<Self> {
        if let Some(permute) = node.op_as::<Permute>() {
            return Some(Self(permute.loops.clone()));
        }
        let order = order_of(node, graph)?;
        let (input, output) = (&graph[node.input(0)?], &graph[*node.outputs.first()?]);
        let is_plain = is_movable(input) && is_movable(output) && input.quantization == output.quantization;
        is_plain.then(|| Some(Self::transposing(input.shape.as_ref()?, &order)))?
    }

    pub fn moves(&self) -> bool {
        self.0.len() > 1
    }

    /// This and then `next` as one shuffle, unless they cut the elements into sizes that do not divide each other.
    pub fn then(&self, next: &Self) -> Option<Self> {
        if !self.moves() || !next.moves() {
            return Some(if self.moves() { self } else { next }.clone());
        }
        // A position between the two is a number whose digits are the loops of either. Each loop of `next` is made of
        // the parts of this one's that it overlaps.
        let (total, mut loops) = (self.0.iter().map(|&(size, _)| size).product::<usize>(), Vec::new());
        for &(size, unit) in &next.0 {
            let mut top = total;
            for &(own_size, stride) in &self.0 {
                let own_unit = top / own_size;
                let (low, high) = (unit.max(own_unit), top.min(unit * size));
                if low < high {
                    let nested = [(high, low), (low, unit), (low, own_unit), (top, high), (unit * size, high)];
                    nested.iter().all(|&(whole, part)| whole.is_multiple_of(part)).then_some(())?;
                    loops.push((high / low, stride * (low / own_unit)));
                }
                top = own_unit;
            }
        }
        Some(Self::of_loops(&mut loops.into_iter()))
    }

    /// The node that makes `to`, whose shape is known, from `from`.
    pub fn into_node(self, graph: &mut Subgraph, from: ValueId, to: ValueId, origin: &Arc<Origin>) -> Node {
        let (shape, outputs, origin) = (graph[to].shape.clone().unwrap_or_default(), vec![to], origin.clone());
        // As a reshape, which later passes look through.
        let sizes: Vec<i64> = shape.iter().map(|&size| size as i64).collect();
        if let Some(sizes) = (!self.moves()).then(|| integers(graph, &sizes)).flatten() {
            return Node { op: Arc::new(Reshape), inputs: vec![Some(from), Some(sizes)], outputs, origin };
        }
        Node { op: Arc::new(Permute { loops: self.0, shape }), inputs: vec![Some(from)], outputs, origin }
    }

    fn of_loops(loops: &mut dyn Iterator<Item = (usize, usize)>) -> Self {
        let mut merged: Vec<(usize, usize)> = Vec::new();
        for (size, stride) in loops.filter(|&(size, _)| size > 1) {
            match merged.last_mut() {
                Some(outer) if outer.1 == size * stride => *outer = (outer.0 * size, stride),
                _ => merged.push((size, stride)),
            }
        }
        Self(merged)
    }
}

/// Whether a value has a static shape that is not empty, and elements that mean the same wherever they are.
pub(super) fn is_movable(value: &Value) -> bool {
    value.shape.as_ref().is_some_and(|shape| shape.elements() > 0)
        && value.dtype.size() > 0
        && value.quantization.iter().all(|quantization| quantization.uniform().is_some())
}

/// The permutation of a `Transpose` whose shapes have been inferred, and so checked.
pub(super) fn order_of(node: &Node, graph: &Subgraph) -> Option<Vec<usize>> {
    node.op_as::<Transpose>()?;
    let shape = graph[*node.outputs.first()?].shape.as_ref()?;
    graph[node.input(1)?].tensor()?.view().to_short_list().ok()?.into_iter().map(|axis| shape.axis(axis).ok()).collect()
}

pub(super) fn inverse(order: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; order.len()];
    order.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
    inverse
}

pub(super) fn permuted(shape: &Shape, order: &[usize]) -> Shape {
    order.iter().map(|&axis| shape[axis]).collect()
}

pub(super) fn integers(graph: &mut Subgraph, values: &[i64]) -> Option<ValueId> {
    Some(graph.add_value(Value::from_tensor("", Tensor::from_slice([values.len()], values).ok()?)))
}
