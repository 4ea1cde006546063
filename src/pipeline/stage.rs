//! The app's own functions in a pipeline.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::description::{Fields, Object, missing, wrong};
use super::tensors::Tensors;
use crate::error::{Error, Result, err};
use crate::model::{Key, list};
use crate::view::TensorView;

pub(super) type Function = dyn Fn(&mut Stage<'_>) -> Result<()> + Send + Sync;

/// One call of the app's own decoder, preprocessor, inference step or postprocessor.
///
/// It holds the named tensors that have reached this point. Those that it holds when the function returns go on.
pub struct Stage<'a> {
    own: &'a OwnStage,
    feature: Option<&'a str>,
    tensors: &'a mut Tensors,
    default: &'a mut dyn FnMut(&mut Tensors) -> Result<()>,
}

impl Stage<'_> {
    /// The `arguments` that the pipeline file gives this stage, as JSON.
    pub fn arguments(&self) -> &str {
        &self.own.arguments
    }

    /// The `parameters` of the whole pipeline, as a JSON object.
    pub fn parameters(&self) -> &str {
        &self.own.parameters
    }

    /// For a decoder, its feature as a JSON object: the keys of the pipeline file, and the `serialized` and `decoded`
    /// forms, each with a `dtype` and a `shape`.
    pub fn feature(&self) -> Option<&str> {
        self.feature
    }

    /// The tensors and their names.
    pub fn tensors(&self) -> impl ExactSizeIterator<Item = (&str, TensorView<'_>)> {
        self.tensors.iter()
    }

    /// The tensor with this name or position.
    pub fn tensor<'k>(&self, key: impl Into<Key<'k>>) -> Result<TensorView<'_>> {
        self.tensors.get(key.into())
    }

    /// Copies a tensor in place of the one with this name or position. A new name adds one.
    pub fn set_tensor<'k>(&mut self, key: impl Into<Key<'k>>, tensor: TensorView<'_>) -> Result<()> {
        self.tensors.set(key.into(), tensor.to_buf()?.0)
    }

    /// Removes all the tensors.
    pub fn clear(&mut self) {
        self.tensors.clear();
    }

    /// Does to the tensors what Serin would do here: decodes them, runs the model, or runs the `outputs`.
    pub fn run_default(&mut self) -> Result<()> {
        (self.default)(self.tensors)
    }
}

impl std::fmt::Debug for Stage<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stage").field("name", &self.own.name).field("tensors", &self.tensors).finish_non_exhaustive()
    }
}

/// The app's functions, by name.
#[derive(Clone, Default)]
pub(super) struct Registry(pub BTreeMap<String, Arc<Function>>);

impl std::fmt::Debug for Registry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// Finds the functions that one pipeline names.
pub(super) struct Linker<'a> {
    /// Absent when a pipeline is only checked, for export.
    pub registry: Option<&'a Registry>,
    pub parameters: Arc<str>,
}

impl Linker<'_> {
    /// Reads `{"stage": name, "arguments": ...}`, which may have `more` keys.
    pub fn link(&self, object: &Object, more: &[&str]) -> Result<OwnStage> {
        let fields = Fields::new(object, &[&["stage", "arguments"], more])?;
        let name = fields.text("stage")?.ok_or_else(|| missing("stage"))?;
        let find = |Registry(functions): &Registry| {
            let known = list(&mut functions.keys().map(String::as_str));
            let absent = || {
                err!(NotFound, "the stage '{}' is not registered; the app has registered {known}", name.escape_debug())
            };
            functions.get(name).cloned().ok_or_else(absent)
        };
        Ok(OwnStage {
            name: name.into(),
            function: self.registry.map(find).transpose()?,
            arguments: fields.get("arguments").map_or_else(|| "{}".into(), Value::to_string),
            parameters: self.parameters.clone(),
        })
    }

    /// Reads a key that may hold a stage, or else one of the `words`.
    pub fn link_key(&self, fields: Fields<'_>, key: &str, words: &[&str], more: &[&str]) -> Result<Option<OwnStage>> {
        match fields.get(key) {
            None => Ok(None),
            Some(Value::String(word)) if words.contains(&word.as_str()) => Ok(None),
            Some(Value::Object(object)) => self.link(object, more).map(Some).map_err(|error| error.within(&key)),
            Some(other) => {
                let choices: Vec<String> = words.iter().map(|word| format!("\"{word}\" or ")).collect();
                Err(wrong(key, &(choices.concat() + "{\"stage\": name}"), other))
            }
        }
    }
}

pub(super) struct OwnStage {
    pub name: String,
    function: Option<Arc<Function>>,
    arguments: String,
    parameters: Arc<str>,
}

impl OwnStage {
    pub fn call(
        &self,
        feature: Option<&str>,
        tensors: &mut Tensors,
        default: &mut dyn FnMut(&mut Tensors) -> Result<()>,
    ) -> Result<()> {
        let function = self.function.as_ref().ok_or_else(|| err!(Internal, "a stage was never linked"))?;
        function(&mut Stage { own: self, feature, tensors, default }).map_err(|error| self.blame(error))
    }

    pub fn blame(&self, error: Error) -> Error {
        error.within(&format_args!("stage '{}'", self.name.escape_debug()))
    }
}
