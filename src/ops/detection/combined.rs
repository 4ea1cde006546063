//! Greedy suppression within each class, for a batch of images.

use super::{Candidate, Corners, Queue, overlap};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Shape, try_filled, with_room};

// The positions of the inputs.
const BOXES: usize = 0;
const SCORES: usize = 1;
const MOST_PER_CLASS: usize = 2;
const MOST_IN_ALL: usize = 3;
const MOST_OVERLAP: usize = 4;
const LEAST_SCORE: usize = 5;

// The positions of the outputs.
const KEPT_BOXES: usize = 0;
const KEPT_SCORES: usize = 1;
const KEPT_CLASSES: usize = 2;
const KEPT_COUNTS: usize = 3;

/// Inputs: boxes `[images, anchors, classes or 1, 4]`, scores `[images, anchors, classes]`, the most to keep of a class
/// and in all, the overlap above which a box is suppressed, and the score to exceed.
///
/// Outputs, from the best score down and padded with zeros: the boxes, the scores, the classes, and how many each
/// image has.
pub(crate) struct CombinedSuppression {
    /// Whether the outputs are only as long as the limit for each class allows.
    pub pads_per_class: bool,
    /// Whether the boxes that are kept are cut to the unit square.
    pub clips: bool,
}

impl Operator for CombinedSuppression {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(6..=6, 4)?;
        let boxes = cx.input_of(BOXES, &[DType::F32])?;
        let scores = cx.input_of(SCORES, &[DType::F32])?;
        let [images, anchors, classes] = scores.shape.fixed()?;
        let suits = [1, classes].iter().any(|&forms| boxes.shape[..] == [images, anchors, forms, 4]);
        ensure!(suits, ShapeMismatch, "the boxes {boxes} do not suit the scores {scores}");
        for index in [MOST_OVERLAP, LEAST_SCORE] {
            let input = cx.input_of(index, &[DType::F32])?;
            ensure!(input.shape.elements() == 1, ShapeMismatch, "input {index} wants one number, got {input}");
        }
        for index in [KEPT_BOXES, KEPT_SCORES, KEPT_CLASSES] {
            cx.expect_output(index, DType::F32)?;
        }
        cx.expect_output(KEPT_COUNTS, DType::I32)?;
        let per_class = cx.int(MOST_PER_CLASS)?;
        let in_all = cx.int(MOST_IN_ALL)?;
        let are_positive = per_class > 0 && in_all > 0;
        ensure!(are_positive, InvalidValue, "the limits of {per_class} and {in_all} boxes must be positive");
        let room = if self.pads_per_class { in_all.min(per_class.saturating_mul(classes as i64)) } else { in_all };
        let list = Shape::from_signed(&[images as i64, room])?;
        Ok(Inferred::each(&[Shape::joined(&[&list, &[4]]), list.clone(), list, [images].into()]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let [_, anchors, forms, _] = cx.input(BOXES)?.shape.fixed()?;
        let [_, _, classes] = cx.input(SCORES)?.shape.fixed()?;
        let [_, room] = cx.output_shape(KEPT_SCORES).fixed()?;
        let per_class = usize::try_from(cx.int(MOST_PER_CLASS)?).unwrap_or(usize::MAX);
        let clips = self.clips;
        // Few scores pass the threshold, so the queue starts small.
        let mut queue = Queue::new(anchors)?;
        let mut kept: Vec<(usize, Corners)> = with_room(room)?;
        let mut kept_of_class = try_filled(classes, 0)?;
        Ok(Prepared::new(move |io| {
            let most_overlap = io.input::<f32>(MOST_OVERLAP)[0];
            let least_score = io.input::<f32>(LEAST_SCORE)[0];
            let is_fraction = (0.0..=1.0).contains(&most_overlap);
            ensure!(is_fraction, InvalidValue, "the overlap {most_overlap} must be from 0 to 1");
            let kept_boxes = io.output::<Corners>(KEPT_BOXES);
            let kept_scores = io.output::<f32>(KEPT_SCORES);
            let kept_classes = io.output::<f32>(KEPT_CLASSES);
            kept_boxes.fill([0.0; 4]);
            kept_scores.fill(0.0);
            kept_classes.fill(0.0);
            for (image, count) in io.output::<i32>(KEPT_COUNTS).iter_mut().enumerate() {
                let boxes = &io.input::<Corners>(BOXES)[image * anchors * forms..];
                let scores = &io.input::<f32>(SCORES)[image * anchors * classes..][..anchors * classes];
                let passing = scores.iter().zip(0..).filter(|&(&score, _)| score > least_score);
                queue.refill(passing.map(|(&score, index)| Candidate { score, order: [index, 0] }))?;
                kept.clear();
                kept_of_class.fill(0);
                // Only a better box suppresses another, so one queue serves all the classes, and can stop early.
                while kept.len() < room
                    && let Some(Candidate { score, order: [index, _] }) = queue.pop()
                {
                    io.host().check_cancelled()?;
                    let anchor = index as usize / classes;
                    let class = index as usize % classes;
                    let given @ [y0, x0, y1, x1] = boxes[anchor * forms + class % forms];
                    let own = [y0.min(y1), x0.min(x1), y0.max(y1), x0.max(x1)];
                    let suppresses =
                        |&(of, other): &(usize, Corners)| of == class && overlap(own, other) > most_overlap;
                    if kept_of_class[class] == per_class || kept.iter().any(suppresses) {
                        continue;
                    }
                    let at = image * room + kept.len();
                    kept_boxes[at] = if clips { given.map(|side| side.clamp(0.0, 1.0)) } else { given };
                    kept_scores[at] = score;
                    kept_classes[at] = class as f32;
                    kept.push((class, own));
                    kept_of_class[class] += 1;
                }
                *count = kept.len() as i32;
            }
            Ok(())
        }))
    }
}
