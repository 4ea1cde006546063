//! How a clip is cut into the model's inputs. Lengths are in frames, which have a sample for each channel.

use std::ops::Range;

use super::clip::FULL_SCALE;
use super::log_mel::LogMel;
use super::{MAX_SAMPLES, shape};
use crate::error::{Result, ensure};
use crate::kernels::Isa;
use crate::pipeline::decode::Setup;
use crate::pipeline::roles::Role;
use crate::pipeline::spec::Spec;
use crate::tensor::{DType, Element, Tensor, TensorType, cast_mut};

/// What becomes of the end of a clip that does not fill a window.
#[derive(Clone, Copy, PartialEq)]
enum LastWindow {
    /// The window starts early, so that only a short clip needs padding.
    Overlap,
    /// Silence follows it.
    Pad,
}

pub(in crate::pipeline) struct Windows {
    pub rate: usize,
    pub(super) channels: usize,
    /// Absent if the model takes the whole clip.
    len: Option<usize>,
    hop: Option<usize>,
    last: LastWindow,
    scale: f32,
    /// Floats, unless the model takes plain integers.
    dtype: DType,
    log_mel: Option<LogMel>,
}

/// One of the model's inputs, cut from a clip.
pub(in crate::pipeline) struct Window {
    pub samples: Tensor,
    /// Its start and its end.
    pub seconds: [f32; 2],
}

impl Windows {
    pub(super) fn new(setup: &Setup<'_>, rate: usize, channels: usize) -> Result<Self> {
        let fields = setup.fields;
        let log_mel = fields.object("log_mel")?.map(|object| LogMel::new(object, rate, setup.wanted));
        let log_mel = log_mel.transpose().map_err(|error| error.within(&"log_mel"))?;
        ensure!(log_mel.is_none() || channels == 1, InvalidArgument, "'log_mel' takes one channel");
        let is_plain_integer = matches!(setup.wanted.dtype, DType::I16 | DType::I32) && setup.quantization.is_none();
        let takes_integers = is_plain_integer && log_mel.is_none();
        let takes_any_length = setup.wanted.shape.as_deref() == Some(&[Spec::FREE, channels as i64]);
        let len_of_model = setup.wanted.item_size().filter(|_| !takes_any_length).map(|samples| samples / channels);
        let len_of_model = log_mel.as_ref().map_or(len_of_model, LogMel::samples);
        let windows = Self {
            len: fields.count("window", 1..=MAX_SAMPLES)?.or(len_of_model),
            hop: fields.count("hop", 1..=MAX_SAMPLES)?,
            last: fields.choice("last_window", &[("overlap", LastWindow::Overlap), ("pad", LastWindow::Pad)])?,
            scale: fields.number("scale")?.unwrap_or(if takes_integers { FULL_SCALE } else { 1.0 }),
            dtype: if takes_integers { setup.wanted.dtype } else { DType::F32 },
            rate,
            channels,
            log_mel,
        };
        // The app's own stages may turn the samples into whatever the model takes.
        let goes_to_model = setup.context.feeds_model && fields.get("decoder").is_none_or(|name| name == "default");
        ensure!(
            !goes_to_model || windows.has_log_mel() || windows.suit(setup),
            ShapeMismatch,
            "the model reads {} as a grid, such as a spectrogram, and not as sound of {channels} channel(s): compute \
             it with 'log_mel' or in a 'preprocess' stage, or give the input its 'channels' or a flat 'shape' if it does take samples",
            setup.wanted
        );
        Ok(windows)
    }

    /// Whether the model's input takes a run of samples, as far as anything tells.
    fn suit(&self, setup: &Setup<'_>) -> bool {
        match setup.wanted.long_axes()[..] {
            [] | [_] => setup.role != Role::Grid || setup.fields.get("shape").is_some(),
            [_, channels] if channels == self.channels as i64 => true,
            // A window that slides by whole rows says that each row is a stretch of the sound.
            [.., row] => self.hop.is_some_and(|hop| Some(hop) < self.len && row > 0 && hop as i64 % row == 0),
        }
    }

    pub fn has_log_mel(&self) -> bool {
        self.log_mel.is_some()
    }

    fn frames(&self, clip: &Tensor) -> usize {
        clip.ty.shape.elements() / self.channels
    }

    pub fn len(&self, clip: &Tensor) -> usize {
        self.len.unwrap_or(self.frames(clip))
    }

    fn hop(&self, clip: &Tensor) -> usize {
        self.hop.unwrap_or(self.len(clip)).max(1)
    }

    pub fn count(&self, clip: &Tensor) -> usize {
        let to_reach_end = self.frames(clip).saturating_sub(self.len(clip)).div_ceil(self.hop(clip)) + 1;
        match self.last {
            LastWindow::Overlap => to_reach_end,
            // With a hop longer than a window, the next one may start past the end.
            LastWindow::Pad => to_reach_end.min(self.frames(clip).div_ceil(self.hop(clip)).max(1)),
        }
    }

    pub fn cut(&self, clip: &Tensor, index: usize, isa: Isa) -> Result<Window> {
        let frames = self.frames(clip);
        let len = self.len(clip);
        let latest_start = if self.last == LastWindow::Overlap { frames.saturating_sub(len) } else { frames };
        let start = (index * self.hop(clip)).min(latest_start);
        let end = frames.min(start + len);
        let seconds = [start, end].map(|frame| (frame as f64 / self.rate as f64) as f32);
        Ok(Window { samples: self.of_part(clip, start..end, isa)?, seconds })
    }

    /// The model's input for these frames of a clip, which are no more than a window.
    pub fn of_part(&self, clip: &Tensor, frames: Range<usize>, isa: Isa) -> Result<Tensor> {
        let samples = &clip.values::<f32>()[frames.start * self.channels..frames.end * self.channels];
        let mut window = Tensor::zeros(TensorType::new(self.dtype, shape(self.len(clip), self.channels)))?;
        let bytes = window.bytes.make_mut()?;
        match self.dtype {
            DType::I16 => store(bytes, samples, |sample| (sample * self.scale).round() as i16),
            DType::I32 => store(bytes, samples, |sample| (sample * self.scale).round() as i32),
            _ => store(bytes, samples, |sample| sample * self.scale),
        }
        match &self.log_mel {
            Some(log_mel) => log_mel.of(window.values(), isa),
            None => Ok(window),
        }
    }
}

fn store<T: Element>(bytes: &mut [u8], samples: &[f32], convert: impl Fn(f32) -> T) {
    for (stored, &sample) in cast_mut(bytes).iter_mut().zip(samples) {
        *stored = convert(sample);
    }
}
