//! Converts between floats and quantised integers, and from one quantisation to another.

use std::sync::Arc;

use super::elementwise::{Elementwise, buffers};
use super::quantized::stored_range;
use super::real::{input_encoding, output_encoding};
use super::{lookup, rescale};
use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Clamp;
use crate::kernels::encoding::Encoding;
use crate::kernels::wide::{Wide, pack, unpack};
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
        return convert_generally(input, &cx.output(0)?.with_shape(input.shape.clone()));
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
fn convert_generally(input: &TensorType, output: &TensorType) -> Result<Prepared> {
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
            for (chunk, output) in (first..).zip(output.chunks_mut(chunk_bytes)) {
                let reals = &mut reals[..CHUNK.min(elements - chunk * CHUNK)];
                from.read(input, chunk * CHUNK, reals);
                to.write(reals, chunk * CHUNK, output);
            }
        });
        Ok(())
    }))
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

    /// Calls `apply(values, scale, zero_point)` on each run of `values`, which start at element `first`.
    fn for_runs(&self, first: usize, mut values: &mut [f64], apply: impl Fn(&mut [f64], f64, f64)) {
        let Some(quantization) = &self.quantization else { return };
        let mut index = first / self.run % quantization.scales.len();
        let mut len = self.run - first % self.run;
        while let Some(run) = values.split_off_mut(..len.min(values.len())).filter(|run| !run.is_empty()) {
            apply(run, quantization.scales[index].into(), quantization.zero_points[index].into());
            index = if index + 1 == quantization.scales.len() { 0 } else { index + 1 };
            len = self.run;
        }
    }

    fn read(&self, from: &[u8], first: usize, reals: &mut [f64]) {
        let size = self.dtype.size();
        let len = reals.len();
        let whole = &from[first * size..][..len * size];
        if self.dtype.is_float() {
            return f64::widen(self.dtype, whole, reals);
        } else if size == 0 {
            let bytes = &mut [0; CHUNK][..len];
            unpack(self.dtype, from, first, bytes);
            reals.iter_mut().zip(bytes).for_each(|(real, stored)| *real = (*stored).into());
        } else {
            let integers = &mut [0; CHUNK][..len];
            i64::widen(self.dtype, whole, integers);
            reals.iter_mut().zip(integers).for_each(|(real, stored)| *real = (*stored as i32).into());
        }
        self.for_runs(first, reals, |run, scale, zero| run.iter_mut().for_each(|real| *real = (*real - zero) * scale));
    }

    /// `to` starts at element `first`.
    fn write(&self, reals: &mut [f64], first: usize, to: &mut [u8]) {
        let Some((min, max)) = stored_range(self.dtype) else { return f64::narrow(self.dtype, reals, to) };
        self.for_runs(first, reals, |run, scale, zero| {
            for real in run {
                // LiteRT divides in single precision, which has the digits for all but 32-bit results.
                let steps = if self.dtype == DType::I32 { *real / scale } else { f64::from((*real / scale) as f32) };
                *real = (steps.round() + zero).max(min.into()).min(max.into());
            }
        });
        if self.dtype.size() == 0 {
            let bytes = &mut [0; CHUNK][..reals.len()];
            bytes.iter_mut().zip(reals).for_each(|(stored, real)| *stored = *real as i8);
            pack(self.dtype, bytes, to);
        } else {
            let integers = &mut [0; CHUNK][..reals.len()];
            integers.iter_mut().zip(reals).for_each(|(stored, real)| *stored = *real as i64);
            i64::narrow(self.dtype, integers, to);
        }
    }
}
