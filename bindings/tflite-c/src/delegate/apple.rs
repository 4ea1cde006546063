//! Stand-ins for the Metal and Core ML delegates.

use std::ffi::{c_int, c_void};

use super::{Accelerator, Delegate, refuse_gpu_buffer};

/// `TFLGpuDelegateOptions`.
#[repr(C)]
#[derive(Default)]
struct MetalOptions {
    allow_precision_loss: bool,
    wait_type: c_int,
    enable_quantization: bool,
}

#[unsafe(no_mangle)]
extern "C" fn TFLGpuDelegateOptionsDefault() -> MetalOptions {
    MetalOptions { enable_quantization: true, ..MetalOptions::default() }
}

#[unsafe(no_mangle)]
extern "C" fn TFLGpuDelegateCreate(_options: *const MetalOptions) -> Box<Delegate> {
    Delegate::for_accelerator(Accelerator::Gpu)
}

#[unsafe(no_mangle)]
extern "C" fn TFLGpuDelegateDelete(_: Option<Box<Delegate>>) {}

#[unsafe(no_mangle)]
extern "C" fn TFLGpuDelegateBindMetalBufferToTensor(_: *mut Delegate, _tensor: c_int, _buffer: *mut c_void) -> bool {
    refuse_gpu_buffer();
    false
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteCoreMlDelegateCreate(_options: *const c_void) -> Box<Delegate> {
    Delegate::for_accelerator(Accelerator::CoreMl)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteCoreMlDelegateDelete(_: Option<Box<Delegate>>) {}
