//! The position of the largest or smallest element along an axis.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::arg_extreme::{LONGEST, Search};
use crate::kernels::broadcast::BLOCK;
use crate::kernels::wide::{Wide, is_integer};
use crate::tensor::{DType, cast_mut};

/// The inputs are the tensor and the axis. Of equal elements, the first is chosen.
pub(crate) struct ArgExtreme {
    pub largest: bool,
}

impl Operator for ArgExtreme {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let input = cx.input(0)?;
        let index_type = cx.output(0)?.dtype;
        let dtype = input.dtype;
        ensure!(dtype.is_float() || (is_integer(dtype) && dtype != DType::U64), Unsupported, "cannot order {input}");
        let is_index = matches!(index_type, DType::I32 | DType::I64);
        ensure!(is_index, TypeMismatch, "output 0 wants int32 or int64, got {index_type}");
        let axis = input.shape.axis(cx.int(1)?)?;
        let (outer, count, inner) = input.shape.split_at_axis(axis);
        ensure!(count > 0 || outer * inner == 0, ShapeMismatch, "axis {axis} of {input} is empty");
        let mut shape = input.shape.clone();
        shape.remove(axis);
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = cx.input(0)?;
        let dtype = input.dtype;
        let index_type = cx.output(0)?.dtype;
        let isa = cx.isa();
        let (outer, count, inner) = input.shape.split_at_axis(input.shape.axis(cx.int(1)?)?);
        let search = Search { count, inner, largest: self.largest };
        let has_lanes = matches!(dtype, DType::F32 | DType::I8 | DType::U8 | DType::I16) && count <= LONGEST;
        // Whole slabs are searched a batch at a time, into 32-bit positions.
        let batch = (BLOCK / inner.max(1)).clamp(1, outer.max(1));
        let batch = if has_lanes { batch } else { batch.min(BLOCK.div_ceil((count * inner).max(1))) };
        let positions = DType::I32.byte_size((batch * inner).next_multiple_of(16))?;
        let widened = if has_lanes { 0 } else { DType::F64.byte_size(batch * count * inner)? };
        let slab_bytes = count * inner * dtype.size();
        let row_bytes = index_type.byte_size(inner)?;
        let prepared = Prepared::new(move |io| {
            let input = io.input::<u8>(0);
            io.pool().for_rows_with(
                io.output::<u8>(0),
                row_bytes,
                count * inner,
                io.scratch(),
                &|first, output, scratch| {
                    let (positions, widened) = scratch.split_at_mut(positions);
                    for (output, slab) in output.chunks_mut(batch * row_bytes).zip((first..).step_by(batch)) {
                        let from = &input[slab * slab_bytes..][..output.len() / row_bytes * slab_bytes];
                        let to = &mut cast_mut::<i32>(positions)[..output.len() / index_type.size()];
                        match dtype {
                            _ if has_lanes => search.run(isa, dtype, from, to),
                            _ if dtype.is_float() => search.run_plainly(f64::view(dtype, from, cast_mut(widened)), to),
                            _ => search.run_plainly(i64::view(dtype, from, cast_mut(widened)), to),
                        }
                        let to = bytemuck::cast_slice::<i32, u8>(to);
                        match index_type {
                            DType::I64 => i64::widen(DType::I32, to, cast_mut(output)),
                            _ => output.copy_from_slice(to),
                        }
                    }
                },
            );
            Ok(())
        });
        Ok(prepared.with_scratch(positions.saturating_add(widened).saturating_mul(cx.pool().threads())))
    }
}
