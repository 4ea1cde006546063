//! Choices made when a pipeline is created or exported.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::description::{DEFAULT_SIGNATURE, Description, Fields, Object, Source};
use super::plan::Plan;
use super::ports::Ports;
use super::stage::Registry;
use super::{Pipeline, Stage};
use crate::error::{Error, Result};
use crate::interpreter::{Interpreter, InterpreterOptions};
use crate::model::Model;

/// How to create a [`Pipeline`]. Files are read, and the choices checked, by [`Self::create`] and [`Self::export`].
#[derive(Clone, Debug, Default)]
pub struct PipelineOptions {
    sources: Vec<Source>,
    signature: Option<String>,
    interpreter: InterpreterOptions,
    stages: Registry,
}

impl PipelineOptions {
    /// The defaults: the pipeline that the bundle or the model's metadata describes, on one thread.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a pipeline file, which changes what is described so far. The files that it names are found beside it.
    pub fn file(&mut self, path: impl Into<PathBuf>) -> &mut Self {
        self.sources.push(Source::File(path.into()));
        self
    }

    /// As [`Self::file`], for the text of one, such as `{"outputs": {"top_k": 3}}`.
    pub fn json(&mut self, text: &str) -> &mut Self {
        self.sources.push(Source::Text(text.into()));
        self
    }

    /// Chooses one of the pipeline's named signatures in place of `default`.
    pub fn signature(&mut self, name: &str) -> &mut Self {
        self.signature = Some(name.into());
        self
    }

    /// Sets the threads, the instruction set and the custom operators. The first two hold for decoding too.
    ///
    /// The part of the model that runs is the pipeline file's choice, so a signature, feeds and fetches are ignored.
    pub fn interpreter(&mut self, options: &InterpreterOptions) -> &mut Self {
        self.interpreter = options.clone();
        self
    }

    /// Registers the function that pipeline files call `name`. A decoder may be called on several threads at once.
    pub fn stage(
        &mut self,
        name: &str,
        function: impl Fn(&mut Stage<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> &mut Self {
        self.stages.0.insert(name.into(), Arc::new(function));
        self
    }

    /// Creates a pipeline, which keeps the model alive.
    pub fn create(&self, model: &Model) -> Result<Pipeline> {
        let mut budget = model.budget();
        let _scope = budget.enter();
        let description = Description::new(model, &self.sources)?;
        let name = self.signature.as_deref().unwrap_or(DEFAULT_SIGNATURE);
        let (options, ports, interpreter) = self.open(model, &description.cut(name)?)?;
        let plan = Plan::new(&description.resolve(name, &ports)?, &description.files, ports, Some(&self.stages))?;
        let interpreter = match interpreter {
            None if plan.runs_model => Some(options.create(model)?),
            other => other,
        };
        Ok(Pipeline::assemble(plan, interpreter, options.resources()?, description.signatures()))
    }

    /// Checks every signature, and writes them with the model and all their files as one bundle.
    ///
    /// The app's own stages are stored by name, and need not be registered. On failure, `path` stays as it was.
    pub fn export(&self, model: &Model, path: impl AsRef<Path>) -> Result<()> {
        let mut budget = model.budget();
        let _scope = budget.enter();
        let description = Description::new(model, &self.sources)?;
        let resolve = |name: &str| -> Result<serde_json::Value> {
            let target = description.target(name)?;
            if target != name {
                return Ok(target.into());
            }
            let (_, ports, _) = self.open(model, &description.cut(name)?)?;
            let pipeline = description.resolve(name, &ports)?;
            Plan::new(&pipeline, &description.files, ports, None)?;
            Ok(pipeline.into())
        };
        let signatures = description.signatures().into_iter().map(|name| match resolve(&name) {
            Ok(pipeline) => Ok((name, pipeline)),
            Err(error) => Err(error.within(&format_args!("signature '{}'", name.escape_debug()))),
        });
        description.export(signatures.collect::<Result<_>>()?, path.as_ref())
    }

    /// Finds the ports of the part of the model that `cut` chooses. Only feeds and fetches take an interpreter for
    /// that, so a model whose custom operators are not at hand can still be exported.
    fn open(&self, model: &Model, cut: &Object) -> Result<(InterpreterOptions, Ports, Option<Interpreter>)> {
        let (fields, mut options) = (Fields::unchecked(cut), self.interpreter.clone());
        let names =
            |key| Ok::<_, Error>(fields.texts(key)?.into_iter().flatten().map(String::from).collect::<Vec<_>>());
        (options.feeds, options.fetches) = (names("feeds")?, names("fetches")?);
        options.signature = fields.text("model_signature")?.map(String::from);
        if options.feeds.is_empty() && options.fetches.is_empty() {
            let entry = options.signature.as_deref().map_or(Ok(model.primary()), |name| model.signature(name))?;
            return Ok((options, Ports::new(model, entry.inputs(), entry.outputs()), None));
        }
        let interpreter = options.create(model)?;
        Ok((options, Ports::new(model, interpreter.inputs(), interpreter.outputs()), Some(interpreter)))
    }
}
