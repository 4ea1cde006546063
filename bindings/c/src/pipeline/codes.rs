//! The numbers that stand for pixel formats, colours and kinds of input.

use engine::pipeline::{PixelFormat, YuvColor};

use crate::status::*;

/// How a frame stores its pixels, at eight bits a sample.
pub type SerinPixelFormat = i32;
/// Red, green, blue, and a byte that is ignored.
pub const SERIN_PIXELS_RGBA: SerinPixelFormat = 1;
/// Blue, green, red, and a byte that is ignored.
pub const SERIN_PIXELS_BGRA: SerinPixelFormat = 2;
/// Red, green, blue.
pub const SERIN_PIXELS_RGB: SerinPixelFormat = 3;
/// One grey level.
pub const SERIN_PIXELS_GRAY: SerinPixelFormat = 4;
/// A plane of Y, then one of V and U pairs at half the width and height.
pub const SERIN_PIXELS_NV21: SerinPixelFormat = 5;
/// A plane of Y, then one of U and V pairs at half the width and height.
pub const SERIN_PIXELS_NV12: SerinPixelFormat = 6;
/// Planes of Y, U and V, the last two at half the width and height: I420, and Android's `YUV_420_888`.
pub const SERIN_PIXELS_YUV420: SerinPixelFormat = 7;
/// Red, green, blue and alpha, as in a PNG file. What is transparent shows the pipeline's `background`.
pub const SERIN_PIXELS_RGBA_UNPREMULTIPLIED: SerinPixelFormat = 8;
/// As `SERIN_PIXELS_RGBA_UNPREMULTIPLIED`, with blue first.
pub const SERIN_PIXELS_BGRA_UNPREMULTIPLIED: SerinPixelFormat = 9;
/// Red, green and blue times alpha, and then alpha, as in an Android bitmap.
pub const SERIN_PIXELS_RGBA_PREMULTIPLIED: SerinPixelFormat = 10;
/// As `SERIN_PIXELS_RGBA_PREMULTIPLIED`, with blue first, as Core Graphics draws.
pub const SERIN_PIXELS_BGRA_PREMULTIPLIED: SerinPixelFormat = 11;

/// The colours that the numbers of a YUV frame stand for.
pub type SerinYuvColor = i32;
/// BT.601 with Y from 16 to 235, as OpenCV and libyuv assume.
pub const SERIN_YUV_BT601_VIDEO: SerinYuvColor = 0;
/// BT.601 with Y from 0 to 255, as in JPEG and from Android's cameras.
pub const SERIN_YUV_BT601_FULL: SerinYuvColor = 1;
/// BT.709 with Y from 16 to 235.
pub const SERIN_YUV_BT709_VIDEO: SerinYuvColor = 2;
/// BT.709 with Y from 0 to 255.
pub const SERIN_YUV_BT709_FULL: SerinYuvColor = 3;

/// What the `value` of a `SerinInput` points to. Later releases may add kinds.
pub type SerinInputKind = i32;
/// `size` bytes: JPEG, PNG, WAV, UTF-8 text or a `tf.Example`.
pub const SERIN_INPUT_BYTES: SerinInputKind = 0;
/// A `SerinFrame`.
pub const SERIN_INPUT_FRAME: SerinInputKind = 1;
/// A `SerinAudio`.
pub const SERIN_INPUT_AUDIO: SerinInputKind = 2;
/// A `SerinTensorView`.
pub const SERIN_INPUT_TENSOR: SerinInputKind = 3;

pub(super) fn unknown(what: &str, code: i32) -> Failure {
    Failure(SERIN_INVALID_ARGUMENT, format!("{code} is not {what}"))
}

pub(crate) fn pixel_format(code: SerinPixelFormat) -> Result<PixelFormat> {
    Ok(match code {
        SERIN_PIXELS_RGBA => PixelFormat::Rgba,
        SERIN_PIXELS_BGRA => PixelFormat::Bgra,
        SERIN_PIXELS_RGB => PixelFormat::Rgb,
        SERIN_PIXELS_GRAY => PixelFormat::Gray,
        SERIN_PIXELS_NV21 => PixelFormat::Nv21,
        SERIN_PIXELS_NV12 => PixelFormat::Nv12,
        SERIN_PIXELS_YUV420 => PixelFormat::Yuv420,
        SERIN_PIXELS_RGBA_UNPREMULTIPLIED => PixelFormat::RgbaUnpremultiplied,
        SERIN_PIXELS_BGRA_UNPREMULTIPLIED => PixelFormat::BgraUnpremultiplied,
        SERIN_PIXELS_RGBA_PREMULTIPLIED => PixelFormat::RgbaPremultiplied,
        SERIN_PIXELS_BGRA_PREMULTIPLIED => PixelFormat::BgraPremultiplied,
        _ => return Err(unknown("a pixel format", code)),
    })
}

pub(crate) fn yuv_color(code: SerinYuvColor) -> Result<YuvColor> {
    Ok(match code {
        SERIN_YUV_BT601_VIDEO => YuvColor::Bt601Video,
        SERIN_YUV_BT601_FULL => YuvColor::Bt601Full,
        SERIN_YUV_BT709_VIDEO => YuvColor::Bt709Video,
        SERIN_YUV_BT709_FULL => YuvColor::Bt709Full,
        _ => return Err(unknown("a YUV colour", code)),
    })
}
