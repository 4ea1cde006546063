use std::fs;

use serde_json::json;
use serin::ErrorKind::{InvalidArgument, InvalidModel, Io, NotFound, Unsupported};
use serin::pipeline::{Audio, Frame, Pipeline, PipelineOptions, PixelFormat};
use serin::{Interpreter, Model, TensorView};

use super::metadata::{COLOURS, append, classifier};
use super::{DIGITS_PIPELINE, SEVEN_PNG, assert_near, example, floats, labels, options};
use crate::support::{DIGITS, SEVEN, fails, load, models};

/// Written by the first release from `samples/bundle-1.json`. It must open in every later one, so it never changes.
const VERSION_1: &[u8] = include_bytes!("samples/bundle-1.tflite");

#[test]
fn the_sample_of_version_1_opens_whole() {
    let model = Model::from_buffer(VERSION_1).unwrap();
    let open =
        |name| PipelineOptions::new().signature(name).stage("own", |stage| stage.run_default()).create(&model).unwrap();
    for name in ["default", "serving_default", "own"] {
        let answer = open(name).run(SEVEN_PNG).unwrap();
        assert_eq!(labels(&answer), ["seven", "three", "one"]);
        assert_near(&[answer.findings()[0].score()], &[0.993989], 1e-5);
    }
    let paper = SEVEN.map(|ink| (255.0 - 255.0 * ink) as u8);
    assert_eq!(labels(&open("pixels").run(&Frame::new(PixelFormat::Gray, 8, 8, &paper)).unwrap())[0], "seven");
    assert_eq!(labels(&open("example").run(&example(&[("image/encoded", 1, &[SEVEN_PNG])])).unwrap())[0], "seven");
    assert_eq!(labels(&open("sound").run(Audio::from_f32(&SEVEN, 8000, 1)).unwrap())[0], "seven");
    assert_eq!(floats(&open("words").run("Two, seven").unwrap(), "text"), [2.0, 7.0, 0.0]);
    let answer = open("others").run(SEVEN_PNG).unwrap();
    let outputs: Vec<_> = answer.findings().iter().map(|finding| finding.output()).collect();
    assert_eq!((outputs, floats(&answer, "embedding").len()), (vec!["mask", "detections"], 10));
    fails(PipelineOptions::new().signature("own").create(&model), NotFound, &["'own' is not registered"]);
}

#[test]
fn a_bundle_stands_alone_and_is_still_the_model() {
    let folder = tempfile::tempdir().unwrap();
    let (path, model) = (folder.path().join("digits.tflite"), Model::from_buffer(DIGITS).unwrap());
    let mut options = PipelineOptions::new();
    options.file(DIGITS_PIPELINE).export(&model, &path).unwrap();
    let bytes = fs::read(&path).unwrap();
    assert!(bytes.starts_with(DIGITS) && !String::from_utf8_lossy(&bytes).contains(env!("CARGO_MANIFEST_DIR")));
    let bundle = Model::from_file(&path).unwrap();
    let answers =
        [Pipeline::new(&bundle), options.create(&model)].map(|pipeline| pipeline.unwrap().run(SEVEN_PNG).unwrap());
    assert_eq!(answers[0].findings(), answers[1].findings());
    Interpreter::new(&bundle).unwrap().predict(&[TensorView::new(&[1, 8, 8, 1], &SEVEN)]).unwrap();

    // Onto its own mapped file, with nothing new.
    PipelineOptions::new().export(&bundle, &path).unwrap();
    assert_eq!(fs::read(&path).unwrap(), bytes);
}

#[test]
fn a_bundle_keeps_the_metadata_and_the_files_of_the_model() {
    let folder = tempfile::tempdir().unwrap();
    let (path, model) = (folder.path().join("bundle"), load(classifier(COLOURS)));
    options(json!({"outputs": {"top_k": 1}})).export(&model, &path).unwrap();
    let (bundle, blue) = (Model::from_file(&path).unwrap(), Frame::new(PixelFormat::Rgb, 1, 1, &[150, 0, 200]));
    assert_eq!(bundle.metadata("TFLITE_METADATA"), model.metadata("TFLITE_METADATA"));
    assert_eq!(labels(&Pipeline::new(&bundle).unwrap().run(&blue).unwrap()), ["blue"]);
    assert_eq!(
        labels(&super::pipeline(&bundle, json!({"outputs": {"labels": "fr.txt"}})).run(&blue).unwrap()),
        ["bleu"]
    );
}

#[test]
fn a_model_whose_operators_and_stages_are_not_at_hand_is_exported() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bundle");
    options(json!({"preprocess": {"stage": "mine"}})).export(&load(models::custom()), &path).unwrap();
    fails(Pipeline::new(&Model::from_file(path).unwrap()), NotFound, &["'mine'"]);
}

#[test]
fn a_failed_export_leaves_what_was_there() {
    let (folder, model) = (tempfile::tempdir().unwrap(), Model::from_buffer(DIGITS).unwrap());
    let path = folder.path().join("bundle");
    fs::write(&path, "old").unwrap();
    let bad = options(json!({"signatures": {"other": {"outputs": {"topk": 1}}}}));
    fails(bad.export(&model, &path), InvalidArgument, &["signature 'other'", "'topk'"]);
    fails(PipelineOptions::new().export(&model, folder.path()), Io, &["not a regular file"]);
    fails(PipelineOptions::new().export(&model, folder.path().join("no/such")), Io, &["no/such"]);
    assert_eq!((fs::read(path).unwrap(), fs::read_dir(&folder).unwrap().count()), (b"old".to_vec(), 1));
}

#[test]
fn a_newer_or_corrupt_bundle_is_named() {
    let bundle = |prefix: &[u8], manifest| append(prefix.to_vec(), &[("serin/bundle.json", manifest)]);
    fails(Pipeline::new(&load(bundle(DIGITS, r#"{"version": 2}"#))), Unsupported, &["version 2", "newer release"]);
    fails(Model::from_buffer(bundle(&[], r#"{"version": 2}"#)), Unsupported, &["version 2", "newer release"]);
    fails(Pipeline::new(&load(bundle(DIGITS, "{"))), InvalidModel, &["bundle.json"]);
    fails(Pipeline::new(&load(VERSION_1[..VERSION_1.len() - 30].to_vec())), InvalidModel, &["truncated"]);
}

#[test]
#[cfg(feature = "graphdef")]
fn a_bundle_holds_a_model_of_several_files() {
    let floats_of = |size: i32| json!({"dtype": {"type": "DT_FLOAT"}, "shape": {"shape": {"dim": [{"size": size}]}}});
    let tensor = json!({"dtype": "DT_FLOAT", "tensorShape": {"dim": [{"size": 2}]}});
    let constant = json!({"dtype": {"type": "DT_FLOAT"}, "value": {"tensor": tensor}});
    let model = json!({
        "modelTopology": {"node": [
            {"name": "x", "op": "Placeholder", "attr": floats_of(2)},
            {"name": "bias", "op": "Const", "attr": constant},
            {"name": "sum", "op": "Add", "input": ["x", "bias"], "attr": {"T": {"type": "DT_FLOAT"}}},
        ]},
        "weightsManifest": [
            {"paths": ["one.bin", "two.bin"], "weights": [{"name": "bias", "shape": [2], "dtype": "float32"}]},
        ],
    });
    let [source, target] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    fs::write(source.path().join("model.json"), model.to_string()).unwrap();
    fs::write(source.path().join("one.bin"), 1f32.to_le_bytes()).unwrap();
    fs::write(source.path().join("two.bin"), 5f32.to_le_bytes()).unwrap();
    let (path, model) = (target.path().join("bundle"), Model::from_file(source.path().join("model.json")).unwrap());
    options(json!({"outputs": {"labels": ["a", "b"]}})).export(&model, &path).unwrap();
    drop(source);

    let bytes = fs::read(&path).unwrap();
    let bundle = Model::from_bytes(&bytes).unwrap();
    let answer = Pipeline::new(&bundle).unwrap().run(TensorView::new(&[2], &[1f32; 2])).unwrap();
    assert_eq!((labels(&answer), answer.findings()[0].score()), (vec!["b", "a"], 6.0));
    PipelineOptions::new().export(&bundle, &path).unwrap();
    assert_eq!(fs::read(&path).unwrap(), bytes);
}
