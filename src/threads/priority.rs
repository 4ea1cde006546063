//! Keeps a thread that works for another at that one's priority.
//!
//! Only Apple's systems need this. There a new thread starts in the default quality-of-service class whatever its
//! creator's, and the class decides which cores it gets. Linux and Android hand a thread's niceness down.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

const HAS_CLASSES: bool = cfg!(target_vendor = "apple");

/// The class of the thread that last gave a pool work.
#[derive(Default)]
pub(super) struct CallersPriority(AtomicU32);

impl CallersPriority {
    pub fn record(&self) {
        // Reading first keeps the cache line shared with the workers.
        if HAS_CLASSES && self.0.load(Relaxed) != system::class() {
            self.0.store(system::class(), Relaxed);
        }
    }

    pub fn adopt(&self) {
        if HAS_CLASSES {
            system::set_class(self.0.load(Relaxed));
        }
    }
}

/// Has `work` run at the present thread's priority, on the new thread that calls it.
#[doc(hidden)]
pub fn at_callers_priority<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let priority = CallersPriority::default();
    priority.record();
    move || {
        priority.adopt();
        work()
    }
}

pub(super) use system::yield_core;

#[cfg(target_vendor = "apple")]
#[allow(unsafe_code)]
mod system {
    use std::ffi::{c_int, c_uint};

    const QOS_CLASS_UNSPECIFIED: c_uint = 0;
    const QOS_CLASS_DEFAULT: c_uint = 0x15;
    const MACH_PORT_NULL: c_uint = 0;
    const SWITCH_OPTION_NONE: c_int = 0;

    // SAFETY: these are the declarations of <sys/qos.h>, <pthread/qos.h> and <mach/mach_traps.h>. Each takes any
    // numbers, and touches no memory of ours. The `libc` crate's enum would not hold the system's private classes.
    unsafe extern "C" {
        safe fn qos_class_self() -> c_uint;
        safe fn pthread_set_qos_class_self_np(class: c_uint, relative_priority: c_int) -> c_int;
        safe fn thread_switch(thread: c_uint, option: c_int, milliseconds: c_uint) -> c_int;
    }

    /// A thread with a scheduling policy of its own, such as one for audio, has no class.
    pub fn class() -> u32 {
        match qos_class_self() {
            QOS_CLASS_UNSPECIFIED => QOS_CLASS_DEFAULT,
            class => class,
        }
    }

    /// If the system refuses, the thread only keeps the class that it has.
    pub fn set_class(wanted: u32) {
        if wanted != class() {
            pthread_set_qos_class_self_np(wanted, 0);
        }
    }

    /// Offers the core to a waiting thread. `sched_yield` would also drop this one to the lowest priority, for up to
    /// 10 ms.
    pub fn yield_core() {
        thread_switch(MACH_PORT_NULL, SWITCH_OPTION_NONE, 0);
    }
}

#[cfg(not(target_vendor = "apple"))]
mod system {
    pub use std::thread::yield_now as yield_core;

    pub fn class() -> u32 {
        0
    }

    pub fn set_class(_: u32) {}
}
