//! The `.keras` archive: a zip of the config, the weights, and the vocabularies of look-up layers.

use super::contents::{Contents, normal_path};
use super::hdf5::Hdf5;
use super::json::parse_json;
use crate::error::{Result, bail, err};
use crate::import::archive::Archive;
use crate::tensor::Bytes;

pub(super) fn is_zip(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}

pub(super) fn read(bytes: &Bytes) -> Result<Contents> {
    let archive = Archive::open(bytes)?;
    // An archive that was unpacked and zipped again often has its files in a folder.
    let folders = archive.names().filter_map(|name| name.strip_suffix("config.json"));
    let folder = folders.filter(|folder| folder.is_empty() || folder.ends_with('/')).min_by_key(|folder| folder.len());
    let folder = folder.ok_or_else(|| err!(UnknownFormat, "this zip is not a .keras model: it has no config.json"))?;
    let mut contents = Contents::new(parse_json(&archive.read(&format!("{folder}config.json"))?)?);
    for name in archive.names() {
        match name.strip_prefix(folder).unwrap_or_default() {
            "metadata.json" => {
                contents.release = parse_json(&archive.read(name)?)?["keras_version"].as_str().map(str::to_owned);
            }
            "model.weights.h5" => contents.weights = Hdf5::open(&archive.read(name)?)?.weights()?,
            "model.weights.npz" => {
                bail!(Unsupported, "the archive's weights are pickled: save with weights_format='h5'")
            }
            "model.weights.json" => {
                bail!(Unsupported, "the archive's weights are sharded: save with no max_shard_size")
            }
            other => {
                if let Some(path) = other.strip_prefix("assets").and_then(|path| path.strip_suffix("vocabulary.txt")) {
                    contents.vocabularies.push((normal_path(path), archive.read(name)?));
                }
            }
        }
    }
    Ok(contents)
}
