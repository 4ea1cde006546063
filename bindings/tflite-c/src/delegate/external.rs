//! A stand-in for the delegate that loads a vendor's plug-in. It loads nothing.

use std::ffi::{c_char, c_int};
use std::ptr;

use super::{Accelerator, Delegate};
use crate::report::{ERROR, OK, Status};

const MOST_OPTIONS: usize = 256;

/// `TfLiteExternalDelegateOptions`.
#[repr(C)]
struct Options {
    library_path: *const c_char,
    count: c_int,
    keys: [*const c_char; MOST_OPTIONS],
    values: [*const c_char; MOST_OPTIONS],
    insert: Option<extern "C" fn(Option<&mut Self>, *const c_char, *const c_char) -> Status>,
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteExternalDelegateOptionsDefault(library_path: *const c_char) -> Options {
    let unset = [ptr::null(); MOST_OPTIONS];
    Options { library_path, count: 0, keys: unset, values: unset, insert: Some(TfLiteExternalDelegateOptionsInsert) }
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteExternalDelegateOptionsInsert(
    options: Option<&mut Options>,
    key: *const c_char,
    value: *const c_char,
) -> Status {
    let Some(options) = options else { return ERROR };
    let position = options.count as usize;
    if position >= MOST_OPTIONS {
        return ERROR;
    }
    options.keys[position] = key;
    options.values[position] = value;
    options.count += 1;
    OK
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteExternalDelegateCreate(_options: *const Options) -> Box<Delegate> {
    Delegate::for_accelerator(Accelerator::External)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteExternalDelegateDelete(_: Option<Box<Delegate>>) {}
