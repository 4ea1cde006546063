//! Each fusion must happen, and must not change the result.

use std::sync::Arc;

use fastrand::Rng;

use crate::graph::{Operator, Origin, Setup, Subgraph, Value, ValueId};
use crate::kernels::{Clamp, Isa};
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::conv::Conv;
use crate::ops::fully_connected::FullyConnected;
use crate::ops::matmul::MatMul;
use crate::ops::movement::{BatchToSpace, Concat, Pad, Reshape, Slice, SpaceToBatch, Transpose, ZerosLike};
use crate::ops::resize::{Resize, ResizeMethod};
use crate::ops::softmax::Softmax;
use crate::ops::testing::{assert_close, output, random_floats, run, tensor};
use crate::ops::unary::{Unary, UnaryFunction};
use crate::ops::window::{Padding, Stepping};
use crate::runtime::{Engine, Executor};
use crate::tensor::Tensor;
use crate::threads::Pool;

pub(super) const SAME: [Stepping; 2] = [Stepping { padding: Padding::Same, ..Stepping::UNIT }; 2];

/// Builds a graph, and runs each node by itself as it is added.
pub(super) struct Case {
    pub graph: Subgraph,
    pub tensors: Vec<Tensor>,
    pub random: Rng,
}

impl Case {
    pub fn new() -> Self {
        Self { graph: Subgraph::default(), tensors: Vec::new(), random: Rng::with_seed(1) }
    }

    pub fn input(&mut self, shape: &[usize]) -> ValueId {
        let tensor = random_floats(&mut self.random, shape);
        self.input_of(tensor)
    }

    fn input_of(&mut self, tensor: Tensor) -> ValueId {
        let id = self.graph.add_value(output(tensor.ty.dtype));
        self.tensors.push(tensor);
        self.graph.inputs.push(id);
        id
    }

    pub fn constant(&mut self, tensor: Tensor) -> ValueId {
        self.tensors.push(tensor.clone());
        self.graph.add_value(Value::from_tensor("", tensor))
    }

    pub fn node(&mut self, op: impl Operator, inputs: &[ValueId]) -> ValueId {
        let tensors: Vec<Tensor> = inputs.iter().map(|id| self.tensors[id.0].clone()).collect();
        let dtype = tensors[0].ty.dtype;
        self.tensors.push(run(&op, &tensors, &[output(dtype)]).unwrap().remove(0));
        self.graph.add_node(op, inputs, output(dtype), &Origin::new("test", ""))
    }

    /// A node whose second input is random weights.
    pub fn weighted(&mut self, op: impl Operator, input: ValueId, shape: &[usize]) -> ValueId {
        let weights = random_floats(&mut self.random, shape);
        let weights = self.constant(weights);
        self.node(op, &[input, weights])
    }

    /// A node whose other inputs are integers, each given as its shape and its values.
    pub fn moved(&mut self, op: impl Operator, input: ValueId, lists: &[(&[usize], &[i32])]) -> ValueId {
        let lists = lists.iter().map(|(shape, values)| self.constant(tensor(shape, values)));
        let inputs: Vec<ValueId> = std::iter::once(input).chain(lists).collect();
        self.node(op, &inputs)
    }

    pub fn arranged(&mut self, op: impl Operator, input: ValueId, list: &[i32]) -> ValueId {
        self.moved(op, input, &[(&[list.len()], list)])
    }

    #[track_caller]
    fn assert_runs_as(mut self, result: ValueId, kernels: &[&str]) {
        self.graph.outputs = vec![result];
        for &isa in Isa::supported() {
            let setup = Setup { pool: Pool::new(2), ..Setup::standalone(isa) };
            let mut graph = self.graph.clone();
            super::simplify(&mut graph, &[], &setup);
            let mut executor = Executor::new(Arc::new(graph)).unwrap();
            executor.slots_mut().extend(self.graph.inputs.iter().map(|id| self.tensors[id.0].clone()));
            let mut profile = Vec::new();
            Engine::new(setup).invoke(&mut executor, Some(&mut profile)).unwrap();
            assert_eq!(profile.iter().map(|node| node.kernel).collect::<Vec<_>>(), kernels);
            let actual = executor.output(0).unwrap();
            let expected = &self.tensors[result.0];
            assert_eq!(actual.ty.shape, expected.ty.shape);
            assert_close(actual.values(), expected.values(), 2e-4);
        }
    }
}

#[test]
fn an_inverted_residual_with_batch_norms_is_one_block() {
    let mut case = Case::new();
    let x = case.input(&[2, 15, 17, 8]);
    let y = case.weighted(Conv::new(SAME, Clamp::NONE), x, &[40, 1, 1, 8]);
    let y = case.weighted(Binary::new(BinaryFunction::Mul), y, &[40]);
    let y = case.weighted(Binary::new(BinaryFunction::Add), y, &[1, 1, 40]);
    let y = case.node(Unary(UnaryFunction::Swish), &[y]);
    let y = case.moved(Pad, y, &[(&[4, 2], &[0, 0, 2, 0, 1, 1, 0, 0])]);
    let y = case.weighted(Conv::depthwise([Stepping::UNIT; 2], Clamp::NONE), y, &[1, 3, 3, 40]);
    let y = case.weighted(Binary::new(BinaryFunction::Mul), y, &[40]);
    let y = case.node(Unary(UnaryFunction::HardSwish), &[y]);
    let y = case.weighted(Conv::new(SAME, Clamp::NONE), y, &[24, 1, 1, 40]);
    let skip = case.moved(Pad, x, &[(&[4, 2], &[0, 0, 0, 0, 0, 0, 0, 16])]);
    let y = case.node(Binary::new(BinaryFunction::Add), &[skip, y]);
    let y = case.weighted(Binary::new(BinaryFunction::Prelu), y, &[1, 1, 24]);
    case.assert_runs_as(y, &["ConvBlock"]);
}

#[test]
fn a_result_that_is_read_twice_is_not_fused_away() {
    let mut case = Case::new();
    let x = case.input(&[1, 5, 5, 8]);
    let y = case.weighted(Conv::new(SAME, Clamp::NONE), x, &[8, 1, 1, 8]);
    let z = case.weighted(Conv::depthwise(SAME, Clamp::NONE), y, &[1, 3, 3, 8]);
    let z = case.weighted(Conv::new(SAME, Clamp::NONE), z, &[8, 3, 3, 8]);
    let z = case.node(Binary::new(BinaryFunction::Add), &[y, z]);
    case.assert_runs_as(z, &["Conv", "DepthwiseConv", "Conv"]);
}

#[test]
fn space_to_batch_around_a_convolution_is_dilation() {
    let mut case = Case::new();
    let x = case.input(&[1, 7, 8, 3]);
    let y = case.moved(SpaceToBatch, x, &[(&[2], &[2, 2]), (&[2, 2], &[2, 3, 2, 2])]);
    let y = case.weighted(Conv::new([Stepping::UNIT; 2], Clamp::NONE), y, &[5, 3, 3, 3]);
    let y = case.moved(BatchToSpace, y, &[(&[2], &[2, 2]), (&[2, 2], &[0, 1, 0, 0])]);
    case.assert_runs_as(y, &["Conv"]);
}

#[test]
fn masked_attention_on_sliced_heads_is_one_kernel() {
    let mut case = Case::new();
    let joint = case.input(&[2, 29, 3, 4, 6]);
    let mask = case.input(&[2, 1, 1, 29]);
    let [q, k, v] = [(0, [0, 2, 1, 3]), (1, [0, 2, 3, 1]), (2, [0, 2, 1, 3])].map(|(part, order)| {
        let x = case.moved(Slice, joint, &[(&[5], &[0, 0, part, 0, 0]), (&[5], &[2, 29, 1, 4, 6])]);
        let x = case.arranged(Reshape, x, &[2, 29, 4, 6]);
        case.arranged(Transpose, x, &order)
    });
    let scores = case.node(MatMul::new(false, false), &[q, k]);
    let scores = case.weighted(Binary::new(BinaryFunction::Mul), scores, &[]);
    let scores = case.node(Binary::new(BinaryFunction::Add), &[scores, mask]);
    let weights = case.node(Softmax { beta: 1.0, log: false }, &[scores]);
    let y = case.node(MatMul::new(false, false), &[weights, v]);
    let y = case.arranged(Transpose, y, &[0, 2, 1, 3]);
    let y = case.arranged(Reshape, y, &[2, 29, 24]);
    case.assert_runs_as(y, &["Attention"]);
}

#[test]
fn a_broadcast_product_reads_through_transposes() {
    let mut case = Case::new();
    let a = case.input(&[9, 2, 3, 7]);
    let b = case.input(&[20, 3, 7]);
    let a = case.arranged(Transpose, a, &[1, 2, 0, 3]);
    let b = case.arranged(Transpose, b, &[1, 2, 0]);
    let y = case.node(MatMul::new(false, false), &[a, b]);
    case.assert_runs_as(y, &["StridedMatMul"]);
}

#[test]
fn a_layer_adds_a_residual_that_has_a_batch_of_one() {
    let mut case = Case::new();
    let x = case.input(&[1, 5, 8]);
    let rows = case.arranged(Reshape, x, &[5, 8]);
    let y = case.weighted(FullyConnected::new(Clamp::NONE), rows, &[8, 8]);
    let y = case.node(Binary::new(BinaryFunction::Add), &[y, x]);
    case.assert_runs_as(y, &["FullyConnected"]);
}

#[test]
fn a_layer_reads_changing_weights_through_a_transpose() {
    let mut case = Case::new();
    let x = case.input(&[2, 7]);
    let weights = case.input(&[7, 20]);
    let weights = case.arranged(Transpose, weights, &[1, 0]);
    let y = case.node(FullyConnected::new(Clamp::RELU), &[x, weights]);
    case.assert_runs_as(y, &["FullyConnected"]);
}

#[test]
fn a_single_filter_is_a_depthwise_layer_and_a_sum() {
    let mut case = Case::new();
    let x = case.input(&[2, 9, 11, 6]);
    let skip = case.input(&[2, 5, 6, 1]);
    let y = case.weighted(Conv::new(SAME.map(|same| Stepping { stride: 2, ..same }), Clamp::NONE), x, &[1, 3, 2, 6]);
    let y = case.weighted(Binary::new(BinaryFunction::Add), y, &[1]);
    let y = case.node(Binary::new(BinaryFunction::Add), &[y, skip]);
    let y = case.node(Unary(UnaryFunction::Sigmoid), &[y]);
    case.assert_runs_as(y, &["ConvBlock"]);
}

#[test]
fn a_small_image_is_projected_before_it_is_enlarged() {
    for (method, is_first) in [(ResizeMethod::Nearest, true), (ResizeMethod::Bilinear, false)] {
        let mut case = Case::new();
        let x = case.input(&[2, 6, 8, 3]);
        let fine = case.weighted(Conv::new(SAME, Clamp::RELU), x, &[5, 3, 3, 3]);
        let halving = SAME.map(|same| Stepping { stride: 2, ..same });
        let small = case.weighted(Conv::new(halving, Clamp::NONE), x, &[17, 3, 3, 3]);
        let small = case.node(Unary(UnaryFunction::Tanh), &[small]);
        let resize = Resize { method, align_corners: false, half_pixel_centers: true };
        let enlarged = case.arranged(resize, small, &[6, 8]);
        let y = case.node(Concat { axis: -1 }, &if is_first { [enlarged, fine] } else { [fine, enlarged] });
        let y = case.weighted(Conv::new(SAME, Clamp::RELU), y, &[9, 1, 1, 22]);
        let y = case.weighted(Binary::new(BinaryFunction::Add), y, &[9]);
        case.assert_runs_as(y, &["Conv", "Conv", "Conv", "Resize", "Conv", "Binary"]);
    }
}

#[test]
fn a_stride_moves_back_into_the_block_before_it() {
    for window in [3, 2] {
        let mut case = Case::new();
        let x = case.input(&[2, 7, 8, 3]);
        let skip = case.weighted(Conv::new(SAME, Clamp::RELU), x, &[6, 1, 1, 3]);
        let y = case.weighted(Conv::new(SAME, Clamp::RELU), skip, &[4, window, window, 6]);
        let y = case.weighted(Conv::new(SAME, Clamp::NONE), y, &[6, 1, 1, 4]);
        let y = case.node(Binary::new(BinaryFunction::Add), &[skip, y]);
        let y = case.node(Unary(UnaryFunction::Tanh), &[y]);
        let strided = [2, 3].map(|stride| Stepping { stride, ..Stepping::UNIT });
        let [a, b] = [(); 2].map(|()| case.weighted(Conv::new(strided, Clamp::NONE), y, &[5, 1, 1, 6]));
        let y = case.node(Binary::new(BinaryFunction::Mul), &[a, b]);
        case.assert_runs_as(y, &["Conv", "Conv", "Pooling", "Conv", "Conv", "Conv", "Binary"]);
    }
}

#[test]
fn an_item_of_a_list_is_replaced_with_no_slices() {
    for (row, knows_rank) in [(0, true), (2, true), (4, true), (1, false)] {
        let mut case = Case::new();
        let list = case.input(&[5, 2, 3]);
        let item = case.input(&[1, 2, 3]);
        let step = case.input_of(tensor(&[], &[row]));
        let next = case.moved(Binary::new(BinaryFunction::Add), step, &[(&[], &[1])]);
        let [size, begin] = [(step, -1), (next, 0)].map(|(first, rest)| {
            let first = case.arranged(Reshape, first, &[1]);
            case.arranged(Concat { axis: 0 }, first, &[rest; 2])
        });
        let [mut start, all] = [0, -1].map(|int| case.constant(tensor(&[3], &[int; 3])));
        if !knows_rank {
            let like = case.input_of(tensor(&[3], &[7; 3]));
            start = case.node(ZerosLike, &[like]);
        }
        let head = case.node(Slice, &[list, start, size]);
        let tail = case.node(Slice, &[list, begin, all]);
        let y = case.node(Concat { axis: 0 }, &[head, item, tail]);
        case.assert_runs_as(y, &["ReplaceRow"]);
    }
}
