//! Has large allocations fail, once for each chain of calls that asks for one. Serin must then give an error, not abort.

use std::backtrace::Backtrace;
use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::watch;

/// How many return addresses tell one chain of calls from another.
const FRAMES: usize = 24;
/// An allocation is large from this size, plus a multiple of the file's. What is parsed from a file stays below that.
const SMALL_BYTES: usize = 64 << 10;
const PARSED_BYTES_PER_BYTE: usize = 8;

/// The code that aborts when refused, as `docs/limits.md` says: for a graph's structure, or within another crate.
const EXEMPT: &[&str] = &[
    "serin::graph::Subgraph",
    "serin::import::graphdef::body",
    "serin::import::graphdef::builder::Builder::push",
    "serin::import::graphdef::flow",
    "serin::model::variants",
    "serin::ops::movement::moves",
    "serin::optimize::editor",
    "serin::optimize::inline",
    "serin::optimize::transposes",
    "serin::runtime::arena",
    "serin::runtime::plan",
    "serin::import::keras::files::hdf5",
    "serin::pipeline::decode::audio",
];

static LARGE_BYTES: AtomicUsize = AtomicUsize::new(usize::MAX);
static IS_IN_SERIN: AtomicBool = AtomicBool::new(false);
static HAS_REFUSED: AtomicBool = AtomicBool::new(false);
static SEEN_CHAINS: Mutex<BTreeSet<[usize; FRAMES]>> = Mutex::new(BTreeSet::new());

/// Repeats the run of a file until no allocation is refused, and gives the last result.
pub fn until_served<T>(file: &[u8], mut run: impl FnMut() -> T) -> T {
    LARGE_BYTES.store(SMALL_BYTES + PARSED_BYTES_PER_BYTE * file.len(), Relaxed);
    loop {
        let result = run();
        if !HAS_REFUSED.swap(false, Relaxed) {
            return result;
        }
    }
}

/// Makes a call of Serin's. The fuzzer's own allocations are never refused.
pub fn within<T>(call: impl FnOnce() -> T) -> T {
    IS_IN_SERIN.store(true, Relaxed);
    let result = call();
    end();
    result
}

pub fn end() {
    IS_IN_SERIN.store(false, Relaxed);
}

pub fn refuses(bytes: usize) -> bool {
    // The flag stays down while this allocates and, after a refusal, while an abort is reported.
    if bytes < LARGE_BYTES.load(Relaxed) || !IS_IN_SERIN.swap(false, Relaxed) {
        return false;
    }
    let is_new = SEEN_CHAINS.lock().unwrap().insert(chain_of_calls());
    let is_refused = is_new && !watch::untimed(is_exempt);
    HAS_REFUSED.fetch_or(is_refused, Relaxed);
    IS_IN_SERIN.store(!is_refused, Relaxed);
    is_refused
}

/// Far quicker than a `Backtrace`, which also looks up the names.
fn chain_of_calls() -> [usize; FRAMES] {
    let mut chain = [std::ptr::null_mut(); FRAMES];
    // SAFETY: glibc writes at most as many addresses as it is told, which is the array's length.
    unsafe { libc::backtrace(chain.as_mut_ptr(), FRAMES as i32) };
    chain.map(<*mut libc::c_void>::addr)
}

/// Judges by the innermost of Serin's functions.
fn is_exempt() -> bool {
    let trace = Backtrace::force_capture().to_string();
    let innermost = trace.lines().find(|frame| frame.contains("serin::") || frame.contains("serin_c::"));
    innermost.is_some_and(|frame| EXEMPT.iter().any(|code| frame.contains(code)))
}
