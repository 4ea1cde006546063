//! The files that a description names: labels, vocabularies and the like.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::{Fields, to_strings};
use crate::error::{Result, err};
use crate::import::archive::Archive;
use crate::tensor::Bytes;

/// The keys of an input or an output whose string value names a file.
pub(super) const FILE_KEYS: [&str; 4] = ["labels", "vocabulary", "calibration", "keypoint_names"];

/// The files within the model's own, and those that the app's pipeline files name.
///
/// Only [`Self::add`] reads the disk, so a name that a model or a bundle holds never reaches it.
pub(in crate::pipeline) struct Files {
    pub attached: Option<Archive>,
    added: BTreeMap<String, Bytes>,
}

impl Files {
    pub fn new(attached: Option<Archive>) -> Self {
        Self { attached, added: BTreeMap::new() }
    }

    /// Reads the file `name` in `folder` and gives the name that it now goes by. If there is none, the name must be
    /// that of an attached file.
    pub fn add(&mut self, folder: &Path, name: &str) -> Result<String> {
        let path = folder.join(name);
        if (self.is_attached(name) || self.is_added(name)) && !path.is_file() {
            return Ok(name.into());
        }
        let name = path.display().to_string();
        self.added.insert(name.clone(), Bytes::copy_of(&read_file(&path)?)?);
        Ok(name)
    }

    /// Adds a file that is at hand, such as a model of a task.
    pub fn insert(&mut self, name: &str, bytes: Bytes) {
        self.added.insert(name.into(), bytes);
    }

    pub fn is_added(&self, name: &str) -> bool {
        self.added.contains_key(name)
    }

    /// The contents of the files that were read from the disk.
    pub fn added(&self) -> impl Iterator<Item = &[u8]> {
        self.added.values().map(|bytes| &**bytes)
    }

    /// Whether the name stands for a file within the model's own.
    pub fn is_attached(&self, name: &str) -> bool {
        !self.added.contains_key(name) && self.attached.as_ref().is_some_and(|archive| archive.contains(name))
    }

    pub fn read(&self, name: &str) -> Result<Bytes> {
        match (self.added.get(name), &self.attached) {
            (Some(bytes), _) => Ok(bytes.clone()),
            (None, Some(archive)) if archive.contains(name) => archive.read(name),
            _ => Err(err!(NotFound, "the model names the file '{}' but does not hold it", name.escape_debug())),
        }
    }

    /// The lines of the file that `key` names, or the list that stands in its place.
    pub fn lines(&self, fields: Fields<'_>, key: &str) -> Result<Option<Lines>> {
        let Some(Value::String(name)) = fields.get(key) else {
            let lines = fields.read(key, "a file name or a list of strings", to_strings)?;
            return Ok(lines.map(|lines| Lines { source: format!("the list '{key}'"), lines, blank_at_end: 0 }));
        };
        let bytes = self.read(name)?;
        let source = format!("the file '{}'", name.escape_debug());
        let text = text_of(&bytes).map_err(|error| error.within(&source))?;
        let mut lines: Vec<Arc<str>> = text.lines().map(|line| line.trim_ascii().into()).collect();
        let blank_at_end = lines.iter().rev().take_while(|line| line.is_empty()).count();
        lines.truncate(lines.len() - blank_at_end);
        Ok(Some(Lines { source, lines, blank_at_end }))
    }
}

/// The lines of a text, trimmed, without the blank ones at its end.
pub(in crate::pipeline) struct Lines {
    /// Where they are from, for messages.
    pub source: String,
    pub lines: Vec<Arc<str>>,
    pub blank_at_end: usize,
}

/// Whether `path` is a file with one of these contents. Unlike paths, they are known however a model was loaded.
pub(super) fn holds_any<'a>(path: &Path, contents: impl Iterator<Item = &'a [u8]>) -> bool {
    let Some(len) = path.metadata().ok().filter(|file| file.is_file()).map(|file| file.len()) else { return false };
    let mut alike = contents.filter(|bytes| len > 0 && bytes.len() as u64 == len).peekable();
    alike.peek().is_some() && read_file(path).is_ok_and(|file| alike.any(|bytes| *bytes == *file))
}

pub(super) fn read_file(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| err!(Io, "cannot read {path:?}: {error}"))
}

/// UTF-8 text, without its byte-order mark.
pub(in crate::pipeline) fn text_of(bytes: &[u8]) -> Result<&str> {
    let text = str::from_utf8(bytes).map_err(|error| err!(InvalidValue, "this is not UTF-8 text: {error}"))?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}
