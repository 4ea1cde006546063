//! Elementwise arithmetic on plain integers, which wraps.
//!
//! The usual functions have a loop for each width, which signed and unsigned types share. The others work on `i64`.

use super::binary::BinaryFunction;
use super::simd::dispatch;
use super::unary::UnaryFunction;
use super::wide::{convert, convert_pairs, is_signed};
use super::{Clamp, HAS_ROOM, Isa};
use crate::error::{Result, ensure};
use crate::tensor::DType;

/// `with_width!(dtype, |T| expression)` names the signed integer that is as wide as a type of up to 64 bits.
macro_rules! with_width {
    ($dtype:expr, |$type:ident| $body:expr) => {
        match $dtype.size() {
            1 => {
                type $type = i8;
                $body
            }
            2 => {
                type $type = i16;
                $body
            }
            4 => {
                type $type = i32;
                $body
            }
            _ => {
                type $type = i64;
                $body
            }
        }
    };
}

pub(crate) use with_width;

/// The bits to invert in the values of `dtype` so that, as signed integers, they rise or else fall.
pub(crate) fn order_flip(dtype: DType, is_falling: bool) -> i64 {
    let sign_bit = i64::from(!is_signed(dtype)) << (dtype.bits() - 1);
    if is_falling { !sign_bit } else { sign_bit }
}

/// The [`order_flip`] of a type, and the whole numbers of `clamp` within its range, with those bits inverted.
fn flipped_bounds(dtype: DType, clamp: Clamp) -> [i64; 3] {
    let spare_bits = i64::BITS - dtype.bits() as u32;
    let highest = if is_signed(dtype) { i64::MAX >> spare_bits } else { (u64::MAX >> spare_bits.max(1)) as i64 };
    let lowest = if is_signed(dtype) { !highest } else { 0 };
    let flip = order_flip(dtype, false);
    let [min, max] = [clamp.min, clamp.max].map(|bound| (bound as i64).clamp(lowest, highest) ^ flip);
    [flip, min, max]
}

/// Keeps integers within the whole numbers of `clamp`. The type is not `uint64`.
pub(crate) fn clamp_integers(isa: Isa, dtype: DType, clamp: Clamp, from: &[u8], to: &mut [u8]) {
    let [flip, min, max] = flipped_bounds(dtype, clamp);
    with_width!(dtype, |T| {
        let [flip, min, max] = [flip as T, min as T, max as T];
        dispatch!(isa, |_s| convert(from, to, move |value: T| (value ^ flip).max(min).min(max) ^ flip))
    })
}

/// The greater or the lesser of each pair of integers.
pub(crate) fn pick_extremes(isa: Isa, dtype: DType, is_greatest: bool, a: &[u8], b: &[u8], to: &mut [u8]) {
    with_width!(dtype, |T| {
        let flip = order_flip(dtype, is_greatest) as T;
        dispatch!(isa, |_s| convert_pairs(a, b, to, move |a: T, b| (a ^ flip).min(b ^ flip) ^ flip))
    })
}

impl UnaryFunction {
    pub fn takes_integers(self) -> bool {
        use UnaryFunction::*;
        matches!(self, Clamp(_) | Abs | Neg | Square | Sign | Not | Floor | Ceil | Round)
    }

    /// For a function that [`Self::takes_integers`].
    pub fn apply_to_integers(self, isa: Isa, dtype: DType, from: &[u8], to: &mut [u8]) {
        match self {
            Self::Clamp(clamp) => clamp_integers(isa, dtype, clamp, from, to),
            Self::Sign => clamp_integers(isa, dtype, Clamp { min: -1.0, max: 1.0 }, from, to),
            Self::Square => BinaryFunction::Mul.apply_in_own_width(isa, dtype, from, from, to),
            Self::Not => dispatch!(isa, |_s| convert(from, to, |byte: u8| !byte)),
            Self::Neg => with_width!(dtype, |T| dispatch!(isa, |_s| convert(from, to, T::wrapping_neg))),
            Self::Abs if is_signed(dtype) => {
                with_width!(dtype, |T| dispatch!(isa, |_s| convert(from, to, T::wrapping_abs)))
            }
            _ => to.copy_from_slice(from),
        }
    }
}

impl BinaryFunction {
    pub fn has_loop_for_each_width(self) -> bool {
        use BinaryFunction::*;
        matches!(self, Add | Sub | Mul | Max | Min | And | Or | Xor | ShiftLeft)
    }

    /// For a function that [`Self::has_loop_for_each_width`].
    pub fn apply_in_own_width(self, isa: Isa, dtype: DType, a: &[u8], b: &[u8], to: &mut [u8]) {
        macro_rules! each {
            ($function:expr) => {
                dispatch!(isa, |_s| convert_pairs(a, b, to, $function))
            };
        }
        match self {
            Self::And => each!(|a: u8, b| a & b),
            Self::Or => each!(|a: u8, b| a | b),
            Self::Xor => each!(|a: u8, b| a ^ b),
            Self::Add => with_width!(dtype, |T| each!(T::wrapping_add)),
            Self::Sub => with_width!(dtype, |T| each!(T::wrapping_sub)),
            Self::Mul => with_width!(dtype, |T| each!(T::wrapping_mul)),
            Self::Max | Self::Min => pick_extremes(isa, dtype, self == Self::Max, a, b, to),
            Self::ShiftLeft => {
                with_width!(dtype, |T| each!(|a: T, b| if (0..T::BITS as T).contains(&b) { a << b } else { 0 }))
            }
            _ => unreachable!("the function works on wide integers"),
        }
    }

    /// Whether [`Self::apply_clamped`] takes this function and type: those that a file can fuse an activation into.
    pub fn clamps_in_its_loop(self, dtype: DType) -> bool {
        matches!(self, Self::Add | Self::Sub | Self::Mul) && (dtype.size() > 2 || (HAS_ROOM && dtype.size() == 2))
    }

    /// As [`Self::apply_in_own_width`] and then [`clamp_integers`], in one pass.
    pub fn apply_clamped(self, isa: Isa, dtype: DType, clamp: Clamp, a: &[u8], b: &[u8], to: &mut [u8]) {
        let [flip, min, max] = flipped_bounds(dtype, clamp);
        macro_rules! each {
            ($type:ty, $function:ident) => {{
                let [flip, min, max] = [flip as $type, min as $type, max as $type];
                let clamped = move |a: $type, b| (a.$function(b) ^ flip).max(min).min(max) ^ flip;
                dispatch!(isa, |_s| convert_pairs(a, b, to, clamped))
            }};
        }
        match (self, dtype.size()) {
            (Self::Add, 2) if HAS_ROOM => each!(i16, wrapping_add),
            (Self::Sub, 2) if HAS_ROOM => each!(i16, wrapping_sub),
            (_, 2) if HAS_ROOM => each!(i16, wrapping_mul),
            (Self::Add, 4) => each!(i32, wrapping_add),
            (Self::Sub, 4) => each!(i32, wrapping_sub),
            (_, 4) => each!(i32, wrapping_mul),
            (Self::Add, _) => each!(i64, wrapping_add),
            (Self::Sub, _) => each!(i64, wrapping_sub),
            _ => each!(i64, wrapping_mul),
        }
    }

    /// The other functions, on integers of `bits` bits. They wrap once the caller narrows the results.
    pub fn apply_to_wide_integers(self, isa: Isa, bits: usize, a: &[i64], b: &[i64], to: &mut [i64]) -> Result<()> {
        let divides =
            matches!(self, Self::Div | Self::TruncateDiv | Self::FloorDiv | Self::FloorMod | Self::TruncateMod);
        if divides && dispatch!(isa, |_s| self.divide_as_doubles(a, b, to)) {
            return Ok(());
        }
        ensure!(!divides || !b.contains(&0), InvalidValue, "integer division by zero");
        let is_fraction = self == Self::Pow && b.iter().any(|&b| b < 0);
        ensure!(!is_fraction, InvalidValue, "an integer cannot be raised to a negative power");
        macro_rules! each {
            ($function:expr) => {
                for ((to, &a), &b) in to.iter_mut().zip(a).zip(b) {
                    *to = $function(a, b);
                }
            };
        }
        let rounds_up = |a: i64, b: i64| a.wrapping_rem(b) != 0 && (a < 0) != (b < 0);
        match self {
            Self::MulNoNan => each!(i64::wrapping_mul),
            Self::Div | Self::TruncateDiv | Self::DivNoNan => {
                each!(|a: i64, b| if b == 0 { 0 } else { a.wrapping_div(b) })
            }
            Self::SquaredDifference => each!(|a: i64, b| a.wrapping_sub(b).wrapping_pow(2)),
            Self::Prelu => each!(|a: i64, b| if a < 0 { a.wrapping_mul(b) } else { a }),
            Self::Pow => each!(power),
            Self::FloorDiv => each!(|a: i64, b| a.wrapping_div(b) - i64::from(rounds_up(a, b))),
            Self::FloorMod => each!(|a: i64, b| a.wrapping_rem(b) + if rounds_up(a, b) { b } else { 0 }),
            Self::TruncateMod => each!(i64::wrapping_rem),
            Self::ShiftRight => dispatch!(isa, |_s| {
                let most = bits as i64 - 1;
                each!(|a: i64, b: i64| a >> b.max(0).min(most))
            }),
            _ => unreachable!("the function has a loop for each width, or takes no integers"),
        }
        Ok(())
    }

    /// Vectors divide doubles but not integers. Returns whether the results are right, as they are if no divisor is zero
    /// and every operand is so small that no quotient rounds to a whole number which it is not.
    #[inline(always)]
    fn divide_as_doubles(self, a: &[i64], b: &[i64], to: &mut [i64]) -> bool {
        const SMALL_BITS: u32 = 50;
        /// A whole number plus this has the number in its low bits, which converts with no instruction for that.
        const BIAS: f64 = (3u64 << 51) as f64;
        let double = |value: i64| f64::from_bits(BIAS.to_bits().wrapping_add_signed(value)) - BIAS;
        let floors = matches!(self, Self::FloorDiv | Self::FloorMod);
        let wants_rest = matches!(self, Self::FloorMod | Self::TruncateMod);
        let mut faults = 0;
        for ((to, &a), &b) in to.iter_mut().zip(a).zip(b) {
            let excess = |value: i64| value.wrapping_add(1 << (SMALL_BITS - 1)) as u64 >> SMALL_BITS;
            faults |= excess(a) | excess(b) | u64::from(b == 0);
            let quotient = double(a) / double(b);
            let whole = if floors { quotient.floor() } else { quotient.trunc() };
            let result = if wants_rest { double(a) - whole * double(b) } else { whole };
            *to = (result + BIAS).to_bits().wrapping_sub(BIAS.to_bits()) as i64;
        }
        faults == 0
    }
}

/// Raises every integer to one `exponent`, which is at least two, by squaring whole slices. `spare` is as long as `to`.
pub(crate) fn raise(isa: Isa, dtype: DType, bases: &[u8], exponent: u64, spare: &mut [u8], to: &mut [u8]) {
    // The products take turns with the two buffers, and the last must be in `to`.
    let products = exponent.ilog2() + exponent.count_ones() - 1;
    let (mut latest, mut next) = if products.is_multiple_of(2) { (to, spare) } else { (spare, to) };
    let mut is_first = true;
    for bit in (0..exponent.ilog2()).rev() {
        let so_far = if std::mem::take(&mut is_first) { bases } else { &*latest };
        BinaryFunction::Mul.apply_in_own_width(isa, dtype, so_far, so_far, next);
        if exponent >> bit & 1 == 1 {
            BinaryFunction::Mul.apply_in_own_width(isa, dtype, next, bases, latest);
        } else {
            std::mem::swap(&mut latest, &mut next);
        }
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
