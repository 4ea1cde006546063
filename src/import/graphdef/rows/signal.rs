//! Complex numbers, Fourier transforms and audio features.

use super::Row;
use crate::import::graphdef::builder::{Builder, Outputs};
use crate::import::graphdef::types;
use crate::ops::binary::BinaryFunction;
use crate::ops::movement::{Bitcast, Pack, Squeeze, ZerosLike};
use crate::ops::signal::{AudioSpectrogram, Mfcc, Rfft2d};
use crate::ops::tensorflow::{DecodeWav, Fourier};
use crate::ops::unary::{Unary, UnaryFunction};
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("AudioSpectrogram", |n| {
        let (window, stride) = (n.def.size("window_size")?, n.def.size("stride")?);
        n.same(AudioSpectrogram { window, stride, squared: n.def.flag("magnitude_squared") })
    }),
    ("Complex", complex),
    ("ComplexAbs", |n| part(n, UnaryFunction::Abs)),
    ("DecodeWav", |n| {
        let op =
            DecodeWav { samples: n.def.size("desired_samples").ok(), channels: n.def.size("desired_channels").ok() };
        Ok(n.emit_many(op, n.inputs, &[DType::F32, DType::I32]))
    }),
    ("FFT", |n| n.same(Fourier { inverse: false, real: false })),
    ("IFFT", |n| n.same(Fourier { inverse: true, real: false })),
    ("IRFFT", |n| n.typed(Fourier { inverse: true, real: true }, DType::F32)),
    ("Imag", |n| part(n, UnaryFunction::Imag)),
    ("Mfcc", |n| {
        n.same(Mfcc {
            lowest_hertz: n.def.float_or("lower_frequency_limit", 20.0).into(),
            highest_hertz: n.def.float_or("upper_frequency_limit", 4000.0).into(),
            bands: n.def.size("filterbank_channel_count").unwrap_or(40),
            coefficients: n.def.size("dct_coefficient_count").unwrap_or(13),
        })
    }),
    ("RFFT", real_transform),
    ("RFFT2D", |n| n.typed(Rfft2d, DType::Complex64)),
    ("Real", |n| part(n, UnaryFunction::Real)),
];

fn part(n: &mut Builder<'_>, function: UnaryFunction) -> Outputs {
    n.typed(Unary(function), n.def.dtype_or("Tout", DType::F32))
}

fn complex(n: &mut Builder<'_>) -> Outputs {
    let [real, imaginary] = n.first()?;
    // Adding the other's zeros broadcasts each.
    let parts = [(real, imaginary), (imaginary, real)].map(|(own, other)| {
        let zeros = n.apply(ZerosLike, &[other]);
        n.binary(BinaryFunction::Add, own, zeros)
    });
    let pairs = n.apply(Pack { axis: -1 }, &parts);
    Ok(vec![n.emit(Bitcast, &[pairs], n.def.dtype_or("Tout", DType::Complex64))])
}

fn real_transform(n: &mut Builder<'_>) -> Outputs {
    let [signals, len] = n.first()?;
    let len = n.graph[len].tensor().as_ref().and_then(types::scalar).and_then(|len| i32::try_from(len).ok());
    let Some(len) = len.filter(|&len| len > 0 && (len as u32).is_power_of_two()) else {
        return n.typed(Fourier { inverse: false, real: true }, DType::Complex64);
    };
    let inputs = [n.expand(signals, -2)?, n.ints(&[1, len])?];
    let spectra = n.emit(Rfft2d, &inputs, DType::Complex64);
    Ok(vec![n.apply(Squeeze { axes: vec![-2] }, &[spectra])])
}
