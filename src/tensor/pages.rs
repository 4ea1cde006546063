//! Large buffers straight from the system, backed by as few page faults as it allows.
//!
//! Faulting in small pages one at a time is most of the start-up of a model whose weights are packed. A huge page takes
//! a tenth of their time, and small pages that one call faults in take two thirds.

use std::ops::Range;
use std::sync::Arc;

use memmap2::{MmapOptions, MmapRaw};

use super::Block;
use super::bytes::ALIGNMENT;
use crate::error::Result;

const HUGE_PAGE: usize = 2 << 20;
/// What a last huge page may leave unused.
const MOST_UNUSED: usize = 704 << 10;
/// Fewer bytes than this are quicker in small pages than in a huge one that is then cut down.
const LEAST_OF_HUGE_PAGE: usize = 512 << 10;
/// Below this, the allocator's recycled memory is quicker than system calls.
pub(super) const SMALLEST: usize = 96 << 10;
/// Small pages are faulted in by one call for at least this many bytes, if they are expected to be used.
const POPULATED_AT_ONCE: usize = 128 << 10;

/// Whether this system takes any [`Advice`].
const TAKES_ADVICE: bool = cfg!(any(target_os = "linux", target_os = "android"));

/// Zeroed memory that is handed out in order, and given back when its last block is dropped.
///
/// Positions count from the mapping's first huge page, if it may have any.
pub(crate) struct Pages {
    mapping: Arc<MmapRaw>,
    origin: usize,
    capacity: usize,
    next: usize,
    /// Where the blocks that are still to come are expected to end.
    expected_end: usize,
    /// The end of what has been asked to be huge pages, or else faulted in.
    advised_end: usize,
    populated_end: usize,
    /// Whether huge pages are faulted in too. A system that has none to give then has not one fault for each small one.
    is_written_at_once: bool,
}

impl Pages {
    /// Address space for `capacity` bytes, of which `expected` will be written as soon as they are taken. `None` if it is
    /// not worth it, or not there.
    pub fn new(expected: usize, capacity: usize) -> Option<Self> {
        // Huge pages need room to align their start, and for the rest of the last one.
        let may_have_huge_pages = capacity > HUGE_PAGE - MOST_UNUSED - ALIGNMENT;
        let alignment = if may_have_huge_pages { HUGE_PAGE } else { ALIGNMENT };
        let capacity = capacity.checked_next_multiple_of(alignment)?;
        let len = capacity.checked_add(alignment)?;
        let mapping = (expected >= SMALLEST).then(|| MmapOptions::new().len(len).map_anon())?.ok()?;
        Some(Self {
            origin: mapping.as_ptr().addr().wrapping_neg() % alignment,
            capacity,
            mapping: Arc::new(mapping.into()),
            next: 0,
            expected_end: expected.min(capacity),
            advised_end: 0,
            populated_end: 0,
            is_written_at_once: true,
        })
    }

    /// For `len` bytes that are written little by little.
    pub fn filled_slowly(len: usize) -> Option<Self> {
        Some(Self { is_written_at_once: false, ..Self::new(len, len)? })
    }

    /// A block that is about to be written all over.
    pub fn block(len: usize) -> Result<Block> {
        /// A larger one is faulted in as it is written, by work that threads share and a cancel can stop.
        const LARGEST_POPULATED: usize = 16 << 20;
        let pages = if len <= LARGEST_POPULATED { Self::new(len, len) } else { Self::filled_slowly(len) };
        pages.and_then(|mut pages| pages.take(len)).map_or_else(|| Block::zeroed(len), Ok)
    }

    /// Corrects the forecast: this many bytes are still to be taken.
    pub fn expect(&mut self, bytes: usize) {
        self.expected_end = self.next.saturating_add(bytes).min(self.capacity);
    }

    /// The next `len` bytes, if there is room here and under the memory limit.
    pub fn take(&mut self, len: usize) -> Option<Block> {
        let least_end = self.next.checked_add(len).filter(|&end| end <= self.capacity)?;
        self.expected_end = self.expected_end.max(least_end);
        let gap = self.next..self.next + self.gap_before(len);
        #[allow(unsafe_code)]
        // SAFETY: the range is aligned and handed out once. It is inside the mapping, since a gap only moves it towards
        // the end of the huge page that `expected_end` is in, and then the capacity is whole huge pages.
        let mut block = unsafe { Block::within(self.mapping.clone(), self.origin + gap.end, len) }.ok()?;
        self.expected_end += gap.len();
        self.next = (gap.end + len).next_multiple_of(ALIGNMENT);
        if !gap.is_empty() {
            // A huge page can only be cut down once it is there.
            self.populated_end = self.populated_end.max(gap.end);
            self.make_ready(gap.end + 1);
            *std::hint::black_box(&mut block[0]) = 0;
            give_back(self.addresses(gap));
        }
        self.make_ready(self.next);
        Some(block)
    }

    /// As [`Self::take`], for a block that may die long before the others, and then gives its pages back.
    pub fn lend(&mut self, len: usize) -> Option<Block> {
        TAKES_ADVICE.then(|| self.take(len))?.map(Block::given_back_when_dropped)
    }

    /// The bytes to leave out, so that the last huge page is full.
    ///
    /// Cutting that page down afterwards would raise the peak. So the gap comes at the last moment when a whole huge page
    /// is still to follow, which is also when the forecast is best.
    fn gap_before(&self, len: usize) -> usize {
        let remaining = self.expected_end - self.next;
        let is_time = remaining > HUGE_PAGE && remaining - len <= HUGE_PAGE;
        let in_last_page = self.expected_end % HUGE_PAGE;
        let pays = TAKES_ADVICE && self.is_written_at_once && in_last_page >= LEAST_OF_HUGE_PAGE;
        if is_time && pays { (HUGE_PAGE - in_last_page) / ALIGNMENT * ALIGNMENT } else { 0 }
    }

    /// Asks for huge pages up to `end` as far as they will be well used, and faults the pages in.
    fn make_ready(&mut self, end: usize) {
        let first_huge = self.advised_end.next_multiple_of(HUGE_PAGE);
        let well_used_end = (self.expected_end + MOST_UNUSED) / HUGE_PAGE * HUGE_PAGE;
        let huge_end = well_used_end.min(end.next_multiple_of(HUGE_PAGE));
        if huge_end > first_huge {
            advise(Advice::Huge, self.addresses(first_huge..huge_end));
            self.advised_end = huge_end;
        }
        let start = if self.is_written_at_once { self.populated_end } else { self.advised_end };
        if end > start {
            self.populated_end = (start + POPULATED_AT_ONCE).min(self.expected_end).max(end);
            // A step ahead must not put small pages where a huge one may yet go.
            self.populated_end = self.populated_end.min(end.next_multiple_of(HUGE_PAGE));
            self.advised_end = self.advised_end.max(self.populated_end);
            advise(Advice::Populate, self.addresses(start..self.populated_end));
        }
    }

    fn addresses(&self, positions: Range<usize>) -> Range<*mut u8> {
        let address = |position: usize| self.mapping.as_mut_ptr().wrapping_add(self.origin + position);
        address(positions.start)..address(positions.end)
    }
}

/// Faults in the pages of bytes that are about to be written.
pub(super) fn populate(bytes: &mut [u8]) {
    advise(Advice::Populate, bytes.as_mut_ptr_range());
}

/// Lets the system have the whole pages within a part of a [`Pages`] that is never used again.
pub(super) fn give_back(addresses: Range<*mut u8>) {
    // Or else the system would in time make the huge page whole again.
    advise(Advice::NotHuge, addresses.clone());
    advise(Advice::Discard, addresses);
}

#[derive(Clone, Copy)]
enum Advice {
    Huge,
    NotHuge,
    Populate,
    Discard,
}

/// A system that refuses is only slower. `memmap2` has these kinds of advice for Linux alone, and not for Android.
#[cfg(any(target_os = "linux", target_os = "android"))]
#[allow(unsafe_code)]
fn advise(advice: Advice, Range { start, end }: Range<*mut u8>) {
    // SAFETY: `sysconf` takes any name, and touches no memory of ours.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let touched = start.addr() / page * page..end.addr();
    let covered = start.addr().next_multiple_of(page)..end.addr() / page * page;
    let (advice, pages) = match advice {
        Advice::Huge => (libc::MADV_HUGEPAGE, covered),
        Advice::NotHuge => (libc::MADV_NOHUGEPAGE, covered),
        Advice::Populate => (libc::MADV_POPULATE_WRITE, touched),
        Advice::Discard => (libc::MADV_DONTNEED, covered),
    };
    if !pages.is_empty() {
        // SAFETY: only `Discard` changes what pages hold, and `give_back` is given bytes that no block has.
        unsafe { libc::madvise(start.with_addr(pages.start).cast(), pages.len(), advice) };
    }
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn advise(_: Advice, _: Range<*mut u8>) {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_start_as_zeros_and_keep_their_bytes_whatever_was_expected() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..12 {
            let mut pages = Pages::new(random.usize(SMALLEST..6 << 20), 6 << 20).unwrap();
            let mut kept = Vec::new();
            for mark in 1..=u8::MAX {
                if random.bool() {
                    pages.expect(random.usize(..5 << 20));
                }
                let len = random.usize(..3 << 20) >> random.u32(..12);
                let is_lent = TAKES_ADVICE && random.bool();
                let Some(mut block) = (if is_lent { pages.lend(len) } else { pages.take(len) }) else { break };
                assert!(block[..] == vec![0; len] && block.start().addr() % ALIGNMENT == 0);
                block.copy_from_slice(&vec![mark; len]);
                kept.extend((!is_lent).then_some((block, mark)));
            }
            assert!(kept.iter().all(|(block, mark)| block[..] == vec![*mark; block.len()]));
        }
    }

    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    #[allow(unsafe_code)]
    fn resident_bytes(pages: &Pages) -> usize {
        // SAFETY: `sysconf` takes any name, and touches no memory of ours.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let mut flags = vec![0; pages.mapping.len().div_ceil(page)];
        // SAFETY: the range is mapped, and there is a flag for each of its pages.
        let status =
            unsafe { libc::mincore(pages.mapping.as_mut_ptr().cast(), pages.mapping.len(), flags.as_mut_ptr()) };
        assert_eq!(status, 0);
        flags.iter().filter(|&flag| flag & 1 != 0).count() * page
    }

    /// Not for other CPUs, whose tests may run in an emulator that ignores advice.
    #[test]
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    fn neither_the_rest_of_a_huge_page_nor_a_dropped_loan_stays_resident() {
        const LEN: usize = 700 << 10;
        const ROUNDING: usize = 256 << 10;
        let mut pages = Pages::new(5 * LEN, 5 * LEN).unwrap();
        let mut blocks = Vec::from_iter((0..4).map(|_| pages.take(LEN).unwrap()));
        blocks.push(pages.lend(LEN).unwrap());
        blocks.iter_mut().for_each(|block| block.fill(1));
        assert!(resident_bytes(&pages).abs_diff(5 * LEN) < ROUNDING);
        blocks.pop();
        assert!(resident_bytes(&pages).abs_diff(4 * LEN) < ROUNDING);
    }
}
