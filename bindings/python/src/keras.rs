//! `KerasLayer`.

use std::path::PathBuf;

use engine::keras::{self, Layer, LayerSummary, Version};
use engine::{CancelToken, Guarded, Resolver};
use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arrays::{self, Array, Tensor};
use crate::callbacks::Callbacks;
use crate::calls::released;
use crate::errors::Result;
use crate::model::Model;
use crate::operators;
use crate::options::entries;
use crate::records::record;

/// A Keras layer or a whole model: a config, and the weights that it has been given.
#[pyclass(module = "serin", frozen)]
pub struct KerasLayer(Guarded<Layer>);

/// An element type, and a shape in which `None` is a free dimension.
type InputSpec<'py> = (Bound<'py, PyAny>, Vec<Option<usize>>);

impl KerasLayer {
    fn create(
        py: Python<'_>,
        custom_objects: Option<&Bound<'_, PyAny>>,
        read: impl FnOnce(&Resolver) -> engine::Result<Layer> + Send,
    ) -> Result<Self> {
        let factories = custom_objects.map(entries).transpose()?.unwrap_or_default();
        let resolver = operators::resolver(factories, &Callbacks::default());
        let layer = released(py, || read(&resolver))?;
        Ok(Self(Guarded::new("layer", layer, CancelToken::new())))
    }
}

#[pymethods]
impl KerasLayer {
    /// Deserialises a `{class_name, config}` object in the form of either Keras.
    #[staticmethod]
    #[pyo3(signature = (text, *, custom_objects = None))]
    fn from_json(py: Python<'_>, text: &str, custom_objects: Option<&Bound<'_, PyAny>>) -> Result<Self> {
        Self::create(py, custom_objects, |resolver| Layer::from_json(text, resolver))
    }

    /// Reads the config and any weights of a `.keras`, `.h5`, JSON or TF.js file.
    #[staticmethod]
    #[pyo3(signature = (path, *, custom_objects = None))]
    fn from_file(py: Python<'_>, path: PathBuf, custom_objects: Option<&Bound<'_, PyAny>>) -> Result<Self> {
        Self::create(py, custom_objects, |resolver| Layer::from_file(path, resolver))
    }

    /// The class of the built-in layer with this name or alias, if there is one.
    #[staticmethod]
    fn builtin(name: &str) -> Option<&'static str> {
        keras::builtin_layer(name)
    }

    /// The names of all the built-in layers, aliases included.
    #[staticmethod]
    fn builtins() -> Vec<String> {
        keras::builtin_layers()
    }

    /// The class, by its own name and not an alias.
    #[getter]
    fn class_name(&self) -> Result<String> {
        Ok(self.0.enter()?.class_name().to_owned())
    }

    #[getter]
    fn name(&self) -> Result<String> {
        Ok(self.0.enter()?.name().to_owned())
    }

    /// The Keras whose form the config had, and whose arithmetic the layer follows: 2 or 3.
    #[getter]
    fn version(&self) -> Result<i32> {
        Ok(if self.0.enter()?.version() == Version::Keras2 { 2 } else { 3 })
    }

    /// Copies of the weights of the inner `layer`, or of all, in the order of Keras's `get_weights()`.
    #[pyo3(signature = (*, layer = None))]
    fn weights<'py>(&self, py: Python<'py>, layer: Option<&str>) -> Result<Vec<Array<'py>>> {
        let whole = self.0.enter()?;
        let weights = layer.map_or_else(|| whole.weights(), |name| whole.layer_weights(name))?;
        weights.iter().map(|weight| arrays::to_numpy(py, weight.view())).collect()
    }

    /// Copies the weights of the inner `layer`, or all but those of custom layers within.
    #[pyo3(signature = (weights, *, layer = None))]
    fn set_weights(&self, py: Python<'_>, weights: Vec<Bound<'_, PyAny>>, layer: Option<&str>) -> Result<()> {
        let weights = weights.iter().map(|weight| Tensor::new(weight, None)).collect::<Result<Vec<_>>>()?;
        let views: Vec<_> = weights.iter().map(Tensor::view).collect();
        let whole = &mut *self.0.enter()?;
        released(py, || match layer {
            Some(name) => whole.set_layer_weights(name, &views),
            None => whole.set_weights(&views),
        })
    }

    /// Sets all the weights from a `.weights.h5`, `.h5` or `.keras` file.
    fn load_weights(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        let layer = &mut *self.0.enter()?;
        released(py, || layer.load_weights(path))
    }

    /// Serialises the config so that Keras `version`, 2 or 3, loads it.
    fn to_json(&self, version: i32) -> Result<String> {
        Ok(self.0.enter()?.to_json(Version::from_number(version)?)?)
    }

    /// Makes a model for these inputs, each a type and a shape or, with none, for those that the config states.
    #[pyo3(signature = (*inputs))]
    fn build<'py>(&self, py: Python<'py>, inputs: Vec<InputSpec<'py>>) -> Result<Model> {
        let mut specs = Vec::new();
        for (dtype, shape) in &inputs {
            specs.push((arrays::engine_dtype(&PyArrayDescr::new(py, dtype)?)?, shape.as_slice()));
        }
        let layer = &mut *self.0.enter()?;
        released(py, move || layer.build(&specs)).map(Model)
    }
}

pub fn summary<'py>(py: Python<'py>, layer: &LayerSummary) -> PyResult<Bound<'py, PyAny>> {
    let shapes = layer.output_shapes.iter().map(|shape| PyTuple::new(py, shape));
    record!(
        py,
        LayerSummary {
            name: &layer.name,
            class_name: &layer.class_name,
            output_shapes: shapes.collect::<PyResult<Vec<_>>>()?,
            parameters: layer.parameters,
        }
    )
}
