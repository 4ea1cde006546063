//! Convolutions, matrix products, pools and normalisation.

use std::sync::Arc;

use super::Row;
use crate::error::{Result, bail, ensure, err};
use crate::graph::{Operator, ValueId};
use crate::import::builder::{AddNodes, Unranked};
use crate::import::graphdef::node::{Imported, NodeReader};
use crate::kernels::Clamp;
use crate::ops::binary::BinaryFunction;
use crate::ops::conv::{Conv, TransposeConv, TransposedSize};
use crate::ops::conv3d::{Conv3d, TransposeConv3d};
use crate::ops::einsum::Einsum;
use crate::ops::matmul::MatMul;
use crate::ops::movement::{Concat, DepthToSpace, Gather, Measure, Pack, Reshape, SpaceToDepth, Squeeze};
use crate::ops::normalize::LocalResponseNorm;
use crate::ops::pool::{PoolFunction, Pooling};
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::ops::tensorflow::{ArgMaxPool, Dilation, Patches};
use crate::ops::unary::UnaryFunction;
use crate::ops::window::{Padding, Stepping};
use crate::tensor::DType;

/// The numbers of spatial axes of a signal, an image and a volume.
const SIGNAL: usize = 1;
const IMAGE: usize = 2;
const VOLUME: usize = 3;

/// What a fused batch norm adds to the variance, unless it says otherwise.
const DEFAULT_EPSILON: f32 = 1e-4;

pub(super) const ROWS: &[Row] = &[
    ("AvgPool", |node| pool::<IMAGE>(node, PoolFunction::Average)),
    ("AvgPool3D", |node| pool::<VOLUME>(node, PoolFunction::Average)),
    ("BatchMatMul", batch_product),
    ("BatchMatMulV2", batch_product),
    ("BatchMatMulV3", batch_product),
    ("BatchNormWithGlobalNormalization", |node| {
        let [input, mean, variance, offset, scale] = node.first()?;
        let scale = if node.def.flag("scale_after_normalization") { scale } else { node.number(1.0, input)? };
        Ok(vec![normalize(node, input, [scale, offset, mean, variance], node.def.float_or("variance_epsilon", 0.0))?])
    }),
    ("BiasAdd", bias_add),
    ("BiasAddV1", bias_add),
    ("Conv1D", convolve_1d),
    ("Conv2D", convolve),
    ("Conv2DBackpropInput", convolve_transposed),
    ("Conv3D", |node| {
        channels_last(
            node,
            VOLUME,
            Conv3d { stepping: stepping(node, "dilations")?, clamp: Clamp::NONE },
            &[node.input(1)?],
        )
    }),
    ("Conv3DBackpropInputV2", |node| {
        ensure!(!is_channels_first(node), Unsupported, "it must have its channels last");
        let [_shape, _weights, volume] = node.first()?;
        node.direct_like(TransposeConv3d { stepping: stepping(node, "dilations")?, clamp: Clamp::NONE }, volume)
    }),
    ("DepthToSpace", |node| channels_last(node, IMAGE, DepthToSpace { block: node.def.size("block_size")? }, &[])),
    ("DepthwiseConv2d", convolve_depthwise),
    ("DepthwiseConv2dNative", convolve_depthwise),
    ("Dilation2D", |node| node.direct(Dilation { stepping: stepping(node, "rates")? })),
    ("Einsum", |node| {
        node.direct(Einsum { equation: String::from_utf8_lossy(node.def.text("equation")).into_owned() })
    }),
    ("ExtractImagePatches", |node| {
        node.direct(Patches { window: spatial(node, "ksizes")?, stepping: stepping(node, "rates")? })
    }),
    ("FusedBatchNorm", batch_norm),
    ("FusedBatchNormV2", batch_norm),
    ("FusedBatchNormV3", batch_norm),
    ("FusedDepthwiseConv2dNative", convolve_depthwise),
    ("LRN", |node| {
        node.direct(LocalResponseNorm {
            radius: node.def.size("depth_radius").unwrap_or(5),
            bias: node.def.float_or("bias", 1.0),
            alpha: node.def.float_or("alpha", 1.0),
            beta: node.def.float_or("beta", 0.5),
        })
    }),
    ("MatMul", product),
    ("MaxPool", |node| pool::<IMAGE>(node, PoolFunction::Max)),
    ("MaxPool3D", |node| pool::<VOLUME>(node, PoolFunction::Max)),
    ("MaxPoolWithArgmax", |node| {
        let in_batch = node.def.flag("include_batch_in_index");
        let op = ArgMaxPool { window: spatial(node, "ksize")?, stepping: stepping(node, "dilations")?, in_batch };
        let [maxima, places] = node.emit_each(op, node.inputs, [DType::F32, DType::I64]);
        Ok(vec![maxima, node.cast(places, node.def.dtype_or("Targmax", DType::I64))])
    }),
    ("SpaceToDepth", |node| channels_last(node, IMAGE, SpaceToDepth { block: node.def.size("block_size")? }, &[])),
    ("_FusedConv2D", convolve),
    ("_FusedDepthwiseConv2dNative", convolve_depthwise),
    ("_FusedMatMul", product),
];

fn is_channels_first(node: &NodeReader<'_>) -> bool {
    node.def.text("data_format").starts_with(b"NC")
}

/// `image`, which has `axes` spatial dimensions, with its channels last, as the kernels take it.
fn enter_layout(node: &mut NodeReader<'_>, image: ValueId, axes: usize) -> Result<ValueId> {
    ensure!(!node.def.text("data_format").contains(&b'_'), Unsupported, "its vectorised data format is not supported");
    if !is_channels_first(node) {
        return Ok(image);
    }
    let batch = 0;
    let channels = 1;
    let spatial = (1..=axes as i32).map(|axis| channels + axis);
    node.transpose(image, &[batch].into_iter().chain(spatial).chain([channels]).collect::<Vec<_>>())
}

/// The inverse of [`enter_layout`], which ends a row.
fn leave_layout(node: &mut NodeReader<'_>, image: ValueId, axes: usize) -> Imported {
    if !is_channels_first(node) {
        return Ok(vec![image]);
    }
    let batch = 0;
    let channels = axes as i32 + 1;
    let order: Vec<i32> = [batch, channels].into_iter().chain(1..channels).collect();
    Ok(vec![node.transpose(image, &order)?])
}

/// Applies `op` to the first input and `others`, and then whatever is fused with it.
fn channels_last(node: &mut NodeReader<'_>, axes: usize, op: impl Operator, others: &[ValueId]) -> Imported {
    let image = enter_layout(node, node.input(0)?, axes)?;
    let result = node.apply(op, &[&[image], others].concat());
    let result = fused(node, result)?;
    leave_layout(node, result, axes)
}

/// What an attribute's list holds for each axis of a tensor, the batch and the channels included.
struct PerAxis {
    entries: usize,
    /// The entry that has no effect.
    neutral: i64,
}

const SIZES: PerAxis = PerAxis { entries: 1, neutral: 1 };
/// The padding before an axis, then after it.
const MARGINS: PerAxis = PerAxis { entries: 2, neutral: 0 };

/// The entries for the spatial axes. Those for the batch and the channels must be neutral.
fn spatial_entries(node: &NodeReader<'_>, name: &str, axes: usize, each: PerAxis) -> Result<Vec<usize>> {
    let list = &node.def.list(name).ints;
    if list.is_empty() {
        return Ok(vec![each.neutral as usize; axes * each.entries]);
    }
    let invalid = || err!(InvalidModel, "the attribute '{name}' is {list:?}");
    let rank = axes + 2;
    if list.len() != rank * each.entries {
        return Err(invalid());
    }
    let leading_axes = if is_channels_first(node) { 2 } else { 1 };
    let (before, rest) = list.split_at(leading_axes * each.entries);
    let (spatial, after) = rest.split_at(axes * each.entries);
    let is_only_spatial = before.iter().chain(after).all(|&entry| entry == each.neutral);
    ensure!(is_only_spatial, Unsupported, "its '{name}' reach across images or channels");
    spatial.iter().map(|&entry| usize::try_from(entry).map_err(|_| invalid())).collect()
}

fn spatial<const AXES: usize>(node: &NodeReader<'_>, name: &str) -> Result<[usize; AXES]> {
    let entries = spatial_entries(node, name, AXES, SIZES)?;
    Ok(std::array::from_fn(|axis| entries[axis]))
}

fn stepping<const AXES: usize>(node: &NodeReader<'_>, dilations_name: &str) -> Result<[Stepping; AXES]> {
    let strides = spatial::<AXES>(node, "strides")?;
    let dilations = spatial::<AXES>(node, dilations_name)?;
    let margins = spatial_entries(node, "explicit_paddings", AXES, MARGINS)?;
    let (margins, _) = margins.as_chunks();
    let is_same = is_padded_same(node)?;
    Ok(std::array::from_fn(|axis| {
        let [before, after] = margins[axis];
        let padding = if is_same { Padding::Same } else { Padding::Explicit { before, after } };
        Stepping { stride: strides[axis], dilation: dilations[axis], padding }
    }))
}

fn is_padded_same(node: &NodeReader<'_>) -> Result<bool> {
    match &node.def.text("padding").to_ascii_uppercase()[..] {
        b"SAME" => Ok(true),
        b"VALID" | b"EXPLICIT" => Ok(false),
        other => Err(err!(InvalidModel, "the padding '{}' is unknown", other.escape_ascii())),
    }
}

fn convolve(node: &mut NodeReader<'_>) -> Imported {
    /// From `[rows, columns, in, out]`.
    const OUT_FIRST: [i32; 4] = [3, 0, 1, 2];
    let [_image, weights] = node.first()?;
    let weights = node.transpose(weights, &OUT_FIRST)?;
    channels_last(node, IMAGE, Conv::new(stepping(node, "dilations")?, Clamp::NONE), &[weights])
}

fn convolve_depthwise(node: &mut NodeReader<'_>) -> Imported {
    let [_image, weights] = node.first()?;
    // From `[rows, columns, in, multiplier]` to `[1, rows, columns, out]`.
    let sizes = [node.int(1)?, node.size(weights, 0)?, node.size(weights, 1)?, node.int(-1)?];
    let shape = node.apply(Pack { axis: 0 }, &sizes);
    let weights = node.apply(Reshape, &[weights, shape]);
    channels_last(node, IMAGE, Conv::depthwise(stepping(node, "dilations")?, Clamp::NONE), &[weights])
}

/// An operator of TF.js's own.
fn convolve_1d(node: &mut NodeReader<'_>) -> Imported {
    /// From `[taps, in, out]`.
    const OUT_FIRST: [i32; 3] = [2, 0, 1];
    let padding = if node.def.text("pad").eq_ignore_ascii_case(b"same") { Padding::Same } else { Padding::VALID };
    let along =
        Stepping { stride: node.def.size("stride")?, dilation: node.def.size("dilation").unwrap_or(1), padding };
    let [signal, weights] = node.first()?;
    let signal = enter_layout(node, signal, SIGNAL)?;
    let weights = node.transpose(weights, &OUT_FIRST)?;
    // It runs as an image of one row.
    let inputs = [node.expand(signal, 1)?, node.expand(weights, 1)?];
    let result = node.apply(Conv::new([Stepping::UNIT, along], Clamp::NONE), &inputs);
    let result = node.apply(Squeeze { axes: vec![1] }, &[result]);
    leave_layout(node, result, SIGNAL)
}

fn convolve_transposed(node: &mut NodeReader<'_>) -> Imported {
    /// From `[rows, columns, out, in]`.
    const OUT_FIRST: [i32; 4] = [2, 0, 1, 3];
    const CHANNELS_LAST: [i32; 4] = [0, 2, 3, 1];
    let [mut shape, weights, image] = node.first()?;
    let image = enter_layout(node, image, IMAGE)?;
    let weights = node.transpose(weights, &OUT_FIRST)?;
    if is_channels_first(node) {
        let order = node.ints(&CHANNELS_LAST)?;
        shape = node.apply(Gather { axis: 0, batch_dims: 0 }, &[shape, order]);
    }
    let op = TransposeConv::new(stepping(node, "dilations")?, TransposedSize::Given, Clamp::NONE);
    let no_bias = None;
    let result =
        node.push(Arc::new(op), vec![Some(image), Some(weights), no_bias, Some(shape)], &[node.dtype(image)])[0];
    leave_layout(node, result, IMAGE)
}

fn pool<const AXES: usize>(node: &mut NodeReader<'_>, function: PoolFunction) -> Imported {
    let window = spatial::<AXES>(node, "ksize")?.to_vec();
    let stepping = stepping::<AXES>(node, "dilations")?.to_vec();
    channels_last(node, AXES, Pooling { function, window, stepping, clamp: Clamp::NONE }, &[])
}

fn product(node: &mut NodeReader<'_>) -> Imported {
    let result = multiply(node, node.def.flag("transpose_a"), node.def.flag("transpose_b"))?;
    Ok(vec![fused(node, result)?])
}

fn batch_product(node: &mut NodeReader<'_>) -> Imported {
    let adjoint_a = node.def.flag("adj_x");
    let adjoint_b = node.def.flag("adj_y");
    Ok(vec![multiply(node, adjoint_a, adjoint_b)?])
}

fn multiply(node: &mut NodeReader<'_>, transpose_a: bool, transpose_b: bool) -> Result<ValueId> {
    let [left, right] = node.first()?;
    let dtype = node.def.dtype_or("Tout", node.dtype(left));
    if matches!(dtype, DType::F32 | DType::F16 | DType::BF16) {
        let inputs = [left, right].map(|input| node.cast(input, DType::F32));
        let product = node.apply(MatMul::new(transpose_a, transpose_b), &inputs);
        return Ok(node.cast(product, dtype));
    }
    // Floats would round these, and they are too rare for a kernel: sum over the last axis of a broadcast product.
    let mut along_last = |input, is_transposed: bool, new_axis: i32| -> Result<ValueId> {
        let equation = if is_transposed { "...ji->...ij" } else { "...ij->...ij" }.to_owned();
        let input = node.cast(input, dtype);
        let input = node.apply(Einsum { equation }, &[input]);
        node.expand(input, new_axis)
    };
    // `[rows, 1, depth]` and `[1, columns, depth]`.
    let rows = along_last(left, transpose_a, -2)?;
    let columns = along_last(right, !transpose_b, -3)?;
    let inputs = [node.binary(BinaryFunction::Mul, rows, columns), node.ints(&[-1])?];
    Ok(node.apply(Reduce { function: ReduceFunction::Sum, keep_dims: false }, &inputs))
}

/// Spells out the operators that the converter merged into this one. Their operands follow its own two.
fn fused(node: &mut NodeReader<'_>, mut result: ValueId) -> Result<ValueId> {
    let mut operands = node.inputs.iter().copied().skip(2);
    let mut next = || operands.next().ok_or_else(|| err!(InvalidModel, "a fused operator lacks an input"));
    for name in &node.def.list("fused_ops").texts {
        result = match &name.to_ascii_lowercase()[..] {
            b"noop" | b"linear" => result,
            b"biasadd" | b"add" | b"addv2" => node.binary(BinaryFunction::Add, result, next()?),
            b"mul" => node.binary(BinaryFunction::Mul, result, next()?),
            b"prelu" => node.binary(BinaryFunction::Prelu, result, next()?),
            b"fusedbatchnorm" => normalize(
                node,
                result,
                [next()?, next()?, next()?, next()?],
                node.def.float_or("epsilon", DEFAULT_EPSILON),
            )?,
            b"relu" => node.unary(UnaryFunction::Clamp(Clamp::RELU), result),
            b"relu6" => node.unary(UnaryFunction::Clamp(Clamp::RELU6), result),
            b"leakyrelu" => node.unary(UnaryFunction::LeakyRelu(node.def.float_or("leakyrelu_alpha", 0.2)), result),
            b"elu" => node.unary(UnaryFunction::Elu(1.0), result),
            b"sigmoid" => node.unary(UnaryFunction::Sigmoid, result),
            b"tanh" => node.unary(UnaryFunction::Tanh, result),
            b"geluexact" => node.unary(UnaryFunction::Gelu, result),
            b"geluapproximate" => node.unary(UnaryFunction::GeluTanh, result),
            _ => bail!(Unsupported, "the fused operator '{}' is unknown", name.escape_ascii()),
        };
    }
    Ok(result)
}

fn bias_add(node: &mut NodeReader<'_>) -> Imported {
    let [input, mut bias] = node.first()?;
    if is_channels_first(node) {
        // The bias gains a dimension of one for each that follows the channels.
        let rank = node.emit(Measure::Rank, &[input], DType::I32);
        let batch_and_channels = node.ints(&[2])?;
        let trailing = node.binary(BinaryFunction::Sub, rank, batch_and_channels);
        let parts = [node.ints(&[-1])?, super::movement::filled(node, trailing, 1, DType::I32)?[0]];
        let shape = node.apply(Concat { axis: 0 }, &parts);
        bias = node.apply(Reshape, &[bias, shape]);
    }
    Ok(vec![node.binary(BinaryFunction::Add, input, bias)])
}

fn batch_norm(node: &mut NodeReader<'_>) -> Imported {
    let [input, scale, offset, mut mean, mut variance] = node.first()?;
    let axes = if node.def.text("data_format").len() == "NDHWC".len() { VOLUME } else { IMAGE };
    let input = enter_layout(node, input, axes)?;
    if node.def.flag_or("is_training", true) {
        let pixels = node.ints(&(0..=axes as i32).collect::<Vec<_>>())?;
        let average = || Reduce { function: ReduceFunction::Mean, keep_dims: false };
        mean = node.apply(average(), &[input, pixels]);
        let squares = node.binary(BinaryFunction::SquaredDifference, input, mean);
        variance = node.apply(average(), &[squares, pixels]);
    }
    let result =
        normalize(node, input, [scale, offset, mean, variance], node.def.float_or("epsilon", DEFAULT_EPSILON))?;
    leave_layout(node, result, axes)
}

/// One product and one sum, whose operands fold to constants and then into a convolution before them.
fn normalize(node: &mut NodeReader<'_>, input: ValueId, operands: [ValueId; 4], epsilon: f32) -> Result<ValueId> {
    let [scale, offset, mean, variance] = operands.map(|operand| node.cast(operand, node.dtype(input)));
    let spread = node.with_number(BinaryFunction::Add, variance, epsilon)?;
    let spread = node.unary(UnaryFunction::Sqrt, spread);
    let factor = node.binary(BinaryFunction::Div, scale, spread);
    let shift = node.binary(BinaryFunction::Mul, mean, factor);
    let scaled = node.binary(BinaryFunction::Mul, input, factor);
    let shift = node.binary(BinaryFunction::Sub, offset, shift);
    Ok(node.binary(BinaryFunction::Add, scaled, shift))
}
