//! What any chain of reshapes and transposes does to the order of a tensor's elements.

use crate::graph::{Node, Subgraph, Value};
use crate::ops::movement::{Permute, Transpose};
use crate::optimize::findings::ints_of;
use crate::tensor::Shape;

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
        is_plain_transpose(node, graph).then_some(())?;
        Some(Self::transposing(graph[node.input(0)?].shape.as_ref()?, &order_of(node, graph)?))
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
        let total: usize = self.0.iter().map(|&(size, _)| size).product();
        let mut loops = Vec::new();
        for &(size, unit) in &next.0 {
            let mut top = total;
            for &(own_size, stride) in &self.0 {
                let own_unit = top / own_size;
                let low = unit.max(own_unit);
                let high = top.min(unit * size);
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

    pub fn into_loops(self) -> Vec<(usize, usize)> {
        self.0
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

/// Whether a node is a `Transpose` of a static shape that keeps the meaning of the bytes.
pub(super) fn is_plain_transpose(node: &Node, graph: &Subgraph) -> bool {
    let (Some(input), &[output]) = (node.input(0), &node.outputs[..]) else { return false };
    node.op_as::<Transpose>().is_some()
        && is_movable(&graph[input])
        && is_movable(&graph[output])
        && graph[input].quantization == graph[output].quantization
}

/// The permutation of a `Transpose` whose shapes have been inferred, and so checked.
pub(super) fn order_of(node: &Node, graph: &Subgraph) -> Option<Vec<usize>> {
    node.op_as::<Transpose>()?;
    let shape = graph[*node.outputs.first()?].shape.as_ref()?;
    ints_of(&graph[node.input(1)?])?.into_iter().map(|axis| shape.axis(axis).ok()).collect()
}

pub(super) fn inverse(order: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; order.len()];
    order.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
    inverse
}

pub(super) fn permuted(shape: &Shape, order: &[usize]) -> Shape {
    order.iter().map(|&axis| shape[axis]).collect()
}
