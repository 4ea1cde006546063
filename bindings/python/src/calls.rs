//! How a call leaves Python for the engine, and how it is stopped.

use std::panic::{AssertUnwindSafe, catch_unwind};

use engine::{Error, ErrorKind};
use pyo3::prelude::*;

use crate::errors::{self, Result};
use crate::interrupt::Interrupt;
use crate::logging;

/// Does `work` without the GIL.
///
/// Every call that may wait for one of the engine's locks goes through this, since the thread that holds the lock may
/// be waiting for the GIL in a callback.
pub fn released<R: Send>(py: Python<'_>, work: impl FnOnce() -> engine::Result<R> + Send) -> Result<R> {
    let outcome = py.detach(|| catch_unwind(AssertUnwindSafe(work)));
    errors::resume_exit(py)?;
    py.check_signals()?;
    logging::flush(py)?;
    let fault = |_| Err(Error::new(ErrorKind::Internal, "Serin panicked, and wrote the cause to stderr"));
    Ok(outcome.unwrap_or_else(fault)?)
}

/// As [`released`], for work that obeys `token`, which Ctrl-C then cancels.
pub fn interruptible<R: Send>(
    py: Python<'_>,
    token: &engine::CancelToken,
    work: impl FnOnce() -> engine::Result<R> + Send,
) -> Result<R> {
    let _interrupt = Interrupt::watch(py, token)?;
    // A Ctrl-C from just before the watch began would otherwise wait for the work to end.
    py.check_signals()?;
    released(py, work)
}

/// A flag that stops the calls which are given it as `cancel`, even one that has not begun.
#[pyclass(module = "serin", frozen)]
pub struct CancelToken(pub engine::CancelToken);

#[pymethods]
impl CancelToken {
    #[new]
    fn new() -> Self {
        Self(engine::CancelToken::new())
    }

    /// Cancels the token for good. Any thread may call it.
    fn cancel(&self) {
        self.0.cancel();
    }

    #[getter]
    fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}
