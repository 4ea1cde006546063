use serde_json::json;
use serin::DType::{F32, U8};
use serin::ErrorKind::{InvalidArgument, InvalidValue, ShapeMismatch, SizeMismatch};
use serin::pipeline::{Frame, Pipeline, PixelFormat};

use super::{assert_near, labels, options, pipeline, saying};
use crate::support::{fails, load};

fn frame() -> Frame<'static> {
    Frame::new(PixelFormat::Gray, 80, 40, &[0; 3200])
}

#[test]
fn points_come_in_any_order_with_depths_and_scores() {
    let rows = [0.0, 2.0, 4.0, 9.0, 1.0, 100.0, 6.0, 10.0, 9.0, -1.0];
    let model = load(saying(U8, &[1, 8, 8, 3], &[(&[1, 10], &rows), (&[1], &[0.0])]).build());
    let file = |more: serde_json::Value| {
        let keys = json!({"type": "keypoints", "keypoint_order": ["score", "y", "x", "", "z"]});
        options(json!({"outputs": [keys]})).json(&json!({"outputs": more}).to_string()).create(&model)
    };
    let told = json!({"keypoint_units": "pixels", "keypoint_activation": "sigmoid", "skeleton": [[1, 0]]});
    let answer = file(told).unwrap().run(&frame()).unwrap();
    let object = &answer.findings()[0];
    assert_eq!(
        (object.keypoints(), object.keypoint_depths()),
        (&[[40.0, 10.0], [100.0, 30.0]][..], &[10.0, -10.0][..])
    );
    assert_eq!((object.keypoint_scores(), object.score(), object.skeleton()), (&[0.5, 1.0][..], 0.75, &[[1, 0]][..]));
    assert_eq!(object.bounds(), Some([40.0, 10.0, 80.0, 30.0]));

    let absent = json!({"keypoint_units": "pixels", "presence": 1, "activation": "sigmoid", "threshold": 0.6});
    assert!(file(absent).unwrap().run(&frame()).unwrap().findings().is_empty());
    fails(file(json!({})).unwrap().run(&frame()), InvalidValue, &["'keypoint_units'"]);
    fails(file(json!({"keypoint_order": null})), InvalidArgument, &["'keypoint_order'"]);
    fails(file(json!({"keypoint_order": ["x", "y", "z"]})), ShapeMismatch, &["3 numbers"]);
    fails(file(json!({"skeleton": "hand"})), SizeMismatch, &["2 keypoints", "21 names"]);
    fails(file(json!({"skeleton": [[0, 2]]})), SizeMismatch, &["point 2"]);
}

#[test]
fn a_hand_that_is_not_there_has_no_side() {
    for (presence, wanted) in [(0.9, &["hand", "Right"][..]), (0.1, &[])] {
        let hand = saying(U8, &[1, 8, 8, 3], &[(&[1, 63], &[4.0; 63]), (&[1, 1], &[presence]), (&[1, 1], &[0.8])]);
        assert_eq!(labels(&Pipeline::new(&load(hand.build())).unwrap().run(&frame()).unwrap()), wanted);
    }
}

#[test]
fn movenet_needs_no_file() {
    let joints = [0.375, 0.25, 0.9].repeat(17);
    let crowd = [&joints[..], &[0.25, 0.0, 0.75, 0.5, 0.8], &[0.0; 5 * 56]].concat();
    for (shape, values) in [(&[1, 1, 17, 3][..], joints), (&[1, 6, 56], crowd)] {
        let model = load(saying(F32, &[1, 8, 8, 3], &[(shape, &values)]).build());
        let answer = Pipeline::new(&model).unwrap().run(&frame()).unwrap();
        assert_eq!(labels(&answer), ["person"]);
        let person = &answer.findings()[0];
        assert_eq!((person.keypoints()[16], person.keypoint_scores()[16]), ([20.0, 10.0], 0.9));
        assert_eq!(person.keypoint_names()[16], "right_ankle");
    }
}

#[test]
fn posenet_adds_its_offsets_to_the_hottest_cells() {
    // The stride is 4. Each joint is hottest in the last column of the middle row, 1 pixel down and 2 to the left.
    let heat: Vec<f32> = (0..9 * 17).map(|at| if at / 17 == 5 { 3.0 } else { -3.0 }).collect();
    let offsets = [[1.0; 17], [-2.0; 17]].concat().repeat(9);
    let model = load(saying(U8, &[1, 9, 9, 3], &[(&[1, 3, 3, 34], &offsets), (&[1, 3, 3, 17], &heat)]).build());
    let answer = Pipeline::new(&model).unwrap().run(&Frame::new(PixelFormat::Gray, 90, 90, &[0; 8100])).unwrap();
    assert_near(&answer.findings()[0].keypoints()[3], &[60.0, 50.0], 1e-4);
    assert_near(&[answer.findings()[0].score()], &[0.9526], 1e-4);
}

#[test]
fn heat_maps_refine_a_point_that_they_are_sure_of() {
    let mut heat = [-50.0; 32];
    heat[2 * 5] = 50.0;
    heat[2 * 6] = 50.0;
    let model = load(saying(U8, &[1, 8, 8, 3], &[(&[2, 2], &[0.5; 4]), (&[1, 4, 4, 2], &heat)]).build());
    let answer = pipeline(&model, json!({"outputs": [{"type": "keypoints", "refine": 1}]})).run(&frame()).unwrap();
    assert_near(answer.findings()[0].keypoints().as_flattened(), &[30.0, 10.0, 40.0, 20.0], 1e-4);
}

#[test]
fn the_peaks_of_a_grid_are_objects() {
    let bees = [0.9, 0.8, 0.0, 0.0, 0.9, 0.0, 0.0, 0.6, 0.0, 0.0, 0.0, 0.0, 0.4, 0.0, 0.0, 0.0];
    let grid: Vec<f32> = bees.iter().flat_map(|&bee| [1.0 - bee, bee]).collect();
    let model = load(saying(U8, &[1, 8, 8, 3], &[(&[1, 4, 4, 2], &grid)]).build());
    let file = json!({"outputs": {"type": "peaks", "labels": ["background", "bee"]}});
    let answer = pipeline(&model, file).run(&frame()).unwrap();
    assert_eq!(labels(&answer), ["bee", "bee"]);
    let second = &answer.findings()[1];
    assert_eq!((second.bounds(), second.keypoints()), (Some([60.0, 10.0, 80.0, 20.0]), &[[70.0, 15.0]][..]));
}
