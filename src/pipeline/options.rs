//! Choices made when a pipeline is created or exported.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::chain::{self, Chain, Link, MOST_LINKS};
use super::description::{
    DEFAULT_SIGNATURE, Description, Fields, Object, Packer, Source, entries, entries_mut, make_whole,
};
use super::plan::Plan;
use super::ports::Ports;
use super::runner::Runner;
use super::stage::Registry;
use super::{Pipeline, Stage};
use crate::error::{Result, ensure};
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
        let Part { options, ports, interpreter } = self.open(model, &description.cut(name)?)?;
        let mut pipeline = description.resolve(name, &ports)?;
        let links = self.open_links(&description, &mut pipeline, None)?;
        let plan = Plan::new(&pipeline, &description.files, ports, Some(&self.stages))?;
        let chain = links.into_chain(&pipeline, &plan)?;
        let interpreter = match interpreter {
            None if plan.runs_model => Some(options.create(model)?),
            other => other,
        };
        let (isa, pool) = options.resources()?;
        let runner = Runner::new(interpreter, isa);
        #[cfg(feature = "speech")]
        let runner = runner.with_transcriber(&plan, model, &options)?;
        Ok(Pipeline::assemble(plan, runner, chain, isa, pool, description.signatures()))
    }

    /// Checks every signature, and writes them with the model and all their files as one bundle.
    ///
    /// The app's own stages are stored by name, and need not be registered. On failure, `path` stays as it was.
    /// It may not be a file that the bundle is made from, unless that is a bundle or a `.tflite` model, which stays whole.
    pub fn export(&self, model: &Model, path: impl AsRef<Path>) -> Result<()> {
        let mut budget = model.budget();
        let _scope = budget.enter();
        let description = Description::new(model, &self.sources)?;
        let path = path.as_ref();
        let is_lost = description.is_made_from(path)? && !description.stays_whole_in_bundle(path)?;
        ensure!(
            !is_lost,
            InvalidArgument,
            "cannot write {path:?}: the bundle would replace a file that it is made from"
        );
        let mut packer = Packer::default();
        let mut resolve = |name: &str| -> Result<serde_json::Value> {
            let target = description.target(name)?;
            if target != name {
                return Ok(target.into());
            }
            let Part { ports, .. } = self.open(model, &description.cut(name)?)?;
            let mut pipeline = description.resolve(name, &ports)?;
            let links = self.open_links(&description, &mut pipeline, Some(&mut packer))?;
            links.into_chain(&pipeline, &Plan::new(&pipeline, &description.files, ports, None)?)?;
            packer.pack_pipeline(&mut pipeline, &description.files)?;
            Ok(pipeline.into())
        };
        let signatures = description.signatures().into_iter().map(|name| match resolve(&name) {
            Ok(pipeline) => Ok((name, pipeline)),
            Err(error) => Err(error.within(&format_args!("signature '{}'", name.escape_debug()))),
        });
        let signatures = signatures.collect::<Result<_>>()?;
        description.export(signatures, packer, path)
    }

    /// Whether `path` holds one of the files of the model or of its pipelines. For the command, which writes over none.
    #[doc(hidden)]
    pub fn reads(&self, model: &Model, path: &Path) -> bool {
        let mut budget = model.budget();
        let _scope = budget.enter();
        // A pipeline that cannot be described fails when it is created, before anything is written.
        Description::new(model, &self.sources).and_then(|description| description.is_made_from(path)).unwrap_or(false)
    }

    /// A pipeline file to start from, if the model does not say all that it wants. For the command.
    #[cfg(feature = "cli")]
    #[doc(hidden)]
    pub fn starter(model: &Model) -> Result<Option<super::Starter>> {
        let mut budget = model.budget();
        let _scope = budget.enter();
        Description::new(model, &[])?.starter(&Ports::new(model, 0, model.inputs(), model.outputs()))
    }

    /// Opens the links of a resolved pipeline, and makes each entry whole. With a `packer`, they are only checked.
    fn open_links(
        &self,
        description: &Description,
        pipeline: &mut Object,
        mut packer: Option<&mut Packer>,
    ) -> Result<Links> {
        let count = entries(pipeline, "chain")?.len();
        ensure!(count <= MOST_LINKS, LimitExceeded, "a chain has at most {MOST_LINKS} links, not {count}");
        let mut links = Links::default();
        for (position, entry) in entries_mut(pipeline, "chain").enumerate() {
            let opened = self.open_link(description, entry, packer.as_deref_mut(), &mut links);
            let name = entry.get("name").and_then(serde_json::Value::as_str).unwrap_or_default();
            opened.map_err(|error| chain::blame(position, name, error))?;
        }
        Ok(links)
    }

    fn open_link(
        &self,
        outer: &Description,
        entry: &mut Object,
        packer: Option<&mut Packer>,
        links: &mut Links,
    ) -> Result<()> {
        // A bundle holds the links that are skipped too, since an app may turn them on.
        if packer.is_none() && Fields::unchecked(entry).flag("skip")? == Some(true) {
            return Ok(());
        }
        let description = outer.of_link(entry)?;
        let Part { options, ports, interpreter } =
            self.open(&description.model, &description.cut(DEFAULT_SIGNATURE)?)?;
        let pipeline = description.resolve(DEFAULT_SIGNATURE, &ports)?;
        ensure!(entries(&pipeline, "chain")?.is_empty(), Unsupported, "the model of a link cannot be a chain itself");
        let plan = Plan::new(&pipeline, &description.files, ports, Some(&self.stages))?;
        let interpreter = match interpreter {
            None if packer.is_none() => Some(options.create(&description.model)?),
            other => other,
        };
        make_whole(entry, &pipeline);
        let runner = Runner::new(interpreter, options.resources()?.0);
        links.links.push(Link::new(entry, plan, runner, &links.links)?);
        links.first_entry.get_or_insert_with(|| entry.clone());
        let Some(packer) = packer else { return Ok(()) };
        packer.pack_pipeline(entry, &description.files)?;
        packer.pack_model(entry, &outer.files)
    }

    /// Finds the ports of the part of the model that `cut` chooses. Only feeds and fetches take an interpreter for
    /// that, so a model whose custom operators are not at hand can still be exported.
    fn open(&self, model: &Model, cut: &Object) -> Result<Part> {
        let fields = Fields::unchecked(cut);
        let names = |key| fields.texts(key).map(|names| names.into_iter().flatten().map(String::from).collect());
        let mut options = self.interpreter.clone();
        options.feeds = names("feeds")?;
        options.fetches = names("fetches")?;
        options.signature = fields.text("model_signature")?.map(String::from);
        let entry = options.signature.as_deref().map_or(Ok(model.primary()), |name| model.signature(name))?;
        if options.feeds.is_empty() && options.fetches.is_empty() {
            let ports = Ports::new(model, entry.subgraph, entry.inputs(), entry.outputs());
            return Ok(Part { options, ports, interpreter: None });
        }
        let interpreter = options.create(model)?;
        let ports = Ports::new(model, entry.subgraph, interpreter.inputs(), interpreter.outputs());
        Ok(Part { options, ports, interpreter: Some(interpreter) })
    }
}

/// The links of a chain that are not skipped.
#[derive(Default)]
struct Links {
    links: Vec<Link>,
    first_entry: Option<Object>,
}

impl Links {
    fn into_chain(self, pipeline: &Object, plan: &Plan) -> Result<Option<Chain>> {
        self.first_entry.map(|entry| Chain::new(pipeline, plan, &entry, self.links)).transpose()
    }
}

/// The part of a model that a pipeline runs.
struct Part {
    options: InterpreterOptions,
    ports: Ports,
    /// Present if the ports took one to find.
    interpreter: Option<Interpreter>,
}
