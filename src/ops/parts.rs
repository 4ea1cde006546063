//! Which [`Part`]s a model's nodes need, so that a build can be trimmed to them.
//!
//! The answers follow from the operators and the types alone. So they hold for any input shapes, on any CPU, and
//! however the graph is cut.

use super::binary::Binary;
use super::conv::{Conv, inputs};
use super::layer::can_fuse;
use super::matmul::MatMul;
use super::missing::Missing;
use super::movement::Transpose;
use super::quantize::Quantize;
use super::real::is_real;
use super::reduce::Reduce;
use super::softmax::Softmax;
use super::unary::Unary;
use super::variable::ReadVariable;
use crate::graph::{Graph, Node, Subgraph, Value};
use crate::tensor::{DType, Shape};
use crate::trim::{
    FIVE_TAP_WINDOWS, FLOAT_LAYERS, FLOAT_MATH, INTEGER_LAYERS, OTHER_MATH, PRODUCT_FUSIONS, Part, STRIDE_MOVES,
    TRANSPOSE_FUSIONS, VARIABLES,
};

/// The parts that a node of this subgraph may need.
pub(crate) fn parts_for(model: &Graph, subgraph: usize, node: &Node) -> Vec<Part> {
    if node.op_as::<Missing>().is_some() {
        return Vec::new();
    }
    let graph = &model.subgraphs[subgraph];
    let takes = |is_wanted: fn(DType) -> bool| node.present_inputs().any(|id| is_wanted(graph[id].dtype));
    let takes_floats = takes(DType::is_float);

    // This lists no operators, so that it also holds for new ones: whatever has two factors may multiply them.
    let is_factor = |dtype: DType| dtype.is_float() || is_narrow_integer(dtype);
    let may_multiply = node.present_inputs().filter(|&id| is_factor(graph[id].dtype)).count() >= 2;

    let is_elementwise = node.op_as::<Unary>().is_some() || node.op_as::<Binary>().is_some();
    let is_math = is_elementwise || node.op_as::<Softmax>().is_some();
    // A quantiser is merged with the node before it. Other subgraphs may be inlined, and gain such a node.
    let takes_model_input = subgraph == 0 && node.input(0).is_some_and(|id| graph.inputs.contains(&id));
    let may_end_chain = node.op_as::<Quantize>().is_some() && !takes_model_input;

    let needs = [
        (FLOAT_LAYERS, may_multiply && (takes_floats || may_widen(graph, node))),
        (INTEGER_LAYERS, may_multiply && takes(is_narrow_integer)),
        (FIVE_TAP_WINDOWS, may_have_five_taps(graph, node)),
        // A pass may split a float layer, and add up the pieces.
        (FLOAT_MATH, takes_floats && (is_math || may_end_chain || may_multiply)),
        (OTHER_MATH, is_other_math(graph, node)),
        (PRODUCT_FUSIONS, takes_floats && node.op_as::<MatMul>().is_some()),
        (TRANSPOSE_FUSIONS, node.op_as::<Transpose>().is_some()),
        (STRIDE_MOVES, may_be_strided_and_pointwise(graph, node)),
        (VARIABLES, node.op_as::<ReadVariable>().is_some()),
    ];
    needs.into_iter().filter_map(|(part, is_needed)| is_needed.then_some(part)).collect()
}

fn is_narrow_integer(dtype: DType) -> bool {
    matches!(dtype, DType::I2 | DType::I4 | DType::U4 | DType::I8 | DType::U8 | DType::I16)
}

fn is_other_math(graph: &Subgraph, node: &Node) -> bool {
    let Some(input) = node.input(0).map(|id| graph[id].with_shape(Shape::scalar())) else { return false };
    match node.op_as::<Binary>() {
        Some(binary) => !binary.takes_as_reals(&input),
        None => node.op_as::<Reduce>().is_some() && (!is_real(&input) || input.dtype == DType::I16),
    }
}

fn may_have_five_taps(graph: &Subgraph, node: &Node) -> bool {
    if node.op_as::<Conv>().is_none() {
        return false;
    }
    let Some(&[filters, rows, columns, _]) = weights_shape(graph, node) else { return true };
    // A dense layer with one filter may run as a depthwise one, and any layer may be turned on its side.
    filters == 1 && (rows == 5 || columns == 5)
}

fn may_be_strided_and_pointwise(graph: &Subgraph, node: &Node) -> bool {
    let is_strided = node.op_as::<Conv>().is_some_and(|conv| conv.stepping.iter().any(|axis| axis.stride > 1));
    is_strided && matches!(weights_shape(graph, node), None | Some([_, 1, 1, _]))
}

/// `None` unless the weights are a constant, since nothing else has a shape yet.
fn weights_shape<'a>(graph: &'a Subgraph, node: &Node) -> Option<&'a [usize]> {
    Some(graph[node.input(inputs::WEIGHTS)?].shape.as_ref()?)
}

/// Whether a layer on integers may be one that the integer kernels do not take, and that is computed on floats.
fn may_widen(graph: &Subgraph, node: &Node) -> bool {
    let is_irregular = |value: &Value| {
        let zero_points = value.quantization.as_ref().map_or(&[][..], |quantization| &quantization.zero_points);
        value.dtype == DType::I16 || zero_points.windows(2).any(|pair| pair[0] != pair[1])
    };
    let mut operands = node.present_inputs().chain(node.outputs.iter().copied());
    operands.any(|id| is_irregular(&graph[id]))
        || node.op_as().is_some_and(|conv| byte_kernels_take(graph, node, conv) != Some(true))
}

/// `None` if the node is malformed.
fn byte_kernels_take(graph: &Subgraph, node: &Node, conv: &Conv) -> Option<bool> {
    let input = &graph[node.input(inputs::DATA)?];
    let weights = &graph[node.input(inputs::WEIGHTS)?];
    let output = &graph[*node.outputs.first()?];
    let channels = |value: &Value| value.declared.as_ref()?.sizes.last().copied();
    let has_one_group = channels(input).is_some() && channels(input) == channels(weights);
    let groups = if has_one_group { 1 } else { usize::MAX };
    Some(can_fuse(input.dtype, &weights.with_shape(Shape::scalar()), output.dtype, conv.is_depthwise, groups))
}
