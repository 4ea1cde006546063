//! Has large allocations fail, once for each chain of calls that asks for one. Serin must then give an error, not abort.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

const FRAMES: usize = 24;
const CHAINS: usize = 1 << 22;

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
/// Whether each chain has been refused, by its hash.
static TRIED: OnceLock<&[AtomicBool]> = OnceLock::new();

/// Call this before forking, so that a worker skips the chains that ended the ones before it.
pub fn start() {
    TRIED.get_or_init(|| {
        // SAFETY: the mapping holds that many zeros, which are valid flags, and is never unmapped.
        unsafe { std::slice::from_raw_parts(crate::watch::shared_zeros(CHAINS).cast(), CHAINS) }
    });
}

/// Repeats the run of a file until no allocation is refused, and gives the last result.
pub fn until_served<T>(file: &[u8], mut run: impl FnMut() -> T) -> T {
    // What is parsed from the file stays below this.
    LARGE_BYTES.store((64 << 10) + 8 * file.len(), Relaxed);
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

/// Whether an abort in this function follows a refusal that it need not survive.
pub fn excuses(function: &str) -> bool {
    HAS_REFUSED.load(Relaxed) && EXEMPT.iter().any(|code| function.contains(code))
}

pub fn refuses(bytes: usize) -> bool {
    let is_large = IS_IN_SERIN.load(Relaxed) && bytes >= LARGE_BYTES.load(Relaxed);
    let Some(tried) = TRIED.get().filter(|_| is_large) else { return false };
    let (mut chain, mut hasher) = ([std::ptr::null_mut(); FRAMES], DefaultHasher::new());
    // SAFETY: it writes at most that many addresses, and does not use Rust's allocator.
    unsafe { libc::backtrace(chain.as_mut_ptr(), FRAMES as i32) };
    chain.hash(&mut hasher);
    let is_new = !tried[hasher.finish() as usize % CHAINS].swap(true, Relaxed);
    if is_new {
        HAS_REFUSED.store(true, Relaxed);
        // The report of an abort allocates too.
        end();
    }
    is_new
}
