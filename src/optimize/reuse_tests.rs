//! The passes' result for one shape serves for others, and is then what they would have come to.

use std::sync::Arc;

use fastrand::Rng;

use super::findings::list_of;
use super::{Specialized, Specializer};
use crate::graph::{Operand, Operator, Origin, Setup, Subgraph, Value, ValueId, evaluate};
use crate::kernels::{Clamp, Isa};
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::cast::Cast;
use crate::ops::conv::Conv;
use crate::ops::fully_connected::FullyConnected;
use crate::ops::matmul::MatMul;
use crate::ops::movement::{Measure, Pad, Reshape, Slice, Transpose};
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::ops::softmax::Softmax;
use crate::ops::testing::{assert_close, random_floats, tensor};
use crate::ops::unary::{Unary, UnaryFunction};
use crate::ops::window::{Padding, Stepping};
use crate::tensor::{DType, Shape, Tensor};

/// The outputs of a graph, with each node run by itself.
pub(super) fn results(graph: &Subgraph, inputs: &[Tensor]) -> Vec<Tensor> {
    let mut tensors: Vec<Option<Tensor>> = graph.values.iter().map(Value::tensor).collect();
    graph.inputs.iter().zip(inputs).for_each(|(id, input)| tensors[id.0] = Some(input.clone()));
    for node in &graph.nodes {
        let known = |id: &Option<ValueId>| id.map(|id| tensors[id.0].clone().unwrap());
        let inputs: Vec<Option<Tensor>> = node.inputs.iter().map(known).collect();
        let operands: Vec<_> = inputs.iter().map(|input| input.as_ref().map(operand)).collect();
        let declared: Vec<&Value> = node.outputs.iter().map(|&id| &graph[id]).collect();
        let outputs = evaluate(&*node.op, &operands, &declared, &Setup::standalone(Isa::best())).unwrap();
        for (&id, tensor) in node.outputs.iter().zip(outputs) {
            assert!(graph[id].shape.iter().all(|shape| *shape == tensor.ty.shape), "{:?}", node.op);
            tensors[id.0] = Some(tensor);
        }
    }
    graph.outputs.iter().map(|id| tensors[id.0].clone().unwrap()).collect()
}

fn operand(tensor: &Tensor) -> Operand<'_> {
    Operand { ty: tensor.ty.clone(), constant: Some(&tensor.bytes), current: None }
}

/// Specialises for random inputs of these shapes, and checks the result against the graph as it was.
#[track_caller]
pub(super) fn checked(specializer: &mut Specializer, shapes: &[Shape], random: &mut Rng) -> Option<Specialized> {
    let specialized = specializer.specialize(shapes, &Setup::standalone(Isa::best())).ok()?;
    let inputs: Vec<Tensor> = shapes.iter().map(|shape| random_floats(random, shape)).collect();
    for (actual, expected) in
        results(&specialized.graph, &inputs).iter().zip(results(specializer.simplified(), &inputs))
    {
        assert_eq!(actual.ty, expected.ty);
        assert_close(actual.values(), expected.values(), 2e-4);
    }
    Some(specialized)
}

struct Builder {
    graph: Subgraph,
    random: Rng,
}

impl Builder {
    fn new() -> Self {
        Self { graph: Subgraph::default(), random: Rng::with_seed(1) }
    }

    fn input(&mut self) -> ValueId {
        let id = self.graph.add_value(Value::new("", DType::F32));
        self.graph.inputs.push(id);
        id
    }

    fn typed(&mut self, op: impl Operator, inputs: &[ValueId], dtype: DType) -> ValueId {
        self.graph.add_node(op, inputs, Value::new("", dtype), &Origin::new("", ""))
    }

    fn node(&mut self, op: impl Operator, inputs: &[ValueId]) -> ValueId {
        self.typed(op, inputs, DType::F32)
    }

    fn list(&mut self, values: &[i64]) -> ValueId {
        self.graph.add_value(list_of(values).unwrap())
    }

    fn listed(&mut self, op: impl Operator, input: ValueId, values: &[i64]) -> ValueId {
        let list = self.list(values);
        self.node(op, &[input, list])
    }

    fn weighted(&mut self, op: impl Operator, input: ValueId, shape: &[usize]) -> ValueId {
        let weights = self.graph.add_value(Value::from_tensor("", random_floats(&mut self.random, shape)));
        self.node(op, &[input, weights])
    }

    fn binary(&mut self, function: BinaryFunction, a: ValueId, b: ValueId) -> ValueId {
        self.node(Binary::new(function), &[a, b])
    }

    fn row_mean(&mut self, x: ValueId) -> ValueId {
        self.listed(Reduce { function: ReduceFunction::Mean, keep_dims: true }, x, &[-1])
    }

    fn rms_norm(&mut self, x: ValueId) -> ValueId {
        let squares = self.node(Unary(UnaryFunction::Square), &[x]);
        let mean = self.row_mean(squares);
        let epsilon = self.graph.add_value(Value::from_tensor("", tensor(&[], &[1e-3f32])));
        let padded = self.binary(BinaryFunction::Add, mean, epsilon);
        let root = self.node(Unary(UnaryFunction::Rsqrt), &[padded]);
        self.binary(BinaryFunction::Mul, x, root)
    }

    /// The size of one dimension, as a float.
    fn size(&mut self, x: ValueId, axis: i64) -> ValueId {
        let shape = self.typed(Measure::Shape, &[x], DType::I32);
        let [start, one] = [axis, 1].map(|number| self.list(&[number]));
        let size = self.typed(Slice, &[shape, start, one], DType::I32);
        self.node(Cast, &[size])
    }

    /// For each of `cases`: whether the passes ran, and the kernels. Those must be what the passes alone come to.
    fn specialized(mut self, output: ValueId, cases: &[&[&[usize]]]) -> Vec<(bool, Vec<&'static str>)> {
        self.graph.outputs = vec![output];
        let graph = Arc::new(self.graph);
        let mut specializer = Specializer::new(graph.clone());
        let kernels = |specialized: &Specialized| -> Vec<_> {
            specialized.graph.nodes.iter().map(|node| node.op.name()).filter(|name| *name != "Identity").collect()
        };
        let outcome = |shapes: &&[&[usize]]| {
            let shapes: Vec<Shape> = shapes.iter().map(|&shape| shape.into()).collect();
            let reused = checked(&mut specializer, &shapes, &mut self.random).unwrap();
            let fresh = checked(&mut Specializer::new(graph.clone()), &shapes, &mut self.random).unwrap();
            assert_eq!(kernels(&reused), kernels(&fresh), "{shapes:?}");
            (reused.is_fresh, kernels(&reused))
        };
        cases.iter().map(outcome).collect()
    }
}

fn freshness(outcomes: &[(bool, Vec<&str>)]) -> Vec<bool> {
    outcomes.iter().map(|(is_fresh, _)| *is_fresh).collect()
}

#[test]
fn a_transformer_is_fused_once_for_every_length() {
    let mut b = Builder::new();
    let x = b.input();
    let mask = b.input();
    let normal = b.rms_norm(x);
    let [queries, keys, values] = [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]].map(|order| {
        let projected = b.weighted(FullyConnected::new(Clamp::NONE), normal, &[12, 12]);
        let heads = b.listed(Reshape, projected, &[1, -1, 2, 6]);
        b.listed(Transpose, heads, &order)
    });
    let scores = b.node(MatMul::new(false, false), &[queries, keys]);
    let width = b.size(queries, 3);
    let scores = b.binary(BinaryFunction::Div, scores, width);
    let scores = b.binary(BinaryFunction::Add, scores, mask);
    let weights = b.node(Softmax { beta: 1.0, log: false }, &[scores]);
    let blend = b.node(MatMul::new(false, false), &[weights, values]);
    let blend = b.listed(Transpose, blend, &[0, 2, 1, 3]);
    let shape = b.typed(Measure::Shape, &[x], DType::I32);
    let blend = b.node(Reshape, &[blend, shape]);
    let projected = b.weighted(FullyConnected::new(Clamp::NONE), blend, &[12, 12]);
    let y = b.binary(BinaryFunction::Add, projected, x);

    let shapes = [9, 20, 3, 1, 7, 1].map(|len| ([1, len, 12], [1, 1, 1, len]));
    let cases = shapes.each_ref().map(|(x, mask)| [&x[..], mask]);
    let outcomes = b.specialized(y, &cases.each_ref().map(|case| &case[..]));
    assert_eq!(freshness(&outcomes), [true, false, false, true, false, false]);
    let layer = "FullyConnected";
    assert_eq!(outcomes[1].1, ["LayerNorm", layer, layer, layer, "Attention", layer]);
}

#[test]
fn a_network_with_channels_first_is_turned_once_for_every_size() {
    const SAME: [Stepping; 2] = [Stepping { padding: Padding::Same, ..Stepping::UNIT }; 2];
    let mut b = Builder::new();
    let mut x = b.input();
    for (conv, weights) in
        [(Conv::depthwise(SAME, Clamp::NONE), [1, 3, 3, 4]), (Conv::new(SAME, Clamp::NONE), [4, 1, 1, 4])]
    {
        let last = b.listed(Transpose, x, &[0, 2, 3, 1]);
        let last = b.weighted(conv, last, &weights);
        let first = b.listed(Transpose, last, &[0, 3, 1, 2]);
        x = b.node(Unary(UnaryFunction::Tanh), &[first]);
    }
    let x = b.listed(Pad, x, &[0, 0, 0, 0, 1, 0, 0, 2]);
    let y = b.row_mean(x);
    let outcomes = b.specialized(y, &[&[&[2, 4, 5, 6]], &[&[3, 4, 9, 7]], &[&[2, 4, 3, 11]]]);
    assert_eq!(freshness(&outcomes), [true, false, false]);
    assert!(outcomes[2].1.contains(&"ConvBlock"), "{outcomes:?}");
}

#[test]
fn a_fusion_is_not_reused_where_its_shapes_no_longer_hold() {
    // A residual that becomes a broadcast.
    let mut b = Builder::new();
    let [x, skip] = [(); 2].map(|()| b.input());
    let projected = b.weighted(FullyConnected::new(Clamp::NONE), x, &[4, 4]);
    let y = b.binary(BinaryFunction::Add, projected, skip);
    let outcomes = b.specialized(y, &[&[&[3, 4], &[3, 4]], &[&[3, 4], &[1, 4]], &[&[5, 4], &[5, 4]]]);
    assert_eq!(outcomes.iter().map(|(_, kernels)| kernels.len()).collect::<Vec<_>>(), [1, 2, 1]);

    // A norm whose rows change their length.
    let mut b = Builder::new();
    let x = b.input();
    let y = b.rms_norm(x);
    assert_eq!(freshness(&b.specialized(y, &[&[&[3, 4]], &[&[3, 5]], &[&[6, 4]]])), [true, true, false]);

    // Scores that are scaled by the length.
    let mut b = Builder::new();
    let x = b.input();
    let scores = b.node(MatMul::new(false, true), &[x, x]);
    let len = b.size(x, 0);
    let scores = b.binary(BinaryFunction::Div, scores, len);
    let weights = b.node(Softmax { beta: 1.0, log: false }, &[scores]);
    let y = b.node(MatMul::new(false, false), &[weights, x]);
    let outcomes = b.specialized(y, &[&[&[3, 4]], &[&[5, 4]], &[&[3, 6]]]);
    assert_eq!(outcomes, [(true, vec!["Attention"]), (true, vec!["Attention"]), (false, vec!["Attention"])]);
}

#[test]
fn a_near_miss_has_its_reason() {
    let mut b = Builder::new();
    let x = b.input();
    let projected = b.weighted(FullyConnected::new(Clamp::NONE), x, &[4, 4]);
    let y = b.node(Unary(UnaryFunction::Tanh), &[projected]);
    b.graph.outputs = vec![y, projected];
    let specialized = checked(&mut Specializer::new(Arc::new(b.graph)), &[[3, 4].into()], &mut b.random).unwrap();
    assert_eq!(*specialized.not_fused, [None, Some("something else reads the result of the layer before it")]);
}
