//! The one place that tells model formats apart and calls their importers.

use std::path::Path;

use super::ModelOptions;
use crate::error::{Result, err};
use crate::graph::Graph;
use crate::import::tflite;
use crate::tensor::Bytes;

/// Imports a model by its contents. `path` is where the bytes came from, for formats that keep weights beside it.
pub(super) fn import(bytes: &Bytes, _path: Option<&Path>, _options: &ModelOptions) -> Result<Graph> {
    if tflite::is_tflite(bytes) {
        return tflite::import(bytes);
    }
    Err(err!(UnknownFormat, "these {} bytes are in no model format that this build of Serin reads", bytes.len()))
}
