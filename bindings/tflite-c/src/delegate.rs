//! Delegates. Serin runs the whole graph itself, so XNNPACK's only carries a thread count, and others are refused.

use std::ffi::c_void;
use std::ptr;

use crate::report::Reporter;

/// Its address marks a delegate as one of ours.
static XNNPACK: u8 = 0;

/// Starts as `TfLiteDelegate` does, with a pointer to the delegate's own data.
#[repr(C)]
pub struct Delegate {
    marker: *const u8,
    threads: i32,
}

impl Delegate {
    /// The thread count of an XNNPACK delegate from this library; `None` for any other delegate.
    ///
    /// # Safety
    /// `delegate` is NULL or a `TfLiteDelegate`.
    pub unsafe fn threads(delegate: *const Self) -> Option<i32> {
        // SAFETY: this function's caller promises a `TfLiteDelegate`, which starts with a pointer. The count is read
        // only once that pointer has shown it to be one of ours.
        unsafe { (!delegate.is_null() && ptr::eq((*delegate).marker, &XNNPACK)).then(|| (*delegate).threads) }
    }
}

/// The start of a delegate's options. The real structs grow with each release, so this is the smallest that is returned
/// through memory, as theirs are. The rest of the caller's struct stays unset, and is never read.
#[repr(C)]
#[derive(Default)]
struct OptionsStart {
    /// For XNNPACK, the thread count.
    first: i32,
    flags: u32,
    rest: [usize; 2],
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteXNNPackDelegateOptionsDefault() -> OptionsStart {
    OptionsStart::default()
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteXNNPackDelegateCreate(threads: Option<&i32>) -> Box<Delegate> {
    Box::new(Delegate { marker: &XNNPACK, threads: threads.copied().unwrap_or_default() })
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteXNNPackDelegateDelete(_: Option<Box<Delegate>>) {}

// Bindings link to these three even if the app never asks for NNAPI.

#[unsafe(no_mangle)]
extern "C" fn TfLiteNnapiDelegateOptionsDefault() -> OptionsStart {
    OptionsStart::default()
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteNnapiDelegateCreate(_options: *const c_void) -> *mut Delegate {
    Reporter::default().report("there is no NNAPI delegate: Serin runs models on the CPU");
    ptr::null_mut()
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteNnapiDelegateDelete(_: *mut Delegate) {}
