//! Converts any number type to and from 64 bits, so that rare types share one kernel.

use bytemuck::Pod;
use half::{bf16, f16};

use crate::tensor::{DType, cast, cast_mut};

/// `i64` or `f64`. Unsigned 64-bit integers keep their bits in an `i64`.
pub(crate) trait Wide: Pod + PartialOrd + Send + Sync {
    fn widen(dtype: DType, from: &[u8], to: &mut [Self]);

    /// Integers wrap, and floats round.
    fn narrow(dtype: DType, from: &[Self], to: &mut [u8]);

    /// The values of `from`: itself, or the start of `buffer`.
    fn view<'a>(dtype: DType, from: &'a [u8], buffer: &'a mut [Self]) -> &'a [Self] {
        if dtype.size() == size_of::<Self>() {
            return cast(from);
        }
        let wide = &mut buffer[..from.len() / dtype.size()];
        Self::widen(dtype, from, wide);
        wide
    }
}

/// Whether the type is a whole number of whole bytes, or bool.
pub(crate) fn is_integer(dtype: DType) -> bool {
    use DType::*;
    matches!(dtype, Bool | I8 | U8 | I16 | U16 | I32 | U32 | I64 | U64)
}

/// `to[i] = function(from[i])`, on bytes that hold `A` and `B`.
#[inline(always)]
pub(crate) fn convert<A: Pod, B: Pod>(from: &[u8], to: &mut [u8], function: impl Fn(A) -> B) {
    cast_mut(to).iter_mut().zip(cast(from)).for_each(|(to, &from)| *to = function(from));
}

/// For the types that [`is_integer`].
impl Wide for i64 {
    fn widen(dtype: DType, from: &[u8], to: &mut [i64]) {
        let to = bytemuck::cast_slice_mut(to);
        match dtype {
            DType::Bool => convert(from, to, |value: u8| i64::from(value != 0)),
            DType::I8 => convert::<i8, _>(from, to, i64::from),
            DType::U8 => convert::<u8, _>(from, to, i64::from),
            DType::I16 => convert::<i16, _>(from, to, i64::from),
            DType::U16 => convert::<u16, _>(from, to, i64::from),
            DType::I32 => convert::<i32, _>(from, to, i64::from),
            DType::U32 => convert::<u32, _>(from, to, i64::from),
            _ => to.copy_from_slice(from),
        }
    }

    fn narrow(dtype: DType, from: &[i64], to: &mut [u8]) {
        let from = bytemuck::cast_slice(from);
        match dtype.size() {
            1 if dtype == DType::Bool => convert(from, to, |value: i64| u8::from(value != 0)),
            1 => convert(from, to, |value: i64| value as u8),
            2 => convert(from, to, |value: i64| value as u16),
            4 => convert(from, to, |value: i64| value as u32),
            _ => to.copy_from_slice(from),
        }
    }
}

/// For the float types.
impl Wide for f64 {
    fn widen(dtype: DType, from: &[u8], to: &mut [f64]) {
        let to = bytemuck::cast_slice_mut(to);
        match dtype {
            DType::F16 => convert(from, to, f16::to_f64),
            DType::BF16 => convert(from, to, bf16::to_f64),
            DType::F32 => convert::<f32, _>(from, to, f64::from),
            _ => to.copy_from_slice(from),
        }
    }

    fn narrow(dtype: DType, from: &[f64], to: &mut [u8]) {
        let from = bytemuck::cast_slice(from);
        match dtype {
            DType::F16 => convert(from, to, |value: f64| f16::from_f32(value as f32)),
            DType::BF16 => convert(from, to, |value: f64| bf16::from_f32(value as f32)),
            DType::F32 => convert(from, to, |value: f64| value as f32),
            _ => to.copy_from_slice(from),
        }
    }
}

/// The values of a signed or unsigned type of two or four bits, from element `first` on.
pub(crate) fn unpack(dtype: DType, from: &[u8], first: usize, to: &mut [i8]) {
    let bits = dtype.bits();
    for (index, to) in (first as u64..).zip(to) {
        let position = index * bits as u64;
        let top = from[(position / 8) as usize] << (8 - bits - (position % 8) as usize);
        *to = if dtype == DType::U4 { (top >> 4) as i8 } else { top as i8 >> (8 - bits) };
    }
}

/// The inverse of [`unpack`], from the first element on. It keeps the low bits of each value.
pub(crate) fn pack(dtype: DType, from: &[i8], to: &mut [u8]) {
    let bits = dtype.bits();
    for (to, values) in to.iter_mut().zip(from.chunks(8 / bits)) {
        *to = values.iter().rev().fold(0, |byte, &value| byte << bits | value as u8 & ((1 << bits) - 1));
    }
}
