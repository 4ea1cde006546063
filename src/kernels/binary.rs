//! Functions of two numbers: their definitions, and their kernels on equal slices.

use super::lanes::inlined;
use super::rows::{Rows, zip_rows};
use super::simd::{Simd, dispatch};
use super::{Clamp, Isa};
use crate::error::{Result, ensure};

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

    /// For a function that [`Self::is_vectorized`]. `to` is whole rows of `len` elements.
    pub fn apply_to_rows(self, isa: Isa, clamp: Clamp, operands: [Rows<'_>; 2], len: usize, to: &mut [f32]) {
        if !to.is_empty() {
            dispatch!(isa, |s| self.vectorized(s, clamp, operands, len, to))
        }
    }

    #[inline(always)]
    fn vectorized<S: Simd>(self, s: S, clamp: Clamp, operands: [Rows<'_>; 2], len: usize, to: &mut [f32]) {
        let zero = s.splat(0.0);
        let min = s.splat(clamp.min);
        let max = s.splat(clamp.max);
        macro_rules! each {
            (|$a:ident, $b:ident| $result:expr) => {
                zip_rows(s, operands, len, to, inlined!(|$a, $b| s.clamp($result, min, max)))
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

    /// Returns whether the function has a kernel of its own for int32, whose results wrap.
    pub fn apply_to_int32(self, isa: Isa, a: &[i32], b: &[i32], to: &mut [i32]) -> bool {
        macro_rules! each {
            ($function:expr) => {
                for ((to, &a), &b) in to.iter_mut().zip(a).zip(b) {
                    *to = $function(a, b);
                }
            };
        }
        dispatch!(isa, |_s| {
            match self {
                Self::Add => each!(i32::wrapping_add),
                Self::Sub => each!(i32::wrapping_sub),
                Self::Mul => each!(i32::wrapping_mul),
                Self::Max => each!(i32::max),
                Self::Min => each!(i32::min),
                _ => return false,
            }
            true
        })
    }

    /// The function on integers of `bits` bits, which wraps once the caller narrows its results.
    pub fn apply_to_integers(self, bits: usize, a: &[i64], b: &[i64], to: &mut [i64]) -> Result<()> {
        macro_rules! each {
            ($function:expr) => {
                to.iter_mut().zip(a).zip(b).for_each(|((to, &a), &b)| *to = $function(a, b))
            };
        }
        let rounds_up = |a: i64, b: i64| a.wrapping_rem(b) != 0 && (a < 0) != (b < 0);
        let count = |b: i64| b.clamp(0, bits as i64 - 1) as u32;
        match self {
            Self::Div | Self::TruncateDiv | Self::FloorDiv | Self::FloorMod | Self::TruncateMod => {
                ensure!(!b.contains(&0), InvalidValue, "integer division by zero");
            }
            Self::Pow => {
                ensure!(b.iter().all(|&b| b >= 0), InvalidValue, "an integer cannot be raised to a negative power");
            }
            _ => {}
        }
        match self {
            Self::Add => each!(i64::wrapping_add),
            Self::Sub => each!(i64::wrapping_sub),
            Self::Mul | Self::MulNoNan => each!(i64::wrapping_mul),
            Self::Div | Self::TruncateDiv | Self::DivNoNan => {
                each!(|a: i64, b| if b == 0 { 0 } else { a.wrapping_div(b) })
            }
            Self::Max => each!(i64::max),
            Self::Min => each!(i64::min),
            Self::SquaredDifference => each!(|a: i64, b| a.wrapping_sub(b).wrapping_pow(2)),
            Self::Prelu => each!(|a: i64, b| if a < 0 { a.wrapping_mul(b) } else { a }),
            Self::Pow => each!(power),
            Self::FloorDiv => each!(|a: i64, b| a.wrapping_div(b) - i64::from(rounds_up(a, b))),
            Self::FloorMod => each!(|a: i64, b| a.wrapping_rem(b) + if rounds_up(a, b) { b } else { 0 }),
            Self::TruncateMod => each!(i64::wrapping_rem),
            Self::And => each!(|a, b| a & b),
            Self::Or => each!(|a, b| a | b),
            Self::Xor => each!(|a, b| a ^ b),
            Self::ShiftLeft => each!(|a, b| if (0..bits as i64).contains(&b) { a << b } else { 0 }),
            Self::ShiftRight => each!(|a, b| a >> count(b)),
            Self::Atan2 => to.fill(0),
        }
        Ok(())
    }
}

fn power(mut base: i64, mut exponent: i64) -> i64 {
    let mut product = 1i64;
    while exponent > 0 {
        product = product.wrapping_mul(if exponent & 1 == 1 { base } else { 1 });
        base = base.wrapping_mul(base);
        exponent >>= 1;
    }
    product
}
