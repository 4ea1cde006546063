//! Writes the shared test models into a folder: `cargo run --example test_models -- FOLDER`.

#[path = "mod.rs"]
mod support;

use std::fs;
use std::path::PathBuf;

fn main() -> std::io::Result<()> {
    let folder = PathBuf::from(std::env::args_os().nth(1).expect("name the folder to write to"));
    fs::create_dir_all(&folder)?;
    for (name, file) in support::models::all().into_iter().chain([("digits", support::DIGITS.to_vec())]) {
        fs::write(folder.join(name).with_extension("tflite"), file)?;
    }
    fs::write(folder.join("byte_layers.tflite"), support::models::byte_layers(0))?;
    fs::write(folder.join("bundle.tflite"), include_bytes!("../pipeline/samples/bundle-1.tflite"))?;
    fs::write(folder.join("chain.tflite"), include_bytes!("../pipeline/samples/chain-1.tflite"))?;
    fs::write(folder.join("chat.litertlm"), support::language::chat())?;
    fs::write(folder.join("seven.png"), include_bytes!("../../examples/digits/seven.png"))?;
    let files = [support::graphs::sharded(), support::onnx::with_external_data()].concat();
    files.into_iter().try_for_each(|(name, file)| fs::write(folder.join(name), file))
}
