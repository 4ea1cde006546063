//! Reductions that the vector kernel does not take, on a copy of the input in 64-bit numbers.

use super::{ReduceFunction, Reduction};
use crate::error::Result;
use crate::graph::Prepared;
use crate::kernels::Isa;
use crate::kernels::encoding::Encoding;
use crate::kernels::number::{Number, fold_in_place};
use crate::kernels::wide::Wide;
use crate::ops::quantized::stored_range;
use crate::tensor::{DType, cast_mut};

impl Reduction {
    /// Leaves the `results` at the start of `values`.
    pub(super) fn fold<T: Number>(&self, function: ReduceFunction, identity: T, values: &mut [T], results: usize) {
        if self.elements == 0 {
            values[..results].fill(identity);
        } else {
            self.groups.iter().for_each(|&group| fold_in_place(function, values, group));
        }
        if function == ReduceFunction::Mean {
            values[..results].iter_mut().for_each(|sum| *sum = sum.divided(self.count));
        }
    }
}

/// For plain integers and `float64`.
pub(super) fn on_wide_numbers<T: Wide + Number>(
    function: ReduceFunction,
    dtype: DType,
    reduction: Reduction,
    results: usize,
) -> Result<Prepared> {
    // All ones, once it is narrowed, is the highest `uint32`.
    let range = if dtype == DType::U32 { Some((0, -1)) } else { stored_range(dtype) };
    let identity = match (function, range) {
        (ReduceFunction::Max, Some((lowest, _))) => bytemuck::cast(i64::from(lowest)),
        (ReduceFunction::Min, Some((_, highest))) => bytemuck::cast(i64::from(highest)),
        _ => T::identity(function),
    };
    let scratch = DType::F64.byte_size(reduction.elements.max(results))?;
    let prepared = Prepared::new(move |io| {
        let values = io.scratch::<T>();
        T::widen(dtype, io.input(0), &mut values[..reduction.elements]);
        reduction.fold(function, identity, values, results);
        T::narrow(dtype, &values[..results], io.output(0));
        Ok(())
    });
    Ok(prepared.with_scratch(scratch))
}

/// For anything that has an [`Encoding`].
pub(super) fn on_reals_widely(
    isa: Isa,
    function: ReduceFunction,
    [from, to]: [Encoding; 2],
    reduction: Reduction,
    results: usize,
) -> Result<Prepared> {
    let room = reduction.elements.max(results);
    let prepared = Prepared::new(move |io| {
        let (doubles, floats) = io.scratch::<u8>().split_at_mut(size_of::<f64>() * room);
        let doubles = cast_mut::<f64>(doubles);
        let floats = cast_mut::<f32>(floats);
        let input = from.floats(isa, io.input(0), floats);
        f64::widen(DType::F32, bytemuck::cast_slice(input), &mut doubles[..reduction.elements]);
        reduction.fold(function, f32::identity(function).into(), doubles, results);
        to.write(isa, io.output(0), floats, &mut |output| {
            f64::narrow(DType::F32, &doubles[..results], bytemuck::cast_slice_mut(output))
        });
        Ok(())
    });
    // A double and a float for each element.
    Ok(prepared.with_scratch(DType::F32.byte_size(room.saturating_mul(3))?))
}
