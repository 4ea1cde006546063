//! What an app gives a pipeline.

use std::ffi::{c_char, c_void};

use engine::pipeline::{Audio, Frame, Input, Plane};

use super::codes::*;
use crate::arguments::{array, optional_text};
use crate::dtypes::{SERIN_FLOAT32, SERIN_INT16, SerinDType};
use crate::status::*;
use crate::tensor::{Given, SerinTensorView};

/// One plane of a frame.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SerinPlane {
    pub data: *const c_void,
    pub size: usize,
    /// The bytes from one row to the next; zero means no gap.
    pub row_stride: usize,
    /// The bytes from one pixel to the next; zero means no gap.
    pub pixel_stride: usize,
}

/// A camera frame or a bitmap. Zero is the default of each field after `planes`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SerinFrame {
    pub format: SerinPixelFormat,
    pub width: usize,
    pub height: usize,
    /// Every plane of the format, or one buffer in which the others follow the first. The rest have NULL data.
    pub planes: [SerinPlane; 3],
    /// The clockwise turn that makes the picture upright, a multiple of 90 degrees.
    pub rotation: i32,
    /// If not zero, left and right change places after the turn.
    pub mirrored: i32,
    /// The only part to use, unless all are zero: left, top, right and bottom, in pixels of the upright picture.
    pub crop: [usize; 4],
    pub color: SerinYuvColor,
}

/// Uncompressed sound, with its channels interleaved.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SerinAudio {
    /// `SERIN_FLOAT32`, from -1 to 1, or `SERIN_INT16`.
    pub dtype: SerinDType,
    pub samples: *const c_void,
    /// The number of samples in all the channels.
    pub count: usize,
    pub sample_rate: u32,
    pub channels: u32,
}

/// One value for one of a pipeline's inputs. It is read during the call only.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SerinInput {
    /// NULL stands for the only input. A name that an item repeats makes a sequence.
    pub name: *const c_char,
    pub kind: SerinInputKind,
    pub value: *const c_void,
    /// For `SERIN_INPUT_BYTES` alone.
    pub size: usize,
}

/// An input from C, with what its Rust form borrows.
pub(super) struct Held<'a>(&'a str, Value<'a>);

enum Value<'a> {
    Plain(Input<'a>),
    Frame(Frame<'a>),
    Tensor(Given<'a>),
}

impl<'a> Held<'a> {
    /// # Safety
    /// The input's pointers are NULL, or true to its kind and its sizes for `'a`.
    pub(super) unsafe fn read(input: &'a SerinInput) -> Result<Self> {
        let SerinInput { name, kind, value, size } = *input;
        // SAFETY: this function's caller promises a zero-terminated name, and a value of the type and size that `kind`
        // and `size` say.
        unsafe {
            let value = match kind {
                SERIN_INPUT_BYTES => Value::Plain(Input::Bytes(array(value.cast(), size, "value")?)),
                SERIN_INPUT_FRAME => Value::Frame(read_frame(&array(value.cast(), 1, "value")?[0])?),
                SERIN_INPUT_AUDIO => Value::Plain(read_audio(&array(value.cast(), 1, "value")?[0])?.into()),
                SERIN_INPUT_TENSOR => {
                    Value::Tensor(Given::read(&array::<SerinTensorView>(value.cast(), 1, "value")?[0])?)
                }
                _ => return Err(unknown("a kind of input", kind)),
            };
            Ok(Self(optional_text(name, "name")?.unwrap_or_default(), value))
        }
    }

    pub(super) fn get(&self) -> (&str, Input<'_>) {
        let input = match &self.1 {
            Value::Plain(input) => *input,
            Value::Frame(frame) => frame.into(),
            Value::Tensor(tensor) => tensor.view().into(),
        };
        (self.0, input)
    }
}

/// # Safety
/// The planes are true to their sizes for as long as the result lives.
unsafe fn read_frame(frame: &SerinFrame) -> Result<Frame<'_>> {
    let count = frame.planes.iter().rposition(|plane| !plane.data.is_null()).unwrap_or(0) + 1;
    let mut planes = [Plane::default(); 3];
    for (plane, given) in planes.iter_mut().zip(&frame.planes[..count]) {
        // SAFETY: this function's caller promises that each plane's data is as long as its size.
        *plane =
            Plane::new(unsafe { array(given.data.cast(), given.size, "data") }?, given.row_stride, given.pixel_stride);
    }
    let whole = Frame::from_planes(pixel_format(frame.format)?, frame.width, frame.height, &planes[..count]);
    let whole = whole.rotation(frame.rotation).mirrored(frame.mirrored != 0).color(yuv_color(frame.color)?);
    Ok(if frame.crop == [0; 4] { whole } else { whole.crop(frame.crop) })
}

/// # Safety
/// The samples are true to their count for as long as the result lives.
pub(super) unsafe fn read_audio(audio: &SerinAudio) -> Result<Audio<'_>> {
    let SerinAudio { dtype, samples, count, sample_rate, channels } = *audio;
    // SAFETY: this function's caller promises `count` samples of the type that `dtype` names.
    unsafe {
        match dtype {
            SERIN_FLOAT32 => {
                Ok(Audio::from_f32(array(samples.cast(), count, "samples")?, sample_rate, channels as usize))
            }
            SERIN_INT16 => {
                Ok(Audio::from_i16(array(samples.cast(), count, "samples")?, sample_rate, channels as usize))
            }
            _ => Err(Failure(SERIN_TYPE_MISMATCH, "sound is float32 or int16".to_owned())),
        }
    }
}
