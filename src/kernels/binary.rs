//! Functions of two numbers: their definitions, and their kernels on equal slices.

use super::lanes::{Float, inlined, own_frame};
use super::rows::{Rows, zip_rows};
use super::simd::{Simd, dispatch};
use super::wide::convert_pairs;
use super::{Clamp, Isa};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BinaryFunction {
    Add,
    Sub,
    Mul,
    /// Integers round towards zero.
    Div,
    Max,
    Min,
    SquaredDifference,
    /// The second operand is the slope below zero.
    Prelu,
    Pow,
    FloorDiv,
    /// The remainder with the sign of the divisor.
    FloorMod,
    TruncateDiv,
    /// The remainder with the sign of the dividend.
    TruncateMod,
    /// Zero where the second operand is zero.
    DivNoNan,
    /// Zero where the second operand is zero.
    MulNoNan,
    Atan2,
    And,
    Or,
    Xor,
    ShiftLeft,
    /// Keeps the sign of a signed type.
    ShiftRight,
}

impl BinaryFunction {
    pub fn takes_floats(self) -> bool {
        !matches!(self, Self::And | Self::Or | Self::Xor | Self::ShiftLeft | Self::ShiftRight)
    }

    /// The definition on floats.
    pub fn evaluate(self, a: f64, b: f64) -> f64 {
        match self {
            Self::DivNoNan | Self::MulNoNan if b == 0.0 => 0.0,
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul | Self::MulNoNan => a * b,
            Self::Div | Self::DivNoNan => a / b,
            Self::Max if a > b || a.is_nan() => a,
            Self::Min if a < b || a.is_nan() => a,
            Self::Max | Self::Min => b,
            Self::SquaredDifference => (a - b) * (a - b),
            Self::Prelu if a < 0.0 => a * b,
            Self::Prelu => a,
            Self::Pow => a.powf(b),
            Self::FloorDiv => (a / b).floor(),
            Self::TruncateDiv => (a / b).trunc(),
            Self::FloorMod => match a % b {
                rest if rest != 0.0 && (rest < 0.0) != (b < 0.0) => rest + b,
                rest => rest,
            },
            Self::TruncateMod => a % b,
            Self::Atan2 => a.atan2(b),
            Self::And | Self::Or | Self::Xor | Self::ShiftLeft | Self::ShiftRight => f64::NAN,
        }
    }

    /// The work for one float, in additions.
    pub fn cost(self) -> usize {
        if matches!(self, Self::Pow | Self::Atan2 | Self::FloorMod | Self::TruncateMod) { 32 } else { 1 }
    }

    /// Whether [`Self::apply`] gives the same bits on every CPU.
    pub fn is_reproducible(self) -> bool {
        self.takes_floats() && !matches!(self, Self::Pow | Self::Atan2)
    }

    pub fn apply(self, isa: Isa, clamp: Clamp, a: &[f32], b: &[f32], to: &mut [f32]) {
        if self.is_vectorized() {
            return self.apply_to_rows(isa, clamp, [a, b].map(Rows::single), to.len(), to);
        }
        for ((to, &a), &b) in to.iter_mut().zip(a).zip(b) {
            *to = clamp.apply(match self {
                Self::Pow => a.powf(b),
                Self::Atan2 => a.atan2(b),
                Self::TruncateDiv => (a / b).trunc(),
                _ => self.evaluate(a.into(), b.into()) as f32,
            });
        }
    }

    pub fn is_vectorized(self) -> bool {
        use BinaryFunction::*;
        matches!(self, Add | Sub | Mul | Div | Max | Min | SquaredDifference | Prelu | FloorDiv | DivNoNan)
    }

    /// For a function that [`Self::is_vectorized`], and a type that [has kernels](Float::has_kernels). `to` is whole
    /// rows of `len` elements.
    pub fn apply_to_rows<T: Float>(self, isa: Isa, clamp: Clamp, operands: [Rows<'_, T>; 2], len: usize, to: &mut [T]) {
        if !to.is_empty() {
            dispatch!(isa, |s| self.vectorized(s, clamp, operands, len, to))
        }
    }

    #[inline(always)]
    fn vectorized<S: Simd, T: Float>(self, s: S, clamp: Clamp, operands: [Rows<'_, T>; 2], len: usize, to: &mut [T]) {
        assert!(T::has_kernels(S::LANES));
        let zero = s.splat(0.0);
        let min = s.splat(clamp.min);
        let max = s.splat(clamp.max);
        macro_rules! each {
            (|$a:ident, $b:ident| $result:expr) => {
                // With the conversions of halves, the arithmetic is slower than the memory, and a clamp counts.
                if const { size_of::<T>() < size_of::<f32>() } && clamp == Clamp::NONE {
                    own_frame(s, inlined!(|| zip_rows(s, operands, len, to, inlined!(|$a, $b| $result))))
                } else {
                    let clamped = inlined!(|$a, $b| s.clamp($result, min, max));
                    own_frame(s, inlined!(|| zip_rows(s, operands, len, to, clamped)))
                }
            };
        }
        match self {
            Self::Add => each!(|a, b| s.add(a, b)),
            Self::Sub => each!(|a, b| s.sub(a, b)),
            Self::Mul => each!(|a, b| s.mul(a, b)),
            Self::Div => each!(|a, b| s.div(a, b)),
            Self::Max => each!(|a, b| s.select(s.eq(a, a), s.max(a, b), a)),
            Self::Min => each!(|a, b| s.select(s.eq(a, a), s.min(a, b), a)),
            Self::SquaredDifference => each!(|a, b| s.mul(s.sub(a, b), s.sub(a, b))),
            Self::Prelu => each!(|a, b| s.select(s.lt(a, zero), s.mul(a, b), a)),
            Self::FloorDiv => each!(|a, b| s.floor(s.div(a, b))),
            Self::DivNoNan => each!(|a, b| s.select(s.eq(b, zero), zero, s.div(a, b))),
            _ => unreachable!("the function has no vector kernel"),
        }
    }

    /// On bytes that hold `f64`.
    pub fn apply_to_doubles(self, isa: Isa, a: &[u8], b: &[u8], to: &mut [u8]) {
        macro_rules! each {
            (|$a:ident, $b:ident| $result:expr) => {
                dispatch!(isa, |_s| convert_pairs(a, b, to, |$a: f64, $b: f64| $result))
            };
        }
        match self {
            Self::Add => each!(|a, b| a + b),
            Self::Sub => each!(|a, b| a - b),
            Self::Mul => each!(|a, b| a * b),
            Self::Div => each!(|a, b| a / b),
            Self::Max => each!(|a, b| if (a > b) | a.is_nan() { a } else { b }),
            Self::Min => each!(|a, b| if (a < b) | a.is_nan() { a } else { b }),
            _ => convert_pairs(a, b, to, |a, b| self.evaluate(a, b)),
        }
    }

    /// One of the four basic operations, on bytes that hold pairs of `f64`.
    pub fn apply_to_complex(self, isa: Isa, a: &[u8], b: &[u8], to: &mut [u8]) {
        let quotient = |dividend, [c, d]: [f64; 2]| product(dividend, [c, -d]).map(|part| part / (c * c + d * d));
        match self {
            Self::Mul => dispatch!(isa, |_s| convert_pairs(a, b, to, product)),
            Self::Div => convert_pairs(a, b, to, quotient),
            _ => self.apply_to_doubles(isa, a, b, to),
        }
    }
}

/// On bytes that hold pairs of `f32`, which are widened in registers.
pub(crate) fn multiply_complex(isa: Isa, a: &[u8], b: &[u8], to: &mut [u8]) {
    let widened = inlined!(|[re, im]: [f32; 2]| [f64::from(re), f64::from(im)]);
    let multiply = inlined!(|a, b| {
        let [re, im] = product(widened(a), widened(b));
        [re as f32, im as f32]
    });
    dispatch!(isa, |_s| convert_pairs(a, b, to, multiply))
}

#[inline(always)]
fn product([a, b]: [f64; 2], [c, d]: [f64; 2]) -> [f64; 2] {
    [a * c - b * d, a * d + b * c]
}
