//! Numbers the interval that each element falls in.

use super::elementwise::{Elementwise, buffers};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::cast::cast_block;
use crate::kernels::number::NUMBERS;
use crate::kernels::simd::dispatch;
use crate::kernels::wide::Wide;
use crate::tensor::{DType, cast_mut};

/// The work of a binary search, in additions.
const COST: usize = 32;

/// With up to this many boundaries, comparing vectors with them all is quicker than a search for each element.
const MOST_COUNTED: usize = 24;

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
        let isa = cx.isa();
        let pass = Elementwise::new(cx, 1)?.costing(COST).with_work(2 * size_of::<f64>());
        Ok(pass.run(move |from, to, work| {
            let buckets = cast_mut::<i32>(to);
            let [floats, doubles] = buffers::<u8, 2>(work);
            let values = if dtype.is_float() {
                f64::view(isa, dtype, from[0], cast_mut(doubles))
            } else {
                // An integer is compared as the `float32` nearest to it.
                let floats = &mut floats[..size_of_val(buckets)];
                cast_block(isa, dtype, DType::F32, from[0], floats, &mut []);
                f64::view(isa, DType::F32, floats, cast_mut(doubles))
            };
            find_buckets(isa, &boundaries, values, buckets);
        }))
    }
}

/// NaN goes in the last bucket.
fn find_buckets(isa: Isa, boundaries: &[f32], values: &[f64], buckets: &mut [i32]) {
    buckets.fill(0);
    if boundaries.len() > MOST_COUNTED {
        // All the binary searches take each step together, so that none waits for its own last one.
        let mut choices = boundaries.len() + 1;
        while choices > 1 {
            let half = choices / 2;
            let middles = &boundaries[half - 1..];
            for (bucket, &value) in buckets.iter_mut().zip(values) {
                let is_below = value < f64::from(middles[*bucket as usize]);
                *bucket += std::hint::select_unpredictable(is_below, 0, half as i32);
            }
            choices -= half;
        }
        return;
    }
    dispatch!(isa, |_s| for &boundary in boundaries {
        for (bucket, &value) in buckets.iter_mut().zip(values) {
            *bucket += i32::from((f64::from(boundary) <= value) | value.is_nan());
        }
    })
}
