//! What a model declares.

use engine::{Quantization, Signature};
use numpy::{PyArray1, PyArrayDescr};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arrays::{self, Array};
use crate::errors::Result;
use crate::records::record;

/// A tensor as the model declares it. For the shape that it has now, ask the interpreter.
#[pyclass(module = "serin", frozen)]
pub struct TensorInfo(pub engine::TensorInfo);

impl TensorInfo {
    pub fn list(infos: &[engine::TensorInfo]) -> Vec<Self> {
        infos.iter().cloned().map(Self).collect()
    }
}

#[pymethods]
impl TensorInfo {
    /// The name in the signature that it came from, or else the tensor's own.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// The tensor's own name in the graph.
    #[getter]
    fn tensor_name(&self) -> &str {
        self.0.tensor_name()
    }

    /// The type of the arrays that hold it: `object` for strings, and a byte for types that are narrower.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        arrays::numpy_dtype(py, self.0.dtype())
    }

    /// The model's own name for the type, such as `float32`, `string` or `int4`.
    #[getter]
    fn element_type(&self) -> &'static str {
        self.0.dtype().name()
    }

    /// The size of each dimension, with `None` for a free one; or `None` if the model does not give the rank.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let Some(sizes) = self.0.shape() else { return Ok(None) };
        let fixed = sizes.iter().enumerate().map(|(axis, size)| (!self.0.is_free(axis)).then_some(size));
        PyTuple::new(py, fixed).map(Some)
    }

    /// The shape that an input has until it is given another.
    #[getter]
    fn initial_shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.shape().unwrap_or_default())
    }

    /// How the integers stand for real numbers, if they do.
    #[getter]
    fn quantization<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.0.quantization().map(|it| quantization(py, it)).transpose()
    }

    /// A copy of the values, if the file holds them.
    fn constant<'py>(&self, py: Python<'py>) -> Result<Option<Array<'py>>> {
        self.0.constant().map(|values| arrays::to_numpy(py, values.view())).transpose()
    }

    #[getter]
    fn _number(&self) -> usize {
        self.0.index()
    }

    fn __repr__(&self) -> String {
        format!("<TensorInfo {:?}: {}>", self.0.name(), self.0)
    }
}

fn quantization<'py>(py: Python<'py>, quantization: &Quantization) -> PyResult<Bound<'py, PyAny>> {
    record!(
        py,
        Quantization {
            scales: PyArray1::from_slice(py, quantization.scales()),
            zero_points: PyArray1::from_slice(py, quantization.zero_points()),
            axis: quantization.axis(),
            block_size: quantization.block_size(),
        }
    )
}

pub fn signature<'py>(py: Python<'py>, signature: &Signature) -> PyResult<Bound<'py, PyAny>> {
    record!(
        py,
        Signature {
            name: signature.name(),
            inputs: TensorInfo::list(signature.inputs()),
            outputs: TensorInfo::list(signature.outputs()),
        }
    )
}
