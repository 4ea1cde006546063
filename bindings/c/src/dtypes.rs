//! Element types.

use std::ffi::{CStr, c_char};

use engine::DType;

use crate::status::{Failure, Result, SERIN_TYPE_MISMATCH};

/// An element type. The numbers are those of TensorFlow Lite's `TfLiteType`.
pub type SerinDType = i32;

/// `float`.
pub const SERIN_FLOAT32: SerinDType = 1;
/// `int32_t`.
pub const SERIN_INT32: SerinDType = 2;
/// `uint8_t`.
pub const SERIN_UINT8: SerinDType = 3;
/// `int64_t`.
pub const SERIN_INT64: SerinDType = 4;
/// `SerinString`.
pub const SERIN_STRING: SerinDType = 5;
/// One byte: zero for false, anything else for true.
pub const SERIN_BOOL: SerinDType = 6;
/// `int16_t`.
pub const SERIN_INT16: SerinDType = 7;
/// Two `float`s, the real part first.
pub const SERIN_COMPLEX64: SerinDType = 8;
/// `int8_t`.
pub const SERIN_INT8: SerinDType = 9;
/// IEEE half precision.
pub const SERIN_FLOAT16: SerinDType = 10;
/// `double`.
pub const SERIN_FLOAT64: SerinDType = 11;
/// Two `double`s, the real part first.
pub const SERIN_COMPLEX128: SerinDType = 12;
/// `uint64_t`.
pub const SERIN_UINT64: SerinDType = 13;
/// The 32-bit number of a variable or hash table.
pub const SERIN_RESOURCE: SerinDType = 14;
/// An opaque value, such as a list of tensors.
pub const SERIN_VARIANT: SerinDType = 15;
/// `uint32_t`.
pub const SERIN_UINT32: SerinDType = 16;
/// `uint16_t`.
pub const SERIN_UINT16: SerinDType = 17;
/// Signed, two to a byte, the low half first.
pub const SERIN_INT4: SerinDType = 18;
/// The upper half of a `float`.
pub const SERIN_BFLOAT16: SerinDType = 19;
/// Signed, four to a byte, the low bits first.
pub const SERIN_INT2: SerinDType = 20;
/// Unsigned, two to a byte, the low half first.
pub const SERIN_UINT4: SerinDType = 21;

pub(crate) fn dtype(code: SerinDType) -> Result<DType> {
    DType::from_code(code).ok_or_else(|| Failure(SERIN_TYPE_MISMATCH, format!("{code} is not an element type")))
}

/// The name of an element type, such as `float32`; `unknown` for a number that is none.
#[unsafe(no_mangle)]
pub extern "C" fn serin_dtype_name(dtype: SerinDType) -> *const c_char {
    #[rustfmt::skip]
    const NAMES: [&CStr; 22] = [
        c"unknown", c"float32", c"int32", c"uint8", c"int64", c"string", c"bool", c"int16", c"complex64", c"int8",
        c"float16", c"float64", c"complex128", c"uint64", c"resource", c"variant", c"uint32", c"uint16", c"int4",
        c"bfloat16", c"int2", c"uint4",
    ];
    NAMES.get(dtype as usize).unwrap_or(&NAMES[0]).as_ptr()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn type_names_are_the_engines() {
        for code in -1..40 {
            // SAFETY: the function returns a literal.
            let name = unsafe { CStr::from_ptr(serin_dtype_name(code)) };
            assert_eq!(name.to_str().unwrap(), DType::from_code(code).map_or("unknown", DType::name));
        }
    }
}
