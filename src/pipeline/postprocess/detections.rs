//! A detector's boxes, decoded against anchors, thinned by non-maximum suppression, and placed on the source picture.

use std::ops::Range;

use serde_json::Value;

use super::anchors::{Anchor, Anchors};
use super::boxes::{BOX_COLUMNS, BoxCoding, COLUMNS, CodedBox, Edges};
use super::scores::{Cutoff, Judge, PROBABILITY_SLACK, Scored, Scoring};
use super::suppression::{Candidate, Suppression, blended};
use super::{Call, Outputs, Postprocessor, Scratch, Setup};
use crate::error::{Result, bail, ensure};
use crate::pipeline::Finding;
use crate::pipeline::labels::ClassCount;
use crate::pipeline::ports::TensorKey;
use crate::pipeline::roles::{DetectedPart, Role};
use crate::tensor::{Shape, make_room, try_push};

pub(super) const KEYS: &[&str] = &[
    "boxes",
    "scores",
    "classes",
    "count",
    "transposed",
    "score_column",
    "objectness_column",
    "class_column",
    "box_order",
    "box_units",
    "box_scale",
    "exponential_size",
    "anchors",
    "keypoints",
    "keypoint_column",
    "keypoint_step",
];

const DEFAULT_CUTOFF: Cutoff = Cutoff { top_k: 100, threshold: 0.5 };
/// An edge that lies more input widths than this from the origin is no fraction of the input.
const FARTHEST_EDGE: f32 = 4.0;

/// Where a box's class comes from.
enum ClassSource {
    /// The position of the best of its scores.
    BestScore,
    /// A tensor with a number for each box.
    Tensor(TensorKey),
    /// A column beside its one score.
    Column(usize),
}

struct Detections {
    boxes: TensorKey,
    scores: TensorKey,
    class_source: ClassSource,
    /// What the graph says of the classes, if the model picks them itself.
    picked_classes: ClassCount,
    count: Option<TensorKey>,
    /// Whether the boxes run along the last axis.
    transposed: bool,
    score_column: usize,
    objectness_column: Option<usize>,
    coding: BoxCoding,
    /// Whether neither the pipeline nor the graph says what the boxes are measured in.
    assumes_units: bool,
    anchors: Vec<Anchors>,
    scoring: Scoring,
    suppression: Suppression,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Postprocessor>> {
    let fields = setup.fields;
    let boxes = setup.key("boxes")?.map_or_else(|| setup.tensor(), Ok)?;
    let scores = setup.key("scores")?;
    let objectness_column = fields.count("objectness_column", COLUMNS)?;
    let after_box = objectness_column.map_or(BOX_COLUMNS, |column| column + 1);
    let usual_score_column = if scores.is_some() { 0 } else { after_box };
    let class_source = match (setup.key("classes")?, fields.count("class_column", COLUMNS)?) {
        (None, None) => ClassSource::BestScore,
        (Some(tensor), None) => ClassSource::Tensor(tensor),
        (None, Some(column)) => ClassSource::Column(column),
        (Some(_), Some(_)) => bail!(InvalidArgument, "give 'classes' or 'class_column', not both"),
    };
    let model_picks_classes = !matches!(class_source, ClassSource::BestScore);
    let anchors = fields.read("anchors", "a list", Value::as_array)?.into_iter().flatten().map(Anchors::read);
    let states_units = ["box_units", "box_scale", "anchors"].iter().any(|key| fields.get(key).is_some());
    let detections = Detections {
        scores: scores.unwrap_or(boxes.clone()),
        picked_classes: count_picked_classes(setup, &class_source),
        count: setup.key("count")?,
        transposed: fields.flag("transposed")?.unwrap_or(false),
        score_column: fields.count("score_column", COLUMNS)?.unwrap_or(usual_score_column),
        coding: BoxCoding::read(fields)?,
        assumes_units: !states_units && !matches!(setup.role(&boxes), Role::Detected { .. }),
        anchors: anchors.collect::<Result<_>>()?,
        scoring: Scoring::new(setup, DEFAULT_CUTOFF)?,
        suppression: Suppression::read(fields, model_picks_classes)?,
        boxes,
        class_source,
        objectness_column,
    };
    detections.check_roles(setup)?;
    if model_picks_classes {
        detections.scoring.judge(detections.picked_classes)?;
    } else if let Some(row_len) = detections.declared_score_row_len(setup) {
        detections.judge(row_len)?;
    }
    Ok(Box::new(detections))
}

fn count_picked_classes(setup: &Setup<'_>, source: &ClassSource) -> ClassCount {
    let ClassSource::Tensor(tensor) = source else { return ClassCount::Unknown };
    match setup.role(tensor) {
        Role::Detected { classes, .. } => ClassCount::Objects(classes),
        Role::ClassNumbers { classes: Some(classes) } => ClassCount::Scored(classes),
        _ => ClassCount::Unknown,
    }
}

/// The lengths of the rows that have been read into the scratch.
#[derive(Clone, Copy)]
struct Rows {
    box_len: usize,
    score_len: usize,
    /// How many of the rows hold objects.
    valid: usize,
}

impl Detections {
    /// Refuses to read one part of a detector's result as another.
    fn check_roles(&self, setup: &Setup<'_>) -> Result<()> {
        let classes = if let ClassSource::Tensor(tensor) = &self.class_source { Some(tensor) } else { None };
        let tensors = [Some(&self.boxes), classes, Some(&self.scores), self.count.as_ref()];
        for (wanted, tensor) in DetectedPart::ALL.into_iter().zip(tensors) {
            if let Some(port) = tensor.and_then(|tensor| setup.port(tensor))
                && let Role::Detected { part, .. } = port.role
            {
                let name = port.name.escape_debug();
                ensure!(part == wanted, TypeMismatch, "'{name}' holds the {}, not the '{}'", part.key(), wanted.key());
            }
        }
        let lacks_classes = classes.is_none() && matches!(setup.role(&self.scores), Role::Detected { .. });
        ensure!(
            !lacks_classes,
            InvalidArgument,
            "the model picks each box's class, so 'classes' must name that output"
        );
        Ok(())
    }

    fn declared_score_row_len(&self, setup: &Setup<'_>) -> Option<usize> {
        let &[_, rows, columns] = setup.port(&self.scores)?.spec.shape.as_deref()? else { return None };
        usize::try_from(if self.transposed { rows } else { columns }).ok()
    }

    /// Where a row of this length has its scores: up to its end, or to keypoints that follow them.
    fn score_columns(&self, row_len: usize) -> Range<usize> {
        let BoxCoding { keypoints, keypoint_column, .. } = self.coding;
        let points_follow = keypoints > 0 && self.score_column > 0 && keypoint_column > self.score_column;
        let end = match self.class_source {
            ClassSource::BestScore if points_follow => keypoint_column,
            ClassSource::BestScore => row_len,
            ClassSource::Tensor(_) | ClassSource::Column(_) => self.score_column + 1,
        };
        self.score_column..end.min(row_len)
    }

    fn judge(&self, score_row_len: usize) -> Result<Judge<'_>> {
        if !matches!(self.class_source, ClassSource::BestScore) {
            return self.scoring.judge(self.picked_classes);
        }
        let classes = self.score_columns(score_row_len).len();
        self.scoring.check_row(classes)?;
        self.scoring.judge(ClassCount::Scored(classes))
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

    /// Fills the scratch's boxes and scores, and its classes if a tensor holds them. Gives nothing if there is no box.
    fn read(&self, outputs: Outputs<'_>, scratch: &mut Scratch) -> Result<Option<Rows>> {
        let Scratch { boxes, scores, classes, spare, .. } = scratch;
        let box_len = self.read_rows(outputs, &self.boxes, boxes, spare)?;
        let needed = self.coding.columns();
        ensure!(box_len >= needed, ShapeMismatch, "wants {needed} numbers for each box, got {box_len}");
        self.read_rows(outputs, &self.scores, scores, spare)?;
        let total = boxes.len() / box_len;
        if total == 0 {
            return Ok(None);
        }
        let score_len = scores.len() / total;
        let is_whole = score_len > 0 && scores.len() == total * score_len;
        ensure!(is_whole, ShapeMismatch, "there are {total} boxes, but {} scores", scores.len());

        let mut last_column = self.score_column.max(self.objectness_column.unwrap_or(0));
        match &self.class_source {
            ClassSource::BestScore => {}
            ClassSource::Column(column) => last_column = last_column.max(*column),
            ClassSource::Tensor(key) => {
                outputs.read(key, classes)?;
                ensure!(
                    classes.len() == total,
                    ShapeMismatch,
                    "there are {total} boxes, but {} classes",
                    classes.len()
                );
                if outputs.get(key)?.1.quantization().is_some() {
                    classes.iter_mut().for_each(|class| *class = class.round());
                }
            }
        }
        ensure!(last_column < score_len, ShapeMismatch, "the scores have only {score_len} columns");

        let mut valid = total;
        if let Some(key) = &self.count {
            let shape = outputs.read(key, spare)?;
            let [count] = spare[..] else { bail!(ShapeMismatch, "wants one 'count', got {}", Shape::from(shape)) };
            valid = total.min(count.round() as usize);
        }
        Ok(Some(Rows { box_len, score_len, valid }))
    }

    /// Refuses numbers that nothing vouches for and that cannot be probabilities.
    fn check_scores(&self, scores: &[f32], rows: Rows) -> Result<()> {
        if self.scoring.is_vouched_for || matches!(self.picked_classes, ClassCount::Objects(_)) {
            return Ok(());
        }
        let columns = self.score_columns(rows.score_len);
        let scores = || scores.chunks_exact(rows.score_len).take(rows.valid).map(|row| &row[columns.clone()]);
        let highest = scores().flatten().fold(0.0, |highest, &score| if score > highest { score } else { highest });
        ensure!(
            highest <= 1.0 + PROBABILITY_SLACK,
            InvalidValue,
            "{highest} is no score from 0 to 1: if a column holds the class, set 'class_column'; if the boxes are \
             columns, 'transposed'; if the scores are logits, 'activation'"
        );
        // A score and then a class of 0 or 1 pass for the scores of two classes.
        if columns.len() == 2 && columns.start == BOX_COLUMNS {
            let is_whole = |column: usize| scores().all(|row| row[column].fract() == 0.0);
            let ends_in_class = is_whole(1) && !is_whole(0) && scores().any(|row| row[1] == 1.0);
            ensure!(
                !ends_in_class,
                InvalidValue,
                "column {} holds only whole numbers: if it is the class, set 'class_column'; if it is a score, set \
                 'activation' to \"none\"",
                columns.end - 1
            );
        }
        Ok(())
    }

    /// The class of one box, unless it has none. `picked` is the number that the model gave for it.
    fn classify(&self, judge: Judge<'_>, row: &mut [f32], picked: Option<f32>) -> Result<Option<Scored>> {
        let objectness = self.objectness_column.map_or(1.0, |column| self.scoring.activate(row[column]));
        let columns = self.score_columns(row.len());
        let scores = &mut row[columns];
        let class = match picked {
            None => judge.best(scores),
            Some(number) if number >= 0.0 => {
                ensure!(number.fract() == 0.0, InvalidValue, "{number} is no class: are the classes the scores?");
                // A class is 32 bits at most, which keeps the sums on it from overflowing.
                let index = number as i32 as usize;
                self.scoring.score(index, scores);
                Some(Scored { index, score: scores[0] })
            }
            Some(_) => None,
        };
        Ok(class.map(|class| Scored { score: class.score * objectness, ..class }).filter(|&class| judge.admits(class)))
    }

    fn check_units(&self, edges: Edges) -> Result<()> {
        ensure!(
            !self.assumes_units || edges.iter().all(|edge| edge.abs() <= FARTHEST_EDGE),
            InvalidValue,
            "the box {edges:?} is not in fractions of the picture: set 'box_units', or 'anchors'"
        );
        Ok(())
    }
}

impl Postprocessor for Detections {
    fn run(&self, Call { outputs, scene, scratch, answer }: Call<'_>) -> Result<()> {
        let Some(rows) = self.read(outputs, scratch)? else { return Ok(()) };
        let Scratch { boxes, scores, classes, anchors, candidates, members, .. } = scratch;
        self.check_scores(scores, rows)?;
        let judge = self.judge(rows.score_len)?;
        let geometry = scene.geometry;
        if !self.anchors.is_empty() {
            Anchors::lay_out(&self.anchors, geometry.input_size, boxes.len() / rows.box_len, anchors)?;
        }
        let coded = |row: usize| CodedBox {
            row: &boxes[row * rows.box_len..],
            anchor: if self.anchors.is_empty() { Anchor::NEUTRAL } else { anchors[row] },
            input_size: geometry.input_size,
        };

        candidates.clear();
        for (row, numbers) in scores.chunks_exact_mut(rows.score_len).enumerate().take(rows.valid) {
            let picked = match self.class_source {
                ClassSource::BestScore => None,
                ClassSource::Tensor(_) => Some(classes[row]),
                ClassSource::Column(column) if outputs.get(&self.scores)?.1.quantization().is_some() => {
                    Some(numbers[column].round())
                }
                ClassSource::Column(column) => Some(numbers[column]),
            };
            if let Some(class) = self.classify(judge, numbers, picked)?
                && let Some(edges) = self.coding.edges(coded(row))
            {
                try_push(candidates, Candidate { row, class, edges })?;
            }
        }
        // The best last. Of equal scores, the earlier row is the better.
        candidates.sort_unstable_by(|a, b| a.class.score.total_cmp(&b.class.score).then(b.row.cmp(&a.row)));

        for _ in 0..self.scoring.cutoff.top_k {
            self.suppression.take_object(candidates, members)?;
            let Some(best) = members.first() else { break };
            self.check_units(best.edges)?;
            let point = |index| blended(members, |member| self.coding.point(coded(member.row), index));
            let finding = Finding {
                bounds: Some(geometry.box_to_source(blended(members, |member| member.edges))),
                keypoints: (0..self.coding.keypoints).map(|index| geometry.point_to_source(point(index))).collect(),
                ..judge.finding(best.class)?
            };
            try_push(&mut answer.findings, finding)?;
        }
        Ok(())
    }
}
