//! The samples of an uncompressed WAV file, for pipelines and for TensorFlow's `DecodeWav`.

use crate::error::{Error, Result, bail, ensure, err};

const INTEGERS: usize = 1;
const FLOATS: usize = 3;
/// The encoding is then in the first bytes of an identifier further on.
const EXTENSIBLE: usize = 0xfffe;
/// A writer to a pipe cannot go back to its header, and claims at least this many bytes.
const ENDLESS: usize = 0x7fff_0000;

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
        let kind = file.get(8..12).ok_or_else(truncated)?;
        ensure!(file.starts_with(b"RIFF") && kind == b"WAVE", InvalidValue, "this is not a WAV file");
        let (format, data) = (chunk(file, b"fmt ")?, chunk(file, b"data")?);
        let field = |at: usize, size: usize| format.get(at..at + size).map(number).ok_or_else(truncated);
        let encoding = field(if field(0, 2)? == EXTENSIBLE { 24 } else { 0 }, 2)?;
        let (channels, rate, frame_size) = (field(2, 2)?, field(4, 4)?, field(12, 2)?);
        let is_whole = frame_size > 0 && frame_size.is_multiple_of(channels);
        ensure!(is_whole, InvalidValue, "the WAV file has {channels} channels in frames of {frame_size} bytes");
        let sample_size = frame_size / channels;
        let read_sample: fn(&[u8]) -> f32 = match (encoding, sample_size) {
            (INTEGERS, 1) => |bytes| (f32::from(bytes[0]) - 128.0) / 128.0,
            (INTEGERS, 2..=4) => |bytes| (number(bytes) << (32 - 8 * bytes.len())) as i32 as f32 / 2_147_483_648.0,
            (FLOATS, 4) => bytemuck::pod_read_unaligned,
            (FLOATS, 8) => |bytes| bytemuck::pod_read_unaligned::<f64>(bytes) as f32,
            _ => bail!(InvalidValue, "the WAV file is compressed, with encoding {encoding}: save it as PCM"),
        };
        Ok(Self { rate, channels, data: &data[..data.len() / frame_size * frame_size], sample_size, read_sample })
    }

    /// From -1 to 1, with the channels interleaved.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = f32> {
        self.data.chunks_exact(self.sample_size).map(self.read_sample)
    }
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte))
}

fn truncated() -> Error {
    err!(InvalidValue, "the WAV file is truncated")
}

fn chunk<'a>(file: &'a [u8], name: &[u8; 4]) -> Result<&'a [u8]> {
    let mut rest = &file[12..];
    loop {
        let (header, after) = rest.split_at_checked(8).ok_or_else(truncated)?;
        let len = number(&header[4..]);
        if header.starts_with(name) {
            // A recorder that was stopped short leaves a header which says that the file ends here.
            let is_unfinished = len == 0 && number(&file[4..8]) <= file.len() - after.len();
            let body = after.get(..len).filter(|_| !is_unfinished);
            return body.or((is_unfinished || len >= ENDLESS).then_some(after)).ok_or_else(truncated);
        }
        rest = after.get(len.saturating_add(len % 2)..).unwrap_or_default();
    }
}
