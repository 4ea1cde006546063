//! `TfLiteIntArray` and `TfLiteFloatArray`: a length, then the values, in memory from `malloc`.

use std::ffi::c_int;
use std::ptr::NonNull;
use std::slice;

use serin::{Error, ErrorKind, Result};

/// An owned array of 32-bit values. `Option<Array<T>>` is a pointer that may be NULL.
#[repr(transparent)]
pub struct Array<T>(NonNull<T>);

pub type IntArray = Array<c_int>;

impl<T: Copy> Array<T> {
    fn zeros(len: c_int) -> Option<Self> {
        const { assert!(size_of::<T>() == size_of::<c_int>()) };
        let words = usize::try_from(len).ok()? + 1;
        // SAFETY: `calloc` gave at least one word, for the length, unless it gave NULL.
        unsafe {
            let start = NonNull::new(libc::calloc(words, size_of::<c_int>()))?;
            start.cast().write(len);
            Some(Self(start.cast()))
        }
    }

    pub fn new(values: &[T]) -> Result<Self> {
        let array = values.len().try_into().ok().and_then(Self::zeros);
        let array = array.ok_or_else(|| Error::new(ErrorKind::OutOfMemory, "there is no memory for an array"))?;
        // SAFETY: `zeros` made room for as many values, after the length.
        unsafe { array.0.add(1).as_ptr().copy_from_nonoverlapping(values.as_ptr(), values.len()) };
        Ok(array)
    }

    pub fn values(&self) -> &[T] {
        // SAFETY: the length comes first and counts the values after it, as `zeros` or the API's layout has it.
        unsafe { slice::from_raw_parts(self.0.add(1).as_ptr(), self.0.cast::<c_int>().read() as usize) }
    }
}

impl<T> Drop for Array<T> {
    fn drop(&mut self) {
        // SAFETY: the array owns its allocation, which `zeros` or, as the API demands, the app took from `malloc`.
        unsafe { libc::free(self.0.as_ptr().cast()) }
    }
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteIntArrayCreate(size: c_int) -> Option<IntArray> {
    IntArray::zeros(size)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteIntArrayCopy(array: std::mem::ManuallyDrop<Option<IntArray>>) -> Option<IntArray> {
    IntArray::new(array.as_ref()?.values()).ok()
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteIntArrayFree(_: Option<IntArray>) {}
