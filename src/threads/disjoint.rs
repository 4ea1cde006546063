//! A slice that several tasks write, each in its own places.
#![allow(unsafe_code)]

use std::marker::PhantomData;

/// A mutable slice that can be shared between threads.
pub(crate) struct Disjoint<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: the callers of `slice` and the users of `as_ptr` keep the threads apart.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    pub fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), len: slice.len(), borrow: PhantomData }
    }

    pub fn as_ptr(&self) -> *mut T {
        self.start
    }

    /// `len` elements from `start`.
    ///
    /// # Safety
    /// Nothing else may touch those elements while the result lives.
    pub unsafe fn slice(&self, start: usize, len: usize) -> &'a mut [T] {
        assert!(start <= self.len && len <= self.len - start);
        // SAFETY: in bounds by the assertion, and exclusive by the caller's word.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(start), len) }
    }
}
