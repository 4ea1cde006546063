//! The names of an object's points, and the lines between them.

use std::sync::Arc;

use serde_json::Value;

use super::description::{Fields, Files, to_indices};
use crate::error::{Result, ensure};

pub(super) const KEYS: &[&str] = &["skeleton", "keypoint_names"];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Skeleton {
    /// Empty, or one for each point.
    pub names: Vec<String>,
    pub lines: Vec<[usize; 2]>,
}

/// An order of points that many models share.
struct Standard {
    name: &'static str,
    /// Separated by spaces.
    points: &'static str,
    /// Each runs from one of its points to the next.
    paths: &'static [&'static [u16]],
}

const STANDARDS: &[Standard] = &[
    Standard {
        name: "coco",
        points: "nose left_eye right_eye left_ear right_ear left_shoulder right_shoulder left_elbow right_elbow \
                 left_wrist right_wrist left_hip right_hip left_knee right_knee left_ankle right_ankle",
        paths: &[&[3, 1, 0, 2, 4], &[9, 7, 5, 6, 8, 10], &[5, 11, 13, 15], &[6, 12, 14, 16], &[11, 12]],
    },
    Standard {
        name: "body",
        points: "nose left_eye_inner left_eye left_eye_outer right_eye_inner right_eye right_eye_outer left_ear \
                 right_ear mouth_left mouth_right left_shoulder right_shoulder left_elbow right_elbow left_wrist \
                 right_wrist left_pinky right_pinky left_index right_index left_thumb right_thumb left_hip right_hip \
                 left_knee right_knee left_ankle right_ankle left_heel right_heel left_foot_index right_foot_index",
        paths: &[
            &[7, 3, 2, 1, 0, 4, 5, 6, 8],
            &[9, 10],
            &[21, 15, 13, 11, 12, 14, 16, 22],
            &[15, 17, 19, 15],
            &[16, 18, 20, 16],
            &[11, 23, 25, 27, 29, 31, 27],
            &[12, 24, 26, 28, 30, 32, 28],
            &[23, 24],
        ],
    },
    Standard {
        name: "hand",
        points: "wrist thumb_cmc thumb_mcp thumb_ip thumb_tip index_finger_mcp index_finger_pip index_finger_dip \
                 index_finger_tip middle_finger_mcp middle_finger_pip middle_finger_dip middle_finger_tip \
                 ring_finger_mcp ring_finger_pip ring_finger_dip ring_finger_tip pinky_mcp pinky_pip pinky_dip \
                 pinky_tip",
        paths: &[
            &[0, 1, 2, 3, 4],
            &[0, 5, 6, 7, 8],
            &[9, 10, 11, 12],
            &[13, 14, 15, 16],
            &[0, 17, 18, 19, 20],
            &[5, 9, 13, 17],
        ],
    },
    Standard {
        name: "face",
        points: "",
        paths: &[
            // The outline.
            &[
                10, 338, 297, 332, 284, 251, 389, 356, 454, 323, 361, 288, 397, 365, 379, 378, 400, 377, 152, 148, 176,
                149, 150, 136, 172, 58, 132, 93, 234, 127, 162, 21, 54, 103, 67, 109, 10,
            ],
            // The eyes.
            &[263, 249, 390, 373, 374, 380, 381, 382, 362, 398, 384, 385, 386, 387, 388, 466, 263],
            &[33, 7, 163, 144, 145, 153, 154, 155, 133, 173, 157, 158, 159, 160, 161, 246, 33],
            // The brows.
            &[276, 283, 282, 295, 285, 336, 296, 334, 293, 300],
            &[46, 53, 52, 65, 55, 107, 66, 105, 63, 70],
            // The lips, outside and inside.
            &[61, 146, 91, 181, 84, 17, 314, 405, 321, 375, 291, 409, 270, 269, 267, 0, 37, 39, 40, 185, 61],
            &[78, 95, 88, 178, 87, 14, 317, 402, 318, 324, 308, 415, 310, 311, 312, 13, 82, 81, 80, 191, 78],
        ],
    },
];

impl Skeleton {
    /// Reads the keys for an object of `points` points. Gives nothing if neither is there.
    pub fn read(fields: Fields<'_>, files: &Files, points: usize) -> Result<Option<Arc<Self>>> {
        let wanted = "coco, body, hand, face, or lists of the points along each line";
        let mut skeleton = fields.read("skeleton", wanted, Self::from_json)?;
        if let Some(names) = files.lines(fields, "keypoint_names")? {
            skeleton.get_or_insert_default().names = names.lines.iter().map(|name| name.to_string()).collect();
        }
        let Some(skeleton) = skeleton else { return Ok(None) };
        let names = skeleton.names.len();
        ensure!(names == 0 || names == points, SizeMismatch, "there are {points} keypoints, but {names} names");
        if let Some(last) = skeleton.lines.as_flattened().iter().max() {
            ensure!(*last < points, SizeMismatch, "the skeleton joins point {last}, but there are {points} keypoints");
        }
        Ok(Some(Arc::new(skeleton)))
    }

    fn from_json(value: &Value) -> Option<Self> {
        let mut skeleton = Self::default();
        if let Value::Array(paths) = value {
            for path in paths {
                skeleton.add_path(&to_indices(path)?);
            }
            return Some(skeleton);
        }
        let standard = STANDARDS.iter().find(|standard| value == standard.name)?;
        skeleton.names = standard.points.split_ascii_whitespace().map(String::from).collect();
        for path in standard.paths {
            skeleton.add_path(&path.iter().map(|&point| point.into()).collect::<Vec<_>>());
        }
        Some(skeleton)
    }

    fn add_path(&mut self, path: &[usize]) {
        self.lines.extend(path.windows(2).map(|ends| [ends[0], ends[1]]));
    }
}
