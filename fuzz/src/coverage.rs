//! The counters that LLVM puts on each edge of an instrumented build. Any other build has none.

use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

static START: AtomicPtr<u8> = AtomicPtr::new(std::ptr::dangling_mut());
static LEN: AtomicUsize = AtomicUsize::new(0);

/// Instrumented code calls this before `main`.
#[unsafe(no_mangle)]
extern "C" fn __sanitizer_cov_8bit_counters_init(start: *mut u8, end: *mut u8) {
    START.store(start, Relaxed);
    LEN.store(end.addr() - start.addr(), Relaxed);
}

pub fn edges() -> usize {
    LEN.load(Relaxed)
}

pub fn clear() {
    // SAFETY: the counters are a static array of this length.
    unsafe { START.load(Relaxed).write_bytes(0, edges()) }
}

/// Marks the edges that have run since [`clear`], and says whether any is new.
pub fn merge_into(seen: &mut [u8]) -> bool {
    const BLOCK: usize = 512;
    let (start, mut is_new) = (START.load(Relaxed), false);
    for (block, seen) in seen[..edges()].chunks_mut(BLOCK).enumerate() {
        let counters = start.wrapping_add(block * BLOCK);
        // SAFETY: both have this many bytes. The C library is not instrumented, and so is much the faster.
        if unsafe { libc::memcmp(counters.cast(), [0u8; BLOCK].as_ptr().cast(), seen.len()) } == 0 {
            continue;
        }
        let mut copy = [0u64; BLOCK / 8];
        // SAFETY: as above. A copy, because this very code changes some counters.
        unsafe { counters.copy_to(copy.as_mut_ptr().cast(), seen.len()) };
        for (word, seen) in copy.iter().zip(seen.chunks_mut(8)).filter(|(word, _)| **word != 0) {
            for (count, seen) in word.to_ne_bytes().into_iter().zip(seen) {
                if count != 0 && *seen == 0 {
                    (*seen, is_new) = (1, true);
                }
            }
        }
    }
    is_new
}
