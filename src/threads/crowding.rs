//! Moves a worker off the core of the thread that it works for.
//!
//! Linux may start or wake a thread on the core of the one that asked, and leave both there for tens of milliseconds
//! while another core is idle. In a virtual machine it often does. Android is left to its own scheduler, which knows
//! which cores are fast.

#[cfg(target_os = "linux")]
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// The core that last woke a pool's workers.
#[derive(Default)]
pub(super) struct CallersCore(#[cfg(target_os = "linux")] AtomicI32);

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
impl CallersCore {
    pub fn record(&self) {
        // SAFETY: the call takes nothing, and touches no memory of ours.
        self.0.store(unsafe { libc::sched_getcpu() }, Relaxed);
    }

    /// Leaves that core, if this thread is on it and may use a core for each of `threads`.
    pub fn avoid(&self, threads: usize) {
        const SIZE: usize = size_of::<libc::cpu_set_t>();
        let core = self.0.load(Relaxed);
        // SAFETY: a set is plain bits, the calls are given its size, and the core's number is within it.
        unsafe {
            if !(0..libc::CPU_SETSIZE).contains(&core) || libc::sched_getcpu() != core {
                return;
            }
            let mut allowed: libc::cpu_set_t = std::mem::zeroed();
            if libc::sched_getaffinity(0, SIZE, &mut allowed) != 0 || (libc::CPU_COUNT(&allowed) as usize) < threads {
                return;
            }
            let mut others = allowed;
            libc::CPU_CLR(core as usize, &mut others);
            // The first call moves the thread, and the second leaves it free again.
            libc::sched_setaffinity(0, SIZE, &others);
            libc::sched_setaffinity(0, SIZE, &allowed);
        }
    }
}

#[cfg(not(target_os = "linux"))]
impl CallersCore {
    pub fn record(&self) {}

    pub fn avoid(&self, _threads: usize) {}
}
