//! Large buffers straight from the system, backed by as few page faults as it allows.
//!
//! Faulting in small pages one at a time is most of the start-up of a model whose weights are packed.

use std::sync::Arc;

use memmap2::{MmapOptions, MmapRaw};

use super::Block;
use crate::error::Result;

const HUGE_PAGE: usize = 2 << 20;
/// What a last huge page may leave unused. It takes a tenth of the time of the small pages that it stands for.
const MOST_UNUSED: usize = 768 << 10;
/// Below this, the allocator's recycled memory is quicker than system calls.
const SMALLEST: usize = 96 << 10;
/// Small pages are faulted in by one call for at least this many bytes, if they are certain to be used.
const POPULATED_AT_ONCE: usize = 128 << 10;

/// Zeroed memory that is handed out in order, and given back when its last block is dropped.
pub(crate) struct Pages {
    mapping: Arc<MmapRaw>,
    next: usize,
    /// The end of what has been asked to be huge pages.
    huge_end: usize,
    /// The end of what has been faulted in, past the huge pages.
    populated_end: usize,
    certain_end: usize,
}

impl Pages {
    /// Address space for `capacity` bytes, of which `certain`, no more, will be used. `None` if it is not worth it, or not there.
    pub fn new(certain: usize, capacity: usize) -> Option<Self> {
        let mapping = (certain >= SMALLEST)
            .then(|| MmapOptions::new().len(capacity.saturating_add(HUGE_PAGE + MOST_UNUSED)).map_anon())?
            .ok()?;
        let start = (mapping.as_ptr() as usize).wrapping_neg() % HUGE_PAGE;
        let certain_end = start + certain;
        let mapping = Arc::new(mapping.into());
        let mut pages = Self { mapping, next: start, huge_end: start, populated_end: start, certain_end };
        pages.ask_for_huge_pages(certain_end);
        Some(pages)
    }

    /// A block that is about to be written all over.
    pub fn block(len: usize) -> Result<Block> {
        Self::new(len, len).and_then(|mut pages| pages.take(len)).map_or_else(|| Block::zeroed(len), Ok)
    }

    /// The next `len` bytes, if there is room here and under the memory limit.
    pub fn take(&mut self, len: usize) -> Option<Block> {
        let start = self.next;
        let end = start.checked_add(len).filter(|&end| end <= self.mapping.len())?;
        #[allow(unsafe_code)]
        // SAFETY: the range is inside the mapping, aligned, and handed out once.
        let block = unsafe { Block::within(self.mapping.clone(), start, len) }.ok()?;
        self.next = end.next_multiple_of(super::bytes::ALIGNMENT);
        self.ask_for_huge_pages(end);
        let ready_end = self.huge_end.max(self.populated_end);
        if end > ready_end {
            self.populated_end = (ready_end + POPULATED_AT_ONCE).min(self.certain_end).max(end);
            self.advise(Advice::Populate, ready_end, self.populated_end);
        }
        Some(block)
    }

    /// Only for pages that will be well used.
    fn ask_for_huge_pages(&mut self, used_end: usize) {
        let end = (used_end + MOST_UNUSED).min(self.mapping.len());
        let len = end.saturating_sub(self.huge_end) / HUGE_PAGE * HUGE_PAGE;
        if len > 0 {
            self.advise(Advice::Huge, self.huge_end, self.huge_end + len);
            self.huge_end += len;
        }
    }

    /// A system that refuses is only slower. `memmap2` has these kinds of advice for Linux alone, and not for Android.
    #[cfg(any(target_os = "linux", target_os = "android"))]
    #[allow(unsafe_code)]
    fn advise(&self, advice: Advice, start: usize, end: usize) {
        let advice = match advice {
            Advice::Huge => libc::MADV_HUGEPAGE,
            Advice::Populate => libc::MADV_POPULATE_WRITE,
        };
        // SAFETY: `sysconf` takes any name, and touches no memory of ours.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let start = start - start % page;
        // SAFETY: both callers give a range within the mapping, and neither kind of advice changes what it holds.
        unsafe { libc::madvise(self.mapping.as_mut_ptr().add(start).cast(), end - start, advice) };
    }

    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    fn advise(&self, _: Advice, _start: usize, _end: usize) {}
}

enum Advice {
    Huge,
    Populate,
}
