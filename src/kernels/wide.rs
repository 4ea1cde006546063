//! Converts any number type to and from 64 bits, so that rare types share one kernel.

use bytemuck::Pod;

use super::Isa;
use super::cast::{cast_block, cast_integers};
use crate::tensor::{DType, cast, cast_mut};

/// `i64` or `f64`. Unsigned 64-bit integers keep their bits in an `i64`.
pub(crate) trait Wide: Pod + PartialOrd + Send + Sync {
    fn widen(isa: Isa, dtype: DType, from: &[u8], to: &mut [Self]);

    /// Integers wrap, and floats round.
    fn narrow(isa: Isa, dtype: DType, from: &[Self], to: &mut [u8]);

    /// The values of `from`: itself, or the start of `buffer`.
    fn view<'a>(isa: Isa, dtype: DType, from: &'a [u8], buffer: &'a mut [Self]) -> &'a [Self] {
        if dtype.size() == size_of::<Self>() {
            return cast(from);
        }
        let wide = &mut buffer[..from.len() / dtype.size()];
        Self::widen(isa, dtype, from, wide);
        wide
    }
}

/// Whether the type is a whole number of whole bytes, or bool.
pub(crate) fn is_integer(dtype: DType) -> bool {
    use DType::*;
    matches!(dtype, Bool | I8 | U8 | I16 | U16 | I32 | U32 | I64 | U64)
}

/// Whether the type is a signed integer of whole bytes.
pub(crate) fn is_signed(dtype: DType) -> bool {
    matches!(dtype, DType::I8 | DType::I16 | DType::I32 | DType::I64)
}

/// `to[i] = function(from[i])`, on bytes that hold `A` and `B`.
#[inline(always)]
pub(crate) fn convert<A: Pod, B: Pod>(from: &[u8], to: &mut [u8], function: impl Fn(A) -> B) {
    for (to, &from) in cast_mut(to).iter_mut().zip(cast(from)) {
        *to = function(from);
    }
}

/// `to[i] = function(a[i], b[i])`, on bytes that hold `T`.
#[inline(always)]
pub(crate) fn convert_pairs<T: Pod>(a: &[u8], b: &[u8], to: &mut [u8], function: impl Fn(T, T) -> T) {
    for ((to, &a), &b) in cast_mut(to).iter_mut().zip(cast(a)).zip(cast(b)) {
        *to = function(a, b);
    }
}

/// For the types that [`is_integer`].
impl Wide for i64 {
    fn widen(isa: Isa, dtype: DType, from: &[u8], to: &mut [i64]) {
        cast_integers(isa, dtype, DType::I64, from, bytemuck::cast_slice_mut(to))
    }

    fn narrow(isa: Isa, dtype: DType, from: &[i64], to: &mut [u8]) {
        cast_integers(isa, DType::I64, dtype, bytemuck::cast_slice(from), to)
    }
}

/// For the float types.
impl Wide for f64 {
    fn widen(isa: Isa, dtype: DType, from: &[u8], to: &mut [f64]) {
        cast_floats(isa, dtype, DType::F64, from, bytemuck::cast_slice_mut(to))
    }

    fn narrow(isa: Isa, dtype: DType, from: &[f64], to: &mut [u8]) {
        cast_floats(isa, DType::F64, dtype, bytemuck::cast_slice(from), to)
    }
}

/// Between float64 and any float type.
fn cast_floats(isa: Isa, from: DType, to: DType, input: &[u8], output: &mut [u8]) {
    const CHUNK: usize = 256;
    if from.size().min(to.size()) >= size_of::<f32>() {
        return cast_block(isa, from, to, input, output, &mut []);
    }
    // The 16-bit types go by way of float32.
    let work = &mut [0.0f64; CHUNK];
    for (input, output) in input.chunks(CHUNK * from.size()).zip(output.chunks_mut(CHUNK * to.size())) {
        cast_block(isa, from, to, input, output, bytemuck::cast_slice_mut(work));
    }
}
