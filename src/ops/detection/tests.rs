use super::*;
use crate::ops::testing::{assert_close, output, quantized, run, run_with, setups, tensor};
use crate::tensor::{DType, Tensor};

const SSD: DetectionPostProcess = DetectionPostProcess {
    classes: 40,
    max_detections: 3,
    classes_per_detection: 1,
    per_class: None,
    least_score: 0.25,
    most_overlap: 0.5,
    scales: [10.0, 10.0, 5.0, 5.0],
};

/// Anchors 0 and 1 overlap by 7/9. Anchor 2 lies apart, and its encoding moves it down and doubles its width.
fn ssd_inputs(quantize: bool) -> [Tensor; 3] {
    let mut scores = [0u8; 3 * 41];
    for (anchor, class, score) in [(0, 39, 12), (0, 3, 8), (1, 5, 10), (1, 39, 9), (2, 20, 10), (2, 7, 3)] {
        scores[anchor * 41 + 1 + class] = score;
    }
    scores[2 * 41] = 16;
    let floats = tensor(&[1, 3, 41], &scores.map(|score| f32::from(score) / 16.0));
    [
        tensor(&[1, 3, 4], &[0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 5.0, 0.0, 0.0, 5.0 * 2f32.ln()]),
        if quantize { quantized(tensor(&[1, 3, 41], &scores), 1.0 / 16.0, 0) } else { floats },
        tensor(&[3, 4], &[0.5f32, 0.5, 1.0, 1.0, 0.5, 0.625, 1.0, 1.0, 5.0, 5.0, 2.0, 1.0]),
    ]
}

#[track_caller]
fn assert_detects(op: DetectionPostProcess, count: f32, expected: &[Option<(usize, f32, f32)>]) {
    let corners = [[0.0, 0.0, 1.0, 1.0], [0.0, 0.125, 1.0, 1.125], [5.0, 4.0, 7.0, 6.0]];
    let slots = expected.iter().map(|slot| slot.map_or(([0.0; 4], 0.0, 0.0), |slot| (corners[slot.0], slot.1, slot.2)));
    let (boxes, classes, scores): (Vec<_>, Vec<_>, Vec<_>) = slots.collect();
    for (setup, quantize) in setups().iter().flat_map(|setup| [(setup, false), (setup, true)]) {
        let result = run_with(setup, &op, &ssd_inputs(quantize), 2, &vec![output(DType::F32); 4]).unwrap();
        assert_close(result[0].values(), boxes.as_flattened(), 1e-6);
        assert_eq!((result[1].values(), result[2].values()), (&classes[..], &scores[..]));
        assert_eq!(result[3].values::<f32>(), [count]);
    }
}

#[test]
fn the_best_class_of_an_anchor_suppresses_every_class() {
    assert_detects(SSD, 2.0, &[Some((0, 39.0, 0.75)), Some((2, 20.0, 0.625)), None]);
    let two_each = DetectionPostProcess { max_detections: 2, classes_per_detection: 2, ..SSD };
    let expected = [(0, 39.0, 0.75), (0, 3.0, 0.5), (2, 20.0, 0.625), (2, 7.0, 0.1875)];
    assert_detects(two_each, 2.0, &expected.map(Some));
}

#[test]
fn classes_are_suppressed_apart() {
    let op = DetectionPostProcess { max_detections: 5, per_class: Some(2), ..SSD };
    let mut expected = [(0, 39.0, 0.75), (1, 5.0, 0.625), (2, 20.0, 0.625), (0, 3.0, 0.5)].map(Some).to_vec();
    expected.push(None);
    assert_detects(op, 4.0, &expected);
    assert_detects(DetectionPostProcess { most_overlap: 0.9, per_class: Some(1), ..op }, 4.0, &expected);
    expected.splice(3.., [Some((1, 39.0, 0.5625)), Some((0, 3.0, 0.5))]);
    assert_detects(DetectionPostProcess { most_overlap: 0.9, ..op }, 5.0, &expected);
}

#[test]
fn a_limit_for_each_class_keeps_its_best_anchors() {
    const ANCHORS: usize = 20;
    const CLASSES: usize = 7;
    let mut random = fastrand::Rng::with_seed(1);
    let apart: Vec<[f32; 4]> = (0..ANCHORS).map(|anchor| [3.0 * anchor as f32, 0.0, 1.0, 1.0]).collect();
    for most in 1..4 {
        let scores: Vec<f32> = (0..ANCHORS * CLASSES).map(|_| f32::from(random.u8(..8)) / 8.0).collect();
        let mut expected = Vec::new();
        for class in 0..CLASSES {
            let mut column: Vec<f32> = scores[class..].iter().step_by(CLASSES).copied().collect();
            column.sort_by(|a, b| b.total_cmp(a));
            expected.extend(column[..most].iter().map(|&score| (score, class as f32)));
        }
        expected.sort_by(|a, b| b.0.total_cmp(&a.0));
        let op = DetectionPostProcess {
            classes: CLASSES,
            max_detections: 30,
            per_class: Some(most),
            least_score: 0.0,
            ..SSD
        };
        let inputs = [
            tensor(&[1, ANCHORS, 4], &[0f32; 4 * ANCHORS]),
            tensor(&[1, ANCHORS, CLASSES], &scores),
            tensor(&[ANCHORS, 4], apart.as_flattened()),
        ];
        let result = run(&op, &inputs, &vec![output(DType::F32); 4]).unwrap();
        let found = result[2].values::<f32>().iter().copied().zip(result[1].values::<f32>().iter().copied());
        assert_eq!(found.take(result[3].values::<f32>()[0] as usize).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn crowded_boxes_are_suppressed_as_in_a_plain_search() {
    const ANCHORS: usize = 90;
    const CLASSES: usize = 4;
    let mut random = fastrand::Rng::with_seed(2);
    for (most, max_detections) in [(3, 100), (20, 100), (100, 70), (100, 400)] {
        let mut sixteenths = |range| f32::from(random.u8(range)) / 16.0;
        let anchors: Vec<[f32; 4]> = (0..ANCHORS).map(|_| [0..40, 0..40, 4..20, 4..20].map(&mut sixteenths)).collect();
        let scores: Vec<f32> = (0..ANCHORS * CLASSES).map(|_| sixteenths(0..16)).collect();
        let corners =
            |[y, x, height, width]: [f32; 4]| [y - height / 2.0, x - width / 2.0, y + height / 2.0, x + width / 2.0];
        let mut order: Vec<usize> = (0..scores.len()).filter(|&at| scores[at] >= SSD.least_score).collect();
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]).then((a % CLASSES).cmp(&(b % CLASSES))));
        let mut expected: Vec<(Corners, f32)> = Vec::new();
        for at in order {
            let (own, class) = (corners(anchors[at / CLASSES]), (at % CLASSES) as f32);
            let rivals: Vec<_> = expected.iter().filter(|kept| kept.1 == class).collect();
            if rivals.len() < most && rivals.iter().all(|kept| overlap(kept.0, own) <= 0.25) {
                expected.push((own, class));
            }
        }
        expected.truncate(max_detections);
        let per_class = Some(most);
        let op = DetectionPostProcess { classes: CLASSES, max_detections, per_class, most_overlap: 0.25, ..SSD };
        let inputs = [
            tensor(&[1, ANCHORS, 4], &[0f32; 4 * ANCHORS]),
            tensor(&[1, ANCHORS, CLASSES], &scores),
            tensor(&[ANCHORS, 4], anchors.as_flattened()),
        ];
        for setup in setups() {
            let result = run_with(&setup, &op, &inputs, 2, &vec![output(DType::F32); 4]).unwrap();
            let boxes = result[0].values::<f32>().as_chunks().0.iter().copied();
            let found = boxes.zip(result[1].values::<f32>().iter().copied());
            assert_eq!(found.take(result[3].values::<f32>()[0] as usize).collect::<Vec<_>>(), expected);
        }
    }
}

#[test]
fn bad_detection_options_are_refused() {
    let error = |op| run(&op, &ssd_inputs(true), &vec![output(DType::F32); 4]).unwrap_err().to_string();
    assert!(error(DetectionPostProcess { classes: 42, ..SSD }).contains("42 columns"));
    assert!(error(DetectionPostProcess { most_overlap: 0.0, ..SSD }).contains("overlap"));
    assert!(error(DetectionPostProcess { max_detections: 1 << 30, ..SSD }).contains("limit"));
}

/// Box 1 is given by its other corners and overlaps box 0 by a half; box 3 is empty.
fn suppress(most: i32, limits: &[f32]) -> Result<Vec<Tensor>> {
    let boxes = [0f32, 0.0, 1.0, 2.0, 1.0, 1.0, 0.0, 0.0, 5.0, 5.0, 6.0, 6.0, 0.0, 0.0, 0.0, 0.0];
    let mut inputs = vec![tensor(&[4, 4], &boxes), tensor(&[4], &[0.9f32, 0.8, 0.7, 0.2]), tensor(&[], &[most])];
    inputs.extend(limits.iter().map(|&limit| tensor(&[], &[limit])));
    let soft = limits.len() == 3;
    let outputs = if soft { &[DType::I32, DType::F32, DType::I32][..] } else { &[DType::I32; 2] };
    run(&NonMaxSuppression { soft }, &inputs, &outputs.iter().copied().map(output).collect::<Vec<_>>())
}

#[test]
fn hard_suppression_selects_each_box_once() {
    let result = suppress(5, &[0.5, 0.1]).unwrap();
    assert_eq!((result[0].values::<i32>(), result[1].values::<i32>()), (&[0, 2, 3, 0, 0][..], &[3][..]));
    assert_eq!(suppress(2, &[0.6, 0.1]).unwrap()[0].values::<i32>(), [0, 1]);
    assert!(suppress(-1, &[0.5, 0.1]).is_err());
}

#[test]
fn soft_suppression_lowers_scores() {
    let result = suppress(4, &[1.0, 0.2, 0.5]).unwrap();
    assert_eq!(result[0].values::<i32>(), [0, 2, 1, 0]);
    assert_close(result[1].values(), &[0.9, 0.7, 0.8 * (-0.25f32).exp(), 0.0], 1e-6);
    assert!(suppress(4, &[1.0, 0.2, -1.0]).unwrap_err().message().contains("sigma"));
}
