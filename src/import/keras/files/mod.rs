//! The files that a Keras model comes in: `.keras`, `.h5`, a JSON config with a weights file, and TF.js layers.

mod archive;
mod contents;
mod hdf5;
mod json;

use serde_json::Value as Json;

pub(super) use contents::Contents;
pub(crate) use json::parse_json;

use super::weights::{NamedWeight, Store};
use crate::error::{Result, bail, ensure};
use crate::import::tfjs_weights::{self, ReadShards};
use crate::tensor::Bytes;
use hdf5::Hdf5;
use json::BYTE_ORDER_MARK;

/// Whether the bytes look like one of these files.
pub(crate) fn is_keras(bytes: &[u8]) -> bool {
    let text = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii_start();
    let has = |word: &[u8]| text.windows(word.len()).any(|window| window == word);
    let is_config = || has(b"\"class_name\"") && !has(b"\"graph-model\"");
    archive::is_zip(bytes) || hdf5::is_hdf5(bytes) || (text.starts_with(b"{") && is_config())
}

pub(super) fn read(bytes: &Bytes, read_shards: ReadShards<'_>) -> Result<Contents> {
    if archive::is_zip(bytes) {
        return archive::read(bytes);
    }
    if hdf5::is_hdf5(bytes) {
        let file = Hdf5::open(bytes)?;
        let Some(config) = file.text("model_config") else {
            bail!(InvalidModel, "this HDF5 file has no model config: load the JSON config, with this as its weights");
        };
        let release = file.text("keras_version").map(str::to_owned);
        return Ok(Contents { release, weights: file.weights()?, ..Contents::new(parse_json(config.as_bytes())?) });
    }
    ensure!(is_keras(bytes), UnknownFormat, "these {} bytes are not a Keras model", bytes.len());
    let mut json = parse_json(bytes)?;
    let manifest = json.get_mut("weightsManifest").map(Json::take);
    let mut contents = from_json(json);
    if let Some(manifest) = manifest {
        let weights = tfjs_weights::read(&manifest, read_shards)?;
        contents.weights =
            Store::ByName(weights.into_iter().map(|(name, tensor)| NamedWeight { name, tensor }).collect());
    }
    Ok(contents)
}

/// A config, which TF.js wraps once or twice.
pub(super) fn from_json(mut json: Json) -> Contents {
    let mut release = None;
    for wrapper in ["modelTopology", "model_config"] {
        if let Some(inner) = json.get_mut(wrapper).map(Json::take) {
            release = json["keras_version"].as_str().map(str::to_owned);
            json = inner;
        }
    }
    let contents = Contents::new(json);
    Contents { release: contents.release.or(release), ..contents }
}

/// The weights of a file that is given beside a config: HDF5 in either layout, or a whole `.keras` archive.
pub(super) fn read_weights(bytes: &Bytes) -> Result<Contents> {
    if archive::is_zip(bytes) {
        archive::read(bytes)
    } else {
        Ok(Contents { weights: Hdf5::open(bytes)?.weights()?, ..Contents::new(Json::Null) })
    }
}
