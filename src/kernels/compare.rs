//! Compares the elements of two equal slices, and gives a byte for each pair.

use std::convert::identity;

use bytemuck::Pod;

use super::integer::{order_flip, with_width};
use super::lanes::inlined;
use super::simd::{Simd, dispatch};
use super::{HAS_ROOM, Isa};
use crate::tensor::{DType, cast};

/// The pairs in one turn of a loop, whose results fill whole vectors.
const GROUP: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
}

impl Comparison {
    pub fn is_ordering(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual)
    }

    /// The definition.
    #[inline]
    pub fn holds<T: PartialOrd + ?Sized>(self, a: &T, b: &T) -> bool {
        match self {
            Self::Equal => a == b,
            Self::NotEqual => a != b,
            Self::Less => a < b,
            Self::LessEqual => a <= b,
            Self::Greater => a > b,
            Self::GreaterEqual => a >= b,
        }
    }

    /// On bytes that hold integers, truths or floats. Only a build that [`HAS_ROOM`] takes `bfloat16`.
    pub fn apply(self, isa: Isa, dtype: DType, a: &[u8], b: &[u8], to: &mut [u8]) {
        let (groups, last) = to.as_chunks_mut::<GROUP>();
        let done = groups.len() * GROUP * dtype.size();
        if done > 0 {
            self.apply_to_groups(isa, dtype, a, b, groups);
        }
        if last.is_empty() {
            return;
        }
        let mut padded = [[0u64; GROUP]; 2];
        let [last_a, last_b] = padded.each_mut().map(bytemuck::bytes_of_mut);
        let len = last.len() * dtype.size();
        last_a[..len].copy_from_slice(&a[done..][..len]);
        last_b[..len].copy_from_slice(&b[done..][..len]);
        let mut marks = [[0; GROUP]];
        self.apply_to_groups(isa, dtype, last_a, last_b, &mut marks);
        last.copy_from_slice(&marks[0][..last.len()]);
    }

    #[inline(never)]
    fn apply_to_groups(self, isa: Isa, dtype: DType, a: &[u8], b: &[u8], to: &mut [[u8; GROUP]]) {
        use Comparison::*;
        // With no NaN among them, `a <= b` is the opposite of `b < a`.
        let is_opposite = !dtype.is_float() && matches!(self, LessEqual | GreaterEqual);
        let negation = u8::from(is_opposite || self == NotEqual);
        let (a, b) = if matches!(self, Greater | GreaterEqual) != is_opposite { (b, a) } else { (a, b) };
        macro_rules! each {
            ($compared:ty, $holds:expr) => {
                dispatch!(isa, |s| mark(s, size_of::<$compared>(), a, b, negation, to, $holds))
            };
        }
        macro_rules! on_floats {
            ($bits:ty, $compared:ty, $are_numbers:expr, $key:expr) => {
                match self {
                    Equal | NotEqual => each!($compared, |a: $bits, b| $are_numbers(a, b) & ($key(a) == $key(b))),
                    Less | Greater => each!($compared, |a: $bits, b| $are_numbers(a, b) & ($key(a) < $key(b))),
                    _ => each!($compared, |a: $bits, b| $are_numbers(a, b) & ($key(a) <= $key(b))),
                }
            };
        }
        match dtype {
            DType::F16 => on_floats!(i16, i16, are_numbers, signed_magnitude),
            DType::BF16 if HAS_ROOM => on_floats!(u16, f32, |_, _| true, |bits| f32::from_bits(u32::from(bits) << 16)),
            DType::F32 => on_floats!(f32, f32, |_, _| true, identity),
            DType::F64 => on_floats!(f64, f64, |_, _| true, identity),
            DType::Bool if self.is_ordering() => each!(u8, |a: u8, b| (a == 0) & (b != 0)),
            DType::Bool => each!(u8, |a: u8, b| (a == 0) == (b == 0)),
            _ if self.is_ordering() => with_width!(dtype, |T| {
                let flip = order_flip(dtype, false) as T;
                each!(T, move |a: T, b| a ^ flip < b ^ flip)
            }),
            _ => with_width!(dtype, |T| each!(T, |a: T, b| a == b)),
        }
    }
}

/// The compiler narrows the truths of a whole group with few instructions, which it fails to do in a plain loop. `holds`
/// compares numbers of `width` bytes.
#[inline(always)]
fn mark<S: Simd, T: Pod>(
    s: S,
    width: usize,
    a: &[u8],
    b: &[u8],
    negation: u8,
    to: &mut [[u8; GROUP]],
    holds: impl Fn(T, T) -> bool,
) {
    let a = cast::<T>(a).as_chunks::<GROUP>().0;
    let b = cast::<T>(b).as_chunks::<GROUP>().0;
    for ((to, a), b) in to.iter_mut().zip(a).zip(b) {
        // AVX2 is the exception: there the compiler would narrow each vector apart.
        if const { size_of::<S::I>() == GROUP } && width > 1 {
            let masks = pack_masks(s, width, inlined!(|index: usize| holds(a[index], b[index])));
            let mut words = [0i32; GROUP / size_of::<i32>()];
            s.store_int(&mut words, s.xor(s.and(masks, s.splat_byte(1)), s.splat_byte(negation)));
            *to = bytemuck::cast(words);
            continue;
        }
        let mut marks = [0; GROUP];
        for index in 0..GROUP {
            marks[index] = u8::from(holds(a[index], b[index])) ^ negation;
        }
        *to = marks;
    }
}

/// A byte of all ones or all zeros for each pair of a group, which is as many as a vector holds.
#[inline(always)]
fn pack_masks<S: Simd>(s: S, width: usize, holds: impl Fn(usize) -> bool) -> S::I {
    let vector = inlined!(|words: &[f32], at: usize| s.to_bits(s.load(&words[at * S::LANES..])));
    if width == size_of::<i16>() {
        let mut masks = [0i16; GROUP];
        for (index, mask) in masks.iter_mut().enumerate() {
            *mask = -i16::from(holds(index));
        }
        let words: [f32; GROUP / 2] = bytemuck::cast(masks);
        return s.pack_i16([vector(&words, 0), vector(&words, 1)]);
    }
    let mut masks = [0i32; GROUP];
    for (index, mask) in masks.iter_mut().enumerate() {
        *mask = -i32::from(holds(index));
    }
    let words: [f32; GROUP] = bytemuck::cast(masks);
    s.pack_i8([vector(&words, 0), vector(&words, 1), vector(&words, 2), vector(&words, 3)])
}

/// Whether neither of two halves is NaN.
#[inline(always)]
fn are_numbers(a: i16, b: i16) -> bool {
    (a & i16::MAX).max(b & i16::MAX) <= half::f16::INFINITY.to_bits() as i16
}

/// An integer that sorts as the half with these bits does. Both zeros give zero.
#[inline(always)]
fn signed_magnitude(bits: i16) -> i16 {
    let sign = bits >> 15;
    ((bits & i16::MAX) ^ sign) - sign
}
