//! Stages that are written in Python.
#![allow(unsafe_code)]

use std::ptr;

use engine::pipeline;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::answer::named_tensors;
use super::parse_json;
use crate::arrays::Tensor;
use crate::callbacks::{Callback, call_back};
use crate::errors::Result;
use crate::interpreter::to_key;
use crate::loan::Loan;
use crate::python::Callable;

pub fn call(function: &Callback, stage: &mut pipeline::Stage<'_>) -> engine::Result<()> {
    let call = |loan| call_back(|py| Ok(function.bind(py).apply((Stage(loan),)).map(drop)?));
    // SAFETY: this function has the stage to itself, and does not use it again.
    unsafe { Loan::lend("stage", ptr::from_mut(stage).cast(), call) }
}

/// One call of the app's own decoder, preprocessor, inference step or postprocessor. It works until that returns.
///
/// It holds the named tensors that have reached this point. Those that it holds when the function returns go on.
#[pyclass(module = "serin", frozen)]
pub struct Stage(Loan<pipeline::Stage<'static>>);

#[pymethods]
impl Stage {
    /// The `arguments` that the pipeline file gives this stage.
    #[getter]
    fn arguments<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        Ok(self.0.with(|stage| parse_json(py, stage.arguments()))??)
    }

    /// The `parameters` of the whole pipeline.
    #[getter]
    fn parameters<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        Ok(self.0.with(|stage| parse_json(py, stage.parameters()))??)
    }

    /// For a decoder, the description of its input.
    #[getter]
    fn feature<'py>(&self, py: Python<'py>) -> Result<Option<Bound<'py, PyAny>>> {
        Ok(self.0.with(|stage| stage.feature().map(|text| parse_json(py, text)).transpose())??)
    }

    /// Copies of the tensors, by name. To change one, call `set_tensor`.
    fn tensors<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyDict>> {
        self.0.with(|stage| named_tensors(py, stage.tensors()))?
    }

    /// Copies a value in place of the tensor with this name or position. A new name adds one.
    fn set_tensor(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> Result<()> {
        let key = to_key(key)?;
        let tensor = Tensor::new(value, None)?;
        Ok(self.0.with(|stage| stage.set_tensor(key, tensor.view()))??)
    }

    /// Removes all the tensors.
    fn clear(&self) -> Result<()> {
        Ok(self.0.with(|stage| stage.clear())?)
    }

    /// Does to the tensors what Serin would do here: decodes them, runs the model, or runs the `outputs`.
    fn run_default(&self, py: Python<'_>) -> Result<()> {
        crate::calls::released(py, || self.0.with(|stage| stage.run_default())?)
    }
}
