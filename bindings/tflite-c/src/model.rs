//! `TfLiteModel`.

use std::ffi::{CStr, c_char, c_void};
use std::path::Path;
use std::ptr;

use serin::{Model, Result};

use crate::report::{Callback, Reporter};
use crate::{c_slice, c_str};

/// Any bytes are a path on Unix.
#[cfg(unix)]
fn to_path(text: &CStr) -> Result<&Path> {
    use std::os::unix::ffi::OsStrExt;
    Ok(std::ffi::OsStr::from_bytes(text.to_bytes()).as_ref())
}

#[cfg(not(unix))]
fn to_path(text: &CStr) -> Result<&Path> {
    text.to_str().map(Path::new).map_err(|_| crate::invalid(format!("the path {text:?} is not UTF-8")))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteModelCreate(data: *const u8, size: usize) -> Option<Box<Model>> {
    // SAFETY: the API has the app keep `size` bytes at `data` for as long as the model and its interpreters live.
    unsafe { TfLiteModelCreateWithErrorReporter(data, size, None, ptr::null_mut()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteModelCreateWithErrorReporter(
    data: *const u8,
    size: usize,
    callback: Option<Callback>,
    user_data: *mut c_void,
) -> Option<Box<Model>> {
    // SAFETY: the API has the app keep `size` bytes at `data` unchanged for as long as the model and its interpreters live.
    let load = || Model::from_buffer(unsafe { c_slice(data, size, "the model's data")? });
    Reporter { callback, user_data }.attempt(load).ok().map(Box::new)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteModelCreateFromFile(path: *const c_char) -> Option<Box<Model>> {
    // SAFETY: the API has the app pass a C string as the path.
    unsafe { TfLiteModelCreateFromFileWithErrorReporter(path, None, ptr::null_mut()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteModelCreateFromFileWithErrorReporter(
    path: *const c_char,
    callback: Option<Callback>,
    user_data: *mut c_void,
) -> Option<Box<Model>> {
    // SAFETY: the API has the app pass a C string as the path.
    let load = || Model::from_file(to_path(unsafe { c_str(path, "the path")? })?);
    Reporter { callback, user_data }.attempt(load).ok().map(Box::new)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteModelDelete(_: Option<Box<Model>>) {}
