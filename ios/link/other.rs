//! Another vendor's Rust library, with its own copy of the standard library.

#[unsafe(no_mangle)]
extern "C" fn other_rust_library(number: i32) -> i32 {
    std::panic::catch_unwind(|| vec![number][number as usize]).unwrap_or_default()
}
