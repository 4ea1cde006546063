//! The files that a Keras model comes in: `.keras`, `.h5`, a JSON config with a weights file, and TF.js layers.

mod archive;
mod hdf5;

use std::borrow::Cow;

use serde_json::Value as Json;

use super::weights::{Named, Store};
use crate::error::{Result, bail, ensure, err};
use crate::import::tfjs_weights::{self, ReadShards};
use crate::tensor::Bytes;
use hdf5::Hdf5;

/// What a model's files hold.
pub(super) struct Contents {
    pub config: Json,
    /// The version of Keras that wrote them, if they say.
    pub version: Option<String>,
    pub weights: Store,
    /// Each with the path of its layer.
    pub vocabularies: Vec<(String, Bytes)>,
}

impl Contents {
    pub fn new(config: Json) -> Self {
        let version = config["keras_version"].as_str().map(str::to_owned);
        Self { config, version, weights: Store::Empty, vocabularies: Vec::new() }
    }
}

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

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
        let version = file.text("keras_version").map(str::to_owned);
        return Ok(Contents { version, weights: file.weights()?, ..Contents::new(parse_json(config.as_bytes())?) });
    }
    ensure!(is_keras(bytes), UnknownFormat, "these {} bytes are not a Keras model", bytes.len());
    let mut json = parse_json(bytes)?;
    let manifest = json.get_mut("weightsManifest").map(Json::take);
    let mut contents = from_json(json);
    if let Some(manifest) = manifest {
        let weights = tfjs_weights::read(&manifest, read_shards)?;
        contents.weights = Store::ByName(weights.into_iter().map(|(name, tensor)| Named { name, tensor }).collect());
    }
    Ok(contents)
}

/// A config, which TF.js wraps once or twice.
pub(super) fn from_json(mut json: Json) -> Contents {
    let mut version = None;
    for wrapper in ["modelTopology", "model_config"] {
        if let Some(inner) = json.get_mut(wrapper).map(Json::take) {
            version = json["keras_version"].as_str().map(str::to_owned);
            json = inner;
        }
    }
    let contents = Contents::new(json);
    Contents { version: contents.version.or(version), ..contents }
}

/// The weights of a file that is given beside a config: HDF5 in either layout, or a whole `.keras` archive.
pub(super) fn read_weights(bytes: &Bytes) -> Result<Contents> {
    if archive::is_zip(bytes) {
        archive::read(bytes)
    } else {
        Ok(Contents { weights: Hdf5::open(bytes)?.weights()?, ..Contents::new(Json::Null) })
    }
}

pub(crate) fn parse_json(bytes: &[u8]) -> Result<Json> {
    let text = with_finite_numbers(bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes));
    serde_json::from_slice(&text).map_err(|error| err!(InvalidModel, "the config is not valid JSON: {error}"))
}

/// Python writes `Infinity` and `NaN`, which JSON lacks. They become a number past any float32, and a string.
fn with_finite_numbers(text: &[u8]) -> Cow<'_, [u8]> {
    let (mut fixed, mut copied, mut at, mut in_string) = (Vec::new(), 0, 0, false);
    while let Some(rest) = text.get(at..).filter(|rest| !rest.is_empty()) {
        let (length, replacement): (usize, &[u8]) = match rest[0] {
            b'I' if !in_string && rest.starts_with(b"Infinity") => (8, b"1e308"),
            b'N' if !in_string && rest.starts_with(b"NaN") => (3, b"\"NaN\""),
            byte => {
                in_string ^= byte == b'"';
                at += if byte == b'\\' { 2 } else { 1 };
                continue;
            }
        };
        fixed.extend_from_slice(&text[copied..at]);
        fixed.extend_from_slice(replacement);
        at += length;
        copied = at;
    }
    if copied == 0 { text.into() } else { [&fixed, &text[copied..]].concat().into() }
}

/// An object's path in the form `/layers/dense_1/cell`, whichever Keras and system wrote it.
fn normal_path(path: &str) -> String {
    let mut normal = String::new();
    let mut counted_twice = false;
    for part in path.split(['/', '\\']).filter(|part| !part.is_empty()) {
        // Keras 2.12 and 2.13 list each layer that has weights twice, and so number them 0, 2, 4.
        let numbered = part.rsplit_once('_').and_then(|(class, number)| Some((class, number.parse::<usize>().ok()?)));
        let numbered = numbered.filter(|_| counted_twice);
        counted_twice = part == "_layer_checkpoint_dependencies";
        normal += &match numbered {
            Some((class, number)) => format!("/{class}_{}", number / 2),
            None if counted_twice => "/layers".to_owned(),
            None => format!("/{}", part.trim_start_matches('_')),
        };
    }
    normal
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn pythons_numbers_are_read_and_strings_are_left_alone() {
        let parsed =
            parse_json(b"\xef\xbb\xbf{\"a\\\"NaN\": [-Infinity, NaN, \"Infinity\\\\\", Infinity]}\r\n").unwrap();
        assert_eq!(parsed, json!({"a\"NaN": [-1e308, "NaN", "Infinity\\", 1e308]}));
    }

    #[test]
    fn paths_of_every_writer_agree() {
        assert_eq!(normal_path("/layers\\attention_1\\_key_dense"), "/layers/attention_1/key_dense");
        assert_eq!(normal_path("/_layer_checkpoint_dependencies/lstm_4/cell/"), "/layers/lstm_2/cell");
    }
}
