//! An interpreter's inputs.

use std::ffi::{c_char, c_void};

use engine::{DType, Interpreter};

use crate::arguments::{array, give, required, text};
use crate::dtypes::{self, SerinDType};
use crate::info::SerinTensorInfo;
use crate::interpreter::{SerinInterpreter, Session, reading, writing};
use crate::status::*;
use crate::tensor::{self, Given, SerinMutableTensorView, SerinString, SerinTensorView, Sizes};

/// Names the input in a failure to read the caller's arguments.
#[cold]
fn about(interpreter: &Interpreter, index: usize, failure: Failure) -> Failure {
    match interpreter.input_index(index) {
        Ok(index) => failure.about("input", interpreter.inputs()[index].name()),
        Err(error) => error.into(),
    }
}

/// The index of the input with this name, which is its name in a signature or the tensor's own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_input_index(
    interpreter: Option<&SerinInterpreter>,
    name: *const c_char,
    out: Option<&mut usize>,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
    reading(interpreter, |session| give(out, || Ok(session.interpreter.input_index(unsafe { text(name, "name") }?)?)))
}

/// An input as the model declares it. What it points to is valid until the interpreter is freed.
#[unsafe(no_mangle)]
pub extern "C" fn serin_interpreter_input_info(
    interpreter: Option<&SerinInterpreter>,
    index: usize,
    out: Option<&mut SerinTensorInfo>,
) -> SerinStatus {
    reading(interpreter, |session @ Session { interpreter, .. }| {
        give(out, || Ok(session.entry().inputs.info(interpreter.inputs(), interpreter.input_index(index)?)))
    })
}

/// Copies a tensor into an input, which keeps the value until it is set again. The data may be one of this
/// interpreter's own views.
/// The type must be the input's. The first dimension and the free ones may have new sizes, and so may any if the model
/// declares no shape; other changes need `serin_interpreter_resize_input` first. No allocate step is needed. If the
/// model cannot take the new sizes, the next invoke or prepare says so.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_set_input(
    interpreter: *mut SerinInterpreter,
    index: usize,
    tensor: Option<&SerinTensorView>,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle, and a view whose pointers lead to as much as it says, or NULL.
    unsafe {
        writing(interpreter, |Session { interpreter, .. }| match Given::read(required(tensor, "tensor")?) {
            Ok(given) => Ok(interpreter.set_input(index, given.view())?),
            Err(failure) => Err(about(interpreter, index, failure)),
        })
    }
}

/// Copies a flat array of `dtype`, which must be the input's type and not `SERIN_STRING`.
/// This and the other flat setters keep the input's shape, unless it is one free dimension.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_set_input_values(
    interpreter: *mut SerinInterpreter,
    index: usize,
    dtype: SerinDType,
    data: *const c_void,
    byte_size: usize,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle, and an array as long as the size beside it, or NULL.
    unsafe {
        writing(interpreter, |Session { interpreter, .. }| {
            let dtype = dtypes::dtype(dtype).map_err(|failure| about(interpreter, index, failure))?;
            let info = &interpreter.inputs()[interpreter.input_index(index)?];
            if dtype != info.dtype() || dtype == DType::String {
                let message = format!("input '{}' wants {info}, got flat bytes of {dtype}", info.name().escape_debug());
                return Err(Failure(SERIN_TYPE_MISMATCH, message));
            }
            Ok(interpreter.set_input_bytes(index, array(data.cast(), byte_size, "data")?)?)
        })
    }
}

/// Copies a flat array of strings into a string input.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_set_input_strings(
    interpreter: *mut SerinInterpreter,
    index: usize,
    strings: *const SerinString,
    count: usize,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle, and `count` strings as long as they say, or NULL.
    unsafe {
        writing(interpreter, |s| Ok(s.interpreter.set_input_strings(index, &tensor::read_strings(strings, count)?)?))
    }
}

/// Converts a flat array of real numbers into an input that is quantised, or a float of any width.
/// Quantising rounds to the nearest integer, away from zero on a tie, and saturates.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_set_input_floats(
    interpreter: *mut SerinInterpreter,
    index: usize,
    floats: *const f32,
    count: usize,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle, and an array as long as the size beside it, or NULL.
    unsafe { writing(interpreter, |s| Ok(s.interpreter.set_input_floats(index, array(floats, count, "floats")?)?)) }
}

/// Converts a number to the type of an input that has one element: any integer or float type, or from 0 and 1 a bool.
/// A value that does not fit is `SERIN_INVALID_VALUE`. It is stored as it is, even if the input is quantised.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_set_input_scalar_int(
    interpreter: *mut SerinInterpreter,
    index: usize,
    value: i64,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle or NULL.
    unsafe { writing(interpreter, |session| Ok(session.interpreter.set_input_scalar(index, value)?)) }
}

/// As `serin_interpreter_set_input_scalar_int`. A fraction does not fit an integer type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_set_input_scalar_float(
    interpreter: *mut SerinInterpreter,
    index: usize,
    value: f64,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle or NULL.
    unsafe { writing(interpreter, |session| Ok(session.interpreter.set_input_scalar(index, value)?)) }
}

/// Gives an input a shape of any rank. If the shape is new, the input is zeroed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_resize_input(
    interpreter: *mut SerinInterpreter,
    index: usize,
    shape: *const i64,
    rank: usize,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle, and an array as long as the size beside it, or NULL.
    unsafe {
        writing(interpreter, |Session { interpreter, .. }| match Sizes::read(shape, rank) {
            Ok(sizes) => Ok(interpreter.resize_input(index, sizes.get())?),
            Err(failure) => Err(about(interpreter, index, failure)),
        })
    }
}

/// An input's present shape and value. The view is valid until the input is resized or, if it holds strings, set.
#[unsafe(no_mangle)]
pub extern "C" fn serin_interpreter_input_view(
    interpreter: Option<&SerinInterpreter>,
    index: usize,
    out: Option<&mut SerinTensorView>,
) -> SerinStatus {
    reading(interpreter, |session| {
        let input = session.interpreter.input(index)?;
        give(out, || session.entry().inputs.parts(index).view(input))
    })
}

/// An input to fill in place, with no copy. The view is valid, through any number of invokes, until the input is
/// resized. Do not write to it during an invoke.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_input_mutable_view(
    interpreter: *mut SerinInterpreter,
    index: usize,
    out: Option<&mut SerinMutableTensorView>,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle or NULL.
    unsafe {
        writing(interpreter, |session| {
            let (interpreter, entry) = session.split();
            let input = interpreter.input_mut(index)?;
            give(out, || Ok(entry.inputs.parts(index).view_mut(input)))
        })
    }
}
