//! One model, in each kind of file.

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use hdf5_pure::{AttrValue, FileBuilder};
use rawzip::CompressionMethod;
use serde_json::{Value, json};
use serin::{ErrorKind, Interpreter, Model, ModelOptions, TensorBuf};

use super::{Floats, layer, predict, sequential};
use crate::support::fails;

/// The name of each layer, the name of its group in an archive, and its kernel.
const KERNELS: [(&str, &str, Floats<'_>); 2] =
    [("wide", "dense", (&[1, 2], &[2.0, 3.0])), ("narrow", "dense_1", (&[2, 1], &[1.0, 10.0]))];

fn config() -> Value {
    let dense = |(name, _, (shape, _)): (&str, &str, Floats<'_>)| {
        layer("Dense", json!({"name": name, "units": shape[1], "use_bias": false}))
    };
    sequential(json!([null, 1]), &KERNELS.map(dense))
}

#[track_caller]
fn assert_is_the_model(model: serin::Result<Model>) {
    assert_eq!(predict(&model.unwrap(), &[(&[2, 1], &[1.0, -2.0])]), [32.0, -64.0]);
}

fn texts(texts: &[&str]) -> AttrValue {
    AttrValue::AsciiStringArray(texts.iter().map(|&text| text.to_owned()).collect())
}

/// The legacy layout, with the layers under other names if there is a `prefix`.
fn legacy(prefix: &str, config: Option<&Value>) -> Vec<u8> {
    let mut file = FileBuilder::new();
    let names = KERNELS.map(|(name, ..)| format!("{prefix}{name}"));
    file.set_attr("layer_names", texts(&[&names[0], &names[1]]));
    if let Some(config) = config {
        file.set_attr("model_config", AttrValue::String(config.to_string()));
    }
    for (name, (.., (shape, values))) in names.iter().zip(KERNELS) {
        let mut group = file.create_group(name);
        group.set_attr("weight_names", texts(&["kernel:0"]));
        group.create_dataset("kernel:0").with_f32_data(values).with_shape(&[shape[0] as u64, shape[1] as u64]);
        file.add_group(group.finish());
    }
    file.finish().unwrap()
}

fn by_path() -> Vec<u8> {
    let mut file = FileBuilder::new();
    let mut layers = file.create_group("layers");
    for (_, name, (shape, values)) in KERNELS {
        let mut group = layers.create_group(name);
        let mut variables = group.create_group("vars");
        let doubles: Vec<f64> = values.iter().map(|&value| value.into()).collect();
        variables.create_dataset("0").with_f64_data(&doubles).with_shape(&[shape[0] as u64, shape[1] as u64]);
        group.add_group(variables.finish());
        layers.add_group(group.finish());
    }
    file.add_group(layers.finish());
    file.finish().unwrap()
}

fn zip(folder: &str, files: &[(&str, &[u8])]) -> Vec<u8> {
    zip_by(CompressionMethod::STORE, folder, files)
}

fn zip_by(method: CompressionMethod, folder: &str, files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = rawzip::ZipArchiveWriter::new(Vec::new());
    for (name, contents) in files {
        let path = format!("{folder}{name}");
        let (mut entry, config) = archive.new_file(path.as_str()).compression_method(method).start().unwrap();
        let packer: Box<dyn Write> = match method {
            // With no compression, the contents stay as they are within the stream, where a test can change them.
            CompressionMethod::DEFLATE => Box::new(DeflateEncoder::new(&mut entry, Compression::none())),
            _ => Box::new(&mut entry),
        };
        let mut writer = config.wrap(packer);
        writer.write_all(contents).unwrap();
        let (packer, descriptor) = writer.finish().unwrap();
        drop(packer);
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap()
}

fn archive(folder: &str) -> Vec<u8> {
    zip(folder, &[("config.json", config().to_string().as_bytes()), ("model.weights.h5", &by_path())])
}

#[test]
fn whole_models_load() {
    for file in [archive(""), archive("unpacked/"), legacy("", Some(&config()))] {
        assert_is_the_model(Model::from_bytes(&file));
    }
}

#[test]
fn a_config_takes_any_weights_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("WEIGHTS.H5");
    let text = format!("\u{feff}{:#}\n\n", config()).replace('\n', "\r\n");
    for weights in [by_path(), legacy("", None), legacy("twin_", None), archive("")] {
        fs::write(&path, weights).unwrap();
        assert_is_the_model(ModelOptions::new().weights(&path).load_bytes(text.as_bytes()));
    }
    fails(Model::from_bytes(text.as_bytes()), ErrorKind::InvalidModel, &["'wide'", "give the weights"]);
    fails(Model::from_bytes(&by_path()), ErrorKind::InvalidModel, &["no model config"]);
}

#[test]
fn tfjs_weights_go_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let entries = KERNELS
        .iter()
        .rev()
        .map(|(name, _, (shape, _))| json!({"name": format!("{name}/kernel"), "shape": shape, "dtype": "float32"}));
    let manifest = json!([{"paths": ["weights.bin"], "weights": Value::from_iter(entries)}]);
    let values = KERNELS.iter().rev().flat_map(|(.., (_, values))| values.iter().flat_map(|value| value.to_le_bytes()));
    fs::write(folder.path().join("weights.bin"), values.collect::<Vec<u8>>()).unwrap();
    let model = json!({"modelTopology": {"model_config": config()}, "weightsManifest": manifest});
    fs::write(folder.path().join("model.json"), model.to_string()).unwrap();
    assert_is_the_model(Model::from_file(folder.path().join("model.json")));
}

#[test]
fn a_vocabulary_is_read_as_any_system_saves_it() {
    let config = sequential(json!([null]), &[layer("StringLookup", json!({"mask_token": ""}))]).to_string();
    let config = config.replace("\"name\":\"x\"", "\"name\":\"x\",\"dtype\":\"string\"");
    let load = |path, text| Model::from_bytes(&zip("", &[("config.json", config.as_bytes()), (path, text)]));
    for (path, text) in [
        ("assets/layers/string_lookup/vocabulary.txt", "\n[UNK]\ncat\némigré"),
        ("assets/layers\\string_lookup/vocabulary.txt", "\u{feff}\r\n[UNK]\r\ncat\r\némigré\r\n\r\n"),
    ] {
        let mut interpreter = Interpreter::new(&load(path, text.as_bytes()).unwrap()).unwrap();
        let words = TensorBuf::from_strings(&[4], &["émigré", "", "emu", "cat"]).unwrap();
        assert_eq!(interpreter.predict(&[words.view()]).unwrap()[0].values::<i64>().unwrap(), [3, 0, 1, 2]);
    }
    fails(load("assets/layers/string_lookup/vocabulary.txt", b"\xe9migr\xe9"), ErrorKind::InvalidModel, &["UTF-8"]);
}

/// The file with one bit changed in the first place that holds `contents`.
fn flipped(file: &[u8], contents: &[u8]) -> Vec<u8> {
    let mut changed = file.to_vec();
    changed[file.windows(contents.len()).position(|window| window == contents).unwrap()] ^= 1;
    changed
}

#[test]
fn a_file_that_fails_its_checksum_is_named() {
    let config = config().to_string();
    for method in [CompressionMethod::STORE, CompressionMethod::DEFLATE] {
        let file = zip_by(method, "", &[("config.json", config.as_bytes()), ("model.weights.h5", &by_path())]);
        assert_is_the_model(Model::from_bytes(&file));
        for (name, contents) in [("config.json", &b"narrow"[..]), ("model.weights.h5", &10f64.to_le_bytes())] {
            fails(Model::from_bytes(&flipped(&file, contents)), ErrorKind::InvalidModel, &[name, "checksum"]);
        }
    }
}

#[test]
fn damaged_files_are_errors() {
    let mut random = fastrand::Rng::with_seed(3);
    for file in [archive(""), legacy("", Some(&config()))] {
        for _ in 0..200 {
            let mut damaged = file.clone();
            damaged[random.usize(..file.len())] = random.u8(..);
            drop(Model::from_bytes(&damaged).and_then(|model| Interpreter::new(&model)?.invoke()));
            assert!(Model::from_bytes(&file[..random.usize(..file.len() - 8)]).is_err());
        }
    }
}

#[cfg(feature = "cli")]
#[test]
fn the_command_summarises_the_layers() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("model.keras"), archive("")).unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_serin"));
    let report = command.args(["inspect", "model.keras"]).current_dir(&folder).output().unwrap().stdout;
    let words = String::from_utf8(report).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        words.contains("with 4 parameters x InputLayer [?,1] 0 wide Dense [?,2] 2 narrow Dense [?,1] 2"),
        "{words}"
    );
}

#[cfg(feature = "pipeline")]
#[test]
fn a_config_and_its_weights_become_one_bundle() {
    use serin::pipeline::{Pipeline, PipelineOptions};

    let folder = tempfile::tempdir().unwrap();
    let weights = folder.path().join("weights.h5");
    let bundle = folder.path().join("model.bundle");
    fs::write(&weights, by_path()).unwrap();
    let model = ModelOptions::new().weights(&weights).load_bytes(config().to_string().as_bytes()).unwrap();
    PipelineOptions::new().json(r#"{"signatures": {"classify": {"outputs": []}}}"#).export(&model, &bundle).unwrap();
    fs::remove_file(weights).unwrap();
    assert_is_the_model(Model::from_file(&bundle));
    let pipeline = Pipeline::new(&Model::from_file(&bundle).unwrap()).unwrap();
    assert!(pipeline.signatures().contains(&"classify".to_owned()));

    let damaged = flipped(&fs::read(&bundle).unwrap(), &10f64.to_le_bytes());
    fails(Model::from_bytes(&damaged), ErrorKind::InvalidModel, &["serin/weights", "checksum"]);
}
