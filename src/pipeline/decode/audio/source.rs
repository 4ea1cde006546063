//! A sound as blocks of floats, whatever form it came in.

use super::{CHANNELS, RATES};
use crate::error::{Result, bail, ensure};
use crate::pipeline::Audio;
use crate::tensor::{DType, make_room};
use crate::view::TensorView;

/// What a sample of 16 bits is divided by.
pub(super) const FULL_SCALE: f32 = 32768.0;

/// The samples in a block of uncompressed sound.
const BLOCK_SAMPLES: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::pipeline) struct Format {
    pub rate: usize,
    pub channels: usize,
}

impl Format {
    fn of(audio: Audio<'_>) -> Self {
        Self { rate: audio.sample_rate as usize, channels: audio.channels }
    }

    pub(super) fn check(self) -> Result<()> {
        let Self { rate, channels } = self;
        ensure!(CHANNELS.contains(&channels), InvalidValue, "the sound has {channels} channels, outside {CHANNELS:?}");
        ensure!(RATES.contains(&rate), InvalidValue, "the sample rate is {rate} Hz, outside {RATES:?}");
        Ok(())
    }
}

/// A sound that is read from its start to its end.
pub(in crate::pipeline) trait Source {
    /// Appends the next few interleaved samples, from -1 to 1, and gives their format; or gives nothing at the end.
    /// A block may be empty, and may end within a frame.
    fn read(&mut self, block: &mut Vec<f32>) -> Result<Option<Format>>;
}

pub(in crate::pipeline) type Sound<'a> = Box<dyn Source + 'a>;

struct Uncompressed<Samples> {
    format: Format,
    samples: Samples,
}

impl<Samples: ExactSizeIterator<Item = f32>> Source for Uncompressed<Samples> {
    fn read(&mut self, block: &mut Vec<f32>) -> Result<Option<Format>> {
        let count = self.samples.len().min(BLOCK_SAMPLES);
        make_room(block, count)?;
        block.extend(self.samples.by_ref().take(count));
        Ok((count > 0).then_some(self.format))
    }
}

/// How the samples of several channels lie in memory.
#[derive(Clone, Copy)]
enum Order {
    Interleaved,
    ChannelAfterChannel,
}

fn of_memory(audio: Audio<'_>, order: Order) -> Result<Sound<'_>> {
    let format = Format::of(audio);
    format.check()?;
    let count = audio.samples.len() / audio.dtype.size();
    let frames = count / format.channels;
    let sample = move |index: usize| {
        let at = match order {
            Order::Interleaved => index,
            Order::ChannelAfterChannel => index % format.channels * frames + index / format.channels,
        };
        match audio.dtype {
            DType::I16 => f32::from(i16::from_ne_bytes(audio.samples.as_chunks().0[at])) / FULL_SCALE,
            _ => f32::from_ne_bytes(audio.samples.as_chunks().0[at]),
        }
    };
    Ok(Box::new(Uncompressed { format, samples: (0..count).map(sample) }))
}

/// A part of a stream, which may start and end within a frame.
pub(in crate::pipeline) fn of_chunk(audio: Audio<'_>) -> Result<Sound<'_>> {
    of_memory(audio, Order::Interleaved)
}

pub(super) fn of_audio(audio: Audio<'_>) -> Result<Sound<'_>> {
    audio.shape()?;
    of_memory(audio, Order::Interleaved)
}

/// A flat tensor has the model's channels, interleaved. Of two axes, the channels are the one that the model names, or
/// else the shorter: libraries disagree on which comes first.
pub(super) fn of_tensor(tensor: TensorView<'_>, model: Format) -> Result<Sound<'_>> {
    let audio =
        |channels| Audio { dtype: tensor.dtype(), samples: tensor.bytes(), sample_rate: model.rate as u32, channels };
    match *tensor.shape() {
        [] | [_] | [1, _] => of_audio(audio(model.channels)),
        [first, last] if last == model.channels || last <= first => of_audio(audio(last)),
        [first, _] => of_memory(audio(first), Order::ChannelAfterChannel),
        _ => bail!(ShapeMismatch, "wants samples as [frames], [frames,channels] or [channels,frames], got {tensor}"),
    }
}

#[cfg(feature = "audio")]
pub(super) fn of_wav(file: &[u8]) -> Result<Sound<'_>> {
    let wav = crate::kernels::wav::Wav::parse(file)?;
    Ok(Box::new(Uncompressed { format: Format { rate: wav.rate, channels: wav.channels }, samples: wav.samples() }))
}

#[cfg(not(feature = "audio"))]
pub(super) fn of_wav(_: &[u8]) -> Result<Sound<'_>> {
    bail!(Unsupported, "this build does not read WAV files: it lacks the feature 'audio'")
}
