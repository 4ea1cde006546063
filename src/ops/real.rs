//! Lets an operator that is written for float32 take half-precision and quantised tensors too.

use super::FLOATS_PER_LINE;
use super::elementwise::buffers;
use super::quantized::Affine;
use crate::error::{Result, err};
use crate::graph::{Io, Operands, Prepare, Prepared, Value};
use crate::kernels::Clamp;
use crate::kernels::encoding::Encoding;
use crate::tensor::{DType, Shape, TensorType, cast_mut};

/// Whether the tensor holds 8- or 16-bit integers that stand for real numbers.
pub(crate) fn is_quantized(ty: &TensorType) -> bool {
    // Converters leave a scale of zero on plain integers.
    let has_scale = ty.quantization.as_ref().is_some_and(|quantization| quantization.scales != [0.0]);
    has_scale && matches!(ty.dtype, DType::I8 | DType::U8 | DType::I16)
}

/// Whether the tensor has an [`Encoding`].
pub(crate) fn is_real(ty: &TensorType) -> bool {
    is_quantized(ty) || matches!(ty.dtype, DType::F32 | DType::F16 | DType::BF16)
}

pub(crate) fn input_encoding(input: &TensorType) -> Result<Encoding> {
    Ok(match input.dtype {
        DType::F32 => Encoding::F32,
        DType::F16 => Encoding::F16,
        DType::BF16 => Encoding::BF16,
        DType::I8 | DType::U8 | DType::I16 => {
            let Affine { scale, zero_point, range } = Affine::of_input(input)?;
            Encoding::Affine { dtype: input.dtype, scale, zero_point, bounds: range }
        }
        dtype => return Err(err!(Unsupported, "wants float32, half-precision or quantised numbers, got {dtype}")),
    })
}

/// The encoding of an output. If it is quantised, it applies `clamp` too.
pub(crate) fn output_encoding(output: &Value, clamp: Clamp) -> Result<Encoding> {
    let mut encoding = input_encoding(&output.with_shape(Shape::scalar()))?;
    if let Encoding::Affine { scale, zero_point, bounds, .. } = &mut encoding {
        *bounds = clamp.quantized(*scale, *zero_point, *bounds);
    }
    Ok(encoding)
}

/// Checks that the first input has an [`Encoding`], and that the output has the same element type and one too.
pub(crate) fn expect_encodings(cx: &Operands<'_>) -> Result<()> {
    let input = cx.input(0)?;
    input_encoding(input)?;
    output_encoding(cx.expect_output(0, input.dtype)?, Clamp::NONE).map(drop)
}

/// `kernel(io, input, output, scratch)`.
pub(crate) type FloatKernel = Box<dyn Fn(&Io<'_>, &[f32], &mut [f32], &mut [u8]) + Send>;

/// Runs `kernel` from the first input to the output, converting each whole if it is not float32.
pub(crate) fn through_floats(cx: &Prepare<'_>, scratch: usize, kernel: FloatKernel) -> Result<Prepared> {
    let input = cx.input(0)?;
    let isa = cx.isa();
    let from = input_encoding(input)?;
    let to = output_encoding(cx.output(0)?, Clamp::NONE)?;
    let room = |elements: usize| match from {
        Encoding::F32 => Ok(0),
        _ => DType::F32.byte_size(elements.next_multiple_of(FLOATS_PER_LINE)),
    };
    let decoded = room(input.shape.elements())?;
    let computed = room(cx.output_shape(0).elements())?;
    let prepared = Prepared::new(move |io| {
        let (input, rest) = io.scratch::<u8>().split_at_mut(decoded);
        let (output, scratch) = rest.split_at_mut(computed);
        let input = from.floats(isa, io.input(0), cast_mut(input));
        to.write(isa, io.output(0), cast_mut(output), &mut |output| kernel(io, input, output, scratch));
        Ok(())
    });
    Ok(prepared.with_scratch(decoded.saturating_add(computed).saturating_add(scratch)))
}

/// `kernel(input, output)`, on whole rows.
pub(crate) type RowKernel = Box<dyn Fn(&[f32], &mut [f32]) + Send + Sync>;

/// As [`through_floats`], for a kernel that keeps the rows of `len` elements apart. A few are converted at a time, so
/// that the floats stay in the cache. `cost` is the work for one element, in additions.
pub(crate) fn rows_through_floats(cx: &Prepare<'_>, len: usize, cost: usize, kernel: RowKernel) -> Result<Prepared> {
    const BATCH_ELEMENTS: usize = 2048;
    let input = cx.input(0)?;
    let isa = cx.isa();
    let from = input_encoding(input)?;
    let to = output_encoding(cx.output(0)?, Clamp::NONE)?;
    let size = from.size();
    let elements = input.shape.elements();
    let converts = from != Encoding::F32;
    let batch = if converts { elements.min((BATCH_ELEMENTS / len.max(1)).max(1) * len) } else { elements };
    let room = if converts { DType::F32.byte_size(batch.next_multiple_of(FLOATS_PER_LINE))? } else { 0 };
    let prepared = Prepared::new(move |io| {
        let input = io.input::<u8>(0);
        let job = |first: usize, output: &mut [u8], scratch: &mut [u8]| {
            let [decoded, computed] = buffers(scratch);
            let input = &input[first * len * size..][..output.len()];
            for (input, output) in input.chunks(batch * size).zip(output.chunks_mut(batch * size)) {
                let input = from.floats(isa, input, decoded);
                to.write(isa, output, computed, &mut |output| kernel(input, output));
            }
        };
        io.pool().for_rows_with(io.output(0), len.saturating_mul(size), len.saturating_mul(cost), io.scratch(), &job);
        Ok(())
    });
    Ok(prepared.with_scratch(room.saturating_mul(2 * cx.pool().threads())))
}
