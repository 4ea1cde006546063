//! Norms and softmax. A norm over the last axes is written out, and the optimiser makes one kernel of it.

use super::pooling::spatial_axes;
use super::reductions::along_axis;
use super::{Row, one};
use crate::error::ensure;
use crate::import::builder::Term;
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::ops::compare::Comparison::Equal;
use crate::ops::normalize::LocalResponseNorm;
use crate::ops::reduce::ReduceFunction::{Max, Mean, Sum};
use crate::ops::softmax::Softmax;
use crate::ops::unary::UnaryFunction::{Abs, Exp, Log, Rsqrt, Sqrt, Square};
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("BatchNormalization", batch_norm),
    ("GroupNormalization", group_norm),
    ("InstanceNormalization", |node| {
        let [x, scales, offsets] = node.first()?;
        let x = x.channels_last();
        let normal = Norm::centered(x, spatial_axes(x), node.float("epsilon", EPSILON));
        one((normal.values * scales + offsets).channels_first())
    }),
    ("LRN", local_response_norm),
    ("LayerNormalization", |node| {
        let [x, scales] = node.first()?;
        let Norm { values, mean, factor } = Norm::centered(x, last_axes(node, x), node.float("epsilon", EPSILON));
        Ok(vec![(values * scales).plus(node.optional(2)), mean.cast(DType::F32), factor.cast(DType::F32)])
    }),
    ("LogSoftmax", |node| one(along_axis(node, &|x| softmax(x, true))?)),
    ("LpNormalization", unit_length),
    ("MeanVarianceNormalization", mean_variance_norm),
    ("RMSNormalization", rms_norm),
    // ONNX Runtime's own, which it keeps in the standard's domain.
    ("SimplifiedLayerNormalization", rms_norm),
    ("Softmax", |node| one(along_axis(node, &|x| softmax(x, false))?)),
];

const EPSILON: f32 = 1e-5;

pub(super) struct Norm<'a> {
    pub values: Term<'a>,
    pub mean: Term<'a>,
    /// The reciprocal of the deviation.
    pub factor: Term<'a>,
}

impl<'a> Norm<'a> {
    pub fn centered(x: Term<'a>, axes: Term<'a>, epsilon: f64) -> Self {
        let mean = x.reduce(Mean, axes);
        Self { mean, ..Self::uncentered(x - mean, axes, epsilon) }
    }

    pub fn uncentered(x: Term<'a>, axes: Term<'a>, epsilon: f64) -> Self {
        let factor = (x.unary(Square).reduce(Mean, axes) + epsilon).unary(Rsqrt);
        Self { values: x * factor, mean: x.number(0.0), factor }
    }
}

fn last_axes<'a>(node: &NodeReader<'a>, x: Term<'a>) -> Term<'a> {
    match node.int("axis", -1) {
        -1 => node.sheet.ints(&[-1]),
        first => x.axes_from(first),
    }
}

fn rms_norm<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [x, scales] = node.first()?;
    let Norm { values, factor, .. } = Norm::uncentered(x, last_axes(node, x), node.float("epsilon", EPSILON));
    Ok(vec![values.cast(scales.dtype()) * scales, factor])
}

fn batch_norm<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    ensure!(!node.flag("training_mode") && !node.has_output(1), Unsupported, "Serin does not train");
    node.assume("spatial", 1)?;
    let dtype = node.input(0)?.dtype();
    let [x, scales, offsets, mean, variance] = node.first()?.map(|input| input.cast(dtype));
    let factors = scales / (variance + node.float("epsilon", EPSILON)).unary(Sqrt);
    // With the channels last, the two steps fold into a convolution before them.
    let x = x.channels_last();
    one((x * factors + (offsets - mean * factors)).of_rank(x.rank()).channels_first())
}

fn group_norm<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [x, scales, offsets] = node.first()?;
    let groups = node.count("num_groups", None)?;
    let grouped = x.split_axis(1, groups);
    let normal = Norm::centered(grouped, grouped.axes_from(2), node.float("epsilon", EPSILON)).values;
    // Before opset 21 there is a scale for each group, and from then on one for each channel.
    let scaled = if node.opset < 21 { normal } else { normal.reshape_like(x) };
    one((scaled.channels_last() * scales + offsets).channels_first().reshape_like(x))
}

fn local_response_norm<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let size = node.count("size", None)?;
    ensure!(size % 2 == 1, Unsupported, "Serin lacks this operator with an even size");
    let op = LocalResponseNorm {
        radius: size as usize / 2,
        bias: node.float("bias", 1.0) as f32,
        alpha: (node.float("alpha", 1e-4) / size as f64) as f32,
        beta: node.float("beta", 0.75) as f32,
    };
    let x = node.input(0)?.channels_last();
    one(x.apply(op, &[]).of_rank(x.rank()).channels_first())
}

fn unit_length<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let x = node.input(0)?;
    let axis = node.sheet.int(node.int("axis", -1));
    let length = match node.int("p", 2) {
        1 => x.unary(Abs).reduce(Sum, axis),
        _ => node.assume("p", 2).map(|()| x.unary(Square).reduce(Sum, axis).unary(Sqrt))?,
    };
    one(x / length.is(Equal, 0.0).select(x.number(1.0), length))
}

fn mean_variance_norm<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let x = node.input(0)?;
    let listed = if node.get("axes").is_some() { node.ints("axes")? } else { vec![0, 2, 3] };
    let axes = if listed.is_empty() { x.axes_from(0) } else { node.sheet.ints(&listed) };
    let centered = x - x.reduce(Mean, axes);
    one(centered / (centered.unary(Square).reduce(Mean, axes).unary(Sqrt) + node.float("epsilon", 1e-9)))
}

/// Along the last axis.
pub(super) fn softmax(x: Term<'_>, log: bool) -> Term<'_> {
    if x.dtype() != DType::F64 {
        return x.apply(Softmax { beta: 1.0, log }, &[]).of_rank(x.rank());
    }
    let axis = x.sheet.int(-1);
    let shifted = x - x.reduce(Max, axis);
    let powers = shifted.unary(Exp);
    let sums = powers.reduce(Sum, axis);
    if log { shifted - sums.unary(Log) } else { powers / sums }
}
