//! A tensor to be filled in place.

use std::fmt;

use ndarray::ArrayViewMutD;

use super::{Label, TensorView, shape_error};
use crate::error::Result;
use crate::tensor::{self, DType, Element, Quantization, TensorType};

/// A writable tensor of fixed type and shape, dense and row-major. It never holds strings.
pub struct TensorViewMut<'a> {
    ty: &'a TensorType,
    pub(super) bytes: &'a mut [u8],
    label: Label<'a>,
}

impl<'a> TensorViewMut<'a> {
    /// `bytes` must be aligned, and as long as `ty` says.
    pub(crate) fn new(ty: &'a TensorType, bytes: &'a mut [u8], label: Label<'a>) -> Self {
        Self { ty, bytes, label }
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.ty.dtype
    }

    /// The size of each dimension, outermost first.
    pub fn shape(&self) -> &'a [usize] {
        &self.ty.shape
    }

    /// How the integers stand for real numbers, if they do.
    pub fn quantization(&self) -> Option<&'a Quantization> {
        self.ty.quantization.as_deref()
    }

    /// The tensor, to read.
    pub fn view(&self) -> TensorView<'_> {
        TensorView::of(tensor::TensorRef { ty: self.ty, bytes: self.bytes }, self.label)
    }

    /// The elements, in the machine's byte order.
    pub fn into_bytes(self) -> &'a mut [u8] {
        self.bytes
    }

    /// The elements, which must be of type `T`.
    pub fn into_values<T: Element>(self) -> Result<&'a mut [T]> {
        self.view().check_as(T::DTYPE)?;
        Ok(tensor::cast_mut(self.bytes))
    }

    /// The elements as an `ndarray` view.
    pub fn into_array<T: Element>(self) -> Result<ArrayViewMutD<'a, T>> {
        ArrayViewMutD::from_shape(self.shape(), self.into_values()?).map_err(shape_error)
    }
}

impl fmt::Debug for TensorViewMut<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorViewMut({})", self.ty)
    }
}
