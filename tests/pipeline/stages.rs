use serde_json::{Value, json};
use serin::DType::{F32, U8};
use serin::ErrorKind::{Callback, NotFound, TypeMismatch};
use serin::pipeline::{Frame, PixelFormat, Stage};
use serin::{Error, TensorBuf, TensorView};

use super::{SEVEN_PNG, echo, floats, labels, options};
use crate::support::{fails, load, models};

/// Adds its argument and the pipeline's parameter to the first tensor, and then does the default.
fn add(stage: &mut Stage<'_>) -> serin::Result<()> {
    let number = |json: &str| serde_json::from_str::<Value>(json).unwrap()["add"].as_f64().unwrap_or(0.0) as f32;
    let (tensor, amount) = (stage.tensor(0)?.to_buf()?, number(stage.arguments()) + number(stage.parameters()));
    let sums: Vec<f32> = tensor.view().to_floats()?.iter().map(|value| value + amount).collect();
    stage.set_tensor(0, TensorView::new(tensor.view().shape(), &sums))?;
    stage.run_default()
}

#[test]
fn each_stage_can_be_the_apps_own_or_absent() {
    let model = load(models::arithmetic());
    let run = |file| {
        options(file).stage("add", add).create(&model).unwrap().run(TensorView::new(&[1, 2], &[0f32; 2])).unwrap()
    };
    let stage = |amount: i32| json!({"stage": "add", "arguments": {"add": amount}});
    assert_eq!(floats(&run(json!({"preprocess": stage(1), "parameters": {"add": 2}})), "result"), [40.0, 50.0]);
    assert_eq!(floats(&run(json!({"inference": stage(1), "postprocess": stage(5)})), "result"), [25.0, 35.0]);
    assert_eq!(floats(&run(json!({"preprocess": stage(1), "inference": "none"})), "a"), [1.0, 1.0]);
    let answer = run(json!({"postprocess": stage(-15), "outputs": {"labels": ["a", "b"], "threshold": 0}}));
    assert_eq!(labels(&answer), ["b"]);
}

#[test]
fn a_preprocessor_joins_features_into_the_models_input() {
    let inputs = json!([{"name": "left", "shape": [1]}, {"name": "right", "shape": [1]}]);
    let file = json!({"inputs": inputs, "preprocess": {"stage": "join"}});
    let join = |stage: &mut Stage<'_>| {
        let both = [stage.tensor("left")?.to_floats()?[0], stage.tensor("right")?.to_floats()?[0]];
        stage.clear();
        stage.set_tensor("x", TensorView::new(&[2], &both))
    };
    let mut pipeline = options(file).stage("join", join).create(&load(models::arithmetic())).unwrap();
    let answer = pipeline.run_named(&[
        ("right", TensorView::new(&[1], &[2f32]).into()),
        ("left", TensorView::new(&[1], &[1f32]).into()),
    ]);
    assert_eq!(floats(&answer.unwrap(), "result"), [20.0, 40.0]);
}

#[test]
fn a_decoder_knows_its_feature_and_may_call_the_default() {
    let unscramble = |stage: &mut Stage<'_>| {
        let feature: Value = serde_json::from_str(stage.feature().unwrap()).unwrap();
        assert_eq!(
            (&feature["type"], &feature["decoded"]),
            (&json!("image"), &json!({"dtype": "uint8", "shape": [1, 1, 3]}))
        );
        let file: Vec<u8> = stage.tensor("x")?.strings()?.flatten().map(|byte| !byte).collect();
        stage.set_tensor("x", TensorBuf::from_strings(&[], &[file])?.view())?;
        stage.run_default()
    };
    let model = echo(&[("x", U8, &[1, 1, 1, 3])]);
    let mut pipeline = options(json!({"inputs": {"decoder": {"stage": "unscramble"}}}))
        .stage("unscramble", unscramble)
        .create(&model)
        .unwrap();
    let scrambled: Vec<u8> = SEVEN_PNG.iter().map(|byte| !byte).collect();
    assert_eq!(floats(&pipeline.run(&scrambled).unwrap(), "x"), super::decode(U8, &[1, 1, 1, 3], json!({}), SEVEN_PNG));
}

#[test]
fn a_decoder_declares_an_output_type_that_differs() {
    let halve = |stage: &mut Stage<'_>| {
        stage.run_default()?;
        let halves: Vec<f32> = stage.tensor(0)?.values::<u8>()?.iter().map(|&level| f32::from(level) / 2.0).collect();
        stage.set_tensor(0, TensorView::new(&[1, 1, 3], &halves))
    };
    let run = |decoder: Value| {
        let file = json!({"inputs": {"type": "image", "dtype": "uint8", "decoder": decoder}});
        options(file).stage("halve", halve).create(&echo(&[("x", F32, &[1, 1, 1, 3])]))?.run(&Frame::new(
            PixelFormat::Rgb,
            1,
            1,
            &[1, 2, 3],
        ))
    };
    assert_eq!(floats(&run(json!({"stage": "halve", "dtype": "float32"})).unwrap(), "x"), [0.5, 1.0, 1.5]);
    fails(run(json!({"stage": "halve"})), TypeMismatch, &["stage 'halve'", "uint8 [1,1,3]", "float32"]);
}

#[test]
fn a_missing_or_failing_stage_is_named() {
    let (model, mut options) = (load(models::arithmetic()), options(json!({"postprocess": {"stage": "mine"}})));
    fails(options.stage("add", add).create(&model), NotFound, &["'mine' is not registered", "'add'"]);
    let mut pipeline = options.stage("mine", |_| Err(Error::new(Callback, "no luck"))).create(&model).unwrap();
    fails(pipeline.run(TensorView::new(&[1, 2], &[0f32; 2])), Callback, &["stage 'mine': no luck"]);
}
