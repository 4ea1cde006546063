//! Mel-frequency cepstral coefficients.

use std::ops::Range;

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Shape, try_filled};

/// The least energy in a band, so that its logarithm is finite.
const ENERGY_FLOOR: f64 = 1e-12;

/// Inputs: a power spectrogram `[channels, frames, frequencies]`, and the sample rate.
#[derive(Clone, Copy)]
pub(crate) struct Mfcc {
    pub lowest_hertz: f64,
    pub highest_hertz: f64,
    pub bands: usize,
    pub coefficients: usize,
}

impl Operator for Mfcc {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        cx.expect_output(0, DType::F32)?;
        let [channels, frames, bins] = cx.input_of(0, &[DType::F32])?.shape.fixed()?;
        let rate = cx.input_of(1, &[DType::I32])?;
        ensure!(rate.shape.elements() == 1, ShapeMismatch, "wants one sample rate, got {rate}");
        ensure!(bins > 1, ShapeMismatch, "wants at least 2 frequencies, got {bins}");
        let Self { lowest_hertz: low, highest_hertz: high, bands, coefficients } = *self;
        ensure!(0.0 <= low && low < high, InvalidModel, "{low} to {high} Hz is not a range of frequencies");
        let fits = (1..=bands).contains(&coefficients);
        ensure!(fits, InvalidModel, "cannot take {coefficients} coefficients from {bands} bands");

        Ok(Inferred::one([channels, frames, coefficients]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let [channels, frames, bins] = cx.input(0)?.shape.fixed()?;
        let options @ Self { bands, coefficients, .. } = *self;
        let cosines = cosine_transform(coefficients, bands)?;
        let mut filters = Filters { rate: None, used: 0..0, shares: try_filled(bins, (0, 0.0))? };
        // With a spare band at each end, for the outer slopes of the first and the last filter.
        let mut energies = try_filled(bands + 2, 0.0)?;
        let prepared = Prepared::new(move |io| {
            filters.tune(&options, io.input(1)[0])?;
            let input = io.input::<f32>(0);
            let output = io.output::<f32>(0);
            if filters.used.end > bins {
                output.fill(0.0);
                return Ok(());
            }
            for (powers, output) in input.chunks_exact(bins).zip(output.chunks_exact_mut(coefficients)) {
                io.host().check_cancelled()?;
                filters.apply(powers, &mut energies);
                let logs = &mut energies[1..=bands];
                logs.iter_mut().for_each(|energy| *energy = libm::log(energy.clamp(ENERGY_FLOOR, f64::INFINITY)));
                for (to, cosines) in output.iter_mut().zip(cosines.chunks_exact(bands)) {
                    *to = cosines.iter().zip(&*logs).map(|(cosine, log)| cosine * log).sum::<f64>() as f32;
                }
            }
            Ok(())
        });
        Ok(prepared.with_steps(&[channels, frames, coefficients, bands]))
    }
}

/// The `[coefficients, bands]` matrix of the discrete cosine transform.
fn cosine_transform(coefficients: usize, bands: usize) -> Result<Vec<f64>> {
    let mut cosines = try_filled(Shape::from([coefficients, bands]).checked_elements()?, 0.0)?;
    for (index, cosine) in cosines.iter_mut().enumerate() {
        let half_turns = (index / bands) as f64 * ((index % bands) as f64 + 0.5) / bands as f64;
        *cosine = (2.0 / bands as f64).sqrt() * libm::cos(std::f64::consts::PI * half_turns);
    }
    Ok(cosines)
}

/// A frequency on the mel scale.
fn mel(hertz: f64) -> f64 {
    const MELS_PER_NEPER: f64 = 1127.0;
    const CORNER_HERTZ: f64 = 700.0;
    MELS_PER_NEPER * libm::log1p(hertz / CORNER_HERTZ)
}

/// Triangular filters, evenly spaced on the mel scale.
struct Filters {
    rate: Option<i32>,
    /// The frequencies that fall under a filter.
    used: Range<usize>,
    /// For each frequency, the peak below it and the share that goes there. The rest goes to the next peak.
    shares: Vec<(usize, f64)>,
}

impl Filters {
    fn tune(&mut self, options: &Mfcc, rate: i32) -> Result<()> {
        if self.rate == Some(rate) {
            return Ok(());
        }
        ensure!(rate > 0, InvalidValue, "the sample rate {rate} is not positive");
        let bin_hertz = 0.5 * f64::from(rate) / (self.shares.len() - 1) as f64;
        let lowest = mel(options.lowest_hertz);
        let spacing = (mel(options.highest_hertz) - lowest) / (options.bands + 1) as f64;
        for (bin, share) in self.shares.iter_mut().enumerate() {
            let position = (mel(bin as f64 * bin_hertz) - lowest) / spacing;
            let peak = (position as usize).min(options.bands);
            *share = (peak, (peak + 1) as f64 - position);
        }
        let last = (options.highest_hertz / bin_hertz) as usize;
        // The bin after the one that is nearest to the lowest frequency.
        let first = (1.5 + options.lowest_hertz / bin_hertz) as usize;
        self.used = first..last.saturating_add(1);
        if self.used.end > self.shares.len() {
            log::warn!("Mfcc gives zeros, as in LiteRT: {} Hz is past half the sample rate", options.highest_hertz);
        }
        self.rate = Some(rate);
        Ok(())
    }

    fn apply(&self, powers: &[f32], energies: &mut [f64]) {
        energies.fill(0.0);
        for bin in self.used.clone() {
            let magnitude = f64::from(powers[bin]).sqrt();
            let (peak, share) = self.shares[bin];
            energies[peak] += magnitude * share;
            energies[peak + 1] += magnitude * (1.0 - share);
        }
    }
}
