//! The distinct rows of a tensor.

use super::{set_outputs, vector};
use crate::error::Result;
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, try_collect, try_filled};

/// The input is `int64` or `float64`. Outputs: where each distinct row first is, which of them each row is, and how
/// often each occurs.
pub(crate) struct Unique {
    /// Whether they are in rising order, or else in that of their first places.
    pub sorts: bool,
}

impl Operator for Unique {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 3)?;
        cx.expect_outputs(DType::I64)?;
        cx.input_of(0, &[DType::I64, DType::F64])?.shape.axis(0)?;
        Ok(Inferred::AtRunTime)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = cx.input(0)?;
        let (_, count, width) = input.shape.split_at_axis(0);
        let is_float = input.dtype == DType::F64;
        let sorts = self.sorts;
        Ok(Prepared::dynamic(move |io| {
            // The bits of floats are in their order once those of the negative ones are inverted.
            let key = |&bits: &i64| if is_float && bits < 0 { bits ^ i64::MAX } else { bits };
            let keys = try_collect(io.input::<i64>(0).iter().map(key))?;
            let mut rows = try_collect((0..count).map(|row| (&keys[row * width..][..width], row)))?;
            rows.sort_unstable();
            let groups = try_collect(rows.chunk_by(|a, b| a.0 == b.0))?;
            let rank = |group: usize| [if sorts { group } else { groups[group][0].1 } as i64, group as i64];
            let mut order = try_collect((0..groups.len()).map(rank))?;
            order.sort_unstable();
            let ordered = || order.iter().map(|&[_, group]| groups[group as usize]);
            let mut numbers = try_filled(count, 0)?;
            for (number, group) in (0..).zip(ordered()) {
                group.iter().for_each(|&(_, row)| numbers[row] = number);
            }
            let firsts = try_collect(ordered().map(|group| group[0].1 as i64))?;
            let counts = try_collect(ordered().map(|group| group.len() as i64))?;
            set_outputs(io, vec![vector(&firsts)?, vector(&numbers)?, vector(&counts)?])
        }))
    }
}
