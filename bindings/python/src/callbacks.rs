//! The app's functions, as the engine holds and calls them.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use engine::{Error, ErrorKind};
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use crate::errors::Result;

/// A Python object that a closure of the engine's holds.
pub type Callback = Arc<Py<PyAny>>;

/// The callbacks that one interpreter, pipeline or conversation keeps alive.
///
/// Its `__traverse__` shows them to Python's collector, which could otherwise never free an object that holds a
/// pipeline and gives it one of its own methods.
#[derive(Clone, Default)]
pub struct Callbacks(Arc<Mutex<Vec<Weak<Py<PyAny>>>>>);

impl Callbacks {
    pub fn keep(&self, object: Bound<'_, PyAny>) -> Callback {
        let callback = Arc::new(object.unbind());
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if kept.len() == kept.capacity() {
            kept.retain(|callback| callback.strong_count() > 0);
        }
        kept.push(Arc::downgrade(&callback));
        callback
    }

    pub fn traverse(&self, visit: &PyVisit<'_>) -> std::result::Result<(), PyTraverseError> {
        let kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.iter().filter_map(Weak::upgrade).try_for_each(|callback| visit.call(&*callback))
    }
}

/// Runs Python for the engine, on whichever thread that is.
pub fn call_back<R>(call: impl FnOnce(Python<'_>) -> Result<R>) -> engine::Result<R> {
    let outcome = Python::try_attach(|py| call(py).map_err(|failure| failure.into_engine(py)));
    outcome.unwrap_or_else(|| Err(Error::new(ErrorKind::Cancelled, "Python is shutting down")))
}
