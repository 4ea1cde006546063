//! The samples of an uncompressed WAV or RF64 file, for pipelines and for TensorFlow's `DecodeWav`.

use std::ops::Range;

use crate::error::{Error, Result, bail, ensure, err};

/// The bytes that hold each field of the `fmt ` chunk.
mod format {
    use std::ops::Range;

    pub const ENCODING: Range<usize> = 0..2;
    pub const CHANNELS: Range<usize> = 2..4;
    pub const RATE: Range<usize> = 4..8;
    pub const FRAME_SIZE: Range<usize> = 12..14;
    /// The start of an identifier, in a file whose encoding is "extensible".
    pub const EXTENDED_ENCODING: Range<usize> = 24..26;
}

const INTEGERS: u64 = 1;
const FLOATS: u64 = 3;
const EXTENSIBLE: u64 = 0xfffe;

/// The bytes of the file's header that say what it holds. Its chunks follow them.
const FILE_KIND: Range<usize> = 8..12;
/// The bytes of RF64's `ds64` chunk that hold the length of the samples, if their own chunk has [`LEN_ELSEWHERE`].
const LONG_DATA_LEN: Range<usize> = 8..16;
const LEN_ELSEWHERE: u64 = u32::MAX as u64;
/// A writer to a pipe cannot go back to its header, and claims at least this many bytes.
const ENDLESS: u64 = 0x7fff_0000;
/// The names of the chunks that editors and taggers put after the samples.
const TRAILERS: [&[u8; 4]; 4] = [b"LIST", b"id3 ", b"ID3 ", b"cue "];

pub(crate) struct Wav<'a> {
    pub rate: usize,
    pub channels: usize,
    /// Whole frames.
    data: &'a [u8],
    sample_size: usize,
    read_sample: fn(&[u8]) -> f32,
}

impl<'a> Wav<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self> {
        let is_wav = file.get(FILE_KIND).ok_or_else(truncated)? == b"WAVE"
            && matches!(file.first_chunk(), Some(b"RIFF" | b"RF64" | b"BW64"));
        ensure!(is_wav, InvalidValue, "this is not a WAV file");
        let header = Chunk::find(file, b"fmt ").ok_or_else(truncated)?;
        let encoding = match header.field(format::ENCODING)? {
            EXTENSIBLE => header.field(format::EXTENDED_ENCODING)?,
            encoding => encoding,
        };
        let channels = header.field(format::CHANNELS)? as usize;
        let rate = header.field(format::RATE)? as usize;
        let frame_size = header.field(format::FRAME_SIZE)? as usize;
        let is_whole = frame_size > 0 && frame_size.is_multiple_of(channels);
        ensure!(is_whole, InvalidValue, "the WAV file has {channels} channels in frames of {frame_size} bytes");
        let sample_size = frame_size / channels;
        let read_sample: fn(&[u8]) -> f32 = match (encoding, sample_size) {
            (INTEGERS, 1) => |bytes| (f32::from(bytes[0]) - 128.0) / 128.0,
            (INTEGERS, 2..=4) => read_signed,
            (FLOATS, 4) => bytemuck::pod_read_unaligned,
            (FLOATS, 8) => |bytes| bytemuck::pod_read_unaligned::<f64>(bytes) as f32,
            _ => bail!(InvalidValue, "the WAV file is compressed, with encoding {encoding}: save it as PCM"),
        };
        let data = find_samples(file)?;
        Ok(Self { rate, channels, data: &data[..data.len() / frame_size * frame_size], sample_size, read_sample })
    }

    /// From -1 to 1, with the channels interleaved.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = f32> + use<'a> {
        self.data.chunks_exact(self.sample_size).map(self.read_sample)
    }
}

fn read_signed(bytes: &[u8]) -> f32 {
    let missing_bits = i32::BITS - u8::BITS * bytes.len() as u32;
    (little_endian(bytes) << missing_bits) as i32 as f32 / -(i32::MIN as f32)
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, &byte| number << u8::BITS | u64::from(byte))
}

fn truncated() -> Error {
    err!(InvalidValue, "the WAV file is truncated")
}

#[derive(Clone, Copy)]
struct Chunk<'a> {
    name: &'a [u8; 4],
    /// What its header claims.
    len: u64,
    /// From its contents to the end of the file.
    rest: &'a [u8],
}

impl<'a> Chunk<'a> {
    fn at(bytes: &'a [u8]) -> Option<Self> {
        let (name, rest) = bytes.split_first_chunk()?;
        let (&len, rest) = rest.split_first_chunk()?;
        Some(Self { name, len: u32::from_le_bytes(len).into(), rest })
    }

    fn find(file: &'a [u8], name: &[u8; 4]) -> Option<Self> {
        let next = |chunk: &Self| Self::at(chunk.rest.get(usize::try_from(chunk.len.next_multiple_of(2)).ok()?..)?);
        std::iter::successors(Self::at(&file[FILE_KIND.end..]), next).find(|chunk| chunk.name == name)
    }

    /// Its contents and what follows them, unless the file ends first.
    fn split(self) -> Option<(&'a [u8], &'a [u8])> {
        self.rest.split_at_checked(self.len.try_into().ok()?)
    }

    fn field(self, bytes: Range<usize>) -> Result<u64> {
        self.split().and_then(|(contents, _)| contents.get(bytes)).map(little_endian).ok_or_else(truncated)
    }
}

/// The bytes of the samples. A recorder that was stopped short leaves a length that is too small, or none.
fn find_samples(file: &[u8]) -> Result<&[u8]> {
    let mut data = Chunk::find(file, b"data").ok_or_else(truncated)?;
    if let Some(long_lens) = Chunk::find(file, b"ds64").filter(|_| data.len == LEN_ELSEWHERE) {
        data.len = long_lens.field(LONG_DATA_LEN)?;
    }
    match data.split() {
        Some((samples, after)) if is_no_sound(after, samples.len()) => Ok(samples),
        None if data.len < ENDLESS => Err(truncated()),
        _ => Ok(without_trailers(data.rest)),
    }
}

/// Whether what follows `len` bytes of samples is nothing, another chunk or an ID3 tag, and so not more of them.
fn is_no_sound(after: &[u8], len: usize) -> bool {
    const ID3V1_SIZE: usize = 128;
    let is_chunk = |chunk: Chunk<'_>| {
        let is_named = chunk.name.iter().all(|&byte| byte == b' ' || byte.is_ascii_graphic());
        is_named && chunk.split().is_some() || TRAILERS.contains(&chunk.name)
    };
    let is_other = |bytes: &[u8]| {
        let is_tag =
            matches!(bytes, [b'I', b'D', b'3', 2..=4, 0, ..]) || bytes.len() == ID3V1_SIZE && bytes.starts_with(b"TAG");
        bytes.is_empty() || is_tag || Chunk::at(bytes).is_some_and(is_chunk)
    };
    // A byte should pad an odd length, though some writers leave it out.
    is_other(after) || after.get(len % 2..).is_some_and(is_other)
}

/// Cuts off the known chunks that end a file whose samples have no true length.
fn without_trailers(mut bytes: &[u8]) -> &[u8] {
    const SEARCHED: usize = 1 << 16;
    for start in (bytes.len().saturating_sub(SEARCHED)..bytes.len()).rev() {
        let ends_file = |chunk: Chunk<'_>| chunk.split().is_some_and(|(_, padding)| padding.len() <= 1);
        if Chunk::at(&bytes[start..]).is_some_and(|chunk| TRAILERS.contains(&chunk.name) && ends_file(chunk)) {
            bytes = &bytes[..start];
        }
    }
    bytes
}
