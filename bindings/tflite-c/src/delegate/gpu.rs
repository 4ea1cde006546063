//! Stand-ins for the GPU delegates of Android and Linux: the current one, and the older two for OpenGL and OpenCL.

use std::ffi::{c_char, c_int, c_uint, c_void};

use super::{Accelerator, Delegate, refuse_gpu_buffer};
use crate::report::{ERROR, Status};

/// `TfLiteGpuDelegateOptionsV2`.
#[repr(C)]
#[derive(Default)]
struct Options {
    is_precision_loss_allowed: i32,
    inference_preference: i32,
    inference_priorities: [i32; 3],
    experimental_flags: i64,
    max_delegated_partitions: i32,
    serialization_dir: *const c_char,
    model_token: *const c_char,
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteGpuDelegateOptionsV2Default() -> Options {
    const AS_THE_PRIORITIES_SAY: i32 = -1;
    const PRIORITY_AUTO: i32 = 0;
    const PRIORITY_MAX_PRECISION: i32 = 1;
    const ENABLE_QUANT: i64 = 1;
    Options {
        is_precision_loss_allowed: AS_THE_PRIORITIES_SAY,
        inference_priorities: [PRIORITY_MAX_PRECISION, PRIORITY_AUTO, PRIORITY_AUTO],
        experimental_flags: ENABLE_QUANT,
        max_delegated_partitions: 1,
        ..Options::default()
    }
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteGpuDelegateV2Create(_options: *const Options) -> Box<Delegate> {
    Delegate::for_accelerator(Accelerator::Gpu)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteGpuDelegateV2CreateAsync(_options: *const Options) -> Box<Delegate> {
    Delegate::for_accelerator(Accelerator::Gpu)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteGpuDelegateV2Delete(_: Option<Box<Delegate>>) {}

// The Unity samples' own build of TensorFlow Lite adds these two.

#[unsafe(no_mangle)]
extern "C" fn TfLiteGpuDelegateV2BindInputBuffer(_: *mut Delegate, _input: c_int, _buffer: c_uint) -> Status {
    refuse_gpu_buffer();
    ERROR
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteGpuDelegateV2BindOutputBuffer(_: *mut Delegate, _output: c_int, _buffer: c_uint) -> Status {
    refuse_gpu_buffer();
    ERROR
}

/// `TfLiteGpuDelegateOptions`.
#[repr(C)]
#[derive(Default)]
struct GlOptions {
    metadata: *const u8,
    precision_loss_allowed: i32,
    preferred_gl_object_type: i32,
    dynamic_batch_enabled: i32,
    inline_parameters: i32,
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteGpuDelegateOptionsDefault() -> GlOptions {
    GlOptions::default()
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteGpuDelegateCreate(_options: *const GlOptions) -> Box<Delegate> {
    Delegate::for_accelerator(Accelerator::Gpu)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteGpuDelegateDelete(_: Option<Box<Delegate>>) {}

#[unsafe(no_mangle)]
extern "C" fn TfLiteGpuDelegateBindBufferToTensor(_: *mut Delegate, _buffer: c_uint, _tensor: c_int) -> Status {
    refuse_gpu_buffer();
    ERROR
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteGpuDelegateCreate_New(_options: *const c_void) -> Box<Delegate> {
    Delegate::for_accelerator(Accelerator::Gpu)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteGpuDelegateDelete_New(_: Option<Box<Delegate>>) {}
