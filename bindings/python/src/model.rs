//! `Model`.

use std::fs::File;
use std::path::{Path, PathBuf};

use engine::{Error, ErrorKind, ModelOptions, NodeInfo};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict, PyMemoryView, PyTuple};

use crate::arrays::{self, Array};
use crate::calls::{CancelToken, interruptible, released};
use crate::errors::Result;
use crate::info::{self, TensorInfo};
use crate::keras;
use crate::load::{self, model_options};
use crate::python::Callable;

/// A checked graph and its weights, which any number of interpreters share, on any threads.
#[pyclass(module = "serin", frozen)]
pub struct Model(pub engine::Model);

/// A node's operator, inputs and outputs.
type Wiring<'a> = (&'a str, Vec<Option<TensorInfo>>, Vec<TensorInfo>);

#[pymethods]
impl Model {
    /// Maps a file, or `size` bytes at `offset` in it, and loads the model there. The contents tell the format.
    #[staticmethod]
    #[pyo3(signature = (path, *, offset = 0, size = None, **options))]
    fn from_file<'py>(
        py: Python<'py>,
        path: PathBuf,
        offset: u64,
        size: Option<u64>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> Result<Self> {
        let options = model_options(py, options)?;
        let is_whole = offset == 0 && size.is_none();
        let load = || if is_whole { options.load_file(&path) } else { load_part(&options, &path, offset, size) };
        released(py, load).map(Self)
    }

    /// Loads from `bytes` with no copy, or from a copy of any other buffer.
    #[staticmethod]
    #[pyo3(signature = (data, **options))]
    fn from_bytes<'py>(data: &Bound<'py, PyAny>, options: Option<&Bound<'py, PyDict>>) -> Result<Self> {
        let py = data.py();
        let options = model_options(py, options)?;
        let bytes = match data.cast::<PyBytes>() {
            Ok(bytes) => bytes.clone(),
            Err(_) => PyMemoryView::from(data)?.apply_method("tobytes", PyTuple::empty(py))?.cast_into()?,
        };
        let bytes = PyBackedBytes::from(bytes);
        released(py, || options.load_buffer(bytes)).map(Self)
    }

    /// Loads from an `http`, `https` or `file` URL, from a path, or through one of the `handlers`.
    #[staticmethod]
    #[pyo3(signature = (url, *, cancel = None, **options))]
    fn from_url<'py>(
        py: Python<'py>,
        url: &str,
        cancel: Option<&CancelToken>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> Result<Self> {
        let options = model_options(py, options)?;
        let token = cancel.map(|token| token.0.clone()).unwrap_or_default();
        interruptible(py, &token, || options.load_url_with(url, &token)).map(Self)
    }

    /// The inputs of the primary graph.
    #[getter]
    fn inputs(&self) -> Vec<TensorInfo> {
        TensorInfo::list(self.0.inputs())
    }

    /// The outputs of the primary graph.
    #[getter]
    fn outputs(&self) -> Vec<TensorInfo> {
        TensorInfo::list(self.0.outputs())
    }

    /// The named entry points. Many models have none.
    #[getter]
    fn signatures<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let signatures = PyDict::new(py);
        for signature in self.0.signatures() {
            signatures.set_item(signature.name(), info::signature(py, signature)?)?;
        }
        Ok(signatures)
    }

    /// Every named tensor of the primary graph, weights included. Any of them can be fed or fetched.
    #[getter]
    fn tensors(&self) -> Vec<TensorInfo> {
        self.0.tensors().map(TensorInfo).collect()
    }

    /// Copies of the blobs that the file carries beside the graph, by name.
    #[getter]
    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let blobs = PyDict::new(py);
        for name in self.0.metadata_names() {
            if let Some(blob) = self.0.metadata(name) {
                blobs.set_item(name, PyBytes::new(py, blob))?;
            }
        }
        Ok(blobs)
    }

    /// For a TensorFlow graph, the format's versions as `producer.minConsumer`.
    #[getter]
    fn version(&self) -> Option<&str> {
        self.0.version()
    }

    /// The layers of a Keras model, as its `summary()` lists them.
    #[getter]
    fn layers<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.0.layers().iter().map(|layer| keras::summary(py, layer)).collect()
    }

    /// A copy of the weights, or of another constant of the primary graph, with this name.
    fn constant<'py>(&self, py: Python<'py>, name: &str) -> Result<Array<'py>> {
        arrays::to_numpy(py, released(py, || self.0.constant(name))?.view())
    }

    /// The value of a limit for this model and its interpreters.
    fn limit(&self, name: &str) -> Result<u64> {
        Ok(self.0.limit(load::limit(name)?))
    }

    fn __repr__(&self) -> String {
        let list = |infos: &[engine::TensorInfo]| infos.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        format!("<Model {} -> {}>", list(self.0.inputs()), list(self.0.outputs()))
    }

    // The rest is for `serin.litert`, which refers to things by their numbers in the file.

    #[getter]
    fn _subgraph_count(&self) -> usize {
        self.0.subgraph_count()
    }

    fn _subgraph_tensors(&self, subgraph: usize) -> Vec<TensorInfo> {
        self.0.subgraph_tensors(subgraph).into_iter().flatten().map(TensorInfo).collect()
    }

    fn _subgraph_of(&self, signature: &str) -> Result<usize> {
        Ok(self.0.signature(signature)?.subgraph())
    }

    fn _primary_nodes(&self) -> Vec<Wiring<'_>> {
        // Only the file's own nodes of the first subgraph are named by a bare number.
        let is_primary = |node: &NodeInfo<'_>| node.name().parse::<usize>().is_ok();
        let wirings = self.0.nodes().filter(is_primary).map(|node| {
            let inputs = node.inputs().into_iter().map(|input| input.map(TensorInfo)).collect();
            (node.operator(), inputs, TensorInfo::list(&node.outputs()))
        });
        wirings.collect()
    }
}

/// Without a `size`, the model runs to the end of the file.
fn load_part(options: &ModelOptions, path: &Path, offset: u64, size: Option<u64>) -> engine::Result<engine::Model> {
    let unreadable = |error| Error::new(ErrorKind::Io, format!("cannot read {}: {error}", path.display()));
    let file = File::open(path).map_err(unreadable)?;
    let rest = file.metadata().map_err(unreadable)?.len().saturating_sub(offset);
    options.load_file_range(&file, offset, size.unwrap_or(rest))
}
