//! Failures and warnings: a status for the caller, and a message for the app's reporter, logcat or stderr.

use std::ffi::{c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use serin::{Error, ErrorKind, Result};

use crate::{c_string, invalid};

/// `TfLiteStatus`.
pub type Status = c_int;

pub const OK: Status = 0;
pub const ERROR: Status = 1;
pub const APPLICATION_ERROR: Status = 3;
const UNRESOLVED_OPS: Status = 7;
const CANCELLED: Status = 8;

/// The last argument is a `va_list`, which every supported ABI passes as one pointer.
pub type Callback = unsafe extern "C" fn(user_data: *mut c_void, format: *const c_char, arguments: *mut c_void);

/// The numbers are Android's.
#[derive(Clone, Copy)]
enum Severity {
    Warning = 5,
    Error = 6,
}

#[derive(Clone, Copy)]
pub struct Reporter {
    pub callback: Option<Callback>,
    pub user_data: *mut c_void,
}

// SAFETY: the API tells the app that its reporter is called, with its data, on whichever thread fails.
unsafe impl Send for Reporter {}
// SAFETY: a reporter never changes, and the API lets interpreters on several threads share one.
unsafe impl Sync for Reporter {}

impl Default for Reporter {
    fn default() -> Self {
        Self { callback: None, user_data: ptr::null_mut() }
    }
}

impl Reporter {
    pub fn report(self, message: &str) {
        self.send(Severity::Error, message);
    }

    /// The API has one channel, so a warning says that it is one.
    pub fn warn(self, message: &str) {
        self.send(Severity::Warning, &format!("warning: {message}"));
    }

    fn send(self, severity: Severity, message: &str) {
        let Some(callback) = self.callback else { return log(severity, message) };
        // Rust cannot build a `va_list`. So the format takes no arguments, and the list is zeros that may be copied.
        let format = c_string(&message.replace('%', "%%"));
        let mut arguments = [0_u64; 4];
        // SAFETY: the app registered this callback with this data, and the format, as escaped above, reads no argument.
        unsafe { callback(self.user_data, format.as_ptr(), arguments.as_mut_ptr().cast()) }
    }

    /// Runs `call`, and reports its error or panic.
    pub fn attempt<T>(self, call: impl FnOnce() -> Result<T>) -> Result<T, Status> {
        let panicked = |_| Err(Error::new(ErrorKind::Internal, "a fault in Serin itself; stderr has its place"));
        catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(panicked).map_err(|error| {
            self.report(error.message());
            match error.kind() {
                ErrorKind::Cancelled => CANCELLED,
                ErrorKind::Unsupported => UNRESOLVED_OPS,
                _ => ERROR,
            }
        })
    }

    pub fn status(self, call: impl FnOnce() -> Result<()>) -> Status {
        self.attempt(call).err().unwrap_or(OK)
    }
}

/// An object that knows where its failures go.
pub trait Reports {
    fn reporter(&self) -> Reporter;
}

/// Runs `call` on a handle, and reports its failure, or that the handle is NULL.
pub fn with<'a, H: Reports, T>(handle: Option<&'a H>, call: impl FnOnce(&'a H) -> Result<T>) -> Result<T, Status> {
    let reporter = handle.map(H::reporter).unwrap_or_default();
    reporter.attempt(|| call(handle.ok_or_else(|| invalid("the handle is NULL"))?))
}

/// As [`with`], for a call that returns a status.
pub fn status<'a, H: Reports>(handle: Option<&'a H>, call: impl FnOnce(&'a H) -> Result<()>) -> Status {
    with(handle, call).err().unwrap_or(OK)
}

#[cfg(target_os = "android")]
fn log(severity: Severity, message: &str) {
    #[link(name = "log")]
    unsafe extern "C" {
        fn __android_log_write(priority: c_int, tag: *const c_char, text: *const c_char) -> c_int;
    }
    // SAFETY: the tag is a C literal, and `c_string` ends the text with a zero.
    unsafe { __android_log_write(severity as c_int, c"serin".as_ptr(), c_string(message).as_ptr()) };
}

#[cfg(not(target_os = "android"))]
fn log(_: Severity, message: &str) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "serin: {message}");
}
