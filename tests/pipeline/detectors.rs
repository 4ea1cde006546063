//! Outputs are known by what computes them, and what does not fit is refused.

use serde_json::{Value, json};
use serin::DType::{F32, I32, I64, U8};
use serin::ErrorKind::{InvalidArgument, InvalidValue, ShapeMismatch, SizeMismatch, TypeMismatch};
use serin::pipeline::{Answer, Audio, Frame, PixelFormat};
use serin::{Model, TensorView};

use super::{assert_near, echo, floats, labels, options, pipeline};
use crate::support::builder::{Field, Graph};
use crate::support::{fails, load};

/// A FlexBuffers map of small numbers. The keys must be sorted.
fn flex_map(entries: &[(&str, u8)]) -> Vec<u8> {
    const INT: u8 = 1 << 2;
    const MAP: u8 = 9 << 2;
    let count = entries.len() as u8;
    let mut bytes = Vec::new();
    let mut starts = Vec::new();
    for (key, _) in entries {
        starts.push(bytes.len());
        bytes.extend(key.bytes().chain([0]));
    }
    bytes.push(count);
    for start in starts {
        bytes.push((bytes.len() - start) as u8);
    }
    bytes.extend([count, 1, count]);
    bytes.extend(entries.iter().map(|&(_, value)| value));
    bytes.extend(entries.iter().map(|_| INT));
    bytes.extend([2 * count, MAP, 1]);
    bytes
}

/// An SSD of this many classes that finds `class` in the middle of any picture. As TensorFlow 2 exports it, its
/// outputs are the scores, the boxes, the count and the classes, under names that say nothing.
pub fn ssd_graph(classes: usize, class: usize) -> Graph {
    let mut graph = Graph::default();
    graph.input("image", U8, &[1, 8, 8, 3]);
    let mut row = vec![0f32; classes + 1];
    row[class + 1] = 0.9;
    let inputs = [
        graph.constant("encodings", &[1, 1, 4], &[0f32; 4]),
        graph.constant("row", &[1, 1, row.len() as i32], &row),
        graph.constant("anchors", &[1, 4], &[0.5f32; 4]),
    ];
    let [scores, boxes, count] = [1, 3, 0].map(|number| graph.output(&format!("Call:{number}"), F32, &[]));
    let picked = graph.tensor("picked", F32, &[]);
    graph.op("TFLite_Detection_PostProcess", &inputs, &[boxes, picked, scores, count]).custom_options(&flex_map(&[
        ("h_scale", 5),
        ("max_detections", 3),
        ("nms_iou_threshold", 1),
        ("num_classes", classes as u8),
        ("w_scale", 5),
        ("x_scale", 10),
        ("y_scale", 10),
    ]));
    let cast = graph.output("Call:2", I32, &[]);
    graph.op("CAST", &[picked], &[cast]);
    graph
}

pub fn grey_frame() -> Frame<'static> {
    Frame::new(PixelFormat::Gray, 8, 8, &[99; 64])
}

fn run_echo(shape: &[usize], values: &[f32], output: Value) -> serin::Result<Answer> {
    let declared: Vec<i32> = shape.iter().map(|&size| size as i32).collect();
    options(json!({"outputs": output})).create(&echo(&[("x", F32, &declared)]))?.run(TensorView::new(shape, values))
}

#[test]
fn a_detector_is_known_whatever_its_outputs_are_called() {
    let model = load(ssd_graph(3, 2).build());
    let answer = pipeline(&model, json!({"outputs": {"labels": ["ant", "bee", "cow"]}})).run(&grey_frame()).unwrap();
    assert_eq!(labels(&answer), ["cow"]);
    assert_eq!(answer.findings()[0].bounds(), Some([2.0, 2.0, 6.0, 6.0]));

    let create = |output: Value| options(json!({"outputs": output})).create(&model);
    fails(create(json!({"type": "classes"})), TypeMismatch, &["'Call:1'", "'detections'"]);
    fails(create(json!({"scores": 3, "classes": 0})), TypeMismatch, &["'Call:1' holds the scores"]);
    fails(create(json!({"classes": null})), InvalidArgument, &["'classes'"]);
}

#[test]
fn what_follows_a_suppression_or_a_ranking_is_no_list_of_classes() {
    let mut graph = ssd_graph(3, 2);
    let scores = 4;
    let doubled = graph.output("doubled", F32, &[1, 3]);
    graph.op("ADD", &[scores, scores], &[doubled]);
    let file = json!({"outputs": [{"type": "classes", "tensor": "doubled"}]});
    fails(options(file).create(&load(graph.build())), TypeMismatch, &["'doubled'", "detector"]);

    let mut graph = Graph::default();
    let inputs = [graph.input("x", F32, &[1, 9]), graph.constant("k", &[], &[3])];
    let outputs = [graph.output("best", F32, &[1, 3]), graph.output("where", I32, &[1, 3])];
    graph.op("TOPK_V2", &inputs, &outputs);
    fails(options(json!({"outputs": {"top_k": 1}})).create(&load(graph.build())), TypeMismatch, &["the best few"]);
}

fn arg_max(input: &[i32], output: &[i32]) -> Model {
    let mut graph = Graph::default();
    let inputs = [graph.input("x", F32, input), graph.constant("axis", &[], &[-1])];
    let classes = graph.output("y", I64, output);
    graph.op("ARG_MAX", &inputs, &[classes]).options(vec![(0, Field::I8(4))]);
    load(graph.build())
}

#[test]
fn labels_make_a_mask_of_a_map_of_classes() {
    let model = arg_max(&[1, 2, 2, 3], &[1, 2, 2]);
    let scores = [[0f32, 1.0, 0.0]; 4];
    let mut segmenter = pipeline(&model, json!({"outputs": {"labels": ["r", "g", "b"], "top_k": 1}}));
    let answer = segmenter.run(TensorView::new(&[1, 2, 2, 3], scores.as_flattened())).unwrap();
    assert_eq!((labels(&answer), floats(&answer, "mask")), (vec!["g"], vec![1.0; 4]));
    let two_labels = options(json!({"outputs": {"labels": ["r", "g"]}}));
    fails(two_labels.create(&model), SizeMismatch, &["2 entries", "3 classes"]);
    fails(two_labels.create(&arg_max(&[1, 2], &[1])), TypeMismatch, &["the numbers of classes"]);
}

#[test]
fn a_mask_finds_its_layout_from_the_proportions_of_the_input() {
    let mut scores = [0f32; 12];
    scores[8..].fill(1.0);
    let answer = run_echo(&[1, 3, 2, 2], &scores, json!({"type": "mask"})).unwrap();
    assert_eq!(floats(&answer, "mask"), [2.0; 4]);
}

#[test]
fn a_grid_of_scores_is_averaged_only_on_request_or_over_time() {
    let grid = [0.1, 0.9, 0.8, 0.2, 0.8, 0.2, 0.8, 0.2];
    for shape in [&[1, 2, 2, 2][..], &[1, 4, 2], &[4, 2]] {
        fails(run_echo(shape, &grid, json!({"labels": ["a", "b"]})), ShapeMismatch, &["grid", "mask", "'average'"]);
        assert_eq!(
            labels(&run_echo(shape, &grid, json!({"labels": ["a", "b"], "average": true})).unwrap()),
            ["a", "b"]
        );
    }
    let sound = json!({"type": "audio", "sample_rate": 100, "channels": 2});
    let mut frames =
        pipeline(&echo(&[("x", F32, &[4, 2])]), json!({"inputs": sound, "outputs": {"labels": ["a", "b"]}}));
    assert_near(&[frames.run(Audio::from_f32(&grid, 100, 2)).unwrap().findings()[0].score()], &[0.625], 1e-6);
}

#[test]
fn a_column_of_classes_is_no_score() {
    for class in [56.0, 1.0] {
        let rows = [[0.1, 0.1, 0.5, 0.5, 0.9, class], [0.6, 0.6, 0.9, 0.9, 0.2, 0.0]];
        let run = |output| run_echo(&[1, 2, 6], rows.as_flattened(), output);
        fails(run(json!({"type": "detections"})), InvalidValue, &["'class_column'"]);
        let answer = run(json!({"type": "detections", "class_column": 5})).unwrap();
        let [finding] = answer.findings() else { panic!("{answer:?}") };
        assert_eq!((finding.index(), finding.score()), (class as usize, 0.9));
        let swapped = json!({"type": "detections", "class_column": 4, "score_column": 5, "activation": "none"});
        fails(run(swapped), InvalidValue, &["0.9 is no class"]);
    }
}

#[test]
fn pixels_are_not_taken_for_fractions() {
    let row = [10.0, 20.0, 200.0, 300.0, 0.9];
    fails(run_echo(&[1, 1, 5], &row, json!({"type": "detections"})), InvalidValue, &["'box_units'"]);
    assert_eq!(
        run_echo(&[1, 1, 5], &row, json!({"type": "detections", "box_units": "pixels"})).unwrap().findings().len(),
        1
    );
}

#[test]
fn overlapping_boxes_blend_and_impossible_ones_go() {
    let rows = [
        [0.0, 0.0, 0.5, 0.5, 0.9],
        [0.1, 0.0, 0.5, 0.5, 0.6],
        [0.9, 0.9, -0.1, 0.1, 1.0],
        [f32::NAN, 0.0, 1.0, 1.0, 1.0],
    ];
    let output = json!({"type": "detections", "box_order": ["left", "top", "width", "height"], "blend": true});
    let answer = run_echo(&[1, 4, 5], rows.as_flattened(), output).unwrap();
    let [finding] = answer.findings() else { panic!("{answer:?}") };
    assert_eq!(finding.score(), 0.9);
    // With no picture, the 5x4 input stands for one.
    assert_near(&finding.bounds().unwrap(), &[0.2, 0.0, 2.7, 2.0], 1e-5);
}
