//! Makes one layer of the nodes that quantise floats, multiply them by constant bytes, and scale the sums back.

use std::sync::Arc;

use super::{Rewriter, replace};
use crate::graph::{Node, Subgraph, Value, ValueId};
use crate::kernels::Clamp;
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::cast::Cast;
use crate::ops::fully_connected::{FullyConnected, WeightOrder};
use crate::ops::onnx::QuantizeToFit;
use crate::tensor::{DType, Quantization, try_collect, try_filled};

pub(super) fn fuse_dynamic_range(graph: &mut Subgraph) {
    Rewriter::run(graph, &mut |rewriter, node| _ = fuse(rewriter, node));
}

/// Starts from the last node: `float(bytes * weights - zero point * sums of weights) * (scale * scales of weights)`.
fn fuse(rewriter: &mut Rewriter<'_>, node: &mut Node) -> Option<()> {
    let [sums, scales] = sides(node, BinaryFunction::Mul)?;
    let centered = rewriter.producer(rewriter.made_by::<Cast>(sums)?.input(0)?)?;
    let [products, correction] = sides(centered, BinaryFunction::Sub)?;
    let layer = rewriter.made_by::<FullyConnected>(products)?;
    let correction = rewriter.producer(correction)?;
    // One node of the file became these three, so the correction is that for the zero point.
    [layer, correction].iter().all(|other| Arc::ptr_eq(&other.origin, &centered.origin)).then_some(())?;
    let quantizer = rewriter.made_by::<QuantizeToFit>(layer.input(0)?)?;
    let [bytes, scale, zero_point] = quantizer.outputs[..] else { return None };
    let offset = rewriter.made_by::<Cast>(correction.input(0)?)?.input(0)?;
    let [own_scale, weight_scales] = sides(rewriter.producer(scales)?, BinaryFunction::Mul)?;
    ([layer.input(0)?, own_scale, offset] == [bytes, scale, zero_point]).then_some(())?;

    let floats = quantizer.input(0)?;
    let weights = with_scales(&rewriter.graph[layer.input(1)?], &rewriter.graph[weight_scales])?;
    let weights = rewriter.add_value(weights);
    let op =
        FullyConnected { weights: WeightOrder::Transposed, has_one_scale: true, ..FullyConnected::new(Clamp::NONE) };
    replace(node, Arc::new(op), &[floats, weights]);
    Some(())
}

fn sides(node: &Node, function: BinaryFunction) -> Option<[ValueId; 2]> {
    (*node.op_as::<Binary>()? == Binary::new(function)).then_some(())?;
    Some([node.input(0)?, node.input(1)?])
}

/// A constant matrix of signed bytes, with a constant scale for all of it or for each column.
fn with_scales(weights: &Value, scales: &Value) -> Option<Value> {
    let matrix = weights.tensor().filter(|matrix| matrix.ty.dtype == DType::I8)?;
    let [_, columns] = matrix.ty.shape.fixed().ok()?;
    let scales = scales.tensor().filter(|scales| scales.ty.dtype == DType::F32 && scales.ty.shape.rank() <= 1)?;
    let scales = try_collect(scales.values::<f32>().iter().copied()).ok()?;
    let fit = [1, columns.max(1)].contains(&scales.len()) && scales.iter().all(|scale| scale.is_finite());
    let zero_points = try_filled(scales.len(), 0).ok().filter(|_| fit)?;
    let quantization = Quantization { scales, zero_points, axis: 1, block_size: 0 };
    Some(Value { quantization: Some(Arc::new(quantization)), ..Value::from_tensor("", matrix) })
}
