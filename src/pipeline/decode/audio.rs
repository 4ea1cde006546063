//! Sound to a model's input: mixed down, resampled, and cut into windows.

use super::{Decoded, Decoder, Setup, Workspace, bytes_of};
use crate::error::{Result, bail, ensure};
use crate::pipeline::description::missing;
use crate::pipeline::spec::Spec;
use crate::pipeline::{Audio, Input};
#[cfg(feature = "audio")]
use crate::tensor::try_filled;
use crate::tensor::{DType, Shape, Tensor, TensorType, cast_mut};
use crate::view::TensorView;

pub(super) const KEYS: &[&str] = &["sample_rate", "channels", "window", "hop", "scale", "pcm_rate", "pcm_channels"];

const RATES: std::ops::RangeInclusive<usize> = 100..=768_000;
const CHANNELS: std::ops::RangeInclusive<usize> = 1..=64;
/// The most samples in a clip, before or after resampling: over 45 minutes of stereo at 48 kHz.
const MAX_SAMPLES: usize = 1 << 28;
/// What a sample of 16 bits is divided by.
const FULL_SCALE: f32 = 32768.0;

/// How a clip is cut into the model's inputs. Lengths are in frames.
pub(in crate::pipeline) struct Windows {
    rate: usize,
    channels: usize,
    /// Absent if the model takes the whole clip.
    len: Option<usize>,
    hop: Option<usize>,
    scale: f32,
    /// What the model takes, if it is plain integers.
    whole_numbers: Option<DType>,
}

impl Windows {
    fn lengths(&self, clip: &Tensor) -> (usize, usize, usize) {
        let frames = clip.ty.shape.elements() / self.channels;
        let len = self.len.unwrap_or(frames);
        (frames, len, self.hop.unwrap_or(len).max(1))
    }

    pub fn count(&self, clip: &Tensor) -> usize {
        let (frames, len, hop) = self.lengths(clip);
        frames.saturating_sub(len).div_ceil(hop) + 1
    }

    /// A window, and its start and end in seconds. The last one overlaps more, so that only a short clip needs padding.
    pub fn cut(&self, clip: &Tensor, index: usize) -> Result<(Tensor, [f32; 2])> {
        let (frames, len, hop) = self.lengths(clip);
        let start = (index * hop).min(frames.saturating_sub(len));
        let end = frames.min(start + len);
        let samples = &clip.values::<f32>()[start * self.channels..end * self.channels];
        let dtype = self.whole_numbers.unwrap_or(DType::F32);
        let mut window = Tensor::zeros(TensorType::new(dtype, shape(len, self.channels)))?;
        let (bytes, scaled) = (window.bytes.make_mut()?, samples.iter().map(|sample| sample * self.scale));
        match dtype {
            DType::I16 => cast_mut(bytes)
                .iter_mut()
                .zip(scaled)
                .for_each(|(to, sample): (&mut i16, _)| *to = sample.round() as i16),
            DType::I32 => cast_mut(bytes)
                .iter_mut()
                .zip(scaled)
                .for_each(|(to, sample): (&mut i32, _)| *to = sample.round() as i32),
            _ => cast_mut(bytes).iter_mut().zip(scaled).for_each(|(to, sample): (&mut f32, _)| *to = sample),
        }
        Ok((window, [start, end].map(|frame| (frame as f64 / self.rate as f64) as f32)))
    }
}

fn shape(frames: usize, channels: usize) -> Shape {
    if channels == 1 { [frames].into() } else { [frames, channels].into() }
}

struct AudioDecoder {
    windows: Windows,
    /// The rate and the channels of bytes that have no header, if those are allowed.
    pcm: Option<(usize, usize)>,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Decoder>> {
    let (fields, dtype) = (setup.fields, setup.wanted.dtype);
    let channels = fields.count("channels", CHANNELS)?.unwrap_or(1);
    let whole_numbers =
        Some(dtype).filter(|dtype| matches!(dtype, DType::I16 | DType::I32) && setup.quantization.is_none());
    let windows = Windows {
        rate: fields.count("sample_rate", RATES)?.ok_or_else(|| missing("sample_rate"))?,
        len: fields.count("window", 1..=MAX_SAMPLES)?.or(setup.wanted.item_size().map(|samples| samples / channels)),
        hop: fields.count("hop", 1..=MAX_SAMPLES)?,
        scale: fields.number("scale")?.unwrap_or(if whole_numbers.is_some() { FULL_SCALE } else { 1.0 }),
        channels,
        whole_numbers,
    };
    let pcm_channels = fields.count("pcm_channels", CHANNELS)?.unwrap_or(1);
    Ok(Box::new(AudioDecoder { windows, pcm: fields.count("pcm_rate", RATES)?.map(|rate| (rate, pcm_channels)) }))
}

impl Decoder for AudioDecoder {
    fn forms(&self) -> [Spec; 2] {
        let shape = [Spec::FREE, self.windows.channels as i64];
        [Spec::new(DType::String, &[]), Spec::new(DType::F32, &shape[..self.windows.channels.min(2)])]
    }

    fn decode(&self, input: Input<'_>, _: &mut Workspace) -> Result<Decoded> {
        let Windows { rate, channels, .. } = self.windows;
        let clip = match (bytes_of(input), self.pcm, input) {
            (Some(file @ [b'R', b'I', b'F', b'F', ..]), ..) => read_wav(file)?,
            (Some(samples), Some((rate, channels)), _) => {
                Clip::of(Audio { dtype: DType::I16, samples, sample_rate: rate as u32, channels })?
            }
            (Some(bytes), ..) => {
                bail!(InvalidValue, "these {} bytes are not a WAV file; for raw PCM, set 'pcm_rate'", bytes.len())
            }
            (.., Input::Audio(audio)) => Clip::of(audio)?,
            (.., Input::Tensor(tensor))
                if matches!(tensor.dtype(), DType::F32 | DType::I16) && tensor.shape().len() <= 2 =>
            {
                let channels = match *tensor.shape() {
                    [frames, channels] if frames != 1 => channels,
                    _ => channels,
                };
                Clip::of(Audio { dtype: tensor.dtype(), samples: tensor.bytes(), sample_rate: rate as u32, channels })?
            }
            _ => bail!(TypeMismatch, "wants a WAV file, or samples as float32 or int16, got {input:?}"),
        };
        ensure!(RATES.contains(&clip.rate), InvalidValue, "the sample rate is {} Hz, outside {RATES:?}", clip.rate);
        ensure!(!clip.samples.is_empty(), InvalidValue, "the sound has no samples");
        let frames = ((clip.samples.len() / clip.channels) as u64 * rate as u64).div_ceil(clip.rate as u64);
        check_length(frames * channels as u64)?;
        let clip = if clip.channels == channels { clip } else { clip.mixed_down() };
        let clip = if clip.rate == rate { clip } else { resample(&clip, rate)? };

        let frames = clip.samples.len() / clip.channels;
        let mut tensor = Tensor::zeros(TensorType::new(DType::F32, shape(frames, channels)))?;
        let copies = cast_mut(tensor.bytes.make_mut()?).chunks_exact_mut(channels / clip.channels);
        copies.zip(clip.samples).for_each(|(copies, sample)| copies.fill(sample));
        Ok(tensor.into())
    }

    fn windows(&self) -> Option<&Windows> {
        Some(&self.windows)
    }
}

/// Interleaved samples from -1 to 1.
struct Clip {
    samples: Vec<f32>,
    rate: usize,
    channels: usize,
}

impl Clip {
    fn of(audio: Audio<'_>) -> Result<Self> {
        let shape = audio.shape()?;
        check_length(shape.elements() as u64)?;
        let mut samples = TensorView::from_bytes(audio.dtype, &shape, audio.samples).to_floats()?;
        if audio.dtype == DType::I16 {
            samples.iter_mut().for_each(|sample| *sample /= FULL_SCALE);
        }
        Ok(Self { samples, rate: audio.sample_rate as usize, channels: audio.channels })
    }

    fn mixed_down(mut self) -> Self {
        let (frames, channels) = (self.samples.len() / self.channels, self.channels);
        for frame in 0..frames {
            self.samples[frame] = self.samples[frame * channels..][..channels].iter().sum::<f32>() / channels as f32;
        }
        self.samples.truncate(frames);
        Self { channels: 1, ..self }
    }
}

fn check_length(samples: u64) -> Result<()> {
    ensure!(
        samples <= MAX_SAMPLES as u64,
        LimitExceeded,
        "the sound has {samples} samples, past the limit of {MAX_SAMPLES}"
    );
    Ok(())
}

#[cfg(feature = "audio")]
fn read_wav(file: &[u8]) -> Result<Clip> {
    let wav = crate::kernels::wav::Wav::parse(file)?;
    check_length(wav.samples().len() as u64)?;
    let mut samples = try_filled(wav.samples().len(), 0.0)?;
    samples.iter_mut().zip(wav.samples()).for_each(|(to, sample)| *to = sample);
    Ok(Clip { samples, rate: wav.rate, channels: wav.channels })
}

#[cfg(feature = "audio")]
fn resample(clip: &Clip, rate: usize) -> Result<Clip> {
    use rubato::audioadapter_buffers::direct::InterleavedSlice;
    use rubato::{Async, FixedAsync, Resampler, SincInterpolationParameters, SincInterpolationType, WindowFunction};

    /// The filter's length, in samples of the lower rate.
    const TAPS: f64 = 96.0;
    const CHUNK: usize = 1024;
    let failed = |error: &dyn std::fmt::Display| {
        crate::error::err!(InvalidValue, "cannot resample from {} to {rate} Hz: {error}", clip.rate)
    };
    let (ratio, channels, frames) = (rate as f64 / clip.rate as f64, clip.channels, clip.samples.len() / clip.channels);
    let mut filter =
        SincInterpolationParameters::new((TAPS / ratio.clamp(1.0 / 64.0, 1.0)) as usize, WindowFunction::Blackman2);
    (filter.interpolation, filter.f_cutoff) = (SincInterpolationType::Linear, Some(0.95));
    let resampler = Async::<f32>::new_sinc(ratio, 1.0, &filter, CHUNK, channels, FixedAsync::Input);
    let mut resampler = resampler.map_err(|error| failed(&error))?;
    let room = resampler.process_all_needed_output_len(frames);
    let mut samples = try_filled(room * channels, 0.0)?;
    let from = InterleavedSlice::new(&clip.samples, channels, frames).map_err(|error| failed(&error))?;
    let mut to = InterleavedSlice::new_mut(&mut samples, channels, room).map_err(|error| failed(&error))?;
    let (_, written) =
        resampler.process_all_into_buffer(&from, &mut to, frames, None).map_err(|error| failed(&error))?;
    samples.truncate(written * channels);
    Ok(Clip { samples, rate, channels })
}

#[cfg(not(feature = "audio"))]
fn read_wav(_: &[u8]) -> Result<Clip> {
    bail!(Unsupported, "this build does not read WAV files: it lacks the feature 'audio'")
}

#[cfg(not(feature = "audio"))]
fn resample(clip: &Clip, rate: usize) -> Result<Clip> {
    bail!(Unsupported, "this build does not resample from {} to {rate} Hz: it lacks the feature 'audio'", clip.rate)
}
