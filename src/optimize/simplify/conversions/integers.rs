//! Runs a float operator on integers, where its inputs are dequantised and its result is quantised.
//!
//! Dequantising moves down past the nodes that only move elements, and quantising moves up past them, until the two
//! stand on either side of the operator.

use std::any::Any;
use std::sync::Arc;

use super::{Rewriter, replace};
use crate::graph::{Node, Subgraph, Value, ValueId};
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::cast::Cast;
use crate::ops::conv::{Conv, TransposeConv, inputs};
use crate::ops::fully_connected::{FullyConnected, WeightOrder};
use crate::ops::matmul::MatMul;
use crate::ops::movement::{
    Concat, ExpandDims, Gather, Identity, Measure, Reshape, SplitV, Squeeze, StridedSlice, Transpose,
};
use crate::ops::onnx::Interpolate;
use crate::ops::pool::{PoolFunction, Pooling};
use crate::ops::quantize::{Dequantize, Quantize};
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::ops::unary::{Unary, UnaryFunction};
use crate::tensor::{DType, Quantization, Tensor, try_collect};

/// How many nodes a quantisation moves up past.
const MOST_STEPS: usize = 8;

pub(super) fn compute_on_integers(graph: &mut Subgraph) {
    Rewriter::run(graph, &mut |rewriter, node| {
        let op = &*node.op as &dyn Any;
        match () {
            () if op.is::<Quantize>() => quantize_earlier(rewriter, node),
            () if op.is::<Measure>() => measure_integers(rewriter, node),
            () => skip_relabelling(rewriter, node).or_else(|| dequantize_later(rewriter, node)),
        };
    });
}

/// The bytes that a value is dequantised from.
fn stored(rewriter: &Rewriter<'_>, id: ValueId) -> Option<ValueId> {
    let source = rewriter.made_by::<Dequantize>(id)?.input(0)?;
    let value = &rewriter.graph[source];
    (matches!(value.dtype, DType::I8 | DType::U8) && value.quantization.as_ref()?.block_size == 0).then_some(source)
}

/// [`stored`], if they have one scale.
fn stored_uniformly(rewriter: &Rewriter<'_>, id: ValueId) -> Option<ValueId> {
    stored(rewriter, id)
        .filter(|&source| rewriter.graph[source].quantization.as_ref().is_some_and(|own| own.uniform().is_some()))
}

fn are_stored_alike(a: &Value, b: &Value) -> bool {
    a.dtype == b.dtype && a.quantization == b.quantization
}

/// Bytes lose their scale between two nodes of the file, and are usually given the same one again.
fn skip_relabelling(rewriter: &mut Rewriter<'_>, node: &mut Node) -> Option<()> {
    node.op_as::<Identity>()?;
    let output = &rewriter.graph[node.outputs[0]];
    let earlier = |&id: &ValueId| rewriter.made_by::<Identity>(id)?.input(0);
    let mut sources = std::iter::successors(node.input(0), earlier).take(MOST_STEPS);
    let source = sources.find(|&source| are_stored_alike(&rewriter.graph[source], output))?;
    rewriter.skip(node, source);
    Some(())
}

fn measure_integers(rewriter: &Rewriter<'_>, node: &mut Node) -> Option<()> {
    node.inputs[0] = Some(stored(rewriter, node.input(0)?)?);
    Some(())
}

/// Whether each element of the outputs is one of the first input's, whatever their scale.
fn only_moves(node: &Node) -> bool {
    let op = &*node.op as &dyn Any;
    let reshapes = op.is::<Reshape>() || op.is::<ExpandDims>() || op.is::<Squeeze>() || op.is::<Transpose>();
    let picks = op.is::<Gather>() || op.is::<StridedSlice>() || op.is::<SplitV>();
    let takes_maxima = node.op_as::<Pooling>().is_some_and(|pool| pool.function == PoolFunction::Max);
    reshapes || picks || takes_maxima || node.op_as::<Interpolate>().is_some_and(Interpolate::only_moves)
}

fn dequantize_later(rewriter: &mut Rewriter<'_>, node: &mut Node) -> Option<()> {
    let source = stored(rewriter, node.input(0).filter(|_| only_moves(node))?)?;
    let mut quantization = rewriter.graph[source].quantization.clone()?;
    if quantization.uniform().is_none() {
        let axis = moved_axis(rewriter, node, quantization.axis)?;
        quantization = Arc::new(Quantization { axis, ..Quantization::clone(&quantization) });
    }
    let value = Value { quantization: Some(quantization), ..Value::new("", rewriter.graph[source].dtype) };
    let mut moving = node.clone();
    moving.inputs[0] = Some(source);
    moving.outputs = node.outputs.iter().map(|_| rewriter.add_value(value.clone())).collect();
    let moved = moving.outputs.clone();
    rewriter.push(moving);
    for (&bytes, output) in moved[1..].iter().zip(node.outputs.split_off(1)) {
        rewriter.emit(Arc::new(Dequantize), &[bytes], output);
    }
    replace(node, Arc::new(Dequantize), &moved[..1]);
    Some(())
}

/// Where a node puts an axis of its input.
fn moved_axis(rewriter: &Rewriter<'_>, node: &Node, axis: usize) -> Option<usize> {
    let setting = rewriter.ints(node.input(1)?)?;
    match setting[..] {
        [added @ 0..=i64::MAX] if node.op_as::<ExpandDims>().is_some() => {
            Some(axis + usize::from(added <= axis as i64))
        }
        _ => node.op_as::<Transpose>().and(setting.iter().position(|&from| from == axis as i64)),
    }
}

fn quantize_earlier(rewriter: &mut Rewriter<'_>, node: &mut Node) -> Option<()> {
    let output = node.outputs[0];
    let mut floats = node.input(0)?;
    let mut steps: Vec<Node> = Vec::new();
    let mut bytes = loop {
        if let Some(source) = stored(rewriter, floats) {
            // A change of scale stays as it is, and becomes a table.
            break are_stored_alike(&rewriter.graph[source], &rewriter.graph[output]).then_some(source)?;
        }
        let is_ours = rewriter.facts[floats.0].readers == 1 && steps.len() < MOST_STEPS;
        let producer = rewriter.producer(floats).filter(|producer| is_ours && producer.outputs.len() == 1)?.clone();
        let clamps = matches!(producer.op_as(), Some(Unary(UnaryFunction::Clamp(_))));
        if !(clamps || only_moves(&producer)) {
            break on_integers(rewriter, producer, output)?;
        }
        floats = producer.input(0)?;
        steps.push(producer);
    };
    for mut step in steps.into_iter().rev() {
        step.inputs[0] = Some(bytes);
        bytes = rewriter.add_like(output);
        rewriter.push(Node { outputs: vec![bytes], ..step });
    }
    rewriter.skip(node, bytes);
    Some(())
}

/// Adds a copy of a float node that reads bytes, and writes bytes that are stored like `like`.
fn on_integers(rewriter: &mut Rewriter<'_>, mut node: Node, like: ValueId) -> Option<ValueId> {
    use BinaryFunction::{Add, Mul, Sub};
    let op = &*node.op as &dyn Any;
    let channel_axis = channel_axis(&node);
    let is_arithmetic = node.op_as::<Binary>().is_some_and(|binary| matches!(binary.function, Add | Sub | Mul));
    let averages = node.op_as::<Pooling>().is_some_and(|pool| pool.function == PoolFunction::Average);
    let data_count = match node.op_as::<Reduce>() {
        Some(Reduce { function: ReduceFunction::Mean, .. }) => 1,
        _ if channel_axis.is_some() || averages => 1,
        _ if is_arithmetic || op.is::<Concat>() || op.is::<MatMul>() => node.inputs.len(),
        _ => return None,
    };
    for input in &mut node.inputs[..data_count] {
        let source = stored_uniformly(rewriter, (*input)?)?;
        let [own, wanted] = [source, like].map(|id| &rewriter.graph[id]);
        // A pool cannot change the scale.
        let fits = if averages { are_stored_alike(own, wanted) } else { own.dtype == wanted.dtype };
        *input = Some(fits.then_some(source)?);
    }
    rewriter.origin = node.origin.clone();
    if let Some(axis) = channel_axis {
        use_stored_weights(rewriter, &mut node, axis)?;
    }
    let bytes = rewriter.add_like(like);
    rewriter.push(Node { outputs: vec![bytes], ..node });
    Some(bytes)
}

/// The axis of a layer's weights that has its channels.
fn channel_axis(node: &Node) -> Option<usize> {
    let of_convolution = node.op_as::<Conv>().map(|conv| if conv.is_depthwise { 3 } else { 0 });
    let of_matrix = node.op_as::<FullyConnected>().map(|layer| usize::from(layer.weights == WeightOrder::Transposed));
    of_convolution.or(of_matrix).or(node.op_as::<TransposeConv>().map(|_| 0))
}

/// Gives a layer whose input is bytes already its weights as bytes, and its bias in steps of their products.
fn use_stored_weights(rewriter: &mut Rewriter<'_>, layer: &mut Node, channel_axis: usize) -> Option<()> {
    let weights = stored(rewriter, layer.input(inputs::WEIGHTS)?)?;
    let quantization = rewriter.graph[weights].quantization.clone()?;
    (quantization.uniform().is_some() || quantization.axis == channel_axis).then_some(())?;
    layer.inputs[inputs::WEIGHTS] = Some(weights);
    let Some(bias) = layer.input(inputs::BIAS) else { return Some(()) };
    let (input_scale, _) = rewriter.graph[layer.input(inputs::DATA)?].quantization.as_ref()?.uniform()?;
    let steps = try_collect(quantization.scales.iter().map(|scale| input_scale * scale)).ok()?;
    let steps = rewriter.add_value(Value::from_tensor("", Tensor::from_slice([steps.len()], &steps).ok()?));
    let counts = rewriter.apply(Arc::new(Binary::new(BinaryFunction::Div)), &[bias, steps]);
    let whole = rewriter.apply(Arc::new(Unary(UnaryFunction::Round)), &[counts]);
    let integers = rewriter.add_value(Value::new("", DType::I32));
    layer.inputs[inputs::BIAS] = Some(rewriter.emit(Arc::new(Cast), &[whole], integers));
    Some(())
}
