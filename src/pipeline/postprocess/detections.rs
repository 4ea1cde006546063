//! A detector's boxes, decoded against anchors, thinned by non-maximum suppression, and placed on the source picture.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

use super::anchors::{Anchor, Anchors};
use super::boxes::{BOX_COLUMNS, BoxCoding, COLUMNS, CodedBox, Edges};
use super::grid::{Grid, GridLayout};
use super::instances::Logits;
use super::scores::{Cutoff, Judge, PROBABILITY_SLACK, Scored, Scoring};
use super::suppression::{Candidate, Suppression, blended};
use super::{Call, Outputs, Postprocessor, Scratch, Setup};
use crate::error::{Result, bail, ensure};
use crate::pipeline::decode::Geometry;
use crate::pipeline::finding::Details;
use crate::pipeline::labels::ClassCount;
use crate::pipeline::ports::TensorKey;
use crate::pipeline::roles::{DetectedPart, Role};
use crate::pipeline::skeleton::Skeleton;
use crate::pipeline::turned_box::edges_around;
use crate::pipeline::{Finding, TurnedBox};
use crate::tensor::{Shape, make_room, try_extend, try_push};

pub(super) const KEYS: &[&str] = &[
    "boxes",
    "scores",
    "classes",
    "count",
    "transposed",
    "score_column",
    "objectness_column",
    "class_column",
    "box_column",
    "angle_column",
    "box_order",
    "box_units",
    "box_scale",
    "exponential_size",
    "anchors",
    "keypoints",
    "keypoint_column",
    "keypoint_step",
    "keypoint_scores",
    "clip_keypoints",
    "prototypes",
    "mask_column",
    "layout",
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

/// The maps that each object's mask is mixed from.
struct Prototypes {
    tensor: TensorKey,
    layout: GridLayout,
    /// Where a box's row has its weight for the first of them.
    column: usize,
}

impl Prototypes {
    fn read(setup: &Setup<'_>) -> Result<Option<Self>> {
        match (setup.key("prototypes")?, setup.fields.count("mask_column", COLUMNS)?) {
            (Some(tensor), Some(column)) => Ok(Some(Self { tensor, layout: GridLayout::read(setup.fields)?, column })),
            (None, _) => Ok(None),
            (Some(_), None) => bail!(InvalidArgument, "'prototypes' needs a 'mask_column', where their weights start"),
        }
    }

    /// Fills `numbers`, for boxes with rows of this length.
    fn load(&self, outputs: Outputs<'_>, geometry: Geometry, box_len: usize, numbers: &mut Vec<f32>) -> Result<Grid> {
        let grid = self.layout.grid(outputs.read(&self.tensor, numbers)?, geometry.input_size)?;
        let weights = box_len.saturating_sub(self.column);
        let count = grid.channels;
        ensure!(weights >= count, ShapeMismatch, "there are {count} prototypes, but a box has {weights} weights");
        Ok(grid)
    }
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
    skeleton: Option<Arc<Skeleton>>,
    clips_keypoints: bool,
    prototypes: Option<Prototypes>,
    /// Where a row that starts with its box has something else after its scores.
    column_after_scores: Option<usize>,
    scoring: Scoring,
    suppression: Suppression,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Postprocessor>> {
    let fields = setup.fields;
    let boxes = setup.key("boxes")?.map_or_else(|| setup.tensor(), Ok)?;
    let scores = setup.key("scores")?;
    let objectness_column = fields.count("objectness_column", COLUMNS)?;
    let coding = BoxCoding::read(fields)?;
    let after_box = objectness_column.map_or(coding.end_of_box(), |column| column + 1);
    let usual_score_column = if scores.is_some() { 0 } else { after_box };
    let score_column = fields.count("score_column", COLUMNS)?.unwrap_or(usual_score_column);
    let keypoint_column = (coding.keypoints > 0).then_some(coding.keypoint_column);
    let other_columns = [keypoint_column, coding.angle_column, fields.count("mask_column", COLUMNS)?];
    let follows_scores = |column: &usize| score_column > 0 && *column > score_column;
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
        column_after_scores: other_columns.into_iter().flatten().filter(follows_scores).min(),
        skeleton: Skeleton::read(fields, setup.context.files, coding.keypoints)?,
        clips_keypoints: fields.flag("clip_keypoints")?.unwrap_or(false),
        prototypes: Prototypes::read(setup)?,
        assumes_units: !states_units && !matches!(setup.role(&boxes), Role::Detected { .. }),
        anchors: anchors.collect::<Result<_>>()?,
        scoring: Scoring::new(setup, DEFAULT_CUTOFF)?,
        suppression: Suppression::read(fields, model_picks_classes)?,
        boxes,
        class_source,
        score_column,
        objectness_column,
        coding,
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

    /// Where a row of this length has its scores: up to its end, or to what follows them.
    fn score_columns(&self, row_len: usize) -> Range<usize> {
        let end = match self.class_source {
            ClassSource::BestScore => self.column_after_scores.unwrap_or(row_len),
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
        if self.scores == self.boxes {
            scores.clear();
            try_extend(scores, boxes.iter().copied())?;
        } else {
            self.read_rows(outputs, &self.scores, scores, spare)?;
        }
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

    fn candidate(&self, row: usize, class: Scored, coded: CodedBox<'_>) -> Option<Candidate> {
        let edges @ [left, top, right, bottom] = self.coding.edges(coded)?;
        let [width, height] = coded.input_size.map(|side| side as f32);
        let in_pixels = TurnedBox::upright([left * width, top * height, right * width, bottom * height]);
        let turned = self.coding.angle(coded).map(|angle| TurnedBox { angle, ..in_pixels });
        Some(Candidate { row, class, edges, turned, is_beaten: false })
    }

    /// Gives an object the points of its `members`, whose first is the best.
    fn add_points<'a>(
        &self,
        members: &[Candidate],
        coded: &dyn Fn(usize) -> CodedBox<'a>,
        geometry: Geometry,
        details: &mut Details,
    ) {
        for index in 0..self.coding.keypoints {
            let point =
                geometry.point_to_source(blended(members, |member| self.coding.point(coded(member.row), index)));
            details.points.push(if self.clips_keypoints { geometry.hold_point(point) } else { point });
            details.scores.extend(self.coding.point_score(coded(members[0].row), index));
        }
        details.skeleton = self.skeleton.clone();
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
        let Scratch { boxes, scores, classes, prototypes, spare, anchors, candidates, members, .. } = scratch;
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
                && let Some(candidate) = self.candidate(row, class, coded(row))
            {
                try_push(candidates, candidate)?;
            }
        }
        // The best last. Of equal scores, the earlier row is the better.
        candidates.sort_unstable_by(|a, b| a.class.score.total_cmp(&b.class.score).then(b.row.cmp(&a.row)));

        let masks = match self.prototypes.as_ref().filter(|_| !candidates.is_empty()) {
            Some(source) => Some((source.load(outputs, geometry, rows.box_len, prototypes)?, source.column)),
            None => None,
        };
        for _ in 0..self.scoring.cutoff.top_k {
            self.suppression.take_object(candidates, members)?;
            let Some(best) = members.first() else { break };
            self.check_units(best.edges)?;
            let edges = blended(members, |member| member.edges);
            let has_details = self.coding.keypoints > 0 || masks.is_some();
            let mut details = has_details.then(|| answer.new_details());
            let mut has_pixels = true;
            if let Some(details) = &mut details {
                self.add_points(members, &coded, geometry, details);
                if let Some((grid, column)) = masks {
                    let logits = Logits::mix(grid, prototypes, &coded(best.row).row[column..], edges, spare)?;
                    has_pixels = logits.cut(edges, geometry, &mut details.mask)?;
                }
            }
            if let Some(details) = details.take_if(|_| !has_pixels) {
                answer.give_back(details);
                continue;
            }
            let turned_box = best.turned.map(|turned| geometry.turned_box_to_source(edges, turned.angle));
            let whole_bounds =
                turned_box.map_or_else(|| geometry.whole_box_to_source(edges), |turned| edges_around(turned.corners()));
            let finding = Finding {
                bounds: Some(geometry.hold_box(whole_bounds)),
                whole_bounds: Some(whole_bounds),
                turned_box,
                details,
                ..judge.finding(best.class)?
            };
            try_push(&mut answer.findings, finding)?;
        }
        Ok(())
    }
}
