//! The one way in which Rust calls Python code. `clippy.toml` bars PyO3's own.
//!
//! When a program exits, Python before 3.14 ends any other thread that wants the GIL with `pthread_exit`. On Linux that
//! unwinds the stack, and Rust's frames would drop their objects without the GIL, and crash the process. So the
//! innermost of them stops the thread for good, as later Pythons do.
#![allow(unsafe_code)]

use std::{hint, mem, ptr, thread};

use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple};

type Object<'py> = Bound<'py, PyAny>;

/// A Rust tuple, or a Python one.
pub trait Arguments<'py>: IntoPyObject<'py, Target = PyTuple, Output = Bound<'py, PyTuple>> {}

impl<'py, T: IntoPyObject<'py, Target = PyTuple, Output = Bound<'py, PyTuple>>> Arguments<'py> for T {}

pub trait Callable<'py> {
    fn apply_with(
        &self,
        arguments: impl Arguments<'py>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>>;

    fn apply(&self, arguments: impl Arguments<'py>) -> PyResult<Object<'py>> {
        self.apply_with(arguments, None)
    }

    fn apply_method(&self, name: &str, arguments: impl Arguments<'py>) -> PyResult<Object<'py>>;
}

impl<'py> Callable<'py> for Object<'py> {
    fn apply_with(
        &self,
        arguments: impl Arguments<'py>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        call(self, &arguments.into_pyobject(self.py()).map_err(Into::into)?, keywords)
    }

    fn apply_method(&self, name: &str, arguments: impl Arguments<'py>) -> PyResult<Object<'py>> {
        self.getattr(name)?.apply(arguments)
    }
}

pub fn import<'py>(py: Python<'py>, module: &str) -> PyResult<Object<'py>> {
    static IMPORT_MODULE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    IMPORT_MODULE.import(py, "importlib", "import_module")?.apply((module,))
}

/// Never lets the thread go on, if it is dropped.
struct Barrier;

impl Drop for Barrier {
    fn drop(&mut self) {
        loop {
            thread::park();
        }
    }
}

fn call<'py>(
    function: &Object<'py>,
    arguments: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Object<'py>> {
    type Call = unsafe extern "C" fn(*mut PyObject, *mut PyObject, *mut PyObject) -> *mut PyObject;
    type UnwindingCall = unsafe extern "C-unwind" fn(*mut PyObject, *mut PyObject, *mut PyObject) -> *mut PyObject;
    // Hidden from the optimiser, which would take PyO3's word that the function cannot unwind, and omit the barrier.
    // SAFETY: the two ABIs pass arguments and results alike.
    let call = hint::black_box(unsafe { mem::transmute::<Call, UnwindingCall>(ffi::PyObject_Call) });
    let barrier = Barrier;
    // SAFETY: each `Bound` is a live object of the type that Python wants there, and proves that the thread is attached.
    let result =
        unsafe { call(function.as_ptr(), arguments.as_ptr(), keywords.map_or(ptr::null_mut(), Bound::as_ptr)) };
    mem::forget(barrier);
    // SAFETY: `PyObject_Call` gives a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(function.py(), result) }
}
