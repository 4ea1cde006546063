//! The integration tests, in one program. Choose a suite by its name: `cargo test --test integration keras::`.

mod api;
mod command;
mod compatibility;
mod control_flow;
mod graphdef;
mod hostile;
mod http;
mod in_place;
mod keras;
mod language;
mod language_layouts;
mod layers;
mod onnx;
mod pipeline;
mod same_bits;
mod sparse;
mod support;
mod variable_tensors;

use std::fs;
use std::path::Path;

/// Cargo finds no test by itself here, so a suite that nothing declares would never run.
#[test]
fn every_suite_is_declared() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests");
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let is_rust_file = path.extension().is_some_and(|extension| extension == "rs");
        let is_rust_folder = path.join("mod.rs").exists() || path.join("main.rs").exists();
        if name == "main" || !(is_rust_file || is_rust_folder) {
            continue;
        }
        let is_module = include_str!("main.rs").contains(&format!("mod {name};"));
        let is_program = include_str!("../Cargo.toml").contains(&format!("name = \"{name}\""));
        assert!(is_module || is_program, "add `mod {name};` to tests/main.rs");
    }
}
