//! Element types, shapes, quantisation, and the bytes behind a tensor.

mod bytes;
mod dtype;
mod mapping;
mod pages;
mod quantization;
mod shape;
mod strings;
mod vectors;
mod watch;
mod window;

use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;

pub(crate) use bytes::{Block, Bytes, BytesId, Source};
pub use dtype::{DType, Element};
pub(crate) use mapping::Mapping;
pub(crate) use pages::Pages;
pub use quantization::Quantization;
pub(crate) use shape::{Dims, MAX_ELEMENTS, MAX_RANK, Shape};
pub(crate) use strings::Strings;
pub(crate) use vectors::*;
pub(crate) use window::Window;

use crate::error::{Result, ensure};

/// Everything about a tensor but its values.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TensorType {
    pub dtype: DType,
    pub shape: Shape,
    pub quantization: Option<Arc<Quantization>>,
}

impl TensorType {
    pub fn new(dtype: DType, shape: impl Into<Shape>) -> Self {
        Self { dtype, shape: shape.into(), quantization: None }
    }

    /// The size of the values, after checking the shape against the limits. Zero for types of no fixed size.
    pub fn byte_size(&self) -> Result<usize> {
        self.dtype.byte_size(self.shape.checked_elements()?)
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.dtype, self.shape)
    }
}

/// A dense, row-major tensor. Clones share their values.
///
/// The bytes are aligned to the element size and as long as the type says.
#[derive(Clone, Debug)]
pub(crate) struct Tensor {
    pub ty: TensorType,
    pub bytes: Bytes,
}

impl Tensor {
    /// Checks `bytes` against `ty`, and copies them only if they are misaligned.
    pub fn new(ty: TensorType, bytes: Bytes) -> Result<Self> {
        let size = ty.byte_size()?;
        if ty.dtype == DType::String {
            // Copied, because the offsets are structure and must not change once checked.
            return Self::from_strings(ty.shape, &try_collect(Strings::parse(&bytes)?.iter())?);
        }
        let fits = bytes.len() == size || !ty.dtype.is_sized();
        ensure!(fits, SizeMismatch, "{ty} takes {size} bytes, got {}", bytes.len());
        let aligned = (bytes.as_ptr() as usize).is_multiple_of(ty.dtype.size().max(1));
        Ok(Self { bytes: if aligned { bytes } else { Bytes::copy_of(&bytes)? }, ty })
    }

    /// All bytes zero, or all strings empty.
    pub fn zeros(ty: TensorType) -> Result<Self> {
        let size = ty.byte_size()?;
        if ty.dtype == DType::String {
            let count = ty.shape.elements();
            return Ok(Self { bytes: Strings::encode(count, &|_| &[])?, ty });
        }
        Ok(Self { bytes: Block::zeroed(size)?.into(), ty })
    }

    pub fn from_slice<T: Element>(shape: impl Into<Shape>, values: &[T]) -> Result<Self> {
        Self::new(TensorType::new(T::DTYPE, shape), Bytes::copy_of(bytemuck::cast_slice(values))?)
    }

    pub fn from_strings(shape: impl Into<Shape>, strings: &[impl AsRef<[u8]>]) -> Result<Self> {
        let ty = TensorType::new(DType::String, shape);
        let count = ty.shape.checked_elements()?;
        ensure!(count == strings.len(), SizeMismatch, "{ty} takes {count} strings, got {}", strings.len());
        Ok(Self { ty, bytes: Strings::encode(count, &|index| strings[index].as_ref())? })
    }

    pub fn view(&self) -> TensorRef<'_> {
        TensorRef { ty: &self.ty, bytes: &self.bytes }
    }

    /// The bytes seen as `T`, which the caller has matched to the element type or its size.
    pub fn values<T: Pod>(&self) -> &[T] {
        cast(&self.bytes)
    }
}

/// A borrowed [`Tensor`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct TensorRef<'a> {
    pub ty: &'a TensorType,
    pub bytes: &'a [u8],
}

impl<'a> TensorRef<'a> {
    /// The bytes seen as `T`, which the caller has matched to the element type or its size.
    pub fn values<T: Pod>(self) -> &'a [T] {
        cast(self.bytes)
    }

    pub fn strings(self) -> Result<Strings<'a>> {
        ensure!(self.ty.dtype == DType::String, TypeMismatch, "wants strings, got {}", self.ty);
        Strings::parse(self.bytes)
    }

    /// The values of an integer tensor of any width: axes, sizes and the like.
    pub fn to_i64s(self) -> Result<Vec<i64>> {
        fn widen<T: Pod + Into<i64>>(bytes: &[u8]) -> Result<Vec<i64>> {
            let mut wide = with_room(bytes.len() / size_of::<T>())?;
            wide.extend(cast::<T>(bytes).iter().map(|&value| value.into()));
            Ok(wide)
        }
        match self.ty.dtype {
            DType::I8 => widen::<i8>(self.bytes),
            DType::U8 => widen::<u8>(self.bytes),
            DType::I16 => widen::<i16>(self.bytes),
            DType::I32 => widen::<i32>(self.bytes),
            DType::U32 => widen::<u32>(self.bytes),
            DType::I64 => widen::<i64>(self.bytes),
            _ => crate::error::bail!(TypeMismatch, "wants integers, got {}", self.ty),
        }
    }

    /// The same for a list of sizes or axes. It is short, so it is safe to copy and to quote in a message.
    pub fn to_short_list(self) -> Result<Vec<i64>> {
        const LONGEST: usize = 256;
        ensure!(self.ty.shape.elements() <= LONGEST, ShapeMismatch, "wants a few integers, got {}", self.ty);
        self.to_i64s()
    }

    pub fn to_tensor(self) -> Result<Tensor> {
        Ok(Tensor { ty: self.ty.clone(), bytes: Bytes::copy_of(self.bytes)? })
    }
}

/// Sees bytes as values. An empty slice may have any address.
pub(crate) fn cast<T: Pod>(bytes: &[u8]) -> &[T] {
    if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }
}

/// The mutable form of [`cast`].
pub(crate) fn cast_mut<T: Pod>(bytes: &mut [u8]) -> &mut [T] {
    if bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(bytes) }
}
