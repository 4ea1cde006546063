//! Compares the elements of two tensors, which are broadcast together.

use bytemuck::cast_slice;

use super::elementwise::{Elementwise, broadcast_shape, buffers};
use super::quantized::Affine;
use super::real::{input_encoding, is_quantized};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::broadcast::Spread;
pub(crate) use crate::kernels::compare::Comparison;
use crate::kernels::fixed_point::Multiplier;
use crate::kernels::rescale::Integers;
use crate::kernels::simd::dispatch;
use crate::kernels::wide::is_integer;
use crate::kernels::{HAS_ROOM, Isa};
use crate::tensor::{DType, TensorType};

// The work for one element, in additions.
const RESCALED_COST: usize = 8;

/// LiteRT compares quantised numbers with this many bits after the point.
const FRACTION_BITS: u32 = 8;

/// Quantised tensors compare as the numbers that they stand for, with LiteRT's two exceptions: the numbers are
/// first rounded to 1/256, and int16 tensors are ordered by their stored values.
pub(crate) struct Compare(pub Comparison);

impl Operator for Compare {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let a = cx.input(0)?;
        let b = cx.input(1)?;
        ensure!(a.dtype == b.dtype, TypeMismatch, "wants inputs of one type, got {a} and {b}");
        cx.expect_output(0, DType::Bool)?;
        Ok(Inferred::one(broadcast_shape(cx, 2)?))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let a = cx.input(0)?;
        let b = cx.input(1)?;
        let dtype = a.dtype;
        let comparison = self.0;
        let isa = cx.isa();
        if dtype == DType::String {
            return compare_strings(cx, comparison);
        }
        let pass = Elementwise::new(cx, 2)?;
        let is_stored = dtype == DType::I16 && comparison.is_ordering();
        if !is_stored && let (Some(a), Some(b)) = (FixedPoint::of(a)?, FixedPoint::of(b)?) {
            return Ok(pass.costing(RESCALED_COST).with_work(2 * size_of::<i32>()).run(move |from, to, work| {
                let [left, right] = buffers::<i32, 2>(work).map(|buffer| &mut buffer[..to.len()]);
                a.read(isa, from[0], left);
                b.read(isa, from[1], right);
                comparison.apply(isa, DType::I32, cast_slice(left), cast_slice(right), to)
            }));
        }
        let are_scaled = !is_stored && is_quantized(a) && is_quantized(b);
        if are_scaled || (dtype == DType::BF16 && !HAS_ROOM) {
            let a = input_encoding(a)?;
            let b = input_encoding(b)?;
            return Ok(pass.with_work(2 * size_of::<f32>()).run(move |from, to, work| {
                let [left, right] = buffers(work);
                let left = a.floats(isa, from[0], left);
                let right = b.floats(isa, from[1], right);
                comparison.apply(isa, DType::F32, cast_slice(left), cast_slice(right), to)
            }));
        }
        ensure!(is_integer(dtype) || dtype.is_float(), Unsupported, "cannot compare {a}");
        Ok(pass.run(move |from, to, _| comparison.apply(isa, dtype, from[0], from[1], to)))
    }
}

/// Turns quantised values into the numbers that they stand for, with [`FRACTION_BITS`].
struct FixedPoint {
    stored: Integers,
    scale: Multiplier,
}

impl FixedPoint {
    /// For a quantised tensor whose steps are finer than whole numbers.
    fn of(ty: &TensorType) -> Result<Option<Self>> {
        if !is_quantized(ty) {
            return Ok(None);
        }
        let Affine { scale, zero_point, range } = Affine::of_input(ty)?;
        let stored = Integers { dtype: ty.dtype, zero_point, bounds: range };
        Ok((scale < 1.0).then(|| Self { stored, scale: Multiplier::new(scale) }))
    }

    fn read(&self, isa: Isa, stored: &[u8], numbers: &mut [i32]) {
        self.stored.read(isa, stored, numbers);
        let scale = self.scale;
        dispatch!(isa, |_s| for number in numbers {
            *number = scale.apply(*number << FRACTION_BITS);
        })
    }
}

fn compare_strings(cx: &Prepare<'_>, comparison: Comparison) -> Result<Prepared> {
    let spreads = [cx.input(0)?, cx.input(1)?].map(|input| Spread::new(&input.shape, cx.output_shape(0), 1));
    let [(left_run, left_step), (right_run, right_step)] = spreads.each_ref().map(Spread::run);
    // The shorter divides the longer.
    let run = left_run.min(right_run).max(1);
    let is_ordering = comparison.is_ordering();
    let wants_equal = comparison == Comparison::Equal;
    Ok(Prepared::new(move |io| {
        let a = io.strings(0)?;
        let b = io.strings(1)?;
        for (index, to) in io.output::<u8>(0).chunks_mut(run).enumerate() {
            let mut left = spreads[0].index(index * run);
            let mut right = spreads[1].index(index * run);
            for to in to {
                let (a, b) = (a.get(left), b.get(right));
                *to = u8::from(if is_ordering { comparison.holds(a, b) } else { (a == b) == wants_equal });
                left += left_step;
                right += right_step;
            }
        }
        Ok(())
    }))
}
