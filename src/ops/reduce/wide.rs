//! Reductions that the kernel for float lanes does not take: of plain integers, of `float64`, and products.

use super::{ReduceFunction, Reduction};
use crate::error::Result;
use crate::graph::Prepared;
use crate::kernels::Isa;
use crate::kernels::binary::BinaryFunction;
use crate::kernels::combine::sum_widening;
use crate::kernels::encoding::Encoding;
use crate::kernels::number::Number;
use crate::kernels::wide::Wide;
use crate::ops::FLOATS_PER_LINE;
use crate::ops::quantized::stored_range;
use crate::tensor::{DType, cast, cast_mut};

impl Reduction {
    /// Room for `count` elements, after which the next buffer is aligned for any type.
    pub(super) fn room(dtype: DType, count: usize) -> Result<usize> {
        dtype.byte_size(count.next_multiple_of(FLOATS_PER_LINE))
    }

    /// The bytes that [`Self::fold`] needs for the results of its steps but the last.
    pub(super) fn work_bytes(&self, dtype: DType) -> Result<usize> {
        let inner_steps = &self.groups[..self.groups.len() - 1];
        let room = |&[outer, _, inner]: &[usize; 3]| Self::room(dtype, outer * inner);
        inner_steps.iter().try_fold(0, |bytes: usize, group| Ok(bytes.saturating_add(room(group)?)))
    }

    /// For an input that is not empty. A mean is left as a sum. The input has the first of the types, and the
    /// results have the second. They differ only in a sum that [`sum_widening`] takes.
    pub(super) fn fold<'a>(
        &self,
        isa: Isa,
        function: ReduceFunction,
        [mut stored, dtype]: [DType; 2],
        mut from: &'a [u8],
        to: &mut [u8],
        mut work: &'a mut [u8],
    ) {
        for (index, &[outer, count, inner]) in self.groups.iter().enumerate() {
            let step = |to: &mut [u8]| match stored == dtype {
                true => function.step().fold(isa, dtype, [count, inner], from, to),
                false => sum_widening(isa, stored, [count, inner], from, to),
            };
            if index + 1 == self.groups.len() {
                return step(to);
            }
            let folded = work.split_off_mut(..outer * inner * dtype.size()).unwrap_or_default();
            step(folded);
            stored = dtype;
            from = folded;
        }
    }

    /// As [`Self::fold`], on 64-bit numbers, for any input and to the end of a mean.
    fn fold_wide<T: Number>(
        &self,
        isa: Isa,
        function: ReduceFunction,
        identity: T,
        from: &[T],
        to: &mut [T],
        work: &mut [u8],
    ) {
        if self.elements == 0 {
            to.fill(identity);
        } else {
            self.fold(isa, function, [T::DTYPE; 2], bytemuck::cast_slice(from), bytemuck::cast_slice_mut(to), work);
        }
        if function == ReduceFunction::Mean {
            to.iter_mut().for_each(|sum| *sum = sum.divided(self.count));
        }
    }
}

/// For plain integers and `float64`, if there are elements and the function is no mean.
pub(super) fn in_own_type(isa: Isa, function: ReduceFunction, dtype: DType, reduction: Reduction) -> Result<Prepared> {
    let work = reduction.work_bytes(dtype)?;
    let prepared = Prepared::new(move |io| {
        reduction.fold(isa, function, [dtype; 2], io.input(0), io.output(0), io.scratch());
        Ok(())
    });
    Ok(prepared.with_scratch(work))
}

/// For int32, if there are elements.
pub(super) fn mean_int32(isa: Isa, reduction: Reduction, results: usize) -> Result<Prepared> {
    /// The sums that are divided at a time.
    const CHUNK: usize = 128;
    let sum_bytes = Reduction::room(DType::I64, results)?;
    let scratch = sum_bytes.saturating_add(reduction.work_bytes(DType::I64)?);
    let prepared = Prepared::new(move |io| {
        let (sums, work) = io.scratch::<u8>().split_at_mut(sum_bytes);
        reduction.fold(isa, ReduceFunction::Mean, [DType::I32, DType::I64], io.input(0), sums, work);
        let counts = [reduction.count as i64; CHUNK];
        let mut means = [0; CHUNK];
        let outputs = io.output::<u8>(0).chunks_mut(CHUNK * size_of::<i32>());
        for (sums, output) in cast::<i64>(sums)[..results].chunks(CHUNK).zip(outputs) {
            let means = &mut means[..sums.len()];
            BinaryFunction::Div.apply_to_wide_integers(isa, DType::I64.bits(), sums, &counts, means)?;
            i64::narrow(isa, DType::I32, means, output);
        }
        Ok(())
    });
    Ok(prepared.with_scratch(scratch))
}

/// For plain integers and `float64`.
pub(super) fn on_wide_numbers<T: Wide + Number>(
    isa: Isa,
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
    let widened_bytes = if dtype == T::DTYPE { 0 } else { Reduction::room(T::DTYPE, reduction.elements)? };
    let result_bytes = Reduction::room(T::DTYPE, results)?;
    let scratch = widened_bytes.saturating_add(result_bytes).saturating_add(reduction.work_bytes(T::DTYPE)?);
    let prepared = Prepared::new(move |io| {
        let (widened, rest) = io.scratch::<u8>().split_at_mut(widened_bytes);
        let (folded, work) = rest.split_at_mut(result_bytes);
        let folded = &mut cast_mut::<T>(folded)[..results];
        let values = T::view(isa, dtype, io.input(0), cast_mut(widened));
        reduction.fold_wide(isa, function, identity, values, folded, work);
        T::narrow(isa, dtype, folded, io.output(0));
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
    let float_bytes = Reduction::room(DType::F32, reduction.elements.max(results))?;
    let double_bytes = Reduction::room(DType::F64, reduction.elements)?;
    let result_bytes = Reduction::room(DType::F64, results)?;
    let parts = [float_bytes, double_bytes, result_bytes, reduction.work_bytes(DType::F64)?];
    let prepared = Prepared::new(move |io| {
        let (floats, rest) = io.scratch::<u8>().split_at_mut(float_bytes);
        let (doubles, rest) = rest.split_at_mut(double_bytes);
        let (folded, work) = rest.split_at_mut(result_bytes);
        let floats = cast_mut::<f32>(floats);
        let folded = &mut cast_mut::<f64>(folded)[..results];
        let input = from.floats(isa, io.input(0), floats);
        let values = f64::view(isa, DType::F32, bytemuck::cast_slice(input), cast_mut(doubles));
        reduction.fold_wide(isa, function, f32::identity(function).into(), values, folded, work);
        to.write(isa, io.output(0), floats, &mut |output| {
            f64::narrow(isa, DType::F32, folded, bytemuck::cast_slice_mut(output))
        });
        Ok(())
    });
    Ok(prepared.with_scratch(parts.into_iter().fold(0, usize::saturating_add)))
}
