//! Compares the elements of two equal slices, and gives a byte for each pair.

use std::convert::identity;

use bytemuck::Pod;

use super::Isa;
use super::integer::{order_flip, with_width};
use super::simd::dispatch;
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

    /// On bytes that hold integers, truths, or floats other than `bfloat16`.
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
            ($holds:expr) => {
                dispatch!(isa, |_s| mark(a, b, negation, to, $holds))
            };
        }
        macro_rules! on_floats {
            ($bits:ty, $are_numbers:expr, $key:expr) => {
                match self {
                    Equal | NotEqual => each!(|a: $bits, b| $are_numbers(a, b) & ($key(a) == $key(b))),
                    Less | Greater => each!(|a: $bits, b| $are_numbers(a, b) & ($key(a) < $key(b))),
                    LessEqual | GreaterEqual => each!(|a: $bits, b| $are_numbers(a, b) & ($key(a) <= $key(b))),
                }
            };
        }
        match dtype {
            DType::F16 => on_floats!(i16, are_numbers, signed_magnitude),
            DType::F32 => on_floats!(f32, |_, _| true, identity),
            DType::F64 => on_floats!(f64, |_, _| true, identity),
            DType::Bool if self.is_ordering() => each!(|a: u8, b| (a == 0) & (b != 0)),
            DType::Bool => each!(|a: u8, b| (a == 0) == (b == 0)),
            _ if self.is_ordering() => with_width!(dtype, |T| {
                let flip = order_flip(dtype, false) as T;
                each!(move |a: T, b| a ^ flip < b ^ flip)
            }),
            _ => with_width!(dtype, |T| each!(|a: T, b| a == b)),
        }
    }
}

/// The compiler narrows the truths of a whole group with few instructions, which it fails to do in a plain loop.
#[inline(always)]
fn mark<T: Pod>(a: &[u8], b: &[u8], negation: u8, to: &mut [[u8; GROUP]], holds: impl Fn(T, T) -> bool) {
    let a = cast::<T>(a).as_chunks::<GROUP>().0;
    let b = cast::<T>(b).as_chunks::<GROUP>().0;
    for ((to, a), b) in to.iter_mut().zip(a).zip(b) {
        let mut marks = [0; GROUP];
        for index in 0..GROUP {
            marks[index] = u8::from(holds(a[index], b[index])) ^ negation;
        }
        *to = marks;
    }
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
