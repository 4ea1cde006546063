//! Complex numbers, Fourier transforms and audio features.

use super::Row;
use crate::import::builder::{AddNodes, Unranked};
use crate::import::graphdef::node::{Imported, NodeReader};
use crate::import::graphdef::types;
use crate::ops::binary::BinaryFunction;
use crate::ops::movement::{Bitcast, Pack, Squeeze, ZerosLike};
use crate::ops::signal::{AudioSpectrogram, Mfcc, Rfft2d};
use crate::ops::tensorflow::{DecodeWav, Fourier};
use crate::ops::unary::{Unary, UnaryFunction};
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("AudioSpectrogram", |node| {
        let window = node.def.size("window_size")?;
        let stride = node.def.size("stride")?;
        node.direct(AudioSpectrogram { window, stride, squared: node.def.flag("magnitude_squared") })
    }),
    ("Complex", complex),
    ("ComplexAbs", |node| part(node, UnaryFunction::Abs)),
    ("DecodeWav", |node| {
        let op = DecodeWav {
            samples: node.def.size("desired_samples").ok(),
            channels: node.def.size("desired_channels").ok(),
        };
        Ok(node.emit_many(op, node.inputs, &[DType::F32, DType::I32]))
    }),
    ("FFT", |node| node.direct(Fourier { inverse: false, real: false })),
    ("IFFT", |node| node.direct(Fourier { inverse: true, real: false })),
    ("IRFFT", |node| node.direct_as(Fourier { inverse: true, real: true }, DType::F32)),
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
    ("RFFT2D", |node| node.direct_as(Rfft2d, DType::Complex64)),
    ("Real", |node| part(node, UnaryFunction::Real)),
];

fn part(node: &mut NodeReader<'_>, function: UnaryFunction) -> Imported {
    node.direct_as(Unary(function), node.def.dtype_or("Tout", DType::F32))
}

fn complex(node: &mut NodeReader<'_>) -> Imported {
    let [real, imaginary] = node.first()?;
    // Adding the other's zeros broadcasts each.
    let parts = [(real, imaginary), (imaginary, real)].map(|(own, other)| {
        let zeros = node.apply(ZerosLike, &[other]);
        node.binary(BinaryFunction::Add, own, zeros)
    });
    let pairs = node.apply(Pack { axis: -1 }, &parts);
    Ok(vec![node.emit(Bitcast, &[pairs], node.def.dtype_or("Tout", DType::Complex64))])
}

fn real_transform(node: &mut NodeReader<'_>) -> Imported {
    let [signals, len] = node.first()?;
    let len = node.graph[len].tensor().as_ref().and_then(types::scalar).and_then(|len| i32::try_from(len).ok());
    let Some(len) = len.filter(|&len| len > 0 && (len as u32).is_power_of_two()) else {
        return node.direct_as(Fourier { inverse: false, real: true }, DType::Complex64);
    };
    let inputs = [node.expand(signals, -2)?, node.ints(&[1, len])?];
    let spectra = node.emit(Rfft2d, &inputs, DType::Complex64);
    Ok(vec![node.apply(Squeeze { axes: vec![-2] }, &[spectra])])
}
