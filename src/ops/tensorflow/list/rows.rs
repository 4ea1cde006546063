//! Cuts tensors into a list's items, and joins the items again.

use std::ops::Range;

use crate::error::{Result, ensure, err};
use crate::tensor::{DType, Strings, Tensor, TensorType, try_collect, with_room};

/// A tensor, to be cut along its first axis.
pub(super) struct Rows<'a> {
    tensor: &'a Tensor,
    strings: Option<Strings<'a>>,
    pub count: usize,
}

impl<'a> Rows<'a> {
    pub fn of(tensor: &'a Tensor) -> Result<Self> {
        let TensorType { dtype, shape, .. } = &tensor.ty;
        let strings = (*dtype == DType::String).then(|| tensor.view().strings()).transpose()?;
        ensure!(dtype.size() > 0 || strings.is_some(), Unsupported, "a list cannot hold {dtype}");
        let count = *shape.first().ok_or_else(|| err!(ShapeMismatch, "wants rows, got {}", tensor.ty))?;
        Ok(Self { tensor, strings, count })
    }

    pub fn some(&self, range: Range<usize>) -> Result<Tensor> {
        let mut ty = self.tensor.ty.clone();
        let width: usize = ty.shape[1..].iter().product();
        ty.shape[0] = range.len();
        if let Some(strings) = self.strings {
            let part = try_collect((range.start * width..range.end * width).map(|at| strings.get(at)))?;
            return Tensor::from_strings(ty.shape, &part);
        }
        let bytes = self.tensor.bytes.slice(range.start * width * ty.dtype.size(), ty.byte_size()?);
        Ok(Tensor { ty, bytes: bytes.ok_or_else(|| err!(Internal, "a row is outside its tensor"))? })
    }

    pub fn one(&self, index: usize) -> Result<Tensor> {
        let mut row = self.some(index..index + 1)?;
        row.ty.shape.remove(0);
        Ok(row)
    }
}

/// The elements of `items`, one after another, which must be as many as `ty` has.
pub(super) fn join(items: &[Tensor], ty: TensorType) -> Result<Tensor> {
    if let Some(odd) = items.iter().find(|item| item.ty.dtype != ty.dtype) {
        return Err(err!(TypeMismatch, "wants items of {}, got {}", ty.dtype, odd.ty));
    }
    if ty.dtype == DType::String {
        let mut strings = with_room(ty.shape.checked_elements()?)?;
        for item in items {
            strings.extend(item.view().strings()?.iter());
        }
        return Tensor::from_strings(ty.shape, &strings);
    }
    ensure!(ty.dtype.size() > 0, Unsupported, "a list cannot hold {}", ty.dtype);
    let mut joined = Tensor::zeros(ty)?;
    let mut rest = joined.bytes.make_mut()?;
    for item in items {
        let (part, after) = rest.split_at_mut(item.bytes.len());
        part.copy_from_slice(&item.bytes);
        rest = after;
    }
    Ok(joined)
}
