//! Stops an invoke or a load from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// A flag that stops an invoke or a load, which then fails with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled).
///
/// Clones share the flag, and may be used from any thread.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(pub(crate) Arc<AtomicBool>);

impl CancelToken {
    /// A token that is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Raises the flag.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Lowers the flag.
    pub fn reset(&self) {
        self.0.store(false, Ordering::Relaxed);
    }

    /// Whether the flag is raised.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// A cancel flag as one invoke sees it. A kernel that may run for long leaves its output unfinished once this is due.
pub(crate) struct Stop<'a> {
    flag: &'a AtomicBool,
    /// The app may lower the flag again, but what a kernel left unfinished must never pass for a result.
    was_seen: AtomicBool,
}

impl<'a> Stop<'a> {
    pub const fn new(flag: &'a AtomicBool) -> Self {
        Self { flag, was_seen: AtomicBool::new(false) }
    }

    /// For work whose result is kept, such as a constant or a recurrent state.
    pub fn never() -> &'static Stop<'static> {
        static LOWERED: AtomicBool = AtomicBool::new(false);
        static NEVER: Stop<'_> = Stop::new(&LOWERED);
        &NEVER
    }

    #[inline]
    pub fn is_due(&self) -> bool {
        if self.flag.load(Ordering::Relaxed) {
            self.was_seen.store(true, Ordering::Relaxed);
        }
        self.was_seen.load(Ordering::Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stop_stays_due_once_it_is_seen() {
        let token = CancelToken::new();
        let stop = Stop::new(&token.0);
        assert!(!stop.is_due());
        token.cancel();
        assert!(stop.is_due());
        token.reset();
        assert!(stop.is_due());
    }
}
