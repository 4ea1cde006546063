//! Exports as Ultralytics writes them. `ultralytics_peer.py` holds real ones against its own answers.

use serde_json::json;
use serin::DType::F32;
use serin::ErrorKind::InvalidModel;
use serin::pipeline::{Answer, Frame, Pipeline, PixelFormat};

use super::metadata::append;
use super::{assert_near, floats, labels, pipeline, saying};
use crate::support::builder::{File, Graph};
use crate::support::{fails, load};

const CHANNELS_FIRST: &[i32] = &[1, 3, 8, 8];
const CHANNELS_LAST: &[i32] = &[1, 8, 8, 3];

/// A tensor with a column for each of the boxes.
fn columns<const N: usize>(boxes: &[[f32; N]]) -> (Vec<i32>, Vec<f32>) {
    let values = (0..N).flat_map(|column| boxes.iter().map(move |row| row[column]));
    (vec![1, N as i32, boxes.len() as i32], values.collect())
}

fn export(graph: Graph, task: &str, more: &str) -> Vec<u8> {
    let text = format!(r#"{{"author": "Ultralytics", "task": "{task}", "names": {{"1": "bee", "0": "ant"}}{more}}}"#);
    append(graph.build(), &[("metadata.json", &text)])
}

/// Twice as wide as it is high, so that a pixel of the input is 10 of it, below a bar of 2.
fn wide_frame() -> Frame<'static> {
    Frame::new(PixelFormat::Gray, 80, 40, &[51; 3200])
}

fn answer(file: Vec<u8>) -> Answer {
    Pipeline::new(&load(file)).unwrap().run(&wide_frame()).unwrap()
}

#[test]
fn boxes_get_the_thresholds_of_ultralytics() {
    let (shape, values) = columns(&[
        [0.5, 0.5, 0.5, 0.25, 0.0, 0.9],
        [0.51, 0.5, 0.5, 0.25, 0.0, 0.8], // Overlaps the first by 0.96.
        [0.6, 0.5, 0.5, 0.25, 0.0, 0.7],  // By 0.67.
        [0.5, 0.5, 0.5, 0.25, 0.3, 0.0],
        [0.1, 0.5, 0.1, 0.1, 0.25, 0.0],
    ]);
    let graph = || saying(F32, CHANNELS_LAST, &[(&shape, &values)]);
    let python = "{'author': 'Ultralytics', 'stride': 32, 'task': 'detect', 'names': {0: 'ant', 1: 'bee'}}";
    for file in [export(graph(), "detect", ""), append(graph().build(), &[("temp_meta.txt", python)])] {
        let answer = answer(file);
        assert_eq!(labels(&answer), ["bee", "bee", "ant"]);
        assert_near(&answer.findings()[0].bounds().unwrap(), &[20.0, 10.0, 60.0, 30.0], 1e-4);
    }
    let damaged = append(graph().build(), &[("temp_meta.txt", &python[..40])]);
    fails(Pipeline::new(&load(damaged)), InvalidModel, &["temp_meta.txt", "damaged"]);
}

#[test]
fn the_picture_is_scaled_to_one_and_padded_with_grey() {
    let mut graph = saying(F32, CHANNELS_FIRST, &[(&[1, 6, 1], &[0.0; 6])]);
    graph.add_output(0);
    let text = r#"{"author": "Ultralytics", "task": "depth", "names": {}}"#;
    let input = floats(&answer(append(graph.build(), &[("metadata.json", text)])), "x");
    assert_eq!([input[0], input[2 * 8]], [114.0 / 255.0, 51.0 / 255.0]);
}

#[test]
fn properties_in_the_model_itself_mean_pixels() {
    let (shape, values) = columns(&[[4.0, 4.0, 4.0, 2.0, 0.0, 0.9]]);
    let properties =
        [("author", "Ultralytics"), ("task", "detect"), ("names", "{0: 'ant', 1: 'bee'}"), ("end2end", "False")];
    let file = File::new([saying(F32, CHANNELS_FIRST, &[(&shape, &values)])]);
    let answer = answer(properties.iter().fold(file, |file, (key, text)| file.metadata(key, text.as_bytes())).build());
    assert_near(&answer.findings()[0].bounds().unwrap(), &[20.0, 10.0, 60.0, 30.0], 1e-4);
}

#[test]
fn end_to_end_boxes_are_pixels_unless_the_older_converter_wrote_them() {
    for (input, unit) in [(CHANNELS_FIRST, 8.0), (CHANNELS_LAST, 1.0)] {
        let row = [0.25 * unit, 0.375 * unit, 0.75 * unit, 0.625 * unit, 0.9, 1.0];
        let answer =
            answer(export(saying(F32, input, &[(&[1, 2, 6], &row.repeat(2))]), "detect", r#", "end2end": true"#));
        assert_eq!(labels(&answer), ["bee", "bee"], "nothing is suppressed");
        assert_near(&answer.findings()[0].bounds().unwrap(), &[20.0, 10.0, 60.0, 30.0], 1e-4);
    }
}

#[test]
fn a_pose_has_scored_and_named_points_that_stay_on_the_picture() {
    let (shape, values) = columns(&[[0.5, 0.5, 0.5, 0.25, 0.9, 0.0, 0.25, 0.5, 0.7, 0.5, 0.0, 0.95]]);
    let more = r#", "kpt_shape": [2, 3], "kpt_names": {"0": ["head", "tail"]}"#;
    let answer = answer(export(saying(F32, CHANNELS_FIRST, &[(&shape, &values)]), "pose", more));
    let [ant] = answer.findings() else { panic!("{answer:?}") };
    assert_eq!((ant.label(), ant.keypoints()), ("ant", &[[20.0, 20.0], [40.0, 0.0]][..]));
    assert_eq!(
        (ant.keypoint_scores(), ant.keypoint_names()),
        (&[0.7, 0.95][..], &["head".to_owned(), "tail".into()][..])
    );
}

#[test]
fn turned_boxes_suppress_by_their_likeness() {
    let quarter = std::f32::consts::FRAC_PI_2;
    let (shape, values) = columns(&[
        [0.5, 0.5, 0.25, 0.125, 0.9, 0.0, quarter],
        [0.5, 0.5, 0.125, 0.25, 0.8, 0.0, 0.0], // The same box.
        [0.5, 0.5, 0.25, 0.125, 0.7, 0.0, 0.0], // The same numbers, across it.
    ]);
    let answer = answer(export(saying(F32, CHANNELS_FIRST, &[(&shape, &values)]), "obb", ""));
    assert_eq!(answer.findings().iter().map(|finding| finding.score()).collect::<Vec<_>>(), [0.9, 0.7]);
    let turned = answer.findings()[0].turned_box().unwrap();
    assert_eq!((turned.center, turned.size, turned.angle), ([40.0, 20.0], [20.0, 10.0], quarter));
    assert_near(&turned.corners()[0], &[45.0, 10.0], 1e-4);
    assert_near(&answer.findings()[0].bounds().unwrap(), &[35.0, 10.0, 45.0, 30.0], 1e-4);
}

#[test]
fn masks_are_mixed_from_prototypes_and_cut_to_their_boxes() {
    // The second box has no pixel, and is left out.
    let (shape, values) =
        columns(&[[0.5, 0.5, 0.5, 1.0, 0.9, 0.0, 1.0, 0.0], [0.5, 0.5, 0.5, 1.0, 0.0, 0.8, 0.0, 1.0]]);
    let planar = [1.0, -1.0, 1.0, -1.0, -1.0, -1.0, -1.0, -1.0];
    let interleaved = [1.0, -1.0, -1.0, -1.0, 1.0, -1.0, -1.0, -1.0];
    for (input, prototypes) in [(CHANNELS_FIRST, planar), (CHANNELS_LAST, interleaved)] {
        let answer =
            answer(export(saying(F32, input, &[(&[1, 2, 2, 2], &prototypes), (&shape, &values)]), "segment", ""));
        assert_eq!(labels(&answer), ["ant"]);
        let mask = answer.findings()[0].mask().unwrap();
        assert_eq!((mask.width(), mask.height(), mask.region()), (4, 4, [20.0, 0.0, 60.0, 40.0]));
        assert_eq!(mask.values(), [1, 1, 0, 0].repeat(4));
    }
}

#[test]
fn a_classifier_is_known_and_a_file_with_types_starts_from_nothing() {
    let model = load(export(saying(F32, CHANNELS_FIRST, &[(&[1, 2], &[0.25, 0.75])]), "classify", ""));
    assert_eq!(labels(&pipeline(&model, json!({"outputs": {"top_k": 1}})).run(&wide_frame()).unwrap()), ["bee"]);
    let mut own = pipeline(&model, json!({"inputs": {"type": "image"}}));
    assert!(!own.description().contains("std"));
    assert_eq!(floats(&own.run(&wide_frame()).unwrap(), "y0"), [0.25, 0.75]);
}
