//! The one place that tells model formats apart and calls their importers.

use super::{Model, ModelOptions};
use crate::error::{Result, ensure, err};
use crate::import::{foreign, tflite};
use crate::load::Companions;
use crate::tensor::Bytes;

/// Imports a model by its contents.
pub(super) fn import(bytes: &Bytes, files: &dyn Companions, _options: &ModelOptions) -> Result<Model> {
    if tflite::is_tflite(bytes) {
        return Ok(Model::with_file(tflite::import(bytes, Some(files))?, Some(bytes.clone())));
    }
    let is_language_model = bytes.starts_with(b"LITERTLM");
    ensure!(!is_language_model, UnknownFormat, "this is a .litertlm file: open it as a language model");
    foreign::refuse(bytes)?;
    #[cfg(feature = "onnx")]
    if crate::import::onnx::is_onnx(bytes) {
        return Ok(Model::with_file(crate::import::onnx::import(bytes, files)?, Some(bytes.clone())));
    }
    #[cfg(feature = "keras")]
    if crate::import::keras::is_keras(bytes) {
        let objects = &_options.custom_objects;
        return Model::of_keras(&super::read_keras(bytes, files, objects.get())?, &[], objects, Some(bytes));
    }
    #[cfg(feature = "graphdef")]
    if let Some(program) = crate::import::graphdef::read(bytes, files)? {
        return Model::of_program(program, bytes);
    }
    Err(err!(UnknownFormat, "these {} bytes are in no model format that this build of Serin reads", bytes.len()))
}
