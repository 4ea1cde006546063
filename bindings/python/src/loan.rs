//! Lets a callback use something that the engine only lends, though Python may keep the object for ever.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::thread::{self, ThreadId};

use engine::{Error, ErrorKind};

/// A `&mut T` that works on the lender's thread until the loan ends, and gives an error elsewhere and afterwards.
///
/// Where `T` borrows, its lifetime is written as `'static`. Nothing that [`Self::with`] lends may leave its closure.
pub struct Loan<T> {
    /// What messages call the value.
    name: &'static str,
    /// Null while it is in use, and once the loan has ended.
    pointer: Arc<AtomicPtr<T>>,
    thread: ThreadId,
}

/// Ends a loan when it is dropped.
struct Term<T>(Arc<AtomicPtr<T>>);

impl<T> Drop for Term<T> {
    fn drop(&mut self) {
        self.0.store(ptr::null_mut(), Relaxed);
    }
}

impl<T> Loan<T> {
    /// Lends `value` until `borrower` returns.
    ///
    /// # Safety
    /// `value` comes from a `&mut` that nothing else uses until this returns.
    pub unsafe fn lend<R>(name: &'static str, value: *mut T, borrower: impl FnOnce(Self) -> R) -> R {
        let term = Term(Arc::new(AtomicPtr::new(value)));
        borrower(Self { name, pointer: term.0.clone(), thread: thread::current().id() })
    }

    pub fn with<R>(&self, call: impl FnOnce(&mut T) -> R) -> engine::Result<R> {
        let is_lender = thread::current().id() == self.thread;
        let pointer = if is_lender { self.pointer.swap(ptr::null_mut(), Relaxed) } else { ptr::null_mut() };
        // SAFETY: a pointer that is not null means that `lend` is below on this thread's stack, and its caller promised
        // the value. The swap keeps a nested call from having it too.
        let Some(value) = (unsafe { pointer.as_mut() }) else {
            let message = format!("a {} works only in the call that was given it, and on that thread", self.name);
            return Err(Error::new(ErrorKind::NotReady, message));
        };
        let result = call(value);
        self.pointer.store(pointer, Relaxed);
        Ok(result)
    }
}
