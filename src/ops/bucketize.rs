//! Numbers the interval that each element falls in.

use super::elementwise::{Elementwise, buffers};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::number::NUMBERS;
use crate::kernels::wide::Wide;
use crate::tensor::{DType, cast_mut};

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
        Ok(Elementwise::new(cx, 1)?.costing(32).with_work(8).run(move |from, to, work| {
            // NaN goes in the last bucket.
            let bucket = |value: f64| boundaries.partition_point(|&at| f64::from(at) <= value || value.is_nan()) as i32;
            let to = cast_mut::<i32>(to).iter_mut();
            let [work] = buffers::<u8, 1>(work);
            if dtype.is_float() {
                to.zip(f64::view(dtype, from[0], cast_mut(work))).for_each(|(to, &value)| *to = bucket(value));
            } else {
                to.zip(i64::view(dtype, from[0], cast_mut(work)))
                    .for_each(|(to, &value)| *to = bucket((value as f32).into()));
            }
        }))
    }
}
