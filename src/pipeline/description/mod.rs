//! What a pipeline does, as JSON: taken from a bundle or from the model's metadata, then changed by pipeline files.

mod families;
mod fields;
mod files;
mod links;
mod metadata;
mod overlay;
mod packer;
#[cfg(feature = "cli")]
mod starter;

use std::path::{Path, PathBuf};

pub(super) use fields::{Fields, Object, missing, to_indices, to_number, to_numbers, to_strings, wrong};
pub(super) use files::{Files, Lines, text_of};
pub(super) use links::{PIPELINE_KEYS, make_whole};
use metadata::Described;
pub(super) use packer::Packer;
use serde_json::Value;
#[cfg(feature = "cli")]
pub use starter::Starter;

use super::ports::Ports;
use crate::error::{Result, bail, ensure, err};
use crate::load::bundle;
use crate::model::Model;

/// The newest version of the pipeline file that this release reads.
const VERSION: u64 = 1;

/// The signature that every pipeline has.
pub(super) const DEFAULT_SIGNATURE: &str = "default";

/// The keys that choose which part of the model runs.
const CUT_KEYS: &[&str] = &["model_signature", "feeds", "fetches"];
const STAGE_KEYS: &[&str] =
    &["inputs", "example", "preprocess", "inference", "outputs", "postprocess", "chain", "parameters", "state"];

/// A pipeline file that the app gave.
#[derive(Clone, Debug)]
pub(super) enum Source {
    File(PathBuf),
    Text(String),
}

/// Every signature of a model's pipelines.
pub(super) struct Description {
    pub model: Model,
    pub files: Files,
    /// What a bundle holds for each signature: a whole pipeline, or the name of another.
    stored: Object,
    /// The pipeline file that a MediaPipe task stands for.
    task_file: Option<Object>,
    /// The app's pipeline files, in order.
    overlays: Vec<Object>,
    /// The bytes of those of them that were on the disk.
    overlay_files: Vec<Vec<u8>>,
}

/// What one signature is made of, from the bottom up.
struct Layers<'a> {
    /// Absent unless the model is a bundle.
    stored: Option<&'a Object>,
    overlays: Vec<&'a Object>,
}

impl Description {
    pub fn new(model: &Model, sources: &[Source]) -> Result<Self> {
        let attached = model.files()?.map(bundle::ModelFiles::attached).transpose()?.flatten();
        let manifest = attached.as_ref().map(bundle::manifest).transpose()?.unwrap_or_default();
        let stored = Fields::unchecked(&manifest).object("signatures")?.cloned().unwrap_or_default();
        let mut files = Files::new(attached);
        let task = model.files()?.and_then(bundle::ModelFiles::task);
        for (name, bytes) in task.iter().flat_map(|task| &task.models) {
            files.insert(name, bytes.clone());
        }
        let task_file = task.map(|task| parse(families::tasks::pipeline_file(task).as_bytes())).transpose()?;
        let mut overlays = Vec::new();
        let mut overlay_files = Vec::new();
        for source in sources {
            match source {
                Source::Text(text) => overlays.push(read_overlay(text.as_bytes(), Path::new(""), &mut files)?),
                Source::File(path) => {
                    let bytes = files::read_file(path)?;
                    let overlay = read_overlay(&bytes, path.parent().unwrap_or(path), &mut files);
                    overlays.push(overlay.map_err(|error| error.within(&format_args!("{path:?}")))?);
                    overlay_files.push(bytes);
                }
            }
        }
        Ok(Self { model: model.clone(), files, stored, task_file, overlays, overlay_files })
    }

    /// Whether `path` holds one of the model's files, a pipeline file, or a file that one names.
    pub fn is_made_from(&self, path: &Path) -> Result<bool> {
        let of_model = self.model.files()?.into_iter().flat_map(bundle::ModelFiles::all);
        let of_pipelines = self.overlay_files.iter().map(Vec::as_slice).chain(self.files.added());
        Ok(files::holds_any(path, of_model.chain(of_pipelines)))
    }

    /// Whether `path` holds the model in a form that a bundle of it has too.
    pub fn stays_whole_in_bundle(&self, path: &Path) -> Result<bool> {
        let kept = self.model.files()?.and_then(bundle::ModelFiles::kept_by_bundle);
        Ok(files::holds_any(path, kept.into_iter()))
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
        let Layers { stored, overlays } = self.layers(name)?;
        let entries = stored.into_iter().chain(overlays).flatten().filter(|(key, _)| CUT_KEYS.contains(&key.as_str()));
        Ok(entries.map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    /// A signature's whole pipeline, for the part of the model that has these `ports`.
    pub fn resolve(&self, name: &str, ports: &Ports) -> Result<Object> {
        let Layers { stored, overlays } = self.layers(name)?;
        // A file that gives types was written against the bare tensors, and a family's keys would spoil its own.
        let seeks_family = self.task_file.is_some() || !overlays.iter().any(|it| overlay::gives_types(it));
        let mut described = match stored {
            Some(stored) => Described { pipeline: stored.clone(), ..Described::default() },
            None => Described::new(&self.model, &self.files, ports, seeks_family)
                .map_err(|error| error.within(&"metadata"))?,
        };
        for overlay in self.task_file.iter().chain(overlays) {
            overlay::apply(&mut described.pipeline, overlay)?;
        }
        Fields::new(&described.pipeline, &[STAGE_KEYS, CUT_KEYS])?;
        described.check_scaled(ports)?;
        Ok(described.pipeline)
    }

    /// Writes a bundle with these resolved `signatures`, and the files that they name.
    pub fn export(&self, signatures: Object, packer: Packer, path: &Path) -> Result<()> {
        let model =
            self.model.files()?.ok_or_else(|| err!(Unsupported, "only a model that was loaded can be exported"))?;
        model.write_bundle(signatures, packer.files, path)
    }

    fn layers(&self, name: &str) -> Result<Layers<'_>> {
        let name = self.target(name)?;
        let stored = self.stored.get(name).or(self.stored.get(DEFAULT_SIGNATURE));
        let stored = match stored {
            Some(Value::String(other)) => self.stored.get(other),
            whole => whole,
        };
        let overlays = self.overlays.iter().flat_map(|overlay| {
            [Some(overlay), overlay.get("signatures").and_then(|signatures| signatures.get(name)?.as_object())]
        });
        Ok(Layers { stored: stored.and_then(Value::as_object), overlays: overlays.flatten().collect() })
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
    add_files(&mut overlay, folder, files)?;
    for (name, signature) in overlay.get_mut("signatures").and_then(Value::as_object_mut).into_iter().flatten() {
        let checked = match signature {
            Value::String(_) => Ok(()),
            Value::Object(signature) => Fields::new(signature, &[STAGE_KEYS, CUT_KEYS])
                .map(drop)
                .and_then(|()| add_files(signature, folder, files)),
            other => Err(wrong("signatures", "pipelines, or names of other signatures", other)),
        };
        checked.map_err(|error| error.within(&format_args!("signature '{}'", name.escape_debug())))?;
    }
    Ok(overlay)
}

/// Reads the files that a pipeline file names, which lies in `folder`.
fn add_files(pipeline: &mut Object, folder: &Path, files: &mut Files) -> Result<()> {
    rename_files(pipeline, &mut |name| files.add(folder, name))?;
    links::add_files(pipeline, folder, files)
}

/// The objects in one of a pipeline's lists, which a pipeline file may give as its only entry.
pub(super) fn entries_mut<'a>(pipeline: &'a mut Object, list: &str) -> impl Iterator<Item = &'a mut Object> + use<'a> {
    let entries = match pipeline.get_mut(list) {
        Some(Value::Array(entries)) => entries.as_mut_slice(),
        other => other.map(std::slice::from_mut).unwrap_or_default(),
    };
    entries.iter_mut().filter_map(Value::as_object_mut)
}

/// Replaces the name of each file that the pipeline's inputs and outputs name.
fn rename_files(pipeline: &mut Object, rename: &mut dyn FnMut(&str) -> Result<String>) -> Result<()> {
    for list in ["inputs", "outputs"] {
        for entry in entries_mut(pipeline, list) {
            for key in files::FILE_KEYS {
                if let Some(Value::String(name)) = entry.get_mut(key) {
                    *name = rename(name)?;
                }
            }
        }
    }
    Ok(())
}

/// The objects in a resolved pipeline's `inputs`, `outputs` or `chain`.
pub(super) fn entries<'a>(pipeline: &'a Object, list: &str) -> Result<Vec<&'a Object>> {
    let objects = |value: &'a Value| value.as_array()?.iter().map(Value::as_object).collect();
    Ok(Fields::unchecked(pipeline).read(list, "a list of objects", objects)?.unwrap_or_default())
}
