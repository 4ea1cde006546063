//! How a layer with integer weights quantises its float input.
//!
//! LiteRT hands such a layer to XNNPACK wherever it can, and XNNPACK gives the input a zero point whatever the file
//! asks for, which takes a transformer's error down by nearly half. The other layers run on LiteRT's own kernels, which
//! follow the file. Each function here says which of the two a kind of layer gets.

use super::DynamicRange;
use crate::graph::Operands;
use crate::kernels::conv::Geometry;
use crate::kernels::conv::convert::Symmetry;
use crate::ops::conv::inputs::{BIAS, WEIGHTS};
use crate::tensor::{DType, TensorType};

/// XNNPACK takes blocks of a multiple of this many weights.
const BLOCK_UNIT: usize = 32;

/// The weights, if they and any bias are constants: XNNPACK packs both ahead.
fn constant_weights<'a>(cx: &'a Operands<'_>) -> Option<&'a TensorType> {
    let has_constant_bias = cx.optional_input(BIAS).is_none() || cx.constant(BIAS).is_some();
    cx.optional_input(WEIGHTS).filter(|_| has_constant_bias && cx.constant(WEIGHTS).is_some())
}

fn has_constant_int8_weights(cx: &Operands<'_>) -> bool {
    constant_weights(cx).is_some_and(|weights| weights.dtype == DType::I8)
}

/// Each row of `depth` values has a scale.
pub(in crate::ops) fn of_fully_connected(cx: &Operands<'_>, depth: usize, asked: Symmetry) -> DynamicRange {
    let symmetry = if has_constant_matrix(cx, depth) { Symmetry::AsymmetricToEven } else { asked };
    DynamicRange { symmetry, row_len: depth }
}

/// Whether XNNPACK takes a fully connected layer's weights.
fn has_constant_matrix(cx: &Operands<'_>, depth: usize) -> bool {
    let Some(TensorType { dtype, shape, quantization: Some(quantization) }) = constant_weights(cx) else {
        return false;
    };
    let is_blockwise = quantization.block_size > 0;
    let is_per_channel = quantization.scales.len() * depth == shape.elements();
    let fills_whole_bytes = (depth * dtype.bits()).is_multiple_of(8);
    match dtype {
        DType::I8 | DType::I4 | DType::I2 if is_blockwise => quantization.block_size.is_multiple_of(BLOCK_UNIT),
        DType::I8 | DType::I4 => fills_whole_bytes,
        DType::I2 => fills_whole_bytes && is_per_channel,
        _ => false,
    }
}

/// Each row of the left matrices, of `depth` values, has a scale.
pub(in crate::ops) fn of_matrix_product(cx: &Operands<'_>, depth: usize, asked: Symmetry) -> DynamicRange {
    let symmetry = if has_constant_int8_weights(cx) { Symmetry::AsymmetricToEven } else { asked };
    DynamicRange { symmetry, row_len: depth }
}

/// Each image has a scale, and the file has no say.
pub(in crate::ops) fn of_convolution(cx: &Operands<'_>, geometry: &Geometry) -> DynamicRange {
    let Geometry { rows, columns, in_channels, groups, .. } = *geometry;
    if has_constant_int8_weights(cx) {
        // XNNPACK runs this as a fully connected layer, so there each pixel has a scale.
        let is_matrix = geometry.is_pointwise() && rows.stride == 1 && columns.stride == 1 && groups == 1;
        let row_len = if is_matrix { in_channels } else { geometry.image_len() };
        return DynamicRange { symmetry: Symmetry::AsymmetricToEven, row_len };
    }
    let quantization = cx.optional_input(WEIGHTS).and_then(|weights| weights.quantization.as_ref());
    let scales = quantization.map_or(&[][..], |quantization| &quantization.scales);
    let has_one_scale = scales.iter().all(|&scale| scale == scales[0]);
    let symmetry = if has_one_scale && groups == 1 { Symmetry::Symmetric } else { Symmetry::Asymmetric };
    DynamicRange { symmetry, row_len: geometry.image_len() }
}

/// Each image has a scale and a zero point.
pub(in crate::ops) fn of_transposed_convolution(cx: &Operands<'_>, geometry: &Geometry) -> DynamicRange {
    let symmetry = if has_constant_int8_weights(cx) { Symmetry::AsymmetricToEven } else { Symmetry::Asymmetric };
    DynamicRange { symmetry, row_len: geometry.image_len() }
}

/// Each image has a scale and a zero point. XNNPACK has no such layer.
pub(in crate::ops) fn of_depthwise_convolution(geometry: &Geometry) -> DynamicRange {
    DynamicRange { symmetry: Symmetry::Asymmetric, row_len: geometry.image_len() }
}
