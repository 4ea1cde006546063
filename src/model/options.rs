//! Choices made when a model is loaded, and the places that it can be loaded from.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;

use super::{Model, format};
use crate::error::Result;
use crate::limits::{Budget, Limit};
use crate::load::{LoadHandler, Loader, Progress, Settings};
use crate::tensor::{Bytes, Source};
use crate::threads::{CancelToken, Task};

/// How to load a [`Model`]. Each `load_` method matches a `from_` function there.
#[derive(Clone, Debug, Default)]
pub struct ModelOptions {
    pub(crate) settings: Settings,
    #[cfg(feature = "keras")]
    pub(crate) custom_objects: super::Registered,
}

/// Bytes that the app owns.
struct Lent<T>(T);

impl<T: AsRef<[u8]> + Send + Sync + 'static> Source for Lent<T> {
    fn bytes(&self) -> &[u8] {
        self.0.as_ref()
    }
}

impl ModelOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives the path or the URL of the file that holds or lists the weights, for formats that keep them apart from
    /// the graph.
    pub fn weights(&mut self, path: impl Into<PathBuf>) -> &mut Self {
        self.settings.weights = Some(path.into());
        self
    }

    /// Gives the folder, as a path or a URL, that holds a TF.js model's shards, if they are not beside its manifest.
    pub fn weight_prefix(&mut self, folder: &str) -> &mut Self {
        self.settings.weight_prefix = Some(folder.to_owned());
        self
    }

    /// Registers a handler for the URLs that it matches. If several match one URL, the load fails and names them.
    pub fn handler(&mut self, name: &str, handler: impl LoadHandler) -> &mut Self {
        self.settings.handlers.push((name.to_owned(), Arc::new(handler)));
        self
    }

    /// Sets the client for the `http` and `https` URLs that no handler matches, in place of any that is built in.
    pub fn http_client(&mut self, client: impl LoadHandler) -> &mut Self {
        self.settings.http_client = Some(Arc::new(client));
        self
    }

    /// Sets a header of every request. It does not follow a redirect to another origin.
    pub fn header(&mut self, name: &str, value: &str) -> &mut Self {
        self.settings.headers.retain(|header| !header.0.eq_ignore_ascii_case(name));
        self.settings.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Sets the [header](Self::header) for HTTP's basic authentication.
    pub fn credentials(&mut self, user: &str, password: &str) -> &mut Self {
        let encoded = base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}"));
        self.header("Authorization", &format!("Basic {encoded}"))
    }

    /// How long a load waits while nothing arrives: 30 seconds by default, and at most a day.
    pub fn timeout(&mut self, timeout: Duration) -> &mut Self {
        self.settings.timeout = timeout.clamp(Duration::from_millis(1), Duration::from_secs(24 * 60 * 60));
        self
    }

    /// Takes the URL to be that of a TensorFlow Hub module, as one at `https://tfhub.dev` always is.
    pub fn tf_hub(&mut self, is_module: bool) -> &mut Self {
        self.settings.tf_hub = is_module;
        self
    }

    /// Reports the progress, on the thread that loads, and never after the load has ended.
    pub fn progress(&mut self, callback: impl Fn(Progress) + Send + Sync + 'static) -> &mut Self {
        self.settings.progress = Some(Arc::new(callback));
        self
    }

    /// Changes a limit for the model and its interpreters. A value above the most that it can be counts as that most.
    pub fn limit(&mut self, limit: Limit, value: u64) -> &mut Self {
        self.settings.limits.set(limit, value);
        self
    }

    /// See [`Model::from_url`].
    pub fn load_url(&self, url: &str) -> Result<Model> {
        self.load_url_with(url, &CancelToken::new())
    }

    /// Loads from a URL until `token` is cancelled, which may have happened already.
    pub fn load_url_with(&self, url: &str, token: &CancelToken) -> Result<Model> {
        let (loader, bytes) = Loader::of_url(&self.settings, url, token)?;
        self.load(bytes, loader)
    }

    /// Starts to load from a URL or a path in the background.
    pub fn load_async(&self, url: &str) -> Task<Result<Model>> {
        let options = self.clone();
        let url = url.to_owned();
        Task::spawn(move |token| options.load_url_with(&url, token))
    }

    /// See [`Model::from_file`].
    pub fn load_file(&self, path: impl AsRef<Path>) -> Result<Model> {
        let (loader, bytes) = Loader::of_path(&self.settings, path.as_ref())?;
        self.load(bytes, loader)
    }

    /// See [`Model::from_file_range`].
    pub fn load_file_range(&self, file: &File, offset: u64, len: u64) -> Result<Model> {
        let (loader, bytes) = Loader::of_file_range(&self.settings, file, offset, len)?;
        self.load(bytes, loader)
    }

    /// See [`Model::from_bytes`].
    pub fn load_bytes(&self, bytes: &[u8]) -> Result<Model> {
        self.settings.limits.check(Limit::FileBytes, bytes.len() as u64)?;
        self.load(Bytes::copy_of(bytes)?, Loader::of_bytes(&self.settings))
    }

    /// See [`Model::from_buffer`].
    pub fn load_buffer(&self, buffer: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Model> {
        self.load(Bytes::new(Lent(buffer)), Loader::of_bytes(&self.settings))
    }

    fn load(&self, bytes: Bytes, loader: Loader<'_>) -> Result<Model> {
        let mut budget = Budget::new(self.settings.limits);
        let _scope = budget.enter();
        Limit::FileBytes.check(bytes.len() as u64)?;
        let model = self.import(&bytes, &loader).inspect(|model| _ = model.0.mapped.set(loader.take_mapped()));
        loader.finish(model)
    }

    #[cfg(not(feature = "pipeline"))]
    fn import(&self, bytes: &Bytes, loader: &Loader<'_>) -> Result<Model> {
        format::import(bytes, loader, self)
    }

    #[cfg(feature = "pipeline")]
    fn import(&self, bytes: &Bytes, loader: &Loader<'_>) -> Result<Model> {
        let (model, files) =
            crate::load::bundle::ModelFiles::record(bytes, loader, |bytes, files| format::import(bytes, files, self))?;
        model.0.files.get_or_init(|| files);
        Ok(model)
    }
}

#[cfg(feature = "pipeline")]
impl Model {
    /// Loads a further model of a chain, within the limits of the first, whose budget the caller has entered.
    pub(crate) fn of_part(bytes: &Bytes) -> Result<Self> {
        Limit::FileBytes.check(bytes.len() as u64)?;
        let options = ModelOptions::new();
        let model = options.import(bytes, &Loader::of_bytes(&options.settings))?;
        model.0.mapped.get_or_init(|| crate::load::MappedFiles::holding(bytes));
        Ok(model)
    }
}
