//! Converts each element to the type of the output.

use super::elementwise::{Elementwise, buffers};
use super::quantized::stored_range;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::broadcast::BLOCK;
use crate::kernels::encoding::Encoding;
use crate::kernels::simd::dispatch;
use crate::kernels::wide::{Wide, convert, is_integer, pack, unpack};
use crate::tensor::{DType, cast, cast_mut};

/// Quantisation plays no part. Integers wrap; floats round towards zero on their way to integers; a complex number
/// gives its real part.
pub(crate) struct Cast;

/// The bytes of the widest real number, which a cast goes through if it has no loop of its own.
const WIDE: usize = size_of::<f64>();

/// The working memory for each element: two wide values for [`cast_widely`], and one more for [`cast_saturating`].
const WORK: usize = 3 * WIDE;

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
        let pass = Elementwise::new(cx, 1)?.with_work(WORK);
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
    let prepared = Prepared::new(move |io| {
        let (bytes, work) = io.scratch::<u8>().split_at_mut(UNPACKED_BYTES);
        let [unpacked, unpacked_result] = buffers::<u8, 2>(bytes);
        for (block, output) in io.output::<u8>(0).chunks_mut(BLOCK * to.bits() / 8).enumerate() {
            let first = block * BLOCK;
            let len = BLOCK.min(elements - first);
            let (from, input) = if is_packed(from) {
                unpack(from, io.input(0), first, cast_mut(&mut unpacked[..len]));
                (DType::I8, &unpacked[..len])
            } else {
                (from, &io.input(0)[first * from.size()..][..len * from.size()])
            };
            if is_packed(to) {
                cast_saturating(from, to, input, &mut unpacked_result[..len], work);
                pack(to, cast(&unpacked_result[..len]), output);
            } else {
                cast_block(isa, from, to, input, output, work);
            }
        }
        Ok(())
    });
    prepared.with_scratch(UNPACKED_BYTES + BLOCK * WORK)
}

/// To bytes in the range of a packed type.
fn cast_saturating(from: DType, to: DType, input: &[u8], output: &mut [u8], work: &mut [u8]) {
    let (doubles, work) = work.split_at_mut(WIDE * BLOCK);
    let doubles = &mut doubles[..WIDE * output.len()];
    let (min, max) = stored_range(to).unwrap_or_default();
    cast_widely(from, DType::F64, input, doubles, work);
    convert(doubles, output, |value: f64| (value as i32).clamp(min, max) as i8);
}

fn cast_block(isa: Isa, from: DType, to: DType, input: &[u8], output: &mut [u8], work: &mut [u8]) {
    match (Encoding::of_plain(from), Encoding::of_plain(to)) {
        (Some(from), Some(Encoding::F32)) => return from.decode(isa, input, cast_mut(output)),
        (Some(Encoding::F32), Some(to @ (Encoding::F16 | Encoding::BF16))) => {
            return to.encode(isa, cast(input), output);
        }
        _ => {}
    }
    match (from, to) {
        (DType::I32, DType::F32) => dispatch!(isa, |_s| convert(input, output, |value: i32| value as f32)),
        (DType::Bool, DType::F32) => dispatch!(isa, |_s| convert(input, output, |truth: u8| f32::from(truth != 0))),
        (DType::F32, DType::I32) => dispatch!(isa, |_s| convert(input, output, |value: f32| value as i32)),
        (DType::I64, DType::F32) => convert(input, output, |value: i64| value as f32),
        (DType::Complex64, DType::Complex128) => f64::widen(DType::F32, input, cast_mut(output)),
        (DType::Complex128, DType::Complex64) => f64::narrow(DType::F32, cast(input), output),
        _ => cast_widely(from, to, input, output, work),
    }
}

/// By way of 64-bit integers or floats.
fn cast_widely(from: DType, to: DType, input: &[u8], output: &mut [u8], work: &mut [u8]) {
    let len = input.len() / from.size();
    let [integers, reals] = buffers::<u8, 2>(work).map(|buffer| &mut buffer[..WIDE * len]);
    match from {
        _ if is_integer(from) && is_integer(to) => {
            return i64::narrow(to, i64::view(from, input, cast_mut(integers)), output);
        }
        DType::U64 => convert(input, reals, |value: u64| value as f64),
        DType::Complex64 if to == DType::Bool => convert(input, reals, |parts: [f32; 2]| f64::from(parts != [0.0; 2])),
        DType::Complex128 if to == DType::Bool => convert(input, reals, |parts: [f64; 2]| f64::from(parts != [0.0; 2])),
        DType::Complex64 => convert(input, reals, |[real, _]: [f32; 2]| f64::from(real)),
        DType::Complex128 => convert(input, reals, |[real, _]: [f64; 2]| real),
        _ if from.is_float() => f64::widen(from, input, cast_mut(reals)),
        _ => {
            i64::widen(from, input, cast_mut(integers));
            convert(integers, reals, |value: i64| value as f64);
        }
    }
    match to {
        DType::Bool => convert(reals, output, |value: f64| u8::from(value != 0.0)),
        DType::U64 => convert(reals, output, |value: f64| value as u64),
        DType::I32 => convert(reals, output, |value: f64| value as i32),
        DType::Complex64 => convert(reals, output, |value: f64| [value as f32, 0.0]),
        DType::Complex128 => convert(reals, output, |value: f64| [value, 0.0]),
        _ if to.is_float() => f64::narrow(to, cast(reals), output),
        _ => {
            convert(reals, integers, |value: f64| value as i64);
            i64::narrow(to, cast(integers), output);
        }
    }
}
