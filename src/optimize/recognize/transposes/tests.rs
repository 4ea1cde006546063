use std::borrow::Cow;
use std::sync::Arc;

use fastrand::Rng;

use super::shuffle::inverse;
use super::{cancel_transposes, transposed_bytes};
use crate::graph::{Operator, Origin, Setup, Subgraph, Value, ValueId};
use crate::kernels::Isa;
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::movement::*;
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::ops::softmax::Softmax;
use crate::ops::testing::{assert_close, random_floats};
use crate::ops::unary::{Unary, UnaryFunction};
use crate::optimize::Specializer;
use crate::optimize::findings::{Findings, list_of};
use crate::optimize::fold::infer_shapes;
use crate::optimize::prune::drop_unread_nodes;
use crate::optimize::reuse_tests::{checked, results};
use crate::tensor::{DType, Shape};

/// A graph of one input, and the shape that it is built for.
struct Growing(Subgraph, Shape);

impl Growing {
    fn new(shape: &[usize]) -> (Self, ValueId) {
        let mut graph = Subgraph::default();
        let input = graph.add_value(Value::new("x", DType::F32));
        graph.inputs.push(input);
        (Self(graph, shape.into()), input)
    }

    fn add(&mut self, op: impl Operator, data: &[ValueId], settings: &[&[i64]]) -> ValueId {
        let settings: Vec<ValueId> = settings.iter().map(|list| self.0.add_value(list_of(list).unwrap())).collect();
        self.0.add_node(op, &[data, &settings].concat(), Value::new("", DType::F32), &Origin::new("", ""))
    }

    fn inferred(&self) -> Subgraph {
        let shapes = std::slice::from_ref(&self.1);
        let (graph, nodes) = infer_shapes(&self.0, shapes, &Setup::standalone(Isa::best())).unwrap();
        Subgraph { nodes: nodes.into_iter().map(Cow::into_owned).collect(), ..graph }
    }

    fn shape(&self, id: ValueId) -> Vec<i64> {
        self.inferred()[id].shape.as_ref().unwrap().iter().map(|&size| size as i64).collect()
    }

    /// Stands for a convolution: it needs its own order of dimensions.
    fn fixed(&mut self, x: ValueId) -> ValueId {
        self.add(Softmax { beta: 1.0, log: true }, &[x], &[])
    }

    /// The elements transposed before the pass and after it, which must leave the results as they were.
    fn optimized(&mut self, outputs: &[ValueId], random: &mut Rng) -> [usize; 2] {
        self.0.outputs = outputs.to_vec();
        drop_unread_nodes(&mut self.0);
        let before = self.inferred();
        let mut after = before.clone();
        cancel_transposes(&mut after, &Findings::new(&self.0));
        let input = [random_floats(random, &self.1)];
        for (actual, expected) in results(&after, &input).iter().zip(results(&before, &input)) {
            assert_eq!(actual.ty, expected.ty);
            assert_close(actual.values(), expected.values(), 1e-4);
        }
        [&before, &after].map(|graph| transposed_bytes(graph) as usize / size_of::<f32>())
    }

    /// Checks the results for other sizes, and counts those that the first result of the passes served for.
    fn reuses(self, random: &mut Rng) -> usize {
        let Self(graph, shape) = self;
        let mut specializer = Specializer::new(Arc::new(graph));
        checked(&mut specializer, std::slice::from_ref(&shape), random).unwrap();
        let is_reused = |_: &usize| {
            let other: Shape = shape.iter().map(|&size| size * [1, 1, 2, 3][random.usize(..4)]).collect();
            other != shape && checked(&mut specializer, &[other], random).is_some_and(|result| !result.is_fresh)
        };
        (0..4).filter(is_reused).count()
    }
}

#[test]
fn a_network_with_channels_first_keeps_only_its_first_transpose() {
    let mut random = Rng::with_seed(1);
    let (mut graph, mut x) = Growing::new(&[2, 3, 4, 5]);
    let scales = graph.0.add_value(Value::from_tensor("", random_floats(&mut random, &[3, 1, 1])));
    for _ in 0..3 {
        let last = graph.add(Transpose, &[x], &[&[0, 2, 3, 1]]);
        let last = graph.fixed(last);
        let first = graph.add(Transpose, &[last], &[&[0, 3, 1, 2]]);
        let scaled = graph.add(Binary::new(BinaryFunction::Mul), &[first, scales], &[]);
        let sum = graph.add(Binary::new(BinaryFunction::Add), &[scaled, x], &[]);
        x = graph.add(Pad, &[sum], &[&[0, 0, 0, 0, 1, 0, 0, 2]]);
    }
    let means = graph.add(Reduce { function: ReduceFunction::Mean, keep_dims: false }, &[x], &[&[2, 3]]);
    assert_eq!(graph.optimized(&[means], &mut random)[1], 2 * 3 * 4 * 5);
}

#[test]
fn transposes_cancel_across_reshapes_and_a_gate() {
    let (mut graph, x) = Growing::new(&[2, 5, 6]);
    let first = graph.add(Transpose, &[x], &[&[0, 2, 1]]);
    let [values, gate] = [0, 3].map(|start| graph.add(Slice, &[first], &[&[0, start, 0], &[2, 3, 5]]));
    let gate = graph.add(Unary(UnaryFunction::Sigmoid), &[gate], &[]);
    let gated = graph.add(Binary::new(BinaryFunction::Mul), &[values, gate], &[]);
    let image = graph.add(Reshape, &[gated], &[&[2, 3, 5, 1]]);
    let y = graph.add(Transpose, &[image], &[&[0, 2, 3, 1]]);
    assert_eq!(graph.optimized(&[y], &mut Rng::with_seed(2)), [90, 0]);
}

#[test]
fn random_graphs_keep_their_results_and_transpose_no_more() {
    let mut random = Rng::with_seed(3);
    let mut improved = 0;
    let mut reused = 0;
    for _ in 0..400 {
        let shape: Vec<usize> = (0..random.usize(2..5)).map(|_| [1, 2, 2, 3, 4, 6][random.usize(..6)]).collect();
        let (mut graph, input) = Growing::new(&shape);
        let mut values = vec![input];
        for _ in 0..random.usize(2..12) {
            let x = values[values.len() - 1 - random.usize(..values.len().min(2)) * random.usize(..2)];
            let next = random_node(&mut graph, x, &values, &mut random);
            values.push(next);
        }
        let outputs = [values[values.len() - 1], values[random.usize(..values.len())]];
        let [before, after] = graph.optimized(&outputs[..random.usize(1..3)], &mut random);
        assert!(after <= before, "{after} elements are transposed, and {before} were");
        improved += usize::from(after < before);
        reused += graph.reuses(&mut random);
    }
    assert!(improved > 100 && reused > 200, "{improved} improved, and {reused} reused");
}

fn random_node(graph: &mut Growing, x: ValueId, earlier: &[ValueId], random: &mut Rng) -> ValueId {
    let shape = graph.shape(x);
    let rank = shape.len();
    let axis = random.i64(-(rank as i64)..rank as i64);
    let alike = *earlier.iter().find(|&&other| graph.shape(other) == shape).unwrap();
    let mut list =
        |len: usize, most: &dyn Fn(usize) -> i64| (0..len).map(|at| random.i64(0..most(at))).collect::<Vec<_>>();
    let choice = list(3, &|_| 16);
    let begin = list(rank, &|at| shape[at]);
    let margins = list(2 * rank, &|_| 2);
    let broadcast = list(rank, &|_| 2);
    match choice[0] {
        0 => graph.fixed(x),
        1 => graph.add(Unary(UnaryFunction::Tanh), &[x], &[]),
        2 => graph.add(Binary::new(BinaryFunction::Sub), &[x, alike], &[]),
        3 => {
            let sizes: Vec<usize> = (1..rank).map(|at| (shape[at] * broadcast[at]).max(1) as usize).collect();
            let constant = graph.0.add_value(Value::from_tensor("", random_floats(random, &sizes)));
            graph.add(Binary::new(BinaryFunction::Mul), &[constant, x], &[])
        }
        4 => graph.add(Slice, &[x], &[&begin, &vec![-1; rank]]),
        5 => {
            let op = StridedSlice { begin_mask: choice[1] as u32, end_mask: choice[2] as u32, ..Default::default() };
            let ends: Vec<i64> = begin.iter().map(|begin| begin + 2).collect();
            graph.add(op, &[x], &[&begin, &ends, &broadcast.iter().map(|bit| bit + 1).collect::<Vec<_>>()])
        }
        6 => graph.add(Pad, &[x], &[&margins]),
        7 => graph.add(Concat { axis }, &[x, alike], &[]),
        8 => {
            graph.add(Reduce { function: ReduceFunction::Sum, keep_dims: rank < 3 || choice[1] < 8 }, &[x], &[&[axis]])
        }
        9 => {
            let mut sizes: Vec<i64> = shape.iter().rev().copied().collect();
            sizes[axis.rem_euclid(rank as i64) as usize] = -1;
            graph.add(Reshape, &[x], &[&sizes])
        }
        10 if rank < 5 => graph.add(ExpandDims, &[x], &[&[axis]]),
        _ => {
            // Few distinct orders, so that some cancel.
            let rotation: Vec<usize> = (1..rank).chain([0]).collect();
            let order = if choice[1] < 8 { inverse(&rotation) } else { rotation };
            graph.add(Transpose, &[x], &[&order.iter().map(|&axis| axis as i64).collect::<Vec<_>>()])
        }
    }
}
