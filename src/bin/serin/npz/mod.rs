//! NumPy's `.npz` files: a zip of `.npy` arrays.

mod array;

use std::collections::HashSet;
use std::fs;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use flate2::bufread::DeflateDecoder;
use rawzip::path::EntryPath;
use rawzip::{CompressionMethod, ZipArchive, ZipArchiveWriter};
use serin::{TensorBuf, TensorView};

use crate::output::replace_file;

const LONGEST_KEY: usize = 1023;

/// Whether a file that is there already was meant to hold arrays.
pub fn is_npz(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npz"))
        || read(path).is_ok_and(|arrays| !arrays.is_empty())
}

/// The arrays of a file, by name.
pub fn read(path: &Path) -> Result<Vec<(String, TensorBuf)>> {
    read_archive(path).with_context(|| format!("cannot read {path:?}"))
}

fn read_archive(path: &Path) -> Result<Vec<(String, TensorBuf)>> {
    let file = fs::read(path)?;
    let archive = ZipArchive::from_slice(&file).context("it is not an .npz file")?;
    let mut headers = archive.entries();
    let mut arrays = Vec::new();
    while let Some(header) = headers.next_entry()? {
        let name = String::from_utf8_lossy(header.file_path().as_ref()).into_owned();
        let name = name.strip_suffix(".npy").unwrap_or(&name).to_owned();
        let entry = archive.get_entry(header.wayfinder())?;
        let array = match header.compression_method() {
            CompressionMethod::STORE => array::read(&mut entry.verifying_reader(entry.data())),
            CompressionMethod::DEFLATE => array::read(&mut entry.verifying_reader(DeflateDecoder::new(entry.data()))),
            _ => bail!("array {name:?} is neither stored nor deflated"),
        };
        let array = array.with_context(|| format!("array {name:?}"))?;
        arrays.push((name, array));
    }
    Ok(arrays)
}

/// The arrays' names, or their positions unless every name is distinct and safe as a path in a zip.
pub fn keys(arrays: &[(&str, TensorView<'_>)]) -> Vec<String> {
    let names = || arrays.iter().map(|&(name, _)| name);
    let is_safe = |name: &str| {
        name.len() <= LONGEST_KEY
            && (name.is_ascii() || !name.contains(':'))
            && !name.contains(|c: char| c == '\\' || c.is_control())
            && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
    };
    let are_distinct = names().collect::<HashSet<_>>().len() == arrays.len();
    if are_distinct && names().all(is_safe) {
        names().map(str::to_owned).collect()
    } else {
        (0..arrays.len()).map(|position| position.to_string()).collect()
    }
}

/// Writes the arrays in order, under their [`keys`]. The file is replaced whole or not at all.
pub fn write(path: &Path, arrays: &[(&str, TensorView<'_>)]) -> Result<()> {
    replace_file(path, |out| {
        let mut archive = ZipArchiveWriter::new(BufWriter::new(out));
        for (key, (_, tensor)) in keys(arrays).iter().zip(arrays) {
            // The conformant form would take the `top:` of `top:1` for a drive, and drop it.
            let file = format!("{key}.npy");
            let file =
                if file.is_ascii() { EntryPath::verbatim(file.into_bytes()) } else { EntryPath::conformant(file) };
            let (mut entry, config) = archive.new_file(file).start()?;
            let mut writer = config.wrap(&mut entry);
            array::write(&mut writer, tensor).with_context(|| format!("cannot save {key:?}"))?;
            let (_, descriptor) = writer.finish()?;
            entry.finish(descriptor)?;
        }
        Ok(archive.finish()?.flush()?)
    })
}
