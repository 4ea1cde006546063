//! Converts each element to the type of the output.

use super::elementwise::{Elementwise, buffers};
use super::quantized::stored_range;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::broadcast::BLOCK;
use crate::kernels::cast::{WORK, cast_block, truncate_within};
use crate::kernels::packed::{pack, unpack};
use crate::kernels::wide::is_integer;
use crate::tensor::{DType, cast, cast_mut};

/// Quantisation plays no part. Integers wrap; floats round towards zero on their way to integers; a complex number
/// gives its real part.
pub(crate) struct Cast;

impl Operator for Cast {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        let input = cx.input(0)?;
        let from = input.dtype;
        let to = cx.output(0)?.dtype;
        let is_number = |dtype: DType| dtype.is_sized() && dtype != DType::Resource;
        ensure!(from == to || (is_number(from) && is_number(to)), Unsupported, "cannot cast {from} to {to}");
        Ok(Inferred::one(&input.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = cx.input(0)?;
        let from = input.dtype;
        let to = cx.output(0)?.dtype;
        let isa = cx.isa();
        if from == to {
            return Ok(Prepared::view(0));
        }
        if is_packed(from) || is_packed(to) {
            return Ok(cast_packed(isa, from, to, input.shape.elements()));
        }
        let is_one_step = is_integer(from) && is_integer(to);
        let pass = Elementwise::new(cx, 1)?.with_work(if is_one_step { 0 } else { WORK });
        Ok(pass.run(move |input, output, work| cast_block(isa, from, to, input[0], output, work)))
    }
}

/// Whether several elements of a number type share a byte.
fn is_packed(dtype: DType) -> bool {
    dtype.size() == 0
}

/// Casts a block at a time, with a byte for each element of whichever side is packed.
fn cast_packed(isa: Isa, from: DType, to: DType, elements: usize) -> Prepared {
    const UNPACKED_BYTES: usize = 2 * BLOCK;
    const SATURATING_WORK: usize = 2 * size_of::<i32>() + WORK;
    let prepared = Prepared::new(move |io| {
        let (bytes, work) = io.scratch::<u8>().split_at_mut(UNPACKED_BYTES);
        let [unpacked, unpacked_result] = buffers::<u8, 2>(bytes);
        for (block, output) in io.output::<u8>(0).chunks_mut(BLOCK * to.bits() / 8).enumerate() {
            let first = block * BLOCK;
            let len = BLOCK.min(elements - first);
            let (from, input) = if is_packed(from) {
                unpack(isa, from, io.input(0), first, cast_mut(&mut unpacked[..len]));
                (DType::I8, &unpacked[..len])
            } else {
                (from, &io.input(0)[first * from.size()..][..len * from.size()])
            };
            if is_packed(to) {
                cast_saturating(isa, from, to, input, &mut unpacked_result[..len], work);
                pack(isa, to, cast(&unpacked_result[..len]), output);
            } else {
                cast_block(isa, from, to, input, output, work);
            }
        }
        Ok(())
    });
    prepared.with_scratch(UNPACKED_BYTES + BLOCK * SATURATING_WORK)
}

/// To bytes in the range of a packed type.
fn cast_saturating(isa: Isa, from: DType, to: DType, input: &[u8], output: &mut [u8], work: &mut [u8]) {
    let (words, work) = work.split_at_mut(2 * size_of::<i32>() * BLOCK);
    let [floats, integers] = buffers::<u8, 2>(words).map(|buffer| &mut buffer[..size_of::<i32>() * output.len()]);
    let floats = match from {
        DType::F32 => input,
        // These could round up to a whole number on their way to float32.
        DType::F64 | DType::Complex128 => {
            cast_block(isa, from, DType::I32, input, integers, work);
            cast_block(isa, DType::I32, DType::F32, integers, floats, work);
            floats
        }
        _ => {
            cast_block(isa, from, DType::F32, input, floats, work);
            floats
        }
    };
    let (min, max) = stored_range(to).unwrap_or_default();
    truncate_within(isa, [min as i8, max as i8], floats, output);
}
