//! Bundles: a model, its pipelines and their files in one file. `docs/pipelines.md` defines the format.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rawzip::extra_fields::ExtraFieldId;
use rawzip::{Header, ZipArchiveWriter};
use serde_json::{Map, Value, json};

use super::Companions;
use super::task::Task;
use crate::error::{Result, ensure, err};
use crate::import::archive::Archive;
use crate::import::tflite;
use crate::tensor::Bytes;

/// The version that this release writes, and the newest that it reads.
const VERSION: u64 = 1;

/// Everything that Serin adds to an archive is in this folder.
pub(crate) const FOLDER: &str = "serin/";
const MANIFEST: &str = "serin/bundle.json";
const MODEL: &str = "serin/model";
const WEIGHTS: &str = "serin/weights";

fn shard_name(index: usize) -> String {
    format!("serin/shards/{index}")
}

/// The files that a model was loaded from.
pub(crate) struct ModelFiles {
    /// The file that the app named, which may be a bundle.
    outer: Bytes,
    model: Bytes,
    weights: Option<Bytes>,
    shards: BTreeMap<String, Bytes>,
    /// If the file is a MediaPipe task, whose detector is then the model.
    task: Option<Task>,
}

/// Notes which companions an importer reads.
struct Recorder<'a>(&'a dyn Companions, RefCell<ModelFiles>);

impl Companions for Recorder<'_> {
    fn weights(&self) -> Result<Option<Bytes>> {
        self.0.weights().inspect(|weights| self.1.borrow_mut().weights.clone_from(weights))
    }

    fn shards(&self, paths: &[&str]) -> Result<Vec<Bytes>> {
        let shards = self.0.shards(paths)?;
        self.1.borrow_mut().shards.extend(paths.iter().map(|&path| path.into()).zip(shards.iter().cloned()));
        Ok(shards)
    }
}

/// The companions within a bundle.
struct Packed {
    archive: Archive,
    /// The path of each shard, by its number.
    shards: Vec<Value>,
}

impl Packed {
    fn new(archive: Archive) -> Result<Self> {
        let shards = manifest(&archive)?.get("shards").and_then(Value::as_array).cloned().unwrap_or_default();
        Ok(Self { archive, shards })
    }
}

impl Companions for Packed {
    fn weights(&self) -> Result<Option<Bytes>> {
        self.archive.contains(WEIGHTS).then(|| self.archive.read(WEIGHTS)).transpose()
    }

    fn shards(&self, paths: &[&str]) -> Result<Vec<Bytes>> {
        let index = |path: &str| self.shards.iter().position(|shard| shard == path);
        let absent = |path: &str| err!(InvalidModel, "the bundle lacks the model's file '{}'", path.escape_debug());
        paths.iter().map(|path| self.archive.read(&shard_name(index(path).ok_or_else(|| absent(path))?))).collect()
    }
}

/// The companions of a `.tflite` file: in its own archive if it is a bundle, and else beside it. Few such files have
/// any, so the archive is opened only when one is asked for.
struct Appended<'a> {
    file: &'a Bytes,
    beside: &'a dyn Companions,
}

impl Companions for Appended<'_> {
    fn weights(&self) -> Result<Option<Bytes>> {
        self.beside.weights()
    }

    fn shards(&self, paths: &[&str]) -> Result<Vec<Bytes>> {
        match attached(self.file)?.filter(|archive| archive.contains(MANIFEST)) {
            Some(archive) => Packed::new(archive)?.shards(paths),
            None => self.beside.shards(paths),
        }
    }
}

impl Companions for ModelFiles {
    fn weights(&self) -> Result<Option<Bytes>> {
        Ok(self.weights.clone())
    }

    fn shards(&self, paths: &[&str]) -> Result<Vec<Bytes>> {
        let shard = |&path| self.shards.get(path).cloned().ok_or_else(|| err!(NotFound, "{path:?} was never read"));
        paths.iter().map(shard).collect()
    }
}

impl ModelFiles {
    /// Calls `import` on the model that `outer` is or holds, and gives the files that it took.
    pub fn record<T>(
        outer: &Bytes,
        beside: &dyn Companions,
        import: impl FnOnce(&Bytes, &dyn Companions) -> Result<T>,
    ) -> Result<(T, Self)> {
        let appended = Appended { file: outer, beside };
        let is_tflite = tflite::is_tflite(outer);
        let packed = if is_tflite { None } else { attached(outer)?.map(Packed::new).transpose()? };
        let (model, companions): (_, &dyn Companions) = match &packed {
            Some(packed) => (packed.archive.read(MODEL)?, packed),
            None if is_tflite => (outer.clone(), &appended),
            None => (outer.clone(), beside),
        };
        let task = if packed.is_none() { Task::open(outer)? } else { None };
        let model = task.as_ref().map_or(model, |task| task.detector.clone());
        let files = Self { outer: outer.clone(), model: model.clone(), weights: None, shards: BTreeMap::new(), task };
        let recorder = Recorder(companions, RefCell::new(files));
        Ok((import(&model, &recorder)?, recorder.1.into_inner()))
    }

    /// The archive that holds the labels and the like, and in a bundle the pipelines.
    pub fn attached(&self) -> Result<Option<Archive>> {
        attached(if self.task.is_some() { &self.model } else { &self.outer })
    }

    pub fn task(&self) -> Option<&Task> {
        self.task.as_ref()
    }

    /// The contents of each file.
    pub fn all(&self) -> impl Iterator<Item = &[u8]> {
        std::iter::once(&self.outer).chain(&self.weights).chain(self.shards.values()).map(|bytes| &**bytes)
    }

    /// The file that the app named, if a bundle can stand in for it: it is `.tflite`, or a bundle already.
    pub fn kept_by_bundle(&self) -> Option<&[u8]> {
        let is_bundle = self.task.is_none() && self.outer.len() != self.model.len();
        (is_bundle || tflite::is_tflite(&self.outer)).then_some(&self.outer)
    }

    /// Writes a bundle of the model with these `signatures`, and `files` whose names are in [`FOLDER`].
    pub fn write_bundle(
        &self,
        signatures: Map<String, Value>,
        mut files: Vec<(String, Bytes)>,
        path: &Path,
    ) -> Result<()> {
        let (mut manifest, mut prefix) = (json!({"version": VERSION, "signatures": signatures}), &[][..]);
        let attached = self.attached()?;
        if let Some(archive) = &attached {
            for name in archive.names().filter(|name| !name.starts_with(FOLDER)) {
                files.push((name.into(), archive.read(name)?));
            }
        }
        if tflite::is_tflite(&self.model) {
            // The old archive goes, unless it is part of the model's own data.
            let start = attached.and_then(|archive| self.model.slice(0, archive.extent().start.try_into().ok()?));
            let start = start.filter(|start| tflite::import(start, Some(self)).is_ok());
            prefix = &self.model[..start.map_or(self.model.len(), |start| start.len())];
        } else {
            files.push((MODEL.into(), self.model.clone()));
            files.extend(self.weights.clone().map(|weights| (WEIGHTS.into(), weights)));
        }
        if prefix.is_empty() || !self.shards.is_empty() {
            manifest["shards"] = self.shards.keys().cloned().collect();
            files.extend(self.shards.values().cloned().enumerate().map(|(index, shard)| (shard_name(index), shard)));
        }
        // Sorted, so that the bytes are the same whichever features the build has.
        manifest.sort_all_objects();
        files.push((MANIFEST.into(), Bytes::copy_of(manifest.to_string().as_bytes())?));
        replace_file(path, prefix, &files).map_err(|error| err!(Io, "cannot write {path:?}: {error}"))
    }
}

/// The archive at the end of a `.tflite` file, or that a bundle of another model is.
fn attached(file: &Bytes) -> Result<Option<Archive>> {
    /// How far from its end a file that was cut short is searched for the sign of a bundle.
    const TAIL: usize = 1 << 16;
    let is_tflite = tflite::is_tflite(file);
    if !is_tflite && !file.starts_with(b"PK") {
        return Ok(None);
    }
    match Archive::open(file) {
        Ok(archive) => Ok((is_tflite || archive.contains(MANIFEST)).then_some(archive)),
        Err(error) if file.windows(MANIFEST.len()).rev().take(TAIL).any(|name| name == MANIFEST.as_bytes()) => {
            Err(error)
        }
        Err(_) => Ok(None),
    }
}

/// What a bundle says of itself; empty for any other archive.
pub(crate) fn manifest(archive: &Archive) -> Result<Map<String, Value>> {
    if !archive.contains(MANIFEST) {
        return Ok(Map::new());
    }
    let manifest: Value = serde_json::from_slice(&archive.read(MANIFEST)?)
        .map_err(|error| err!(InvalidModel, "{MANIFEST} is corrupt: {error}"))?;
    let version = manifest["version"].as_u64().filter(|&version| version > 0);
    let version = version.ok_or_else(|| err!(InvalidModel, "{MANIFEST} has no version"))?;
    ensure!(
        version <= VERSION,
        Unsupported,
        "the bundle has version {version}, from a newer release of Serin; this one reads up to version {VERSION}"
    );
    match manifest {
        Value::Object(manifest) if manifest.get("signatures").is_some_and(Value::is_object) => Ok(manifest),
        _ => Err(err!(InvalidModel, "{MANIFEST} has no signatures")),
    }
}

/// Writes beside `path` and then renames, so that a failure leaves nothing and a mapped model is not disturbed.
fn replace_file(path: &Path, prefix: &[u8], files: &[(String, Bytes)]) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    if path.exists() && !path.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    if let Ok(old) = path.metadata() {
        // Only root may give a file away, so this may fail.
        #[cfg(unix)]
        std::os::unix::fs::fchown(file.as_file(), Some(old.uid()), Some(old.gid())).ok();
        file.as_file().set_permissions(old.permissions())?;
    }
    let mut writer = BufWriter::new(file.as_file());
    writer.write_all(prefix)?;
    write_archive(&mut writer, prefix.len() as u64, files).map_err(io::Error::other)?;
    writer.into_inner()?.sync_all()?;
    file.persist(&path)?;
    Ok(())
}

/// Stores each file uncompressed and aligned, to be used where it lies.
fn write_archive(writer: &mut dyn Write, offset: u64, files: &[(String, Bytes)]) -> Result<(), rawzip::Error> {
    const ALIGNMENT: usize = 64;
    /// A local header, and the header of its one extra field.
    const HEADERS: usize = 30 + 4;
    /// An extra field that readers skip.
    const PADDING: ExtraFieldId = ExtraFieldId::new(0x5253);
    let mut archive = ZipArchiveWriter::builder().with_offset(offset).build(writer);
    for (name, bytes) in files {
        let data_start = (archive.stream_offset() as usize).wrapping_add(HEADERS + name.len());
        let padding = &[0; ALIGNMENT][..data_start.wrapping_neg() % ALIGNMENT];
        let (mut entry, config) =
            archive.new_file(name.as_str()).extra_field(PADDING, padding, Header::LOCAL)?.start()?;
        let mut data = config.wrap(&mut entry);
        data.write_all(bytes)?;
        let (_, descriptor) = data.finish()?;
        entry.finish(descriptor)?;
    }
    archive.finish().map(drop)
}
