//! Pools, and the inverse of one.

use super::window::{AutoPad, Axis, Window};
use super::{Row, one};
use crate::error::{Result, ensure};
use crate::import::builder::Term;
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::kernels::Clamp;
use crate::kernels::combine::Combine;
use crate::ops::binary::BinaryFunction::Pow;
use crate::ops::movement::ScatterNd;
use crate::ops::onnx::MaxPositions;
use crate::ops::pool::{PoolFunction, Pooling};
use crate::ops::reduce::ReduceFunction;
use crate::ops::unary::UnaryFunction::Abs;
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("AveragePool", |node| one(average(node, node.input(0)?)?)),
    ("GlobalAveragePool", |node| one(global(node.input(0)?, ReduceFunction::Mean))),
    ("GlobalLpPool", |node| norm(node, &|powers| Ok(global(powers, ReduceFunction::Sum)))),
    ("GlobalMaxPool", |node| one(global(node.input(0)?, ReduceFunction::Max))),
    ("LpPool", |node| norm(node, &|powers| sum(node, powers))),
    ("MaxPool", max),
    ("MaxUnpool", unpool),
];

/// The axes of a channels-last tensor between the batch and the channels.
pub(super) fn spatial_axes(x: Term<'_>) -> Term<'_> {
    let between = |rank: usize| Vec::from_iter(1..rank as i64 - 1);
    x.rank().map_or_else(|| x.by_shape(move |shape| Ok(between(shape.len()))), |rank| x.sheet.ints(&between(rank)))
}

pub(super) fn global(x: Term<'_>, function: ReduceFunction) -> Term<'_> {
    let x = x.channels_last();
    x.reduce(function, spatial_axes(x)).channels_first()
}

/// With `ceil_mode`, there is one more window wherever it would start before the padding at the end.
fn read_window(node: &NodeReader<'_>) -> Result<(Window, Vec<i64>)> {
    let window = Window::read(node, None)?;
    let rounds_up = node.flag("ceil_mode") && window.auto_pad == AutoPad::Off;
    let overhang = |axis: &Axis| (axis.stride - 1).min(axis.extent() - 1 - axis.after).max(0) * i64::from(rounds_up);
    let overhangs = window.axes.iter().map(overhang).collect();
    Ok((window, overhangs))
}

fn overhanging(mut window: Window, overhangs: &[i64]) -> Window {
    window.axes.iter_mut().zip(overhangs).for_each(|(axis, overhang)| axis.after += overhang);
    window
}

/// On a channels-last tensor. The padding takes no part.
fn pool<'a>(window: &Window, function: PoolFunction, x: Term<'a>) -> Result<Term<'a>> {
    ensure!(x.dtype() != DType::F64, Unsupported, "Serin lacks this operator for float64");
    let taps = window.axes.iter().map(|axis| axis.taps as usize).collect();
    let op = Pooling { function, window: taps, stepping: window.stepping(), clamp: Clamp::NONE };
    if window.auto_pad != AutoPad::Lower {
        return Ok(x.apply(op, &[]));
    }
    // In a mirror, the odd element of the padding is at the end.
    Ok(x.reverse(&window.spatial_axes()).apply(op, &[]).reverse(&window.spatial_axes()))
}

pub(super) fn average<'a>(node: &NodeReader<'a>, x: Term<'a>) -> Result<Term<'a>> {
    let (mut window, overhangs) = read_window(node)?;
    let mut x = window.enter(x);
    let has_padding = window.auto_pad != AutoPad::Off || window.axes.iter().any(|axis| axis.before + axis.after > 0);
    if node.flag("count_include_pad") && has_padding {
        x = window.pad_with_zeros(x, None);
    }
    let window = overhanging(window, &overhangs);
    Ok(window.leave(pool(&window, PoolFunction::Average, x)?))
}

fn sum<'a>(node: &NodeReader<'a>, x: Term<'a>) -> Result<Term<'a>> {
    let (window, overhangs) = read_window(node)?;
    let mut window = overhanging(window, &overhangs);
    let padded = window.pad_with_zeros(window.enter(x), None);
    let count: f64 = window.axes.iter().map(|axis| axis.taps as f64).product();
    Ok(window.leave(pool(&window, PoolFunction::Average, padded)? * count))
}

fn norm<'a>(node: &NodeReader<'a>, sum: &dyn Fn(Term<'a>) -> Result<Term<'a>>) -> Lowered<'a> {
    let x = node.input(0)?;
    let power = node.count("p", Some(2))? as f64;
    one(sum(x.unary(Abs).binary(Pow, x.number(power)))?.binary(Pow, x.number(1.0 / power)))
}

fn max<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let (window, overhangs) = read_window(node)?;
    let window = overhanging(window, &overhangs);
    let x = node.input(0)?;
    let maxima = window.leave(pool(&window, PoolFunction::Max, window.enter(x))?);
    let by_columns = node.flag("storage_order");
    if !node.has_output(1) || window.auto_pad == AutoPad::Lower {
        return one(maxima);
    }
    let taps = window.axes.iter().map(|axis| axis.taps as usize).collect();
    let op = MaxPositions { window: taps, stepping: window.stepping(), by_columns };
    Ok(vec![maxima, x.cast(DType::F32).apply_as(DType::I64, op, &[])])
}

fn unpool<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [x, positions] = node.first()?;
    let axes = Window::read(node, None)?.axes;
    let sizes = node.optional(2).unwrap_or_else(|| {
        x.by_shape(move |shape| {
            let mut sizes = shape.to_vec();
            for (size, axis) in sizes.iter_mut().skip(2).zip(&axes) {
                *size = (*size - 1) * axis.stride + axis.taps - axis.before - axis.after;
            }
            Ok(sizes)
        })
    });
    let zeros = x.number(0.0).fill(sizes).flat();
    one(zeros.apply(ScatterNd { combine: Combine::Replace }, &[positions.expand(-1), x]).reshape(sizes))
}
