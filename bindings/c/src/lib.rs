//! The C API of Serin.
#![allow(unsafe_code, missing_docs)]

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use engine::{DType, Error, ErrorKind, Interpreter, Model, Result};

thread_local!(static LAST_ERROR: RefCell<CString> = RefCell::default());

fn guard(call: impl FnOnce() -> Result<()>) -> i32 {
    let result = catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| Err(Error::new(ErrorKind::Internal, "panic")));
    result.map_or_else(
        |error| {
            LAST_ERROR.set(CString::new(error.message()).unwrap_or_default());
            error.kind() as i32 + 1
        },
        |()| 0,
    )
}

unsafe fn slice<'a, T>(data: *const T, len: usize) -> &'a [T] {
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(data, len) } }
}

#[repr(C)]
pub struct SerinString {
    data: *const u8,
    size: usize,
}

#[repr(C)]
pub struct SerinTensorView {
    data: *const c_void,
    byte_size: usize,
    shape: *const i64,
    rank: usize,
    dtype: i32,
}

pub struct SerinInterpreter(Interpreter, Vec<(Vec<i64>, Vec<SerinString>)>);

#[unsafe(no_mangle)]
extern "C" fn serin_last_error() -> *const c_char {
    LAST_ERROR.with_borrow(|message| message.as_ptr())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn serin_model_create_from_file(path: *const c_char, _: *const c_void, out: &mut *mut Model) -> i32 {
    guard(|| {
        Model::from_file(&*unsafe { CStr::from_ptr(path) }.to_string_lossy())
            .map(|model| *out = Box::into_raw(model.into()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn serin_model_free(_: Option<Box<Model>>) {}

#[unsafe(no_mangle)]
extern "C" fn serin_interpreter_options_create(out: &mut *mut i32) -> i32 {
    *out = Box::into_raw(Box::new(1));
    0
}

#[unsafe(no_mangle)]
extern "C" fn serin_interpreter_options_set_threads(options: &mut i32, threads: i32) -> i32 {
    *options = threads;
    0
}

#[unsafe(no_mangle)]
extern "C" fn serin_interpreter_options_free(_: Option<Box<i32>>) {}

#[unsafe(no_mangle)]
extern "C" fn serin_interpreter_create(model: &Model, options: Option<&i32>, out: &mut *mut SerinInterpreter) -> i32 {
    let threads = options.map_or(1, |&threads| threads.max(1) as usize);
    guard(|| {
        engine::InterpreterOptions::new()
            .threads(threads)
            .create(model)
            .map(|new| *out = Box::into_raw(SerinInterpreter(new, Vec::new()).into()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn serin_interpreter_free(_: Option<Box<SerinInterpreter>>) {}

#[unsafe(no_mangle)]
extern "C" fn serin_interpreter_output_count(interpreter: &SerinInterpreter) -> usize {
    interpreter.0.outputs().len()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn serin_interpreter_set_input(
    it: &mut SerinInterpreter,
    index: usize,
    view: &SerinTensorView,
) -> i32 {
    guard(|| unsafe {
        let dtype = DType::from_code(view.dtype).ok_or_else(|| Error::new(ErrorKind::TypeMismatch, "unknown type"))?;
        let data = if dtype == DType::String {
            let strings = slice(view.data.cast::<SerinString>(), view.byte_size / size_of::<SerinString>());
            strings.iter().map(|string| slice(string.data, string.size)).collect()
        } else {
            vec![slice(view.data.cast(), view.byte_size)]
        };
        let shape = slice(view.shape.cast::<usize>(), view.rank);
        match dtype {
            DType::String => it.0.set_input(index, engine::TensorBuf::from_strings(shape, &data)?.view()),
            _ => it.0.set_input(index, engine::TensorView::from_bytes(dtype, shape, data[0])),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn serin_interpreter_invoke(interpreter: &mut SerinInterpreter) -> i32 {
    interpreter.1.clear();
    guard(|| interpreter.0.invoke())
}

#[unsafe(no_mangle)]
extern "C" fn serin_interpreter_output_view(it: &mut SerinInterpreter, index: usize, out: &mut SerinTensorView) -> i32 {
    guard(|| {
        let view = it.0.output(index)?;
        let (dtype, shape) = (view.dtype(), view.shape());
        let data: Vec<&[u8]> = if dtype == DType::String { view.strings()?.collect() } else { vec![view.bytes()] };
        let shape: Vec<i64> = shape.iter().map(|&size| size as i64).collect();
        let strings: Vec<_> = data.iter().map(|part| SerinString { data: part.as_ptr(), size: part.len() }).collect();
        let (data, byte_size) = match dtype {
            DType::String => (strings.as_ptr().cast(), size_of_val(&strings[..])),
            _ => (data[0].as_ptr().cast(), data[0].len()),
        };
        *out = SerinTensorView { data, byte_size, shape: shape.as_ptr(), rank: shape.len(), dtype: dtype as i32 };
        it.1.push((shape, strings));
        Ok(())
    })
}
