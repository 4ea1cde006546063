//! A tensor that borrows nothing.

use std::sync::Arc;

use super::{Label, TensorView};
use crate::error::Result;
use crate::tensor::{Bytes, Tensor, TensorType};

/// The owned form of a [`TensorView`]. Clones share their values.
#[derive(Clone, Debug)]
pub struct TensorBuf(pub(crate) Tensor);

impl TensorBuf {
    /// A tensor of strings, which need not be UTF-8.
    pub fn from_strings(shape: &[usize], strings: &[impl AsRef<[u8]>]) -> Result<Self> {
        Tensor::from_strings(shape, strings).map(Self)
    }

    /// The tensor, to read or to pass on.
    pub fn view(&self) -> TensorView<'_> {
        TensorView::of(self.0.view(), Label::NONE)
    }
}

impl TensorView<'_> {
    /// Copies the tensor.
    pub fn to_buf(&self) -> Result<TensorBuf> {
        let quantization = self.quantization.cloned().map(Arc::new);
        let ty = TensorType { dtype: self.dtype, shape: self.check()?, quantization };
        Ok(TensorBuf(Tensor { ty, bytes: Bytes::copy_of(self.bytes)? }))
    }
}
