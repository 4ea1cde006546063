//! JPEG and PNG files.

#[cfg(feature = "jpeg")]
mod jpeg;
#[cfg_attr(not(any(feature = "jpeg", feature = "png")), expect(dead_code, reason = "no file is read"))]
mod orientation;
#[cfg(feature = "png")]
mod png;

use orientation::Orientation;

use crate::error::{Result, bail};
use crate::pipeline::{Frame, PixelFormat, Plane};
use crate::tensor::Block;

/// A file's pixels as it stores them.
pub(super) struct Bitmap {
    pixels: Block,
    size: [usize; 2],
    /// Grey or RGB, with or without alpha.
    channels: usize,
    orientation: Orientation,
}

impl Bitmap {
    pub fn decode(file: &[u8]) -> Result<Self> {
        let format = match file {
            #[cfg(feature = "jpeg")]
            [0xff, 0xd8, ..] => return jpeg::decode(file),
            #[cfg(feature = "png")]
            [0x89, b'P', b'N', b'G', ..] => return png::decode(file),
            #[cfg(not(feature = "jpeg"))]
            [0xff, 0xd8, ..] => "JPEG",
            #[cfg(not(feature = "png"))]
            [0x89, b'P', b'N', b'G', ..] => "PNG",
            [b'G', b'I', b'F', b'8', ..] => "GIF",
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "WebP",
            [_, _, _, _, b'f', b't', b'y', b'p', ..] => "HEIF or AVIF",
            _ => bail!(InvalidValue, "these {} bytes are neither a JPEG nor a PNG image", file.len()),
        };
        bail!(Unsupported, "this build does not read {format} images; decode it first and pass its pixels")
    }

    pub fn frame(&self) -> Frame<'_> {
        let format = if self.channels < 3 { PixelFormat::Gray } else { PixelFormat::Rgb };
        let has_alpha = matches!(self.channels, 2 | 4);
        let [width, height] = self.size;
        Frame::from_planes(format, width, height, &[Plane::new(&self.pixels, 0, self.channels)])
            .followed_by_alpha(has_alpha)
            .rotation(self.orientation.rotation)
            .mirrored(self.orientation.mirrored)
    }
}
