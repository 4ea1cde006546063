//! Tensors as they cross the boundary.

use std::ffi::{c_char, c_void};

use engine::{DType, TensorBuf, TensorView, TensorViewMut};

use crate::arguments::{array, create, give, required};
use crate::dtypes::{SerinDType, dtype};
use crate::status::*;

/// The most dimensions that a tensor can have.
pub const SERIN_MAX_RANK: usize = 16;

/// A run of bytes. It need not be UTF-8, and no zero byte follows it.
#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
pub struct SerinString {
    pub data: *const c_char,
    pub size: usize,
}

// SAFETY: it is only an address; whoever follows it holds what it points into.
unsafe impl Send for SerinString {}

impl SerinString {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self { data: bytes.as_ptr().cast(), size: bytes.len() }
    }
}

/// A tensor in memory that someone else owns.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SerinTensorView {
    /// Dense and row-major. For strings, an array of `SerinString`.
    pub data: *const c_void,
    /// The size of `data`. For strings, their count times `sizeof(SerinString)`.
    pub byte_size: usize,
    /// The size of each dimension, outermost first.
    pub shape: *const i64,
    /// The number of dimensions; zero for a scalar.
    pub rank: usize,
    pub dtype: SerinDType,
}

/// A `SerinTensorView` whose data the caller may write. It never holds strings.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SerinMutableTensorView {
    pub data: *mut c_void,
    pub byte_size: usize,
    pub shape: *const i64,
    pub rank: usize,
    pub dtype: SerinDType,
}

/// A copy of a tensor, which the app owns.
pub struct SerinTensor {
    view: SerinTensorView,
    _owners: (TensorBuf, Box<ViewParts>),
}

/// A shape from C.
pub(crate) struct Sizes([usize; SERIN_MAX_RANK], usize);

impl Sizes {
    /// # Safety
    /// `shape` is NULL or has `rank` elements.
    pub(crate) unsafe fn read(shape: *const i64, rank: usize) -> Result<Self> {
        if rank > SERIN_MAX_RANK {
            return Err(Failure(SERIN_LIMIT_EXCEEDED, format!("rank {rank} is past the limit of {SERIN_MAX_RANK}")));
        }
        // SAFETY: this function's caller promises `rank` elements at `shape`.
        let shape = unsafe { array(shape, rank, "shape") }?;
        let mut sizes = [0; SERIN_MAX_RANK];
        for (size, &given) in sizes.iter_mut().zip(shape) {
            if given < 0 {
                return Err(Failure(SERIN_SHAPE_MISMATCH, format!("shape {shape:?} has a negative size")));
            }
            *size = usize::try_from(given).unwrap_or(usize::MAX);
        }
        Ok(Self(sizes, rank))
    }

    pub(crate) fn get(&self) -> &[usize] {
        &self.0[..self.1]
    }
}

/// # Safety
/// `strings` is NULL or has `count` elements, each of which is true to its size for `'a`.
pub(crate) unsafe fn read_strings<'a>(strings: *const SerinString, count: usize) -> Result<Vec<&'a [u8]>> {
    // SAFETY: this function's caller promises `count` strings, each as long as it says.
    unsafe { array(strings, count, "strings")?.iter().map(|text| array(text.data.cast(), text.size, "data")).collect() }
}

/// A tensor from C.
pub(crate) enum Given<'a> {
    Plain(DType, Sizes, &'a [u8]),
    Strings(TensorBuf),
}

impl Given<'_> {
    /// # Safety
    /// The view's pointers are NULL, or true to its sizes for as long as the result lives.
    pub(crate) unsafe fn read(view: &SerinTensorView) -> Result<Self> {
        let dtype = dtype(view.dtype)?;
        // SAFETY: this function's caller promises that the view's shape has `rank` sizes.
        let sizes = unsafe { Sizes::read(view.shape, view.rank) }?;
        if dtype != DType::String {
            // SAFETY: this function's caller promises `byte_size` bytes of data.
            return Ok(Self::Plain(dtype, sizes, unsafe { array(view.data.cast(), view.byte_size, "data") }?));
        }
        let count = TensorView::from_bytes(dtype, sizes.get(), &[]).element_count();
        let got = view.byte_size;
        let wanted = count.saturating_mul(size_of::<SerinString>());
        if wanted != got {
            return Err(Failure(SERIN_SIZE_MISMATCH, format!("{count} SerinStrings take {wanted} bytes, got {got}")));
        }
        // SAFETY: this function's caller promises `byte_size` bytes of true strings, and the check above makes that
        // `count`.
        Ok(Self::Strings(TensorBuf::from_strings(sizes.get(), &unsafe { read_strings(view.data.cast(), count) }?)?))
    }

    pub(crate) fn view(&self) -> TensorView<'_> {
        match self {
            Self::Plain(dtype, sizes, bytes) => TensorView::from_bytes(*dtype, sizes.get(), bytes),
            Self::Strings(strings) => strings.view(),
        }
    }
}

/// What a view points to besides the tensor's own bytes.
///
/// It is written only where the tensor has changed, so that another thread's view of the same tensor stays good.
#[derive(Default)]
pub(crate) struct ViewParts {
    shape: [i64; SERIN_MAX_RANK],
    strings: Vec<SerinString>,
}

impl ViewParts {
    pub(crate) fn shape(&mut self, sizes: &[usize]) -> *const i64 {
        for (axis, &size) in sizes.iter().enumerate() {
            if self.shape[axis] != size as i64 {
                self.shape[axis] = size as i64;
            }
        }
        self.shape.as_ptr()
    }

    pub(crate) fn view(&mut self, tensor: TensorView<'_>) -> Result<SerinTensorView> {
        let mut data = tensor.bytes().as_ptr().cast();
        let mut byte_size = tensor.bytes().len();
        if tensor.dtype() == DType::String {
            if !tensor.strings()?.map(SerinString::of).eq(self.strings.iter().copied()) {
                let strings = tensor.strings()?;
                self.strings.clear();
                self.strings.try_reserve(strings.len()).map_err(|e| Failure(SERIN_OUT_OF_MEMORY, e.to_string()))?;
                self.strings.extend(strings.map(SerinString::of));
            }
            data = self.strings.as_ptr().cast();
            byte_size = size_of_val(&self.strings[..]);
        }
        let shape = self.shape(tensor.shape());
        let rank = tensor.shape().len();
        Ok(SerinTensorView { data, byte_size, shape, rank, dtype: tensor.dtype() as SerinDType })
    }

    pub(crate) fn view_mut(&mut self, tensor: TensorViewMut<'_>) -> SerinMutableTensorView {
        let shape = self.shape(tensor.shape());
        let rank = tensor.shape().len();
        let dtype = tensor.dtype() as SerinDType;
        let bytes = tensor.into_bytes();
        SerinMutableTensorView { data: bytes.as_mut_ptr().cast(), byte_size: bytes.len(), shape, rank, dtype }
    }
}

impl SerinTensor {
    pub(crate) fn new(tensor: TensorBuf) -> Result<Self> {
        let mut parts = Box::<ViewParts>::default();
        Ok(Self { view: parts.view(tensor.view())?, _owners: (tensor, parts) })
    }

    pub(crate) fn view(&self) -> SerinTensorView {
        self.view
    }
}

/// Copies a tensor, strings included, so that it outlives its view.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_tensor_create(
    view: Option<&SerinTensorView>,
    out: Option<&mut *mut SerinTensor>,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a view whose pointers lead to as much as it says.
    guard(|| create(out, || SerinTensor::new(unsafe { Given::read(required(view, "view")?) }?.view().to_buf()?)))
}

/// A view that is valid until the tensor is freed.
#[unsafe(no_mangle)]
pub extern "C" fn serin_tensor_view(tensor: Option<&SerinTensor>, out: Option<&mut SerinTensorView>) -> SerinStatus {
    guard(|| give(out, || Ok(required(tensor, "tensor")?.view)))
}

/// Frees a tensor.
#[unsafe(no_mangle)]
pub extern "C" fn serin_tensor_free(tensor: Option<Box<SerinTensor>>) {
    free(tensor);
}
