//! A detector's boxes, decoded against anchors, thinned by non-maximum suppression, and placed on the source picture.

use serde_json::Value;

use super::anchors::Anchors;
use super::scores::{Scoring, rank};
use super::{Call, Outputs, Postprocessor, Scratch, Setup};
use crate::error::{Result, bail, ensure};
use crate::pipeline::Finding;
use crate::pipeline::decode::Geometry;
use crate::pipeline::description::{Fields, to_numbers};
use crate::pipeline::ports::TensorKey;
use crate::tensor::{Shape, make_room, try_push};

pub(super) const KEYS: &[&str] = &[
    "boxes",
    "scores",
    "classes",
    "count",
    "transposed",
    "score_column",
    "objectness_column",
    "box_order",
    "box_units",
    "box_scale",
    "exponential_size",
    "anchors",
    "keypoints",
    "keypoint_column",
    "keypoint_step",
    "iou_threshold",
    "suppress_across_classes",
];

const COLUMNS: std::ops::RangeInclusive<usize> = 0..=1 << 20;

/// The names in `box_order`. Even positions are along x; the pairs are the near edge, the far one, the centre, the size.
const PARTS: [&str; 8] = ["left", "top", "right", "bottom", "center_x", "center_y", "width", "height"];

/// A box that has passed the threshold. Its edges are fractions of the model's input.
pub(super) struct Candidate {
    row: usize,
    class: usize,
    edges: [f32; 4],
}

struct Detections {
    boxes: TensorKey,
    scores: TensorKey,
    /// Present if the model picks each box's class itself.
    classes: Option<TensorKey>,
    count: Option<TensorKey>,
    /// Whether the boxes run along the last axis.
    transposed: bool,
    score_column: usize,
    objectness_column: Option<usize>,
    coding: BoxCoding,
    anchors: Vec<Anchors>,
    scoring: Scoring,
    iou_threshold: Option<f32>,
    across_classes: bool,
}

/// How a row of numbers stands for a box and its points.
struct BoxCoding {
    /// For each of the first four columns, its position in [`PARTS`].
    order: [usize; 4],
    in_pixels: bool,
    /// The divisors of x, y, width and height.
    scale: [f32; 4],
    exponential_size: bool,
    keypoints: usize,
    keypoint_column: usize,
    keypoint_step: usize,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Postprocessor>> {
    let (fields, classes) = (setup.fields, setup.key("classes")?);
    let boxes = setup.key("boxes")?.map_or_else(|| setup.tensor(), Ok)?;
    let (scores, objectness_column) = (setup.key("scores")?, fields.count("objectness_column", COLUMNS)?);
    let after_box = if scores.is_some() { 0 } else { objectness_column.map_or(4, |column| column + 1) };
    let anchors = fields.read("anchors", "a list", Value::as_array)?.into_iter().flatten().map(Anchors::read);
    let detections = Detections {
        scores: scores.unwrap_or(boxes.clone()),
        count: setup.key("count")?,
        transposed: fields.flag("transposed")?.unwrap_or(false),
        score_column: fields.count("score_column", COLUMNS)?.unwrap_or(after_box),
        coding: BoxCoding::read(fields)?,
        anchors: anchors.collect::<Result<_>>()?,
        scoring: Scoring::new(setup, 100, 0.5)?,
        iou_threshold: fields.number("iou_threshold")?.or(classes.is_none().then_some(0.5)),
        across_classes: fields.flag("suppress_across_classes")?.unwrap_or(false),
        boxes,
        classes,
        objectness_column,
    };
    if let (None, Some([_, rows, columns])) =
        (&detections.classes, setup.port(&detections.scores).and_then(|port| port.spec.shape.as_deref()))
        && let Ok(columns) = usize::try_from(if detections.transposed { *rows } else { *columns })
    {
        detections.scoring.check_classes(detections.score_columns(columns).len())?;
    }
    Ok(Box::new(detections))
}

impl BoxCoding {
    fn read(fields: Fields<'_>) -> Result<Self> {
        let order = |value: &Value| {
            let parts = value.as_array()?.iter().map(|name| PARTS.iter().position(|part| name == part));
            let order: [usize; 4] = parts.collect::<Option<Vec<_>>>()?.try_into().ok()?;
            let set = order.iter().fold(0, |set, part| set | 1 << part);
            matches!(set, 0b0000_1111 | 0b1100_0011 | 0b1111_0000).then_some(order)
        };
        let wanted = "in any order left, top, right and bottom; or left, top, width and height; or center_x, center_y, width and height";
        let divisors = |value: &Value| to_numbers(value).filter(|scale| !scale.contains(&0.0));
        Ok(Self {
            order: fields.read("box_order", wanted, order)?.unwrap_or([1, 0, 3, 2]),
            in_pixels: fields.choice("box_units", &[("ratio", false), ("pixels", true)])?,
            scale: fields.read("box_scale", "four numbers other than zero", divisors)?.unwrap_or([1.0; 4]),
            exponential_size: fields.flag("exponential_size")?.unwrap_or(false),
            keypoints: fields.count("keypoints", 0..=1024)?.unwrap_or(0),
            keypoint_column: fields.count("keypoint_column", COLUMNS)?.unwrap_or(4),
            keypoint_step: fields.count("keypoint_step", 2..=1024)?.unwrap_or(2),
        })
    }

    fn columns(&self) -> usize {
        if self.keypoints == 0 { 4 } else { (self.keypoint_column + self.keypoints * self.keypoint_step).max(4) }
    }

    fn unit(&self, axis: usize, geometry: Geometry) -> f32 {
        if self.in_pixels { geometry.input_size[axis] as f32 } else { 1.0 }
    }

    fn position(&self, axis: usize, number: f32, anchor: [f32; 4], geometry: Geometry) -> f32 {
        anchor[axis] + anchor[axis + 2] * number / (self.scale[axis] * self.unit(axis, geometry))
    }

    fn edges(&self, row: &[f32], anchor: [f32; 4], geometry: Geometry) -> [f32; 4] {
        let part = |part: usize| self.order.iter().position(|&other| other == part).map(|column| row[column]);
        let [[left, right], [top, bottom]] = [0, 1].map(|axis| {
            let [near, far, center] =
                [0, 2, 4].map(|first| Some(self.position(axis, part(first + axis)?, anchor, geometry)));
            let size = part(6 + axis).unwrap_or(0.0) / (self.scale[axis + 2] * self.unit(axis, geometry));
            let size = anchor[axis + 2] * if self.exponential_size { libm::expf(size) } else { size };
            let near = near.unwrap_or(center.unwrap_or(0.0) - size / 2.0);
            let far = far.unwrap_or(near + size);
            [near.min(far), near.max(far)]
        });
        [left, top, right, bottom]
    }

    /// Points have y first if the box has.
    fn points(&self, row: &[f32], anchor: [f32; 4], geometry: Geometry) -> Vec<[f32; 2]> {
        let point = |index: usize| {
            let numbers = &row[self.keypoint_column + index * self.keypoint_step..];
            [0, 1].map(|axis| {
                geometry.to_source(axis, self.position(axis, numbers[(axis + self.order[0]) % 2], anchor, geometry))
            })
        };
        (0..self.keypoints).map(point).collect()
    }
}

impl Detections {
    /// Where a row of this length has its classes' scores: up to its end, or to keypoints that follow them.
    fn score_columns(&self, len: usize) -> std::ops::Range<usize> {
        let BoxCoding { keypoints, keypoint_column, .. } = self.coding;
        let points_follow = keypoints > 0 && self.score_column > 0 && keypoint_column > self.score_column;
        self.score_column..if points_follow { keypoint_column.min(len) } else { len }
    }

    /// Reads a tensor with a row for each box, and gives the length of a row.
    fn read_rows(
        &self,
        outputs: Outputs<'_>,
        key: &TensorKey,
        rows: &mut Vec<f32>,
        spare: &mut Vec<f32>,
    ) -> Result<usize> {
        let shape = outputs.read(key, if self.transposed { spare } else { rows })?;
        match *shape {
            [.., len, count] if self.transposed && len * count == spare.len() => {
                rows.clear();
                make_room(rows, spare.len())?;
                rows.extend((0..count).flat_map(|row| spare[row..].iter().step_by(count)));
                Ok(len)
            }
            [.., len] if !self.transposed => Ok(len),
            _ => bail!(ShapeMismatch, "wants a row for each box, got {}", Shape::from(shape)),
        }
    }
}

impl Postprocessor for Detections {
    fn run(&self, Call { outputs, scene, scratch, answer }: Call<'_>) -> Result<()> {
        let Scratch { floats: [boxes, scores, spare], ranked, anchors, candidates } = scratch;
        let (geometry, needed) = (scene.geometry, self.coding.columns());
        let box_len = self.read_rows(outputs, &self.boxes, boxes, spare)?;
        ensure!(box_len >= needed, ShapeMismatch, "wants {needed} numbers for each box, got {box_len}");
        self.read_rows(outputs, &self.scores, scores, spare)?;
        let total = boxes.len() / box_len;
        if total == 0 {
            return Ok(());
        }
        let score_len = scores.len() / total;
        ensure!(
            score_len > 0 && scores.len() == total * score_len,
            ShapeMismatch,
            "there are {total} boxes, but {} scores",
            scores.len()
        );
        let columns = self.score_columns(score_len);
        let has_columns = !columns.is_empty() && self.objectness_column.is_none_or(|column| column < score_len);
        ensure!(has_columns, ShapeMismatch, "the scores have only {score_len} columns");
        if !self.anchors.is_empty() {
            Anchors::lay_out(&self.anchors, geometry.input_size, total, anchors)?;
        }
        let anchor = |row: usize| if self.anchors.is_empty() { [0.0, 0.0, 1.0, 1.0] } else { anchors[row] };
        let mut count = total;
        if let Some(key) = &self.count {
            outputs.read(key, spare)?;
            count = spare.first().map_or(total, |&count| count as usize);
        }
        match &self.classes {
            Some(key) => {
                outputs.read(key, spare)?;
                ensure!(spare.len() == total, ShapeMismatch, "there are {total} boxes, but {} classes", spare.len());
            }
            None => self.scoring.check_classes(columns.len())?,
        }

        ranked.clear();
        candidates.clear();
        for (row, numbers) in scores.chunks_exact_mut(score_len).enumerate().take(count) {
            let objectness = self.objectness_column.map_or(1.0, |column| self.scoring.activate(numbers[column]));
            let numbers = &mut numbers[columns.clone()];
            let best = match self.classes {
                // A class is 32 bits at most, which keeps the sums on it from overflowing.
                Some(_) => Some(spare[row] as i32).and_then(|class| usize::try_from(class).ok()).map(|class| {
                    self.scoring.score(class, &mut numbers[..1]);
                    (class, numbers[0])
                }),
                None => self.scoring.best(numbers),
            };
            if let Some((class, score)) = best.filter(|&(class, score)| self.scoring.admits(class, score * objectness))
            {
                try_push(ranked, (score * objectness, candidates.len()))?;
                make_room(candidates, 1)?;
                candidates.push(Candidate {
                    row,
                    class,
                    edges: self.coding.edges(&boxes[row * box_len..], anchor(row), geometry),
                });
            }
        }
        rank(ranked, usize::MAX);

        // The winners gather at the front of the ranking.
        let mut kept = 0;
        for next in 0..ranked.len() {
            let (score, Candidate { row, class, edges }) = (ranked[next].0, &candidates[ranked[next].1]);
            let suppresses = |&(_, winner): &(f32, usize)| {
                let winner: &Candidate = &candidates[winner];
                (self.across_classes || winner.class == *class)
                    && self.iou_threshold.is_some_and(|most| overlap(winner.edges, *edges) > most)
            };
            if kept == self.scoring.top_k {
                break;
            }
            if !ranked[..kept].iter().any(suppresses) {
                let keypoints = self.coding.points(&boxes[row * box_len..], anchor(*row), geometry);
                let bounds = Some(geometry.box_to_source(*edges));
                try_push(&mut answer.findings, Finding { bounds, keypoints, ..self.scoring.finding(*class, score)? })?;
                ranked[kept] = ranked[next];
                kept += 1;
            }
        }
        Ok(())
    }
}

/// The area that two boxes share, over the area that they cover.
fn overlap(a: [f32; 4], b: [f32; 4]) -> f32 {
    let area = |[left, top, right, bottom]: [f32; 4]| (right - left).max(0.0) * (bottom - top).max(0.0);
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    shared / (area(a) + area(b) - shared)
}
