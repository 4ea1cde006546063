//! Complex numbers, Fourier transforms and audio features.

use super::movement::broadcast_together;
use super::{Row, complex};
use crate::error::Result;
use crate::graph::{Subgraph, ValueId};
use crate::import::builder::{AddNodes, Unranked};
use crate::import::graphdef::node::{Imported, NodeReader};
use crate::ops::binary::BinaryFunction;
use crate::ops::einsum::Einsum;
use crate::ops::movement::{Gather, Squeeze};
use crate::ops::signal::{AudioSpectrogram, Mfcc, Rfft2d};
use crate::ops::tensorflow::{DecodeWav, Fourier};
use crate::ops::unary::{Unary, UnaryFunction};
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("Angle", |node| {
        let zero = node.number(0.0, node.input(0)?)?;
        Ok(vec![node.binary(BinaryFunction::Atan2, zero, node.input(0)?)])
    }),
    ("AudioSpectrogram", |node| {
        let window = node.def.size("window_size")?;
        let stride = node.def.size("stride")?;
        node.direct(AudioSpectrogram { window, stride, squared: node.def.flag("magnitude_squared") })
    }),
    ("Complex", |node| {
        let parts = broadcast_together(node, node.first()?);
        Ok(vec![complex::join(node, parts)])
    }),
    ("ComplexAbs", |node| part(node, UnaryFunction::Abs)),
    ("Conj", |node| Ok(vec![node.input(0)?])),
    ("DecodeWav", |node| {
        let op = DecodeWav {
            samples: node.def.size("desired_samples").ok(),
            channels: node.def.size("desired_channels").ok(),
        };
        Ok(node.emit_many(op, node.inputs, &[DType::F32, DType::I32]))
    }),
    ("FFT", |node| transform(node, FORWARD, 1)),
    ("FFT2D", |node| transform(node, FORWARD, 2)),
    ("FFT3D", |node| transform(node, FORWARD, 3)),
    ("IFFT", |node| transform(node, INVERSE, 1)),
    ("IFFT2D", |node| transform(node, INVERSE, 2)),
    ("IFFT3D", |node| transform(node, INVERSE, 3)),
    ("IRFFT", |node| transform(node, TO_REALS, 1)),
    ("IRFFT2D", |node| transform(node, TO_REALS, 2)),
    ("IRFFT3D", |node| transform(node, TO_REALS, 3)),
    ("Imag", |node| part(node, UnaryFunction::Imag)),
    ("Mfcc", |node| {
        node.direct(Mfcc {
            lowest_hertz: node.def.float_or("lower_frequency_limit", 20.0).into(),
            highest_hertz: node.def.float_or("upper_frequency_limit", 4000.0).into(),
            bands: node.def.size("filterbank_channel_count").unwrap_or(40),
            coefficients: node.def.size("dct_coefficient_count").unwrap_or(13),
        })
    }),
    ("RFFT", real_transform),
    ("RFFT2D", |node| match powers_of_two(node.graph, node.input(1)?) {
        Some(_) => node.direct_as(Rfft2d, DType::Complex64),
        None => transform(node, FROM_REALS, 2),
    }),
    ("RFFT3D", |node| transform(node, FROM_REALS, 3)),
    ("Real", |node| part(node, UnaryFunction::Real)),
];

fn part(node: &mut NodeReader<'_>, function: UnaryFunction) -> Imported {
    node.direct_as(Unary(function), node.def.dtype_or("Tout", DType::F32))
}

const FORWARD: Fourier = Fourier { inverse: false, real: false };
const INVERSE: Fourier = Fourier { inverse: true, real: false };
const FROM_REALS: Fourier = Fourier { inverse: false, real: true };
const TO_REALS: Fourier = Fourier { inverse: true, real: true };

/// Transforms each of the last `axes` axes. Only along the very last are the signals real.
fn transform(node: &mut NodeReader<'_>, op: Fourier, axes: i32) -> Imported {
    let along_last = |node: &mut NodeReader<'_>, op: Fourier, signals: ValueId, axis: i32| -> Result<ValueId> {
        let mut inputs = vec![signals];
        if let Some(&lengths) = node.inputs.get(1) {
            let axis = node.int(axis)?;
            inputs.push(node.apply(Gather { axis: 0, batch_dims: 0 }, &[lengths, axis]));
        }
        Ok(node.emit(op, &inputs, if op.real && op.inverse { DType::F32 } else { DType::Complex64 }))
    };
    // Brings the axis before the last to the end. A whole round leaves the axes as they were.
    let turn = |node: &mut NodeReader<'_>, signals: ValueId| {
        let equation = if axes == 2 { "...ij->...ji" } else { "...ijk->...kij" }.to_owned();
        if axes == 1 { signals } else { node.apply(Einsum { equation }, &[signals]) }
    };
    let last = axes - 1;
    let mut signals = node.input(0)?;
    if !op.inverse {
        signals = along_last(node, op, signals, last)?;
    }
    for axis in (0..last).rev() {
        signals = turn(node, signals);
        signals = along_last(node, Fourier { real: false, ..op }, signals, axis)?;
    }
    signals = turn(node, signals);
    Ok(vec![if op.inverse { along_last(node, op, signals, last)? } else { signals }])
}

/// The lengths, if they are constants that the quicker kernel takes.
pub(crate) fn powers_of_two(graph: &Subgraph, lengths: ValueId) -> Option<Vec<i32>> {
    let lengths = graph[lengths].tensor()?.view().to_short_list().ok()?;
    let usable = |len: i64| i32::try_from(len).ok().filter(|&len| len > 0 && (len as u32).is_power_of_two());
    lengths.into_iter().map(usable).collect()
}

fn real_transform(node: &mut NodeReader<'_>) -> Imported {
    let [signals, len] = node.first()?;
    let Some(&[len]) = powers_of_two(node.graph, len).as_deref() else { return transform(node, FROM_REALS, 1) };
    let inputs = [node.expand(signals, -2)?, node.ints(&[1, len])?];
    let spectra = node.emit(Rfft2d, &inputs, DType::Complex64);
    Ok(vec![node.apply(Squeeze { axes: vec![-2] }, &[spectra])])
}
