//! What makes an interpreter, a pipeline or a conversation safe to call, cancel and close from any thread.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, TryLockError, TryLockResult};

use super::CancelToken;
use crate::error::{Result, err};

/// A value that serves one call at a time, and whose long calls any thread can cancel.
///
/// A second caller never waits: it gets an error of kind [`Busy`](crate::ErrorKind::Busy). A panic in one call does
/// not lock later ones out. The API of every other language keeps its interpreters and pipelines in one of these.
pub struct Guarded<T> {
    /// What messages call the value.
    name: &'static str,
    value: RwLock<T>,
    own_token: CancelToken,
    /// The token of the call in progress, if it brought one.
    callers_token: Mutex<Option<CancelToken>>,
    is_closed: AtomicBool,
}

// SAFETY: threads share the value only through `read`, which demands `T: Sync`. Every other method lends it to one
// thread at a time, as a `Mutex` does.
unsafe impl<T: Send> Sync for Guarded<T> {}

impl<T> Guarded<T> {
    /// Guards `value`. A cancel raises `token`, so pass the one that the value's own calls obey, if it has one.
    pub fn new(name: &'static str, value: T, token: CancelToken) -> Self {
        Self {
            name,
            value: RwLock::new(value),
            own_token: token,
            callers_token: Mutex::new(None),
            is_closed: AtomicBool::new(false),
        }
    }

    /// Lends the value to a call that only reads it. Such calls may overlap each other.
    pub fn read(&self) -> Result<impl Deref<Target = T>>
    where
        T: Sync,
    {
        self.admit(self.value.try_read())
    }

    /// Lends the value to a call that runs alone.
    pub fn enter(&self) -> Result<impl DerefMut<Target = T>> {
        self.admit(self.value.try_write())
    }

    /// Runs a long call alone, and gives it the token to obey: the caller's, or else one that starts lowered.
    /// [`Self::cancel`] and [`Self::close`] raise either.
    ///
    /// The only error is that the value is busy.
    pub fn run<R>(&self, token: Option<&CancelToken>, call: impl FnOnce(&mut T, &CancelToken) -> R) -> Result<R> {
        let mut value = self.enter()?;
        let _obeyed = token.map(|token| Obeyed::new(&self.callers_token, token));
        if token.is_none() {
            self.own_token.reset();
        }
        let token = token.unwrap_or(&self.own_token);
        // With the fence in `close`: either this sees the close, or the close's cancel comes after the lines above.
        fence(Ordering::SeqCst);
        if self.is_closed.load(Ordering::Relaxed) {
            token.cancel();
        }
        Ok(call(&mut value, token))
    }

    /// Cancels the call in progress, if there is one.
    pub fn cancel(&self) {
        self.own_token.cancel();
        if let Some(token) = &*lock(&self.callers_token) {
            token.cancel();
        }
    }

    /// Cancels the call in progress, and every later one of [`Self::run`].
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        self.cancel();
    }

    fn admit<Guard>(&self, attempt: TryLockResult<Guard>) -> Result<Guard> {
        match attempt {
            Ok(guard) => Ok(guard),
            Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => Err(err!(Busy, "the {} is in use by another call", self.name)),
        }
    }
}

/// Keeps a caller's token where a cancel finds it, until the call ends or panics.
struct Obeyed<'a>(&'a Mutex<Option<CancelToken>>);

impl<'a> Obeyed<'a> {
    fn new(place: &'a Mutex<Option<CancelToken>>, token: &CancelToken) -> Self {
        *lock(place) = Some(token.clone());
        Self(place)
    }
}

impl Drop for Obeyed<'_> {
    fn drop(&mut self) {
        *lock(self.0) = None;
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;
    use crate::ErrorKind;

    fn counter() -> Guarded<u32> {
        Guarded::new("counter", 0, CancelToken::new())
    }

    #[test]
    fn readers_overlap_and_a_writer_runs_alone() {
        let guarded = counter();
        let reader = guarded.read().unwrap();
        assert!(guarded.read().is_ok());
        let error = guarded.enter().err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Busy);
        assert_eq!(error.message(), "the counter is in use by another call");
        drop(reader);
        assert!(guarded.run(None, |_, _| guarded.read().is_err()).unwrap());
    }

    #[test]
    fn a_cancel_reaches_only_the_call_in_progress() {
        let guarded = counter();
        let is_reached = |_: &mut u32, token: &CancelToken| {
            assert!(!token.is_cancelled());
            guarded.cancel();
            token.is_cancelled()
        };
        guarded.cancel();
        assert!(guarded.run(None, is_reached).unwrap());
        assert!(guarded.run(Some(&CancelToken::new()), is_reached).unwrap());

        let finished = CancelToken::new();
        guarded.run(Some(&finished), |_, _| ()).unwrap();
        guarded.cancel();
        assert!(!finished.is_cancelled());
    }

    #[test]
    fn a_close_cancels_every_later_call() {
        let guarded = counter();
        guarded.close();
        for token in [None, Some(&CancelToken::new())] {
            assert!(guarded.run(token, |_, token| token.is_cancelled()).unwrap());
        }
    }

    #[test]
    fn a_panic_leaves_the_value_usable() {
        let guarded = counter();
        let fail = |value: &mut u32, _: &CancelToken| {
            *value = 1;
            panic!("on purpose")
        };
        assert!(catch_unwind(AssertUnwindSafe(|| guarded.run(None, fail))).is_err());
        assert_eq!(*guarded.enter().unwrap(), 1);
    }
}
