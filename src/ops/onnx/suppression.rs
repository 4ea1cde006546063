//! Greedy suppression of boxes, for each image and each class.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Tensor, try_collect, try_push};

// The positions of the inputs.
const BOXES: usize = 0;
const SCORES: usize = 1;
const MOST_SELECTED: usize = 2;
const MOST_OVERLAP: usize = 3;
const LEAST_SCORE: usize = 4;

/// Inputs: `[images, boxes, 4]` boxes, `[images, classes, boxes]` scores, the most to select of a class, the overlap
/// that suppresses, and the score to exceed. The output has the image, the class and the number of each that is kept.
#[derive(Clone, Copy)]
pub(crate) struct SuppressBoxes {
    /// Whether a box is its centre and its size, or else two opposite corners.
    pub has_centres: bool,
}

/// The least and the greatest coordinate along each axis.
type Extents = [[f32; 2]; 2];

impl Operator for SuppressBoxes {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(5..=5, 1)?;
        cx.expect_output(0, DType::I64)?;
        let boxes = cx.input_of(BOXES, &[DType::F32])?;
        let [images, _, count] = cx.input_of(SCORES, &[DType::F32])?.shape.fixed()?;
        ensure!(
            boxes.shape[..] == [images, count, 4],
            ShapeMismatch,
            "wants boxes of [{images},{count},4], got {boxes}"
        );
        for (index, dtype) in [(MOST_SELECTED, DType::I64), (MOST_OVERLAP, DType::F32), (LEAST_SCORE, DType::F32)] {
            let input = cx.input_of(index, &[dtype])?;
            ensure!(input.shape.elements() == 1, ShapeMismatch, "input {index} wants one number, got {input}");
        }
        Ok(Inferred::AtRunTime)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let op = *self;
        let [images, classes, count] = cx.input(SCORES)?.shape.fixed()?;
        let prepared = Prepared::dynamic(move |io| {
            let mut selected: Vec<[i64; 3]> = Vec::new();
            for (list, scores) in io.input::<f32>(SCORES).chunks_exact(count.max(1)).enumerate() {
                let image = list / classes;
                for (number, _) in op.select(io, &io.input(BOXES)[image * count..][..count], scores)? {
                    try_push(&mut selected, [image, list % classes, number].map(|index| index as i64))?;
                }
            }
            io.set_output(0, Tensor::from_slice([selected.len(), 3], selected.as_flattened())?)
        });
        Ok(prepared.with_steps(&[images, classes, count, count]))
    }
}

impl SuppressBoxes {
    fn extents(self, [a, b, c, d]: [f32; 4]) -> Extents {
        let along = |first: f32, second: f32| match self.has_centres {
            true => [first - second / 2.0, first + second / 2.0],
            false => [first.min(second), first.max(second)],
        };
        [along(a, c), along(b, d)]
    }

    /// The boxes of one class that are kept, best first.
    fn select(self, io: &Io<'_>, boxes: &[[f32; 4]], scores: &[f32]) -> Result<Vec<(usize, Extents)>> {
        let most = io.input::<i64>(MOST_SELECTED)[0];
        let [most_overlap, least_score] = [MOST_OVERLAP, LEAST_SCORE].map(|index| io.input::<f32>(index)[0]);
        // Keys that are smaller for better scores, and then for earlier boxes.
        let key = |number: usize| {
            let bits = scores[number].to_bits() as i32;
            [i64::from(if bits < 0 { bits & i32::MAX } else { -bits }), number as i64]
        };
        let mut candidates = try_collect((0..scores.len()).filter(|&number| scores[number] > least_score).map(key))?;
        candidates.sort_unstable();
        let mut kept: Vec<(usize, Extents)> = Vec::new();
        for [_, number] in candidates {
            if kept.len() as i64 >= most {
                break;
            }
            io.host().check_cancelled()?;
            let own = self.extents(boxes[number as usize]);
            if !kept.iter().any(|&(_, other)| overlap(own, other) > most_overlap) {
                try_push(&mut kept, (number as usize, own))?;
            }
        }
        Ok(kept)
    }
}

/// The area that two boxes share, over that which they cover.
fn overlap(a: Extents, b: Extents) -> f32 {
    let area = |extents: Extents| extents.map(|[low, high]| (high - low).max(0.0)).iter().product::<f32>();
    let shared = area([0, 1].map(|axis| [a[axis][0].max(b[axis][0]), a[axis][1].min(b[axis][1])]));
    if shared > 0.0 { shared / (area(a) + area(b) - shared) } else { 0.0 }
}
