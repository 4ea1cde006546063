//! How a clip is cut into the model's inputs. Lengths are in frames, which have a sample for each channel.

use super::clip::FULL_SCALE;
use super::{MAX_SAMPLES, shape};
use crate::error::{Result, ensure};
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
    pub(super) rate: usize,
    pub(super) channels: usize,
    /// Absent if the model takes the whole clip.
    len: Option<usize>,
    hop: Option<usize>,
    last: LastWindow,
    scale: f32,
    /// Floats, unless the model takes plain integers.
    dtype: DType,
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
        let takes_integers = matches!(setup.wanted.dtype, DType::I16 | DType::I32) && setup.quantization.is_none();
        let takes_any_length = setup.wanted.shape.as_deref() == Some(&[Spec::FREE, channels as i64]);
        let len_of_model = setup.wanted.item_size().filter(|_| !takes_any_length).map(|samples| samples / channels);
        let windows = Self {
            len: fields.count("window", 1..=MAX_SAMPLES)?.or(len_of_model),
            hop: fields.count("hop", 1..=MAX_SAMPLES)?,
            last: fields.choice("last_window", &[("overlap", LastWindow::Overlap), ("pad", LastWindow::Pad)])?,
            scale: fields.number("scale")?.unwrap_or(if takes_integers { FULL_SCALE } else { 1.0 }),
            dtype: if takes_integers { setup.wanted.dtype } else { DType::F32 },
            rate,
            channels,
        };
        // The app's own stages may turn the samples into whatever the model takes.
        let goes_to_model = setup.context.feeds_model && fields.get("decoder").is_none_or(|name| name == "default");
        ensure!(
            !goes_to_model || windows.suit(setup),
            ShapeMismatch,
            "the model reads {} as a grid, such as a spectrogram, and not as sound of {channels} channel(s): compute \
             it in a 'preprocess' stage, or give the input its 'channels' or a flat 'shape' if it does take samples",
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

    fn frames(&self, clip: &Tensor) -> usize {
        clip.ty.shape.elements() / self.channels
    }

    fn len(&self, clip: &Tensor) -> usize {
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

    pub fn cut(&self, clip: &Tensor, index: usize) -> Result<Window> {
        let frames = self.frames(clip);
        let len = self.len(clip);
        let latest_start = if self.last == LastWindow::Overlap { frames.saturating_sub(len) } else { frames };
        let start = (index * self.hop(clip)).min(latest_start);
        let end = frames.min(start + len);
        let samples = &clip.values::<f32>()[start * self.channels..end * self.channels];

        let mut window = Tensor::zeros(TensorType::new(self.dtype, shape(len, self.channels)))?;
        let bytes = window.bytes.make_mut()?;
        match self.dtype {
            DType::I16 => store(bytes, samples, |sample| (sample * self.scale).round() as i16),
            DType::I32 => store(bytes, samples, |sample| (sample * self.scale).round() as i32),
            _ => store(bytes, samples, |sample| sample * self.scale),
        }
        Ok(Window { samples: window, seconds: [start, end].map(|frame| (frame as f64 / self.rate as f64) as f32) })
    }
}

fn store<T: Element>(bytes: &mut [u8], samples: &[f32], convert: impl Fn(f32) -> T) {
    for (stored, &sample) in cast_mut(bytes).iter_mut().zip(samples) {
        *stored = convert(sample);
    }
}
