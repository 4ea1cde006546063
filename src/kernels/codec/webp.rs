//! WebP files. Of an animation, the first frame.

use std::io::Cursor;

use image_webp::WebPDecoder;

use super::orientation::Orientation;
use super::{Bitmap, check_size};
use crate::error::{Result, err};
use crate::tensor::Block;

pub(super) fn decode(file: &[u8]) -> Result<Bitmap> {
    let corrupt = |error| err!(InvalidValue, "the WebP image is truncated or corrupt: {error}");
    let mut decoder = WebPDecoder::new(Cursor::new(file)).map_err(corrupt)?;
    // A block of metadata could otherwise claim gigabytes.
    decoder.set_memory_limit(file.len());
    let [width, height] = <[u32; 2]>::from(decoder.dimensions()).map(|side| side as usize);
    check_size(width, height)?;
    let channels = if decoder.has_alpha() { 4 } else { 3 };
    let mut pixels = Block::zeroed((width * height).saturating_mul(channels))?;
    decoder.read_image(&mut pixels).map_err(corrupt)?;

    let exif = decoder.exif_metadata().ok().flatten().and_then(|block| Orientation::from_exif(&block));
    let orientation = exif.or_else(|| Orientation::from_xmp(&decoder.xmp_metadata().ok()??));
    Ok(Bitmap { pixels, size: [width, height], channels, orientation: orientation.unwrap_or_default() })
}
