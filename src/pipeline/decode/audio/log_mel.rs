//! A window of sound as a spectrogram: the logarithm of its power in mel bands. The defaults are Whisper's.

use std::f64::consts::TAU;

use smallvec::SmallVec;

use crate::error::{Result, bail, ensure};
use crate::kernels::Isa;
use crate::kernels::gemm::{BatchProduct, Matrices};
use crate::pipeline::description::{Fields, Object, missing};
use crate::pipeline::spec::Spec;
use crate::tensor::{Block, DType, Tensor, TensorType, cast_mut, try_collect, try_filled};
use crate::threads::{CancelToken, Pool, Stop};

const KEYS: &[&str] = &["bands", "frame", "step", "fft", "center", "low", "high", "mel", "log", "floor"];

/// The transform is a product with a table of this many rows at most, which takes any length.
const LONGEST_FRAME: usize = 2048;
const MOST_BANDS: usize = 1024;
const FRAMES_AT_ONCE: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
enum MelScale {
    /// Linear up to 1 kHz, with bands of equal area.
    Slaney,
    /// Logarithmic throughout, with bands of equal height.
    Htk,
}

impl MelScale {
    const KNEE_HERTZ: f64 = 1000.0;
    const KNEE_MELS: f64 = 15.0;
    /// Above the knee, 27 of Slaney's mels multiply a frequency by 6.4.
    const LOG_STEP: f64 = 0.068_751_777_420_949_12;
    const HTK_HERTZ: f64 = 700.0;

    /// In proportion to mels.
    fn pitch(self, hertz: f64) -> f64 {
        match self {
            Self::Slaney if hertz < Self::KNEE_HERTZ => hertz * Self::KNEE_MELS / Self::KNEE_HERTZ,
            Self::Slaney => Self::KNEE_MELS + libm::log(hertz / Self::KNEE_HERTZ) / Self::LOG_STEP,
            Self::Htk => libm::log1p(hertz / Self::HTK_HERTZ),
        }
    }

    fn hertz(self, pitch: f64) -> f64 {
        match self {
            Self::Slaney if pitch < Self::KNEE_MELS => pitch * Self::KNEE_HERTZ / Self::KNEE_MELS,
            Self::Slaney => Self::KNEE_HERTZ * libm::exp((pitch - Self::KNEE_MELS) * Self::LOG_STEP),
            Self::Htk => Self::HTK_HERTZ * libm::expm1(pitch),
        }
    }
}

#[derive(Clone, Copy)]
enum Logarithm {
    Whisper,
    Natural,
    Decibels,
}

/// A triangle over the bins of a spectrum.
struct Band {
    first_bin: usize,
    weights: Vec<f32>,
}

pub(super) struct LogMel {
    frame: usize,
    step: usize,
    /// Whether a frame lies around its time, and the sound is mirrored at its ends.
    is_centered: bool,
    bins: usize,
    /// For each sample of a frame, its share in the real and the imaginary part of each bin.
    transform: Vec<f32>,
    bands: Vec<Band>,
    logarithm: Logarithm,
    floor: f32,
    has_bands_first: bool,
    /// The frames that the model takes, if it fixes them.
    frames: Option<usize>,
}

impl LogMel {
    pub fn new(object: &Object, rate: usize, wanted: &Spec) -> Result<Self> {
        let fields = Fields::new(object, &[KEYS])?;
        let frame = fields.count("frame", 2..=LONGEST_FRAME)?.unwrap_or(400);
        let fft = fields.count("fft", frame..=LONGEST_FRAME)?.unwrap_or(frame);
        let Axes { bands, frames, has_bands_first } = Axes::of(wanted, fields.count("bands", 1..=MOST_BANDS)?)?;
        let nyquist = rate as f64 / 2.0;
        let low = fields.number("low")?.map_or(0.0, f64::from);
        let high = fields.number("high")?.map_or(nyquist, f64::from);
        let is_range = 0.0 <= low && low < high && high <= nyquist;
        ensure!(is_range, InvalidArgument, "'low' and 'high' must rise from 0 to at most {nyquist} Hz");
        let floor = fields.number("floor")?.unwrap_or(1e-10);
        ensure!(floor > 0.0, InvalidArgument, "'floor' must be above 0");

        let scale = fields.choice("mel", &[("slaney", MelScale::Slaney), ("htk", MelScale::Htk)])?;
        let pitch_step = (scale.pitch(high) - scale.pitch(low)) / (bands + 1) as f64;
        let edge = |index: usize| scale.hertz(scale.pitch(low) + index as f64 * pitch_step);
        let bins = fft / 2 + 1;
        let band = |index| Band::new([index, index + 1, index + 2].map(edge), rate as f64 / fft as f64, bins, scale);
        let logarithms =
            [("whisper", Logarithm::Whisper), ("natural", Logarithm::Natural), ("decibels", Logarithm::Decibels)];
        Ok(Self {
            step: fields.count("step", 1..=LONGEST_FRAME)?.unwrap_or(160),
            is_centered: fields.flag("center")?.unwrap_or(true),
            transform: transform(frame, fft)?,
            bands: (0..bands).map(band).collect(),
            logarithm: fields.choice("log", &logarithms)?,
            frame,
            bins,
            floor,
            has_bands_first,
            frames,
        })
    }

    /// The samples that fill the model's input, if it fixes its frames.
    pub fn samples(&self) -> Option<usize> {
        let last_frame = if self.is_centered { self.step } else { self.frame };
        Some((self.frames? - 1).saturating_mul(self.step).saturating_add(last_frame))
    }

    pub fn of(&self, samples: &[f32], isa: Isa, cancel: &CancelToken) -> Result<Tensor> {
        let last_frame = if self.is_centered { self.step } else { self.frame };
        let frames = samples.len().saturating_sub(last_frame) / self.step + 1;
        let bands = self.bands.len();
        let shape = if self.has_bands_first { [bands, frames] } else { [frames, bands] };
        let mut spectrogram = Tensor::zeros(TensorType::new(DType::F32, shape))?;
        let powers: &mut [f32] = cast_mut(spectrogram.bytes.make_mut()?);

        let padded = self.padded(samples, frames)?;
        // A short sound in a long window is mostly silence, which has no power.
        let sounding =
            padded.iter().rposition(|&sample| sample != 0.0).map_or(0, |last| last / self.step + 1).min(frames);
        for first in (0..sounding).step_by(FRAMES_AT_ONCE) {
            super::check_not_cancelled(cancel)?;
            let spectra = self.spectra(&padded[first * self.step..], FRAMES_AT_ONCE.min(sounding - first), isa)?;
            for (frame, spectrum) in (first..).zip(spectra.chunks_exact(2 * self.bins)) {
                for (index, band) in self.bands.iter().enumerate() {
                    let at = if self.has_bands_first { index * frames + frame } else { frame * bands + index };
                    powers[at] = band.power(spectrum);
                }
            }
        }
        self.take_logarithms(powers);
        Ok(spectrogram)
    }

    /// The samples from the start of the first frame to the end of the last.
    fn padded(&self, samples: &[f32], frames: usize) -> Result<Vec<f32>> {
        let last = samples.len().saturating_sub(1);
        let sample = |at: usize| {
            let mirrored =
                if self.is_centered { last.abs_diff(last.abs_diff(at.abs_diff(self.frame / 2))) } else { at };
            samples.get(mirrored).copied().unwrap_or(0.0)
        };
        try_collect((0..(frames - 1) * self.step + self.frame).map(sample))
    }

    fn spectra(&self, samples: &[f32], frames: usize, isa: Isa) -> Result<Vec<f32>> {
        let parts = 2 * self.bins;
        let rows = |stride| Matrices { start: 0, batch: SmallVec::new(), stride, transposed: false };
        let product = BatchProduct::new(isa, [frames, self.frame, parts], [rows(self.step), rows(parts), rows(parts)])?;
        let pool = Pool::new(1);
        let mut scratch = Block::zeroed(product.scratch_bytes(&pool))?;
        let mut spectra = try_filled(frames * parts, 0.0)?;
        product.run(samples, &self.transform, &mut spectra, &mut scratch, &pool, Stop::never());
        Ok(spectra)
    }

    fn take_logarithms(&self, powers: &mut [f32]) {
        /// Whisper keeps this many powers of ten below the loudest, and moves them to about -1 to 1.
        const WHISPER_RANGE: f32 = 8.0;
        powers.iter_mut().for_each(|power| *power = power.max(self.floor));
        match self.logarithm {
            Logarithm::Natural => powers.iter_mut().for_each(|power| *power = power.ln()),
            Logarithm::Decibels => powers.iter_mut().for_each(|power| *power = 10.0 * power.log10()),
            Logarithm::Whisper => {
                let least = powers.iter().copied().fold(0.0, f32::max).log10() - WHISPER_RANGE;
                let half_range = WHISPER_RANGE / 2.0;
                powers.iter_mut().for_each(|power| *power = power.log10().max(least) / half_range + 1.0);
            }
        }
    }
}

/// Where a model's input has its bands and its frames.
struct Axes {
    bands: usize,
    frames: Option<usize>,
    has_bands_first: bool,
}

impl Axes {
    fn of(wanted: &Spec, stated_bands: Option<usize>) -> Result<Self> {
        let sizes: Vec<Option<usize>> = wanted.long_axes().into_iter().map(|size| size.try_into().ok()).collect();
        let [first, second] = match sizes[..] {
            [first, second] if first != second => [first, second],
            [] => [None, Some(stated_bands.ok_or_else(|| missing("bands"))?)],
            _ => bail!(ShapeMismatch, "{wanted} does not tell which axis has the bands, and which the frames"),
        };
        let shorter = first.into_iter().chain(second).min().filter(|size| (1..=MOST_BANDS).contains(size));
        let bands = stated_bands.or(shorter).ok_or_else(|| missing("bands"))?;
        let has_bands_first = first == Some(bands);
        let frames = if has_bands_first { second } else { first };
        let fits = (has_bands_first || second == Some(bands)) && frames != Some(0);
        ensure!(fits, ShapeMismatch, "{wanted} is no spectrogram of {bands} bands");
        Ok(Self { bands, frames, has_bands_first })
    }
}

impl Band {
    fn new([low, peak, high]: [f64; 3], bin_hertz: f64, bins: usize, scale: MelScale) -> Self {
        let height = if scale == MelScale::Slaney { 2.0 / (high - low) } else { 1.0 };
        let weight = |bin: usize| {
            let hertz = bin as f64 * bin_hertz;
            let share = ((hertz - low) / (peak - low)).min((high - hertz) / (high - peak));
            (share.max(0.0) * height) as f32
        };
        let first_bin = (low / bin_hertz) as usize;
        let end = ((high / bin_hertz) as usize + 1).min(bins);
        Self { first_bin, weights: (first_bin..end).map(weight).collect() }
    }

    fn power(&self, spectrum: &[f32]) -> f32 {
        let bins = spectrum.as_chunks().0.iter().skip(self.first_bin);
        bins.zip(&self.weights).map(|([real, imaginary], weight)| weight * (real * real + imaginary * imaginary)).sum()
    }
}

/// A periodic Hann window, and then a Fourier transform of `len` samples.
fn transform(frame: usize, len: usize) -> Result<Vec<f32>> {
    let turns: Vec<(f64, f64)> = (0..len).map(|step| libm::sincos(TAU * step as f64 / len as f64)).collect();
    let bins = len / 2 + 1;
    let mut table = try_filled(frame * 2 * bins, 0.0)?;
    for (sample, row) in table.chunks_exact_mut(2 * bins).enumerate() {
        let window = 0.5 - 0.5 * libm::cos(TAU * sample as f64 / frame as f64);
        for (bin, parts) in row.as_chunks_mut().0.iter_mut().enumerate() {
            let (sine, cosine) = turns[sample * bin % len];
            *parts = [(window * cosine) as f32, (window * sine) as f32];
        }
    }
    Ok(table)
}
