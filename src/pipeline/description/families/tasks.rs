//! The chains that MediaPipe's `.task` files stand for, as pipeline files that lie on their detectors.

use crate::load::task::{Subject, Task};

const FACE: &str = r#"{"name": "landmarks", "model": "face_landmarks_detector.tflite", "search_every": 1,
    "region": {"turn": [0, 1], "scale": 1.5},
    "track": {"turn": [33, 263], "square": true, "scale": 1.5}}"#;

/// MediaPipe's graph gives the palm's angle as 90 where radians are meant, which comes to 116.62 degrees.
const HAND: &str = r#"{"name": "landmarks", "model": "hand_landmarks_detector.tflite", "search_every": 1,
    "region": {"turn": [0, 2], "angle": 116.62016, "shift": [0, -0.5], "square": true, "scale": 2.6},
    "track": {"around": [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18], "turn": [0, [5, 9, 9, 13]], "angle": 90,
        "shift": [0, -0.1], "square": true, "scale": 2}}"#;

const BODY: &str = r#"{"name": "landmarks", "model": "pose_landmarks_detector.tflite", "search_every": 1,
    "region": {"around": "circle", "turn": [0, 1], "angle": 90, "scale": 1.25},
    "track": {"around": "circle", "turn": [33, 34], "angle": 90, "scale": 1.25}}"#;

const BLENDSHAPES: &str = concat!(
    r#"{"name":"blendshapes","model":"face_blendshapes.tflite","skip":true,"feed":[{"keypoints":"picture","only":["#,
    "0,1,4,5,6,7,8,10,13,14,17,21,33,37,39,40,46,52,53,54,55,58,61,63,65,66,67,70,78,80,81,82,84,87,88,91,93,95,103,",
    "105,107,109,127,132,133,136,144,145,146,148,149,150,152,153,154,155,157,158,159,160,161,162,163,168,172,173,176,",
    "178,181,185,191,195,197,234,246,249,251,263,267,269,270,276,282,283,284,285,288,291,293,295,296,297,300,308,310,",
    "311,312,314,317,318,321,323,324,332,334,336,338,356,361,362,365,373,374,375,377,378,379,380,381,382,384,385,386,",
    "387,388,389,390,397,398,400,402,405,409,415,454,466,468,469,470,471,472,473,474,475,476,477]}],",
    r#""outputs":[{"name":"blendshapes","type":"classes","activation":"none","top_k":52,"labels":["_neutral","#,
    r#""browDownLeft","browDownRight","browInnerUp","browOuterUpLeft","browOuterUpRight","cheekPuff","#,
    r#""cheekSquintLeft","cheekSquintRight","eyeBlinkLeft","eyeBlinkRight","eyeLookDownLeft","eyeLookDownRight","#,
    r#""eyeLookInLeft","eyeLookInRight","eyeLookOutLeft","eyeLookOutRight","eyeLookUpLeft","eyeLookUpRight","#,
    r#""eyeSquintLeft","eyeSquintRight","eyeWideLeft","eyeWideRight","jawForward","jawLeft","jawOpen","jawRight","#,
    r#""mouthClose","mouthDimpleLeft","mouthDimpleRight","mouthFrownLeft","mouthFrownRight","mouthFunnel","#,
    r#""mouthLeft","mouthLowerDownLeft","mouthLowerDownRight","mouthPressLeft","mouthPressRight","mouthPucker","#,
    r#""mouthRight","mouthRollLower","mouthRollUpper","mouthShrugLower","mouthShrugUpper","mouthSmileLeft","#,
    r#""mouthSmileRight","mouthStretchLeft","mouthStretchRight","mouthUpperUpLeft","mouthUpperUpRight","#,
    r#""noseSneerLeft","noseSneerRight"]}]}"#,
);

/// Its second input is the probability of a right hand.
const EMBEDDER: &str = r#"{"name": "embedder", "model": "gesture_embedder.tflite", "outputs": [], "feed": [
    {"keypoints": "picture", "relative": true}, {"link": "landmarks", "tensor": 2},
    {"keypoints": "world", "relative": true}]}"#;

const CUSTOM_GESTURES: &str = r#"{"name": "custom_gesture", "model": "custom_gesture_classifier.tflite",
    "feed": [{"link": "embedder"}], "outputs": [{"name": "gesture", "type": "classes", "top_k": 1}]}"#;

/// Not every copy of the model has its labels.
const CANNED_GESTURES: &str = r#""name": "gesture", "model": "canned_gesture_classifier.tflite",
    "feed": [{"link": "embedder"}], "outputs": [{"name": "gesture", "type": "classes", "top_k": 1, "labels":
    ["None", "Closed_Fist", "Open_Palm", "Pointing_Up", "Thumb_Down", "Thumb_Up", "Victory", "ILoveYou"]}]"#;

/// The text of the pipeline file. As in MediaPipe, it looks for one face, hand or body.
pub(in crate::pipeline::description) fn pipeline_file(task: &Task) -> String {
    let has = |name: &str| task.models.contains_key(name);
    let (iou_threshold, links) = match task.subject {
        Subject::Face if has("face_blendshapes.tflite") => (0.5, format!("{FACE}, {BLENDSHAPES}")),
        Subject::Face => (0.5, FACE.into()),
        Subject::Hand if has("custom_gesture_classifier.tflite") => {
            (0.3, format!(r#"{HAND}, {EMBEDDER}, {CUSTOM_GESTURES}, {{{CANNED_GESTURES}, "otherwise": ["None"]}}"#))
        }
        Subject::Hand if has("gesture_embedder.tflite") => (0.3, format!("{HAND}, {EMBEDDER}, {{{CANNED_GESTURES}}}")),
        Subject::Hand => (0.3, HAND.into()),
        Subject::Body => (0.5, BODY.into()),
    };
    format!(r#"{{"outputs": {{"top_k": 1, "iou_threshold": {iou_threshold}}}, "chain": [{links}]}}"#)
}
