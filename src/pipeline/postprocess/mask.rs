//! A segmenter's class for each pixel.

use std::ops::Range;
use std::sync::Arc;

use super::grid::{Grid, GridLayout, places};
use super::scores::{Activation, Scored, rank, read_top_k};
use super::{Call, Postprocessor, Setup, add_floats};
use crate::error::{Result, bail, ensure};
use crate::pipeline::decode::Geometry;
use crate::pipeline::labels::{ClassCount, Labels};
use crate::pipeline::ports::TensorKey;
use crate::pipeline::roles::Role;
use crate::pipeline::{Answer, Finding};
use crate::tensor::{DType, TensorType, try_resize};

pub(super) const KEYS: &[&str] = &["labels", "activation", "threshold", "top_k", "layout", "confidence"];

/// A mask has one byte a pixel.
const MAX_CLASSES: usize = 256;
const DEFAULT_THRESHOLD: f32 = 0.5;

struct Mask {
    name: Arc<str>,
    region_name: Arc<str>,
    /// Present if the confidences are wanted.
    confidence_name: Option<Arc<str>>,
    tensor: TensorKey,
    role: Role,
    labels: Option<Labels>,
    /// The label of class 0, where the model scores and the labels name only class 1.
    background: Arc<str>,
    activation: Activation,
    threshold: f32,
    top_k: usize,
    layout: GridLayout,
}

/// The cells of one class.
#[derive(Clone, Copy)]
struct Segment {
    cells: usize,
    /// Left, top, right and bottom.
    edges: [usize; 4],
}

impl Segment {
    const EMPTY: Self = Self { cells: 0, edges: [usize::MAX, usize::MAX, 0, 0] };

    fn add(&mut self, [x, y]: [usize; 2]) {
        let [left, top, right, bottom] = self.edges;
        self.cells += 1;
        self.edges = [left.min(x), top.min(y), right.max(x + 1), bottom.max(y + 1)];
    }
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Postprocessor>> {
    let fields = setup.fields;
    let name = &setup.name;
    let tensor = setup.tensor()?;
    let wants_confidence = fields.flag("confidence")?.unwrap_or(false);
    let mask = Mask {
        name: name.clone(),
        region_name: format!("{name}_region").into(),
        confidence_name: wants_confidence.then(|| format!("{name}_confidence").into()),
        role: setup.role(&tensor),
        labels: Labels::read(fields, setup.context.files)?,
        background: "background".into(),
        activation: Activation::read(fields)?,
        threshold: fields.number("threshold")?.unwrap_or(DEFAULT_THRESHOLD),
        top_k: read_top_k(fields)?.unwrap_or(MAX_CLASSES),
        layout: GridLayout::read(fields)?,
        tensor,
    };
    if matches!(mask.role, Role::ClassNumbers { .. }) {
        mask.check_labels(mask.count_classes(None)?)?;
    } else if let Some(shape) = setup.port(&mask.tensor).and_then(|port| port.spec.fixed_shape())
        && let Ok(Grid { channels: channels @ 2.., .. }) = mask.layout.grid(&shape, setup.context.input_size)
    {
        mask.check_labels(mask.count_classes(Some(channels))?)?;
    }
    Ok(Box::new(mask))
}

impl Mask {
    /// `scores` is how many each cell has, unless it holds the number of its class.
    fn count_classes(&self, scores: Option<usize>) -> Result<ClassCount> {
        Ok(match (scores, self.role) {
            (None, Role::ClassNumbers { classes: Some(classes) }) => ClassCount::Scored(classes),
            (None, _) => ClassCount::Unknown,
            (Some(1), _) if self.labels.as_ref().is_some_and(|labels| labels.len() == 2) => ClassCount::Scored(2),
            (Some(scores @ 1..=MAX_CLASSES), _) => ClassCount::Scored(scores),
            (Some(scores), _) => bail!(LimitExceeded, "a mask has 1 to {MAX_CLASSES} classes, not {scores}"),
        })
    }

    fn check_labels(&self, count: ClassCount) -> Result<()> {
        self.labels.as_ref().map_or(Ok(()), |labels| labels.naming(count).map(drop))
    }

    fn label(&self, count: ClassCount, class: usize) -> Result<Option<Arc<str>>> {
        let Some(labels) = &self.labels else { return Ok(None) };
        match (count, class) {
            (ClassCount::Scored(1), 0) => Ok(Some(self.background.clone())),
            (ClassCount::Scored(1), _) => labels.naming(count)?.label(0),
            _ => labels.naming(count)?.label(class),
        }
    }

    fn class_of_scores(&self, scores: &mut [f32]) -> usize {
        if scores.len() == 1 {
            self.activation.apply(scores);
            return usize::from(scores[0] > self.threshold);
        }
        let mut best = Scored { index: 0, score: f32::NEG_INFINITY };
        for (index, &score) in scores.iter().enumerate() {
            if score > best.score {
                best = Scored { index, score };
            }
        }
        best.index
    }

    fn add_region(&self, answer: &mut Answer, geometry: Geometry, [left, top, right, bottom]: [f32; 4]) -> Result<()> {
        let corners = [geometry.point_to_source([left, top]), geometry.point_to_source([right, bottom])];
        add_floats(answer, &self.region_name, &[4])?.copy_from_slice(corners.as_flattened());
        Ok(())
    }
}

fn class_of_number(number: f32) -> Result<usize> {
    ensure!((0.0..MAX_CLASSES as f32).contains(&number), LimitExceeded, "a mask cannot hold class {number}");
    Ok(number as usize)
}

/// The cells along an axis that lie on the picture and not on a letterbox's bars; one at least.
fn visible_cells(geometry: Geometry, axis: usize, cells: usize) -> Range<usize> {
    let [first, end] = geometry.visible_fractions(axis).map(|fraction| (fraction * cells as f32).round() as usize);
    let first = first.min(cells - 1);
    first..end.clamp(first + 1, cells)
}

impl Postprocessor for Mask {
    fn run(&self, Call { outputs, scene, scratch, answer }: Call<'_>) -> Result<()> {
        let geometry = scene.geometry;
        let (_, tensor) = outputs.get(&self.tensor)?;
        let grid = self.layout.grid(tensor.shape(), geometry.input_size)?;
        let is_integral = !tensor.dtype().is_float() && tensor.quantization().is_none();
        let holds_classes = grid.channels == 1 && (is_integral || matches!(self.role, Role::ClassNumbers { .. }));
        let class_count = self.count_classes((!holds_classes).then_some(grid.channels))?;

        let numbers = &mut scratch.scores;
        outputs.read(&self.tensor, numbers)?;
        let cell = &mut scratch.spare;
        try_resize(cell, grid.channels, 0.0)?;
        let columns = visible_cells(geometry, 0, grid.width);
        let rows = visible_cells(geometry, 1, grid.height);
        let places = || places(columns.clone(), rows.clone());

        let mut segments = [Segment::EMPTY; MAX_CLASSES];
        let mask = answer.tensors.add(&self.name, TensorType::new(DType::U8, [rows.len(), columns.len()]))?;
        for (pixel, place) in mask.iter_mut().zip(places()) {
            grid.read_cell(numbers, place, cell);
            let class = if holds_classes { class_of_number(cell[0].round())? } else { self.class_of_scores(cell) };
            *pixel = class as u8;
            segments[class].add(place);
        }
        self.add_region(answer, geometry, grid.fractions([columns.start, rows.start, columns.end, rows.end]))?;

        if let Some(name) = &self.confidence_name {
            ensure!(!holds_classes, TypeMismatch, "the model gives classes, and no 'confidence'");
            let confidences = add_floats(answer, name, &[rows.len(), columns.len(), grid.channels])?;
            for (cell, place) in confidences.chunks_exact_mut(grid.channels).zip(places()) {
                grid.read_cell(numbers, place, cell);
                self.activation.apply(cell);
            }
        }

        let total = (rows.len() * columns.len()) as f32;
        let present = segments.iter().enumerate().filter(|(_, segment)| segment.cells > 0);
        scratch.ranked.clear();
        scratch.ranked.extend(present.map(|(index, segment)| Scored { index, score: segment.cells as f32 / total }));
        rank(&mut scratch.ranked, self.top_k);
        for &Scored { index, score } in &scratch.ranked {
            let finding = Finding::new(self.name.clone(), index, self.label(class_count, index)?, score);
            let bounds = geometry.box_to_source(grid.fractions(segments[index].edges));
            answer.findings.push(Finding { bounds: Some(bounds), ..finding });
        }
        Ok(())
    }
}
