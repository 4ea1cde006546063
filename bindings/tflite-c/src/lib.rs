//! The TensorFlow Lite C API over Serin, for apps that swap one library file and change no code.
//!
//! Every exported function has the contract that its header in `include` gives it, and its `unsafe` blocks rely on
//! that. A NULL handle is an error, where TensorFlow Lite would crash.
#![allow(unsafe_code, non_snake_case)]

mod custom;
mod delegate;
mod entry;
mod int_array;
mod interpreter;
mod model;
mod options;
mod report;
mod signature;
mod tensor;

use std::ffi::{CStr, CString, c_char, c_int};
use std::slice;

use serin::{Error, ErrorKind, Result};

/// The release of TensorFlow Lite whose API this follows. Bindings compare it with the one that they were made for.
const API_VERSION: &CStr = c"2.19.0";

#[unsafe(no_mangle)]
extern "C" fn TfLiteVersion() -> *const c_char {
    API_VERSION.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteExtensionApisVersion() -> *const c_char {
    API_VERSION.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteSchemaVersion() -> c_int {
    3
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

/// A name as C sees it: up to its first NUL.
fn c_string(text: &str) -> CString {
    CString::new(text.split('\0').next().unwrap_or_default()).unwrap_or_default()
}

/// # Safety
/// `text` is NULL or a C string that outlives `'a`.
unsafe fn c_str<'a>(text: *const c_char, what: &str) -> Result<&'a CStr> {
    // SAFETY: it is not NULL, so this function's caller promises a C string that outlives `'a`.
    if text.is_null() { Err(invalid(format!("{what} is NULL"))) } else { Ok(unsafe { CStr::from_ptr(text) }) }
}

/// # Safety
/// `data` is NULL or points to `len` values that outlive `'a`.
unsafe fn c_slice<'a, T>(data: *const T, len: usize, what: &str) -> Result<&'a [T]> {
    match len {
        0 => Ok(&[]),
        _ if data.is_null() => Err(invalid(format!("{what} is NULL"))),
        _ if len > isize::MAX as usize / size_of::<T>() => Err(invalid(format!("{what} cannot have {len} elements"))),
        // SAFETY: the arms above rule out NULL and an overflow, and this function's caller promises the values.
        _ => Ok(unsafe { slice::from_raw_parts(data, len) }),
    }
}
