//! What a finding has beyond the fields of `SerinFinding`.

use std::ptr;

use engine::pipeline::Finding;

use super::answer::SerinAnswer;
use crate::arguments::{at, give, required};
use crate::status::*;
use crate::tensor::SerinString;

/// An object's points. An array that the model does not give is NULL.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SerinKeypoints {
    pub count: usize,
    /// An x and a y for each point, as in `SerinFinding`.
    pub positions: *const f32,
    /// How far each point lies behind the object's middle, on the scale of x.
    pub depths: *const f32,
    /// The confidence that each point is in view.
    pub scores: *const f32,
    /// An x, a y and a z for each point in the model's own measure, such as metres from the hips.
    pub world: *const f32,
    /// For each line of the skeleton, the numbers of the two points that it joins.
    pub lines: *const usize,
    pub line_count: usize,
}

/// A rectangle that is turned about its centre.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct SerinTurnedBox {
    /// Whether the finding has one. If not, the rest is zero.
    pub is_present: bool,
    /// The x and the y of its centre.
    pub center: [f32; 2],
    /// Its width and its height before it is turned.
    pub size: [f32; 2],
    /// The clockwise turn, in radians.
    pub angle: f32,
}

/// Which pixels belong to one object: a grid of cells over a rectangle of the source picture.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SerinInstanceMask {
    /// Row by row: 1 for a cell of the object, and 0 for any other. NULL if the finding has no mask.
    pub values: *const u8,
    pub width: usize,
    pub height: usize,
    /// The left, top, right and bottom edges of the rectangle.
    pub region: [f32; 4],
}

fn finding_at(answer: Option<&SerinAnswer>, index: usize) -> Result<&Finding> {
    at(required(answer, "answer")?.findings(), index, "finding")
}

fn start_or_null<T>(values: &[T]) -> *const T {
    if values.is_empty() { ptr::null() } else { values.as_ptr() }
}

/// The points of the finding at `index`, of which there may be none.
#[unsafe(no_mangle)]
pub extern "C" fn serin_answer_keypoints(
    answer: Option<&SerinAnswer>,
    index: usize,
    out: Option<&mut SerinKeypoints>,
) -> SerinStatus {
    guard(|| {
        give(out, || {
            let finding = finding_at(answer, index)?;
            Ok(SerinKeypoints {
                count: finding.keypoints().len(),
                positions: start_or_null(finding.keypoints().as_flattened()),
                depths: start_or_null(finding.keypoint_depths()),
                scores: start_or_null(finding.keypoint_scores()),
                world: start_or_null(finding.world_keypoints().as_flattened()),
                lines: start_or_null(finding.skeleton().as_flattened()),
                line_count: finding.skeleton().len(),
            })
        })
    })
}

/// The name of a point of the finding at `index`; empty if its points have no names.
#[unsafe(no_mangle)]
pub extern "C" fn serin_answer_keypoint_name(
    answer: Option<&SerinAnswer>,
    index: usize,
    point: usize,
    out: Option<&mut SerinString>,
) -> SerinStatus {
    guard(|| {
        give(out, || {
            let finding = finding_at(answer, index)?;
            at(finding.keypoints(), point, "keypoint")?;
            Ok(SerinString::of(finding.keypoint_names().get(point).map_or("", String::as_str).as_bytes()))
        })
    })
}

/// The box of the finding at `index`, if a detector gave it an angle. Its `bounds` are then the upright box around it.
#[unsafe(no_mangle)]
pub extern "C" fn serin_answer_turned_box(
    answer: Option<&SerinAnswer>,
    index: usize,
    out: Option<&mut SerinTurnedBox>,
) -> SerinStatus {
    guard(|| {
        give(out, || {
            let Some(turned) = finding_at(answer, index)?.turned_box() else { return Ok(SerinTurnedBox::default()) };
            Ok(SerinTurnedBox { is_present: true, center: turned.center, size: turned.size, angle: turned.angle })
        })
    })
}

/// The own pixels of the finding at `index`, if the model gives them.
#[unsafe(no_mangle)]
pub extern "C" fn serin_answer_mask(
    answer: Option<&SerinAnswer>,
    index: usize,
    out: Option<&mut SerinInstanceMask>,
) -> SerinStatus {
    guard(|| {
        give(out, || {
            let Some(mask) = finding_at(answer, index)?.mask() else {
                return Ok(SerinInstanceMask { values: ptr::null(), width: 0, height: 0, region: [0.0; 4] });
            };
            let values = mask.values().as_ptr();
            Ok(SerinInstanceMask { values, width: mask.width(), height: mask.height(), region: mask.region() })
        })
    })
}

/// In a chain, the index of the object that the finding at `index` says something of. For any other finding, -1.
#[unsafe(no_mangle)]
pub extern "C" fn serin_answer_parent(
    answer: Option<&SerinAnswer>,
    index: usize,
    out: Option<&mut i64>,
) -> SerinStatus {
    guard(|| give(out, || Ok(finding_at(answer, index)?.parent().map_or(-1, |parent| parent as i64))))
}
