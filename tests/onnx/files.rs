//! External data, by each way of loading.

use std::fs;
use std::path::{Path, PathBuf};

use serin::ErrorKind::{InvalidModel, Io, NotFound};
use serin::{Interpreter, Model};

use crate::support::onnx::*;
use crate::support::{fails, run};

/// Writes a model that multiplies by the floats at `offset` of `location`.
fn write_model(folder: &Path, location: &str, offset: usize) -> PathBuf {
    let graph = [input("x", FLOAT, &[2]), external("w", &[2], location, offset), nodes("y = Mul x w"), outputs("y")];
    fs::create_dir_all(folder.join("data")).unwrap();
    fs::write(folder.join("data/weights"), [1f32, 2.0, 3.0].map(f32::to_le_bytes).concat()).unwrap();
    fs::write(folder.join("model.onnx"), model(&graph)).unwrap();
    folder.join("model.onnx")
}

fn product(model: &Model) -> Vec<f32> {
    run(&mut Interpreter::new(model).unwrap(), &[10.0; 2])
}

#[test]
fn external_data_is_found_from_a_path_a_folder_or_a_url() {
    let folder = tempfile::tempdir().unwrap();
    let path = write_model(folder.path(), "data/weights", 4);
    let url = format!("file://{}", path.display());
    for model in [Model::from_file(&path), Model::from_file(folder.path()), Model::from_url(&url)] {
        assert_eq!(product(&model.unwrap()), [20.0, 30.0]);
    }
    fails(Model::from_bytes(&fs::read(path).unwrap()), NotFound, &["data/weights", "by path"]);
}

#[test]
fn external_data_cannot_leave_the_folder() {
    let folder = tempfile::tempdir().unwrap();
    write_model(folder.path(), "data/weights", 0);
    let absolute = folder.path().join("data/weights");
    for location in ["../data/weights", "data/../../data/weights", absolute.to_str().unwrap()] {
        let path = write_model(&folder.path().join("inner"), location, 0);
        fails(Model::from_file(path), InvalidModel, &["'w'", "outside the model's folder"]);
    }
}

#[test]
fn missing_or_short_data_is_named() {
    let folder = tempfile::tempdir().unwrap();
    fails(Model::from_file(write_model(folder.path(), "absent.bin", 0)), Io, &["external data", "absent.bin"]);
    let short = write_model(folder.path(), "data/weights", 8);
    fails(Model::from_file(short), InvalidModel, &["'w'", "data/weights", "has 12"]);
}

#[test]
#[cfg(feature = "pipeline")]
fn a_bundle_holds_the_external_data() {
    let [source, target] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let model = Model::from_file(write_model(source.path(), "data/weights", 0)).unwrap();
    let path = target.path().join("bundle");
    serin::pipeline::PipelineOptions::new().export(&model, &path).unwrap();
    assert_eq!(product(&Model::from_bytes(&fs::read(path).unwrap()).unwrap()), [10.0, 20.0]);
}
