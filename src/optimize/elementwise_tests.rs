//! Holds the passes that fuse elementwise nodes to the graphs that they start from.

use std::collections::HashMap;
use std::sync::Arc;

use super::Specializer;
use crate::graph::{Operator, Origin, Setup, Subgraph, Value, ValueId};
use crate::kernels::{Clamp, Isa};
use crate::ops::binary::Binary;
use crate::ops::binary::BinaryFunction::{self, *};
use crate::ops::cast::Cast;
use crate::ops::movement::Reshape;
use crate::ops::quantize::{Dequantize, Quantize};
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::ops::testing::{
    assert_close, output, quantized, quantized_output, random_floats, random_ints, run_with, setups, tensor,
};
use crate::ops::unary::Unary;
use crate::ops::unary::UnaryFunction::{self, Erf, Exp, Rsqrt, Sigmoid, Sqrt, Square, Tanh};
use crate::tensor::{DType, Tensor};

struct Builder {
    graph: Subgraph,
    inputs: Vec<Tensor>,
    rng: fastrand::Rng,
}

impl Builder {
    fn new() -> Self {
        Self { graph: Subgraph::default(), inputs: Vec::new(), rng: fastrand::Rng::with_seed(1) }
    }

    fn feed(&mut self, tensor: Tensor) -> ValueId {
        let id = self.graph.add_value(Value { constant: None, shape: None, ..Value::from_tensor("", tensor.clone()) });
        self.graph.inputs.push(id);
        self.inputs.push(tensor);
        id
    }

    fn input(&mut self, shape: &[usize]) -> ValueId {
        let values: Vec<f32> =
            random_floats(&mut self.rng, shape).values::<f32>().iter().map(|x| x * 4.0 + 1.0).collect();
        self.feed(tensor(shape, &values))
    }

    fn constant(&mut self, tensor: Tensor) -> ValueId {
        self.graph.add_value(Value::from_tensor("", tensor))
    }

    fn weights(&mut self, shape: &[usize]) -> ValueId {
        let weights = random_floats(&mut self.rng, shape);
        self.constant(weights)
    }

    fn node(&mut self, op: impl Operator, inputs: &[ValueId], declared: Value) -> ValueId {
        self.graph.add_node(op, inputs, declared, &Origin::new("", ""))
    }

    fn unary(&mut self, function: UnaryFunction, x: ValueId) -> ValueId {
        self.node(Unary(function), &[x], output(DType::F32))
    }

    fn binary(&mut self, function: BinaryFunction, a: ValueId, b: ValueId) -> ValueId {
        self.node(Binary::new(function), &[a, b], output(DType::F32))
    }

    fn with(&mut self, function: BinaryFunction, a: ValueId, b: f32) -> ValueId {
        let b = self.constant(tensor(&[], &[b]));
        self.binary(function, a, b)
    }

    fn reduce(&mut self, function: ReduceFunction, x: ValueId, axis: i32, keep_dims: bool) -> ValueId {
        let axis = self.constant(tensor(&[1], &[axis]));
        self.node(Reduce { function, keep_dims }, &[x, axis], output(DType::F32))
    }

    fn reshape(&mut self, x: ValueId, shape: &[i32]) -> ValueId {
        let shape = self.constant(tensor(&[shape.len()], shape));
        self.node(Reshape, &[x, shape], output(DType::F32))
    }

    fn run(&self, graph: &Subgraph, setup: &Setup) -> Vec<Tensor> {
        let mut known: HashMap<ValueId, Tensor> = graph.inputs.iter().copied().zip(self.inputs.clone()).collect();
        for node in &graph.nodes {
            let inputs: Vec<Tensor> =
                node.present_inputs().map(|id| graph[id].tensor().unwrap_or_else(|| known[&id].clone())).collect();
            let results = run_with(setup, &*node.op, &inputs, 0, &[graph[node.outputs[0]].clone()]).unwrap();
            known.extend(node.outputs.iter().copied().zip(results));
        }
        graph.outputs.iter().map(|id| known[id].clone()).collect()
    }

    /// Checks that fusing keeps the outputs, and names the nodes that are left.
    #[track_caller]
    fn fused(&mut self, outputs: &[ValueId]) -> Vec<String> {
        self.graph.outputs = outputs.to_vec();
        let shapes: Vec<_> = self.inputs.iter().map(|input| input.ty.shape.clone()).collect();
        let mut specializer = Specializer::new(Arc::new(self.graph.clone()));
        let fused = specializer.specialize(&shapes, &Setup::standalone(Isa::best())).unwrap().graph;
        for setup in setups() {
            for (actual, expected) in self.run(&fused, &setup).iter().zip(self.run(&self.graph, &setup)) {
                assert_eq!(actual.ty, expected.ty);
                match actual.ty.dtype {
                    DType::F32 => assert_close(actual.values(), expected.values(), 1e-5),
                    _ => assert_eq!(actual.bytes[..], expected.bytes[..]),
                }
            }
        }
        let name =
            |node: &crate::graph::Node| node.op_as::<Unary>().map_or(node.op.name().into(), |op| format!("{:?}", op.0));
        fused.nodes.iter().map(name).collect()
    }
}

/// The form of `tf.nn.moments` and `tf.nn.batch_normalization`, with the statistics seen as `statistics`.
fn moments_norm(b: &mut Builder, x: ValueId, axis: i32, statistics: &[i32], columns: &[usize]) -> ValueId {
    let mean = b.reduce(ReduceFunction::Mean, x, axis, false);
    let mean = b.reshape(mean, statistics);
    let squares = b.binary(SquaredDifference, x, mean);
    let variance = b.reduce(ReduceFunction::Mean, squares, axis, false);
    let padded = b.with(Add, variance, 1e-3);
    let root = b.unary(Rsqrt, padded);
    let root = b.reshape(root, statistics);
    let scales = b.weights(columns);
    let offsets = b.weights(columns);
    let factor = b.binary(Mul, root, scales);
    let scaled = b.binary(Mul, x, factor);
    let shift = b.binary(Mul, mean, factor);
    let shift = b.binary(Sub, offsets, shift);
    b.binary(Add, scaled, shift)
}

#[test]
fn layer_norms_fuse_in_each_form() {
    for len in [5, 80, 600] {
        let b = &mut Builder::new();
        let x = b.input(&[11, len]);
        let y = moments_norm(b, x, -1, &[11, 1], &[len]);
        assert_eq!(b.fused(&[y]), ["LayerNorm"]);

        let sum = b.reduce(ReduceFunction::Sum, x, 1, true);
        let mean = b.with(Div, sum, len as f32);
        let centered = b.binary(Sub, x, mean);
        let squares = b.with(Pow, centered, 2.0);
        let sum = b.reduce(ReduceFunction::Sum, squares, 1, true);
        let variance = b.with(Mul, sum, 1.0 / len as f32);
        let padded = b.with(Add, variance, 1e-5);
        let deviation = b.unary(Sqrt, padded);
        let y = b.binary(Div, centered, deviation);
        assert_eq!(b.fused(&[y]), ["LayerNorm"]);

        let squares = b.unary(Square, x);
        let mean = b.reduce(ReduceFunction::Mean, squares, 1, true);
        let padded = b.with(Add, mean, 1e-6);
        let root = b.unary(Rsqrt, padded);
        let scales = b.weights(&[1, len]);
        let normal = b.binary(Mul, x, root);
        let y = b.binary(Mul, normal, scales);
        assert_eq!(b.fused(&[y]), ["LayerNorm"]);
        assert!(b.fused(&[y, mean]).contains(&"Reduce".into()));
    }
}

#[test]
fn what_only_looks_like_a_layer_norm_stays() {
    // Along the first axis; with the rows' statistics laid along the columns; with a scale for each row.
    for (axis, statistics, columns) in [(0, [1, 6], [1, 6]), (1, [1, 6], [1, 6]), (1, [6, 1], [6, 1])] {
        let b = &mut Builder::new();
        let x = b.input(&[6, 6]);
        let y = moments_norm(b, x, axis, &statistics, &columns);
        assert!(!b.fused(&[y]).contains(&"LayerNorm".into()));
    }
}

#[test]
fn activations_fuse_only_with_the_right_constants() {
    let b = &mut Builder::new();
    let x = b.input(&[3, 50]);
    let gate = b.unary(Sigmoid, x);
    let y = b.binary(Mul, gate, x);
    assert_eq!(b.fused(&[y]), ["Swish"]);

    let gelu = |b: &mut Builder, curve| {
        let half = b.with(Mul, x, 0.5);
        let gate = b.with(Add, curve, 1.0);
        let y = b.binary(Mul, half, gate);
        b.fused(&[y])
    };
    for (divisor, expected) in [(std::f32::consts::SQRT_2, "Gelu"), (1.41, "Chain")] {
        let scaled = b.with(Div, x, divisor);
        let curve = b.unary(Erf, scaled);
        assert_eq!(gelu(b, curve), [expected]);
    }
    let cube = b.with(Pow, x, 3.0);
    let cube = b.with(Mul, cube, 0.044_715);
    let sum = b.binary(Add, x, cube);
    let scaled = b.with(Mul, sum, 0.797_884_6);
    let curve = b.unary(Tanh, scaled);
    assert_eq!(gelu(b, curve), ["GeluTanh"]);

    for (shift, expected) in [(3.0, ["HardSigmoid(0.16666667)", "HardSwish"]), (2.0, ["Chain"; 2])] {
        let shifted = b.with(Add, x, shift);
        let floored = b.with(Max, shifted, 0.0);
        let bounded = b.with(Min, floored, 6.0);
        let gate = b.with(Div, bounded, 6.0);
        let y = b.binary(Mul, x, gate);
        assert_eq!([b.fused(&[gate]), b.fused(&[y])].concat(), expected);
    }
}

#[test]
fn functions_of_one_byte_become_a_table() {
    let b = &mut Builder::new();
    let pixels = random_ints::<u8>(&mut b.rng, &[300, 3]);
    let x = b.feed(pixels);
    let declared = |scale| quantized_output(DType::I8, scale, -9);
    let floats = b.node(Cast, &[x], output(DType::F32));
    let roots = b.unary(Sqrt, floats);
    let stored = b.node(Quantize, &[roots], declared(0.12));
    let gate = b.node(Unary(Sigmoid), &[stored], declared(0.01));
    let product = b.node(Binary::new(Mul), &[stored, gate], declared(0.13));
    for (offsets, expected) in [([7i8; 3], &["Lookup"][..]), ([7, 7, 8], &["Lookup", "Binary"])] {
        let offsets = b.constant(quantized(tensor(&[3], &offsets), 0.5, 0));
        let y = b.node(Binary::new(Sub), &[product, offsets], declared(0.1));
        assert_eq!(b.fused(&[y]), expected);
    }
}

#[test]
fn chains_keep_broadcasts_encodings_and_shared_results() {
    let b = &mut Builder::new();
    let bytes = quantized(random_ints::<i8>(&mut b.rng, &[700, 5]), 0.02, 3);
    let bytes = b.feed(bytes);
    let rows = b.input(&[700, 1]);
    let columns = b.weights(&[5]);
    let x = b.node(Dequantize, &[bytes], output(DType::F32));
    let left = b.binary(Mul, x, rows);
    let right = b.binary(Sub, columns, x);
    let sum = b.node(Binary { function: Add, clamp: Clamp::RELU }, &[left, right], output(DType::F32));
    let stored = b.node(Quantize, &[sum], quantized_output(DType::U8, 0.05, 0));
    assert_eq!(b.fused(&[stored]), ["Chain"]);
    assert_eq!(b.fused(&[stored, x]), ["Dequantize", "Chain"]);

    // More live results than a chain has registers.
    let terms: Vec<ValueId> = (1..=7).map(|step| b.with(Mul, rows, step as f32 / 8.0)).collect();
    let sum = terms.into_iter().rev().reduce(|sum, term| b.binary(Sub, term, sum)).unwrap();
    let y = b.unary(Exp, sum);
    assert!(b.fused(&[y]).len() < 8);
}
