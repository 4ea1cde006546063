//! The bytes of a string tensor.
//!
//! The layout is TensorFlow Lite's: a 32-bit count, `count + 1` 32-bit offsets from the start, then the text.

use super::{Block, Bytes};
use crate::error::{Result, ensure};

const WORD: usize = size_of::<u32>();

/// The strings of a tensor, in row-major order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Strings<'a> {
    bytes: &'a [u8],
    count: usize,
}

impl<'a> Strings<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut strings = Self { bytes, count: 0 };
        ensure!(bytes.len() >= WORD, InvalidValue, "a string tensor has no header");
        strings.count = strings.word(0);
        if strings.count > 0 {
            ensure!(strings.count < bytes.len() / WORD - 1, InvalidValue, "a string tensor is cut short");
            let offsets = &bytes.as_chunks::<WORD>().0[1..strings.count + 2];
            // With no early exit, the loop is vectorised.
            let ordered = offsets
                .iter()
                .zip(&offsets[1..])
                .fold(true, |ordered, (&start, &end)| ordered & (u32::from_ne_bytes(start) <= u32::from_ne_bytes(end)));
            let inside = strings.word(strings.count + 1) <= bytes.len();
            ensure!(ordered && inside, InvalidValue, "a string tensor has offsets outside its text");
        }
        Ok(strings)
    }

    /// Lays out `string(0)` to `string(count - 1)`.
    pub fn encode<'s>(count: usize, string: &dyn Fn(usize) -> &'s [u8]) -> Result<Bytes> {
        Self::encode_in(&|len| Ok(Block::zeroed(len)?.into()), count, string)
    }

    /// As [`Self::encode`], in a buffer that `allocate` gives for a size.
    pub fn encode_in<'s>(
        allocate: &dyn Fn(usize) -> Result<Bytes>,
        count: usize,
        string: &dyn Fn(usize) -> &'s [u8],
    ) -> Result<Bytes> {
        const LIMIT: usize = i32::MAX as usize;
        let header = count.saturating_add(2).saturating_mul(WORD);
        let mut size = header;
        for index in 0..count {
            ensure!(size <= LIMIT, LimitExceeded, "a string tensor is past the limit of {LIMIT} bytes");
            size = size.saturating_add(string(index).len());
        }
        ensure!(size <= LIMIT, LimitExceeded, "a string tensor is past the limit of {LIMIT} bytes");
        let mut bytes = allocate(size)?;
        let (words, text) = bytes.make_mut()?.split_at_mut(header);
        let words: &mut [u32] = bytemuck::cast_slice_mut(words);
        (words[0], words[1]) = (count as u32, header as u32);
        let mut end = 0;
        for index in 0..count {
            let string = string(index);
            text[end..][..string.len()].copy_from_slice(string);
            end += string.len();
            words[index + 2] = (header + end) as u32;
        }
        Ok(bytes)
    }

    pub fn len(&self) -> usize {
        self.count
    }

    /// The string at `index`, which must be below [`Self::len`].
    #[inline]
    pub fn get(&self, index: usize) -> &'a [u8] {
        let offsets = &self.bytes.as_chunks::<WORD>().0[index + 1..index + 3];
        &self.bytes[u32::from_ne_bytes(offsets[0]) as usize..u32::from_ne_bytes(offsets[1]) as usize]
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = &'a [u8]> + Clone {
        (0..self.count).map(move |index| self.get(index))
    }

    #[inline]
    fn word(&self, index: usize) -> usize {
        bytemuck::pod_read_unaligned::<u32>(&self.bytes[index * WORD..][..WORD]) as usize
    }
}
