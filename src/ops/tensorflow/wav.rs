//! The samples of a WAV file that arrives as a string.

use super::of_tensors;
use crate::error::{Result, ensure, err};
use crate::graph::{Operator, Prepare, Prepared};
use crate::tensor::{DType, Tensor, TensorType};

/// From 16-bit PCM to floats `[samples, channels]` and the sample rate. More samples than the file has are silent,
/// and more channels repeat its last.
#[derive(Clone, Copy)]
pub(crate) struct DecodeWav {
    pub samples: Option<usize>,
    pub channels: Option<usize>,
}

impl Operator for DecodeWav {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let (op, input) = (*self, cx.input_of(0, &[DType::String])?);
        ensure!(input.shape.elements() == 1, ShapeMismatch, "wants one file, got {input}");
        of_tensors(cx, 1, move |inputs| op.decode(inputs[0].view().strings()?.get(0)))
    }
}

impl DecodeWav {
    fn decode(self, file: &[u8]) -> Result<Vec<Tensor>> {
        ensure!(file.starts_with(b"RIFF") && file.get(8..12) == Some(b"WAVE"), InvalidValue, "this is not a WAV file");
        let format = chunk(file, b"fmt ")?;
        ensure!(format.len() >= 16, InvalidValue, "the WAV file's format is cut short");
        let short = |at: usize| usize::from(u16::from_le_bytes([format[at], format[at + 1]]));
        let (encoding, stored_channels, bits) = (short(0), short(2), short(14));
        let is_pcm = encoding == 1 && bits == 16 && stored_channels > 0;
        ensure!(
            is_pcm,
            InvalidValue,
            "wants 16-bit PCM, got encoding {encoding}, {bits} bits, {stored_channels} channels"
        );
        let frames = chunk(file, b"data")?.as_chunks::<2>().0.chunks_exact(stored_channels);
        let (samples, channels) = (self.samples.unwrap_or(frames.len()), self.channels.unwrap_or(stored_channels));
        let mut audio = Tensor::zeros(TensorType::new(DType::F32, [samples, channels]))?;
        let values = crate::tensor::cast_mut::<f32>(audio.bytes.make_mut()?);
        for (values, frame) in values.chunks_exact_mut(channels.max(1)).zip(frames) {
            for (channel, value) in values.iter_mut().enumerate() {
                *value = f32::from(i16::from_le_bytes(frame[channel.min(stored_channels - 1)])) / 32768.0;
            }
        }
        Ok(vec![audio, Tensor::from_slice([], &[(short(4) | short(6) << 16) as i32])?])
    }
}

fn chunk<'a>(file: &'a [u8], name: &[u8; 4]) -> Result<&'a [u8]> {
    let mut rest = &file[12..];
    while let Some((&[a, b, c, d, len @ ..], after)) = rest.split_first_chunk::<8>() {
        let len = u32::from_le_bytes(len) as usize;
        let body = after.get(..len).ok_or_else(|| err!(InvalidValue, "the WAV file is cut short"))?;
        if [a, b, c, d] == *name {
            return Ok(body);
        }
        rest = after.get(len + len % 2..).unwrap_or_default();
    }
    Err(err!(InvalidValue, "the WAV file has no '{}' chunk", name.escape_ascii()))
}
