//! Converts between floats and quantised integers, and from one quantisation to another.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use super::elementwise::{Elementwise, buffers};
use super::quantized::stored_range;
use super::real::{input_encoding, output_encoding};
use super::{lookup, rescale};
use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::cast::{WORK, cast_block};
use crate::kernels::encoding::Encoding;
use crate::kernels::packed::{pack, unpack};
use crate::kernels::simd::dispatch;
use crate::kernels::{Clamp, Isa};
use crate::tensor::{DType, Quantization, TensorType, cast, cast_mut};

/// To the quantisation of the output, from floats or from another quantisation.
pub(crate) struct Quantize;

/// To float32, from quantised integers or half-precision floats.
pub(crate) struct Dequantize;

/// The elements that the general kernels convert at a time.
const CHUNK: usize = 256;

impl Operator for Quantize {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        let dtype = cx.output(0)?.dtype;
        ensure!(stored_range(dtype).is_some(), Unsupported, "cannot quantise to {dtype}");
        Ok(Inferred::one(&cx.input(0)?.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = cx.input(0)?;
        let output = cx.output(0)?;
        let changes = input.dtype != output.dtype || input.quantization != output.quantization;
        changes.then(|| rescale::requantize(cx)).flatten().unwrap_or_else(|| convert(cx))
    }
}

impl Operator for Dequantize {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        let dtype = cx.output(0)?.dtype;
        ensure!(dtype.is_float(), TypeMismatch, "output 0 wants float32, got {dtype}");
        Ok(Inferred::one(&cx.input(0)?.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        convert(cx)
    }
}

fn convert(cx: &Prepare<'_>) -> Result<Prepared> {
    let input = cx.input(0)?;
    let (Ok(from), Ok(to)) = (input_encoding(input), output_encoding(cx.output(0)?, Clamp::NONE)) else {
        return convert_generally(cx.isa(), input, &cx.output(0)?.with_shape(input.shape.clone()));
    };
    if from == to {
        return Ok(Prepared::view(0));
    }
    if from.size() == 1 && to.size() == 1 {
        return lookup::of_bytes(cx, lookup::tabulate_bytes(from, to, &|x| x));
    }
    let pass = Elementwise::new(cx, 1)?;
    let isa = cx.isa();
    Ok(match (from, to) {
        (Encoding::F32, _) => pass.run(move |input, output, _| to.encode(isa, cast(input[0]), output)),
        (_, Encoding::F32) => pass.run(move |input, output, _| from.decode(isa, input[0], cast_mut(output))),
        _ => pass.with_work(4).run(move |input, output, work| {
            let [reals] = buffers(work);
            to.encode(isa, from.floats(isa, input[0], reals), output)
        }),
    })
}

/// Takes packed and 32-bit integers, and scales for each channel or block.
fn convert_generally(isa: Isa, input: &TensorType, output: &TensorType) -> Result<Prepared> {
    let from = Stored::new(input)?;
    let to = Stored::new(output)?;
    if let Some(quantization) = &to.quantization {
        quantization.scales.iter().copied().try_for_each(super::quantized::check_scale)?;
    }
    let elements = input.shape.elements();
    Ok(Prepared::new(move |io| {
        let input = io.input::<u8>(0);
        let chunk_bytes = CHUNK * to.dtype.bits() / 8;
        io.pool().for_rows(io.output::<u8>(0), chunk_bytes, 8 * CHUNK, &|first, output| {
            let mut reals = [0.0; CHUNK];
            let buffers = &mut Buffers::new();
            for (chunk, output) in (first..).zip(output.chunks_mut(chunk_bytes)) {
                let reals = &mut reals[..CHUNK.min(elements - chunk * CHUNK)];
                from.read(isa, input, chunk * CHUNK, reals, buffers);
                to.write(isa, reals, chunk * CHUNK, output, buffers);
            }
        });
        Ok(())
    }))
}

/// The working memory for one chunk.
struct Buffers {
    /// For each element.
    scales: [f32; CHUNK],
    zero_points: [i32; CHUNK],
    unpacked: [i8; CHUNK],
    for_casts: [f64; CHUNK * WORK / size_of::<f64>()],
}

impl Buffers {
    fn new() -> Self {
        Self { scales: [0.0; _], zero_points: [0; _], unpacked: [0; _], for_casts: [0.0; _] }
    }
}

/// A tensor of floats, or of integers with any kind of quantisation.
struct Stored {
    dtype: DType,
    quantization: Option<Arc<Quantization>>,
    /// How many elements in a row share a scale.
    run: usize,
}

impl Stored {
    fn new(ty: &TensorType) -> Result<Self> {
        if ty.dtype.is_float() {
            return Ok(Self { dtype: ty.dtype, quantization: None, run: 1 });
        }
        ensure!(stored_range(ty.dtype).is_some(), Unsupported, "{} is not a quantised type", ty.dtype);
        let quantization = ty.quantization.clone().ok_or_else(|| err!(InvalidModel, "{ty} has no scale"))?;
        let Quantization { scales, axis, block_size, .. } = &*quantization;
        let count = scales.len();
        let elements = ty.shape.elements();
        let run = match *block_size {
            _ if count == 1 => Some(elements),
            0 => (ty.shape.get(*axis) == Some(&count)).then(|| ty.shape.split_at_axis(*axis).2),
            block => (count.checked_mul(block) == Some(elements)).then_some(block),
        };
        let run = run.ok_or_else(|| err!(ShapeMismatch, "{count} scales do not fit {ty}"))?.max(1);
        Ok(Self { dtype: ty.dtype, quantization: Some(quantization), run })
    }

    /// Gives each of `len` elements from `first` on its scale and zero point, so that one loop serves every layout.
    fn spread(&self, quantization: &Quantization, first: usize, len: usize, buffers: &mut Buffers) {
        let Quantization { scales, zero_points, .. } = quantization;
        let mut index = first / self.run % scales.len();
        let mut phase = first % self.run;
        let mut done = 0;
        while done < len {
            if self.run == 1 {
                let count = (scales.len() - index).min(len - done);
                buffers.scales[done..][..count].copy_from_slice(&scales[index..][..count]);
                buffers.zero_points[done..][..count].copy_from_slice(&zero_points[index..][..count]);
                done += count;
                index = 0;
            } else {
                let count = (self.run - phase).min(len - done);
                buffers.scales[done..][..count].fill(scales[index]);
                buffers.zero_points[done..][..count].fill(zero_points[index]);
                done += count;
                phase = 0;
                index = if index + 1 == scales.len() { 0 } else { index + 1 };
            }
        }
    }

    fn read(&self, isa: Isa, from: &[u8], first: usize, reals: &mut [f64], buffers: &mut Buffers) {
        let size = self.dtype.size();
        let len = reals.len();
        let (dtype, whole) = if size == 0 {
            unpack(isa, self.dtype, from, first, &mut buffers.unpacked[..len]);
            (DType::I8, cast_slice(&buffers.unpacked[..len]))
        } else {
            (self.dtype, &from[first * size..][..len * size])
        };
        cast_block(isa, dtype, DType::F64, whole, cast_slice_mut(reals), cast_slice_mut(&mut buffers.for_casts));
        let Some(quantization) = &self.quantization else { return };
        self.spread(quantization, first, len, buffers);
        dispatch!(isa, |_s| for ((real, &scale), &zero) in
            reals.iter_mut().zip(&buffers.scales).zip(&buffers.zero_points)
        {
            *real = (*real - f64::from(zero)) * f64::from(scale);
        })
    }

    /// `to` starts at element `first`.
    fn write(&self, isa: Isa, reals: &mut [f64], first: usize, to: &mut [u8], buffers: &mut Buffers) {
        let len = reals.len();
        if let (Some(quantization), Some((min, max))) = (&self.quantization, stored_range(self.dtype)) {
            self.spread(quantization, first, len, buffers);
            // LiteRT divides in single precision, which has the digits for all but 32-bit results.
            let is_single = self.dtype != DType::I32;
            dispatch!(isa, |_s| for ((real, &scale), &zero) in
                reals.iter_mut().zip(&buffers.scales).zip(&buffers.zero_points)
            {
                let steps = *real / f64::from(scale);
                let steps = if is_single { f64::from(steps as f32) } else { steps };
                *real = (steps.round() + f64::from(zero)).max(min.into()).min(max.into());
            });
        }
        let work = cast_slice_mut(&mut buffers.for_casts);
        if self.dtype.size() == 0 {
            let unpacked = &mut buffers.unpacked[..len];
            cast_block(isa, DType::F64, DType::I8, cast_slice(reals), cast_slice_mut(unpacked), work);
            pack(isa, self.dtype, unpacked, to);
        } else {
            cast_block(isa, DType::F64, self.dtype, cast_slice(reals), to, work);
        }
    }
}
