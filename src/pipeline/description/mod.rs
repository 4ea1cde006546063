//! What a pipeline does, as JSON: taken from a bundle or from the model's metadata, then changed by pipeline files.

mod fields;
mod files;
mod metadata;
mod overlay;

use std::path::{Path, PathBuf};

pub(super) use fields::{Fields, Object, missing, to_number, to_numbers, wrong};
pub(super) use files::{Files, Lines, text_of};
use serde_json::Value;

use super::ports::Ports;
use crate::error::{Result, bail, ensure, err};
use crate::load::bundle;
use crate::model::Model;
use crate::tensor::Bytes;

/// The newest version of the pipeline file that this release reads.
const VERSION: u64 = 1;

/// The signature that every pipeline has.
pub(super) const DEFAULT_SIGNATURE: &str = "default";

/// The keys that choose which part of the model runs.
const CUT_KEYS: &[&str] = &["model_signature", "feeds", "fetches"];
const STAGE_KEYS: &[&str] = &["inputs", "example", "preprocess", "inference", "outputs", "postprocess", "parameters"];

/// A pipeline file that the app gave.
#[derive(Clone, Debug)]
pub(super) enum Source {
    File(PathBuf),
    Text(String),
}

/// Every signature of a model's pipelines.
pub(super) struct Description {
    model: Model,
    pub files: Files,
    /// What a bundle holds for each signature: a whole pipeline, or the name of another.
    stored: Object,
    /// The app's pipeline files, in order.
    overlays: Vec<Object>,
}

impl Description {
    pub fn new(model: &Model, sources: &[Source]) -> Result<Self> {
        let attached = model.files()?.map(bundle::ModelFiles::attached).transpose()?.flatten();
        let manifest = attached.as_ref().map(bundle::manifest).transpose()?.unwrap_or_default();
        let stored = Fields::unchecked(&manifest).object("signatures")?.cloned().unwrap_or_default();
        let mut files = Files::new(attached);
        let overlays = sources.iter().map(|source| match source {
            Source::Text(text) => read_overlay(text.as_bytes(), Path::new(""), &mut files),
            Source::File(path) => read_overlay(&files::read_file(path)?, path.parent().unwrap_or(path), &mut files)
                .map_err(|error| error.within(&format_args!("{path:?}"))),
        });
        Ok(Self { overlays: overlays.collect::<Result<_>>()?, model: model.clone(), files, stored })
    }

    /// The names, sorted.
    pub fn signatures(&self) -> Vec<String> {
        let named = self.overlays.iter().filter_map(|overlay| overlay.get("signatures")?.as_object());
        let names = named.chain([&self.stored]).flat_map(Object::keys).map(String::as_str).chain([DEFAULT_SIGNATURE]);
        names.collect::<std::collections::BTreeSet<_>>().into_iter().map(String::from).collect()
    }

    /// The signature that `name` is another name for, or `name` itself.
    pub fn target<'a>(&'a self, mut name: &'a str) -> Result<&'a str> {
        let names = self.signatures();
        for _ in &names {
            let known = names.iter().any(|known| known == name);
            ensure!(known, NotFound, "there is no signature '{}'; there are {names:?}", name.escape_debug());
            let newest = self.overlays.iter().rev().find_map(|overlay| overlay.get("signatures")?.get(name));
            match newest.or(self.stored.get(name)) {
                Some(Value::String(other)) => name = other,
                _ => return Ok(name),
            }
        }
        bail!(InvalidArgument, "signature '{}' is in a circle of names for one another", name.escape_debug())
    }

    /// The keys that choose the part of the model which a signature runs.
    pub fn cut(&self, name: &str) -> Result<Object> {
        let (stored, overlays) = self.layers(name)?;
        let entries = stored.into_iter().chain(overlays).flatten().filter(|(key, _)| CUT_KEYS.contains(&key.as_str()));
        Ok(entries.map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    /// A signature's whole pipeline, for the part of the model that has these `ports`.
    pub fn resolve(&self, name: &str, ports: &Ports) -> Result<Object> {
        let (stored, overlays) = self.layers(name)?;
        let mut pipeline = match stored {
            Some(stored) => stored.clone(),
            None => metadata::describe(&self.model, &self.files, ports).map_err(|error| error.within(&"metadata"))?,
        };
        for overlay in overlays {
            overlay::apply(&mut pipeline, overlay)?;
        }
        Fields::new(&pipeline, &[STAGE_KEYS, CUT_KEYS])?;
        Ok(pipeline)
    }

    /// Writes a bundle with these resolved `signatures`, and the files that they name.
    pub fn export(&self, mut signatures: Object, path: &Path) -> Result<()> {
        let model =
            self.model.files()?.ok_or_else(|| err!(Unsupported, "only a model that was loaded can be exported"))?;
        let mut files: Vec<(String, Bytes)> = Vec::new();
        let mut pack = |name: &str| {
            if self.files.is_attached(name) && !name.starts_with(bundle::FOLDER) {
                return Ok(name.into());
            }
            let bytes = self.files.read(name)?;
            let index = files.iter().position(|(_, other)| **other == *bytes).unwrap_or(files.len());
            if index == files.len() {
                let plain = name.rsplit(['/', '\\']).next().unwrap_or_default();
                let plain = plain.replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "_");
                files.push((format!("{}files/{index}/{plain}", bundle::FOLDER), bytes));
            }
            Ok(files[index].0.clone())
        };
        signatures
            .values_mut()
            .filter_map(Value::as_object_mut)
            .try_for_each(|pipeline| rename_files(pipeline, &mut pack))?;
        model.write_bundle(signatures, files, path)
    }

    fn layers(&self, name: &str) -> Result<(Option<&Object>, Vec<&Object>)> {
        let name = self.target(name)?;
        let stored = self.stored.get(name).or(self.stored.get(DEFAULT_SIGNATURE));
        let stored = match stored {
            Some(Value::String(other)) => self.stored.get(other),
            whole => whole,
        };
        let overlays = self.overlays.iter().flat_map(|overlay| {
            [Some(overlay), overlay.get("signatures").and_then(|signatures| signatures.get(name)?.as_object())]
        });
        Ok((stored.and_then(Value::as_object), overlays.flatten().collect()))
    }
}

fn parse(bytes: &[u8]) -> Result<Object> {
    let value = serde_json::from_str(text_of(bytes)?);
    let Value::Object(object) =
        value.map_err(|error| err!(InvalidArgument, "the pipeline file is not JSON: {error}"))?
    else {
        bail!(InvalidArgument, "a pipeline file is one JSON object");
    };
    let positive = |value: &Value| value.as_u64().filter(|&version| version > 0);
    let version = Fields::unchecked(&object).read("version", "a whole number from 1", positive)?.unwrap_or(1);
    ensure!(
        version <= VERSION,
        Unsupported,
        "the pipeline file has version {version}, from a newer release of Serin; this one reads up to version {VERSION}"
    );
    Ok(object)
}

fn read_overlay(bytes: &[u8], folder: &Path, files: &mut Files) -> Result<Object> {
    let mut overlay = parse(bytes)?;
    Fields::new(&overlay, &[STAGE_KEYS, CUT_KEYS, &["signatures", "version"]])?.object("signatures")?;
    rename_files(&mut overlay, &mut |name| files.add(folder, name))?;
    for (name, signature) in overlay.get_mut("signatures").and_then(Value::as_object_mut).into_iter().flatten() {
        let checked = match signature {
            Value::String(_) => Ok(()),
            Value::Object(signature) => Fields::new(signature, &[STAGE_KEYS, CUT_KEYS])
                .map(drop)
                .and_then(|()| rename_files(signature, &mut |name| files.add(folder, name))),
            other => Err(wrong("signatures", "pipelines, or names of other signatures", other)),
        };
        checked.map_err(|error| error.within(&format_args!("signature '{}'", name.escape_debug())))?;
    }
    Ok(overlay)
}

/// Replaces the name of each file that the pipeline's inputs and outputs name.
fn rename_files(pipeline: &mut Object, rename: &mut dyn FnMut(&str) -> Result<String>) -> Result<()> {
    for list in ["inputs", "outputs"] {
        let entries = match pipeline.get_mut(list) {
            Some(Value::Array(entries)) => entries.as_mut_slice(),
            other => other.map(std::slice::from_mut).unwrap_or_default(),
        };
        for entry in entries {
            for key in files::FILE_KEYS {
                if let Some(Value::String(name)) = entry.get_mut(key) {
                    *name = rename(name)?;
                }
            }
        }
    }
    Ok(())
}

/// The objects in a resolved pipeline's `inputs` or `outputs`.
pub(super) fn entries<'a>(pipeline: &'a Object, list: &str) -> Result<Vec<&'a Object>> {
    let objects = |value: &'a Value| value.as_array()?.iter().map(Value::as_object).collect();
    Ok(Fields::unchecked(pipeline).read(list, "a list of objects", objects)?.unwrap_or_default())
}
