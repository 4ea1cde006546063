//! Numbers the interval that each element falls in.

use super::elementwise::{Elementwise, buffers};
use crate::error::{Result, ensure};
use crate::graph::{Operator, Prepare, Prepared};
use crate::kernels::number::NUMBERS;
use crate::kernels::wide::Wide;
use crate::tensor::{DType, cast_mut};

/// Each result is how many of the boundaries are at most the element.
pub(crate) struct Bucketize {
    pub boundaries: Vec<f32>,
}

impl Operator for Bucketize {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        cx.expect_arity(1..=1, 1)?;
        let (dtype, boundaries) = (cx.input_of(0, NUMBERS)?.dtype, self.boundaries.clone());
        cx.expect_output(0, DType::I32)?;
        ensure!(boundaries.is_sorted(), InvalidModel, "the boundaries are not sorted");
        Ok(Elementwise::new(cx, 1)?.costing(32).with_work(8).run(move |from, to, work| {
            // NaN goes in the last bucket.
            let bucket = |value: f64| boundaries.partition_point(|&at| f64::from(at) <= value || value.is_nan()) as i32;
            let (to, [work]) = (cast_mut::<i32>(to).iter_mut(), buffers::<u8, 1>(work));
            if dtype.is_float() {
                to.zip(f64::view(dtype, from[0], cast_mut(work))).for_each(|(to, &value)| *to = bucket(value));
            } else {
                to.zip(i64::view(dtype, from[0], cast_mut(work)))
                    .for_each(|(to, &value)| *to = bucket((value as f32).into()));
            }
        }))
    }
}
