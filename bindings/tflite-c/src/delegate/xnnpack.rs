//! The XNNPACK delegate, which carries a thread count and the permission to use half precision.

use std::ffi::c_char;

use super::{Delegate, Request};

/// The start of the options. The real struct grows with each release, so this is the smallest that is returned through
/// memory, as theirs are. The rest of the caller's struct stays unset, and is never read.
#[repr(C)]
#[derive(Default)]
struct OptionsStart {
    threads: i32,
    /// `flags` in older headers, and `runtime_flags` in newer ones.
    second: u32,
    /// `flags` in newer headers. In older ones it starts the pointer to a weights cache, which is NULL.
    third: u32,
    rest: [usize; 1],
}

/// The default options have this in bits of their second field that no flag uses. Some bindings declare a struct with
/// the thread count alone, and whatever follows that must not turn half precision on.
const MARK: u32 = 0x5e71_0000;
const MARK_BITS: u32 = 0xffff_0000;
/// `TFLITE_XNNPACK_DELEGATE_FLAG_FORCE_FP16`. XNNPACK's own flag of that meaning has the same value.
const FORCE_FP16: u32 = 0x4;

#[unsafe(no_mangle)]
extern "C" fn TfLiteXNNPackDelegateOptionsDefault() -> OptionsStart {
    OptionsStart { second: MARK, ..OptionsStart::default() }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteXNNPackDelegateCreate(options: *const OptionsStart) -> Box<Delegate> {
    if options.is_null() {
        return Delegate::new(Request::Xnnpack { threads: 0, allows_half_precision: false });
    }
    // SAFETY: the API has the app pass the options. Every header with flags has two fields, and only the default
    // options, which are this whole struct, have the mark.
    unsafe {
        let second = (*options).second;
        let flags = if second & MARK_BITS == MARK { second | (*options).third } else { 0 };
        Delegate::new(Request::Xnnpack { threads: (*options).threads, allows_half_precision: flags & FORCE_FP16 != 0 })
    }
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteXNNPackDelegateDelete(_: Option<Box<Delegate>>) {}

/// There is no cache to choose: the interpreters of a model always share its packed weights.
#[unsafe(no_mangle)]
extern "C" fn TfLiteXNNPackDelegateCanUseInMemoryWeightCacheProvider() -> bool {
    false
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteXNNPackDelegateInMemoryFilePath() -> *const c_char {
    c":memory".as_ptr()
}
