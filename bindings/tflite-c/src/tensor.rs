//! `TfLiteTensor`. Bindings and custom operators read its fields directly, so it has TensorFlow Lite's layout.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr;

use serin::{DType, Error, ErrorKind, Quantization, Result, TensorInfo, TensorView};

use crate::int_array::{Array, IntArray};
use crate::report::{ERROR, Reporter, Reports, Status, status};
use crate::{c_slice, c_string, invalid};

/// The values of `TfLiteAllocationType` that are used here. A tensor owns its data only if it is dynamic.
pub mod allocation {
    pub const CONSTANT: i32 = 1;
    pub const ARENA: i32 = 2;
    pub const DYNAMIC: i32 = 4;
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct QuantizationParams {
    scale: f32,
    zero_point: i32,
}

#[repr(C)]
struct AffineQuantization {
    scales: Array<f32>,
    zero_points: IntArray,
    axis: i32,
}

#[repr(C)]
struct TaggedQuantization {
    /// One if there is an affine quantisation, else zero.
    tag: i32,
    affine: Option<Box<AffineQuantization>>,
}

#[repr(C)]
pub struct Tensor {
    dtype: DType,
    pub data: *mut c_void,
    dims: IntArray,
    params: QuantizationParams,
    pub allocation_type: i32,
    pub bytes: usize,
    /// In the place of `allocation`, which is opaque to apps.
    reporter: Box<Reporter>,
    name: *mut c_char,
    delegate: *mut c_void,
    buffer_handle: c_int,
    data_is_stale: bool,
    is_variable: bool,
    quantization: TaggedQuantization,
    sparsity: *mut c_void,
    dims_signature: IntArray,
}

impl Tensor {
    /// A tensor of the declared shape, with no data yet.
    pub fn new(info: &TensorInfo, reporter: Reporter) -> Result<Self> {
        let shape = info.shape().unwrap_or_default();
        let free = (0..shape.len()).map(|axis| if info.is_free(axis) { -1 } else { shape[axis] as c_int });
        let affine = |quantization: &Quantization| -> Result<_> {
            let scales = Array::new(quantization.scales())?;
            let zero_points = Array::new(quantization.zero_points())?;
            Ok(Box::new(AffineQuantization { scales, zero_points, axis: quantization.axis() as i32 }))
        };
        let affine = info.quantization().map(affine).transpose()?;
        let (scale, zero_point) = info.quantization().and_then(Quantization::uniform).unwrap_or_default();
        let mut tensor = Self {
            dtype: info.dtype(),
            data: ptr::null_mut(),
            dims: IntArray::new(&[])?,
            params: QuantizationParams { scale, zero_point },
            allocation_type: allocation::ARENA,
            bytes: 0,
            reporter: Box::new(reporter),
            delegate: ptr::null_mut(),
            buffer_handle: -1,
            data_is_stale: false,
            is_variable: false,
            quantization: TaggedQuantization { tag: affine.is_some().into(), affine },
            sparsity: ptr::null_mut(),
            dims_signature: IntArray::new(&free.collect::<Vec<_>>())?,
            name: c_string(info.tensor_name()).into_raw(),
        };
        tensor.set_shape(shape)?;
        Ok(tensor)
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn dims(&self) -> &[c_int] {
        self.dims.values()
    }

    pub fn shape(&self) -> Vec<usize> {
        self.dims().iter().map(|&size| size as usize).collect()
    }

    pub fn has_shape(&self, shape: &[usize]) -> bool {
        self.dims().iter().map(|&size| size as usize).eq(shape.iter().copied())
    }

    pub fn set_shape(&mut self, shape: &[usize]) -> Result<()> {
        self.set_dims(IntArray::new(&shape.iter().map(|&size| size as c_int).collect::<Vec<_>>())?)
    }

    /// Sets the shape and the size. A dynamic tensor gets the room, and any other is left with no data.
    pub fn set_dims(&mut self, dims: IntArray) -> Result<()> {
        let bits =
            dims.values().iter().try_fold(self.dtype.bits(), |bits, &size| bits.checked_mul(size.try_into().ok()?));
        let bits =
            bits.ok_or_else(|| invalid(format!("{:?} cannot have the shape {:?}", self.name(), dims.values())))?;
        if self.allocation_type != allocation::DYNAMIC {
            self.data = ptr::null_mut();
            self.bytes = bits.div_ceil(8);
        } else if self.dtype != DType::String {
            self.reallocate(bits.div_ceil(8))?;
        }
        self.dims = dims;
        Ok(())
    }

    /// Points a tensor that is not dynamic at the engine's memory.
    pub fn point_at(&mut self, view: TensorView<'_>) -> Result<()> {
        if !self.has_shape(view.shape()) {
            self.set_shape(view.shape())?;
        }
        self.data = view.bytes().as_ptr().cast_mut().cast();
        self.bytes = view.bytes().len();
        Ok(())
    }

    pub fn contents(&self) -> Result<&[u8]> {
        if self.data.is_null() && self.bytes > 0 {
            let message = format!("{:?} has no data: allocate tensors, and invoke before reading", self.name());
            return Err(Error::new(ErrorKind::NotReady, message));
        }
        // SAFETY: whoever sets `data` sets `bytes` to match: `reallocate`, `Entry` after each call that may move the
        // engine's memory, or an app that brings its own.
        unsafe { c_slice(self.data.cast(), self.bytes, "the data") }
    }

    /// Copies in as many bytes as the tensor has. They may overlap its data.
    ///
    /// # Safety
    /// `source` points to `size` bytes.
    pub unsafe fn fill_from(&mut self, source: *const u8, size: usize) -> Result<()> {
        self.check_size(size)?;
        // SAFETY: `check_size` found `size` bytes in the tensor, and this function's caller promises the source's.
        unsafe { ptr::copy(source, self.data.cast(), size) };
        Ok(())
    }

    fn reallocate(&mut self, size: usize) -> Result<()> {
        // SAFETY: each caller has checked that the tensor is dynamic, and the API has such a tensor's data be NULL or
        // from `malloc`.
        let data = unsafe { libc::realloc(self.data, size.max(1)) };
        if data.is_null() {
            return Err(Error::new(ErrorKind::OutOfMemory, format!("{:?} cannot have {size} bytes", self.name())));
        }
        self.data = data;
        self.bytes = size;
        Ok(())
    }

    pub fn name(&self) -> &CStr {
        // SAFETY: `new` made this C string, and only `drop` frees it.
        unsafe { CStr::from_ptr(self.name) }
    }

    fn check_size(&self, size: usize) -> Result<()> {
        let Self { dtype, bytes, .. } = self;
        if size == *bytes {
            return self.contents().map(drop);
        }
        let message = format!("{:?} is {dtype} {:?}, which takes {bytes} bytes, got {size}", self.name(), self.dims());
        Err(Error::new(ErrorKind::SizeMismatch, message))
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        // SAFETY: `new` made the name with `into_raw`, and the API has a dynamic tensor own its data, from `malloc`.
        unsafe {
            drop(CString::from_raw(self.name));
            if self.allocation_type == allocation::DYNAMIC {
                libc::free(self.data);
            }
        }
    }
}

impl Reports for Tensor {
    fn reporter(&self) -> Reporter {
        *self.reporter
    }
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteTensorType(tensor: Option<&Tensor>) -> i32 {
    tensor.map_or(0, |tensor| tensor.dtype as i32)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteTensorNumDims(tensor: Option<&Tensor>) -> i32 {
    tensor.map_or(-1, |tensor| tensor.dims().len() as i32)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteTensorDim(tensor: Option<&Tensor>, index: i32) -> i32 {
    tensor.and_then(|tensor| tensor.dims().get(index as usize).copied()).unwrap_or(-1)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteTensorByteSize(tensor: Option<&Tensor>) -> usize {
    tensor.map_or(0, |tensor| tensor.bytes)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteTensorData(tensor: Option<&Tensor>) -> *mut c_void {
    tensor.map_or(ptr::null_mut(), |tensor| tensor.data)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteTensorName(tensor: Option<&Tensor>) -> *const c_char {
    tensor.map_or(ptr::null(), |tensor| tensor.name)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteTensorQuantizationParams(tensor: Option<&Tensor>) -> QuantizationParams {
    tensor.map(|tensor| tensor.params).unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteTensorRealloc(size: usize, tensor: Option<&mut Tensor>) -> Status {
    let Some(tensor) = tensor else { return ERROR };
    let is_dynamic = tensor.allocation_type == allocation::DYNAMIC;
    tensor.reporter().status(|| if is_dynamic { tensor.reallocate(size) } else { Ok(()) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteTensorCopyFromBuffer(tensor: Option<&mut Tensor>, data: *const u8, size: usize) -> Status {
    let Some(tensor) = tensor else { return status::<Tensor>(None, |_| Ok(())) };
    tensor.reporter().status(|| {
        // SAFETY: the API has the app pass `size` bytes at `data`.
        unsafe { c_slice(data, size, "the buffer")? };
        if tensor.dtype == DType::String && tensor.allocation_type == allocation::DYNAMIC && size != tensor.bytes {
            tensor.reallocate(size)?;
        }
        // SAFETY: the API has the app pass `size` bytes at `data`, which `c_slice` found not to be NULL.
        unsafe { tensor.fill_from(data, size) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteTensorCopyToBuffer(tensor: Option<&Tensor>, data: *mut u8, size: usize) -> Status {
    status(tensor, |tensor| {
        // SAFETY: the API has the app pass room for `size` bytes at `data`.
        unsafe { c_slice(data, size, "the buffer")? };
        tensor.check_size(size)?;
        // SAFETY: `check_size` found `size` bytes in the tensor, and the app passed room for them. They may overlap.
        unsafe { ptr::copy(tensor.data.cast(), data, size) };
        Ok(())
    })
}
