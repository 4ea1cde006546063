//! MediaPipe's detectors and landmark models, with the settings that its graphs give them.

use super::Family;

/// For each layer of anchors, the stride of its cells and the anchors in each. No two give as many boxes.
const ANCHOR_LAYOUTS: [&[(usize, usize)]; 4] =
    [&[(8, 2), (16, 6)], &[(16, 2), (32, 6)], &[(8, 2), (16, 2), (32, 6)], &[(4, 1)]];

const FACE_POINTS: &str = r#"["right_eye", "left_eye", "nose", "mouth", "right_ear", "left_ear"]"#;
const PALM_POINTS: &str =
    r#"["wrist", "index_finger_mcp", "middle_finger_mcp", "ring_finger_mcp", "pinky_mcp", "thumb_cmc", "thumb_mcp"]"#;
const BODY_POINTS: &str = r#"["hips", "body_edge", "shoulders", "upper_body_edge"]"#;

pub(super) fn detector(shapes: &[&[usize]], [width, height]: [usize; 2]) -> Option<Family> {
    let (boxes, scores) = match *shapes {
        [[1, _, _], [1, _, 1]] => (0, 1),
        [[1, _, 1], [1, _, _]] => (1, 0),
        _ => return None,
    };
    let (label, points, names, iou_threshold) = match shapes[boxes][2] {
        16 => ("face", 6, FACE_POINTS, 0.3),
        18 => ("palm", 7, PALM_POINTS, 0.3),
        12 => ("person", 4, BODY_POINTS, 0.5),
        _ => return None,
    };
    let anchors_in = |&(stride, count): &(usize, usize)| width.div_ceil(stride) * height.div_ceil(stride) * count;
    let fits = |layers: &&[(usize, usize)]| {
        let total: usize = layers.iter().map(anchors_in).sum();
        total == shapes[boxes][1] && total == shapes[scores][1]
    };
    let layers = ANCHOR_LAYOUTS.into_iter().find(fits)?.iter();
    let anchors: Vec<String> =
        layers.map(|(stride, count)| format!(r#"{{"stride": {stride}, "count": {count}}}"#)).collect();
    let anchors = anchors.join(",");
    let outputs = format!(
        r#"[{{"type": "detections", "boxes": {boxes}, "scores": {scores}, "labels": ["{label}"], "activation": "sigmoid",
        "anchors": [{anchors}], "box_order": ["center_x", "center_y", "width", "height"], "box_units": "pixels",
        "keypoints": {points}, "keypoint_names": {names}, "iou_threshold": {iou_threshold}, "blend": true}}]"#
    );
    Family::parse(r#"{"resize": "letterbox", "filter": "warp"}"#, &outputs)
}

const FACE_MESH: &str = r#""labels": ["face"], "skeleton": "face", "keypoint_order": ["x", "y", "z"],
    "activation": "sigmoid""#;

/// MediaPipe divides a hand's depths by 0.4.
const HAND: &str = r#""labels": ["hand"], "skeleton": "hand", "keypoint_order": ["x", "y", "z"], "depth_scale": 2.5"#;
const HANDEDNESS: &str = r#", {"name": "handedness", "type": "classes", "tensor": 2, "labels": ["Left", "Right"],
    "activation": "none", "top_k": 1}"#;

/// Of a point's two logits, the first says whether it can be seen, and the second whether it is in the picture.
const BODY: &str = r#""labels": ["person"], "skeleton": "body", "keypoint_order": ["x", "y", "z", "score", ""],
    "keypoint_activation": "sigmoid", "auxiliary": 6, "refine": 3, "layout": "nhwc""#;

pub(super) fn landmarker(shapes: &[&[usize]]) -> Option<Family> {
    let sizes: Vec<usize> = shapes.iter().map(|shape| shape.iter().product()).collect();
    let (keys, world, others) = match sizes[..] {
        // 468 points, or 10 more for the irises.
        [1404 | 1434, ..] => (FACE_MESH, None, ""),
        [63, 1, 1] => (HAND, None, HANDEDNESS),
        [63, 1, 1, 63] => (HAND, Some(3), HANDEDNESS),
        [195, 1, _, _, 117] if shapes[3].last() == Some(&39) => (BODY, Some(4), ""),
        _ => return None,
    };
    let presence = sizes.iter().position(|&size| size == 1)?;
    let world = world.map(|tensor| format!(r#", "world": {tensor}"#)).unwrap_or_default();
    let outputs = format!(
        r#"[{{"type": "keypoints", "tensor": 0, "keypoint_units": "pixels", "presence": {presence}, {keys}{world}}}{others}]"#
    );
    Family::parse(r#"{"filter": "warp", "pad": "edge"}"#, &outputs)
}
