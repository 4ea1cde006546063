//! Tensors as apps see them: borrowed, writable or owned.

mod floats;
mod mutable;
mod owned;
mod scalar;

use std::fmt;

use ndarray::{ArrayBase, ArrayViewD, Data, Dimension};

pub use mutable::TensorViewMut;
pub use owned::TensorBuf;
pub use scalar::Scalar;

use crate::error::{Error, Result, ensure, err};
use crate::tensor::{DType, Element, Quantization, Shape, Strings, TensorRef};

/// What messages call a tensor: its role and its name.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Label<'a>(pub &'static str, pub &'a str);

impl Label<'_> {
    pub const NONE: Self = Self("the tensor", "");
}

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.1.is_empty() { f.write_str(self.0) } else { write!(f, "{} '{}'", self.0, self.1.escape_debug()) }
    }
}

/// A borrowed tensor, dense and row-major.
///
/// Making one checks nothing. A shape that disagrees with the data is an error where the view is used.
#[derive(Clone, Copy)]
pub struct TensorView<'a> {
    dtype: DType,
    shape: &'a [usize],
    bytes: &'a [u8],
    quantization: Option<&'a Quantization>,
    label: Label<'a>,
}

impl<'a> TensorView<'a> {
    /// A tensor of numbers.
    pub fn new<T: Element>(shape: &'a [usize], values: &'a [T]) -> Self {
        Self::from_bytes(T::DTYPE, shape, bytemuck::cast_slice(values))
    }

    /// A tensor of booleans.
    pub fn from_bools(shape: &'a [usize], values: &'a [bool]) -> Self {
        Self::from_bytes(DType::Bool, shape, bytemuck::cast_slice(values))
    }

    /// A tensor of any type, laid out as [`Self::bytes`] describes. For strings, see [`TensorBuf::from_strings`].
    pub fn from_bytes(dtype: DType, shape: &'a [usize], bytes: &'a [u8]) -> Self {
        Self { dtype, shape, bytes, quantization: None, label: Label::NONE }
    }

    /// An `ndarray` array, which must be in standard layout.
    pub fn from_array<S: Data<Elem: Element>, D: Dimension>(array: &'a ArrayBase<S, D>) -> Result<Self> {
        let strided = || err!(InvalidArgument, "the array is not dense and row-major: pass its as_standard_layout()");
        Ok(Self::new(array.shape(), array.as_slice().ok_or_else(strided)?))
    }

    pub(crate) fn of(TensorRef { ty, bytes }: TensorRef<'a>, label: Label<'a>) -> Self {
        Self { dtype: ty.dtype, shape: &ty.shape, bytes, quantization: ty.quantization.as_deref(), label }
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each dimension, outermost first.
    pub fn shape(&self) -> &'a [usize] {
        self.shape
    }

    /// The number of elements.
    pub fn element_count(&self) -> usize {
        self.shape.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    /// How the integers stand for real numbers, if they do.
    pub fn quantization(&self) -> Option<&'a Quantization> {
        self.quantization
    }

    /// The elements, in the machine's byte order.
    ///
    /// Strings are laid out as in TensorFlow Lite: a 32-bit count, `count + 1` 32-bit offsets, then the text.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The elements, which must be of type `T`.
    pub fn values<T: Element>(&self) -> Result<&'a [T]> {
        self.check_as(T::DTYPE)?;
        let misaligned = |_| err!(InvalidArgument, "{} is not aligned for {}", self.label, T::DTYPE);
        if self.bytes.is_empty() { Ok(&[]) } else { bytemuck::try_cast_slice(self.bytes).map_err(misaligned) }
    }

    /// The elements as an `ndarray` view, with no copy.
    pub fn array<T: Element>(&self) -> Result<ArrayViewD<'a, T>> {
        ArrayViewD::from_shape(self.shape, self.values()?).map_err(shape_error)
    }

    /// The elements of a boolean tensor.
    pub fn bools(&self) -> Result<impl ExactSizeIterator<Item = bool> + use<'a>> {
        self.check_as(DType::Bool)?;
        Ok(self.bytes.iter().map(|&byte| byte != 0))
    }

    /// The elements of a string tensor, which need not be UTF-8.
    pub fn strings(&self) -> Result<impl ExactSizeIterator<Item = &'a [u8]> + use<'a>> {
        self.check_as(DType::String)?;
        Ok(Strings::parse(self.bytes)?.iter())
    }

    pub(crate) fn labelled(self, label: Label<'a>) -> Self {
        Self { label, ..self }
    }

    /// Holds the shape to the limits, and the data to the shape.
    pub(crate) fn check(&self) -> Result<Shape> {
        let Self { label, dtype, .. } = self;
        let shape = Shape::from(self.shape);
        let elements = shape.checked_elements().map_err(|error| error.within(label))?;
        let (wanted, got, unit) = match dtype {
            DType::String => (elements, Strings::parse(self.bytes).map_err(|e| e.within(label))?.len(), "strings"),
            DType::Variant => return Err(err!(Unsupported, "{label} is a variant, which only the model can use")),
            _ => (dtype.byte_size(elements)?, self.bytes.len(), "bytes"),
        };
        ensure!(wanted == got, SizeMismatch, "{label} as {dtype} {shape} takes {wanted} {unit}, got {got}");
        Ok(shape)
    }

    fn check_as(&self, dtype: DType) -> Result<()> {
        ensure!(self.dtype == dtype, TypeMismatch, "{} is {self}, not {dtype}", self.label);
        self.check().map(drop)
    }

    fn check_count(&self, count: usize) -> Result<()> {
        let label = self.label;
        let wanted = self.element_count();
        ensure!(count == wanted, SizeMismatch, "{label} is {self}, which takes {wanted} values, got {count}");
        Ok(())
    }
}

fn shape_error(error: ndarray::ShapeError) -> Error {
    err!(ShapeMismatch, "{error}")
}

/// The type and the shape, such as `float32 [1,10]`.
impl fmt::Display for TensorView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.dtype, Shape::from(self.shape))
    }
}

impl fmt::Debug for TensorView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorView({self})")
    }
}
