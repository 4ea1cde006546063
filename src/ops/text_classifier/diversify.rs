//! Drops suggestions that are too like a better one.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Shape};

/// Inputs: the distances between candidates, the best first; the least distance; and the most to keep.
///
/// Outputs: the indices that are kept, padded with -1, and how many there are.
pub(crate) struct Diversify;

impl Operator for Diversify {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 2)?;
        cx.expect_outputs(DType::I32)?;
        let distances = cx.input_of(0, &[DType::F32])?;
        let least = cx.input_of(1, &[DType::F32])?;
        let [count, columns] = distances.shape.fixed()?;
        ensure!(count == columns, ShapeMismatch, "wants a square of distances, got {distances}");
        ensure!(least.shape.elements() == 1, ShapeMismatch, "wants one least distance, got {least}");
        Ok(Inferred::each(&[Shape::from_signed(&[cx.int(2)?])?, [1].into()]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let count = cx.input(0)?.shape[0];
        Ok(Prepared::new(move |io| {
            let least = io.input::<f32>(1)[0];
            let kept = io.output::<i32>(0);
            let mut found = 0;
            kept.fill(-1);
            for (distances, index) in io.input::<f32>(0).chunks_exact(count.max(1)).zip(0..) {
                if found < kept.len() && !kept[..found].iter().any(|&other| distances[other as usize] < least) {
                    kept[found] = index;
                    found += 1;
                }
            }
            io.output::<i32>(1)[0] = found as i32;
            Ok(())
        }))
    }
}
