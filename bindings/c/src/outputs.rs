//! An interpreter's outputs.

use std::ffi::{c_char, c_void};

use engine::DType;

use crate::arguments::{array_mut, give, text};
use crate::dtypes::{self, SerinDType};
use crate::info::SerinTensorInfo;
use crate::interpreter::{SerinInterpreter, Session, reading};
use crate::status::*;
use crate::tensor::SerinTensorView;

/// The index of the output with this name, which is its name in a signature or the tensor's own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_output_index(
    interpreter: Option<&SerinInterpreter>,
    name: *const c_char,
    out: Option<&mut usize>,
) -> SerinStatus {
    reading(interpreter, |session| {
        // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
        give(out, || Ok(session.interpreter.output_index(unsafe { text(name, "name") }?)?))
    })
}

/// An output as the model declares it. What it points to is valid until the interpreter is freed.
#[unsafe(no_mangle)]
pub extern "C" fn serin_interpreter_output_info(
    interpreter: Option<&SerinInterpreter>,
    index: usize,
    out: Option<&mut SerinTensorInfo>,
) -> SerinStatus {
    reading(interpreter, |session @ Session { interpreter, .. }| {
        give(out, || Ok(session.entry().outputs.info(interpreter.outputs(), interpreter.output_index(index)?)))
    })
}

/// An output of the last invoke, with no copy. The view is valid until the next invoke, prepare or free.
#[unsafe(no_mangle)]
pub extern "C" fn serin_interpreter_output_view(
    interpreter: Option<&SerinInterpreter>,
    index: usize,
    out: Option<&mut SerinTensorView>,
) -> SerinStatus {
    reading(interpreter, |session| {
        let output = session.interpreter.output(index)?;
        give(out, || session.entry().outputs.parts(index).view(output))
    })
}

/// Copies an output to the caller's buffer, which must have its type and its exact size.
/// To copy strings, pass the output's view to `serin_tensor_create`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_output_values(
    interpreter: Option<&SerinInterpreter>,
    index: usize,
    dtype: SerinDType,
    data: *mut c_void,
    byte_size: usize,
) -> SerinStatus {
    reading(interpreter, |Session { interpreter, .. }| {
        let output = interpreter.output(index)?;
        let dtype = dtypes::dtype(dtype)?;
        let name = interpreter.outputs()[index].name().escape_debug();
        let bytes = output.bytes();
        if dtype != output.dtype() || dtype == DType::String {
            return Err(Failure(
                SERIN_TYPE_MISMATCH,
                format!("output '{name}' is {output}, not flat bytes of {dtype}"),
            ));
        }
        if byte_size != bytes.len() {
            let message = format!("output '{name}' is {output}, which takes {} bytes, got {byte_size}", bytes.len());
            return Err(Failure(SERIN_SIZE_MISMATCH, message));
        }
        // SAFETY: `serin.h` has the app pass a buffer as long as the size beside it, and lets it write to no output.
        unsafe { array_mut(data.cast(), byte_size, "data") }?.copy_from_slice(bytes);
        Ok(())
    })
}

/// Converts each of an output's `count` elements to a real number: floats of any width, booleans, and integers, which
/// are dequantised if the output is quantised.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_output_floats(
    interpreter: Option<&SerinInterpreter>,
    index: usize,
    floats: *mut f32,
    count: usize,
) -> SerinStatus {
    reading(interpreter, |session| {
        // SAFETY: `serin.h` has the app pass a buffer as long as the size beside it, and lets it write to no output.
        Ok(session.interpreter.output(index)?.read_floats(unsafe { array_mut(floats, count, "floats") }?)?)
    })
}
