//! MoveNet and PoseNet, which both give the 17 joints of COCO.

use super::Family;

/// MoveNet takes levels from 0 to 255, whatever its input's type.
const MOVENET_INPUT: &str = r#"{"std": 1, "resize": "letterbox"}"#;
/// The size that its makers recommend, for the model that takes any.
const MOVENET_INPUT_OF_ANY_SIZE: &str = r#"{"std": 1, "resize": "letterbox", "shape": [256, 256, 3]}"#;

const ONE_PERSON: &str = r#"[{"type": "keypoints", "tensor": 0, "labels": ["person"], "skeleton": "coco",
    "keypoint_order": ["y", "x", "score"]}]"#;
const SIX_PEOPLE: &str = r#"[{"type": "detections", "tensor": 0, "labels": ["person"], "skeleton": "coco",
    "keypoints": 17, "keypoint_column": 0, "keypoint_scores": true, "box_column": 51, "threshold": 0.2,
    "iou_threshold": 1}]"#;

pub(super) fn movenet(shapes: &[&[usize]], input_size: [usize; 2]) -> Option<Family> {
    let outputs = match shapes {
        [[1, 1, 17, 3]] => ONE_PERSON,
        [[1, 6, 56]] => SIX_PEOPLE,
        _ => return None,
    };
    Family::parse(if input_size == [1, 1] { MOVENET_INPUT_OF_ANY_SIZE } else { MOVENET_INPUT }, outputs)
}

/// Its other outputs lead from joint to joint, which only a search for several people needs.
pub(super) fn posenet(shapes: &[&[usize]]) -> Option<Family> {
    let heatmaps = shapes.iter().position(|shape| matches!(shape, [1, _, _, 17]))?;
    let offsets = shapes.iter().position(|shape| shape.split_last() == Some((&34, &shapes[heatmaps][..3])))?;
    let outputs = format!(
        r#"[{{"type": "keypoints", "heatmaps": {heatmaps}, "offsets": {offsets}, "layout": "nhwc",
        "keypoint_activation": "sigmoid", "labels": ["person"], "skeleton": "coco"}}]"#
    );
    Family::parse(r#"{"resize": "letterbox"}"#, &outputs)
}
