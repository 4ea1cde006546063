//! How a sound is cut into the model's inputs. Lengths are in frames, which have a sample for each channel.

use super::log_mel::LogMel;
use super::source::{FULL_SCALE, Format};
use super::track::{Supply, Track};
use super::{MAX_SAMPLES, shape};
use crate::error::{Result, ensure};
use crate::kernels::Isa;
use crate::pipeline::decode::Setup;
use crate::pipeline::roles::Role;
use crate::pipeline::spec::Spec;
use crate::tensor::{DType, Element, Tensor, TensorType, cast_mut};
use crate::threads::CancelToken;

/// What becomes of the end of a sound that does not fill a window.
#[derive(Clone, Copy, PartialEq)]
enum LastWindow {
    /// The window starts early, so that only a short sound needs padding.
    Overlap,
    /// Silence follows it.
    Pad,
}

pub(in crate::pipeline) struct Windows {
    /// The model's.
    pub format: Format,
    /// Absent if the model takes the whole sound.
    pub len: Option<usize>,
    hop: Option<usize>,
    last: LastWindow,
    scale: f32,
    /// Floats, unless the model takes plain integers.
    dtype: DType,
    log_mel: Option<LogMel>,
}

/// One of the model's inputs, cut from a sound.
pub(in crate::pipeline) struct Window {
    pub samples: Tensor,
    /// Its start and its end.
    pub seconds: [f32; 2],
}

impl Windows {
    pub(super) fn new(setup: &Setup<'_>, format: Format) -> Result<Self> {
        let Format { rate, channels } = format;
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
            format,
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
            [_, channels] if channels == self.format.channels as i64 => true,
            // A window that slides by whole rows says that each row is a stretch of the sound.
            [.., row] => self.hop.is_some_and(|hop| Some(hop) < self.len && row > 0 && hop as i64 % row == 0),
        }
    }

    pub fn has_log_mel(&self) -> bool {
        self.log_mel.is_some()
    }

    /// Reads on to the window with this index, which follows the one that was last cut. Gives nothing if more sound
    /// must come first, or if the sound has no more windows.
    pub fn cut(&self, track: &mut Track, index: u64, supply: &mut Supply<'_>, isa: Isa) -> Result<Option<Window>> {
        let len = match self.len {
            Some(len) => len as u64,
            None => {
                track.fill_whole(supply)?;
                if !track.has_ended() {
                    return Ok(None);
                }
                track.end()
            }
        };
        let hop = self.hop.map_or(len, |hop| hop as u64).max(1);
        let mut start = index * hop;
        track.fill(start..start + len, supply)?;
        let frames = track.end();
        if frames < start + len {
            if !track.has_ended() || index >= self.count(frames, len, hop) {
                return Ok(None);
            }
            if self.last == LastWindow::Overlap {
                start = frames.saturating_sub(len);
            }
        }
        let end = frames.min(start + len);
        let samples = self.input(track.samples(start..end), isa, supply.cancel)?;
        Ok(Some(Window { samples, seconds: [start, end].map(|frame| self.seconds(frame)) }))
    }

    /// The windows of a whole sound.
    fn count(&self, frames: u64, len: u64, hop: u64) -> u64 {
        let to_reach_end = frames.saturating_sub(len).div_ceil(hop) + 1;
        match self.last {
            LastWindow::Overlap => to_reach_end,
            // With a hop longer than a window, the next one may start past the end.
            LastWindow::Pad => to_reach_end.min(frames.div_ceil(hop).max(1)),
        }
    }

    pub fn seconds(&self, frame: u64) -> f32 {
        (frame as f64 / self.format.rate as f64) as f32
    }

    /// The model's input for these samples, which are no more than a window.
    pub fn input(&self, samples: &[f32], isa: Isa, cancel: &CancelToken) -> Result<Tensor> {
        let channels = self.format.channels;
        let frames = self.len.unwrap_or(samples.len() / channels);
        let mut window = Tensor::zeros(TensorType::new(self.dtype, shape(frames, channels)))?;
        let bytes = window.bytes.make_mut()?;
        match self.dtype {
            DType::I16 => store(bytes, samples, |sample| (sample * self.scale).round() as i16),
            DType::I32 => store(bytes, samples, |sample| (sample * self.scale).round() as i32),
            _ => store(bytes, samples, |sample| sample * self.scale),
        }
        match &self.log_mel {
            Some(log_mel) => log_mel.of(window.values(), isa, cancel),
            None => Ok(window),
        }
    }
}

fn store<T: Element>(bytes: &mut [u8], samples: &[f32], convert: impl Fn(f32) -> T) {
    for (stored, &sample) in cast_mut(bytes).iter_mut().zip(samples) {
        *stored = convert(sample);
    }
}
