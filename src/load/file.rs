//! Files on disk.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::error::{Result, err};
use crate::tensor::{Bytes, Mapping};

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
