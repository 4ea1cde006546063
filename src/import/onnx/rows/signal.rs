//! Fourier transforms and their windows. A complex number is a last axis of two floats.

use std::f64::consts::TAU;

use super::padding::cropped;
use super::{Row, one};
use crate::error::{ensure, err};
use crate::import::builder::{Term, position, sizes};
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::ops::movement::{Bitcast, Pad, Transpose};
use crate::ops::signal::Fourier;
use crate::ops::unary::UnaryFunction::Cos;
use crate::tensor::{DType, MAX_ELEMENTS};

pub(super) const ROWS: &[Row] = &[
    ("BlackmanWindow", |node| window(node, [0.42, 0.5, 0.08])),
    ("DFT", transform),
    ("HammingWindow", |node| {
        let [alpha, beta] = if node.opset < 29 { [25.0 / 46.0, 21.0 / 46.0] } else { [0.54, 0.46] };
        window(node, [node.float("alpha", alpha), node.float("beta", beta), 0.0])
    }),
    ("HannWindow", |node| window(node, [0.5, 0.5, 0.0])),
    ("STFT", short_time_transform),
];

/// A sum of cosines of alternating sign.
fn window<'a>(node: &NodeReader<'a>, [constant, first, second]: [f64; 3]) -> Lowered<'a> {
    let size = node.input(0)?.cast(DType::F64).scalar();
    let period = if node.int("periodic", 1) != 0 { size } else { size - 1.0 };
    let angles = size.range() * TAU / period;
    let values = (angles * 2.0).unary(Cos) * second - angles.unary(Cos) * first + constant;
    one(values.cast(node.dtype("output_datatype", DType::F32)?))
}

/// Complex signals along the last axis, from `[..., samples, 1 or 2]`, cut or padded to `length`.
fn complex<'a>(x: Term<'a>, length: Term<'a>) -> Term<'a> {
    let margins = x.sheet.derive([x.shape(), length], |[shape, length]| {
        let [length] = sizes(length)?;
        ensure!((0..=MAX_ELEMENTS as i64).contains(&length), InvalidValue, "a signal cannot have {length} samples");
        let axis = position(-2, shape)?;
        ensure!(matches!(shape[axis + 1], 1 | 2), ShapeMismatch, "shape {shape:?} is neither real nor complex");
        Ok([vec![0; 2 * axis], vec![0, length - shape[axis], 0, 2 - shape[axis + 1]]].concat())
    });
    let [kept, added] = cropped(x.cast(DType::F32), margins);
    kept.apply(Pad, &[added]).apply_as(DType::Complex64, Bitcast, &[])
}

/// The transform of `[..., samples, 1 or 2]`.
fn spectra<'a>(x: Term<'a>, length: Term<'a>, inverse: bool, is_one_sided: bool) -> Term<'a> {
    let all = complex(x, length).apply(Fourier { inverse, real: false }, &[]).apply_as(DType::F32, Bitcast, &[]);
    if is_one_sided { all.between(-2, x.sheet.int(0), length / 2.0 + 1.0) } else { all }.cast(x.dtype())
}

fn transform<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let input = node.input(0)?;
    let axis =
        node.optional(2).unwrap_or_else(|| node.sheet.int(node.int("axis", if node.opset < 20 { 1 } else { -2 })));
    // This swaps the axis with the last but one, and back.
    let order = node.sheet.derive([input.shape(), axis], |[shape, axis]| {
        let mut order = Vec::from_iter(0..shape.len() as i64);
        order.swap(position(sizes::<1>(axis)?[0], shape)?, position(-2, shape)?);
        Ok(order)
    });
    let x = input.apply(Transpose, &[order]);
    let given = node.optional(1).map(|length| length.cast(DType::I64).scalar());
    let result = match [node.flag("inverse"), node.flag("onesided")] {
        [true, true] => {
            let length = given.unwrap_or_else(|| (x.size(-2) - 1.0) * 2.0);
            let op = Fourier { inverse: true, real: true };
            complex(x, length / 2.0 + 1.0).apply_as(DType::F32, op, &[length]).expand(-1).cast(x.dtype())
        }
        [inverse, is_one_sided] => spectra(x, given.unwrap_or_else(|| x.size(-2)), inverse, is_one_sided),
    };
    one(result.apply(Transpose, &[order]))
}

fn short_time_transform<'a>(node: &NodeReader<'a>) -> Lowered<'a> {
    let [signal, step] = node.first()?;
    // PyTorch leaves out the last axis of a real signal.
    let signal = signal.reshaped(|shape| Ok(if shape.len() == 2 { [shape, &[1]].concat() } else { shape.to_vec() }));
    let step = step.cast(DType::I64).scalar();
    let window = node.optional(2);
    let length =
        node.optional(3).map(|length| length.cast(DType::I64).scalar()).or(window.map(|window| window.size(0)));
    let length = length.ok_or_else(|| err!(InvalidModel, "has neither a window nor a frame length"))?;
    let starts = ((signal.size(1) - length) / step + 1.0).range() * step;
    let frames = signal.gather(starts.expand(1) + length.range(), 1);
    let weighted = window.map_or(frames, |window| frames * window.expand(1));
    one(spectra(weighted, length, false, node.int("onesided", 1) != 0).of_rank(Some(4)))
}
