use serde_json::{Value, json};
use serin::DType::{F32, I64, U8};
use serin::ErrorKind::{InvalidValue, SizeMismatch};
use serin::TensorView;
use serin::pipeline::{Answer, Frame, PixelFormat};

use super::{assert_near, echo, echo_graph, floats, labels, options, pipeline};
use crate::support::{fails, load};

fn scores(answer: &Answer) -> Vec<f32> {
    answer.findings().iter().map(|finding| finding.score()).collect()
}

fn classify(output: Value, numbers: [f32; 3]) -> Answer {
    pipeline(&echo(&[("x", F32, &[1, 3])]), json!({"outputs": output})).run(TensorView::new(&[1, 3], &numbers)).unwrap()
}

/// Postprocesses `tensors`, as if a model with an 8x8 input had made them from a frame that is 40x20 when upright.
fn on_frame(resize: &str, mut output: Value, tensors: &[(&[usize], &[f32])]) -> serin::Result<Answer> {
    let shapes: Vec<Vec<i32>> =
        tensors.iter().map(|tensor| tensor.0.iter().map(|&size| size as i32).collect()).collect();
    let names = ["a", "b", "c", "d"];
    let ports: Vec<_> = names
        .iter()
        .zip(&shapes)
        .map(|(name, shape)| (*name, F32, &shape[..]))
        .chain([("image", U8, &[1, 8, 8, 3][..])])
        .collect();
    let frame = Frame::new(PixelFormat::Gray, 20, 40, &[0; 800]).rotation(90);
    let values =
        names.iter().zip(tensors).map(|(name, (shape, values))| (*name, TensorView::new(shape, values).into()));
    output["tensor"] = "a".into();
    let mut pipeline =
        options(json!({"inputs": {"name": "image", "resize": resize}, "outputs": [output]})).create(&echo(&ports))?;
    pipeline.run_named(&values.chain([("image", (&frame).into())]).collect::<Vec<_>>())
}

#[test]
fn classes_are_ranked_filtered_and_labelled() {
    let names = ["a", "b", "c"];
    assert_eq!(labels(&classify(json!({"labels": names}), [0.2, 0.6, 0.2])), ["b", "a", "c"]);
    assert_eq!(labels(&classify(json!({"labels": names, "top_k": 1}), [f32::NAN, 0.1, 0.2])), ["c"]);
    assert_eq!(labels(&classify(json!({"labels": names, "threshold": 0.3}), [0.3, 0.6, 0.1])), ["b", "a"]);
    assert_eq!(labels(&classify(json!({"labels": names, "exclude": ["b", 0]}), [0.3, 0.6, 0.1])), ["c"]);
    let softmax = classify(json!({"type": "classes", "activation": "softmax"}), [100.0, 100.0 + 2f32.ln(), 100.0]);
    assert_near(&scores(&softmax), &[0.5, 0.25, 0.25], 1e-5);
}

#[test]
fn scores_are_calibrated_by_class() {
    let output = json!({
        "type": "classes", "calibration": ["0.8,2,1", "", "1,1,0,0.6"],
        "calibration_transform": "log", "calibration_default": 0.01,
    });
    let wanted = 0.8 / (1.0 + (-(2.0 * 0.5f32.ln() + 1.0)).exp());
    assert_near(&scores(&classify(output, [0.5, 0.9, 0.5])), &[wanted, 0.01, 0.01], 1e-6);
    let at_least = classify(json!({"type": "classes", "calibration": vec!["1,0,0,0.5"; 3]}), [0.5, 0.4, 0.4]);
    assert_eq!(scores(&at_least), [0.5, 0.0, 0.0]);
    let bad = json!({"outputs": {"type": "classes", "calibration": ["1,2"]}});
    fails(options(bad).create(&echo(&[("x", F32, &[1, 1])])), InvalidValue, &["line 1"]);
}

#[test]
fn a_label_file_is_read_as_users_save_it() {
    let (folder, model) = (tempfile::tempdir().unwrap(), echo(&[("x", F32, &[1, 2])]));
    let create = |contents: &[u8]| {
        std::fs::write(folder.path().join("names.txt"), contents).unwrap();
        std::fs::write(folder.path().join("p.json"), "\u{feff}{\"outputs\":\r\n{\"labels\": \"names.txt\"}}\r\n")
            .unwrap();
        serin::pipeline::PipelineOptions::new().file(folder.path().join("p.json")).create(&model)
    };
    for contents in ["née\nb", "\u{feff}née\r\nb\r\n", "née \nb\n\n \n"] {
        let answer = create(contents.as_bytes()).unwrap().run(TensorView::new(&[1, 2], &[1f32, 0.0])).unwrap();
        assert_eq!(labels(&answer), ["née", "b"]);
    }
    fails(create(b"a\nb\nc\n"), SizeMismatch, &["names.txt", "3 entries", "2 classes"]);
    fails(create(b"\xff\xfea\0\n\0b\0"), InvalidValue, &["names.txt", "UTF-8"]);
}

#[test]
fn boxes_land_on_the_upright_source() {
    let output = json!({"type": "detections", "scores": "b", "classes": "c", "count": "d", "labels": ["cat", "dog"]});
    let boxes = [0.25, 0.0, 0.5, 0.5, 0.0, 0.0, 1.0, 2.0, 0.0, 0.0, 1.0, 1.0];
    let tensors =
        |classes| [(&[1, 3, 4][..], &boxes[..]), (&[1, 3], &[0.6, 0.9, 1.0]), (&[1, 3], classes), (&[1], &[2.0])];
    let cases = [
        ("stretch", [[0.0, 0.0, 40.0, 20.0], [0.0, 5.0, 20.0, 10.0]]),
        ("letterbox", [[0.0, 0.0, 40.0, 20.0], [0.0, 0.0, 20.0, 10.0]]),
        ("center_crop", [[10.0, 0.0, 30.0, 20.0], [10.0, 5.0, 20.0, 10.0]]),
    ];
    for (resize, wanted) in cases {
        let answer = on_frame(resize, output.clone(), &tensors(&[1.0, 0.0, 0.0])).unwrap();
        assert_eq!(labels(&answer), ["cat", "dog"]);
        assert_eq!([0, 1].map(|index| answer.findings()[index].bounds().unwrap()), wanted, "{resize}");
    }
    fails(on_frame("stretch", output, &tensors(&[2.0; 3])), SizeMismatch, &["'labels'", "class 2"]);
}

#[test]
fn anchors_decode_boxes_and_points() {
    let mut output = json!({
        "type": "detections", "scores": "b", "activation": "sigmoid", "anchors": [{"stride": 4}],
        "box_order": ["center_x", "center_y", "width", "height"], "box_units": "pixels", "keypoints": 1,
    });
    let boxes = [[0.0; 6], [-1.0, 0.0, 2.0, 4.0, 1.0, -2.0], [0.0; 6], [0.0; 6]];
    let tensors = [(&[1, 4, 6][..], boxes.as_flattened()), (&[1, 4, 1], &[-5.0, 3.0, -5.0, -5.0])];
    let answer = on_frame("stretch", output.clone(), &tensors).unwrap();
    let [finding] = answer.findings() else { panic!("{answer:?}") };
    assert_eq!((finding.bounds(), finding.keypoints()), (Some([20.0, 0.0, 30.0, 10.0]), &[[35.0, 0.0]][..]));
    assert_near(&[finding.score()], &[0.9526], 1e-4);
    output["anchors"] = json!([{"stride": 2}]);
    fails(on_frame("stretch", output, &tensors), SizeMismatch, &["16 anchors", "4 boxes"]);

    let ssd = json!({
        "type": "detections", "scores": "b", "anchors": [[0.5, 0.5, 0.25, 0.5]], "box_scale": [10, 10, 5, 5],
        "box_order": ["center_y", "center_x", "height", "width"], "exponential_size": true,
    });
    let answer = on_frame("stretch", ssd, &[(&[1, 1, 4], &[0.0, 10.0, 0.0, 5.0 * 2f32.ln()]), (&[1, 1, 1], &[1.0])]);
    assert_near(&answer.unwrap().findings()[0].bounds().unwrap(), &[20.0, 5.0, 40.0, 15.0], 1e-4);
}

#[test]
fn overlapping_boxes_of_a_class_are_suppressed() {
    // One column for each box, as YOLO has it: the box, the objectness, then two classes.
    let rows = [
        [0.0, 0.0, 0.0, 0.6],
        [0.0; 4],
        [0.5, 0.55, 0.5, 1.0],
        [1.0; 4],
        [0.9, 1.0, 1.0, 0.8],
        [1.0, 0.95, 0.0, 1.0],
        [0.0, 0.0, 0.7, 0.0],
    ];
    let order = ["left", "top", "right", "bottom"];
    let mut output = json!({"type": "detections", "transposed": true, "objectness_column": 4, "box_order": order});
    let found =
        |output: &Value| scores(&on_frame("stretch", output.clone(), &[(&[1, 7, 4], rows.as_flattened())]).unwrap());
    assert_eq!(found(&output), [0.95, 0.8, 0.7]);
    output["suppress_across_classes"] = true.into();
    assert_eq!(found(&output), [0.95, 0.8]);
    output["top_k"] = 1.into();
    assert_eq!(found(&output), [0.95]);
}

#[test]
fn a_mask_leaves_out_the_bars_of_a_letterbox() {
    let foreground = [[1.0; 4], [0.9, 0.1, 0.1, 0.1], [0.9, 0.8, 0.1, 0.1], [1.0; 4]];
    let output = json!({"type": "mask", "labels": ["person"], "confidence": true});
    let answer = on_frame("letterbox", output, &[(&[1, 4, 4, 1], foreground.as_flattened())]).unwrap();
    assert_eq!(floats(&answer, "mask"), [1.0, 0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0]);
    assert_eq!(floats(&answer, "mask_region"), [0.0, 0.0, 40.0, 20.0]);
    assert_eq!(floats(&answer, "mask_confidence"), foreground[1..3].as_flattened());
    assert_eq!((labels(&answer), scores(&answer)), (vec!["background", "person"], vec![0.625, 0.375]));
    assert_eq!(answer.findings()[1].bounds(), Some([0.0, 0.0, 20.0, 20.0]));
}

#[test]
fn a_mask_comes_from_scores_in_either_layout_or_from_classes() {
    let numbers = [0.0, 5.0, 1.0, 2.0, 9.0, 3.0];
    let mask = |layout, shape| {
        floats(&on_frame("stretch", json!({"type": "mask", "layout": layout}), &[(shape, &numbers)]).unwrap(), "mask")
    };
    assert_eq!(mask("nhwc", &[1, 1, 2, 3]), [1.0, 1.0]);
    assert_eq!(mask("nchw", &[1, 3, 1, 2]), [2.0, 0.0]);
    let mut classes = pipeline(&echo(&[("x", I64, &[1, 1, 2])]), json!({"outputs": {"type": "mask"}}));
    assert_eq!(floats(&classes.run(TensorView::new(&[1, 1, 2], &[7_i64, 0])).unwrap(), "mask"), [7.0, 0.0]);
}

#[test]
fn embeddings_have_length_one_and_tensors_are_dequantised() {
    assert_eq!(floats(&classify(json!({"type": "embedding"}), [3.0, 0.0, -4.0]), "embedding"), [0.6, 0.0, -0.8]);
    assert_eq!(floats(&classify(json!({"type": "embedding"}), [0.0; 3]), "embedding"), [0.0; 3]);
    let mut graph = echo_graph(&[("x", U8, &[2])]);
    graph.quantize(0, &[0.5], &[1], 0);
    let answer = pipeline(&load(graph.build()), json!({})).run(TensorView::new(&[2], &[0_u8, 5])).unwrap();
    assert_eq!(answer.tensor("x").unwrap().values::<f32>().unwrap(), [-0.5, 2.0]);
}
