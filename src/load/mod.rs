//! Finds the files of a model: on disk, over HTTP, or through the app's own handlers.

#[cfg(feature = "pipeline")]
pub(crate) mod bundle;
mod download;
mod file;
#[cfg(feature = "http")]
mod http;
mod request;
#[cfg(feature = "pipeline")]
pub(crate) mod task;
mod url;

use std::cell::RefCell;
use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use download::Meter;
pub(crate) use file::MappedFiles;
pub use request::{LoadHandler, Progress, Request};

use crate::error::{ErrorKind, Result, bail, ensure, err};
pub(crate) use crate::import::Companions;
use crate::limits::{Limit, Limits};
use crate::tensor::Bytes;
use crate::threads::CancelToken;

/// The graph of TF.js's first layout, and the manifest that lies beside it.
const SPLIT_LAYOUT: [&str; 2] = ["tensorflowjs_model.pb", "weights_manifest.json"];

/// The files that stand for a folder which holds one. The last three get an error that says how to convert them.
const FILES_OF_FOLDERS: &[&str] = &[
    "model.json",
    SPLIT_LAYOUT[0],
    #[cfg(feature = "onnx")]
    "model.onnx",
    "saved_model.pb",
    "Data/com.apple.CoreML/model.mlmodel",
    "model.safetensors",
];

/// How much of the progress goes to a file that only describes the weights.
const SHARE_OF_DESCRIPTION: f64 = 0.05;

/// What the app has said about getting files.
#[derive(Clone)]
pub(crate) struct Settings {
    pub weights: Option<PathBuf>,
    pub weight_prefix: Option<String>,
    pub handlers: Vec<(String, Arc<dyn LoadHandler>)>,
    pub http_client: Option<Arc<dyn LoadHandler>>,
    pub headers: Vec<(String, String)>,
    pub timeout: Duration,
    pub tf_hub: bool,
    /// Whether files are read into memory, for a holder that cannot check before each use that they are unchanged.
    pub copies_files: bool,
    pub limits: Limits,
    pub progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            weights: None,
            weight_prefix: None,
            handlers: Vec::new(),
            http_client: None,
            headers: Vec::new(),
            timeout: Duration::from_secs(30),
            tf_hub: false,
            copies_files: false,
            limits: Limits::default(),
            progress: None,
        }
    }
}

/// Leaves out the headers, which may hold secrets.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("weights", &self.weights).finish_non_exhaustive()
    }
}

impl Settings {
    /// The one handler of the app's that takes `url`, or else the HTTP client. A file has neither.
    fn handler(&self, url: &str) -> Result<Option<Arc<dyn LoadHandler>>> {
        let matching: Vec<_> = self.handlers.iter().filter(|(_, handler)| handler.matches(url)).collect();
        let names: Vec<&str> = matching.iter().map(|(name, _)| name.as_str()).collect();
        ensure!(names.len() < 2, InvalidArgument, "several load handlers match: {names:?}");
        if let Some((_, handler)) = matching.first() {
            return Ok(Some(handler.clone()));
        }
        match url::scheme(url).as_deref() {
            None | Some("file") => Ok(None),
            Some("http" | "https") if self.http_client.is_some() => Ok(self.http_client.clone()),
            #[cfg(feature = "http")]
            Some("http" | "https") => Ok(Some(Arc::new(http::Client))),
            #[cfg(not(feature = "http"))]
            Some("http" | "https") => bail!(Unsupported, "this build has no HTTP client: give it one"),
            Some(scheme) => bail!(Unsupported, "no load handler takes '{scheme}:' URLs"),
        }
    }
}

/// Where one file is.
#[derive(Clone)]
enum Location {
    Path(PathBuf),
    Url(String),
}

impl Location {
    fn of(text: &str, settings: &Settings) -> Result<Self> {
        let handler = settings.handler(text).map_err(|error| error.within(&url::printable(text)))?;
        Ok(if handler.is_some() { Self::Url(text.to_owned()) } else { Self::Path(url::to_path(text)?) })
    }

    fn name(&self) -> &str {
        match self {
            Self::Path(path) => path.file_name().and_then(|name| name.to_str()).unwrap_or_default(),
            Self::Url(text) => url::file_name(text),
        }
    }

    fn sibling(&self, relative: &str) -> Self {
        match self {
            Self::Path(path) => Self::Path(path.with_file_name("").join(relative)),
            Self::Url(text) => Self::Url(url::sibling(text, relative)),
        }
    }

    /// How much of the remaining progress the file is likely to be.
    fn share(&self) -> f64 {
        let describes = self.name().to_ascii_lowercase().ends_with(".json") || self.name() == SPLIT_LAYOUT[0];
        if describes { SHARE_OF_DESCRIPTION } else { 1.0 }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => write!(f, "{path:?}"),
            Self::Url(text) => f.write_str(&url::printable(text)),
        }
    }
}

/// One load of one model.
pub(crate) struct Loader<'a> {
    settings: &'a Settings,
    /// `None` for a model that came as bytes.
    model: Option<Location>,
    token: CancelToken,
    meter: RefCell<Meter>,
    mapped: RefCell<MappedFiles>,
}

impl<'a> Loader<'a> {
    pub fn of_bytes(settings: &'a Settings) -> Self {
        Self { settings, model: None, token: CancelToken::new(), meter: RefCell::default(), mapped: RefCell::default() }
    }

    /// Also gives the model's own bytes.
    pub fn of_file_range(settings: &'a Settings, file: &File, offset: u64, len: u64) -> Result<(Self, Bytes)> {
        let loader = Self::of_bytes(settings);
        let bytes = loader.mapped.borrow_mut().map_range(file, offset, len)?;
        Ok((loader, bytes))
    }

    /// Also gives the model's own file.
    pub fn of_path(settings: &'a Settings, path: &Path) -> Result<(Self, Bytes)> {
        Self::of_bytes(settings).open(Location::Path(path.to_owned()))
    }

    /// Also gives the model's own file.
    pub fn of_url(settings: &'a Settings, text: &str, token: &CancelToken) -> Result<(Self, Bytes)> {
        let open =
            |text: &str| Self { token: token.clone(), ..Self::of_bytes(settings) }.open(Location::of(text, settings)?);
        if !(settings.tf_hub || url::is_hub_module(text)) {
            return open(text);
        }
        open(&url::in_hub_module(text, SPLIT_LAYOUT[0])).or_else(|error| match error.kind() {
            // The later modules have the newer layout.
            ErrorKind::Io => open(&url::in_hub_module(text, "model.json")).map_err(|_| error),
            _ => Err(error),
        })
    }

    /// The files that have been mapped so far.
    pub fn take_mapped(&self) -> MappedFiles {
        self.mapped.take()
    }

    /// Ends the load: says where a failure was, or tells the app that all has come.
    pub fn finish<T>(self, result: Result<T>) -> Result<T> {
        let value = result.map_err(|error| match &self.model {
            Some(model) => error.within(model),
            None => error,
        })?;
        download::check_cancelled(&self.token)?;
        self.meter.borrow_mut().report(self.settings, 1.0, 0);
        Ok(value)
    }

    fn open(mut self, mut model: Location) -> Result<(Self, Bytes)> {
        if let Location::Path(folder) = &model
            && folder.is_dir()
        {
            let mut files = FILES_OF_FOLDERS.iter().map(|name| folder.join(name));
            model = files.find(|file| file.is_file()).map_or(model, Location::Path);
        }
        let share = if self.settings.weights.is_some() { SHARE_OF_DESCRIPTION } else { model.share() };
        let bytes = self.read(std::slice::from_ref(&model), share)?.remove(0);
        self.model = Some(model);
        Ok((self, bytes))
    }

    fn read(&self, locations: &[Location], share: f64) -> Result<Vec<Bytes>> {
        download::check_cancelled(&self.token)?;
        let mut urls = Vec::new();
        let mut files = Vec::new();
        for location in locations {
            match location {
                Location::Path(path) => {
                    let file = self.mapped.borrow_mut().map(path)?;
                    self.settings.limits.check(Limit::FileBytes, file.len() as u64).map_err(|e| e.within(location))?;
                    files.push(if self.settings.copies_files { Bytes::copy_of(&file)? } else { file });
                }
                Location::Url(text) => urls.push(text.clone()),
            }
        }
        // The files of one call share a folder, so they are all of one kind.
        if urls.is_empty() {
            return Ok(files);
        }
        download::all(self.settings, urls, &self.token, &mut self.meter.borrow_mut(), share)
    }

    fn weights_location(&self) -> Result<Option<Location>> {
        Ok(match (&self.settings.weights, &self.model) {
            (Some(path), _) => Some(
                path.to_str()
                    .map_or_else(|| Ok(Location::Path(path.clone())), |text| Location::of(text, self.settings))?,
            ),
            (None, Some(model)) if model.name() == SPLIT_LAYOUT[0] => Some(model.sibling(SPLIT_LAYOUT[1])),
            _ => None,
        })
    }
}

impl Companions for Loader<'_> {
    fn weights(&self) -> Result<Option<Bytes>> {
        let Some(location) = self.weights_location()? else { return Ok(None) };
        Ok(self.read(std::slice::from_ref(&location), location.share())?.pop())
    }

    fn shards(&self, paths: &[&str]) -> Result<Vec<Bytes>> {
        let Some(first) = paths.first() else { return Ok(Vec::new()) };
        let listing = self.weights_location()?.or_else(|| self.model.clone());
        let base = match (&self.settings.weight_prefix, listing) {
            (Some(prefix), listing) => {
                let query = if let Some(Location::Url(text)) = &listing { url::query(text) } else { "" };
                match Location::of(prefix, self.settings)? {
                    Location::Path(folder) => Location::Path(folder.join("_")),
                    Location::Url(folder) => Location::Url(url::in_folder(&folder, "_", query)),
                }
            }
            (None, listing) => listing.ok_or_else(|| {
                err!(NotFound, "cannot find {first:?} from a model in memory: load it by path, or set a weight prefix")
            })?,
        };
        self.read(&paths.iter().map(|path| base.sibling(path)).collect::<Vec<_>>(), 1.0)
    }
}
