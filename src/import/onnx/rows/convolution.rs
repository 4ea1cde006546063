//! Convolutions. The weights are `[out, in / groups, taps...]`, and for a transposed one `[in, out / groups, taps...]`.

use super::padding::cropped;
use super::window::{AutoPad, Axis, Window};
use super::{Row, one};
use crate::error::{Result, ensure};
use crate::import::builder::{Term, position, sizes};
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::kernels::Clamp;
use crate::ops::conv::{Conv, TransposeConv, TransposedSize};
use crate::ops::conv3d::Conv3d;
use crate::ops::movement::{Dilate, Pad};
use crate::ops::unary::UnaryFunction;
use crate::ops::window::Stepping;
use crate::tensor::{DType, MAX_ELEMENTS};

pub(super) const ROWS: &[Row] = &[
    ("CausalConvWithState", causal),
    ("Conv", |node| one(convolution(node, node.first()?, node.optional(2))?)),
    ("ConvTranspose", transposed),
];

/// A three-dimensional convolution has a node for each group.
const MOST_GROUPS_IN_3D: i64 = 4096;

pub(super) fn convolution<'a>(
    node: &NodeReader<'a>,
    [x, weights]: [Term<'a>; 2],
    bias: Option<Term<'a>>,
) -> Result<Term<'a>> {
    let mut window = Window::read(node, Some(weights))?;
    let mut x = window.enter(x);
    if window.auto_pad == AutoPad::Lower {
        x = window.pad_with_zeros(x, Some(weights));
    }
    Ok(window.leave(convolve(&window, node.count("group", Some(1))?, [x, weights], bias)?))
}

/// On a tensor whose channels are last.
fn convolve<'a>(window: &Window, groups: i64, [x, weights]: [Term<'a>; 2], bias: Option<Term<'a>>) -> Result<Term<'a>> {
    ensure!(x.dtype() == DType::F32, Unsupported, "Serin lacks this operator for {}", x.dtype());
    if let [depth, rows, columns] = window.stepping()[..] {
        return convolve_volume([depth, rows, columns], groups, [x, weights], bias);
    }
    let is_depthwise = groups > 1 && weights.stored_shape().is_some_and(|shape| shape.get(1) == Some(&1));
    Ok(as_image(window, [x, weights], &|stepping, [x, weights]| {
        let op = Conv { is_depthwise, ..Conv::new(stepping, Clamp::NONE) };
        let weights = weights.transpose(if is_depthwise { &[1, 2, 3, 0] } else { &[0, 2, 3, 1] });
        x.apply(op, &Vec::from_iter([weights].into_iter().chain(bias)))
    }))
}

/// Runs a window of two axes, or of one as if on an image of one row.
pub(super) fn as_image<'a>(
    window: &Window,
    [x, weights]: [Term<'a>; 2],
    run: &dyn Fn([Stepping; 2], [Term<'a>; 2]) -> Term<'a>,
) -> Term<'a> {
    match window.stepping()[..] {
        [rows, columns] => run([rows, columns], [x, weights]),
        ref row => run([Stepping::UNIT, row[0]], [x.expand(1), weights.expand(2)]).squeeze(1),
    }
}

fn convolve_volume<'a>(
    stepping: [Stepping; 3],
    groups: i64,
    [x, weights]: [Term<'a>; 2],
    bias: Option<Term<'a>>,
) -> Result<Term<'a>> {
    ensure!(groups <= MOST_GROUPS_IN_3D, Unsupported, "Serin lacks three axes with over {MOST_GROUPS_IN_3D} groups");
    let filters = weights.transpose(&[2, 3, 4, 1, 0]).split(-1, groups as usize);
    let parts = x.split(-1, groups as usize).into_iter().zip(filters);
    let results: Vec<Term<'a>> =
        parts.map(|(x, filters)| x.apply(Conv3d { stepping, clamp: Clamp::NONE }, &[filters])).collect();
    Ok(results[0].concat(&results[1..], -1).plus(bias))
}

/// How much of all that a transposed convolution's windows cover is its output.
#[derive(Clone)]
struct Trimming {
    window: Window,
    output_padding: Vec<i64>,
    output_shape: Vec<i64>,
}

impl Trimming {
    /// What is taken off before and after a spatial axis, which adds zeros where it is negative.
    fn cuts(&self, index: usize, axis: Axis, size: i64) -> [i64; 2] {
        let added = self.output_padding.get(index).copied().unwrap_or(0);
        let covered = (size - 1) * axis.stride + axis.extent();
        let wanted = self.output_shape.iter().nth_back(self.window.axes.len() - 1 - index).copied();
        let Some(wanted) = wanted.or((self.window.auto_pad != AutoPad::Off).then_some(size * axis.stride)) else {
            return [axis.before, axis.after - added];
        };
        let total = (covered + added - wanted).max(0);
        let before = if self.window.auto_pad == AutoPad::Upper { total / 2 } else { total - total / 2 };
        [before, covered - before - wanted]
    }

    /// Each spatial axis with its size, for a channels-last input.
    fn axes(&self, input: &[i64], weights: &[i64]) -> Result<Vec<(Axis, i64)>> {
        let rank = self.window.rank();
        let fits = input.len() == rank && weights.len() == rank;
        ensure!(fits, ShapeMismatch, "wants an input and weights of rank {rank}, got {input:?} and {weights:?}");
        let axes = self.window.axes.iter().zip(&weights[2..]).map(|(&axis, &taps)| Axis { taps, ..axis });
        let axes: Vec<(Axis, i64)> = axes.zip(input[1..].iter().copied()).collect();
        let is_small = |(axis, size): &(Axis, i64)| axis.extent().max(size * axis.stride) <= MAX_ELEMENTS as i64;
        ensure!(axes.iter().all(is_small), LimitExceeded, "the output is past the limit of {MAX_ELEMENTS} elements");
        Ok(axes)
    }
}

fn transposed<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [x, weights] = node.first()?;
    ensure!(x.dtype() == DType::F32, Unsupported, "Serin lacks this operator for {}", x.dtype());
    let bias = node.optional(2);
    let groups = node.count("group", Some(1))?;
    let window = Window::read(node, Some(weights))?;
    let output_padding = node.ints("output_padding")?;
    let output_shape = node.ints("output_shape")?;
    let fit = output_padding.iter().chain(&output_shape).all(|size| (0..=MAX_ELEMENTS as i64).contains(size));
    ensure!(fit, InvalidModel, "the output's padding or shape is out of range");

    let has_fixed_pads = window.auto_pad == AutoPad::Off && output_shape.is_empty();
    let is_dense = groups == 1 && window.axes.iter().all(|axis| axis.dilation == 1);
    let trimming = Trimming { window: window.clone(), output_padding, output_shape };
    let x = window.enter(x);
    one(window.leave(if has_fixed_pads && is_dense && window.axes.len() <= 2 {
        by_phases(trimming, [x, weights], bias)
    } else {
        by_spreading(trimming, groups, [x, weights], bias)?
    }))
}

/// With the kernel that is made for it.
fn by_phases<'a>(trimming: Trimming, [x, weights]: [Term<'a>; 2], bias: Option<Term<'a>>) -> Term<'a> {
    let window = trimming.window.clone();
    let output = x.sheet.derive([x.shape(), weights.shape()], move |[input, weights]| {
        let axes = trimming.axes(input, weights)?;
        let mut output = vec![input[0], 1, 1, weights[1]];
        for (index, &(axis, size)) in axes.iter().enumerate() {
            let [before, after] = trimming.cuts(index, axis, size);
            output[1 + index] = (size - 1) * axis.stride + axis.extent() - before - after;
        }
        Ok(output)
    });
    let bias = bias.unwrap_or_else(|| x.number(0.0).fill(weights.size(1).flat()));
    let run = |stepping: [Stepping; 2], x: Term<'a>, weights: Term<'a>| {
        let op = TransposeConv::new(stepping, TransposedSize::Given, Clamp::NONE);
        x.apply(op, &[weights.transpose(&[1, 2, 3, 0]), bias, output])
    };
    match window.stepping()[..] {
        [rows, columns] => run([rows, columns], x, weights),
        // One axis is an image of one column, since threads share out the rows.
        ref column => run([column[0], Stepping::UNIT], x.expand(2), weights.expand(3)).squeeze(2),
    }
}

/// As a plain convolution, with the kernel mirrored, over the input spread out by the strides.
fn by_spreading<'a>(
    trimming: Trimming,
    groups: i64,
    [x, weights]: [Term<'a>; 2],
    bias: Option<Term<'a>>,
) -> Result<Term<'a>> {
    let mut window = trimming.window.clone();
    let strides: Vec<i64> = [1].into_iter().chain(window.axes.iter().map(|axis| axis.stride)).chain([1]).collect();
    let margins = x.sheet.derive([x.shape(), weights.shape()], move |[input, weights]| {
        let mut margins = vec![0; 2];
        for (index, (axis, size)) in trimming.axes(input, weights)?.into_iter().enumerate() {
            margins.extend(trimming.cuts(index, axis, size).map(|cut| axis.extent() - 1 - cut));
        }
        margins.extend([0; 2]);
        Ok(margins)
    });
    let [spread, added] = cropped(x.apply(Dilate, &[x.sheet.ints(&strides), x.number(0.0)]), margins);
    let swapped = weights.split_axis(0, groups).move_axis(2, 1).merge_axes(0);
    let mirrored = swapped.reverse(&Vec::from_iter(2..window.rank() as i64));
    window.auto_pad = AutoPad::Off;
    window.axes.iter_mut().for_each(|axis| *axis = Axis { stride: 1, before: 0, after: 0, ..*axis });
    convolve(&window, groups, [spread.apply(Pad, &[added]), mirrored], bias)
}

/// A depthwise convolution of `[batch, channels, time]`, which also gives the samples that the next call needs.
fn causal<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [x, weights] = node.first()?;
    let dilation = node.count("dilation", Some(1))?;
    let history = node.optional(3).unwrap_or_else(|| {
        x.number(0.0).fill(node.sheet.derive([x.shape(), weights.shape()], move |[input, weights]| {
            let [batch, channels, _] = sizes(input)?;
            Ok(vec![batch, channels, (weights[position(2, weights)?] - 1) * dilation])
        }))
    });
    let joined = history.concat(&[x], 2);
    let columns = Stepping { dilation: dilation as usize, ..Stepping::UNIT };
    let filters = weights.expand(2).transpose(&[1, 2, 3, 0]);
    let inputs = Vec::from_iter([filters].into_iter().chain(node.optional(2)));
    let image = joined.transpose(&[0, 2, 1]).expand(1);
    let mut result = image.apply(Conv::depthwise([Stepping::UNIT, columns], Clamp::NONE), &inputs).squeeze(1);
    if node.choice("activation", &[("none", false), ("silu", true), ("swish", true)])? {
        result = result.unary(UnaryFunction::Swish);
    }
    Ok(vec![result.transpose(&[0, 2, 1]), joined.between(2, x.size(2), node.sheet.int(i64::MAX))])
}
