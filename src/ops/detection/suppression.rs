//! Greedy suppression of boxes of one class.

use super::{Candidate, Corners, Queue, overlap};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared, Shapes};
use crate::tensor::{DType, Shape};

// The positions of the inputs.
const BOXES: usize = 0;
const SCORES: usize = 1;
const MOST_SELECTED: usize = 2;
const MOST_OVERLAP: usize = 3;
const LEAST_SCORE: usize = 4;
const SIGMA: usize = 5;

// The positions of the outputs.
const SELECTED: usize = 0;
const FINAL_SCORES: usize = 1;

/// Inputs: boxes, scores, the most to select, the overlap that suppresses, the score to exceed and, if `soft`, the
/// sigma by which a smaller overlap lowers a score.
///
/// Outputs: the indices, if `soft` their final scores, both padded with zeros, and how many there are.
pub(crate) struct NonMaxSuppression {
    pub soft: bool,
}

impl Operator for NonMaxSuppression {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let soft = self.soft;
        let last_input = if soft { SIGMA } else { LEAST_SCORE };
        let count_output = 1 + usize::from(soft);
        cx.expect_arity(last_input + 1..=last_input + 1, count_output + 1)?;
        let boxes = cx.input_of(BOXES, &[DType::F32])?;
        let scores = cx.input_of(SCORES, &[DType::F32])?;
        let [count] = scores.shape.fixed()?;
        ensure!(boxes.shape[..] == [count, 4], ShapeMismatch, "wants 4 numbers for each of {count} boxes, got {boxes}");
        for index in MOST_OVERLAP..=last_input {
            let input = cx.input_of(index, &[DType::F32])?;
            ensure!(input.shape.elements() == 1, ShapeMismatch, "input {index} wants one number, got {input}");
        }
        for index in 0..=count_output {
            cx.expect_output(index, if soft && index == FINAL_SCORES { DType::F32 } else { DType::I32 })?;
        }
        let mut shapes = Shapes::from_elem(Shape::from_signed(&[cx.int(MOST_SELECTED)?])?, count_output);
        shapes.push(Shape::scalar());
        Ok(Inferred::Shapes(shapes))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let soft = self.soft;
        let count_output = cx.output_count() - 1;
        let [count] = cx.input(SCORES)?.shape.fixed()?;
        let mut queue = Queue::new(count)?;
        Ok(Prepared::new(move |io| {
            let number = |input: usize| io.input::<f32>(input).first().copied().unwrap_or(0.0);
            let most_overlap = number(MOST_OVERLAP);
            let least_score = number(LEAST_SCORE);
            let sigma = number(SIGMA);
            ensure!(sigma >= 0.0, InvalidValue, "sigma is {sigma}, and may not be negative");
            let corners = |index: usize| -> Corners {
                let [y0, x0, y1, x1] = io.input::<Corners>(BOXES)[index];
                [y0.min(y1), x0.min(x1), y0.max(y1), x0.max(x1)]
            };
            let selected = io.output::<u32>(SELECTED);
            let final_scores = if soft { io.output::<f32>(FINAL_SCORES) } else { &mut [] };
            selected.fill(0);
            final_scores.fill(0.0);
            // A candidate's order is its index, and how many of the selected boxes its score already accounts for.
            let scores = io.input::<f32>(SCORES).iter().zip(0..).filter(|&(&score, _)| score > least_score);
            queue.refill(scores.map(|(&score, index)| Candidate { score, order: [index, 0] }))?;
            let mut found = 0;
            while found < selected.len()
                && let Some(Candidate { score, order: [index, seen] }) = queue.pop()
            {
                io.host().check_cancelled()?;
                let own = corners(index as usize);
                let lowered = selected[seen as usize..found].iter().rev().try_fold(score, |score, &other| {
                    let overlap = overlap(own, corners(other as usize));
                    let score = if sigma > 0.0 { score * libm::expf(-0.5 / sigma * overlap * overlap) } else { score };
                    if overlap >= most_overlap { None } else { Some(score).filter(|&score| score > least_score) }
                });
                match lowered {
                    Some(lowered) if lowered == score => {
                        selected[found] = index;
                        if soft {
                            final_scores[found] = score;
                        }
                        found += 1;
                    }
                    Some(score) => queue.push(Candidate { score, order: [index, found as u32] }),
                    None => {}
                }
            }
            io.output::<u32>(count_output)[0] = found as u32;
            Ok(())
        }))
    }
}
