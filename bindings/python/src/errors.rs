//! The engine's errors as Python's exceptions, and a callback's exceptions as the engine's errors.

use std::cell::RefCell;

use engine::{Error, ErrorKind};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

use crate::python::{Callable, import};

pub type Result<T> = std::result::Result<T, Failure>;

/// A failure on either side. It keeps its form until it must cross to the other.
pub enum Failure {
    Engine(Error),
    Python(PyErr),
}

/// The class in `serin/errors.py` for each kind. Any other kind is a plain `Error`.
const CLASSES: [(ErrorKind, &str); 18] = [
    (ErrorKind::InvalidArgument, "InvalidArgumentError"),
    (ErrorKind::Io, "IoError"),
    (ErrorKind::UnknownFormat, "UnknownFormatError"),
    (ErrorKind::InvalidModel, "InvalidModelError"),
    (ErrorKind::Unsupported, "UnsupportedError"),
    (ErrorKind::TypeMismatch, "TypeMismatchError"),
    (ErrorKind::ShapeMismatch, "ShapeMismatchError"),
    (ErrorKind::SizeMismatch, "SizeMismatchError"),
    (ErrorKind::IndexOutOfRange, "IndexOutOfRangeError"),
    (ErrorKind::NotFound, "NotFoundError"),
    (ErrorKind::InvalidValue, "InvalidValueError"),
    (ErrorKind::NotReady, "NotReadyError"),
    (ErrorKind::LimitExceeded, "LimitExceededError"),
    (ErrorKind::OutOfMemory, "OutOfMemoryError"),
    (ErrorKind::Cancelled, "CancelledError"),
    (ErrorKind::Callback, "CallbackError"),
    (ErrorKind::Internal, "InternalError"),
    (ErrorKind::Busy, "BusyError"),
];

/// An exception from a callback, while its message passes through the engine.
struct Raised {
    exception: PyErr,
    message: String,
}

thread_local! {
    static RAISED: RefCell<Option<Raised>> = const { RefCell::new(None) };
}

impl Failure {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::Engine(Error::new(kind, message))
    }

    /// For a callback to return. Serin's own exceptions keep their kinds, so that a cancel stays a cancel.
    pub fn into_engine(self, py: Python<'_>) -> Error {
        let exception = match self {
            Self::Engine(error) => return error,
            Self::Python(exception) => exception,
        };
        let is_of = |name: &str| class(py, name).is_ok_and(|class| exception.is_instance(py, &class));
        let error = match CLASSES.iter().find(|(_, name)| is_of(name)) {
            Some(&(kind, _)) => Error::new(kind, exception.value(py).to_string()),
            None => Error::new(ErrorKind::Callback, exception.to_string()),
        };
        drop(RAISED.replace(Some(Raised { exception, message: error.message().to_owned() })));
        error
    }
}

fn class<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    import(py, "serin.errors")?.getattr(name)
}

/// Whether the exception is one that ends a program, as `KeyboardInterrupt` and `SystemExit` do.
fn is_exit(py: Python<'_>, exception: &PyErr) -> bool {
    !exception.is_instance_of::<PyException>(py)
}

/// For the exception of a callback that has no way to fail.
pub fn report(py: Python<'_>, exception: PyErr) {
    if is_exit(py, &exception) {
        Failure::Python(exception).into_engine(py);
    } else {
        exception.write_unraisable(py, None);
    }
}

/// Raises again, as it was, any request to exit that a callback raised on this thread.
pub fn resume_exit(py: Python<'_>) -> PyResult<()> {
    let exit = RAISED.with_borrow_mut(|raised| raised.take_if(|raised| is_exit(py, &raised.exception)));
    exit.map_or(Ok(()), |raised| Err(raised.exception))
}

pub fn exception(py: Python<'_>, error: &Error) -> PyErr {
    let name = CLASSES.iter().find(|(kind, _)| *kind == error.kind()).map_or("Error", |&(_, name)| name);
    let exception = match class(py, name).and_then(|class| class.apply((error.message(),))) {
        Ok(value) => PyErr::from_value(value),
        Err(failure) => return failure,
    };
    let cause = RAISED.with_borrow_mut(|raised| raised.take_if(|raised| error.message().contains(&raised.message)));
    if let Some(cause) = cause {
        exception.set_cause(py, Some(cause.exception));
    }
    exception
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Engine(error)
    }
}

impl From<PyErr> for Failure {
    fn from(exception: PyErr) -> Self {
        Self::Python(exception)
    }
}

impl From<pyo3::CastIntoError<'_>> for Failure {
    fn from(error: pyo3::CastIntoError<'_>) -> Self {
        Self::Python(error.into())
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Engine(error) => Python::attach(|py| exception(py, &error)),
            Failure::Python(exception) => exception,
        }
    }
}
