//! Converts between number types.
//!
//! Only a few pairs of types have a loop. The others go by way of a third type, a block at a time.

use super::encoding::Encoding;
use super::simd::dispatch;
use super::wide::{convert, is_integer, is_signed};
use super::{Clamp, HAS_ROOM, Isa};
use crate::tensor::{DType, cast, cast_mut};

/// The bytes of the widest real number.
const WIDE: usize = size_of::<f64>();

/// The working memory for each element. The longest way has three types between its ends.
pub(crate) const WORK: usize = 3 * WIDE;

/// Integers wrap; floats round towards zero on their way to integers; a complex number gives its real part. Neither type
/// is packed, and `work` has [`WORK`] bytes for each element, aligned for a double.
pub(crate) fn cast_block(isa: Isa, from: DType, to: DType, input: &[u8], output: &mut [u8], work: &mut [u8]) {
    use DType::*;
    let len = input.len() / from.size();
    let middle = match (from, to) {
        _ if from == to => return output.copy_from_slice(input),
        _ if is_integer(from) && is_integer(to) => return cast_integers(isa, from, to, input, output),
        _ if cast_directly(isa, from, to, input, output) => return,
        (F16 | BF16 | Complex64, _) => F32,
        (Complex128, _) => F64,
        (_, F16 | BF16 | Complex64) => F32,
        (_, Complex128) | (U64, _) => F64,
        (Bool | I8 | U8 | I16 | U16, _) => I32,
        // What is left goes from float32 or float64 to integers.
        _ => {
            let (integers, _) = work.split_at_mut(size_of::<i32>() * len);
            if truncate(isa, from, to, input, cast_mut(integers)) {
                return cast_integers(isa, I32, to, integers, output);
            }
            match (from, to) {
                (F32, _) => F64,
                (_, I32) => return convert(input, output, |value: f64| value as i32),
                (_, U64) => return convert(input, output, |value: f64| value as u64),
                (_, I64) => return convert(input, output, |value: f64| value as i64),
                _ => {
                    convert(input, work, |value: f64| value as i64);
                    return cast_integers(isa, I64, to, &work[..WIDE * len], output);
                }
            }
        }
    };
    let (between, work) = work.split_at_mut(WIDE * len);
    let between = &mut between[..middle.size() * len];
    cast_block(isa, from, middle, input, between, work);
    cast_block(isa, middle, to, between, output, work);
}

/// Returns whether the two types, which are not both integers, have a loop of their own.
fn cast_directly(isa: Isa, from: DType, to: DType, input: &[u8], output: &mut [u8]) -> bool {
    use DType::*;
    macro_rules! each {
        ($function:expr) => {
            dispatch!(isa, |_s| convert(input, output, $function))
        };
    }
    if let (Some(encoding), F32) = (Encoding::of_plain(from), to) {
        encoding.decode(isa, input, cast_mut(output));
        return true;
    }
    match (from, to) {
        (F32, F16) => Encoding::F16.encode(isa, cast(input), output),
        (F32, BF16) => Encoding::BF16.encode(isa, cast(input), output),
        (F32, F64) | (Complex64, Complex128) => each!(|value: f32| f64::from(value)),
        (F64, F32) | (Complex128, Complex64) => each!(|value: f64| value as f32),
        (Bool, F32) => each!(|truth: u8| f32::from(truth.min(1))),
        (U16, F32) if HAS_ROOM => each!(|value: u16| f32::from(value)),
        (I32, F32) => each!(|value: i32| value as f32),
        (I32, F64) => each!(|value: i32| f64::from(value)),
        (U32, F32) => each!(|value: u32| value as f32),
        (U32, F64) => each!(|value: u32| f64::from(value)),
        (I64, F32) => each!(|value: i64| value as f32),
        (I64, F64) => each!(|value: i64| value as f64),
        (U64, F64) => each!(|value: u64| value as f64),
        (F32, Bool) => each!(|value: f32| u8::from(value != 0.0)),
        (F64, Bool) => each!(|value: f64| u8::from(value != 0.0)),
        (F32, Complex64) => each!(|value: f32| [value, 0.0]),
        (Complex64, F32) => each!(|[real, _]: [f32; 2]| real),
        (Complex64, Bool) => each!(|[real, imaginary]: [f32; 2]| u8::from((real != 0.0) | (imaginary != 0.0))),
        (F64, Complex128) => convert(input, output, |value: f64| [value, 0.0]),
        (Complex128, F64) => convert(input, output, |[real, _]: [f64; 2]| real),
        (Complex128, Bool) => convert(input, output, |parts: [f64; 2]| u8::from(parts != [0.0; 2])),
        _ => return false,
    }
    true
}

/// Rounds float32 or float64 towards zero, and returns whether the results stand for those in `goal`: whether none had
/// to saturate. The compiler does not vectorise a conversion that saturates.
fn truncate(isa: Isa, from: DType, goal: DType, input: &[u8], output: &mut [i32]) -> bool {
    const LIMIT: f32 = -(i32::MIN as f32);
    // Only `uint64` saturates at zero. The narrower types wrap.
    let too_low = if goal == DType::U64 { -1.0 } else { -LIMIT };
    macro_rules! each {
        ($float:ty) => {
            dispatch!(isa, |_s| {
                let mut all_fit = true;
                for (to, &value) in output.iter_mut().zip(cast::<$float>(input)) {
                    let fits = (value > too_low.into()) & (value < LIMIT.into());
                    all_fit &= fits;
                    // SAFETY: `fits` says that the value is a number within the range of `i32`, and so is zero.
                    *to = unsafe { if fits { value } else { 0.0 }.to_int_unchecked() };
                }
                all_fit
            })
        };
    }
    if from == DType::F32 { each!(f32) } else { each!(f64) }
}

/// Rounds floats towards zero, to bytes within these bounds. NaN gives zero.
pub(crate) fn truncate_within(isa: Isa, [min, max]: [i8; 2], input: &[u8], output: &mut [u8]) {
    let bounds = Clamp { min: min.into(), max: max.into() };
    dispatch!(isa, |_s| convert(input, output, move |value: f32| {
        let bounded = bounds.apply(if value.is_nan() { 0.0 } else { value });
        // SAFETY: the value is a number between two bytes.
        unsafe { bounded.to_int_unchecked::<i32>() as i8 }
    }))
}

/// Between any two types that [`is_integer`].
pub(crate) fn cast_integers(isa: Isa, from: DType, to: DType, input: &[u8], output: &mut [u8]) {
    if to == DType::Bool || (from == DType::Bool && to.size() == 1) {
        return mark_nonzero(isa, from, input, output);
    }
    // Inverting the sign bit and then subtracting it extends the sign, so signed and unsigned types share a loop.
    let sign_bit = u64::from(is_signed(from)) << (from.bits() - 1);
    let highest_byte = if from == DType::Bool { 1 } else { u8::MAX };
    macro_rules! widen {
        ($wide:ty, |$value:ident: $narrow:ty| $read:expr) => {
            dispatch!(isa, |_s| convert(input, output, move |$value: $narrow| {
                (<$wide>::from($read) ^ sign_bit as $wide).wrapping_sub(sign_bit as $wide)
            }))
        };
    }
    macro_rules! narrow {
        ($wide:ty, $narrow:ty) => {
            dispatch!(isa, |_s| convert(input, output, |value: $wide| value as $narrow))
        };
    }
    match (from.size(), to.size()) {
        (1, 2) => widen!(u16, |value: u8| value.min(highest_byte)),
        (1, 4) => widen!(u32, |value: u8| value.min(highest_byte)),
        (1, 8) => widen!(u64, |value: u8| value.min(highest_byte)),
        (2, 4) => widen!(u32, |value: u16| value),
        (2, 8) => widen!(u64, |value: u16| value),
        (4, 8) => widen!(u64, |value: u32| value),
        (2, 1) => narrow!(u16, u8),
        (4, 1) => narrow!(u32, u8),
        (8, 1) => narrow!(u64, u8),
        (4, 2) => narrow!(u32, u16),
        (8, 2) => narrow!(u64, u16),
        (8, 4) => narrow!(u64, u32),
        _ => output.copy_from_slice(input),
    }
}

/// Writes zero for each zero of a real type, of either sign, and one for anything else.
pub(crate) fn mark_nonzero(isa: Isa, dtype: DType, input: &[u8], marks: &mut [u8]) {
    let magnitude_bits = !(u64::from(dtype.is_float()) << (dtype.bits() - 1));
    super::integer::with_width!(dtype, |T| dispatch!(isa, |_s| {
        convert(input, marks, move |bits: T| u8::from(bits & magnitude_bits as T != 0))
    }))
}
