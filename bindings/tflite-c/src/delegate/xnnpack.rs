//! The XNNPACK delegate, which only carries a thread count.

use std::ffi::c_char;

use super::{Delegate, Request};

/// The start of the options. The real struct grows with each release, so this is the smallest that is returned through
/// memory, as theirs are. The rest of the caller's struct stays unset, and is never read.
#[repr(C)]
#[derive(Default)]
struct OptionsStart {
    threads: i32,
    flags: u32,
    rest: [usize; 2],
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteXNNPackDelegateOptionsDefault() -> OptionsStart {
    OptionsStart::default()
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteXNNPackDelegateCreate(threads: Option<&i32>) -> Box<Delegate> {
    Delegate::new(Request::Xnnpack { threads: threads.copied().unwrap_or_default() })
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
