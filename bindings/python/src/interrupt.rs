//! Lets Ctrl-C stop a call that runs without the GIL.
//!
//! Python's handler of SIGINT only notes the signal, for the main thread to find when it is next in Python. So while
//! that thread is in the engine, a handler of ours stands in, which also cancels the call.
#![allow(unsafe_code)]

use std::cell::OnceCell;
use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use engine::CancelToken;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyTuple;

use crate::python::{Callable, import};

/// The token of the main thread's innermost call, or null.
static TOKEN: AtomicPtr<CancelToken> = AtomicPtr::new(ptr::null_mut());

/// How many handlers are running. The system may run one on any thread.
static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// Cancels a token on SIGINT, until it is dropped.
pub struct Interrupt<'a> {
    _token: &'a CancelToken,
    /// That of the call whose callback made this one.
    outer_token: *mut CancelToken,
    previous: system::Handler,
}

impl<'a> Interrupt<'a> {
    /// Gives `None` where Ctrl-C would not raise `KeyboardInterrupt`: on other threads, and under an app's own handler,
    /// which may want the call to finish.
    pub fn watch(py: Python<'_>, token: &'a CancelToken) -> PyResult<Option<Self>> {
        if !is_main_thread(py)? || !has_default_handler(py)? {
            return Ok(None);
        }
        let outer_token = TOKEN.swap(ptr::from_ref(token).cast_mut(), SeqCst);
        Ok(Some(Self { _token: token, outer_token, previous: system::install(on_interrupt) }))
    }
}

impl Drop for Interrupt<'_> {
    fn drop(&mut self) {
        system::restore(&self.previous);
        TOKEN.store(self.outer_token, SeqCst);
        while RUNNING.load(SeqCst) > 0 {
            std::thread::yield_now();
        }
    }
}

extern "C" fn on_interrupt(_: c_int) {
    RUNNING.fetch_add(1, SeqCst);
    // First, so that the cancelled call finds the signal.
    // SAFETY: Python documents this function as safe in a signal handler, without the GIL.
    unsafe { pyo3::ffi::PyErr_SetInterrupt() };
    // SAFETY: an `Interrupt` borrows the token until it has taken the pointer away and seen no handler running.
    if let Some(token) = unsafe { TOKEN.load(SeqCst).as_ref() } {
        token.cancel();
    }
    RUNNING.fetch_sub(1, SeqCst);
}

fn is_main_thread(py: Python<'_>) -> PyResult<bool> {
    thread_local!(static IS_MAIN: OnceCell<bool> = const { OnceCell::new() });
    if let Some(is_main) = IS_MAIN.with(|known| known.get().copied()) {
        return Ok(is_main);
    }
    let threading = import(py, "threading")?;
    let main = threading.apply_method("main_thread", PyTuple::empty(py))?.getattr("ident")?;
    let is_main = threading.apply_method("get_ident", PyTuple::empty(py))?.eq(main)?;
    Ok(IS_MAIN.with(|known| *known.get_or_init(|| is_main)))
}

fn has_default_handler(py: Python<'_>) -> PyResult<bool> {
    static GETSIGNAL: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static DEFAULT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    // `signal.getsignal` wraps this one in a search of an enum, which takes longer than a small model's invoke.
    let handler = GETSIGNAL.import(py, "_signal", "getsignal")?.apply((libc::SIGINT,))?;
    Ok(handler.is(DEFAULT.import(py, "signal", "default_int_handler")?))
}

#[cfg(unix)]
mod system {
    use std::ffi::c_int;
    use std::{mem, ptr};

    pub type Handler = libc::sigaction;

    pub fn install(function: extern "C" fn(c_int)) -> Handler {
        // SAFETY: the struct holds only numbers and nullable pointers. Zeros are an empty mask and no flags.
        let mut action: Handler = unsafe { mem::zeroed() };
        let mut previous = action;
        action.sa_sigaction = function as libc::sighandler_t;
        action.sa_flags = libc::SA_ONSTACK;
        // SAFETY: both structs are valid, and without `SA_SIGINFO` a handler takes one number, as `function` does.
        unsafe { libc::sigaction(libc::SIGINT, &action, &mut previous) };
        previous
    }

    pub fn restore(previous: &Handler) {
        // SAFETY: the system filled the struct, in `install`.
        unsafe { libc::sigaction(libc::SIGINT, previous, ptr::null_mut()) };
    }
}

#[cfg(windows)]
mod system {
    use std::ffi::c_int;

    pub type Handler = libc::sighandler_t;

    pub fn install(function: extern "C" fn(c_int)) -> Handler {
        // SAFETY: `function` has a handler's signature.
        unsafe { libc::signal(libc::SIGINT, function as Handler) }
    }

    pub fn restore(previous: &Handler) {
        // SAFETY: the C library gave this handler, in `install`.
        unsafe { libc::signal(libc::SIGINT, *previous) };
    }
}
