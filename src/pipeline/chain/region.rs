//! Which part of the picture a model sees of an object.

use serde_json::Value;

use crate::error::{Result, ensure, err};
use crate::pipeline::description::{Fields, Object, to_indices, to_number, to_numbers};
use crate::pipeline::turned_box::{Turn, edges_around};
use crate::pipeline::{Finding, TurnedBox};

const KEYS: &[&str] = &["around", "turn", "angle", "shift", "square", "scale"];

/// In pixels. A box with no area still stands for the pixel that it lies on.
const SHORTEST_SIDE: f32 = 1.0;

/// What the region is laid around.
enum Around {
    /// The object's box, whose centre and size stay as it is turned.
    Box,
    /// These keypoints, as tightly as the turn allows.
    Points(Vec<usize>),
    /// The circle about the start of the turn's line that passes through its end.
    Circle,
}

pub(super) struct RegionRule {
    around: Around,
    /// The start and the end of a line, each the mean of some keypoints.
    turn: Option<[Vec<usize>; 2]>,
    /// Where that line points in the model's input: in radians, anticlockwise from the right.
    angle: f32,
    /// In widths and heights of the region, along its own axes.
    shift: [f32; 2],
    is_square: bool,
    scale: [f32; 2],
}

impl RegionRule {
    pub fn read(object: &Object) -> Result<Self> {
        let fields = Fields::new(object, &[KEYS])?;
        let points = |value: &Value| {
            let one = || Some(vec![usize::try_from(value.as_u64()?).ok()?]);
            to_indices(value).filter(|points| !points.is_empty()).or_else(one)
        };
        let around = |value: &Value| match value.as_str() {
            Some("box") => Some(Around::Box),
            Some("circle") => Some(Around::Circle),
            _ => points(value).map(Around::Points),
        };
        let line = |value: &Value| match &value.as_array()?[..] {
            [start, end] => Some([points(start)?, points(end)?]),
            _ => None,
        };
        let factors = |value: &Value| {
            let factors = to_number(value).map(|factor| [factor; 2]).or(to_numbers(value));
            factors.filter(|factors| factors.iter().all(|&factor| factor > 0.0))
        };
        let rule = Self {
            around: fields.read("around", "box, circle or a list of keypoints", around)?.unwrap_or(Around::Box),
            turn: fields.read("turn", "two keypoints, or two lists of them", line)?,
            angle: fields.number("angle")?.unwrap_or(0.0).to_radians(),
            shift: fields.read("shift", "two numbers", to_numbers)?.unwrap_or_default(),
            is_square: fields.flag("square")?.unwrap_or(false),
            scale: fields.read("scale", "one positive number or two", factors)?.unwrap_or([1.0; 2]),
        };
        let lacks_line = rule.turn.is_none() && (matches!(rule.around, Around::Circle) || rule.angle != 0.0);
        ensure!(!lacks_line, InvalidArgument, "a circle or an 'angle' needs the two keypoints of a 'turn'");
        Ok(rule)
    }

    /// Whether the region may be at an angle even for an upright box.
    pub fn turns(&self) -> bool {
        self.turn.is_some()
    }

    /// Gives nothing if the object's numbers make no rectangle.
    pub fn place(&self, object: &Finding) -> Result<Option<TurnedBox>> {
        let Some(edges) = object.whole_bounds.or(object.bounds) else { return Ok(None) };
        let own_box = object.turned_box.unwrap_or(TurnedBox::upright(edges));
        let points = object.details.as_ref().map_or(&[][..], |details| &details.points);
        let line = match &self.turn {
            Some([start, end]) => Some([mean(points, start)?, mean(points, end)?]),
            None => None,
        };
        let angle =
            line.map_or(own_box.angle, |[start, end]| self.angle + libm::atan2f(end[1] - start[1], end[0] - start[0]));
        let turn = Turn::by(angle);

        let TurnedBox { center, size, .. } = match (&self.around, line) {
            (Around::Points(chosen), _) => {
                check_points(points, chosen)?;
                let tight =
                    TurnedBox::upright(edges_around(chosen.iter().map(|&at| turn.reversed().apply(points[at]))));
                TurnedBox { center: turn.apply(tight.center), ..tight }
            }
            (Around::Circle, Some([center, rim])) => {
                let radius = libm::hypotf(rim[0] - center[0], rim[1] - center[1]);
                TurnedBox { center, size: [2.0 * radius; 2], angle }
            }
            _ => own_box,
        };
        let shift = turn.apply([self.shift[0] * size[0], self.shift[1] * size[1]]);
        let center = [center[0] + shift[0], center[1] + shift[1]];
        let size = if self.is_square { [size[0].max(size[1]); 2] } else { size };
        let size = [size[0] * self.scale[0], size[1] * self.scale[1]];
        let is_finite = [center, size, [angle; 2]].as_flattened().iter().all(|number| number.is_finite());
        Ok(is_finite.then(|| TurnedBox { center, size: size.map(|side| side.max(SHORTEST_SIDE)), angle }))
    }
}

pub(super) fn check_points<T>(points: &[T], chosen: &[usize]) -> Result<()> {
    match chosen.iter().find(|&&point| point >= points.len()) {
        Some(point) => Err(err!(IndexOutOfRange, "there is no keypoint {point}: the object has {}", points.len())),
        None => Ok(()),
    }
}

fn mean(points: &[[f32; 2]], chosen: &[usize]) -> Result<[f32; 2]> {
    check_points(points, chosen)?;
    Ok([0, 1].map(|axis| chosen.iter().map(|&point| points[point][axis]).sum::<f32>() / chosen.len() as f32))
}
