//! Drops suggestions that are too like a better one.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Shape};

// The positions of the inputs.
const DISTANCES: usize = 0;
const LEAST_DISTANCE: usize = 1;
const MOST_KEPT: usize = 2;

// The positions of the outputs.
const KEPT: usize = 0;
const KEPT_COUNT: usize = 1;

/// Inputs: the distances between candidates, the best first; the least distance; and the most to keep.
///
/// Outputs: the indices that are kept, padded with -1, and how many there are.
pub(crate) struct Diversify;

impl Operator for Diversify {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 2)?;
        cx.expect_outputs(DType::I32)?;
        let distances = cx.input_of(DISTANCES, &[DType::F32])?;
        let least = cx.input_of(LEAST_DISTANCE, &[DType::F32])?;
        let [count, columns] = distances.shape.fixed()?;
        ensure!(count == columns, ShapeMismatch, "wants a square of distances, got {distances}");
        ensure!(least.shape.elements() == 1, ShapeMismatch, "wants one least distance, got {least}");
        Ok(Inferred::each(&[Shape::from_signed(&[cx.int(MOST_KEPT)?])?, [1].into()]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let count = cx.input(DISTANCES)?.shape[0];
        Ok(Prepared::new(move |io| {
            let least = io.input::<f32>(LEAST_DISTANCE)[0];
            let kept = io.output::<i32>(KEPT);
            let mut found = 0;
            kept.fill(-1);
            for (distances, index) in io.input::<f32>(DISTANCES).chunks_exact(count.max(1)).zip(0..) {
                let is_near = |&other: &i32| distances[other as usize] < least;
                if found < kept.len() && !kept[..found].iter().any(is_near) {
                    kept[found] = index;
                    found += 1;
                }
            }
            io.output::<i32>(KEPT_COUNT)[0] = found as i32;
            Ok(())
        }))
    }
}
