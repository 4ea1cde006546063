//! The elements of tensors of any type as runs of bytes, which is how keys and values are kept and compared.

use crate::error::{Result, ensure};
use crate::graph::{Io, Operands};
use crate::kernels::copy::copy_element;
use crate::tensor::{Block, DType, Shape, Strings, Tensor, TensorType};

/// The elements of an input, each as its bytes.
#[derive(Clone, Copy)]
pub(super) enum Items<'a> {
    Strings(Strings<'a>),
    Fixed { bytes: &'a [u8], size: usize },
}

impl<'a> Items<'a> {
    /// The type of an input that can be read as items.
    pub fn check<'cx>(cx: &'cx Operands<'_>, index: usize) -> Result<&'cx TensorType> {
        let input = cx.input(index)?;
        ensure!(input.dtype == DType::String || input.dtype.size() > 0, Unsupported, "input {index} is {input}");
        Ok(input)
    }

    pub fn of(io: &Io<'a>, index: usize, dtype: DType) -> Result<Self> {
        Ok(match dtype {
            DType::String => Self::Strings(io.strings(index)?),
            _ => Self::Fixed { bytes: io.input(index), size: dtype.size() },
        })
    }

    #[inline]
    pub fn get(self, index: usize) -> &'a [u8] {
        match self {
            Self::Strings(strings) => strings.get(index),
            Self::Fixed { bytes, size } => &bytes[index * size..][..size],
        }
    }
}

/// Writes each item in turn. An empty one is zero.
fn write<'a>(to: &mut [u8], size: usize, item: &dyn Fn(usize) -> &'a [u8]) {
    for (index, to) in to.chunks_exact_mut(size).enumerate() {
        match item(index) {
            [] => to.fill(0),
            bytes => copy_element(bytes, to),
        }
    }
}

/// A tensor that has each item in turn.
pub(super) fn collect<'a>(dtype: DType, shape: &Shape, item: &dyn Fn(usize) -> &'a [u8]) -> Result<Tensor> {
    let ty = TensorType::new(dtype, shape);
    let mut block = Block::zeroed(ty.byte_size()?)?;
    if dtype == DType::String {
        return Ok(Tensor { ty, bytes: Strings::encode(shape.elements(), item)? });
    }
    write(&mut block, dtype.size(), item);
    Ok(Tensor { ty, bytes: block.into() })
}
