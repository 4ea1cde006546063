//! Sound to a model's input: mixed down, resampled, cut into windows, and perhaps made a spectrogram.

mod clip;
mod formats;
mod log_mel;
mod windows;

use std::ops::RangeInclusive;

use clip::Clip;
pub(in crate::pipeline) use windows::Windows;

use super::{Decoded, Decoder, Forms, Setup, Workspace, bytes_of};
use crate::error::{Result, bail, ensure};
use crate::pipeline::description::missing;
use crate::pipeline::spec::Spec;
use crate::pipeline::{Audio, Input};
use crate::tensor::{DType, Shape, Tensor, TensorType, cast_mut};

pub(super) const KEYS: &[&str] =
    &["sample_rate", "channels", "window", "hop", "last_window", "scale", "pcm_rate", "pcm_channels", "log_mel"];

const RATES: RangeInclusive<usize> = 100..=768_000;
const CHANNELS: RangeInclusive<usize> = 1..=64;
/// The most samples in a clip, before or after resampling: over 45 minutes of stereo at 48 kHz.
const MAX_SAMPLES: usize = 1 << 28;

struct AudioDecoder {
    windows: Windows,
    /// Present if bytes without a header are allowed.
    pcm_rate: Option<usize>,
    pcm_channels: usize,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Decoder>> {
    let fields = setup.fields;
    let rate = fields.count("sample_rate", RATES)?.ok_or_else(|| missing("sample_rate"))?;
    let channels = fields.count("channels", CHANNELS)?.unwrap_or(1);
    Ok(Box::new(AudioDecoder {
        windows: Windows::new(setup, rate, channels)?,
        pcm_rate: fields.count("pcm_rate", RATES)?,
        pcm_channels: fields.count("pcm_channels", CHANNELS)?.unwrap_or(1),
    }))
}

impl AudioDecoder {
    fn read(&self, input: Input<'_>) -> Result<Clip> {
        match (bytes_of(input), input) {
            (Some(file), _) => self.read_file(file),
            (_, Input::Audio(audio)) => Clip::of_audio(audio),
            (_, Input::Tensor(tensor)) if matches!(tensor.dtype(), DType::F32 | DType::I16) => {
                Clip::of_tensor(tensor, self.windows.rate, self.windows.channels)
            }
            _ => bail!(TypeMismatch, "wants a WAV file, or samples as float32 or int16, got {input:?}"),
        }
    }

    fn read_file(&self, file: &[u8]) -> Result<Clip> {
        if matches!(file.first_chunk(), Some(b"RIFF" | b"RF64" | b"BW64")) {
            return Clip::of_wav(file);
        }
        if let Some(format) = formats::name(file) {
            bail!(Unsupported, "Serin does not read {format} as sound: convert it to WAV, or pass its decoded samples");
        }
        let Some(rate) = self.pcm_rate else {
            let len = file.len();
            bail!(InvalidValue, "these {len} bytes are not a WAV file; only if they are raw 16-bit PCM, set 'pcm_rate'")
        };
        let size = DType::I16.size();
        ensure!(file.len().is_multiple_of(size), SizeMismatch, "{} bytes are not whole 16-bit samples", file.len());
        Clip::of_audio(Audio {
            dtype: DType::I16,
            samples: file,
            sample_rate: rate as u32,
            channels: self.pcm_channels,
        })
    }
}

impl Decoder for AudioDecoder {
    fn forms(&self) -> Forms {
        let shape: &[i64] = match self.windows.channels {
            1 => &[Spec::FREE],
            channels => &[Spec::FREE, channels as i64],
        };
        Forms::from_bytes(Spec::new(DType::F32, shape))
    }

    fn decode(&self, input: Input<'_>, _: &mut Workspace) -> Result<Decoded> {
        let Windows { rate, channels, .. } = self.windows;
        let clip = self.read(input)?;
        ensure!(RATES.contains(&clip.rate), InvalidValue, "the sample rate is {} Hz, outside {RATES:?}", clip.rate);
        ensure!(!clip.samples.is_empty(), InvalidValue, "the sound has no samples");
        let resampled_frames = (clip.frames() as u64 * rate as u64).div_ceil(clip.rate as u64);
        check_length(resampled_frames * channels as u64)?;
        let clip = if clip.channels == channels { clip } else { clip.mixed_down() };
        let clip = if clip.rate == rate { clip } else { clip.resampled(rate)? };

        // A sound that is now mono goes to each of the model's channels.
        let mut tensor = Tensor::zeros(TensorType::new(DType::F32, shape(clip.frames(), channels)))?;
        let copies = cast_mut(tensor.bytes.make_mut()?).chunks_exact_mut(channels / clip.channels);
        copies.zip(clip.samples).for_each(|(copies, sample)| copies.fill(sample));
        Ok(tensor.into())
    }

    fn windows(&self) -> Option<&Windows> {
        Some(&self.windows)
    }
}

fn shape(frames: usize, channels: usize) -> Shape {
    if channels == 1 { [frames].into() } else { [frames, channels].into() }
}

fn check_length(samples: u64) -> Result<()> {
    let fits = samples <= MAX_SAMPLES as u64;
    ensure!(fits, LimitExceeded, "the sound has {samples} samples, past the limit of {MAX_SAMPLES}");
    Ok(())
}
