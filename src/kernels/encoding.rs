//! Converts between float32 and the types that stand for it: half-precision floats and quantised integers.

use half::f16;

use super::Isa;
use super::lanes::{ByteRange, for_vectors, inlined, map};
use super::simd::{Lane, Simd, dispatch};
use super::wide::convert;
use crate::tensor::{DType, cast, cast_mut};

/// How the elements of a tensor stand for real numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Encoding {
    F32,
    F16,
    BF16,
    /// `dtype` is int8, uint8 or int16, and `bounds` are the stored values that may be written.
    Affine {
        dtype: DType,
        scale: f32,
        zero_point: i32,
        bounds: (i32, i32),
    },
}

impl Encoding {
    /// The encoding in which a type's values stand for themselves, if float32 holds them all.
    pub fn of_plain(dtype: DType) -> Option<Self> {
        let whole = |bounds| Self::Affine { dtype, scale: 1.0, zero_point: 0, bounds };
        Some(match dtype {
            DType::F32 => Self::F32,
            DType::F16 => Self::F16,
            DType::BF16 => Self::BF16,
            DType::I8 => whole(i8::RANGE),
            DType::U8 => whole(u8::RANGE),
            DType::I16 => whole(i16::RANGE),
            _ => return None,
        })
    }

    /// The bytes in an element.
    pub fn size(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F16 | Self::BF16 => 2,
            Self::Affine { dtype, .. } => dtype.size(),
        }
    }

    pub fn decode(self, isa: Isa, from: &[u8], to: &mut [f32]) {
        match self {
            Self::F32 => to.copy_from_slice(cast(from)),
            Self::F16 => dispatch!(isa, |s| decode_f16(s, cast(from), to)),
            Self::BF16 => {
                dispatch!(isa, |_s| convert(from, bytemuck::cast_slice_mut(to), |bits: u16| u32::from(bits) << 16))
            }
            Self::Affine { dtype, scale, zero_point, .. } => {
                dispatch!(isa, |s| dequantize(s, dtype, scale, zero_point, from, to))
            }
        }
    }

    /// Rounds to the nearest value, ties to even, and saturates integers, for which NaN is the lowest bound.
    pub fn encode(self, isa: Isa, from: &[f32], to: &mut [u8]) {
        match self {
            Self::F32 => cast_mut(to).copy_from_slice(from),
            Self::F16 => dispatch!(isa, |s| encode_f16(s, from, cast_mut(to))),
            Self::BF16 => dispatch!(isa, |_s| convert(bytemuck::cast_slice(from), to, nearest_bf16)),
            Self::Affine { dtype, scale, zero_point, bounds } => {
                dispatch!(isa, |s| quantize(s, dtype, 1.0 / scale, zero_point, bounds, from, to))
            }
        }
    }

    /// The floats that `from` stands for: itself, or the start of `buffer`.
    pub fn floats<'a>(self, isa: Isa, from: &'a [u8], buffer: &'a mut [f32]) -> &'a [f32] {
        if self == Self::F32 {
            return cast(from);
        }
        let floats = &mut buffer[..from.len() / self.size()];
        self.decode(isa, from, floats);
        floats
    }

    /// Sets `to` to the floats that `produce` writes, by way of `buffer` unless they can go straight there.
    pub fn write(self, isa: Isa, to: &mut [u8], buffer: &mut [f32], produce: &mut dyn FnMut(&mut [f32])) {
        if self == Self::F32 {
            return produce(cast_mut(to));
        }
        let floats = &mut buffer[..to.len() / self.size()];
        produce(floats);
        self.encode(isa, floats, to);
    }
}

#[inline(always)]
fn decode_f16<S: Simd>(s: S, from: &[f16], to: &mut [f32]) {
    let from = &from[..to.len()];
    #[cfg(target_arch = "aarch64")]
    let (from, to) = {
        let done = super::halves::widen_most(from, to);
        (&from[done..], &mut to[done..])
    };
    for_vectors::<S>(
        to.len(),
        #[inline(always)]
        // SAFETY: `for_vectors` keeps `at + count` within `to`, and `from` was cut to its length.
        |at, count| unsafe { s.write(to.as_mut_ptr().add(at), count, s.read_f16(from.as_ptr().add(at), count)) },
    );
}

#[inline(always)]
fn encode_f16<S: Simd>(s: S, from: &[f32], to: &mut [f16]) {
    let from = &from[..to.len()];
    #[cfg(target_arch = "aarch64")]
    let (from, to) = {
        let done = super::halves::narrow_most(from, to);
        (&from[done..], &mut to[done..])
    };
    for_vectors::<S>(
        to.len(),
        #[inline(always)]
        // SAFETY: `for_vectors` keeps `at + count` within `to`, and `from` was cut to its length.
        |at, count| unsafe { s.write_f16(to.as_mut_ptr().add(at), count, s.read(from.as_ptr().add(at), count)) },
    );
}

/// The bits of a brain float, with no branch, so that a loop over this is vectorised.
#[inline(always)]
fn nearest_bf16(value: f32) -> u16 {
    const JUST_BELOW_HALF: u32 = 0x7fff;
    const QUIET: u32 = 1 << 22;
    let bits = value.to_bits();
    let is_odd = bits >> 16 & 1;
    let rounded = if value.is_nan() { bits | QUIET } else { bits.wrapping_add(JUST_BELOW_HALF + is_odd) };
    (rounded >> 16) as u16
}

#[inline(always)]
fn dequantize<S: Simd>(s: S, dtype: DType, scale: f32, zero_point: i32, from: &[u8], to: &mut [f32]) {
    let scale = s.splat(scale);
    let zero_point = s.splat(zero_point as f32);
    let real = inlined!(|stored| s.mul(s.sub(stored, zero_point), scale));
    match dtype {
        DType::I8 => map::<S, i8>(s, cast(from), to, real),
        DType::U8 => map::<S, u8>(s, from, to, real),
        _ => map::<S, i16>(s, cast(from), to, real),
    }
}

#[inline(always)]
fn quantize<S: Simd>(s: S, dtype: DType, factor: f32, zero: i32, bounds: (i32, i32), from: &[f32], to: &mut [u8]) {
    let from = &from[..to.len() / dtype.size()];
    let factor = s.splat(factor);
    let min = s.splat((bounds.0 - zero) as f32);
    let max = s.splat((bounds.1 - zero) as f32);
    // SAFETY: `for_vectors` and `fill_with` ask only for elements of `to`, and `from` was cut to as many.
    let scaled = inlined!(|at, count| s.mul(unsafe { s.read(from.as_ptr().add(at), count) }, factor));
    let steps = inlined!(|at, count| s.to_int(s.min(max, s.at_least(scaled(at, count), min))));
    if dtype == DType::I16 {
        let to = cast_mut::<i16>(to);
        for_vectors::<S>(
            to.len(),
            #[inline(always)]
            // SAFETY: `for_vectors` keeps `at + count` within `to`.
            |at, count| unsafe {
                s.write_i16(to.as_mut_ptr().add(at), count, s.add_int(steps(at, count), s.splat_int(zero)))
            },
        );
    } else {
        let range = ByteRange::new(dtype == DType::U8, bounds);
        let zero = range.signed(zero);
        let n = S::LANES;
        let vectors = inlined!(|at| [scaled(at, n), scaled(at + n, n), scaled(at + 2 * n, n), scaled(at + 3 * n, n)]);
        let bytes = inlined!(|at| s.round_to_i8(vectors(at), zero));
        range.fill_with(s, to, bytes, &inlined!(|at, count| s.add_int(steps(at, count), s.splat_int(zero))));
    }
}
