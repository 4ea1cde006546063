//! Finds an earlier node that asked the same rule of the same operands. A network repeats its layers, and with them their
//! arithmetic on shapes, so most of its nodes can copy their results from such a *twin*.

use std::any::Any;

use crate::graph::{Node, Subgraph, Value, ValueId};
use crate::ops::binary::Binary;
use crate::ops::fully_connected::FullyConnected;
use crate::ops::matmul::MatMul;
use crate::ops::movement::{Concat, Gather, Measure, Pack, Reshape, Slice, StridedSlice, Transpose};
use crate::ops::reduce::Reduce;
use crate::ops::unary::Unary;

/// One node is kept for each hash of this many bits.
const HASH_BITS: u32 = 9;

/// A constant of more bytes is no list of sizes or axes. It has weights, which the rules of [`same_operator`] never read.
const LONGEST_LIST: usize = 256;

pub(super) struct Twins<'a>(Vec<Option<&'a Node>>);

/// Where a node's twin would be.
#[derive(Clone, Copy)]
pub(super) struct Slot(usize);

impl<'a> Twins<'a> {
    pub fn new() -> Self {
        Self(vec![None; 1 << HASH_BITS])
    }

    pub fn slot(node: &Node, graph: &Subgraph) -> Slot {
        let mut hash = 0u64;
        let mut add = |number: usize| hash = (hash.rotate_left(5) ^ number as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        node.origin.kind.bytes().take(8).for_each(|byte| add(byte.into()));
        for input in node.present_inputs().map(|id| &graph[id]) {
            input.shape.iter().flat_map(|shape| shape.iter()).for_each(|&size| add(size));
            // Reading a short bias would map its neighbours in the file too.
            let may_be_list = !input.dtype.is_float() && input.quantization.is_none();
            let list = input.constant.as_deref().filter(|bytes| bytes.len() <= LONGEST_LIST && may_be_list);
            list.unwrap_or_default().iter().step_by(size_of::<i32>()).for_each(|&byte| add(byte.into()));
        }
        Slot((hash >> (u64::BITS - HASH_BITS)) as usize)
    }

    /// The output of a twin of `node`, if it has one.
    pub fn find(&self, slot: Slot, node: &Node, graph: &Subgraph) -> Option<ValueId> {
        let twin = self.0[slot.0]?;
        let (&[output], &[twins_output]) = (&node.outputs[..], &twin.outputs[..]) else { return None };
        let is_folded = graph[twins_output].constant.is_some();
        let same_input = |(own, other): (&Option<ValueId>, &Option<ValueId>)| match own.zip(*other) {
            Some((own, other)) => own == other || same_operand(&graph[own], &graph[other], is_folded),
            None => own == other,
        };
        let same_inputs =
            node.inputs.len() == twin.inputs.len() && node.inputs.iter().zip(&twin.inputs).all(same_input);
        let is_twin = same_inputs && same_type(&graph[output], &graph[twins_output]) && same_operator(node, twin);
        (is_twin && graph[twins_output].shape.is_some()).then_some(twins_output)
    }

    pub fn keep(&mut self, slot: Slot, node: &'a Node) {
        self.0[slot.0] = Some(node);
    }
}

fn same_type(a: &Value, b: &Value) -> bool {
    a.dtype == b.dtype && a.quantization == b.quantization
}

/// A rule reads only lists of integers, but a fold reads every value.
fn same_operand(a: &Value, b: &Value, is_folded: bool) -> bool {
    let same_values = match (&a.constant, &b.constant) {
        (Some(own), Some(other)) if is_folded || !a.dtype.is_float() && own.len() <= LONGEST_LIST => {
            own[..] == other[..]
        }
        (own, other) => own.is_some() == other.is_some(),
    };
    same_type(a, b) && a.shape == b.shape && same_values
}

/// Only for the operators that layers are mostly made of.
fn same_operator(a: &Node, b: &Node) -> bool {
    fn are<T: Any + PartialEq>(a: &dyn Any, b: &dyn Any) -> bool {
        a.downcast_ref::<T>().is_some_and(|a| b.downcast_ref() == Some(a))
    }
    type Test = fn(&dyn Any, &dyn Any) -> bool;
    const TESTS: &[Test] = &[
        are::<Binary>,
        are::<Reshape>,
        are::<Reduce>,
        are::<FullyConnected>,
        are::<Gather>,
        are::<Unary>,
        are::<Transpose>,
        are::<MatMul>,
        are::<Measure>,
        are::<Pack>,
        are::<Concat>,
        are::<Slice>,
        are::<StridedSlice>,
    ];
    TESTS.iter().any(|test| test(&*a.op, &*b.op))
}

#[cfg(test)]
mod tests {
    use crate::graph::{Origin, Setup, Subgraph, Value};
    use crate::kernels::Isa;
    use crate::ops::binary::{Binary, BinaryFunction};
    use crate::ops::movement::{Concat, Measure, Reshape};
    use crate::optimize::fold::infer_shapes;
    use crate::tensor::{DType, Tensor};

    #[test]
    fn nodes_that_differ_in_a_value_or_an_attribute_keep_their_own_results() {
        let origin = Origin::new("", "");
        let mut graph = Subgraph::default();
        let input = graph.add_value(Value::new("", DType::F32));
        graph.inputs.push(input);
        let shape = graph.add_node(Measure::Shape, &[input], Value::new("", DType::I32), &origin);
        let mut results = Vec::new();
        // The hash takes in only a number's lowest byte.
        for (function, sizes) in
            [(BinaryFunction::Mul, [2, 512]), (BinaryFunction::Add, [2, 512]), (BinaryFunction::Add, [258, 256])]
        {
            let list = graph.add_value(Value::from_tensor("", Tensor::from_slice([2], &sizes).unwrap()));
            for _twin in 0..2 {
                results.push(graph.add_node(
                    Binary::new(function),
                    &[shape, list],
                    Value::new("", DType::I32),
                    &origin,
                ));
            }
        }
        let lists = [[256, -1], [512, -1]]
            .map(|sizes| graph.add_value(Value::from_tensor("", Tensor::from_slice([2], &sizes).unwrap())));
        let reshaped = lists.map(|list| graph.add_node(Reshape, &[input, list], Value::new("", DType::F32), &origin));
        let joined =
            [0, 1].map(|axis| graph.add_node(Concat { axis }, &[input, input], Value::new("", DType::F32), &origin));

        let (inferred, _) = infer_shapes(&graph, &[[4, 256].into()], &Setup::standalone(Isa::best())).unwrap();
        let values = Vec::from_iter(results.iter().map(|&id| inferred[id].tensor().unwrap().values::<i32>().to_vec()));
        assert_eq!(values, [[8, 131_072], [8, 131_072], [6, 768], [6, 768], [262, 512], [262, 512]]);
        let shapes = [reshaped, joined].concat().into_iter().map(|id| inferred[id].shape.clone().unwrap().to_vec());
        assert_eq!(Vec::from_iter(shapes), [[256, 4], [512, 2], [8, 256], [4, 512]]);
    }
}
