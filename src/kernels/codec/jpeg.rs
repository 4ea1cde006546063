//! JPEG files.

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::orientation::{EXIF_PREFIX, Orientation};
use super::{Bitmap, check_size};
use crate::error::{Error, Result, err};
use crate::tensor::{Block, with_room};

/// What precedes each marker. It may also repeat, as padding.
const ESCAPE: u8 = 0xff;
const END_OF_IMAGE: u8 = 0xd9;
const END: [u8; 2] = [ESCAPE, END_OF_IMAGE];
const FIRST_RESTART: u8 = 0xd0;
const LAST_RESTART: u8 = 0xd7;
const START_OF_IMAGE: u8 = 0xd8;
const RESTART_INTERVAL: u8 = 0xdd;
const START_OF_BASELINE_FRAME: u8 = 0xc0;
const START_OF_PROGRESSIVE_FRAME: u8 = 0xc2;
const START_OF_SCAN: u8 = 0xda;
/// Holds EXIF or XMP.
const APP1: u8 = 0xe1;
const XMP_PREFIX: &[u8] = b"http://ns.adobe.com/xap/1.0/\0";

fn corrupt(cause: impl std::fmt::Display) -> Error {
    err!(InvalidValue, "the JPEG image is truncated or corrupt: {cause}")
}

pub(super) fn decode(file: &[u8], luma_only: bool) -> Result<Bitmap> {
    if file.ends_with(&END) || segments(file).any(|segment| segment.marker == END_OF_IMAGE) {
        return decode_ended(file, luma_only);
    }
    // The file lacks its end marker, and perhaps more.
    if has_every_scan(file) != Some(true) {
        return Err(corrupt("it ends before its last scan"));
    }
    let bitmap = decode_ended(&ended(file, &[])?, luma_only)?;
    // The decoder makes up the end of a progressive scan. Only if the scan is whole does what follows it not matter.
    let is_progressive = segments(file).any(|segment| segment.marker == START_OF_PROGRESSIVE_FRAME);
    if is_progressive && *decode_ended(&ended(file, &filler(file))?, luma_only)?.pixels != *bitmap.pixels {
        return Err(corrupt("it ends within its last scan"));
    }
    Ok(bitmap)
}

/// What could come next in the last scan, and is unlike the zeros that the decoder reads past its end.
fn filler(file: &[u8]) -> Vec<u8> {
    const BITS: [u8; 2] = [0xfe; 2];
    if !segments(file).any(|segment| segment.marker == RESTART_INTERVAL) {
        return BITS.into();
    }
    // Restart markers count up from the start of each scan, round and round.
    let next_restart = file.windows(2).rev().find_map(|pair| match *pair {
        [ESCAPE, START_OF_SCAN | LAST_RESTART] => Some(FIRST_RESTART),
        [ESCAPE, marker @ FIRST_RESTART..LAST_RESTART] => Some(marker + 1),
        _ => None,
    });
    [BITS, [ESCAPE, next_restart.unwrap_or(FIRST_RESTART)], BITS].concat()
}

fn ended(file: &[u8], filler: &[u8]) -> Result<Vec<u8>> {
    let mut whole = with_room(file.len() + filler.len() + END.len())?;
    whole.extend(file.strip_suffix(&[ESCAPE]).unwrap_or(file));
    whole.extend(filler);
    whole.extend(END);
    Ok(whole)
}

fn decode_ended(file: &[u8], luma_only: bool) -> Result<Bitmap> {
    let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), options);
    decoder.decode_headers().map_err(corrupt)?;
    let (width, height) = decoder.dimensions().unwrap_or_default();
    check_size(width, height)?;
    let color = match decoder.input_colorspace() {
        Some(ColorSpace::Luma) => ColorSpace::Luma,
        Some(ColorSpace::YCbCr) if luma_only => ColorSpace::Luma,
        _ => ColorSpace::RGB,
    };
    // Lenient about headers, as viewers are, but not about the pixels: the missing ones would silently be grey.
    decoder.set_options(options.jpeg_set_out_colorspace(color).set_strict_mode(true));
    let channels = color.num_components();
    let mut pixels = Block::zeroed((width * height).saturating_mul(channels))?;
    decoder.decode_into(&mut pixels).map_err(corrupt)?;
    Ok(Bitmap { pixels, size: [width, height], channels, orientation: orientation(file).unwrap_or_default() })
}

struct Segment<'a> {
    marker: u8,
    body: &'a [u8],
}

/// The segments in order, up to the end marker or one that is cut short. A scan's coded pixels are skipped.
fn segments(file: &[u8]) -> impl Iterator<Item = Segment<'_>> {
    // Not an escaped byte of a scan, padding, a restart or the start of the image.
    let is_segment = |pair: &[u8]| {
        pair[0] == ESCAPE && !matches!(pair[1], 0 | ESCAPE | FIRST_RESTART..=LAST_RESTART | START_OF_IMAGE)
    };
    let mut rest = file;
    std::iter::from_fn(move || {
        let start = rest.windows(2).position(is_segment)?;
        let (&[_, marker], after) = rest[start..].split_first_chunk()?;
        if marker == END_OF_IMAGE {
            rest = &[];
            return Some(Segment { marker, body: &[] });
        }
        // The length counts itself.
        let (&len, after) = after.split_first_chunk()?;
        let body = after.get(..usize::from(u16::from_be_bytes(len)).checked_sub(len.len())?)?;
        rest = &after[body.len()..];
        Some(Segment { marker, body })
    })
}

/// That of the first EXIF block which has one, or else of the XMP.
fn orientation(file: &[u8]) -> Option<Orientation> {
    let blocks = |prefix: &'static [u8]| {
        let headers = segments(file).take_while(|segment| segment.marker != START_OF_SCAN);
        headers.filter(|segment| segment.marker == APP1).filter_map(move |segment| segment.body.strip_prefix(prefix))
    };
    blocks(EXIF_PREFIX).find_map(Orientation::from_exif).or_else(|| blocks(XMP_PREFIX).find_map(Orientation::from_xmp))
}

/// Whether the scans bring the last bit of each of the 64 coefficients of each component.
fn has_every_scan(file: &[u8]) -> Option<bool> {
    /// Where a frame's header says how many components it has.
    const COMPONENT_COUNT: usize = 5;
    /// The half of a scan's last byte that says how many low bits are left for later.
    const BITS_LEFT: u8 = 0x0f;

    let frame = segments(file)
        .find(|segment| matches!(segment.marker, START_OF_BASELINE_FRAME..=START_OF_PROGRESSIVE_FRAME))?;
    // For each component's id, a bit for each coefficient.
    let mut finished = [0_u64; 1 << u8::BITS];
    for scan in segments(file).filter(|segment| segment.marker == START_OF_SCAN) {
        let &[_count, ref components @ .., first, last, approximation] = scan.body else { return None };
        if approximation & BITS_LEFT == 0 {
            let band = (first..=last).filter_map(|index| 1_u64.checked_shl(index.into())).sum::<u64>();
            for &[id, _tables] in components.as_chunks().0 {
                finished[usize::from(id)] |= band;
            }
        }
    }
    let finished_components = finished.iter().filter(|&&coefficients| coefficients == u64::MAX).count();
    Some(finished_components >= usize::from(*frame.body.get(COMPONENT_COUNT)?))
}
