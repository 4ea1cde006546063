//! Sound to a model's input, a little at a time.
//!
//! A `source` gives blocks of samples. A `track` mixes them down, resamples them, and keeps the latest. `windows` cuts
//! the model's inputs from that, and perhaps makes each a spectrogram.

#[cfg(feature = "compressed-audio")]
mod compressed;
mod formats;
mod log_mel;
#[cfg_attr(not(feature = "audio"), path = "no_resampler.rs")]
mod resampler;
mod source;
mod track;
mod windows;

use std::ops::RangeInclusive;

use source::Format;
pub(in crate::pipeline) use source::{Sound, of_chunk as sound_of_chunk};
pub(in crate::pipeline) use track::{Supply, Track};
pub(in crate::pipeline) use windows::{Window, Windows};

use super::{Decoded, Decoder, Forms, Setup, Workspace, bytes_of};
use crate::error::{Result, bail, ensure};
use crate::pipeline::description::missing;
use crate::pipeline::spec::Spec;
use crate::pipeline::{Audio, Input};
use crate::tensor::{DType, Shape, Tensor};
use crate::threads::CancelToken;

pub(super) const KEYS: &[&str] =
    &["sample_rate", "channels", "window", "hop", "last_window", "scale", "pcm_rate", "pcm_channels", "log_mel"];

const RATES: RangeInclusive<usize> = 100..=768_000;
const CHANNELS: RangeInclusive<usize> = 1..=64;
/// The most samples that are held in one piece: over 45 minutes of stereo at 48 kHz.
const MAX_SAMPLES: usize = 1 << 28;

pub(super) struct AudioDecoder {
    pub windows: Windows,
    /// Present if bytes without a header are allowed.
    pcm_rate: Option<usize>,
    pcm_channels: usize,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Decoder>> {
    let fields = setup.fields;
    let rate = fields.count("sample_rate", RATES)?.ok_or_else(|| missing("sample_rate"))?;
    let channels = fields.count("channels", CHANNELS)?.unwrap_or(1);
    Ok(Box::new(AudioDecoder {
        windows: Windows::new(setup, Format { rate, channels })?,
        pcm_rate: fields.count("pcm_rate", RATES)?,
        pcm_channels: fields.count("pcm_channels", CHANNELS)?.unwrap_or(1),
    }))
}

impl AudioDecoder {
    pub fn open<'a>(&self, input: Input<'a>) -> Result<Sound<'a>> {
        match (bytes_of(input), input) {
            (Some(file), _) => self.open_file(file),
            (_, Input::Audio(audio)) => source::of_audio(audio),
            (_, Input::Tensor(tensor)) if matches!(tensor.dtype(), DType::F32 | DType::I16) => {
                source::of_tensor(tensor, self.windows.format)
            }
            _ => bail!(TypeMismatch, "wants a sound file, or samples as float32 or int16, got {input:?}"),
        }
    }

    fn open_file<'a>(&self, file: &'a [u8]) -> Result<Sound<'a>> {
        if matches!(file.first_chunk(), Some(b"RIFF" | b"RF64" | b"BW64")) {
            return source::of_wav(file);
        }
        if let Some(format) = formats::name(file) {
            #[cfg(feature = "compressed-audio")]
            if let Some(sound) = compressed::open(file, format)? {
                return Ok(sound);
            }
            bail!(
                Unsupported,
                "this build does not read {format} as sound: convert it to WAV, or pass its decoded samples"
            );
        }
        let Some(rate) = self.pcm_rate else {
            let len = file.len();
            bail!(InvalidValue, "these {len} bytes are not a WAV file; only if they are raw 16-bit PCM, set 'pcm_rate'")
        };
        let size = DType::I16.size();
        ensure!(file.len().is_multiple_of(size), SizeMismatch, "{} bytes are not whole 16-bit samples", file.len());
        source::of_audio(Audio {
            dtype: DType::I16,
            samples: file,
            sample_rate: rate as u32,
            channels: self.pcm_channels,
        })
    }
}

impl Decoder for AudioDecoder {
    fn forms(&self) -> Forms {
        let shape: &[i64] = match self.windows.format.channels {
            1 => &[Spec::FREE],
            channels => &[Spec::FREE, channels as i64],
        };
        Forms::from_bytes(Spec::new(DType::F32, shape))
    }

    /// The whole sound, for the app's own decoder. Any other is read as the model runs.
    fn decode(&self, input: Input<'_>, workspace: &mut Workspace) -> Result<Decoded> {
        let format = self.windows.format;
        let mut track = Track::new(format);
        track.fill_whole(&mut Supply { source: &mut *self.open(input)?, is_last: true, cancel: &workspace.cancel })?;
        let frames = track.end();
        Ok(Tensor::from_slice(shape(frames as usize, format.channels), track.samples(0..frames))?.into())
    }

    fn as_audio(&self) -> Option<&AudioDecoder> {
        Some(self)
    }
}

fn shape(frames: usize, channels: usize) -> Shape {
    if channels == 1 { [frames].into() } else { [frames, channels].into() }
}

fn check_not_cancelled(cancel: &CancelToken) -> Result<()> {
    ensure!(!cancel.is_cancelled(), Cancelled, "the run was cancelled");
    Ok(())
}
