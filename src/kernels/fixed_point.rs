//! Fixed-point arithmetic, rounded step for step as in LiteRT.
//!
//! A recurrent cell feeds its rounding errors back, and at 16 bits a step of difference grows from layer to layer. So a
//! merely accurate result would drift away from the one that a model was validated with.

/// A positive real factor, as `mantissa * 2^(exponent - 31)`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Multiplier {
    mantissa: i32,
    left: u32,
    right: u32,
}

impl Multiplier {
    pub fn new(real: f32) -> Self {
        Self::of_double(real.into())
    }

    pub fn of_double(real: f64) -> Self {
        let (fraction, exponent) = libm::frexp(real);
        let mantissa = if exponent < -31 { 0 } else { libm::round(fraction * f64::from(1u32 << 31)) as i32 };
        Self::with_exponent(mantissa, exponent)
    }

    fn with_exponent(mantissa: i32, exponent: i32) -> Self {
        Self { mantissa, left: exponent.clamp(0, 30) as u32, right: (-exponent).clamp(0, 31) as u32 }
    }

    fn exponent(self) -> i32 {
        self.left as i32 - self.right as i32
    }

    /// This factor over `count`, which is not zero. The mantissa is rounded down.
    pub fn divided_by(self, count: u32) -> Self {
        let shift = (count.ilog2() as i32).min(31 + self.exponent());
        let mantissa = (i64::from(self.mantissa) << shift) / i64::from(count);
        Self::with_exponent(mantissa as i32, self.exponent() - shift)
    }

    /// `dividend / divisor` times this factor, by way of the reciprocal of `divisor`, which is positive.
    #[inline(always)]
    pub fn apply_to_quotient(self, dividend: i32, divisor: i32) -> i32 {
        let divisor_exponent = divisor.ilog2();
        let divisor_fraction = (divisor << (31 - divisor_exponent)) & i32::MAX;
        let headroom = (dividend ^ (dividend >> 31)).leading_zeros() - 1;
        let quotient = product_32(dividend << headroom, reciprocal_32(divisor_fraction));
        match self.exponent() - (divisor_exponent + headroom) as i32 {
            ..-31 => 0,
            exponent => Self::with_exponent(self.mantissa, exponent).apply_saturating(quotient),
        }
    }

    /// `1 / sqrt(value)`, by five steps of Newton's method on numbers with three integer bits.
    pub fn inverse_root(value: i32) -> Self {
        if value <= 1 {
            return Self { mantissa: i32::MAX, left: 0, right: 0 };
        }
        // Powers of four bring the value into [2^27, 2^29).
        let pairs = (value.leading_zeros() as i32 - 1) / 2 - 1;
        let scaled = if pairs < 0 { value / 4 } else { value << (2 * pairs) };
        let half = shift_rounding(scaled >> 1, 1);
        let mut root = 1 << 28;
        for _ in 0..5 {
            let cube = product_32(product_32(root, root), root).saturating_mul(64);
            root = (product_32(3 << 27, root) - product_32(half, cube)).saturating_mul(8);
        }
        const ROOT_HALF: i32 = 1_518_500_250;
        Self {
            mantissa: product_32(root, ROOT_HALF) << (pairs - 11).max(0),
            left: 0,
            right: (11 - pairs).max(0) as u32,
        }
    }

    #[inline(always)]
    pub fn apply(self, value: i32) -> i32 {
        shift_rounding(product_32(value.wrapping_shl(self.left), self.mantissa), self.right)
    }

    /// As [`Self::apply`], but a result that is far too large stays so.
    #[inline(always)]
    pub fn apply_saturating(self, value: i32) -> i32 {
        let largest = i32::MAX >> self.left;
        self.apply(value.max(-largest).min(largest))
    }

    /// As [`Self::apply`], but the second rounding takes ties up, as LiteRT's matrix products do.
    #[inline(always)]
    pub fn apply_upwards(self, value: i32) -> i32 {
        let scaled = i64::from(product_32(value.wrapping_shl(self.left), self.mantissa));
        ((scaled + (1 << self.right >> 1)) >> self.right) as i32
    }
}

/// Divides by `2^bits`, with ties rounded away from zero.
#[inline(always)]
pub(crate) fn shift_rounding(value: i32, bits: u32) -> i32 {
    let mask = (1u32.wrapping_shl(bits) - 1) as i32;
    value.wrapping_shr(bits) + i32::from(value & mask > (mask >> 1) + i32::from(value < 0))
}

#[inline(always)]
pub(crate) fn saturate(value: i32) -> i16 {
    value.clamp(i16::MIN.into(), i16::MAX.into()) as i16
}

#[inline(always)]
fn product_32(a: i32, b: i32) -> i32 {
    ((i64::from(a) * i64::from(b) + (1 << 30)) >> 31) as i32
}

/// `1 / (1 + x)` where all 31 bits of both are a fraction, by the method of [`twice_reciprocal`].
#[inline(always)]
fn reciprocal_32(x: i32) -> i32 {
    // These have two integer bits.
    const ONE: i32 = 1 << 29;
    const START: i32 = (((48 << 29) + 8) / 17i64) as i32;
    const SLOPE: i32 = -((((32 << 29) + 8) / 17i64) as i32);
    let half = (x >> 1) + (1 << 30);
    let mut estimate = START + product_32(half, SLOPE);
    for _ in 0..3 {
        estimate += 4 * product_32(estimate, ONE - product_32(half, estimate));
    }
    estimate.saturating_add(estimate)
}

/// The product of two 16-bit numbers over 2^15, with ties rounded up. Both may not be the lowest value.
#[inline(always)]
pub(crate) fn product(a: i16, b: i16) -> i16 {
    ((i32::from(a) * i32::from(b) + (1 << 14)) >> 15) as i16
}

/// [`shift_rounding`] of a number that is far from the ends of its range.
#[inline(always)]
fn narrow_shift(value: i16, bits: u32) -> i16 {
    (value + (1 << (bits - 1)) - i16::from(value < 0)) >> bits
}

#[inline(always)]
fn doubled(value: i16) -> i16 {
    value.saturating_add(value)
}

/// What stands for one in a result, all of whose 15 bits are a fraction.
pub(crate) const ONE: i16 = i16::MAX;

/// `exp(-|x|)` for an `x` with up to 7 integer bits.
#[inline(always)]
fn decay(x: i16, integer_bits: u32) -> i16 {
    /// `exp(-1/4)`, `exp(-1/2)`, and so on to `exp(-8)`.
    const FACTORS: [i16; 6] = [25520, 19875, 12055, 4435, 600, 11];
    const EXP_MINUS_EIGHTH: i16 = 28918;
    const THIRD: i16 = 10923;
    // The magnitude is whole quarters and a rest in (0, 1/4], which a series around -1/8 handles.
    let below = x.unsigned_abs().wrapping_sub(1);
    let quarter_bits = 13 - integer_bits.min(7);
    let quarters = below >> quarter_bits;
    let rest = (below & ((1 << quarter_bits) - 1)) + 1;
    let offset = (1 << 12) - (rest << integer_bits.min(7)) as i16;
    let square = product(offset, offset);
    let higher = product(narrow_shift(product(square, square), 2) + product(square, offset), THIRD);
    let series = offset + narrow_shift(higher + square, 1);
    let mut result = EXP_MINUS_EIGHTH.saturating_add(product(EXP_MINUS_EIGHTH, series));
    for (bit, factor) in FACTORS.into_iter().enumerate() {
        result = if quarters & (1 << bit) != 0 { product(result, factor) } else { result };
    }
    if quarters >> FACTORS.len() == 0 { result } else { 0 }
}

/// One in a number with two integer bits.
const WIDE_ONE: i16 = 1 << 13;

/// `2 / (1 + x)` with two integer bits, by three steps of Newton's method from `48/17 - 32/17 * (1 + x) / 2`.
#[inline(always)]
fn twice_reciprocal(x: i16) -> i16 {
    let half = (x >> 1) + (1 << 14);
    let mut estimate = 23130 + product(half, -15420);
    for _ in 0..3 {
        estimate += 4 * product(estimate, WIDE_ONE - product(half, estimate));
    }
    estimate
}

/// Of an `x` with 3 integer bits.
#[inline(always)]
pub(crate) fn sigmoid(x: i16) -> i16 {
    let of_magnitude = doubled(twice_reciprocal(decay(x, 3)));
    let of_other = if x == 0 { 1 << 14 } else { ONE - of_magnitude };
    if x > 0 { of_magnitude } else { of_other }
}

/// Of an `x` with up to 6 integer bits.
#[inline(always)]
pub(crate) fn tanh(x: i16, integer_bits: u32) -> i16 {
    doubled(doubled(twice_reciprocal(decay(x, integer_bits + 1)) - WIDE_ONE)) * x.signum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn activations_are_near_the_real_ones_everywhere() {
        for x in i16::MIN..=i16::MAX {
            let real = |integer_bits: u32| f64::from(x) / f64::from(1 << (15 - integer_bits));
            assert!((f64::from(sigmoid(x)) - 32768.0 / (1.0 + (-real(3)).exp())).abs() < 8.0, "sigmoid of {x}");
            for bits in 0..=6 {
                assert!((f64::from(tanh(x, bits)) - 32768.0 * real(bits).tanh()).abs() < 16.0, "tanh of {x}, {bits}");
            }
        }
    }

    #[test]
    fn multipliers_round_twice() {
        assert_eq!([5, 6, -6, -7].map(|value| Multiplier::new(0.25).apply(value)), [2, 2, -2, -2]);
        assert_eq!([6, -6].map(|value| Multiplier::new(0.25).apply_upwards(value)), [2, -1]);
        assert_eq!(Multiplier::new(3.0).apply(-7), -21);
        assert_eq!(Multiplier::new(1e-12).apply(i32::MAX), 0);
        for value in [2, 3, 100, 12345, 1 << 29, i32::MAX] {
            let root = f64::from(Multiplier::inverse_root(value).apply(1 << 30)) / f64::from(1 << 30);
            assert!((root * f64::from(value).sqrt() - 1.0).abs() < 1e-4, "{value}");
        }
    }
}
