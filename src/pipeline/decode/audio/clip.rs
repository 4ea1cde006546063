//! A sound as floats, whatever form it came in.

use super::{CHANNELS, check_length};
use crate::error::{Result, bail, ensure};
use crate::pipeline::Audio;
use crate::tensor::{DType, try_collect};
use crate::view::TensorView;

/// What a sample of 16 bits is divided by.
pub(super) const FULL_SCALE: f32 = 32768.0;

/// Interleaved samples from -1 to 1.
pub(super) struct Clip {
    pub samples: Vec<f32>,
    pub rate: usize,
    pub channels: usize,
}

impl Clip {
    pub fn of_audio(audio: Audio<'_>) -> Result<Self> {
        let shape = audio.shape()?;
        let channels = audio.channels;
        ensure!(CHANNELS.contains(&channels), InvalidValue, "the sound has {channels} channels, outside {CHANNELS:?}");
        check_length(shape.elements() as u64)?;
        let mut samples = TensorView::from_bytes(audio.dtype, &shape, audio.samples).to_floats()?;
        if audio.dtype == DType::I16 {
            samples.iter_mut().for_each(|sample| *sample /= FULL_SCALE);
        }
        Ok(Self { samples, rate: audio.sample_rate as usize, channels })
    }

    /// A flat tensor has the model's channels, interleaved. Of two axes, the channels are the one that the model
    /// names, or else the shorter: libraries disagree on which comes first.
    pub fn of_tensor(tensor: TensorView<'_>, rate: usize, model_channels: usize) -> Result<Self> {
        let read = |channels| {
            Self::of_audio(Audio { dtype: tensor.dtype(), samples: tensor.bytes(), sample_rate: rate as u32, channels })
        };
        match *tensor.shape() {
            [] | [_] | [1, _] => read(model_channels),
            [first, last] if last == model_channels || last <= first => read(last),
            [first, _] => read(first)?.interleaved(),
            _ => {
                bail!(ShapeMismatch, "wants samples as [frames], [frames,channels] or [channels,frames], got {tensor}")
            }
        }
    }

    /// For samples that lie channel after channel.
    fn interleaved(self) -> Result<Self> {
        let frames = self.frames();
        let sample = |index: usize| self.samples[index % self.channels * frames + index / self.channels];
        Ok(Self { samples: try_collect((0..self.samples.len()).map(sample))?, ..self })
    }

    pub fn frames(&self) -> usize {
        self.samples.len() / self.channels
    }

    pub fn mixed_down(mut self) -> Self {
        let frames = self.frames();
        for frame in 0..frames {
            let sum: f32 = self.samples[frame * self.channels..][..self.channels].iter().sum();
            self.samples[frame] = sum / self.channels as f32;
        }
        self.samples.truncate(frames);
        Self { channels: 1, ..self }
    }
}

#[cfg(feature = "audio")]
impl Clip {
    pub fn of_wav(file: &[u8]) -> Result<Self> {
        let wav = crate::kernels::wav::Wav::parse(file)?;
        check_length(wav.samples().len() as u64)?;
        Ok(Self { samples: try_collect(wav.samples())?, rate: wav.rate, channels: wav.channels })
    }

    pub fn resampled(&self, rate: usize) -> Result<Self> {
        use rubato::audioadapter_buffers::direct::InterleavedSlice;
        use rubato::{
            Async, FixedAsync, Resampler, SincInterpolationParameters, SincInterpolationType, WindowFunction,
        };

        /// The filter's length, in samples of the lower rate.
        const TAPS: f64 = 96.0;
        /// The filter grows no longer for a smaller ratio of the rates.
        const LEAST_RATIO: f64 = 1.0 / 64.0;
        /// The share of the lower rate's band that passes.
        const CUTOFF: f32 = 0.95;
        /// The ratio never changes, so it may stray from itself by a factor of one.
        const MOST_DRIFT: f64 = 1.0;
        const CHUNK: usize = 1024;

        let failed = |error: &dyn std::fmt::Display| {
            crate::error::err!(InvalidValue, "cannot resample from {} to {rate} Hz: {error}", self.rate)
        };
        let channels = self.channels;
        let frames = self.frames();
        let ratio = rate as f64 / self.rate as f64;
        let taps = (TAPS / ratio.clamp(LEAST_RATIO, 1.0)) as usize;
        let mut filter = SincInterpolationParameters::new(taps, WindowFunction::Blackman2);
        filter.interpolation = SincInterpolationType::Linear;
        filter.f_cutoff = Some(CUTOFF);
        let resampler = Async::<f32>::new_sinc(ratio, MOST_DRIFT, &filter, CHUNK, channels, FixedAsync::Input);
        let mut resampler = resampler.map_err(|error| failed(&error))?;

        let room = resampler.process_all_needed_output_len(frames);
        let mut samples = crate::tensor::try_filled(room * channels, 0.0)?;
        let from = InterleavedSlice::new(&self.samples, channels, frames).map_err(|error| failed(&error))?;
        let mut to = InterleavedSlice::new_mut(&mut samples, channels, room).map_err(|error| failed(&error))?;
        let (_, written) =
            resampler.process_all_into_buffer(&from, &mut to, frames, None).map_err(|error| failed(&error))?;
        samples.truncate(written * channels);
        Ok(Self { samples, rate, channels })
    }
}

#[cfg(not(feature = "audio"))]
impl Clip {
    pub fn of_wav(_: &[u8]) -> Result<Self> {
        bail!(Unsupported, "this build does not read WAV files: it lacks the feature 'audio'")
    }

    pub fn resampled(&self, rate: usize) -> Result<Self> {
        bail!(Unsupported, "this build does not resample from {} to {rate} Hz: it lacks the feature 'audio'", self.rate)
    }
}
