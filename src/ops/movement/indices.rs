//! Integers that say where elements are: read in any width, and checked where they are used.

use crate::error::{Result, ensure, err};
use crate::graph::{Ints, Io, Operands};
use crate::kernels::Isa;
use crate::kernels::cast::cast_integers;
use crate::kernels::simd::dispatch;
use crate::tensor::{DType, Dims, MAX_RANK, cast};

/// An input that holds indices.
#[derive(Clone, Copy)]
pub(crate) struct IndexInput {
    input: usize,
    dtype: DType,
}

impl IndexInput {
    pub fn new(cx: &Operands<'_>, input: usize) -> Result<Self> {
        use DType::*;
        Ok(Self { input, dtype: cx.input_of(input, &[I32, I64, I16, I8, U8, U32])?.dtype })
    }

    /// For an input that must hold `len` indices.
    pub fn with_len(cx: &Operands<'_>, input: usize, len: usize) -> Result<Self> {
        let ty = cx.input(input)?;
        ensure!(ty.shape.elements() == len, ShapeMismatch, "input {input} wants {len} integers, got {ty}");
        Self::new(cx, input)
    }

    pub fn read<'a>(self, io: &Io<'a>) -> Indices<'a> {
        let bytes = io.input(self.input);
        match self.dtype {
            DType::I32 => Indices::I32(cast(bytes)),
            DType::I64 => Indices::I64(cast(bytes)),
            dtype => Indices::Other(dtype, bytes),
        }
    }
}

/// The values of an [`IndexInput`] in one run.
#[derive(Clone, Copy)]
pub(crate) enum Indices<'a> {
    I32(&'a [i32]),
    I64(&'a [i64]),
    Other(DType, &'a [u8]),
}

impl<'a> Indices<'a> {
    /// As many indices from `first` on as `buffer` has room for. One that does not fit in 32 bits becomes negative.
    pub fn narrowed<'b>(self, isa: Isa, first: usize, buffer: &'b mut [i32]) -> &'b [i32]
    where
        'a: 'b,
    {
        match self {
            Self::I32(values) => return &values[first..][..buffer.len()],
            Self::I64(values) => dispatch!(isa, |_s| for (to, &value) in buffer.iter_mut().zip(&values[first..]) {
                *to = if value >> i32::BITS == 0 { value as i32 } else { -1 };
            }),
            Self::Other(dtype, bytes) => {
                let bytes = &bytes[first * dtype.size()..][..buffer.len() * dtype.size()];
                cast_integers(isa, dtype, DType::I32, bytes, bytemuck::cast_slice_mut(buffer))
            }
        }
        buffer
    }

    #[inline]
    pub fn get(self, at: usize) -> i64 {
        match self {
            Self::I32(values) => values[at].into(),
            Self::I64(values) => values[at],
            Self::Other(dtype, bytes) => rare(dtype, bytes, at),
        }
    }

    /// The index at `at`, which must be a position in a dimension of `size`.
    #[inline]
    pub fn below(self, at: usize, size: usize) -> Result<usize> {
        position(self.get(at), size)
    }

    /// The row-major position in a tensor of `sizes` that the indices from `first` on name.
    #[inline]
    pub fn flatten(self, first: usize, sizes: &[usize]) -> Result<usize> {
        let mut indices = (first..).zip(sizes);
        indices.try_fold(0, |outer, (at, &size)| Ok(outer * size + self.below(at, size)?))
    }
}

#[inline(never)]
fn rare(dtype: DType, bytes: &[u8], at: usize) -> i64 {
    match dtype {
        DType::I8 => cast::<i8>(bytes)[at].into(),
        DType::I16 => cast::<i16>(bytes)[at].into(),
        DType::U32 => cast::<u32>(bytes)[at].into(),
        _ => bytes[at].into(),
    }
}

#[inline]
pub(super) fn position(index: i64, size: usize) -> Result<usize> {
    let position = usize::try_from(index).ok().filter(|&position| position < size);
    position.ok_or_else(|| err!(InvalidValue, "index {index} is out of range for a dimension of size {size}"))
}

/// [`Operands::ints`] of an input that must hold `len` of them.
pub(super) fn exactly(cx: &Operands<'_>, input: usize, len: usize) -> Result<Ints> {
    let ty = cx.input(input)?;
    ensure!(ty.shape.elements() == len, ShapeMismatch, "input {input} wants {len} integers, got {ty}");
    if len <= 2 * MAX_RANK {
        return cx.ints(input);
    }
    // A split may have any number of parts, and `ints` takes only short lists.
    let ints = cx.value(input)?.to_i64s().map_err(|error| error.within(&format_args!("input {input}")))?;
    Ok(ints.into())
}

/// Sizes, counts or paddings: each from zero to the limit on elements.
pub(super) fn sizes(values: &[i64]) -> Result<Dims> {
    let size = |&value: &i64| {
        ensure!(value >= 0, InvalidValue, "a size in {values:?} is negative");
        ensure!(value <= i32::MAX.into(), LimitExceeded, "a size in {values:?} is past the limit of {}", i32::MAX);
        Ok(value as usize)
    };
    values.iter().map(size).collect()
}

/// Marks the `axes` of a tensor of `rank` dimensions. Each must exist and be given once.
pub(super) fn axis_set(axes: &[i64], rank: usize) -> Result<Vec<bool>> {
    let mut set = vec![false; rank];
    for &axis in axes {
        let is_new = position(axis, rank).is_ok_and(|axis| !std::mem::replace(&mut set[axis], true));
        ensure!(is_new, InvalidModel, "{axes:?} are not distinct dimensions of a tensor of rank {rank}");
    }
    Ok(set)
}

/// Steps a row-major index within `sizes`, and says whether there was a next one.
pub(super) fn advance(index: &mut [usize], sizes: &[usize]) -> bool {
    index.iter_mut().zip(sizes).rev().any(|(at, &size)| {
        *at = if *at + 1 < size { *at + 1 } else { 0 };
        *at != 0
    })
}

/// The position of an index in a tensor with these strides.
pub(super) fn offset(index: &[usize], strides: &[usize]) -> usize {
    index.iter().zip(strides).map(|(at, stride)| at * stride).sum()
}
