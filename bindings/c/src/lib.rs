//! The C API of Serin: a thin layer over the Rust API. cbindgen writes `include/serin.h` from the comments here.
//!
//! A pointer to one value arrives as an `Option` of a reference, so that NULL cannot go unchecked. Arrays and text
//! arrive as raw pointers, and are read through [`arguments`]. Every call that can fail runs in [`status::guard`].
#![allow(unsafe_code)]

mod arguments;
mod background;
mod cancel;
mod dtypes;
mod info;
mod inputs;
mod interpreter;
mod interpreter_options;
/// cbindgen:ignore
#[cfg(feature = "jni")]
mod jni;
#[cfg(feature = "keras")]
mod keras;
#[cfg(feature = "language")]
mod language;
mod limits;
mod load;
mod logging;
mod model;
mod node;
mod outputs;
#[cfg(feature = "pipeline")]
mod pipeline;
mod profile;
mod resolver;
mod resolver_calls;
mod status;
mod tensor;

use std::ffi::c_char;

// These constants are for the header alone.
pub use dtypes::*;
pub use limits::*;
pub use logging::{SERIN_LOG_DEBUG, SERIN_LOG_ERROR, SERIN_LOG_INFO, SERIN_LOG_TRACE, SERIN_LOG_WARNING};
#[cfg(feature = "pipeline")]
pub use pipeline::codes::*;

/// The library's version, such as `1.2.3`.
#[unsafe(no_mangle)]
pub extern "C" fn serin_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
