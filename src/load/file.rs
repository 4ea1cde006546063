//! Files on disk.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::error::{Result, err};
use crate::tensor::{Bytes, Mapping};

/// A model may have hundreds of shards, and a process on iOS has 256 descriptors.
const MOST_OPEN_FILES: usize = 4;

/// The files that one model has mapped.
#[derive(Default)]
pub(crate) struct MappedFiles(Vec<Bytes>);

impl MappedFiles {
    /// The file that these bytes are part of, if they are mapped.
    #[cfg(any(feature = "language", feature = "pipeline"))]
    pub fn holding(bytes: &Bytes) -> Self {
        Self(vec![bytes.clone()])
    }

    /// Maps the whole of a file.
    pub fn map(&mut self, path: &Path) -> Result<Bytes> {
        self.try_map(path).map_err(|error| err!(Io, "cannot read {path:?}: {error}"))
    }

    /// Maps `len` bytes from `offset` of a file that the app may then close.
    pub fn map_range(&mut self, file: &File, offset: u64, len: u64) -> Result<Bytes> {
        let bytes = file.try_clone().and_then(|file| Mapping::bytes_of(file, offset, Some(len)));
        let bytes = bytes.map_err(|error| err!(Io, "cannot map the file: {error}"))?;
        self.0.push(bytes.clone());
        Ok(bytes)
    }

    /// Fails if any has been written to since it was mapped. Its bytes may then be wrong, or gone.
    pub fn check_unchanged(&self) -> Result<()> {
        self.0.iter().try_for_each(Bytes::check_unchanged)
    }

    fn try_map(&mut self, path: &Path) -> io::Result<Bytes> {
        // Asked first, because opening a pipe would wait for its writer.
        let kind = fs::metadata(path)?.file_type();
        if kind.is_dir() {
            return Err(io::Error::other("it is a folder; name the model's file"));
        }
        if !kind.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let bytes = Mapping::bytes_of(File::open(path)?, 0, None)?;
        if let Some(mapping) = bytes.source_as::<Mapping>() {
            if self.0.len() >= MOST_OPEN_FILES {
                mapping.watch().close(std::path::absolute(path)?);
            }
            self.0.push(bytes.clone());
        }
        Ok(bytes)
    }
}
