//! Checks what C passes in, as far as it can be checked.

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::Path;

use crate::status::{Failure, Result, SERIN_INDEX_OUT_OF_RANGE, SERIN_INVALID_ARGUMENT, SERIN_NULL_POINTER};

/// Gives back the app's `user_data` when Serin no longer needs it, on any thread. It may be NULL.
pub type SerinRelease = Option<unsafe extern "C" fn(user_data: *mut c_void)>;

/// The app's pointer, which is released on drop.
pub(crate) struct UserData(pub *mut c_void, pub SerinRelease);

// SAFETY: `serin.h` tells the app that its data is used and released on any thread.
unsafe impl Send for UserData {}
// SAFETY: `serin.h` tells the app that its data is used from several threads, and Serin never follows the pointer.
unsafe impl Sync for UserData {}

impl Drop for UserData {
    fn drop(&mut self) {
        if let Some(release) = self.1 {
            // SAFETY: the app gave this function with this `user_data`, and `serin.h` has it keep both valid until
            // Serin is done with them.
            unsafe { release(self.0) }
        }
    }
}

#[cold]
fn null(name: &str) -> Failure {
    Failure(SERIN_NULL_POINTER, format!("`{name}` is NULL"))
}

/// An argument that may not be NULL.
pub(crate) fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| null(name))
}

/// Stores what `make` gives in `out`, which is checked first and written only on success.
pub(crate) fn give<T: Copy>(out: Option<&mut T>, make: impl FnOnce() -> Result<T>) -> Result<()> {
    let out = required(out, "out")?;
    *out = make()?;
    Ok(())
}

/// [`give`] for a new handle.
pub(crate) fn create<T>(out: Option<&mut *mut T>, make: impl FnOnce() -> Result<T>) -> Result<()> {
    give(out, || Ok(Box::into_raw(Box::new(make()?))))
}

pub(crate) fn at<'a, T>(items: &'a [T], index: usize, what: &str) -> Result<&'a T> {
    items.get(index).ok_or_else(|| out_of_range(index, items.len(), what))
}

#[cold]
pub(crate) fn out_of_range(index: usize, count: usize, what: &str) -> Failure {
    Failure(SERIN_INDEX_OUT_OF_RANGE, format!("there is no {what} {index}: the count is {count}"))
}

fn check_array<T>(data: *const T, count: usize, name: &str) -> Result<()> {
    match data {
        _ if data.is_null() => Err(null(name)),
        _ if !data.is_aligned() => Err(Failure(SERIN_INVALID_ARGUMENT, format!("`{name}` is misaligned"))),
        _ if count > isize::MAX as usize / size_of::<T>() => {
            Err(Failure(SERIN_INVALID_ARGUMENT, format!("`{name}` cannot have {count} elements")))
        }
        _ => Ok(()),
    }
}

/// # Safety
/// `data` is NULL, or has `count` elements for `'a`.
pub(crate) unsafe fn array<'a, T>(data: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    // SAFETY: `check_array` rules out NULL, misalignment and overflow, and this function's caller promises the
    // elements.
    check_array(data, count, name).map(|()| unsafe { std::slice::from_raw_parts(data, count) })
}

/// # Safety
/// `data` is NULL, or has `count` elements that nothing else uses for `'a`.
pub(crate) unsafe fn array_mut<'a, T>(data: *mut T, count: usize, name: &str) -> Result<&'a mut [T]> {
    if count == 0 {
        return Ok(&mut []);
    }
    // SAFETY: `check_array` rules out NULL, misalignment and overflow, and this function's caller promises the
    // elements.
    check_array(data, count, name).map(|()| unsafe { std::slice::from_raw_parts_mut(data, count) })
}

/// # Safety
/// `text` is NULL, or ends in a zero byte and lives for `'a`. So for the functions below.
unsafe fn c_str<'a>(text: *const c_char) -> Option<&'a CStr> {
    // SAFETY: it is not NULL, so this function's caller promises a zero byte at its end, and its lifetime.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

/// # Safety
/// As for [`c_str`].
pub(crate) unsafe fn optional_text<'a>(text: *const c_char, name: &str) -> Result<Option<&'a str>> {
    // SAFETY: this function's caller promises NULL, or text that ends in a zero byte and lives long enough.
    let text = unsafe { c_str(text) }.map(CStr::to_str).transpose();
    text.map_err(|_| Failure(SERIN_INVALID_ARGUMENT, format!("`{name}` is not UTF-8")))
}

/// # Safety
/// As for [`c_str`].
pub(crate) unsafe fn text<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: this function's caller promises NULL, or text that ends in a zero byte and lives long enough.
    required(unsafe { optional_text(text, name) }?, name)
}

/// # Safety
/// As for [`c_str`].
pub(crate) unsafe fn lossy_text(text: *const c_char) -> String {
    // SAFETY: this function's caller promises NULL, or text that ends in a zero byte and lives long enough.
    unsafe { c_str(text) }.unwrap_or_default().to_string_lossy().into_owned()
}

/// A path: any bytes on Unix, and UTF-8 elsewhere.
///
/// # Safety
/// As for [`c_str`].
pub(crate) unsafe fn path<'a>(path: *const c_char, name: &str) -> Result<&'a Path> {
    #[cfg(unix)]
    // SAFETY: this function's caller promises NULL, or text that ends in a zero byte and lives long enough.
    let path: &std::ffi::OsStr =
        std::os::unix::ffi::OsStrExt::from_bytes(required(unsafe { c_str(path) }, name)?.to_bytes());
    #[cfg(not(unix))]
    // SAFETY: this function's caller promises NULL, or text that ends in a zero byte and lives long enough.
    let path = unsafe { text(path, name) }?;
    Ok(Path::new(path))
}

/// Text for C, which a zero byte would cut short.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}
