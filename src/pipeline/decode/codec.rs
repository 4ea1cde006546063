//! JPEG and PNG files.

use crate::error::{Result, bail};
use crate::pipeline::{Frame, PixelFormat, Plane};
use crate::tensor::Block;

/// A file's pixels as it stores them.
pub(super) struct Bitmap {
    pixels: Block,
    size: [usize; 2],
    /// Grey or RGB, with or without alpha.
    channels: usize,
    /// EXIF's number, from 1 to 8.
    orientation: u16,
}

impl Bitmap {
    pub fn decode(file: &[u8]) -> Result<Self> {
        let format = match file {
            #[cfg(feature = "jpeg")]
            [0xff, 0xd8, ..] => return jpeg(file),
            #[cfg(feature = "png")]
            [0x89, b'P', b'N', b'G', ..] => return png(file),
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
        let (rotation, mirrored) = match self.orientation {
            2 => (0, true),
            3 => (180, false),
            4 => (180, true),
            5 => (90, true),
            6 => (90, false),
            7 => (270, true),
            8 => (270, false),
            _ => (0, false),
        };
        let planes = [Plane::new(&self.pixels, 0, self.channels)];
        Frame::from_planes(format, self.size[0], self.size[1], &planes).rotation(rotation).mirrored(mirrored)
    }
}

#[cfg(feature = "jpeg")]
fn jpeg(file: &[u8]) -> Result<Bitmap> {
    use zune_jpeg::zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions};

    let corrupt = |error| crate::error::err!(InvalidValue, "the JPEG image is truncated or corrupt: {error}");
    let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
    let mut decoder = zune_jpeg::JpegDecoder::new_with_options(ZCursor::new(file), options);
    decoder.decode_headers().map_err(corrupt)?;
    let (width, height) = decoder.dimensions().unwrap_or_default();
    crate::pipeline::frame::check_size(width, height)?;
    let color = if decoder.input_colorspace() == Some(ColorSpace::Luma) { ColorSpace::Luma } else { ColorSpace::RGB };
    // Lenient about headers, as viewers are, but not about the pixels: the missing ones would silently be grey.
    decoder.set_options(options.jpeg_set_out_colorspace(color).set_strict_mode(true));
    let channels = color.num_components();
    let mut pixels = Block::zeroed((width * height).saturating_mul(channels))?;
    decoder.decode_into(&mut pixels).map_err(corrupt)?;
    let orientation = decoder.exif().and_then(|exif| orientation(exif)).unwrap_or(1);
    Ok(Bitmap { pixels, size: [width, height], channels, orientation })
}

#[cfg(feature = "png")]
fn png(file: &[u8]) -> Result<Bitmap> {
    let corrupt = |error| crate::error::err!(InvalidValue, "the PNG image is truncated or corrupt: {error}");
    let mut decoder = png::Decoder::new(std::io::Cursor::new(file));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let (width, height) = decoder.read_header_info().map_err(corrupt)?.size();
    let size = [width as usize, height as usize];
    crate::pipeline::frame::check_size(size[0], size[1])?;
    let mut reader = decoder.read_info().map_err(corrupt)?;
    let channels = reader.output_color_type().0.samples();
    let mut pixels = Block::zeroed((size[0] * size[1]).saturating_mul(channels))?;
    reader.next_frame(&mut pixels).map_err(corrupt)?;
    // EXIF may follow the pixels, which are whole whatever comes after them.
    reader.finish().ok();
    let orientation = reader.info().exif_metadata.as_deref().and_then(orientation).unwrap_or(1);
    Ok(Bitmap { pixels, size, channels, orientation })
}

/// The orientation in the first directory of an EXIF block.
#[cfg(any(feature = "jpeg", feature = "png"))]
fn orientation(exif: &[u8]) -> Option<u16> {
    const ORIENTATION: usize = 0x112;
    const ENTRY_SIZE: usize = 12;
    let number = |at: usize, size: usize| {
        let bytes = exif.get(at..at.checked_add(size)?)?.iter();
        let append = |number: usize, &byte: &u8| number << 8 | usize::from(byte);
        Some(if exif.starts_with(b"II") { bytes.rfold(0, append) } else { bytes.fold(0, append) })
    };
    let directory = number(4, 4)?;
    let mut entries = (0..number(directory, 2)?).map(|index| directory + 2 + index * ENTRY_SIZE);
    let entry = entries.find(|&entry| number(entry, 2) == Some(ORIENTATION))?;
    // Its type is SHORT (3), though some cameras write a LONG.
    number(entry + 8, if number(entry + 2, 2)? == 3 { 2 } else { 4 })?.try_into().ok()
}
