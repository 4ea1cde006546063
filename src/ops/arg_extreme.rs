//! The position of the largest or smallest element along an axis.

use super::FLOATS_PER_LINE;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::arg_extreme::{LONGEST, Search};
use crate::kernels::broadcast::BLOCK;
use crate::kernels::cast::cast_block;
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
        let (outer, count, inner) = input.shape.split_at_axis(input.shape.axis(cx.int(1)?)?);
        if count == 1 {
            return Ok(Prepared::new(|io| {
                io.output::<u8>(0).fill(0);
                Ok(())
            }));
        }
        let search = Search { count, inner, largest: self.largest };
        let slabs = Slabs::new(cx, search, outer)?;
        let scratch = slabs.position_bytes.saturating_add(slabs.widened_bytes).saturating_mul(cx.pool().threads());
        let prepared = Prepared::new(move |io| {
            let input = io.input::<u8>(0);
            let job = |first: usize, output: &mut [u8], scratch: &mut [u8]| slabs.run(input, first, output, scratch);
            io.pool().for_rows_with(io.output::<u8>(0), slabs.result_bytes, count * inner, io.scratch(), &job);
            Ok(())
        });
        Ok(prepared.with_scratch(scratch))
    }
}

/// Searches slabs of `[count, inner]` elements a batch at a time, into 32-bit positions.
struct Slabs {
    isa: Isa,
    search: Search,
    dtype: DType,
    index_type: DType,
    /// The type that the elements are searched in. Those of 64 bits have no vector kernel.
    searched: DType,
    batch: usize,
    /// The sizes of one slab and of its results.
    slab_bytes: usize,
    result_bytes: usize,
    /// The two parts of a thread's scratch.
    position_bytes: usize,
    widened_bytes: usize,
}

impl Slabs {
    fn new(cx: &Prepare<'_>, search: Search, slabs: usize) -> Result<Self> {
        let Search { count, inner, .. } = search;
        let dtype = cx.input(0)?.dtype;
        let index_type = cx.output(0)?.dtype;
        let searched = match dtype {
            DType::F32 | DType::I8 | DType::U8 | DType::I16 if count <= LONGEST => dtype,
            DType::Bool if count <= LONGEST => DType::U8,
            DType::F16 | DType::BF16 if count <= LONGEST => DType::F32,
            _ if dtype.is_float() => DType::F64,
            _ => DType::I64,
        };
        let widens = searched != dtype;
        // A batch gives about a block of results and, if it is widened, takes about a block of elements.
        let mut batch = (BLOCK / inner.max(1)).clamp(1, slabs.max(1));
        if widens {
            batch = batch.min(BLOCK.div_ceil((count * inner).max(1)));
        }
        Ok(Self {
            isa: cx.isa(),
            search,
            dtype,
            index_type,
            searched,
            batch,
            slab_bytes: count * inner * dtype.size(),
            result_bytes: index_type.byte_size(inner)?,
            position_bytes: DType::I32.byte_size((batch * inner).next_multiple_of(FLOATS_PER_LINE))?,
            widened_bytes: if widens {
                searched.byte_size((batch * count * inner).next_multiple_of(FLOATS_PER_LINE))?
            } else {
                0
            },
        })
    }

    /// Fills `output` with the results of the slabs from number `first` on.
    fn run(&self, input: &[u8], first: usize, output: &mut [u8], scratch: &mut [u8]) {
        let Self { isa, ref search, dtype, index_type, batch, slab_bytes, result_bytes, .. } = *self;
        let (positions, widened) = scratch.split_at_mut(self.position_bytes);
        for (output, slab) in output.chunks_mut(batch * result_bytes).zip((first..).step_by(batch)) {
            let from = &input[slab * slab_bytes..][..output.len() / result_bytes * slab_bytes];
            let found = &mut cast_mut::<i32>(positions)[..output.len() / index_type.size()];
            match self.searched {
                DType::F64 => search.run_plainly(f64::view(isa, dtype, from, cast_mut(widened)), found),
                DType::I64 => search.run_plainly(i64::view(isa, dtype, from, cast_mut(widened)), found),
                searched if searched == dtype => search.run(isa, dtype, from, found),
                searched => {
                    let widened = &mut widened[..from.len() / dtype.size() * searched.size()];
                    cast_block(isa, dtype, searched, from, widened, &mut []);
                    search.run(isa, searched, widened, found);
                }
            }
            let found = bytemuck::cast_slice::<i32, u8>(found);
            match index_type {
                DType::I64 => i64::widen(isa, DType::I32, found, cast_mut(output)),
                _ => output.copy_from_slice(found),
            }
        }
    }
}
