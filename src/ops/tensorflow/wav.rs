//! The samples of a WAV file that arrives as a string.

use super::{infer_at_run_time, of_tensors};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::wav::Wav;
use crate::tensor::{DType, Tensor, TensorType};

/// From PCM to floats `[samples, channels]` and the sample rate. More samples than the file has are silent,
/// and more channels repeat its last.
#[derive(Clone, Copy)]
pub(crate) struct DecodeWav {
    pub samples: Option<usize>,
    pub channels: Option<usize>,
}

impl Operator for DecodeWav {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let input = cx.input_of(0, &[DType::String])?;
        ensure!(input.shape.elements() == 1, ShapeMismatch, "wants one file, got {input}");
        infer_at_run_time(cx, 1)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let op = *self;
        of_tensors(cx, move |inputs| op.decode(inputs[0].view().strings()?.get(0)))
    }
}

impl DecodeWav {
    fn decode(self, file: &[u8]) -> Result<Vec<Tensor>> {
        let wav = Wav::parse(file)?;
        let frames = self.samples.unwrap_or(wav.samples().len() / wav.channels);
        let channels = self.channels.unwrap_or(wav.channels);
        let mut audio = Tensor::zeros(TensorType::new(DType::F32, [frames, channels]))?;
        let values = crate::tensor::cast_mut::<f32>(audio.bytes.make_mut()?);
        for (at, sample) in wav.samples().enumerate() {
            let frame = at / wav.channels;
            let channel = at % wav.channels;
            if frame < frames && channel < channels {
                let count = if channel + 1 == wav.channels { channels - channel } else { 1 };
                values[frame * channels + channel..][..count].fill(sample);
            }
        }
        Ok(vec![audio, Tensor::from_slice([], &[wav.rate as i32])?])
    }
}
