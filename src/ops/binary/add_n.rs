//! Sums many tensors.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::broadcast::BLOCK;
use crate::tensor::{DType, cast, cast_mut};

/// How many terms are added to a block of the sums while it is in the cache.
const GROUP: usize = 8;

/// The sum of any number of tensors of one shape.
pub(crate) struct AddN;

impl Operator for AddN {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=usize::MAX, 1)?;
        let first = cx.input_of(0, &[DType::F32, DType::F64, DType::I32, DType::I64])?;
        let count = cx.input_count();
        for index in 1..count {
            let other = cx.input_of(index, &[first.dtype])?;
            ensure!(other.shape == first.shape, ShapeMismatch, "input {index} wants {first}, got {other}");
        }
        cx.expect_output(0, first.dtype)?;
        Ok(Inferred::one(&first.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let dtype = cx.input(0)?.dtype;
        let count = cx.input_count();
        Ok(Prepared::new(move |io| {
            let sums = io.output::<u8>(0);
            let block = BLOCK * dtype.size();
            for group in (0..count).step_by(GROUP) {
                let terms: [&[u8]; GROUP] = std::array::from_fn(|index| io.input(group + index));
                io.pool().for_rows(sums, block, BLOCK * count.min(GROUP), &|first, sums| {
                    for (position, sums) in (first..).zip(sums.chunks_mut(block)) {
                        for (index, term) in (group..count).zip(terms) {
                            let term = &term[position * block..][..sums.len()];
                            if index == 0 { sums.copy_from_slice(term) } else { accumulate(dtype, term, sums) }
                        }
                    }
                });
            }
            Ok(())
        }))
    }
}

fn accumulate(dtype: DType, terms: &[u8], sums: &mut [u8]) {
    fn add<T: bytemuck::Pod>(terms: &[u8], sums: &mut [u8], add: impl Fn(T, T) -> T) {
        cast_mut(sums).iter_mut().zip(cast(terms)).for_each(|(sum, &term)| *sum = add(*sum, term));
    }
    match dtype {
        DType::F32 => add::<f32>(terms, sums, |a, b| a + b),
        DType::F64 => add::<f64>(terms, sums, |a, b| a + b),
        DType::I32 => add(terms, sums, i32::wrapping_add),
        _ => add(terms, sums, i64::wrapping_add),
    }
}
