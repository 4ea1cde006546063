//! A short run of every target. `SERIN_FUZZ_FOLDER` may name a folder with more seeds.

use std::path::PathBuf;
use std::process::Command;

fn fuzz(folder: Option<PathBuf>, arguments: &str) {
    let empty = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_serin-fuzz"));
    command.arg(folder.as_deref().unwrap_or(empty.path())).args(arguments.split(' '));
    assert!(command.status().unwrap().success());
}

#[test]
fn changed_inputs_find_no_fault() {
    fuzz(std::env::var_os("SERIN_FUZZ_FOLDER").map(PathBuf::from), "--runs 300");
}

#[test]
fn small_files_of_every_format_cut_at_every_length_load_or_are_refused() {
    fuzz(None, "--cuts 2000 tflite metadata graphdef manifest keras bundle");
}
