//! Files mapped into memory.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;

use memmap2::{Mmap, MmapOptions};

use super::Source;

/// A read-only part of a file.
pub(crate) struct Mapping(Mmap);

impl Mapping {
    /// Maps `len` bytes from `offset`, or the rest of the file.
    pub fn new(file: &File, offset: u64, len: Option<u64>) -> io::Result<Self> {
        let size = file.metadata()?.len();
        let len = len.unwrap_or(size.saturating_sub(offset));
        // Touching a page past the end of the file would kill the process.
        if offset.checked_add(len).is_none_or(|end| end > size) {
            let message = format!("{len} bytes at offset {offset} reach past the file's {size} bytes");
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, message));
        }
        let len = usize::try_from(len).map_err(io::Error::other)?;
        // SAFETY: the app must not shorten or rewrite a model's file while the model lives, as the docs say.
        Ok(Self(unsafe { MmapOptions::new().offset(offset).len(len).map(file)? }))
    }
}

impl Source for Mapping {
    fn bytes(&self) -> &[u8] {
        &self.0
    }

    #[cfg(unix)]
    fn release(&self, range: Range<usize>) {
        /// Below this, the system call costs more than the pages are worth.
        const SMALLEST: usize = 96 << 10;
        if range.len() >= SMALLEST {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            // SAFETY: the mapping is read-only, so a later read brings the same bytes back from the file.
            if let Err(error) = unsafe { self.0.unchecked_advise_range(advice, range.start, range.len()) } {
                log::debug!("the model's pages stay resident: {error}");
            }
        }
    }
}
