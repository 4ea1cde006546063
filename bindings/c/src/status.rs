//! Statuses, the last error, and the guard that keeps panics on this side of the boundary.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use engine::{Error, ErrorKind};

use crate::arguments::{c_string, lossy_text};

/// `SERIN_OK`, or the kind of failure. Later releases may add kinds.
pub type SerinStatus = i32;

/// Success.
pub const SERIN_OK: SerinStatus = 0;
/// An argument makes no sense, such as a thread count below zero.
pub const SERIN_INVALID_ARGUMENT: SerinStatus = 1;
/// A file could not be read or written.
pub const SERIN_IO: SerinStatus = 2;
/// The bytes are in no model format that this build reads.
pub const SERIN_UNKNOWN_FORMAT: SerinStatus = 3;
/// The model is truncated, corrupt or inconsistent.
pub const SERIN_INVALID_MODEL: SerinStatus = 4;
/// The model needs an operator, type or option that this build lacks.
pub const SERIN_UNSUPPORTED: SerinStatus = 5;
/// A tensor has the wrong element type.
pub const SERIN_TYPE_MISMATCH: SerinStatus = 6;
/// A tensor has the wrong shape.
pub const SERIN_SHAPE_MISMATCH: SerinStatus = 7;
/// A buffer has the wrong number of bytes or elements.
pub const SERIN_SIZE_MISMATCH: SerinStatus = 8;
/// An index names no input, output or signature.
pub const SERIN_INDEX_OUT_OF_RANGE: SerinStatus = 9;
/// A name matches nothing in the model.
pub const SERIN_NOT_FOUND: SerinStatus = 10;
/// A value cannot be used: an index out of range, a division by zero, a number that does not fit.
pub const SERIN_INVALID_VALUE: SerinStatus = 11;
/// The call needs an earlier one, such as an invoke before an output is read.
pub const SERIN_NOT_READY: SerinStatus = 12;
/// The input is past a documented limit.
pub const SERIN_LIMIT_EXCEEDED: SerinStatus = 13;
/// Memory could not be allocated.
pub const SERIN_OUT_OF_MEMORY: SerinStatus = 14;
/// The call was cancelled.
pub const SERIN_CANCELLED: SerinStatus = 15;
/// Code that the app registered reported a failure.
pub const SERIN_CALLBACK: SerinStatus = 16;
/// A fault in Serin itself.
pub const SERIN_INTERNAL: SerinStatus = 17;
/// A handle or another pointer that the call needs is NULL.
pub const SERIN_NULL_POINTER: SerinStatus = 18;
/// Another call is using the handle.
pub const SERIN_BUSY: SerinStatus = 19;

/// An error of the engine's, or one that only C can make.
pub(crate) struct Failure(pub SerinStatus, pub String);

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::InvalidArgument => SERIN_INVALID_ARGUMENT,
            ErrorKind::Io => SERIN_IO,
            ErrorKind::UnknownFormat => SERIN_UNKNOWN_FORMAT,
            ErrorKind::InvalidModel => SERIN_INVALID_MODEL,
            ErrorKind::Unsupported => SERIN_UNSUPPORTED,
            ErrorKind::TypeMismatch => SERIN_TYPE_MISMATCH,
            ErrorKind::ShapeMismatch => SERIN_SHAPE_MISMATCH,
            ErrorKind::SizeMismatch => SERIN_SIZE_MISMATCH,
            ErrorKind::IndexOutOfRange => SERIN_INDEX_OUT_OF_RANGE,
            ErrorKind::NotFound => SERIN_NOT_FOUND,
            ErrorKind::InvalidValue => SERIN_INVALID_VALUE,
            ErrorKind::NotReady => SERIN_NOT_READY,
            ErrorKind::LimitExceeded => SERIN_LIMIT_EXCEEDED,
            ErrorKind::OutOfMemory => SERIN_OUT_OF_MEMORY,
            ErrorKind::Cancelled => SERIN_CANCELLED,
            ErrorKind::Callback => SERIN_CALLBACK,
            ErrorKind::Busy => SERIN_BUSY,
            _ => SERIN_INTERNAL,
        };
        Self(status, error.message().to_owned())
    }
}

impl Failure {
    /// Names the tensor that the failure is about.
    pub(crate) fn about(self, role: &str, name: &str) -> Self {
        Self(self.0, format!("{role} '{}': {}", name.escape_debug(), self.1))
    }

    #[cold]
    #[inline(never)]
    fn record(self) -> SerinStatus {
        // A thread that is exiting has lost its message, and gets the status alone.
        let _ = MESSAGE.try_with(|message| message.replace(c_string(&self.1)));
        IS_FRESH.set(true);
        self.0
    }
}

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
    /// Whether the message was set during the app's callback that is running.
    static IS_FRESH: Cell<bool> = const { Cell::new(false) };
}

/// Runs the body of an exported function.
#[inline]
pub(crate) fn guard(body: impl FnOnce() -> Result<()>) -> SerinStatus {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => SERIN_OK,
        Ok(Err(failure)) => failure.record(),
        Err(panic) => panicked(panic),
    }
}

#[cold]
#[inline(never)]
fn panicked(panic: Box<dyn std::any::Any + Send>) -> SerinStatus {
    Failure(SERIN_INTERNAL, describe_panic(&*panic)).record()
}

pub(crate) fn describe_panic(panic: &(dyn std::any::Any + Send)) -> String {
    let cause = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
    format!("a fault in Serin: {}", cause.unwrap_or("unknown"))
}

/// The body of a `_free` function.
pub(crate) fn free<T>(handle: Option<Box<T>>) {
    guard(|| {
        drop(handle);
        Ok(())
    });
}

/// Calls the app, and turns a status from it into an error with the message that it left.
pub(crate) fn call_back(callback: impl FnOnce() -> SerinStatus) -> engine::Result<()> {
    IS_FRESH.set(false);
    let status = callback();
    let kind = match status {
        SERIN_OK => return Ok(()),
        SERIN_CANCELLED => ErrorKind::Cancelled,
        SERIN_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        _ => ErrorKind::Callback,
    };
    let message = MESSAGE.try_with(|message| message.borrow().to_string_lossy().into_owned());
    let message = message.ok().filter(|_| IS_FRESH.get());
    Err(Error::new(kind, message.unwrap_or_else(|| format!("the app's code returned status {status}"))))
}

/// The message of this thread's last failure, in UTF-8; empty if there was none, and never NULL.
/// It is valid until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn serin_last_error() -> *const c_char {
    MESSAGE.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// For a callback to report its failure: `return serin_set_error("why");`. Copies the message, and returns
/// `SERIN_CALLBACK`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_set_error(message: *const c_char) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
    Failure(SERIN_CALLBACK, unsafe { lossy_text(message) }).record()
}
