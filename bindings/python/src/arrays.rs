//! NumPy arrays as the engine's tensors, and back. Python never gets a pointer into the engine: it gets a copy.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::slice;

use engine::{DType, ErrorKind, TensorBuf, TensorView};
use numpy::npyffi::{_PyArray_GET_ITEM_DATA, NPY_TYPES, PY_ARRAY_API, npy_intp};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyList};

use crate::errors::{Failure, Result};
use crate::python::{Callable, import};

pub type Array<'py> = Bound<'py, PyUntypedArray>;

/// A Python value in a form that the engine can read.
pub enum Tensor<'py> {
    /// The shape is a copy, since another thread may give the array a new one while the GIL is released.
    Borrowed {
        array: Array<'py>,
        dtype: DType,
        shape: Vec<usize>,
    },
    Owned(TensorBuf),
}

impl<'py> Tensor<'py> {
    /// An array keeps its type. Lists and numbers take the one that is `wanted`, if they fit it.
    pub fn new(value: &Bound<'py, PyAny>, wanted: Option<DType>) -> Result<Self> {
        let py = value.py();
        let array = match value.cast::<PyUntypedArray>() {
            Ok(array) if is_dense(array) => array.clone(),
            _ => {
                let wanted = wanted.map(|dtype| numpy_dtype(py, dtype)).transpose()?;
                helpers(py)?.apply_method("dense", (value, wanted))?.cast_into()?
            }
        };
        let dtype = engine_dtype(&array.dtype())?;
        let shape = array.shape().to_vec();
        if dtype == DType::String {
            let strings: Vec<PyBackedBytes> = helpers(py)?.apply_method("encoded", (array,))?.extract()?;
            return Ok(Self::Owned(TensorBuf::from_strings(&shape, &strings)?));
        }
        if let Some(narrow) = wanted.filter(|&wanted| widened(wanted) == Some(dtype)) {
            let packed = helpers(py)?.apply_method("packed", (array, narrow.bits()))?.cast_into::<PyBytes>()?;
            return Ok(Self::Owned(TensorView::from_bytes(narrow, &shape, packed.as_bytes()).to_buf()?));
        }
        Ok(Self::Borrowed { array, dtype, shape })
    }

    pub fn view(&self) -> TensorView<'_> {
        match self {
            Self::Owned(tensor) => tensor.view(),
            Self::Borrowed { array, dtype, shape } => {
                let size = shape.iter().product::<usize>() * (dtype.bits() / 8);
                // SAFETY: `new` saw a dense array of this shape and type, whose data is never null. NumPy does not
                // free or resize the data of an array to which another reference is held, as this one is.
                let bytes = unsafe { slice::from_raw_parts(data(array), size) };
                TensorView::from_bytes(*dtype, shape, bytes)
            }
        }
    }
}

/// A new array with the tensor's values.
pub fn to_numpy<'py>(py: Python<'py>, tensor: TensorView<'_>) -> Result<Array<'py>> {
    let dtype = tensor.dtype();
    let shape = tensor.shape();
    if dtype == DType::String {
        let strings = PyList::new(py, tensor.strings()?.map(|string| PyBytes::new(py, string)))?;
        return Ok(helpers(py)?.apply_method("of_strings", (strings, shape))?.cast_into()?);
    }
    if matches!(dtype, DType::Resource | DType::Variant) {
        return Err(Failure::new(ErrorKind::TypeMismatch, format!("a {dtype} has no form in NumPy")));
    }
    let descriptor = numpy_dtype(py, dtype)?;
    if widened(dtype).is_some() {
        let arguments = (PyBytes::new(py, tensor.bytes()), dtype.bits(), descriptor, shape);
        return Ok(helpers(py)?.apply_method("unpacked", arguments)?.cast_into()?);
    }
    let sizes = bytemuck::cast_slice::<usize, npy_intp>(shape).as_ptr().cast_mut();
    // SAFETY: NumPy reads that many sizes and writes none. It takes over the descriptor's reference, and gives a new
    // reference to an array, or null with an exception set.
    let array: Array<'py> = unsafe {
        let created = PY_ARRAY_API.PyArray_Empty(py, shape.len() as c_int, sizes, descriptor.into_dtype_ptr(), 0);
        Bound::from_owned_ptr_or_err(py, created)?.cast_into_unchecked()
    };
    let size = tensor.element_count() * (dtype.bits() / 8);
    // SAFETY: the array is dense and has that many elements of that width, and nothing else refers to it yet.
    unsafe { slice::from_raw_parts_mut(data(&array), size) }.copy_from_slice(tensor.bytes());
    Ok(array)
}

/// The type of the arrays that hold such elements.
pub fn numpy_dtype(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    /// By the type's number.
    static KNOWN: [PyOnceLock<Py<PyArrayDescr>>; 64] = [const { PyOnceLock::new() }; 64];
    let find = || match widened(dtype).unwrap_or(dtype) {
        DType::String | DType::Resource | DType::Variant => Ok(PyArrayDescr::object(py)),
        DType::BF16 => PyArrayDescr::new(py, import(py, "ml_dtypes")?.getattr("bfloat16")?),
        other => PyArrayDescr::new(py, other.name()),
    };
    Ok(KNOWN[dtype as usize].get_or_try_init(py, || find().map(Bound::unbind))?.bind(py).clone())
}

pub fn engine_dtype(descriptor: &Bound<'_, PyArrayDescr>) -> Result<DType> {
    let is_numpys_own = descriptor.num() <= NPY_TYPES::NPY_HALF as c_int;
    let refused = || Err(Failure::new(ErrorKind::TypeMismatch, format!("no tensor holds NumPy's {descriptor}")));
    Ok(match (descriptor.kind(), descriptor.itemsize()) {
        (b'O' | b'S' | b'T' | b'U', _) => DType::String,
        _ if !is_numpys_own && descriptor.getattr("name")?.eq("bfloat16")? => DType::BF16,
        _ if !is_numpys_own => return refused(),
        (b'b', 1) => DType::Bool,
        (b'i', 1) => DType::I8,
        (b'i', 2) => DType::I16,
        (b'i', 4) => DType::I32,
        (b'i', 8) => DType::I64,
        (b'u', 1) => DType::U8,
        (b'u', 2) => DType::U16,
        (b'u', 4) => DType::U32,
        (b'u', 8) => DType::U64,
        (b'f', 2) => DType::F16,
        (b'f', 4) => DType::F32,
        (b'f', 8) => DType::F64,
        (b'c', 8) => DType::Complex64,
        (b'c', 16) => DType::Complex128,
        _ => return refused(),
    })
}

/// For a type that is narrower than a byte, the one that stands for it in NumPy.
fn widened(dtype: DType) -> Option<DType> {
    match dtype {
        DType::I4 | DType::I2 => Some(DType::I8),
        DType::U4 => Some(DType::U8),
        _ => None,
    }
}

fn data(array: &Array<'_>) -> *mut u8 {
    // SAFETY: a `Bound` is a live object of its type, and proves that this thread is attached.
    unsafe { (*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data.cast() }
}

fn is_dense(array: &Array<'_>) -> bool {
    array.is_c_contiguous() && array.is_aligned() && array.dtype().is_native_byteorder() != Some(false)
}

fn helpers(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static MODULE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || import(py, "serin._arrays").map(Bound::unbind))?.bind(py))
}
