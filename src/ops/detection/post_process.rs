//! The last step of an SSD detector.
//!
//! Only the best score of each anchor is found up front, on the stored values. Classes are resolved and boxes decoded
//! for the few anchors that reach the top of the heap.

use super::{Candidate, Corners, Queue, overlap};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::simd::{Simd, dispatch};
use crate::ops::quantized::Affine;
use crate::tensor::{DType, cast, try_filled};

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
    fn layouts(&self, cx: &Operands<'_>) -> Result<[Layout; 3]> {
        Ok([Layout::of(cx, 0, 4)?, Layout::of(cx, 1, self.classes)?, Layout::of(cx, 2, 4)?])
    }
}

impl Operator for DetectionPostProcess {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 4)?;
        cx.expect_outputs(DType::F32)?;
        self.layouts(cx)?;
        let boxes = &cx.input(0)?.shape;
        let scores = &cx.input(1)?.shape;
        let anchors = &cx.input(2)?.shape;
        let [count, _] = anchors.fixed()?;
        let agree = [boxes, scores].iter().all(|shape| matches!(shape[..], [1, rows, _] if rows == count));
        ensure!(agree, ShapeMismatch, "boxes {boxes} and scores {scores} are not one image's for anchors {anchors}");
        let positive = self.classes > 0 && self.classes_per_detection > 0 && self.per_class != Some(0);
        ensure!(positive, InvalidModel, "the numbers of classes and of detections for each must be positive");
        let overlap = self.most_overlap;
        ensure!(overlap > 0.0 && overlap <= 1.0, InvalidModel, "the overlap threshold {overlap} is not in (0, 1]");

        let slots = self.max_detections.saturating_mul(self.classes_per_detection);
        Ok(Inferred::each(&[[1, slots, 4].into(), [1, slots].into(), [1, slots].into(), [1].into()]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let [count, _] = cx.input(2)?.shape.fixed()?;
        let mut detector = Detector {
            options: *self,
            isa: cx.isa(),
            layouts: self.layouts(cx)?,
            best_scores: try_filled(count, 0.0)?,
            queue: Queue::new(count)?,
        };
        Ok(Prepared::new(move |io| detector.run(io)))
    }
}

/// How an input stores its rows of real numbers.
#[derive(Clone, Copy)]
struct Layout {
    columns: usize,
    /// `None` for floats.
    affine: Option<Affine>,
}

impl Layout {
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

/// A candidate's order is its class plus one, then its anchor. Zero stands for a class that is not yet looked up.
struct Detector {
    options: DetectionPostProcess,
    isa: Isa,
    layouts: [Layout; 3],
    best_scores: Vec<f32>,
    queue: Queue,
}

impl Detector {
    fn run(&mut self, io: &Io<'_>) -> Result<()> {
        let DetectionPostProcess { max_detections, per_class, least_score, most_overlap, .. } = self.options;
        let boxes = io.output::<Corners>(0);
        let classes = io.output::<f32>(1);
        let scores = io.output::<f32>(2);
        boxes.fill([0.0; 4]);
        classes.fill(0.0);
        scores.fill(0.0);
        self.find_best_scores(io.input(1));
        let passing = self.best_scores.iter().zip(0..).filter(|&(&score, _)| score >= least_score);
        self.queue.refill(passing.map(|(&score, anchor)| Candidate { score, order: [0, anchor] }))?;

        let slots = if per_class.is_some() { 1 } else { self.options.classes_per_detection };
        let mut found = 0;
        while found < max_detections
            && let Some(candidate @ Candidate { order: [rank, anchor], .. }) = self.queue.0.pop()
        {
            io.host().check_cancelled()?;
            if per_class.is_some() {
                // An anchor's classes enter the heap one at a time, each when the one before leaves.
                if let Some(next) = self.next_class(io.input(1), candidate).filter(|next| next.score >= least_score) {
                    self.queue.0.push(next);
                }
                if rank == 0 {
                    continue;
                }
            }
            let corners = self.decode(io, anchor as usize);
            let rivals = (0..found).filter(|&index| per_class.is_none() || classes[index] == (rank - 1) as f32);
            let is_full = per_class.is_some_and(|most| rivals.clone().count() >= most);
            if is_full || rivals.into_iter().any(|index| overlap(boxes[index * slots], corners) > most_overlap) {
                continue;
            }
            let ranked = std::iter::successors(Some(candidate), |&last| self.next_class(io.input(1), last));
            for (slot, class) in (found * slots..(found + 1) * slots).zip(ranked.filter(|class| class.order[0] > 0)) {
                (boxes[slot], classes[slot], scores[slot]) = (corners, (class.order[0] - 1) as f32, class.score);
            }
            found += 1;
        }
        io.output::<f32>(3)[0] = found as f32;
        Ok(())
    }

    fn find_best_scores(&mut self, scores: &[u8]) {
        let Layout { columns, affine } = self.layouts[1];
        let background = columns - self.options.classes;
        let best = self.best_scores.iter_mut();
        match affine {
            Some(affine) => best
                .zip(scores.chunks_exact(columns))
                .for_each(|(best, row)| *best = affine.real(greatest_byte(&row[background..]).into())),
            None => dispatch!(self.isa, |s| for (best, row) in best.zip(cast::<f32>(scores).chunks_exact(columns)) {
                *best = greatest_float(s, &row[background..]);
            }),
        }
    }

    /// The class of the same anchor that ranks next below `last`.
    fn next_class(&self, scores: &[u8], last: Candidate) -> Option<Candidate> {
        let layout = self.layouts[1];
        let classes = self.options.classes;
        let anchor = last.order[1];
        let all = (layout.columns - classes..layout.columns).zip(1..);
        all.map(|(column, rank)| Candidate {
            score: layout.get(scores, anchor as usize, column),
            order: [rank, anchor],
        })
        .filter(|class| !class.score.is_nan() && *class < last)
        .max()
    }

    fn decode(&self, io: &Io<'_>, anchor: usize) -> Corners {
        let get = |input: usize, column: usize| f64::from(self.layouts[input].get(io.input(input), anchor, column));
        let offset = |column: usize| get(0, column) / f64::from(self.options.scales[column]);
        let [[top, bottom], [left, right]] = [0, 1].map(|axis| {
            let centre = (offset(axis) * get(2, axis + 2) + get(2, axis)) as f32;
            let half = (0.5 * libm::exp(offset(axis + 2)) * get(2, axis + 2)) as f32;
            [centre - half, centre + half]
        });
        [top, left, bottom, right]
    }
}

/// The last vector overlaps the one before it, so that no row has a scalar tail.
#[inline(always)]
fn greatest_byte(row: &[u8]) -> u8 {
    let Some(mut greatest) = row.last_chunk::<16>().copied() else { return row.iter().copied().fold(0, u8::max) };
    for chunk in row.as_chunks::<16>().0 {
        for lane in 0..chunk.len() {
            greatest[lane] = greatest[lane].max(chunk[lane]);
        }
    }
    greatest.into_iter().fold(0, u8::max)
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
