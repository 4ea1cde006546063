//! Choices made when a model is loaded, and the places that it can be loaded from.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::{Model, format};
use crate::error::{Result, err};
use crate::tensor::{Bytes, Mapping, Source};

/// How to load a [`Model`]. Each `load_` method matches a `from_` function there.
#[derive(Clone, Debug, Default)]
pub struct ModelOptions {
    pub(crate) weights: Option<PathBuf>,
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

    /// Names the file that holds the weights, for formats that keep them apart from the graph.
    pub fn weights(&mut self, path: impl Into<PathBuf>) -> &mut Self {
        self.weights = Some(path.into());
        self
    }

    /// See [`Model::from_file`].
    pub fn load_file(&self, path: impl AsRef<Path>) -> Result<Model> {
        let path = path.as_ref();
        self.load(map_file(path)?, Some(path)).map_err(|error| error.within(&format_args!("{path:?}")))
    }

    /// See [`Model::from_file_range`].
    pub fn load_file_range(&self, file: &File, offset: u64, len: u64) -> Result<Model> {
        let mapping =
            Mapping::new(file, offset, Some(len)).map_err(|error| err!(Io, "cannot map the file: {error}"))?;
        self.load(Bytes::new(mapping), None)
    }

    /// See [`Model::from_bytes`].
    pub fn load_bytes(&self, bytes: &[u8]) -> Result<Model> {
        self.load(Bytes::copy_of(bytes)?, None)
    }

    /// See [`Model::from_buffer`].
    pub fn load_buffer(&self, buffer: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Model> {
        self.load(Bytes::new(Lent(buffer)), None)
    }

    pub(crate) fn load(&self, bytes: Bytes, path: Option<&Path>) -> Result<Model> {
        Ok(Model::with_file(format::import(&bytes, path, self)?, Some(bytes)))
    }
}

/// Maps the whole of a file.
pub(crate) fn map_file(path: &Path) -> Result<Bytes> {
    // Asked first, because opening a pipe would wait for its writer.
    let mapping = fs::metadata(path).and_then(|metadata| match metadata.file_type() {
        kind if kind.is_file() => Mapping::new(&File::open(path)?, 0, None),
        kind if kind.is_dir() => Err(io::Error::other("it is a folder; name the model's file")),
        _ => Err(io::Error::other("it is not a regular file")),
    });
    mapping.map(Bytes::new).map_err(|error| err!(Io, "cannot read {path:?}: {error}"))
}
