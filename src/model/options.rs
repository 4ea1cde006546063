//! Choices made when a model is loaded.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::{Model, format};
use crate::error::{Result, err};
use crate::tensor::{Bytes, Mapping};

/// How to load a [`Model`].
#[derive(Clone, Debug, Default)]
pub struct ModelOptions {
    pub(super) weights: Option<PathBuf>,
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

    /// Maps a file and loads the model in it.
    pub fn load_file(&self, path: impl AsRef<Path>) -> Result<Model> {
        let path = path.as_ref();
        let mapping = File::open(path).and_then(|file| Mapping::new(&file, 0, None));
        let bytes = Bytes::new(mapping.map_err(|error| err!(Io, "cannot read {}: {error}", path.display()))?);
        Ok(Model::new(format::import(&bytes, Some(path), self)?))
    }
}
