//! Turns each fault into an abort: a panic, even if it is caught; memory that `MemoryBytes` does not count; work that
//! ignores a cancel.

use std::alloc::{GlobalAlloc, Layout, System};
use std::backtrace::Backtrace;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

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
/// The count of ticks while no input runs.
const IDLE: usize = usize::MAX;

static TICKS: AtomicUsize = AtomicUsize::new(IDLE);
static TOKEN: Mutex<Option<CancelToken>> = Mutex::new(None);
static HELD: AtomicUsize = AtomicUsize::new(0);
static MOST_HELD: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Starts to watch this process, which ends at its first fault.
pub fn start() {
    std::panic::set_hook(Box::new(|panic| fault(&panic.to_string())));
    let tick = libc::timeval { tv_sec: 0, tv_usec: TICK_MICROSECONDS };
    let timer = libc::itimerval { it_interval: tick, it_value: tick };
    // SAFETY: `on_tick` waits for no lock until it ends the process, and `setitimer` takes NULL for the old timer.
    unsafe {
        libc::signal(libc::SIGPROF, on_tick as extern "C" fn(i32) as libc::sighandler_t);
        libc::setitimer(libc::ITIMER_PROF, &timer, ptr::null_mut());
    }
}

/// Runs one input, and says whether it took so long as to be cancelled.
pub fn time(run: impl FnOnce()) -> bool {
    TICKS.store(0, Relaxed);
    MOST_HELD.store(HELD.load(Relaxed) + HEAP_BYTES, Relaxed);
    run();
    MOST_HELD.store(usize::MAX, Relaxed);
    TICKS.swap(IDLE, Relaxed) >= TICKS_TO_CANCEL
}

/// Does work of the fuzzer's own in the midst of an input, which is not charged for the time.
pub fn untimed<T>(work: impl FnOnce() -> T) -> T {
    let ticks = TICKS.swap(IDLE, Relaxed);
    let result = work();
    TICKS.store(ticks, Relaxed);
    result
}

/// Has the token cancelled when the input's time is up.
pub fn cancel_in_time(token: CancelToken) {
    *TOKEN.lock().unwrap() = Some(token);
}

/// Reports a fault and where it is, and ends the process.
pub fn fault(what: &str) -> ! {
    scarcity::end();
    MOST_HELD.store(usize::MAX, Relaxed);
    TICKS.store(IDLE, Relaxed);
    eprintln!("FAULT: {what}");
    eprintln!("{}", Backtrace::force_capture());
    std::process::abort()
}

extern "C" fn on_tick(_: i32) {
    let Ok(before) = TICKS.fetch_update(Relaxed, Relaxed, |ticks| (ticks != IDLE).then(|| ticks + 1)) else { return };
    let ticks = before + 1;
    if ticks >= TICKS_TO_CANCEL
        && let Ok(token) = TOKEN.try_lock()
    {
        token.iter().for_each(CancelToken::cancel);
    }
    if ticks == TICKS_TO_HANG {
        fault("a cancel was ignored for five seconds of CPU time");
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
        fault(&format!("memory that no limit counts; the last allocation was of {bytes} bytes"));
    }
    true
}

// SAFETY: each call is either refused with NULL, as the trait allows, or passed on unchanged to `System`.
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the trait has this method's caller pass a layout that is not empty.
        if hold(layout.size()) { unsafe { System.alloc(layout) } } else { ptr::null_mut() }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the trait has this method's caller pass a layout that is not empty.
        if hold(layout.size()) { unsafe { System.alloc_zeroed(layout) } } else { ptr::null_mut() }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the trait has this method's caller pass a block from this allocator, which took it from `System`.
        unsafe { System.dealloc(start, layout) }
    }
}
