//! What a model that came from Keras has beyond others: custom objects, and a summary by layer.

use std::any::Any;
use std::sync::Arc;

use super::Model;
use crate::error::Result;
use crate::import::keras::{CustomObjects, InputType, LayerSummary, Saved};
use crate::load::Companions;
use crate::tensor::Bytes;

/// The app's custom objects, if it gave any.
#[derive(Clone, Debug, Default)]
pub(crate) struct Registered(pub Option<Arc<dyn CustomObjects>>);

impl Registered {
    pub fn get(&self) -> &dyn CustomObjects {
        self.0.as_deref().unwrap_or(&())
    }
}

pub(super) struct Extras {
    custom_objects: Registered,
    layers: Vec<LayerSummary>,
}

impl Model {
    /// The layers of a Keras model, as its `summary()` lists them. A model of another format has none.
    pub fn layers(&self) -> &[LayerSummary] {
        self.0.keras.get().map_or(&[], |extras| &extras.layers)
    }

    pub(crate) fn of_keras(
        saved: &Saved,
        inputs: &[InputType],
        objects: &Registered,
        file: Option<&Bytes>,
    ) -> Result<Self> {
        let (graph, layers) = saved.import(inputs, objects.get())?;
        let model = Self::with_file(graph, file.cloned());
        model.0.keras.get_or_init(|| Extras { custom_objects: objects.clone(), layers });
        Ok(model)
    }

    /// The custom objects that the model was loaded with, if they are a `T`.
    pub(crate) fn custom_objects<T: Any>(&self) -> Option<&T> {
        (self.0.keras.get()?.custom_objects.get() as &dyn Any).downcast_ref()
    }
}

pub(crate) fn read_keras(bytes: &Bytes, files: &dyn Companions, objects: &dyn CustomObjects) -> Result<Saved> {
    let mut saved = Saved::read(bytes, &|paths| files.shards(paths), objects)?;
    if let Some(weights) = files.weights()? {
        saved.read_weights(&weights)?;
    }
    Ok(saved)
}
