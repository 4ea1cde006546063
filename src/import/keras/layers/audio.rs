//! Audio preprocessing layers.

use std::f32::consts::{LN_10, TAU};

use super::convolution::window;
use crate::error::{Result, ensure};
use crate::import::builder::{Symbol, fixed};
use crate::import::keras::call::{Call, Outputs};
use crate::import::keras::dialect::KERAS_EPSILON;
use crate::ops::binary::BinaryFunction;
use crate::ops::movement::MirrorPad;
use crate::ops::reduce::ReduceFunction;
use crate::ops::signal::Rfft2d;
use crate::ops::unary::Unary;
use crate::ops::unary::UnaryFunction::{Cos, Imag, Log, Log1p, Real, Sqrt, Square};
use crate::tensor::DType;

fn power(real: &Symbol, imaginary: &Symbol) -> Result<Symbol> {
    real.unary(Square)?.add(&imaginary.unary(Square)?)
}

pub(crate) fn mel_spectrogram(call: &Call<'_>) -> Result<Outputs> {
    let input = call.floats()?;
    let time = input.axis(-1)?;
    let length = call.config.optional_size("fft_length")?.unwrap_or(2048);
    let frames = windowed(call, &frames(call, &input, length)?, length)?;

    // The transform takes matrices, so each frame becomes one of a single row.
    let lengths = call.builder.indices(&[1, length])?;
    let spectra = frames.expand(time + 1)?.apply_as(DType::Complex64, Rfft2d, &[&lengths])?.squeeze(time + 1)?;
    let part = |function| spectra.apply_as(DType::F32, Unary(function), &[]);
    let powers = power(&part(Real)?, &part(Imag)?)?;
    let exponent = call.config.float("mag_exp", 2.0)?;
    let levels = if exponent == 2.0 {
        powers
    } else {
        powers.binary(BinaryFunction::Pow, &powers.number(f64::from(exponent) / 2.0)?)?
    };

    let bands = levels.dense(&mel_filters(call, length / 2 + 1)?)?;
    Ok(in_decibels(call, &bands)?.move_axis(time, time + 1)?.into())
}

fn counting(call: &Call<'_>, count: usize) -> Result<Symbol> {
    call.builder.int(count as i64)?.range()
}

/// Cuts the last axis into frames of `length` samples, each centred on a multiple of the stride.
fn frames(call: &Call<'_>, input: &Symbol, length: usize) -> Result<Symbol> {
    let time = input.axis(-1)?;
    let stride = call.config.optional_size("sequence_stride")?.unwrap_or(512);
    let margins = [vec![[0, 0]; time], vec![[length / 2; 2]]].concat();
    let padded = input.mirror_pad(&margins, MirrorPad { symmetric: false })?;
    let count = padded.size(time)?.sub(length)?.floor_div(stride)?.add(1)?;
    let starts = count.range()?.mul(stride)?;
    padded.gather(&starts.expand(1)?.add(&counting(call, length)?)?, time)
}

/// Multiplies frames of `length` samples by the layer's window, which may be shorter and then lies in their middle.
fn windowed(call: &Call<'_>, frames: &Symbol, length: usize) -> Result<Symbol> {
    let config = &call.config;
    let span = config.optional_size("sequence_length")?.unwrap_or(length);
    ensure!(span <= length, InvalidModel, "a frame of {span} samples is longer than its transform of {length}");
    // Both windows are a cosine about this mean. Here a null is not the default: it asks for no window.
    let mean = match config.text("window", if config.has("window") { "" } else { "hann" })? {
        "" => return Ok(frames.clone()),
        "hann" => 0.5,
        "hamming" => 0.54,
        _ => return Err(config.unsupported("window")),
    };
    // TensorFlow's periodic window is a symmetric one when its length is odd.
    let period = (span - span % 2).max(1);
    let phases = counting(call, span)?.cast(DType::F32)?.mul(TAU / period as f32)?;
    let window = phases.unary(Cos)?.mul(mean - 1.0)?.add(mean)?;
    let before = (length - span) / 2;
    frames.mul(&window.pad(&[[before, length - span - before]])?)
}

/// `[bins, bands]`: triangles that are evenly spaced on the mel scale, whose constant factor cancels.
fn mel_filters(call: &Call<'_>, bins: usize) -> Result<Symbol> {
    /// Where the mel scale turns from linear to logarithmic.
    const BREAK_HERTZ: f32 = 700.0;
    let config = &call.config;
    let bands = config.optional_size("num_mel_bins")?.unwrap_or(128);
    let nyquist = config.float("sampling_rate", 16000.0)? / 2.0;
    let lowest = libm::log1pf(config.float("min_freq", 20.0)? / BREAK_HERTZ);
    let highest = libm::log1pf(config.float("max_freq", nyquist)? / BREAK_HERTZ);
    let mels = counting(call, bins)?.cast(DType::F32)?.mul(nyquist / BREAK_HERTZ / (bins - 1) as f32)?.unary(Log1p)?;
    let in_bands = mels.sub(lowest)?.mul((bands + 1) as f32 / (highest - lowest))?;
    let rising = in_bands.expand(1)?.sub(&counting(call, bands)?.cast(DType::F32)?)?;
    let falling = rising.mul(-1.0)?.add(2)?;
    rising.min(&falling)?.max(0)
}

/// If the layer asks for decibels: those, with a floor below the loudest of the whole batch.
fn in_decibels(call: &Call<'_>, powers: &Symbol) -> Result<Symbol> {
    let config = &call.config;
    let least = config.float("min_power", 1e-10)?;
    let reference = config.float("ref_power", 1.0)?.abs().max(least);
    let range = config.float("top_db", 80.0)?;
    if !config.flag("power_to_db", true)? {
        return Ok(powers.clone());
    }
    let decibels = powers.max(least)?.unary(Log)?.mul(10.0 / LN_10)?.sub(10.0 * libm::log10f(reference))?;
    let loudest = decibels.reduce(ReduceFunction::Max, &Vec::from_iter(0..decibels.rank()), false)?;
    decibels.max(&loudest.sub(range)?)
}

/// The transform is a convolution, whose weights hold the window and the scaling.
pub(crate) fn stft_spectrogram(call: &Call<'_>) -> Result<Outputs> {
    let config = &call.config;
    let input = call.floats()?;
    config.ignore("window periodic scaling");
    let span = config.optional_size("frame_length")?.unwrap_or(256);
    let bins = config.optional_size("fft_length")?.unwrap_or(span.next_power_of_two()) / 2 + 1;
    let window = window(config, vec![span], &[config.optional_size("frame_step")?.unwrap_or(span / 2 + 1)])?;
    let mode = config.text("mode", "log")?;
    let channels_first = config.channels_first()?;
    let signals = if channels_first { input.expect_rank(3)?.clone() } else { input.transpose(&[0, 2, 1])? };
    // Each is `[batch, channel, frame, frequency]`.
    let part = |name| {
        let spectra = signals.merge(0..2)?.expand(2)?.conv(&call.weight(name, &fixed(&[span, 1, bins]))?, &window)?;
        spectra.replace_axes(0..1, &signals.sizes()?[..2])
    };
    let powers = || power(&part("real_kernel")?, &part("imag_kernel")?);
    let output = match mode {
        "real" => part("real_kernel")?,
        "imag" => part("imag_kernel")?,
        "stft" => Symbol::concat(&[part("real_kernel")?, part("imag_kernel")?], -1)?,
        "angle" => part("real_kernel").and_then(|real| part("imag_kernel")?.binary(BinaryFunction::Atan2, &real))?,
        "psd" => powers()
            .and_then(|powers| powers.add(&powers.slice(3, 1, Some(-1))?.pad(&[[0, 0], [0, 0], [0, 0], [1, 1]])?))?,
        "magnitude" => powers()?.max(KERAS_EPSILON)?.unary(Sqrt)?,
        "log" => powers()?.max(KERAS_EPSILON)?.unary(Sqrt)?.unary(Log)?,
        _ => return Err(config.unsupported("mode")),
    };
    Ok(match (config.flag("expand_dims", false)?, channels_first) {
        (true, true) => output,
        (true, false) => output.move_axis(1, 3)?,
        (false, true) => output.move_axis(2, 3)?.merge(1..3)?,
        (false, false) => output.move_axis(1, 2)?.merge(2..4)?,
    }
    .into())
}
