//! Elementwise arithmetic on quantised integers, in LiteRT's [fixed point](super::fixed_point).

use super::Isa;
use super::fixed_point::{Multiplier, shift_rounding};
use super::simd::dispatch;
use super::wide::convert;
use crate::tensor::DType;

/// The bits of fraction that the terms of a [`Formula::Sum`] have.
pub(crate) const SUM_FRACTION_BITS: u32 = 15;

/// A function of one or two operands, `a` and `b`. It sees them, and gives its result, without their zero points.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Formula {
    /// `a`.
    Identity(Multiplier),
    /// `|a|`.
    Magnitude(Multiplier),
    /// `a`, with another factor below zero, whose sign is kept apart.
    Leaky { above: Multiplier, below: Multiplier, below_sign: i32 },
    /// `a + sign * b`, once `terms` have brought both to one scale.
    Sum { terms: [Multiplier; 2], sign: i32, total: Multiplier },
    /// `a + sign * b`, once each is divided by a power of two.
    ShiftedSum { shifts: [u32; 2], sign: i32 },
    /// `a * b`.
    Product(Multiplier),
    /// `a / b`.
    Quotient(Multiplier),
    /// `a`, or `a * b` below zero.
    Prelu { above: Multiplier, below: Multiplier },
}

/// How a tensor stores the integers that a [`Formula`] takes or gives.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Integers {
    /// int8, uint8, int16 or int32.
    pub dtype: DType,
    pub zero_point: i32,
    /// The stored values that may be written.
    pub bounds: (i32, i32),
}

impl Integers {
    /// Fills `values` from the start of `stored`.
    pub fn read(self, isa: Isa, stored: &[u8], values: &mut [i32]) {
        let zero_point = self.zero_point;
        let values = bytemuck::cast_slice_mut(values);
        dispatch!(isa, |_s| match self.dtype {
            DType::I8 => convert(stored, values, |value: i8| i32::from(value) - zero_point),
            DType::U8 => convert(stored, values, |value: u8| i32::from(value) - zero_point),
            DType::I16 => convert(stored, values, |value: i16| i32::from(value) - zero_point),
            _ => convert(stored, values, |value: i32| value.saturating_sub(zero_point)),
        });
    }

    /// Fills `stored` from the start of `values`.
    pub fn write(self, isa: Isa, values: &[i32], stored: &mut [u8]) {
        let lowest = self.bounds.0.saturating_sub(self.zero_point);
        let highest = self.bounds.1.saturating_sub(self.zero_point);
        let bounded = move |value: i32| value.max(lowest).min(highest) + self.zero_point;
        let values = bytemuck::cast_slice(values);
        dispatch!(isa, |_s| match self.dtype.size() {
            1 => convert(values, stored, |value| bounded(value) as u8),
            2 => convert(values, stored, |value| bounded(value) as i16),
            _ => convert(values, stored, bounded),
        });
    }
}

impl Formula {
    /// Replaces each of `a` with the result. `b` is as long, whether or not the formula reads it. Where there are two
    /// operands, neither is wider than 16 bits.
    pub fn apply(self, isa: Isa, a: &mut [i32], b: &[i32]) {
        macro_rules! each {
            (|$a:ident, $b:pat_param| $result:expr) => {
                for (result, &$b) in a.iter_mut().zip(b) {
                    let $a = *result;
                    *result = $result;
                }
            };
        }
        dispatch!(isa, |_s| match self {
            Self::Identity(factor) => each!(|a, _| factor.apply_saturating(a)),
            Self::Magnitude(factor) => each!(|a, _| factor.apply_saturating(a.abs())),
            Self::Leaky { above, below, below_sign } => {
                each!(|a, _| if a >= 0 { above.apply_saturating(a) } else { below_sign * below.apply_saturating(a) })
            }
            Self::Sum { terms, sign, total } => each!(|a, b| {
                let first = terms[0].apply(a << SUM_FRACTION_BITS);
                let second = terms[1].apply(b << SUM_FRACTION_BITS);
                total.apply_saturating(first + sign * second)
            }),
            Self::ShiftedSum { shifts, sign } => {
                each!(|a, b| shift_rounding(a, shifts[0]) + sign * shift_rounding(b, shifts[1]))
            }
            Self::Product(factor) => each!(|a, b| factor.apply_saturating(a.wrapping_mul(b))),
            Self::Quotient(factor) => each!(|a, b| match (a, b) {
                // As for floats: an infinity saturates, and NaN is the lowest value.
                (1.., 0) => i32::MAX,
                (_, 0) => i32::MIN,
                _ => factor.apply_to_quotient(a * b.signum(), b.abs()),
            }),
            Self::Prelu { above, below } => {
                each!(|a, b| if a >= 0 { above.apply_saturating(a) } else { below.apply_saturating(a.wrapping_mul(b)) })
            }
        });
    }
}
