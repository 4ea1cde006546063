//! Quantises a tensor to a range that is fitted to it in each run.

use crate::error::Result;
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::simd::{Simd, dispatch};
use crate::tensor::{DType, Shape};

const STEPS: f32 = u8::MAX as f32;

/// Outputs: the `uint8` values, their scale and their zero point.
pub(crate) struct QuantizeToFit;

impl Operator for QuantizeToFit {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 3)?;
        for (index, dtype) in [DType::U8, DType::F32, DType::U8].into_iter().enumerate() {
            cx.expect_output(index, dtype)?;
        }
        Ok(Inferred::each(&[cx.input_of(0, &[DType::F32])?.shape.clone(), Shape::scalar(), Shape::scalar()]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        /// The elements that a thread takes at a time.
        const GRAIN: usize = 4096;
        let isa = cx.isa();
        Ok(Prepared::new(move |io| {
            let values = io.input::<f32>(0);
            let [below, above] = reach(isa, values);
            let scale = if below + above == 0.0 { 1.0 } else { (below + above) / STEPS };
            let zero_point = (below / scale).round_ties_even() as u8;
            io.output(1)[0] = scale;
            io.output(2)[0] = zero_point;
            io.pool().for_rows(io.output::<u8>(0), GRAIN, GRAIN, &|first, bytes| {
                quantize(isa, &values[first * GRAIN..][..bytes.len()], scale, zero_point, bytes);
            });
            Ok(())
        }))
    }
}

/// How far the values go below zero, and above it.
fn reach(isa: Isa, values: &[f32]) -> [f32; 2] {
    dispatch!(isa, |s| {
        let mut lowest = s.splat(0.0);
        let mut highest = s.splat(0.0);
        for vector in values.chunks(isa.lanes()) {
            lowest = s.min(lowest, s.load(vector));
            highest = s.max(highest, s.load(vector));
        }
        [s.max_lanes(s.neg(lowest)), s.max_lanes(highest)]
    })
}

fn quantize(isa: Isa, values: &[f32], scale: f32, zero_point: u8, bytes: &mut [u8]) {
    dispatch!(isa, |s| for (vector, bytes) in values.chunks(isa.lanes()).zip(bytes.chunks_mut(isa.lanes())) {
        let steps = s.add(s.round(s.div(s.load(vector), s.splat(scale))), s.splat(zero_point.into()));
        s.store_int(bytes, s.to_int(s.clamp(steps, s.splat(0.0), s.splat(STEPS))));
    })
}
