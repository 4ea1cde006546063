//! Files mapped into memory.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use memmap2::{Mmap, MmapOptions};

use super::watch::{Watch, read_exact_at};
use super::{Block, Bytes, Source};
use crate::error::{Result, err};

/// Up to this size a file is copied, which costs less than asking before each invoke whether it has changed.
const LARGEST_COPIED: u64 = 64 << 10;

/// A read-only part of a file.
pub(crate) struct Mapping {
    pages: Mmap,
    watch: Watch,
    /// The bytes that are done with, but have not been given back yet.
    #[cfg_attr(not(unix), allow(dead_code, reason = "only Unix gives pages back"))]
    unreleased: AtomicUsize,
}

impl Mapping {
    /// `len` bytes of a file from `offset`, or the rest of it. Call [`Bytes::check_unchanged`] before reading them in
    /// any later call of the API.
    pub fn bytes_of(file: File, offset: u64, len: Option<u64>) -> io::Result<Bytes> {
        let size = file.metadata()?.len();
        let len = len.unwrap_or(size.saturating_sub(offset));
        // Touching a page past the end of the file would kill the process.
        if offset.checked_add(len).is_none_or(|end| end > size) {
            let message = format!("{len} bytes at offset {offset} reach past the file's {size} bytes");
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, message));
        }
        if len <= LARGEST_COPIED {
            let mut copy = Block::zeroed(len as usize).map_err(io::Error::other)?;
            return read_exact_at(&file, &mut copy, offset).map(|()| copy.into());
        }
        let mut options = MmapOptions::new();
        options.offset(offset).len(usize::try_from(len).map_err(io::Error::other)?);
        // SAFETY: the range is within the file, and each call of the API asks the watch whether it is still the same
        // before it reads. The docs forbid a change during a call, which no process can defend itself against.
        let pages = unsafe { options.map(&file)? };
        let watch = Watch::new(file, offset..offset + len)?;
        Ok(Bytes::new(Self { pages, watch, unreleased: AtomicUsize::new(0) }))
    }

    /// The file, unless it is closed, and the offset there of a `part` of these bytes.
    pub(super) fn place_in_file(&self, part: &[u8]) -> Option<(Arc<File>, u64)> {
        let (file, start) = self.watch.file()?;
        Some((file, start + (part.as_ptr().addr() - self.pages.as_ptr().addr()) as u64))
    }

    pub fn watch(&self) -> &Watch {
        &self.watch
    }
}

impl Source for Mapping {
    fn bytes(&self) -> &[u8] {
        &self.pages
    }

    fn check_unchanged(&self) -> Result<()> {
        match self.watch.has_changed() {
            Ok(false) => Ok(()),
            Ok(true) => Err(err!(Io, "the model's file has changed since it was loaded: load it again")),
            Err(error) => Err(err!(Io, "the model's file can no longer be read: {error}")),
        }
    }

    #[cfg(unix)]
    fn release(&self, range: std::ops::Range<usize>) {
        use std::sync::atomic::Ordering::Relaxed;
        /// Below this, the system call costs more than the pages are worth.
        const SMALLEST_BATCH: usize = 256 << 10;
        /// What was read before lies nearby, and so do the pages that the system mapped along with it.
        const NEIGHBOURHOOD: usize = 2 << 20;
        if self.unreleased.fetch_add(range.len(), Relaxed) + range.len() < SMALLEST_BATCH {
            return;
        }
        self.unreleased.store(0, Relaxed);
        let start = range.start.saturating_sub(NEIGHBOURHOOD);
        let end = range.end.saturating_add(NEIGHBOURHOOD).min(self.pages.len());
        let advice = memmap2::UncheckedAdvice::DontNeed;
        // SAFETY: the mapping is read-only, so a later read brings the same bytes back from the file.
        if let Err(error) = unsafe { self.pages.unchecked_advise_range(advice, start, end - start) } {
            log::debug!("the model's pages stay resident: {error}");
        }
    }
}
