//! Sends diagnostics to logcat or, on a desktop's virtual machine, to stderr.

use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::atomic::Ordering;

use jni::sys::{JNI_VERSION_1_6, JavaVM, jint};

use crate::logging::{SERIN_LOG_WARNING, SerinLogLevel, serin_set_log_callback};

#[cfg(target_os = "android")]
unsafe extern "C" fn write(_: *mut c_void, level: SerinLogLevel, message: *const c_char) {
    #[link(name = "log")]
    unsafe extern "C" {
        fn __android_log_write(priority: i32, tag: *const c_char, text: *const c_char) -> i32;
    }
    // Android's priorities run the other way, from 6 for an error to 2 for everything.
    // SAFETY: the tag is a C literal, and the logger in `logging.rs` passes zero-terminated text.
    unsafe { __android_log_write(7 - level, c"serin".as_ptr(), message) };
}

#[cfg(not(target_os = "android"))]
unsafe extern "C" fn write(_: *mut c_void, _: SerinLogLevel, message: *const c_char) {
    use std::io::Write;
    // SAFETY: the logger in `logging.rs` passes zero-terminated text.
    let _ = writeln!(std::io::stderr(), "serin: {}", unsafe { std::ffi::CStr::from_ptr(message) }.to_string_lossy());
}

#[unsafe(no_mangle)]
extern "system" fn JNI_OnLoad(machine: *mut JavaVM, _: *mut c_void) -> jint {
    super::java::MACHINE.store(machine, Ordering::Release);
    // The app's native code may already have set a callback of its own.
    if log::max_level() == log::LevelFilter::Off {
        // SAFETY: `write` uses no data and does not call Serin, which is all that a log callback must promise.
        unsafe { serin_set_log_callback(Some(write), ptr::null_mut(), SERIN_LOG_WARNING) };
    }
    JNI_VERSION_1_6
}
