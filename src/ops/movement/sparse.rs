//! From the places of a few elements to a dense tensor, and back.

use super::carrier::Carrier;
use super::indices::{self, IndexInput};
use super::moves::Region;
use super::reshape::with_new_axis;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Shape, Tensor, TensorType, cast_mut};

/// Inputs: indices, the size of the new dimension, the value at an index, and the value elsewhere. An index out of
/// range marks nothing.
pub(crate) struct OneHot {
    pub axis: i64,
}

impl OneHot {
    // The positions of the inputs.
    const INDICES: usize = 0;
    const DEPTH: usize = 1;
    const ON: usize = 2;
    const OFF: usize = 3;
}

impl Operator for OneHot {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(4..=4, 1)?;
        let carrier = Carrier::of(cx, Self::ON)?;
        IndexInput::new(cx, Self::INDICES)?;
        carrier.scalar(cx, Self::ON)?;
        carrier.scalar(cx, Self::OFF)?;
        let depth = indices::sizes(&[cx.int(Self::DEPTH)?])?[0];
        Ok(Inferred::one(with_new_axis(&cx.input(Self::INDICES)?.shape, self.axis, depth)?))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let carrier = Carrier::of(cx, Self::ON)?;
        let hot = IndexInput::new(cx, Self::INDICES)?;
        let shape = cx.output_shape(0);
        carrier.check(shape)?;
        let (outer, depth, inner) = shape.split_at_axis(shape.axis(self.axis)?);
        let fill = Region::filling(shape).copy(cx, carrier);
        carrier.prepare(
            cx,
            Box::new(move |inputs, _, output| {
                let hot = hot.read(inputs.io);
                let on = inputs.get(Self::ON);
                fill.run(inputs.io.pool(), inputs.get(Self::OFF), output);
                for at in (0..outer * inner).filter(|&at| (0..depth as i64).contains(&hot.get(at))) {
                    let place = (at / inner * depth + hot.get(at) as usize) * inner + at % inner;
                    output[place * on.len()..][..on.len()].copy_from_slice(on);
                }
                Ok(())
            }),
        )
    }
}

/// Inputs: `[n, rank]` places, or `n` places in a vector; the shape; a value for each place, or one for all; and the
/// value elsewhere.
pub(crate) struct SparseToDense;

impl SparseToDense {
    // The positions of the inputs.
    const PLACES: usize = 0;
    const SHAPE: usize = 1;
    const VALUES: usize = 2;
    const DEFAULT: usize = 3;
}

impl Operator for SparseToDense {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(4..=4, 1)?;
        let carrier = Carrier::of(cx, Self::VALUES)?;
        let given = &cx.input(Self::PLACES)?.shape;
        let values = cx.input(Self::VALUES)?;
        carrier.scalar(cx, Self::DEFAULT)?;
        let shape = Shape::from_signed(&cx.ints(Self::SHAPE)?)?;
        let count = given.first().copied().unwrap_or(1);
        let fits = given.rank() <= 2 && given.get(1).copied().unwrap_or(1) == shape.rank();
        ensure!(fits, ShapeMismatch, "indices of shape {given} cannot index shape {shape}");
        let has_values = [1, count].contains(&values.shape.elements());
        ensure!(has_values, ShapeMismatch, "has {count} places and values {values}");
        IndexInput::new(cx, Self::PLACES)?;
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let carrier = Carrier::of(cx, Self::VALUES)?;
        let shape = cx.output_shape(0).clone();
        let count = cx.input(Self::PLACES)?.shape.first().copied().unwrap_or(1);
        let has_one_value = cx.input(Self::VALUES)?.shape.elements() == 1;
        let step = if has_one_value { 0 } else { carrier.size };
        carrier.check(&shape)?;
        // Every place in a scalar is the same, so only the last value stays.
        let first = if shape.rank() == 0 { count.saturating_sub(1) } else { 0 };
        let places = IndexInput::new(cx, Self::PLACES)?;
        let fill = Region::filling(&shape).copy(cx, carrier);
        let size = carrier.size;
        carrier.prepare(
            cx,
            Box::new(move |inputs, _, output| {
                let places = places.read(inputs.io);
                let values = inputs.get(Self::VALUES);
                fill.run(inputs.io.pool(), inputs.get(Self::DEFAULT), output);
                for entry in first..count {
                    let place = places.flatten(entry * shape.rank(), &shape)?;
                    output[place * size..][..size].copy_from_slice(&values[entry * step..][..size]);
                }
                Ok(())
            }),
        )
    }
}

/// The `int64 [n, rank]` places of the elements that are not zero.
pub(crate) struct Where;

impl Operator for Where {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        cx.expect_output(0, DType::I64)?;
        let dtype = cx.input(0)?.dtype;
        let is_real = dtype.size() > 0 && !matches!(dtype, DType::Complex64 | DType::Complex128);
        ensure!(is_real, Unsupported, "input 0 wants real numbers or bool, got {dtype}");
        Ok(Inferred::AtRunTime)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let TensorType { dtype, shape, .. } = cx.input(0)?.clone();
        Ok(Prepared::dynamic(move |io| {
            let elements = io.input::<u8>(0).chunks_exact(dtype.size()).enumerate();
            let found = elements.filter(|(_, element)| !is_zero(dtype, element)).map(|(at, _)| at);
            let mut places = Tensor::zeros(TensorType::new(DType::I64, [found.clone().count(), shape.rank()]))?;
            for (to, mut at) in cast_mut::<i64>(places.bytes.make_mut()?).chunks_mut(shape.rank().max(1)).zip(found) {
                for (to, size) in to.iter_mut().zip(shape.iter()).rev() {
                    *to = (at % size) as i64;
                    at /= size;
                }
            }
            io.set_output(0, places)
        }))
    }
}

/// Whether the bytes of a real element are zero, of either sign.
#[inline]
pub(crate) fn is_zero(dtype: DType, element: &[u8]) -> bool {
    const SIGN_BIT: u8 = 0x80;
    let sign = if dtype.is_float() { SIGN_BIT } else { 0 };
    element.split_last().is_none_or(|(top, rest)| top & !sign == 0 && rest.iter().all(|&byte| byte == 0))
}
