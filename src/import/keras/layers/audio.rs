//! Audio preprocessing layers.

use std::f32::consts::{LN_10, TAU};

use super::convolution::window;
use crate::error::{Result, ensure};
use crate::import::keras::builder::{Symbol, fixed};
use crate::import::keras::lower::{Call, Outputs};
use crate::ops::binary::BinaryFunction;
use crate::ops::movement::MirrorPad;
use crate::ops::reduce::ReduceFunction;
use crate::ops::signal::Rfft2d;
use crate::ops::unary::UnaryFunction::{Cos, Imag, Log, Log1p, Real, Sqrt, Square};
use crate::tensor::DType;

fn power(real: &Symbol, imaginary: &Symbol) -> Result<Symbol> {
    real.unary(Square)?.add(&imaginary.unary(Square)?)
}

pub(crate) fn mel_spectrogram(call: &Call<'_>) -> Result<Outputs> {
    let (config, input, builder) = (&call.config, call.floats()?, call.builder);
    let (length, last) = (config.optional_size("fft_length")?.unwrap_or(2048), input.axis(-1)?);
    let (span, stride) = (
        config.optional_size("sequence_length")?.unwrap_or(length),
        config.optional_size("sequence_stride")?.unwrap_or(512),
    );
    ensure!(span <= length, InvalidModel, "a frame of {span} samples is longer than its transform of {length}");
    let counting = |count: usize| builder.int(count as i64)?.range();

    let margins = [vec![[0, 0]; last], vec![[length / 2; 2]]].concat();
    let paddings = builder.indices(margins.as_flattened())?.reshape(&[-1, 2])?;
    let padded =
        input.apply(MirrorPad { symmetric: false }, &[&paddings], DType::F32, input.padded_shape(&margins)?)?;
    let starts = padded.size(last)?.sub(length)?.floor_div(stride)?.add(1)?.range()?.mul(stride)?;
    let mut frames = padded.gather(&starts.expand(1)?.add(&counting(length)?)?, last)?;
    let level = match config.text("window", if config.has("window") { "" } else { "hann" })? {
        "" => None,
        "hann" => Some(0.5),
        "hamming" => Some(0.54),
        _ => return Err(config.unsupported("window")),
    };
    if let Some(level) = level {
        // TensorFlow's periodic window is a symmetric one when its length is odd.
        let phases = counting(span)?.cast(DType::F32)?.mul(TAU / (span - span % 2).max(1) as f32)?;
        let before = (length - span) / 2;
        frames =
            frames.mul(&phases.unary(Cos)?.mul(level - 1.0)?.add(level)?.pad(&[[before, length - span - before]])?)?;
    }
    let (bins, frames) = (length / 2 + 1, frames.expand(last + 1)?);
    let shape = [&frames.shape[..last + 2], &[Some(bins)]].concat();
    let spectra =
        frames.apply(Rfft2d, &[&builder.indices(&[1, length])?], DType::Complex64, shape)?.squeeze(last + 1)?;
    let [real, imaginary] =
        [Real, Imag].map(|part| spectra.apply(crate::ops::unary::Unary(part), &[], DType::F32, spectra.shape.clone()));
    let (powers, exponent) = (power(&real?, &imaginary?)?, config.float("mag_exp", 2.0)?);
    let levels = if exponent == 2.0 {
        powers
    } else {
        powers.binary(BinaryFunction::Pow, &powers.number(f64::from(exponent) / 2.0)?)?
    };

    // Triangles, evenly spaced on the mel scale; its constant factor cancels.
    let (bands, nyquist) =
        (config.optional_size("num_mel_bins")?.unwrap_or(128), config.float("sampling_rate", 16000.0)? / 2.0);
    let [lowest, highest] =
        [config.float("min_freq", 20.0)?, config.float("max_freq", nyquist)?].map(|hertz| libm::log1pf(hertz / 700.0));
    let mels = counting(bins)?.cast(DType::F32)?.mul(nyquist / 700.0 / (bins - 1) as f32)?.unary(Log1p)?;
    let rising = mels
        .sub(lowest)?
        .mul((bands + 1) as f32 / (highest - lowest))?
        .expand(1)?
        .sub(&counting(bands)?.cast(DType::F32)?)?;
    let mut output = levels.dense(&rising.min(&rising.mul(-1.0)?.add(2)?)?.max(0)?)?;

    let (least, reference, range) =
        (config.float("min_power", 1e-10)?, config.float("ref_power", 1.0)?, config.float("top_db", 80.0)?);
    if config.flag("power_to_db", true)? {
        let decibels =
            output.max(least)?.unary(Log)?.mul(10.0 / LN_10)?.sub(10.0 * libm::log10f(reference.abs().max(least)))?;
        let loudest = decibels.reduce(ReduceFunction::Max, &(0..decibels.rank()).collect::<Vec<_>>(), false)?;
        output = decibels.max(&loudest.sub(range)?)?;
    }
    Ok(output.move_axis(last, last + 1)?.into())
}

/// The transform is a convolution, whose weights hold the window and the scaling.
pub(crate) fn stft_spectrogram(call: &Call<'_>) -> Result<Outputs> {
    let (config, input) = (&call.config, call.floats()?);
    config.ignore("window periodic scaling");
    let span = config.optional_size("frame_length")?.unwrap_or(256);
    let bins = config.optional_size("fft_length")?.unwrap_or(span.next_power_of_two()) / 2 + 1;
    let window = window(config, vec![span], &[config.optional_size("frame_step")?.unwrap_or(span / 2 + 1)])?;
    let (mode, is_first) = (config.text("mode", "log")?, config.channels_first()?);
    let signals = if is_first { input.expect_rank(3)?.clone() } else { input.transpose(&[0, 2, 1])? };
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
        "magnitude" => powers()?.max(1e-7)?.unary(Sqrt)?,
        "log" => powers()?.max(1e-7)?.unary(Sqrt)?.unary(Log)?,
        _ => return Err(config.unsupported("mode")),
    };
    Ok(match (config.flag("expand_dims", false)?, is_first) {
        (true, true) => output,
        (true, false) => output.move_axis(1, 3)?,
        (false, true) => output.move_axis(2, 3)?.merge(1..3)?,
        (false, false) => output.move_axis(1, 2)?.merge(2..4)?,
    }
    .into())
}
