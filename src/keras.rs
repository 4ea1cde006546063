//! The registry of Keras layers: configs in, configs and models out. `docs/keras.md` is the guide.
//!
//! [`Model::from_file`] loads a Keras file with no help from here. This module is for apps that look into a config,
//! set its weights, or write it out again.
//!
//! ```
//! use serin::keras::Layer;
//! use serin::{DType, Interpreter, Resolver, TensorView};
//!
//! let mut layer = Layer::from_json(r#"{"class_name": "Dense", "config": {"units": 1, "use_bias": false}}"#, &Resolver::new())?;
//! layer.set_weights(&[TensorView::new(&[2, 1], &[3.0f32, 4.0])])?;
//! let mut interpreter = Interpreter::new(&layer.build(&[(DType::F32, &[None, Some(2)])])?)?;
//! interpreter.set_input(0, TensorView::new(&[1, 2], &[1.0f32, 10.0]))?;
//! interpreter.invoke()?;
//! assert_eq!(interpreter.output(0)?.values::<f32>()?, [43.0]);
//! # Ok::<(), serin::Error>(())
//! ```

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

pub use serde_json::Value;

use crate::error::{Result, err};
use crate::graph::{Node, Subgraph};
use crate::import::keras::{self, CustomObjects, Saved, ShapeList};
pub use crate::import::keras::{LayerSummary, Version};
use crate::interpreter::Resolver;
use crate::load::{Loader, Settings};
use crate::model::{Model, ModelOptions, NodeInfo, Registered};
use crate::tensor::{DType, Shape};
use crate::view::{TensorBuf, TensorView};

/// The class of the built-in layer with this name or alias: `MaxPool2D` gives `MaxPooling2D`.
pub fn builtin_layer(name: &str) -> Option<&'static str> {
    keras::class_of(name)
}

/// The names of all the built-in layers, aliases included, in order.
pub fn builtin_layers() -> Vec<String> {
    keras::names()
}

impl ModelOptions {
    /// Supplies a Keras model's custom layers, activations and stand-ins for Lambda layers, each as an operator of
    /// that name. They come before built-in ones, and the model keeps them for its interpreters.
    ///
    /// An operator's options are its layer's config, as JSON. Its inputs are the layer's, then its weights.
    pub fn custom_objects(&mut self, objects: &Resolver) -> &mut Self {
        self.custom_objects = Registered(Some(Arc::new(objects.clone())));
        self
    }
}

impl CustomObjects for Resolver {
    fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    fn output_shapes(
        &self,
        graph: &Subgraph,
        node: &Node,
        inputs: &[ShapeList],
    ) -> Result<Vec<Result<Option<ShapeList>>>> {
        let Some(create) = self.get(&node.origin.kind) else { return Ok(Vec::new()) };
        let operator = create(&NodeInfo { graph, node })?;
        let answer = |shapes: &ShapeList| {
            let shapes: Vec<_> = shapes.iter().map(|shape| Some(&shape[..])).collect();
            // The sizes are made up, so the app may never have meant its operator for them.
            let answer = catch_unwind(AssertUnwindSafe(|| operator.output_shapes(&shapes)));
            answer.unwrap_or_else(|_| Err(err!(Callback, "the operator panicked on the input shapes {shapes:?}")))
        };
        Ok(inputs.iter().map(answer).collect())
    }
}

/// A Keras layer or a whole model: a config, and the weights that it has been given.
///
/// Each constructor takes the custom objects, which come before built-in ones of the same names.
#[derive(Clone)]
pub struct Layer {
    saved: Saved,
    custom_objects: Resolver,
}

impl Layer {
    /// Deserialises a `{class_name, config}` value in the form of either Keras.
    pub fn from_value(config: Value, custom_objects: &Resolver) -> Result<Self> {
        Ok(Self { saved: Saved::from_json(config, custom_objects)?, custom_objects: custom_objects.clone() })
    }

    /// As [`Self::from_value`], from JSON text.
    pub fn from_json(config: &str, custom_objects: &Resolver) -> Result<Self> {
        Self::from_value(keras::parse_json(config.as_bytes())?, custom_objects)
    }

    /// Reads the config and any weights of a `.keras`, `.h5`, JSON or TF.js file.
    pub fn from_file(path: impl AsRef<Path>, custom_objects: &Resolver) -> Result<Self> {
        let settings = Settings { copies_files: true, ..Settings::default() };
        let (files, bytes) = Loader::of_path(&settings, path.as_ref())?;
        let saved = crate::model::read_keras(&bytes, &files, custom_objects);
        Ok(Self { saved: files.finish(saved)?, custom_objects: custom_objects.clone() })
    }

    /// The class, by its own name and not an alias.
    pub fn class_name(&self) -> &str {
        self.saved.class_name()
    }

    /// The name that the config gives it.
    pub fn name(&self) -> &str {
        self.saved.name()
    }

    /// The Keras whose form the config had, and whose arithmetic the layer follows.
    pub fn version(&self) -> Version {
        self.saved.version()
    }

    /// Sets copies of all the weights, in the order of Keras's `get_weights()`, but for those of custom layers within.
    ///
    /// They are checked at once if the config states its inputs and has no custom layer, and else by [`Self::build`].
    pub fn set_weights(&mut self, weights: &[TensorView<'_>]) -> Result<()> {
        self.change(&|saved| saved.set_weights(None, copies(weights)?))
    }

    /// As [`Self::set_weights`], for the one layer with this name, at any depth.
    pub fn set_layer_weights(&mut self, name: &str, weights: &[TensorView<'_>]) -> Result<()> {
        self.change(&|saved| saved.set_weights(Some(name), copies(weights)?))
    }

    /// Sets all the weights from a `.weights.h5`, `.h5` or `.keras` file.
    pub fn load_weights(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let settings = Settings { copies_files: true, ..Settings::default() };
        let (files, bytes) = Loader::of_path(&settings, path.as_ref())?;
        files.finish(self.change(&|saved| saved.read_weights(&bytes)))
    }

    /// All the weights, in the order of Keras's `get_weights()`.
    pub fn weights(&self) -> Result<Vec<TensorBuf>> {
        Ok(self.saved.weights(None, &self.custom_objects)?.into_iter().map(TensorBuf).collect())
    }

    /// The weights of the one layer with this name, at any depth.
    pub fn layer_weights(&self, name: &str) -> Result<Vec<TensorBuf>> {
        Ok(self.saved.weights(Some(name), &self.custom_objects)?.into_iter().map(TensorBuf).collect())
    }

    /// Serialises the config so that the chosen Keras loads it. Fails if that one lacks a class or an option, or would
    /// compute something else.
    pub fn to_value(&self, form: Version) -> Result<Value> {
        self.saved.serialize(form, &self.custom_objects)
    }

    /// As [`Self::to_value`], as JSON text.
    pub fn to_json(&self, form: Version) -> Result<String> {
        Ok(self.to_value(form)?.to_string())
    }

    /// Makes a model for inputs of these types and shapes, in which `None` is a free dimension. With no inputs given,
    /// they are those that the config states.
    pub fn build(&self, inputs: &[(DType, &[Option<usize>])]) -> Result<Model> {
        for (_, shape) in inputs {
            shape.iter().map(|size| size.unwrap_or(1)).collect::<Shape>().checked_elements()?;
        }
        let inputs: Vec<_> = inputs.iter().map(|(dtype, shape)| (*dtype, shape.to_vec())).collect();
        Model::of_keras(&self.saved, &inputs, &Registered(Some(Arc::new(self.custom_objects.clone()))), None)
    }

    /// A change that fails leaves the layer as it was.
    fn change(&mut self, change: &dyn Fn(&mut Saved) -> Result<()>) -> Result<()> {
        let mut changed = self.saved.clone();
        change(&mut changed)?;
        changed.check_weights(&self.custom_objects)?;
        self.saved = changed;
        Ok(())
    }
}

fn copies(weights: &[TensorView<'_>]) -> Result<Vec<crate::tensor::Tensor>> {
    weights.iter().map(|weight| Ok(weight.to_buf()?.0)).collect()
}

impl fmt::Debug for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layer")
            .field("class_name", &self.class_name())
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}
