//! How a detector's row of numbers stands for a box and its points.

use std::ops::RangeInclusive;

use serde_json::Value;

use super::anchors::Anchor;
use crate::error::{Result, ensure};
use crate::pipeline::description::{Fields, to_numbers};

/// The columns that a key may name.
pub(super) const COLUMNS: RangeInclusive<usize> = 0..=1 << 20;
/// The numbers in a box.
pub(super) const BOX_COLUMNS: usize = 4;
/// Bounds both the number of a box's points and the columns of each.
pub(super) const MOST_POINTS: usize = 1024;

/// Left, top, right and bottom, as fractions of the model's input.
pub(super) type Edges = [f32; 4];

/// What a box's two numbers along an axis are.
#[derive(Clone, Copy)]
enum Measures {
    NearAndFar,
    NearAndSize,
    CenterAndSize,
}

/// The names in `box_order` for each way to measure: the two along x, then the two along y.
const NAMES: [(Measures, [[&str; 2]; 2]); 3] = [
    (Measures::NearAndFar, [["left", "right"], ["top", "bottom"]]),
    (Measures::NearAndSize, [["left", "width"], ["top", "height"]]),
    (Measures::CenterAndSize, [["center_x", "width"], ["center_y", "height"]]),
];

#[derive(Clone, Copy)]
struct BoxOrder {
    measures: Measures,
    /// For x and for y, the columns of the two measures.
    columns: [[usize; 2]; 2],
}

impl BoxOrder {
    const TOP_LEFT_BOTTOM_RIGHT: Self = Self { measures: Measures::NearAndFar, columns: [[1, 3], [0, 2]] };

    fn read(value: &Value) -> Option<Self> {
        let given = value.as_array().filter(|names| names.len() == BOX_COLUMNS)?;
        let column = |name: &str| given.iter().position(|other| other == name);
        let pair = |[first, second]: [&str; 2]| Some([column(first)?, column(second)?]);
        NAMES.into_iter().find_map(|(measures, [x, y])| Some(Self { measures, columns: [pair(x)?, pair(y)?] }))
    }

    fn starts_with_y(self) -> bool {
        let [_, y] = self.columns;
        y.contains(&0)
    }
}

pub(super) struct BoxCoding {
    order: BoxOrder,
    box_column: usize,
    pub angle_column: Option<usize>,
    in_pixels: bool,
    /// The divisors of x and y.
    position_scale: [f32; 2],
    /// The divisors of the width and the height.
    size_scale: [f32; 2],
    exponential_size: bool,
    pub keypoints: usize,
    pub keypoint_column: usize,
    keypoint_step: usize,
    /// Whether the third number of a point is its score.
    scores_keypoints: bool,
}

/// One box as the model gave it, with what its numbers are relative to.
#[derive(Clone, Copy)]
pub(super) struct CodedBox<'a> {
    pub row: &'a [f32],
    pub anchor: Anchor,
    /// The width and the height of the model's input.
    pub input_size: [usize; 2],
}

impl BoxCoding {
    pub fn read(fields: Fields<'_>) -> Result<Self> {
        let orders = "in any order left, top, right and bottom; or left, top, width and height; \
                      or center_x, center_y, width and height";
        let divisors = |value: &Value| to_numbers(value).filter(|scale| !scale.contains(&0.0));
        let [x, y, width, height] =
            fields.read("box_scale", "four numbers other than zero", divisors)?.unwrap_or([1.0; 4]);
        let scores_keypoints = fields.flag("keypoint_scores")?.unwrap_or(false);
        let numbers_in_point = 2 + usize::from(scores_keypoints);
        let keypoint_step = fields.count("keypoint_step", 2..=MOST_POINTS)?.unwrap_or(numbers_in_point);
        ensure!(keypoint_step >= numbers_in_point, InvalidArgument, "points with scores have a 'keypoint_step' from 3");
        Ok(Self {
            box_column: fields.count("box_column", COLUMNS)?.unwrap_or(0),
            angle_column: fields.count("angle_column", COLUMNS)?,
            order: fields.read("box_order", orders, BoxOrder::read)?.unwrap_or(BoxOrder::TOP_LEFT_BOTTOM_RIGHT),
            in_pixels: fields.choice("box_units", &[("ratio", false), ("pixels", true)])?,
            position_scale: [x, y],
            size_scale: [width, height],
            exponential_size: fields.flag("exponential_size")?.unwrap_or(false),
            keypoints: fields.count("keypoints", 0..=MOST_POINTS)?.unwrap_or(0),
            keypoint_column: fields.count("keypoint_column", COLUMNS)?.unwrap_or(BOX_COLUMNS),
            keypoint_step,
            scores_keypoints,
        })
    }

    /// How long a row must be.
    pub fn columns(&self) -> usize {
        let end_of_points = (self.keypoints > 0).then(|| self.keypoint_column + self.keypoints * self.keypoint_step);
        let end_of_angle = self.angle_column.map(|column| column + 1);
        self.end_of_box().max(end_of_points.max(end_of_angle).unwrap_or(0))
    }

    pub fn end_of_box(&self) -> usize {
        self.box_column + BOX_COLUMNS
    }

    /// The box's clockwise turn in radians, if boxes have one.
    pub fn angle(&self, coded: CodedBox<'_>) -> Option<f32> {
        self.angle_column.map(|column| coded.row[column])
    }

    pub fn point_score(&self, coded: CodedBox<'_>, index: usize) -> Option<f32> {
        self.scores_keypoints.then(|| coded.row[self.keypoint_column + index * self.keypoint_step + 2])
    }

    /// Gives nothing for a box that is not a number, or whose size is negative.
    pub fn edges(&self, coded: CodedBox<'_>) -> Option<Edges> {
        let [left, right] = self.extent(coded, 0)?;
        let [top, bottom] = self.extent(coded, 1)?;
        Some([left, top, right, bottom])
    }

    /// The x and the y of a point, as fractions of the model's input. Its row has y first if the box has.
    pub fn point(&self, coded: CodedBox<'_>, index: usize) -> [f32; 2] {
        let numbers = &coded.row[self.keypoint_column + index * self.keypoint_step..];
        let column = |axis: usize| if self.order.starts_with_y() { 1 - axis } else { axis };
        [0, 1].map(|axis| self.position(coded, axis, numbers[column(axis)]))
    }

    fn extent(&self, coded: CodedBox<'_>, axis: usize) -> Option<[f32; 2]> {
        let [first, second] = self.order.columns[axis].map(|column| coded.row[self.box_column + column]);
        let first = self.position(coded, axis, first);
        let [near, far] = match self.order.measures {
            Measures::NearAndFar => {
                let second = self.position(coded, axis, second);
                if second < first { [second, first] } else { [first, second] }
            }
            Measures::NearAndSize => [first, first + self.size(coded, axis, second)],
            Measures::CenterAndSize => {
                let size = self.size(coded, axis, second);
                let near = first - size / 2.0;
                [near, near + size]
            }
        };
        (near <= far).then_some([near, far])
    }

    fn unit(&self, coded: CodedBox<'_>, axis: usize) -> f32 {
        if self.in_pixels { coded.input_size[axis] as f32 } else { 1.0 }
    }

    fn position(&self, coded: CodedBox<'_>, axis: usize, number: f32) -> f32 {
        let divisor = self.position_scale[axis] * self.unit(coded, axis);
        coded.anchor.center[axis] + coded.anchor.size[axis] * number / divisor
    }

    fn size(&self, coded: CodedBox<'_>, axis: usize, number: f32) -> f32 {
        let size = number / (self.size_scale[axis] * self.unit(coded, axis));
        coded.anchor.size[axis] * if self.exponential_size { libm::expf(size) } else { size }
    }
}
