//! The files that the command writes: what they may replace, and how.

use std::fs::{self, File};
use std::io::Write;
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// A file that an option names for writing.
pub struct Output<'a> {
    pub option: &'static str,
    pub path: &'a Path,
    /// What the option may replace without `--force`, in words.
    pub replaces: &'static str,
    pub is_replaceable: fn(&Path) -> bool,
}

impl Output<'_> {
    /// Whether anything would be lost by writing it. Nothing is in a device, a pipe or an empty file.
    pub fn is_occupied(&self) -> bool {
        self.path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
    }

    /// Refuses to replace one of the run's inputs, even by force.
    pub fn check_not_input(&self, is_input: bool) -> Result<()> {
        ensure!(!is_input, "{} would replace {:?}, which is an input of this run", self.option, self.path);
        Ok(())
    }

    /// A shell makes `--draw a.png b.png` of `--draw *.png`, so a file of another kind may be an input too.
    pub fn check_kind(&self) -> Result<()> {
        let Self { option, path, replaces, is_replaceable } = self;
        ensure!(is_replaceable(path), "{option} would replace {path:?}, which is not {replaces}; --force allows it");
        Ok(())
    }
}

/// Whether writing to one path replaces the other.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    resolve(a).is_ok_and(|a| resolve(b).is_ok_and(|b| a == b))
}

/// The path without links, of a file that may not exist yet.
fn resolve(path: &Path) -> Result<PathBuf> {
    if let Ok(path) = fs::canonicalize(path) {
        return Ok(path);
    }
    let path = std::path::absolute(path)?;
    let (folder, name) = path.parent().zip(path.file_name()).context("it names no file")?;
    Ok(fs::canonicalize(folder)?.join(name))
}

/// Writes a file whole or not at all. One that it replaces passes on its permissions.
pub fn replace_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let replace = || {
        let old = fs::metadata(path).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return write(&mut File::create(path)?);
        }
        let path = resolve(path)?;
        let folder = path.parent().context("it has no folder")?;
        // Made as any new file is, since a temporary file's own permissions are for its owner alone.
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        if let Some(old) = old {
            // Only root may give a file away, so this may fail.
            #[cfg(unix)]
            std::os::unix::fs::fchown(file.as_file(), Some(old.uid()), Some(old.gid())).ok();
            file.as_file().set_permissions(old.permissions())?;
        }
        write(&mut file)?;
        file.persist(&path)?;
        Ok(())
    };
    replace().with_context(|| format!("cannot write {path:?}"))
}
