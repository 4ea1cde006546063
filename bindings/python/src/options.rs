//! Keyword arguments, and the options that interpreters, pipelines and conversations share.

use engine::{ErrorKind, InterpreterOptions};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::callbacks::Callbacks;
use crate::errors::{Failure, Result};
use crate::operators;
use crate::python::Callable;

/// The `**options` of a call. `serin/options.py` gives their types.
pub struct Keywords<'py>(Bound<'py, PyDict>);

impl<'py> Keywords<'py> {
    pub fn new(py: Python<'py>, given: Option<&Bound<'py, PyDict>>) -> PyResult<Self> {
        given.map_or_else(|| Ok(PyDict::new(py)), PyDictMethods::copy).map(Self)
    }

    /// Removes one. A value of `None` means the default, as if it had not been given.
    pub fn take<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Option<T>> {
        let py = self.0.py();
        let value = self.0.apply_method("pop", (name, py.None()))?;
        value.extract::<Option<T>>().map_err(|error| {
            let error: PyErr = error.into();
            PyErr::from_type(error.get_type(py), format!("argument '{name}': {}", error.value(py)))
        })
    }

    /// Removes one that is a mapping by names, and gives its entries.
    pub fn take_entries(&self, name: &str) -> PyResult<Vec<(String, Bound<'py, PyAny>)>> {
        self.take::<Bound<'py, PyAny>>(name)?.as_ref().map_or(Ok(Vec::new()), entries)
    }

    /// Refuses any that is left.
    pub fn finish(self) -> PyResult<()> {
        match self.0.keys().iter().next() {
            Some(name) => Err(PyTypeError::new_err(format!("unexpected keyword argument '{name}'"))),
            None => Ok(()),
        }
    }
}

/// The entries of any mapping whose keys are names.
pub fn entries<'py>(mapping: &Bound<'py, PyAny>) -> PyResult<Vec<(String, Bound<'py, PyAny>)>> {
    mapping.cast::<pyo3::types::PyMapping>()?.items()?.extract()
}

/// Takes the keys of `EngineOptions`.
pub fn engine_options(keywords: &Keywords<'_>, callbacks: &Callbacks) -> PyResult<InterpreterOptions> {
    let mut options = InterpreterOptions::new();
    if let Some(threads) = keywords.take("threads")? {
        options.threads(threads);
    }
    if let Some(isa) = keywords.take::<String>("isa")? {
        options.isa(&isa);
    }
    if let Some(allow) = keywords.take("half_precision")? {
        options.half_precision(allow);
    }
    options.resolver(&operators::resolver(keywords.take_entries("operators")?, callbacks));
    Ok(options)
}

/// The one of `choices` that has this name. `what` is for the message if none has.
pub fn choose<T: Copy>(what: &str, choices: &[(&str, T)], name: &str) -> Result<T> {
    choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|choice| choice.0).collect();
        Failure::new(ErrorKind::InvalidArgument, format!("there is no {what} {name:?}: there are {names:?}"))
    })
}
