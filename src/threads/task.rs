//! Work that runs on a thread of its own, as a future that needs no particular runtime.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::thread;

use super::{CancelToken, at_callers_priority};

/// Work in the background, which has already started. Await it, or block on [`Self::wait`]. Dropping it cancels it.
#[must_use = "dropping a task cancels it"]
pub struct Task<T> {
    shared: Arc<Shared<T>>,
    token: CancelToken,
}

struct Shared<T> {
    slot: Mutex<Slot<T>>,
    finished: Condvar,
}

struct Slot<T> {
    result: Option<thread::Result<T>>,
    waker: Option<Waker>,
}

impl<T> Shared<T> {
    fn lock(&self) -> MutexGuard<'_, Slot<T>> {
        self.slot.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Send + 'static> Task<T> {
    pub(crate) fn spawn(work: impl FnOnce(&CancelToken) -> T + Send + 'static) -> Self {
        let slot = Mutex::new(Slot { result: None, waker: None });
        let task = Self { shared: Arc::new(Shared { slot, finished: Condvar::new() }), token: CancelToken::new() };
        let shared = task.shared.clone();
        let token = task.token.clone();
        run_in_background(Box::new(move || {
            let result = catch_unwind(AssertUnwindSafe(|| work(&token)));
            let mut slot = shared.lock();
            slot.result = Some(result);
            let waker = slot.waker.take();
            drop(slot);
            shared.finished.notify_all();
            waker.into_iter().for_each(Waker::wake);
        }));
        task
    }
}

impl<T> Task<T> {
    /// The token that stops the work, which then ends with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled).
    pub fn cancel_token(&self) -> CancelToken {
        self.token.clone()
    }

    /// Blocks until the work ends.
    pub fn wait(self) -> T {
        let mut slot = self.shared.lock();
        loop {
            if let Some(result) = slot.result.take() {
                return result.unwrap_or_else(|panic| resume_unwind(panic));
            }
            slot = self.shared.finished.wait(slot).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

impl<T> Future for Task<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let mut slot = self.shared.lock();
        slot.waker = Some(cx.waker().clone());
        slot.result
            .take()
            .map_or(Poll::Pending, |result| Poll::Ready(result.unwrap_or_else(|panic| resume_unwind(panic))))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.token.cancel();
    }
}

impl<T> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}

/// If the system has no thread to give, the caller's does the work, which is better than losing it.
fn run_in_background(work: Box<dyn FnOnce() + Send>) {
    let work = Arc::new(Mutex::new(Some(work)));
    let run = move || work.lock().ok().and_then(|mut work| work.take()).into_iter().for_each(|work| work());
    if thread::Builder::new().name("serin-task".to_owned()).spawn(at_callers_priority(run.clone())).is_err() {
        run();
    }
}
