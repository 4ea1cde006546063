//! What makes an interpreter safe to call, cancel and close from any thread.

use std::sync::{Mutex, MutexGuard, TryLockError};

use engine::CancelToken;

use super::handles::{Object, lock};
use super::{Failure, Result};

/// A value that serves one call at a time, and whose long calls any thread can cancel.
pub struct Exclusive<T> {
    value: Mutex<T>,
    token: CancelToken,
    /// The token of the latest call that brought its own.
    borrowed: Mutex<CancelToken>,
    /// Locked around each change to the token, so that a call cannot undo the cancel of a close.
    is_closed: Mutex<bool>,
}

impl<T> Exclusive<T>
where
    Self: Object,
{
    pub fn new(value: T) -> Self {
        Self {
            value: Mutex::new(value),
            token: CancelToken::new(),
            borrowed: Mutex::default(),
            is_closed: Mutex::new(false),
        }
    }

    pub fn enter(&self) -> Result<MutexGuard<'_, T>> {
        match self.value.try_lock() {
            Ok(guard) => Ok(guard),
            Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => Err(Failure::Busy(Self::name())),
        }
    }

    /// The token for a long call that has entered and is about to start.
    pub fn fresh_token(&self) -> &CancelToken {
        let is_closed = lock(&self.is_closed);
        if !*is_closed {
            self.token.reset();
        }
        &self.token
    }

    /// Lets a cancel or a close reach a long call that has entered with a token of its own.
    pub fn obey<'a>(&self, token: &'a CancelToken) -> &'a CancelToken {
        let is_closed = lock(&self.is_closed);
        *lock(&self.borrowed) = token.clone();
        if *is_closed {
            token.cancel();
        }
        token
    }

    pub fn cancel(&self) {
        self.token.cancel();
        lock(&self.borrowed).cancel();
    }

    /// Cancels the call in progress and every later one.
    pub fn cancel_for_good(&self) {
        let mut is_closed = lock(&self.is_closed);
        *is_closed = true;
        self.cancel();
    }
}
