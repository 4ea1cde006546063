//! Convolutions and matrix products.

use std::sync::Arc;

use crate::error::{Result, ensure};
use crate::graph::{Node, Value};
use crate::import::tflite::node::{NodeReader, Row, SteppingFields, op};
use crate::import::tflite::schema::{batch_matmul, conv_2d, depthwise_conv_2d, fully_connected, transpose_conv};
use crate::kernels::Clamp;
use crate::kernels::conv::convert::Symmetry;
use crate::ops::cast::Cast;
use crate::ops::conv::{Conv, TransposeConv, TransposedSize};
use crate::ops::fully_connected::{FullyConnected, WeightOrder};
use crate::ops::matmul::MatMul;

use crate::tensor::DType;
use crate::trim::FLOAT_LAYERS;

pub(super) const ROWS: &[Row] = &[
    ("BATCH_MATMUL", |node| {
        compute_float16_in_float32(node);
        op(MatMul {
            transpose_a: node.options.flag(batch_matmul::TRANSPOSE_A)?,
            transpose_b: node.options.flag(batch_matmul::TRANSPOSE_B)?,
            symmetry: symmetry(node, batch_matmul::ASYMMETRIC_INPUTS)?,
        })
    }),
    ("CONV_2D", |node| {
        compute_float16_in_float32(node);
        let stepping = node.stepping(&SteppingFields {
            padding: conv_2d::PADDING,
            strides: [conv_2d::STRIDE_H, conv_2d::STRIDE_W],
            dilations: Some([conv_2d::DILATION_H, conv_2d::DILATION_W]),
        })?;
        op(Conv::new(stepping, layer_clamp(node, conv_2d::ACTIVATION)?))
    }),
    ("DEPTHWISE_CONV_2D", |node| {
        compute_float16_in_float32(node);
        let stepping = node.stepping(&SteppingFields {
            padding: depthwise_conv_2d::PADDING,
            strides: [depthwise_conv_2d::STRIDE_H, depthwise_conv_2d::STRIDE_W],
            dilations: Some([depthwise_conv_2d::DILATION_H, depthwise_conv_2d::DILATION_W]),
        })?;
        op(Conv::depthwise(stepping, layer_clamp(node, depthwise_conv_2d::ACTIVATION)?))
    }),
    ("FULLY_CONNECTED", |node| {
        let has_own_scheme = !node.options.bytes_in_place(fully_connected::QUANT_SPEC)?.is_empty();
        ensure!(!has_own_scheme, Unsupported, "it has a quant_spec, such as 4-bit activations: convert without one");
        let is_shuffled = node.options.flag(fully_connected::IS_SHUFFLED)?;
        // The shuffled form has a second output, which is only working memory.
        node.outputs.truncate(1);
        compute_float16_in_float32(node);
        op(FullyConnected {
            #[cfg(feature = "onnx")]
            has_one_scale: false,
            keep_dims: node.options.flag(fully_connected::KEEP_DIMS)?,
            symmetry: symmetry(node, fully_connected::ASYMMETRIC_INPUTS)?,
            weights: if is_shuffled { WeightOrder::Shuffled } else { WeightOrder::Plain },
            ..FullyConnected::new(layer_clamp(node, fully_connected::ACTIVATION)?)
        })
    }),
    ("TRANSPOSE_CONV", |node| {
        let [output_shape, weights, image, bias] = std::array::from_fn(|position| node.input(position));
        node.inputs = vec![image, weights, bias, output_shape];
        let stepping = node.stepping(&SteppingFields {
            padding: transpose_conv::PADDING,
            strides: [transpose_conv::STRIDE_H, transpose_conv::STRIDE_W],
            dilations: None,
        })?;
        op(TransposeConv::new(stepping, TransposedSize::Given, node.clamp(transpose_conv::ACTIVATION)?))
    }),
];

/// The activation of a layer. Serin's layers take a residual as a fourth input, which a file may not supply.
fn layer_clamp(node: &NodeReader<'_>, field: u16) -> Result<Clamp> {
    ensure!(node.inputs.len() <= 3, InvalidModel, "wants at most 3 inputs, got {}", node.inputs.len());
    node.clamp(field)
}

fn symmetry(node: &NodeReader<'_>, field: u16) -> Result<Symmetry> {
    Ok(if node.options.flag(field)? { Symmetry::Asymmetric } else { Symmetry::Symmetric })
}

/// Puts casts around a product whose output is `float16`.
fn compute_float16_in_float32(node: &mut NodeReader<'_>) {
    let [output] = &mut node.outputs[..] else { return };
    if node.graph[*output].dtype != DType::F16 || !FLOAT_LAYERS.is_kept() {
        return;
    }
    for id in node.inputs.iter_mut().flatten() {
        if node.graph[*id].dtype == DType::F16 {
            *id = node.graph.add_node(Cast, &[*id], Value::new("", DType::F32), &node.origin);
        }
    }
    let wide = node.graph.add_value(Value::new("", DType::F32));
    let outputs = vec![std::mem::replace(output, wide)];
    node.followers.push(Node { op: Arc::new(Cast), inputs: vec![Some(wide)], outputs, origin: node.origin.clone() });
}
