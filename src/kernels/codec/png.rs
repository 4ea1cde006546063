//! PNG files.

use std::borrow::Cow;
use std::io::{Cursor, Read};

use flate2::bufread::ZlibDecoder;
use png::{BitDepth, Transformations};

use super::orientation::Orientation;
use super::{Bitmap, check_size};
use crate::error::{Result, err};
use crate::tensor::{Block, with_room};

const SIGNATURE_SIZE: usize = 8;
/// The length, the kind and the checksum.
const CHUNK_OVERHEAD: usize = 12;
const END_CHUNK: &[u8] = b"\0\0\0\0IEND\xae\x42\x60\x82";
/// How much of a compressed text is searched for the orientation.
const LONGEST_TEXT: u64 = 1 << 20;

pub(super) fn decode(file: &[u8], keeps_16_bits: bool) -> Result<Bitmap> {
    let corrupt = |error| err!(InvalidValue, "the PNG image is truncated or corrupt: {error}");
    let file = with_end_chunk(file)?;
    let mut decoder = png::Decoder::new(Cursor::new(&*file));
    decoder.set_transformations(if keeps_16_bits {
        Transformations::EXPAND
    } else {
        Transformations::normalize_to_color8()
    });
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let header = decoder.read_header_info().map_err(corrupt)?;
    let width = header.width as usize;
    let height = header.height as usize;
    check_size(width, height)?;
    let mut reader = decoder.read_info().map_err(corrupt)?;
    let (color, depth) = reader.output_color_type();
    let channels = color.samples();
    let sample_bytes = if depth == BitDepth::Sixteen { 2 } else { 1 };
    let mut pixels = Block::zeroed((width * height).saturating_mul(channels * sample_bytes))?;
    reader.next_frame(&mut pixels).map_err(corrupt)?;
    Ok(Bitmap { pixels, size: [width, height], channels, orientation: orientation(&file).unwrap_or_default() })
}

struct Chunk<'a> {
    kind: &'a [u8; 4],
    body: &'a [u8],
}

/// The chunks in order, up to one that is cut short.
fn chunks(file: &[u8]) -> impl Iterator<Item = Chunk<'_>> {
    let mut rest = file.get(SIGNATURE_SIZE..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (&len, after) = rest.split_first_chunk()?;
        let (kind, after) = after.split_first_chunk()?;
        let (body, after) = after.split_at_checked(u32::from_be_bytes(len) as usize)?;
        let (_checksum, after) = after.split_first_chunk::<4>()?;
        rest = after;
        Some(Chunk { kind, body })
    })
}

/// Ends a file after its last whole chunk. The decoder then finds whether all the pixels are there.
fn with_end_chunk(file: &[u8]) -> Result<Cow<'_, [u8]>> {
    if file.len() < SIGNATURE_SIZE || chunks(file).any(|chunk| chunk.kind == b"IEND") {
        return Ok(file.into());
    }
    let len = SIGNATURE_SIZE + chunks(file).map(|chunk| CHUNK_OVERHEAD + chunk.body.len()).sum::<usize>();
    let mut whole = with_room(len + END_CHUNK.len())?;
    whole.extend(&file[..len]);
    whole.extend(END_CHUNK);
    Ok(whole.into())
}

/// That of the first EXIF block which has one, or else of the XMP.
fn orientation(file: &[u8]) -> Option<Orientation> {
    let exif = chunks(file).filter(|chunk| chunk.kind == b"eXIf").find_map(|chunk| Orientation::from_exif(chunk.body));
    exif.or_else(|| Orientation::from_exif(&raw_profile(&text(file, b"Raw profile type exif\0")?)?))
        .or_else(|| Orientation::from_xmp(&text(file, b"XML:com.adobe.xmp\0")?))
}

/// The first text with this keyword, which includes its final zero.
fn text(file: &[u8], keyword: &[u8]) -> Option<Vec<u8>> {
    let chunk = chunks(file).find(|chunk| chunk.kind.ends_with(b"Xt") && chunk.body.starts_with(keyword))?;
    let (stored, is_compressed) = match (chunk.kind, &chunk.body[keyword.len()..]) {
        (b"zTXt", [_method, stored @ ..]) => (stored, true),
        // A language and a translated keyword come first, and a zero ends each.
        (b"iTXt", [compressed, _method, rest @ ..]) => (rest.splitn(3, |&byte| byte == 0).nth(2)?, *compressed != 0),
        (_, stored) => (stored, false),
    };
    if !is_compressed {
        return Some(stored.iter().copied().take(LONGEST_TEXT as usize).collect());
    }
    let mut text = Vec::new();
    ZlibDecoder::new(stored).take(LONGEST_TEXT).read_to_end(&mut text).ok()?;
    Some(text)
}

/// The bytes of a block as ImageMagick writes it: its name, its length, and lines of hexadecimal digits.
fn raw_profile(text: &[u8]) -> Option<Vec<u8>> {
    let lines = str::from_utf8(text).ok()?.split_whitespace().skip(2);
    let pairs = lines.flat_map(|line| line.as_bytes().chunks(2));
    pairs.map(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()).collect()
}
