//! What an app gives a pipeline.

use std::fmt;

use super::Frame;
use crate::error::{Result, ensure};
use crate::tensor::{DType, Shape};
use crate::view::TensorView;

/// One value for one of a pipeline's inputs, borrowed. Each of its forms converts into it, and so does a `&str`.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Input<'a> {
    /// The contents of a file or a message: JPEG, PNG, WAV, UTF-8 text or a `tf.Example`.
    Bytes(&'a [u8]),
    /// A camera frame or a bitmap.
    Frame(&'a Frame<'a>),
    /// Sound.
    Audio(Audio<'a>),
    /// A tensor.
    Tensor(TensorView<'a>),
}

/// Uncompressed sound with its channels interleaved, borrowed. It is checked when it is used.
#[derive(Clone, Copy)]
pub struct Audio<'a> {
    pub(super) dtype: DType,
    pub(super) samples: &'a [u8],
    pub(super) sample_rate: u32,
    pub(super) channels: usize,
}

impl<'a> Audio<'a> {
    /// Samples from -1 to 1.
    pub fn from_f32(samples: &'a [f32], sample_rate: u32, channels: usize) -> Self {
        Self { dtype: DType::F32, samples: bytemuck::cast_slice(samples), sample_rate, channels }
    }

    /// Samples of 16 bits.
    pub fn from_i16(samples: &'a [i16], sample_rate: u32, channels: usize) -> Self {
        Self { dtype: DType::I16, samples: bytemuck::cast_slice(samples), sample_rate, channels }
    }

    /// The frames and the channels.
    pub(super) fn shape(&self) -> Result<Shape> {
        let count = self.samples.len() / self.dtype.size();
        let channels = self.channels;
        let is_whole = channels > 0 && count.is_multiple_of(channels);
        ensure!(is_whole, SizeMismatch, "{count} samples are not whole frames of {channels} channels");
        Ok([count / channels, channels].into())
    }
}

macro_rules! conversions {
    ($($from:ty => |$value:ident| $input:expr;)*) => {
        $(impl<'a> From<$from> for Input<'a> {
            fn from($value: $from) -> Self {
                $input
            }
        })*
    };
}

conversions! {
    &'a [u8] => |bytes| Self::Bytes(bytes);
    &'a Vec<u8> => |bytes| Self::Bytes(bytes);
    &'a str => |text| Self::Bytes(text.as_bytes());
    &'a String => |text| Self::Bytes(text.as_bytes());
    &'a Frame<'a> => |frame| Self::Frame(frame);
    Audio<'a> => |audio| Self::Audio(audio);
    TensorView<'a> => |tensor| Self::Tensor(tensor);
}

/// What kind of value it is, without the data.
impl fmt::Debug for Input<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(bytes) => write!(f, "{} bytes", bytes.len()),
            Self::Frame(_) => f.write_str("a frame of pixels"),
            Self::Audio(audio) => audio.fmt(f),
            Self::Tensor(tensor) => write!(f, "{tensor}"),
        }
    }
}

impl fmt::Debug for Audio<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} sound at {} Hz", self.dtype, self.sample_rate)
    }
}
