//! A stand-in for the NNAPI delegate.

use std::ffi::{c_char, c_int, c_void};

use super::{Accelerator, Delegate};

/// `TfLiteNnapiDelegateOptions`.
#[repr(C)]
#[derive(Default)]
struct Options {
    execution_preference: c_int,
    accelerator_name: *const c_char,
    cache_dir: *const c_char,
    model_token: *const c_char,
    disallow_nnapi_cpu: c_int,
    allow_fp16: c_int,
    max_number_delegated_partitions: c_int,
    support_library: *mut c_void,
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteNnapiDelegateOptionsDefault() -> Options {
    const NO_PREFERENCE: c_int = -1;
    Options {
        execution_preference: NO_PREFERENCE,
        disallow_nnapi_cpu: 1,
        max_number_delegated_partitions: 3,
        ..Options::default()
    }
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteNnapiDelegateCreate(_options: *const Options) -> Box<Delegate> {
    Delegate::for_accelerator(Accelerator::Nnapi)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteNnapiDelegateDelete(_: Option<Box<Delegate>>) {}
