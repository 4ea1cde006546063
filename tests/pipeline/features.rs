use serde_json::{Value, json};
use serin::DType::{self, F32, I32, U8};
use serin::ErrorKind::*;
use serin::pipeline::{Frame, Input, PixelFormat};
use serin::{CancelToken, InterpreterOptions, TensorView};

use super::{SEVEN_PNG, decode, echo, example, floats, options, pipeline};
use crate::support::{fails, load, models};

#[test]
fn each_call_is_held_to_the_input_signature() {
    let mut pipeline = pipeline(&echo(&[("a", F32, &[-1, 2]), ("b", I32, &[1])]), json!({}));
    let (a, b) = (("a", TensorView::new(&[2, 2], &[1f32; 4]).into()), ("b", TensorView::new(&[1], &[5]).into()));
    assert_eq!(floats(&pipeline.run_named(&[b, a]).unwrap(), "a"), [1.0; 4]);
    let wide = ("a", TensorView::new(&[1, 3], &[1f32; 3]).into());
    fails(pipeline.run_named(&[wide, b]), ShapeMismatch, &["input 'a'", "float32 [?,2]", "float32 [1,3]"]);
    fails(pipeline.run_named(&[("a", b.1), b]), TypeMismatch, &["int32 [1]"]);
    fails(pipeline.run_named(&[("a", SEVEN_PNG.into()), b]), TypeMismatch, &["'type'"]);
    fails(pipeline.run_named(&[a]), InvalidArgument, &["input 'b'", "no value"]);
    fails(pipeline.run_named(&[a, b, b]), InvalidArgument, &["2 times"]);
    fails(pipeline.run_named(&[("c", b.1)]), NotFound, &["'c'", "'a', 'b'"]);
    fails(pipeline.run(a.1), InvalidArgument, &["needs a name"]);
    let description: Value = serde_json::from_str(pipeline.description()).unwrap();
    assert_eq!(description["inputs"][0]["serialized"], json!({"dtype": "float32", "shape": [-1, 2]}));
}

#[test]
fn signatures_give_one_model_several_pipelines_and_names() {
    let model = echo(&[("x", U8, &[1, 1, 1, 3])]);
    let file = json!({"signatures": {
        "serving_default": "encoded",
        "encoded": {"inputs": {"serialized": {"dtype": "string", "shape": []}}},
        "pixels": {"inputs": {"serialized": {"dtype": "uint8", "shape": [-1, -1, 3]}}},
        "loop": "loop",
    }});
    let create = |name| options(file.clone()).signature(name).create(&model);
    let frame = Frame::new(PixelFormat::Rgb, 1, 1, &[1, 2, 3]);
    let (mut encoded, mut pixels) = (create("serving_default").unwrap(), create("pixels").unwrap());
    assert_eq!(pixels.signatures(), ["default", "encoded", "loop", "pixels", "serving_default"]);
    assert!(encoded.run(SEVEN_PNG).is_ok() && pixels.run(&frame).is_ok());
    fails(encoded.run(&frame), TypeMismatch, &["wants string"]);
    fails(pixels.run(SEVEN_PNG), TypeMismatch, &["wants uint8 [?,?,3]"]);
    fails(create("other"), NotFound, &["'other'", "pixels"]);
    fails(create("loop"), InvalidArgument, &["circle"]);
}

#[test]
fn a_pipeline_runs_a_signature_or_a_part_of_the_model() {
    let input = TensorView::new(&[1, 2], &[1f32, 1.0]);
    let answer = pipeline(&load(models::arithmetic()), json!({"fetches": ["sum"]})).run(input).unwrap();
    assert_eq!(floats(&answer, "sum"), [2.0, 3.0]);
    let mut counter = pipeline(&load(models::counter()), json!({"model_signature": "add"}));
    let add = |counter: &mut serin::pipeline::Pipeline| {
        floats(&counter.run(TensorView::new(&[1], &[2f32])).unwrap(), "total")
    };
    assert_eq!([add(&mut counter), add(&mut counter)], [[2.0], [4.0]]);
    counter.reset_state();
    assert_eq!(add(&mut counter), [2.0]);
}

#[test]
fn skipping_the_decoder_passes_the_serialised_value_on() {
    let file = json!({"inputs": {"type": "image", "decoder": "skip"}});
    let answer = pipeline(&echo(&[("x", DType::String, &[1])]), file).run(SEVEN_PNG).unwrap();
    assert_eq!(answer.tensor("x").unwrap().strings().unwrap().collect::<Vec<_>>(), [SEVEN_PNG]);
}

#[test]
fn labels_raw_bytes_and_defaults_become_tensors() {
    let label = json!({"type": "label", "labels": ["cat", "dog"]});
    assert_eq!(decode(I32, &[1], label.clone(), "dog\n"), [1.0]);
    assert_eq!(decode(I32, &[1], label.clone(), TensorView::new(&[], &[1_i64])), [1.0]);
    fails(pipeline(&echo(&[("x", I32, &[1])]), json!({"inputs": label})).run("cow"), InvalidValue, &["'cow'"]);
    let raw = [1.5_f32, 2.0].map(f32::to_ne_bytes);
    assert_eq!(decode(F32, &[1, 2], json!({"serialized": {"dtype": "string"}}), raw.as_flattened()), [1.5, 2.0]);

    let model = echo(&[("x", F32, &[1]), ("rate", I32, &[1, 2])]);
    let answer =
        pipeline(&model, json!({"inputs": {"name": "rate", "default": 16000}})).run(TensorView::new(&[1], &[1f32]));
    assert_eq!(floats(&answer.unwrap(), "rate"), [16000.0; 2]);
    fails(options(json!({"inputs": [{}]})).create(&model), InvalidArgument, &["nothing feeds", "'rate'"]);
}

#[test]
fn features_are_picked_from_an_example() {
    let model =
        echo(&[("image", U8, &[1, 1, 1, 3]), ("ids", I32, &[1, -1]), ("weight", F32, &[1]), ("words", I32, &[1, -1])]);
    let words = json!({"type": "label", "labels": ["a", "b"], "sequence": true});
    let mut pipeline =
        pipeline(&model, json!({"example": true, "inputs": [{"key": "image/encoded"}, {}, {"default": 0.5}, words]}));
    let picture = super::images::png([1, 1], png::ColorType::Rgb, png::BitDepth::Eight, &[1, 2, 3], None);
    let features: [(_, _, &[&[u8]]); 4] = [
        ("image/encoded", 1, &[&picture]),
        ("ids", 3, &[&[4, 5, 6]]),
        ("words", 1, &[b"b", b"a"]),
        ("weight", 2, &[&2f32.to_le_bytes()]),
    ];
    let answer = pipeline.run(&example(&features)).unwrap();
    let got = ["image", "ids", "weight", "words"].map(|name| floats(&answer, name));
    assert_eq!(got, [&[1.0, 2.0, 3.0][..], &[4.0, 5.0, 6.0], &[2.0], &[1.0, 0.0]]);
    assert_eq!(floats(&pipeline.run(&example(&features[..3])).unwrap(), "weight"), [0.5]);
    fails(pipeline.run(&example(&features[1..])), InvalidArgument, &["input 'image'"]);
    fails(pipeline.run(SEVEN_PNG), InvalidValue, &["tf.Example"]);
}

#[test]
fn batches_and_sequences_keep_their_order_and_name_a_bad_item() {
    let levels: Vec<[u8; 1]> = (0..40).map(|level| [level]).collect();
    let frames: Vec<_> = levels.iter().map(|level| Frame::new(PixelFormat::Gray, 1, 1, level)).collect();
    let mut values: Vec<(&str, Input<'_>)> = frames.iter().map(|frame| ("", frame.into())).collect();
    let create = |shape: &[i32], is_sequence| {
        let mut options = options(json!({"inputs": {"type": "image", "sequence": is_sequence}}));
        options.interpreter(InterpreterOptions::new().threads(3)).create(&echo(&[("x", U8, shape)])).unwrap()
    };
    let mut video = create(&[1, -1, 1, 1, 1], true);
    let answer = video.run_named(&values).unwrap();
    assert_eq!(
        (answer.tensor(0).unwrap().shape(), answer.tensor(0).unwrap().bytes()),
        (&[1, 40, 1, 1, 1][..], levels.as_flattened())
    );

    values[29].1 = "no picture".into();
    fails(video.run_named(&values), InvalidValue, &["element 29"]);
    for (index, answer) in
        create(&[1, 1, 1, 1], false).run_batch(&values.chunks(1).collect::<Vec<_>>()).into_iter().enumerate()
    {
        match index {
            29 => fails(answer, InvalidValue, &["item 29: input 'x'"]),
            _ => assert_eq!(floats(&answer.unwrap(), "x"), [index as f32]),
        }
    }
}

#[test]
fn a_token_stops_a_run() {
    let (mut pipeline, token) = (pipeline(&load(models::endless()), json!({})), CancelToken::new());
    pipeline.set_cancel_token(Some(&token));
    std::thread::scope(|scope| {
        scope.spawn(|| token.cancel());
        fails(pipeline.run(TensorView::from_bools(&[], &[true])), Cancelled, &[]);
    });
    pipeline.set_cancel_token(None);
    pipeline.run(TensorView::from_bools(&[], &[false])).unwrap();
}

#[test]
fn a_bad_pipeline_file_is_named() {
    let model = echo(&[("x", F32, &[1, 2, 2, 3])]);
    let cases: [(_, _, &[&str]); 9] = [
        (json!({"input": {}}), InvalidArgument, &["unknown key 'input'", "inputs"]),
        (
            json!({"inputs": {"type": "image", "maen": 1}}),
            InvalidArgument,
            &["input 'x'", "unknown key 'maen'", "mean"],
        ),
        (json!({"signatures": {"other": {"outptus": []}}}), InvalidArgument, &["signature 'other'", "'outptus'"]),
        (json!({"inputs": {"type": "image", "resize": "fit"}}), InvalidArgument, &["'resize'", "letterbox", "\"fit\""]),
        (json!({"inputs": {"type": "image", "std": 0}}), InvalidArgument, &["'std'"]),
        (json!({"outputs": {"top_k": -1}}), InvalidArgument, &["'top_k'", "-1"]),
        (json!({"outputs": {"tensor": "y"}}), NotFound, &["'y'", "'x'"]),
        (json!({"outputs": {"labels": "absent.txt"}}), Io, &["absent.txt"]),
        (json!({"version": 2, "new": 1}), Unsupported, &["version 2", "newer release"]),
    ];
    cases.into_iter().for_each(|(file, kind, words)| fails(options(file).create(&model), kind, words));
    fails(
        serin::pipeline::PipelineOptions::new().json("{\n,").create(&model),
        InvalidArgument,
        &["not JSON", "line 2"],
    );
}
