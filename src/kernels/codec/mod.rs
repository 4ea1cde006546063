//! JPEG, PNG and WebP files.

#[cfg(feature = "jpeg")]
mod jpeg;
#[cfg_attr(
    not(any(feature = "jpeg", feature = "png", feature = "webp")),
    expect(dead_code, reason = "no file is read")
)]
mod orientation;
#[cfg(feature = "png")]
mod png;
#[cfg(feature = "webp")]
mod webp;

use orientation::Orientation;

use crate::error::{Error, Result, bail, ensure};
use crate::limits::Limit;
use crate::tensor::Block;

/// The longest side of an image, in pixels.
const MAX_SIDE: usize = 65_535;

/// A file's pixels as it stores them.
pub(crate) struct Bitmap {
    pub pixels: Block,
    pub size: [usize; 2],
    /// Grey or RGB, with or without alpha.
    pub channels: usize,
    pub orientation: Orientation,
}

/// How the samples differ from the usual ones, which are bytes in the file's own colours.
#[derive(Clone, Copy, Default)]
#[cfg_attr(not(all(feature = "jpeg", feature = "png")), expect(dead_code, reason = "each is for one format"))]
pub(crate) struct Samples {
    /// Whether a JPEG file gives only its brightness.
    pub luma_only: bool,
    /// Whether a PNG file's 16-bit samples keep both bytes, the high one first.
    pub keeps_16_bits: bool,
}

impl Bitmap {
    pub fn decode(file: &[u8]) -> Result<Self> {
        Self::decode_as(file, Samples::default())
    }

    pub fn decode_as(file: &[u8], _samples: Samples) -> Result<Self> {
        let format = match file {
            #[cfg(feature = "jpeg")]
            [0xff, 0xd8, ..] => return jpeg::decode(file, _samples.luma_only),
            #[cfg(feature = "png")]
            [0x89, b'P', b'N', b'G', ..] => return png::decode(file, _samples.keeps_16_bits),
            #[cfg(feature = "webp")]
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => return webp::decode(file),
            #[cfg(not(feature = "jpeg"))]
            [0xff, 0xd8, ..] => "JPEG",
            #[cfg(not(feature = "png"))]
            [0x89, b'P', b'N', b'G', ..] => "PNG",
            [b'G', b'I', b'F', b'8', ..] => "GIF",
            [b'B', b'M', _, _, _, _, 0, 0, 0, 0, ..] => "BMP",
            #[cfg(not(feature = "webp"))]
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "WebP",
            [_, _, _, _, b'f', b't', b'y', b'p', ..] => "HEIF or AVIF",
            _ => bail!(InvalidValue, "these {} bytes are neither a JPEG nor a PNG image", file.len()),
        };
        bail!(Unsupported, "this build does not read {format} images; decode it first and pass its pixels")
    }
}

pub(crate) fn check_size(width: usize, height: usize) -> Result<()> {
    ensure!(width > 0 && height > 0, InvalidArgument, "the image is empty: {width}x{height}");
    let sides_fit = width.max(height) <= MAX_SIDE;
    ensure!(sides_fit, LimitExceeded, "the image is too large: {width}x{height} has a side past {MAX_SIDE}");
    let too_large = |error: Error| error.within(&format_args!("the {width}x{height} image is too large"));
    Limit::ImagePixels.check(width as u64 * height as u64).map_err(too_large)
}
