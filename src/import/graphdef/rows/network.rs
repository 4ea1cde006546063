//! Convolutions, matrix products, pools and normalisation.

use std::sync::Arc;

use super::Row;
use crate::error::{Result, bail, ensure, err};
use crate::graph::{Operator, ValueId};
use crate::import::graphdef::builder::{Builder, Outputs};
use crate::kernels::Clamp;
use crate::ops::binary::BinaryFunction as B;
use crate::ops::conv::{Conv, TransposeConv, TransposedSize};
use crate::ops::conv3d::{Conv3d, TransposeConv3d};
use crate::ops::matmul::MatMul;
use crate::ops::movement::{Concat, DepthToSpace, Gather, Measure, Pack, Reshape, SpaceToDepth, Squeeze};
use crate::ops::normalize::LocalResponseNorm;
use crate::ops::pool::{PoolFunction, Pooling};
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::ops::tensorflow::{ArgMaxPool, Dilation, Einsum};
use crate::ops::unary::UnaryFunction as U;
use crate::ops::window::{Padding, Stepping};
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("AvgPool", |n| pool::<2>(n, PoolFunction::Average)),
    ("AvgPool3D", |n| pool::<3>(n, PoolFunction::Average)),
    ("BatchMatMul", batch_product),
    ("BatchMatMulV2", batch_product),
    ("BatchMatMulV3", batch_product),
    ("BatchNormWithGlobalNormalization", |n| {
        let [input, mean, variance, offset, scale] = n.first()?;
        let scale = if n.def.flag("scale_after_normalization") { scale } else { n.number(1.0, input)? };
        Ok(vec![normalize(n, input, [scale, offset, mean, variance], n.def.float_or("variance_epsilon", 0.0))?])
    }),
    ("BiasAdd", bias_add),
    ("BiasAddV1", bias_add),
    ("Conv1D", convolve_1d),
    ("Conv2D", convolve),
    ("Conv2DBackpropInput", convolve_transposed),
    ("Conv3D", |n| {
        channels_last(n, 3, Conv3d { stepping: stepping(n, "dilations")?, clamp: Clamp::NONE }, &[n.input(1)?])
    }),
    ("Conv3DBackpropInputV2", |n| {
        ensure!(!is_channels_first(n), Unsupported, "it must have its channels last");
        n.like(TransposeConv3d { stepping: stepping(n, "dilations")?, clamp: Clamp::NONE }, 2)
    }),
    ("DepthToSpace", |n| channels_last(n, 2, DepthToSpace { block: n.def.size("block_size")? }, &[])),
    ("DepthwiseConv2d", convolve_depthwise),
    ("DepthwiseConv2dNative", convolve_depthwise),
    ("Dilation2D", |n| n.same(Dilation { stepping: stepping(n, "rates")? })),
    ("Einsum", |n| n.same(Einsum { equation: String::from_utf8_lossy(n.def.text("equation")).into_owned() })),
    ("FusedBatchNorm", batch_norm),
    ("FusedBatchNormV2", batch_norm),
    ("FusedBatchNormV3", batch_norm),
    ("FusedDepthwiseConv2dNative", convolve_depthwise),
    ("LRN", |n| {
        let (bias, alpha, beta) =
            (n.def.float_or("bias", 1.0), n.def.float_or("alpha", 1.0), n.def.float_or("beta", 0.5));
        n.same(LocalResponseNorm { radius: n.def.size("depth_radius").unwrap_or(5), bias, alpha, beta })
    }),
    ("MatMul", product),
    ("MaxPool", |n| pool::<2>(n, PoolFunction::Max)),
    ("MaxPool3D", |n| pool::<3>(n, PoolFunction::Max)),
    ("MaxPoolWithArgmax", |n| {
        let in_batch = n.def.flag("include_batch_in_index");
        let op = ArgMaxPool { window: spatial(n, "ksize")?, stepping: stepping(n, "dilations")?, in_batch };
        let outputs = n.emit_many(op, n.inputs, &[DType::F32, DType::I64]);
        Ok(vec![outputs[0], n.cast(outputs[1], n.def.dtype_or("Targmax", DType::I64))])
    }),
    ("SpaceToDepth", |n| channels_last(n, 2, SpaceToDepth { block: n.def.size("block_size")? }, &[])),
    ("_FusedConv2D", convolve),
    ("_FusedDepthwiseConv2dNative", convolve_depthwise),
    ("_FusedMatMul", product),
];

fn is_channels_first(n: &Builder<'_>) -> bool {
    n.def.text("data_format").starts_with(b"NC")
}

/// `image`, which has `axes` spatial dimensions, in the layout that the kernels take.
fn enter_layout(n: &mut Builder<'_>, image: ValueId, axes: i32) -> Result<ValueId> {
    ensure!(!n.def.text("data_format").contains(&b'_'), Unsupported, "its vectorised data format is not supported");
    let order: Vec<i32> = [0].into_iter().chain(2..2 + axes).chain([1]).collect();
    if is_channels_first(n) { n.transpose(image, &order) } else { Ok(image) }
}

fn leave_layout(n: &mut Builder<'_>, image: ValueId, axes: i32) -> Outputs {
    let order: Vec<i32> = [0, axes + 1].into_iter().chain(1..=axes).collect();
    Ok(vec![if is_channels_first(n) { n.transpose(image, &order)? } else { image }])
}

/// Applies `op` to the first input and `others`, and then whatever is fused with it.
fn channels_last(n: &mut Builder<'_>, axes: i32, op: impl Operator, others: &[ValueId]) -> Outputs {
    let image = enter_layout(n, n.input(0)?, axes)?;
    let result = n.apply(op, &[&[image], others].concat());
    let result = fused(n, result)?;
    leave_layout(n, result, axes)
}

/// The entries for the spatial axes in a list that has `width` for every axis. The others must be `neutral`.
fn spatial_entries(n: &Builder<'_>, name: &str, axes: usize, width: usize, neutral: i64) -> Result<Vec<usize>> {
    let list = &n.def.list(name).ints;
    if list.is_empty() {
        return Ok(vec![neutral as usize; axes * width]);
    }
    ensure!(list.len() == (axes + 2) * width, InvalidModel, "the attribute '{name}' is {list:?}");
    let first = if is_channels_first(n) { 2 * width } else { width };
    let (own, mut others) =
        (&list[first..first + axes * width], list[..first].iter().chain(&list[first + axes * width..]));
    ensure!(others.all(|&entry| entry == neutral), Unsupported, "its '{name}' reach across images or channels");
    own.iter()
        .map(|&entry| usize::try_from(entry).map_err(|_| err!(InvalidModel, "the attribute '{name}' is {list:?}")))
        .collect()
}

fn spatial<const AXES: usize>(n: &Builder<'_>, name: &str) -> Result<[usize; AXES]> {
    let entries = spatial_entries(n, name, AXES, 1, 1)?;
    Ok(std::array::from_fn(|axis| entries[axis]))
}

fn stepping<const AXES: usize>(n: &Builder<'_>, dilations: &str) -> Result<[Stepping; AXES]> {
    let (strides, dilations) = (spatial::<AXES>(n, "strides")?, spatial::<AXES>(n, dilations)?);
    let margins = spatial_entries(n, "explicit_paddings", AXES, 2, 0)?;
    let is_same = is_padded_same(n)?;
    Ok(std::array::from_fn(|axis| {
        let explicit = Padding::Explicit { before: margins[2 * axis], after: margins[2 * axis + 1] };
        Stepping {
            stride: strides[axis],
            dilation: dilations[axis],
            padding: if is_same { Padding::Same } else { explicit },
        }
    }))
}

fn is_padded_same(n: &Builder<'_>) -> Result<bool> {
    match &n.def.text("padding").to_ascii_uppercase()[..] {
        b"SAME" => Ok(true),
        b"VALID" | b"EXPLICIT" => Ok(false),
        other => Err(err!(InvalidModel, "the padding '{}' is unknown", other.escape_ascii())),
    }
}

fn convolve(n: &mut Builder<'_>) -> Outputs {
    let weights = n.transpose(n.input(1)?, &[3, 0, 1, 2])?;
    channels_last(n, 2, Conv::new(stepping(n, "dilations")?, Clamp::NONE), &[weights])
}

fn convolve_depthwise(n: &mut Builder<'_>) -> Outputs {
    let weights = n.input(1)?;
    let sizes = [n.int(1)?, n.size(weights, 0)?, n.size(weights, 1)?, n.int(-1)?];
    let shape = n.apply(Pack { axis: 0 }, &sizes);
    let weights = n.apply(Reshape, &[weights, shape]);
    channels_last(n, 2, Conv::depthwise(stepping(n, "dilations")?, Clamp::NONE), &[weights])
}

/// An operator of TF.js's own.
fn convolve_1d(n: &mut Builder<'_>) -> Outputs {
    let padding = if n.def.text("pad").eq_ignore_ascii_case(b"same") { Padding::Same } else { Padding::VALID };
    let along = Stepping { stride: n.def.size("stride")?, dilation: n.def.size("dilation").unwrap_or(1), padding };
    let (signal, weights) = (enter_layout(n, n.input(0)?, 1)?, n.transpose(n.input(1)?, &[2, 0, 1])?);
    let inputs = [n.expand(signal, 1)?, n.expand(weights, 1)?];
    let result = n.apply(Conv::new([Stepping::UNIT, along], Clamp::NONE), &inputs);
    let result = n.apply(Squeeze { axes: vec![1] }, &[result]);
    leave_layout(n, result, 1)
}

fn convolve_transposed(n: &mut Builder<'_>) -> Outputs {
    let [mut shape, weights, image] = n.first()?;
    let (image, weights) = (enter_layout(n, image, 2)?, n.transpose(weights, &[2, 0, 1, 3])?);
    if is_channels_first(n) {
        let order = n.ints(&[0, 2, 3, 1])?;
        shape = n.apply(Gather { axis: 0, batch_dims: 0 }, &[shape, order]);
    }
    let op = TransposeConv::new(stepping(n, "dilations")?, TransposedSize::Given, Clamp::NONE);
    let result = n.push(Arc::new(op), vec![Some(image), Some(weights), None, Some(shape)], &[n.dtype(image)])[0];
    leave_layout(n, result, 2)
}

fn pool<const AXES: usize>(n: &mut Builder<'_>, function: PoolFunction) -> Outputs {
    let (window, stepping) = (spatial::<AXES>(n, "ksize")?.to_vec(), stepping::<AXES>(n, "dilations")?.to_vec());
    channels_last(n, AXES as i32, Pooling { function, window, stepping, clamp: Clamp::NONE }, &[])
}

fn product(n: &mut Builder<'_>) -> Outputs {
    let result = multiply(n, n.def.flag("transpose_a"), n.def.flag("transpose_b"))?;
    Ok(vec![fused(n, result)?])
}

fn batch_product(n: &mut Builder<'_>) -> Outputs {
    let adjoint_a = n.def.flag("adj_x");
    let adjoint_b = n.def.flag("adj_y");
    let is_complex = matches!(n.dtype(n.input(0)?), DType::Complex64 | DType::Complex128);
    ensure!(!(is_complex && (adjoint_a || adjoint_b)), Unsupported, "the adjoint of a complex matrix is not supported");
    Ok(vec![multiply(n, adjoint_a, adjoint_b)?])
}

fn multiply(n: &mut Builder<'_>, transpose_a: bool, transpose_b: bool) -> Result<ValueId> {
    let [left, right] = n.first()?;
    let dtype = n.def.dtype_or("Tout", n.dtype(left));
    if matches!(dtype, DType::F32 | DType::F16 | DType::BF16) {
        let inputs = [left, right].map(|input| n.cast(input, DType::F32));
        let product = n.apply(MatMul::new(transpose_a, transpose_b), &inputs);
        return Ok(n.cast(product, dtype));
    }
    // Floats would round these, and they are too rare for a kernel: sum over the last axis of a broadcast product.
    let mut along_last = |input, is_transposed: bool, spare: i32| -> Result<ValueId> {
        let equation = if is_transposed { "...ji->...ij" } else { "...ij->...ij" }.to_owned();
        let input = n.cast(input, dtype);
        let input = n.apply(Einsum { equation }, &[input]);
        n.expand(input, spare)
    };
    let (rows, columns) = (along_last(left, transpose_a, -2)?, along_last(right, !transpose_b, -3)?);
    let inputs = [n.binary(B::Mul, rows, columns), n.ints(&[-1])?];
    Ok(n.apply(Reduce { function: ReduceFunction::Sum, keep_dims: false }, &inputs))
}

/// Spells out the operators that the converter merged into this one. Their operands follow its own two.
fn fused(n: &mut Builder<'_>, mut result: ValueId) -> Result<ValueId> {
    let mut operands = n.inputs.iter().copied().skip(2);
    let mut next = || operands.next().ok_or_else(|| err!(InvalidModel, "a fused operator lacks an input"));
    for name in &n.def.list("fused_ops").texts {
        result = match &name.to_ascii_lowercase()[..] {
            b"noop" | b"linear" => result,
            b"biasadd" | b"add" | b"addv2" => n.binary(B::Add, result, next()?),
            b"mul" => n.binary(B::Mul, result, next()?),
            b"prelu" => n.binary(B::Prelu, result, next()?),
            b"fusedbatchnorm" => {
                normalize(n, result, [next()?, next()?, next()?, next()?], n.def.float_or("epsilon", 1e-4))?
            }
            b"relu" => n.unary(U::Clamp(Clamp::RELU), result),
            b"relu6" => n.unary(U::Clamp(Clamp::RELU6), result),
            b"leakyrelu" => n.unary(U::LeakyRelu(n.def.float_or("leakyrelu_alpha", 0.2)), result),
            b"elu" => n.unary(U::Elu(1.0), result),
            b"sigmoid" => n.unary(U::Sigmoid, result),
            b"tanh" => n.unary(U::Tanh, result),
            b"geluexact" => n.unary(U::Gelu, result),
            b"geluapproximate" => n.unary(U::GeluTanh, result),
            _ => bail!(Unsupported, "the fused operator '{}' is unknown", name.escape_ascii()),
        };
    }
    Ok(result)
}

fn bias_add(n: &mut Builder<'_>) -> Outputs {
    let [input, mut bias] = n.first()?;
    if is_channels_first(n) {
        // The bias gains a dimension of one for each that follows the channels.
        let (rank, two) = (n.emit(Measure::Rank, &[input], DType::I32), n.ints(&[2])?);
        let trailing = n.binary(B::Sub, rank, two);
        let parts = [n.ints(&[-1])?, super::movement::filled(n, trailing, 1, DType::I32)?[0]];
        let shape = n.apply(Concat { axis: 0 }, &parts);
        bias = n.apply(Reshape, &[bias, shape]);
    }
    Ok(vec![n.binary(B::Add, input, bias)])
}

fn batch_norm(n: &mut Builder<'_>) -> Outputs {
    let [input, scale, offset, mut mean, mut variance] = n.first()?;
    let axes = if n.def.text("data_format").len() == 5 { 3 } else { 2 };
    let input = enter_layout(n, input, axes)?;
    if n.def.flag_or("is_training", true) {
        let (pixels, average) =
            (n.ints(&(0..=axes).collect::<Vec<_>>())?, || Reduce { function: ReduceFunction::Mean, keep_dims: false });
        mean = n.apply(average(), &[input, pixels]);
        let squares = n.binary(B::SquaredDifference, input, mean);
        variance = n.apply(average(), &[squares, pixels]);
    }
    let result = normalize(n, input, [scale, offset, mean, variance], n.def.float_or("epsilon", 1e-4))?;
    leave_layout(n, result, axes)
}

/// One product and one sum, whose operands fold to constants and then into a convolution before them.
fn normalize(n: &mut Builder<'_>, input: ValueId, operands: [ValueId; 4], epsilon: f32) -> Result<ValueId> {
    let [scale, offset, mean, variance] = operands.map(|operand| n.cast(operand, n.dtype(input)));
    let spread = n.with_number(B::Add, variance, epsilon)?;
    let spread = n.unary(U::Sqrt, spread);
    let factor = n.binary(B::Div, scale, spread);
    let shift = n.binary(B::Mul, mean, factor);
    let (scaled, shift) = (n.binary(B::Mul, input, factor), n.binary(B::Sub, offset, shift));
    Ok(n.binary(B::Add, scaled, shift))
}
