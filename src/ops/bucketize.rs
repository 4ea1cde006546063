//! Numbers the interval that each element falls in.

use super::elementwise::Elementwise;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::number::NUMBERS;
use crate::kernels::wide::Wide;
use crate::tensor::{DType, cast_mut};

/// The work of a binary search, in additions.
const COST: usize = 32;

/// Each result is how many of the boundaries are at most the element.
pub(crate) struct Bucketize {
    pub boundaries: Vec<f32>,
}

impl Operator for Bucketize {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        let input = cx.input_of(0, NUMBERS)?;
        cx.expect_output(0, DType::I32)?;
        ensure!(self.boundaries.is_sorted(), InvalidModel, "the boundaries are not sorted");
        Ok(Inferred::one(&input.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let dtype = cx.input(0)?.dtype;
        let boundaries = self.boundaries.clone();
        let pass = Elementwise::new(cx, 1)?.costing(COST).with_work(size_of::<f64>());
        Ok(pass.run(move |from, to, work| {
            // NaN goes in the last bucket.
            let bucket = |value: f64| boundaries.partition_point(|&at| f64::from(at) <= value || value.is_nan()) as i32;
            let buckets = cast_mut::<i32>(to).iter_mut();
            if dtype.is_float() {
                let values = f64::view(dtype, from[0], cast_mut(work));
                buckets.zip(values).for_each(|(to, &value)| *to = bucket(value));
            } else {
                // An integer is compared as the `float32` nearest to it.
                let values = i64::view(dtype, from[0], cast_mut(work));
                buckets.zip(values).for_each(|(to, &value)| *to = bucket((value as f32).into()));
            }
        }))
    }
}
