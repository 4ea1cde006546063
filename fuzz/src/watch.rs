//! Notices faults: panics, even if caught; aborts; memory that `MemoryBytes` does not count; work that ignores a cancel.

use std::alloc::{GlobalAlloc, Layout, System};
use std::backtrace::Backtrace;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use serin::CancelToken;

use crate::scarcity;

/// The `MemoryBytes` limit of every model.
pub const MODEL_BYTES: u64 = 4 << 20;
/// What an input may hold on the heap, which leaves room for working copies of its tensors in wider types.
const HEAP_BYTES: usize = 256 << 20;

/// An input is cancelled after two ticks of CPU time, since a model may loop. It has hung if it goes on for seconds.
const TICK_MICROSECONDS: libc::suseconds_t = 25_000;
const TICKS_TO_CANCEL: usize = 2;
const TICKS_TO_HANG: usize = 200;

/// The exit status of a process that has reported its fault.
pub const REPORTED: i32 = 77;
/// That of one that ended for want of memory, where it may.
pub const EXCUSED: i32 = 78;

type Reporter = Box<dyn Fn(Fault) + Send + Sync>;

static TICKS: AtomicUsize = AtomicUsize::new(0);
static TOKEN: Mutex<Option<CancelToken>> = Mutex::new(None);
static HELD: AtomicUsize = AtomicUsize::new(0);
static MOST_HELD: AtomicUsize = AtomicUsize::new(usize::MAX);
static REPORTER: OnceLock<Reporter> = OnceLock::new();

pub struct Fault {
    /// The kind and the place, which tell one fault from another.
    pub title: String,
    pub details: String,
}

/// Starts to watch this process, which ends at its first fault.
pub fn start(reporter: Reporter) {
    assert!(REPORTER.set(reporter).is_ok());
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().filter(|place| !place.file().starts_with('/'));
        let place = place.map(|place| format!("{}:{}", place.file(), place.line()));
        stop("panic", place, &panic.to_string())
    }));
    let tick = libc::timeval { tv_sec: 0, tv_usec: TICK_MICROSECONDS };
    // SAFETY: a handler takes no lock that it could wait for, until it ends the process.
    unsafe {
        libc::signal(libc::SIGABRT, on_abort as extern "C" fn(i32) as libc::sighandler_t);
        libc::signal(libc::SIGPROF, on_tick as extern "C" fn(i32) as libc::sighandler_t);
        libc::setitimer(
            libc::ITIMER_PROF,
            &libc::itimerval { it_interval: tick, it_value: tick },
            &mut std::mem::zeroed(),
        );
    }
}

/// Runs one input, and says whether it was quick.
pub fn time(run: impl FnOnce()) -> bool {
    TICKS.store(0, Relaxed);
    MOST_HELD.store(HELD.load(Relaxed) + HEAP_BYTES, Relaxed);
    // SAFETY: no memory is involved. A deadlock uses no CPU, so the clock must end it.
    unsafe { libc::alarm(900) };
    run();
    MOST_HELD.store(usize::MAX, Relaxed);
    TICKS.swap(0, Relaxed) < TICKS_TO_CANCEL
}

/// Has the token cancelled when the input's time is up.
pub fn cancel_in_time(token: CancelToken) {
    *TOKEN.lock().unwrap() = Some(token);
}

/// Reports a fault at `place`, or else in the innermost of Serin's functions, and ends the process.
pub fn stop(kind: &str, place: Option<String>, details: &str) -> ! {
    scarcity::end();
    MOST_HELD.store(usize::MAX, Relaxed);
    // SAFETY: no memory is involved. The alarm is for a hang that was stopped while it held the allocator's lock.
    unsafe {
        libc::signal(libc::SIGPROF, libc::SIG_IGN);
        libc::alarm(120);
    }
    let trace = Backtrace::force_capture().to_string();
    let frames = trace.lines().filter_map(|line| Some(line.split_once(": ")?.1));
    let own: Vec<&str> = frames.filter(|name| name.contains("serin::") || name.contains("serin_c::")).take(8).collect();
    let place = place.unwrap_or_else(|| own.first().copied().unwrap_or("no known place").to_owned());
    if kind == "abort" && scarcity::excuses(&place) {
        // SAFETY: it ends the process.
        unsafe { libc::_exit(EXCUSED) }
    }
    let fault = Fault { title: format!("{kind} in {place}"), details: format!("{details}\n{}", own.join("\n")) };
    REPORTER.get().into_iter().zip([fault]).for_each(|(report, fault)| report(fault));
    // SAFETY: it ends the process.
    unsafe { libc::_exit(REPORTED) }
}

/// A new mapping of zeros, which forked workers share.
pub fn shared_zeros(len: usize) -> *mut libc::c_void {
    let (access, sharing) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    // SAFETY: it replaces no other mapping.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), len, access, sharing, -1, 0) };
    assert_ne!(start, libc::MAP_FAILED);
    start
}

extern "C" fn on_abort(_: i32) {
    stop("abort", None, "as when a refused allocation is not handled");
}

extern "C" fn on_tick(_: i32) {
    let ticks = TICKS.fetch_add(1, Relaxed) + 1;
    if ticks >= TICKS_TO_CANCEL
        && let Ok(token) = TOKEN.try_lock()
    {
        token.iter().for_each(CancelToken::cancel);
    }
    if ticks == TICKS_TO_HANG {
        stop("hang", None, "it ignored a cancel for five seconds of CPU time");
    }
}

struct Capped;

#[global_allocator]
static ALLOCATOR: Capped = Capped;

/// Counts an allocation, unless it is to fail.
fn hold(bytes: usize) -> bool {
    if scarcity::refuses(bytes) {
        return false;
    }
    if HELD.fetch_add(bytes, Relaxed).saturating_add(bytes) > MOST_HELD.load(Relaxed) {
        MOST_HELD.store(usize::MAX, Relaxed);
        stop("uncounted memory", None, &format!("the last allocation was of {bytes} bytes"));
    }
    true
}

// SAFETY: each call that is not refused is passed on to the system's allocator.
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the same contract.
        if hold(layout.size()) { unsafe { System.alloc(layout) } } else { std::ptr::null_mut() }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the same contract.
        if hold(layout.size()) { unsafe { System.alloc_zeroed(layout) } } else { std::ptr::null_mut() }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the same contract.
        unsafe { System.dealloc(start, layout) }
    }
}
