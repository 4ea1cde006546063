//! The distinct values of a vector.

use foldhash::HashMap;

use super::items::{Items, collect};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::ops::movement::is_zero;
use crate::tensor::{DType, TensorType, make_room, refusal, with_room};

/// Outputs: the distinct values of a vector, in the order in which they appear, and each element's place among them.
pub(crate) struct Unique;

impl Operator for Unique {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 2)?;
        let input = Items::check(cx, 0)?;
        input.shape.fixed::<1>()?;
        cx.expect_output(0, input.dtype)?;
        let place_type = cx.output(1)?.dtype;
        let is_index = matches!(place_type, DType::I32 | DType::I64);
        ensure!(is_index, TypeMismatch, "output 1 wants int32 or int64, got {place_type}");
        Ok(Inferred::AtRunTime)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let TensorType { dtype, shape, .. } = cx.input(0)?.clone();
        let count = shape.elements();
        let place_type = cx.output(1)?.dtype;
        Ok(Prepared::dynamic(move |io| {
            let items = Items::of(io, 0, dtype)?;
            let mut seen = HashMap::default();
            let mut distinct = Vec::new();
            let mut places = with_room(count)?;
            for item in (0..count).map(|index| items.get(index)) {
                let key = if dtype.is_float() && is_zero(dtype, item) { &[] } else { item };
                seen.try_reserve(1).map_err(|_| refusal(size_of_val(&distinct[..])))?;
                make_room(&mut distinct, 1)?;
                places.push(*seen.entry(key).or_insert_with(|| {
                    distinct.push(item);
                    (distinct.len() as u64 - 1).to_le_bytes()
                }));
            }
            io.set_output(0, collect(dtype, &[distinct.len()].into(), &|index| distinct[index])?)?;
            io.set_output(1, collect(place_type, &shape, &|index| &places[index][..place_type.size()])?)
        }))
    }
}
