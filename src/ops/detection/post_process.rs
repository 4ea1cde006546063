//! The last step of an SSD detector.
//!
//! Only the best score of each anchor is found up front, on the stored values. Classes are resolved and boxes decoded
//! for the few anchors that reach the top of the heap.

use super::kept::Kept;
use super::{Candidate, Corners, Queue};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::reduce::greatest_byte;
use crate::kernels::simd::{Simd, dispatch};
use crate::ops::quantized::Affine;
use crate::tensor::{DType, cast, try_filled};

// The positions of the inputs.
const ENCODINGS: usize = 0;
const SCORES: usize = 1;
const ANCHORS: usize = 2;

// The positions of the outputs.
const FOUND_BOXES: usize = 0;
const FOUND_CLASSES: usize = 1;
const FOUND_SCORES: usize = 2;
const FOUND_COUNT: usize = 3;

/// The numbers that describe a box.
const BOX_NUMBERS: usize = 4;

/// Inputs: box encodings `[1, anchors, 4 or more]`, scores `[1, anchors, columns]` and anchors `[anchors, 4]`.
///
/// Outputs: corners, classes, scores and the number of detections, all floats and padded with zeros.
#[derive(Clone, Copy)]
pub(crate) struct DetectionPostProcess {
    /// The last columns of the scores. One before them is the background.
    pub classes: usize,
    pub max_detections: usize,
    pub classes_per_detection: usize,
    /// If set, a box suppresses only boxes of its own class, and each class gets at most this many.
    pub per_class: Option<usize>,
    pub least_score: f32,
    pub most_overlap: f32,
    /// What the encodings of y, x, height and width were multiplied by.
    pub scales: [f32; 4],
}

impl DetectionPostProcess {
    fn inputs(&self, cx: &Operands<'_>) -> Result<[RealRows; 3]> {
        Ok([
            RealRows::of(cx, ENCODINGS, BOX_NUMBERS)?,
            RealRows::of(cx, SCORES, self.classes)?,
            RealRows::of(cx, ANCHORS, BOX_NUMBERS)?,
        ])
    }
}

impl Operator for DetectionPostProcess {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 4)?;
        cx.expect_outputs(DType::F32)?;
        self.inputs(cx)?;
        let boxes = &cx.input(ENCODINGS)?.shape;
        let scores = &cx.input(SCORES)?.shape;
        let anchors = &cx.input(ANCHORS)?.shape;
        let [count, _] = anchors.fixed()?;
        let agree = [boxes, scores].iter().all(|shape| matches!(shape[..], [1, rows, _] if rows == count));
        ensure!(agree, ShapeMismatch, "boxes {boxes} and scores {scores} are not one image's for anchors {anchors}");
        let positive = self.classes > 0 && self.classes_per_detection > 0 && self.per_class != Some(0);
        ensure!(positive, InvalidModel, "the numbers of classes and of detections for each must be positive");
        let overlap = self.most_overlap;
        ensure!(overlap > 0.0 && overlap <= 1.0, InvalidModel, "the overlap threshold {overlap} is not in (0, 1]");

        let slots = self.max_detections.saturating_mul(self.classes_per_detection);
        Ok(Inferred::each(&[[1, slots, BOX_NUMBERS].into(), [1, slots].into(), [1, slots].into(), [1].into()]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let [count, _] = cx.input(ANCHORS)?.shape.fixed()?;
        let lists = if self.per_class.is_some() { self.classes } else { 1 };
        let mut detector = Detector {
            options: *self,
            isa: cx.isa(),
            inputs: self.inputs(cx)?,
            best_scores: try_filled(count, 0.0)?,
            decoded: try_filled(if self.per_class.is_some() { count } else { 0 }, [0.0; 4])?,
            kept: Kept::new(cx.isa(), lists, self.max_detections.min(count.saturating_mul(lists)))?,
            queue: Queue::new(count)?,
        };
        Ok(Prepared::new(move |io| detector.run(io)))
    }
}

/// How an input stores its rows of real numbers.
#[derive(Clone, Copy)]
struct RealRows {
    columns: usize,
    /// `None` for floats.
    affine: Option<Affine>,
}

impl RealRows {
    fn of(cx: &Operands<'_>, index: usize, least_columns: usize) -> Result<Self> {
        let input = cx.input_of(index, &[DType::F32, DType::U8])?;
        let columns = input.shape.last().copied().unwrap_or(0);
        ensure!(columns >= least_columns, ShapeMismatch, "input {index} wants {least_columns} columns, got {input}");
        Ok(Self { columns, affine: (input.dtype == DType::U8).then(|| Affine::of_input(input)).transpose()? })
    }

    fn get(self, bytes: &[u8], row: usize, column: usize) -> f32 {
        let index = row * self.columns + column;
        self.affine.map_or_else(|| cast::<f32>(bytes)[index], |affine| affine.real(bytes[index].into()))
    }
}

/// A candidate's order is its class plus one, then its anchor. This stands for a class that is not yet looked up.
const UNRESOLVED: u32 = 0;

struct Detector {
    options: DetectionPostProcess,
    isa: Isa,
    inputs: [RealRows; 3],
    best_scores: Vec<f32>,
    /// If classes are suppressed apart, the box of each anchor that has been resolved.
    decoded: Vec<Corners>,
    kept: Kept,
    queue: Queue,
}

impl Detector {
    fn run(&mut self, io: &Io<'_>) -> Result<()> {
        let DetectionPostProcess { max_detections, per_class, least_score, most_overlap, .. } = self.options;
        let boxes = io.output::<Corners>(FOUND_BOXES);
        let classes = io.output::<f32>(FOUND_CLASSES);
        let scores = io.output::<f32>(FOUND_SCORES);
        boxes.fill([0.0; 4]);
        classes.fill(0.0);
        scores.fill(0.0);
        self.find_best_scores(io.input(SCORES));
        let passing = self.best_scores.iter().zip(0..).filter(|&(&score, _)| score >= least_score);
        self.queue.refill(passing.map(|(&score, anchor)| Candidate { score, order: [UNRESOLVED, anchor] }))?;

        let slots = if per_class.is_some() { 1 } else { self.options.classes_per_detection };
        let mut found = 0;
        let most = per_class.map_or(usize::MAX, |most| most.saturating_mul(self.options.classes)).min(max_detections);
        let all_scores = io.input(SCORES);
        self.kept.clear();
        while found < most
            && let Some(mut candidate) = self.queue.pop()
        {
            io.host().check_cancelled()?;
            let anchor = candidate.order[1] as usize;
            let (list, corners) = if per_class.is_some() {
                let Some(class) = self.take_class(io, candidate) else { continue };
                candidate = class;
                (class.order[0] as usize - 1, self.decoded[anchor])
            } else {
                (0, self.decode(io, anchor))
            };
            if self.kept.suppresses(list, corners, most_overlap) {
                continue;
            }
            self.kept.push(list, corners);
            for slot in found * slots..(found + 1) * slots {
                if per_class.is_none() {
                    let Some(class) = self.next_class(all_scores, candidate, f32::NEG_INFINITY) else { break };
                    candidate = class;
                }
                boxes[slot] = corners;
                classes[slot] = (candidate.order[0] - 1) as f32;
                scores[slot] = candidate.score;
            }
            found += 1;
        }
        io.output::<f32>(FOUND_COUNT)[0] = found as f32;
        Ok(())
    }

    /// Takes what has left the heap, if classes are suppressed apart, and gives the class whose turn it is, if any. An
    /// anchor's classes enter the heap one at a time, each when the one before leaves.
    fn take_class(&mut self, io: &Io<'_>, mut candidate: Candidate) -> Option<Candidate> {
        let least_score = self.options.least_score;
        if let [UNRESOLVED, anchor] = candidate.order {
            candidate = self.next_class(io.input(SCORES), candidate, least_score)?;
            self.decoded[anchor as usize] = self.decode(io, anchor as usize);
            if self.queue.has_one_before(candidate) {
                self.queue.push(candidate);
                return None;
            }
        }
        if let Some(next) = self.next_class(io.input(SCORES), candidate, least_score) {
            self.queue.push(next);
        }
        Some(candidate).filter(|class| !self.is_full(class.order[0]))
    }

    fn find_best_scores(&mut self, scores: &[u8]) {
        let RealRows { columns, affine } = self.inputs[SCORES];
        let background = columns - self.options.classes;
        let best = self.best_scores.iter_mut();
        match affine {
            Some(affine) => best
                .zip(scores.chunks_exact(columns))
                .for_each(|(best, row)| *best = affine.real(greatest_byte(&row[background..], 0).into())),
            None => dispatch!(self.isa, |s| for (best, row) in best.zip(cast::<f32>(scores).chunks_exact(columns)) {
                *best = greatest_float(s, &row[background..]);
            }),
        }
    }

    /// Whether the class of this rank has all the detections that it may have.
    fn is_full(&self, rank: u32) -> bool {
        self.options.per_class.is_some_and(|most| self.kept.count(rank as usize - 1) >= most)
    }

    /// The class of the same anchor that ranks next below `last`, of those that reach `least` and are not full.
    fn next_class(&self, scores: &[u8], last: Candidate, least: f32) -> Option<Candidate> {
        let RealRows { columns, affine } = self.inputs[SCORES];
        let [last_rank, anchor] = last.order;
        let end = (anchor as usize + 1) * columns;
        let row = end - self.options.classes..end;
        let mut best: Option<Candidate> = None;
        let mut bar = least;
        let offer = |(rank, score): (u32, f32)| {
            if score >= bar {
                let is_below = (score < last.score) | (score == last.score) & (rank > last_rank);
                if is_below && (score > bar || best.is_none()) && !self.is_full(rank) {
                    best = Some(Candidate { score, order: [rank, anchor] });
                    bar = score;
                }
            }
        };
        match affine {
            Some(affine) => (1..).zip(scores[row].iter().map(|&stored| affine.real(stored.into()))).for_each(offer),
            None => (1..).zip(cast::<f32>(scores)[row].iter().copied()).for_each(offer),
        }
        best
    }

    fn decode(&self, io: &Io<'_>, anchor: usize) -> Corners {
        let get = |input: usize, column: usize| f64::from(self.inputs[input].get(io.input(input), anchor, column));
        let offset = |column: usize| get(ENCODINGS, column) / f64::from(self.options.scales[column]);
        // Encodings and anchors both have the centre's y and x, then the height and the width.
        let ends = |axis: usize| {
            let anchor_size = get(ANCHORS, axis + 2);
            let centre = (offset(axis) * anchor_size + get(ANCHORS, axis)) as f32;
            let half = (0.5 * libm::exp(offset(axis + 2)) * anchor_size) as f32;
            [centre - half, centre + half]
        };
        let [[top, bottom], [left, right]] = [ends(0), ends(1)];
        [top, left, bottom, right]
    }
}

/// As [`greatest_byte`]. NaN is passed over.
#[inline(always)]
fn greatest_float<S: Simd>(s: S, row: &[f32]) -> f32 {
    let Some(last) = row.len().checked_sub(S::LANES) else {
        return row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    };
    let mut greatest = s.splat(f32::NEG_INFINITY);
    for chunk in row.chunks_exact(S::LANES).chain([&row[last..]]) {
        let values = s.load(&chunk[..S::LANES]);
        greatest = s.select(s.lt(greatest, values), values, greatest);
    }
    s.max_lanes(greatest)
}
