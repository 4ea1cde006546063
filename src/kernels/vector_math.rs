//! Elementary functions on vectors, each within a few units in the last place. NaN passes through all of them.
//!
//! The polynomials are weighted minimax fits, highest power first. They use `mul_add`, so the last bits differ
//! between CPUs.

use std::f32::consts::{FRAC_1_PI, LN_2, LOG2_E};

use super::interleave::Arithmetic;

/// Adding this to a small float leaves its nearest whole number, plus the exponent's bias, in the low bits.
const EXPONENT_ROUNDER: f32 = 12_582_912.0 + 127.0;
/// ln 2 in two parts, the first so short that its small multiples are exact.
const LN_2_PARTS: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];
/// Here the power of two nearest to eˣ is 2⁻¹²⁷, which [`split_exp`] builds as zero.
pub(crate) const EXP_VANISHES: f32 = -88.0;
/// (eʳ - 1) / r for |r| ≤ ln 2 / 2.
const EXP_SERIES: [f32; 5] = [0.008_290_229, 0.041_898_39, 0.166_676_4, 0.499_991_45, 0.999_999_7];
/// 2ʳ for |r| ≤ ½.
const EXP2_SERIES: [f32; 6] = [0.001_326_472_7, 0.009_671_513, 0.055_507_336, 0.240_222_42, LN_2 - 1.8e-7, 1.0];

/// The largest magnitude that [`sin`] and [`cos`] take.
pub(crate) const LARGEST_ANGLE: f32 = 8192.0;

#[inline(always)]
fn polynomial<S: Arithmetic, const N: usize>(s: S, x: S::F, coefficients: [f32; N]) -> S::F {
    let mut sum = s.splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = s.mul_add(sum, x, s.splat(coefficient));
    }
    sum
}

/// The same, for so many steps that interleaved vectors must be made to take each one together.
#[inline(always)]
fn long_polynomial<S: Arithmetic, const N: usize>(s: S, x: S::F, coefficients: [f32; N]) -> S::F {
    let mut sum = s.splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = s.in_order(s.mul_add(sum, x, s.splat(coefficient)));
    }
    sum
}

/// `x - n * (the sum of the parts)`, with more precision than one float gives the sum.
#[inline(always)]
fn subtract_multiple<S: Arithmetic, const N: usize>(s: S, mut x: S::F, n: S::F, parts: [f32; N]) -> S::F {
    for part in parts {
        x = s.mul_add(n, s.splat(-part), x);
    }
    x
}

/// `(2ⁿ, r)` such that eˣ = 2ⁿ·eʳ, for x up to 88.
#[inline(always)]
fn split_exp<S: Arithmetic>(s: S, x: S::F) -> (S::F, S::F) {
    let x = s.max(s.splat(EXP_VANISHES), x);
    let rounded = s.mul_add(x, s.splat(LOG2_E), s.splat(EXPONENT_ROUNDER));
    let n = s.sub(rounded, s.splat(EXPONENT_ROUNDER));
    (s.with_bits(s.shift_left(s.to_bits(rounded), 23)), subtract_multiple(s, x, n, LN_2_PARTS))
}

/// eˣ for x up to 88, cheaper than [`exp`]. Results too small to be normal floats may be zero.
#[inline(always)]
pub(crate) fn exp_bounded<S: Arithmetic>(s: S, x: S::F) -> S::F {
    let (power, r) = split_exp(s, x);
    s.mul_add(s.mul(power, r), long_polynomial(s, r, EXP_SERIES), power)
}

/// eˣ for x up to zero, cheaper again. The error is bounded in absolute terms, which suits the terms of a softmax.
#[inline(always)]
pub(crate) fn exp_of_share<S: Arithmetic>(s: S, x: S::F) -> S::F {
    Decay { rate: LOG2_E, vanishes: EXP_VANISHES }.of(s, x)
}

/// The exponential of a multiple, in fewer steps than a product and [`exp_bounded`] take.
#[derive(Clone, Copy)]
pub(crate) struct Decay {
    /// The factor, for powers of two.
    rate: f32,
    /// Here the result is 2⁻¹²⁷, which is built as zero.
    vanishes: f32,
}

impl Decay {
    /// `factor` must not be negative.
    #[inline(always)]
    pub fn new(factor: f32) -> Self {
        let rate = (factor.abs() * LOG2_E).min(f32::MAX);
        Self { rate, vanishes: -127.0 / rate }
    }

    /// `exp(factor * x)` for an x that is not positive. Its error is bounded in absolute terms.
    #[inline(always)]
    pub fn of<S: Arithmetic>(self, s: S, x: S::F) -> S::F {
        let x = s.max(s.splat(self.vanishes), x);
        let rounded = s.mul_add(x, s.splat(self.rate), s.splat(EXPONENT_ROUNDER));
        let fraction = s.mul_add(x, s.splat(self.rate), s.sub(s.splat(EXPONENT_ROUNDER), rounded));
        s.mul(s.with_bits(s.shift_left(s.to_bits(rounded), 23)), long_polynomial(s, fraction, EXP2_SERIES))
    }
}

/// eˣ - 1 for x up to 88.
#[inline(always)]
fn expm1_bounded<S: Arithmetic>(s: S, x: S::F) -> S::F {
    let (power, r) = split_exp(s, x);
    let series = long_polynomial(s, r, [0.001_388_251, 0.008_366_58, 0.041_667_2, 0.166_665_43, 0.499_999_97]);
    s.mul_add(power, s.mul_add(s.mul(r, r), series, r), s.sub(power, s.splat(1.0)))
}

#[inline(always)]
pub(crate) fn exp<S: Arithmetic>(s: S, x: S::F) -> S::F {
    let x = s.clamp(x, s.splat(-104.0), s.splat(89.0));
    let rounded = s.mul_add(x, s.splat(LOG2_E), s.splat(EXPONENT_ROUNDER + 127.0));
    let r = subtract_multiple(s, x, s.sub(rounded, s.splat(EXPONENT_ROUNDER + 127.0)), LN_2_PARTS);
    // The power of two comes in two factors, so that it can overflow and underflow gradually.
    let half = s.shift_right(s.to_bits(rounded), 1);
    let rest = s.sub_int(s.to_bits(rounded), half);
    let fraction = s.mul_add(r, polynomial(s, r, EXP_SERIES), s.splat(1.0));
    s.mul(s.mul(fraction, s.with_bits(s.shift_left(half, 23))), s.with_bits(s.shift_left(rest, 23)))
}

/// The natural logarithm of `x`, over two to the power of `excess`, for an `x` that is positive, finite and normal.
#[inline(always)]
pub(crate) fn log_of_normal<S: Arithmetic>(s: S, x: S::F, excess: Option<S::F>) -> S::F {
    const SERIES: [f32; 8] = [
        0.140_263_5,
        -0.153_885_4,
        0.139_958_08,
        -0.164_159_61,
        0.200_111_69,
        -0.250_078_2,
        0.333_331_97,
        -0.499_999_37,
    ];
    let bits = s.to_bits(x);
    // x = 2ⁿ(1 + r), with r within a third of zero.
    let n = s.shift_right(s.sub_int(bits, s.splat_int((2.0f32 / 3.0).to_bits() as i32)), 23);
    let r = s.sub(s.with_bits(s.sub_int(bits, s.shift_left(n, 23))), s.splat(1.0));
    let mut n = s.to_float(n);
    if let Some(excess) = excess {
        n = s.sub(n, excess);
    }
    s.mul_add(n, s.splat(LN_2), s.mul_add(s.mul(r, r), polynomial(s, r, SERIES), r))
}

/// The natural logarithm.
#[inline(always)]
pub(crate) fn log<S: Arithmetic>(s: S, x: S::F) -> S::F {
    let zero = s.splat(0.0);
    let infinity = s.splat(f32::INFINITY);
    let tiny = s.lt(x, s.splat(f32::MIN_POSITIVE));
    let normal = s.select(tiny, s.mul(x, s.splat(8_388_608.0)), x);
    let finite = log_of_normal(s, normal, Some(s.select(tiny, s.splat(23.0), zero)));
    let undefined = s.select(s.eq(x, zero), s.neg(infinity), s.splat(f32::NAN));
    s.select(s.lt(zero, x), s.select(s.lt(x, infinity), finite, x), undefined)
}

/// `below * (eˣ - 1)` for a negative x, and else `above * x`.
#[inline(always)]
pub(crate) fn elu<S: Arithmetic>(s: S, x: S::F, below: f32, above: f32) -> S::F {
    let zero = s.splat(0.0);
    // Whatever this is for other x, it is not chosen.
    let curve = expm1_bounded(s, x);
    s.select(s.lt(x, zero), s.mul(curve, s.splat(below)), s.mul(x, s.splat(above)))
}

/// 1 + e⁻ˣ, as [`exp_bounded`] would give it with the signs in its constants.
#[inline(always)]
fn sigmoid_divisor<S: Arithmetic>(s: S, x: S::F) -> S::F {
    /// Here the power of two nearest to eˣ is 2¹²⁸, which is built as infinity.
    const EXP_OVERFLOWS: f32 = 89.0;
    const SERIES: [f32; 6] = [-EXP_SERIES[0], EXP_SERIES[1], -EXP_SERIES[2], EXP_SERIES[3], -EXP_SERIES[4], 1.0];
    let x = s.clamp(x, s.splat(-EXP_OVERFLOWS), s.splat(-EXP_VANISHES));
    let rounded = s.mul_add(x, s.splat(-LOG2_E), s.splat(EXPONENT_ROUNDER));
    let r = subtract_multiple(s, x, s.sub(rounded, s.splat(EXPONENT_ROUNDER)), [-LN_2_PARTS[0], -LN_2_PARTS[1]]);
    let power = s.with_bits(s.shift_left(s.to_bits(rounded), 23));
    s.mul_add(power, long_polynomial(s, r, SERIES), s.splat(1.0))
}

#[inline(always)]
pub(crate) fn sigmoid<S: Arithmetic>(s: S, x: S::F) -> S::F {
    s.div(s.splat(1.0), sigmoid_divisor(s, x))
}

#[inline(always)]
pub(crate) fn swish<S: Arithmetic>(s: S, x: S::F) -> S::F {
    s.div(x, sigmoid_divisor(s, x))
}

#[inline(always)]
pub(crate) fn tanh<S: Arithmetic>(s: S, x: S::F) -> S::F {
    /// From here on, the result rounds to one.
    const SATURATES: f32 = 9.1;
    /// (e²ʳ - 1) / r for |r| ≤ ln 2 / 4.
    const SERIES: [f32; 6] = [0.088_848_114, 0.267_730_68, 0.666_675_2, 1.333_323_5, 1.999_999_9, 2.0];
    let x = s.clamp(x, s.splat(-SATURATES), s.splat(SATURATES));
    // e²ˣ = 2ⁿ·e²ʳ. One part of ln 2 will do, since the result hardly depends on r where n is large.
    let rounded = s.mul_add(x, s.splat(2.0 * LOG2_E), s.splat(EXPONENT_ROUNDER));
    let r = subtract_multiple(s, x, s.sub(rounded, s.splat(EXPONENT_ROUNDER)), [LN_2 / 2.0]);
    let power = s.with_bits(s.shift_left(s.to_bits(rounded), 23));
    // Negating the difference keeps the sign of a zero.
    let less_one = s.mul_add(s.mul(power, r), long_polynomial(s, r, SERIES), s.neg(s.sub(s.splat(1.0), power)));
    s.div(less_one, s.add(less_one, s.splat(2.0)))
}

/// x·Φ(x), where Φ is the normal distribution. Below -1 the error is bounded in absolute terms.
#[inline(always)]
pub(crate) fn gelu<S: Arithmetic>(s: S, x: S::F) -> S::F {
    /// With these as p, 2Φ(-a) is (1 + a·p(a))⁻⁸.
    const SERIES: [f32; 8] = [
        2.932_145e-6,
        -1.674_325_7e-5,
        9.756_421e-5,
        1.113_927_8e-4,
        9.806_089e-4,
        0.008_591_669,
        0.044_788_79,
        0.099_732_496,
    ];
    /// Here the eighth power is infinite, so that the tail is zero.
    const TAIL_VANISHES: f32 = 21.0;
    let a = s.min(s.splat(TAIL_VANISHES), s.abs(x));
    let excess = s.mul(a, long_polynomial(s, a, SERIES));
    // Adding the one after the first squaring halves the rounding error that the others magnify.
    let square = s.mul_add(excess, s.add(excess, s.splat(2.0)), s.splat(1.0));
    let fourth = s.mul(square, square);
    s.mul_add(s.div(a, s.mul(fourth, fourth)), s.splat(-0.5), s.max(s.splat(0.0), x))
}

/// The form of GELU that is defined through tanh. Below -1 the error is bounded in absolute terms.
#[inline(always)]
pub(crate) fn gelu_tanh<S: Arithmetic>(s: S, x: S::F) -> S::F {
    // (1 + tanh y) / 2 is 1 / (1 + e⁻²ʸ). The factor makes that exponent one of two.
    const FACTOR: f32 = -2.302_208_2;
    let exponent = s.mul(x, polynomial(s, s.mul(x, x), [0.044_715 * FACTOR, FACTOR]));
    // These powers are built as zero and as infinity.
    let exponent = s.clamp(exponent, s.splat(-127.0), s.splat(128.0));
    let rounded = s.add(exponent, s.splat(EXPONENT_ROUNDER));
    let fraction = s.sub(exponent, s.sub(rounded, s.splat(EXPONENT_ROUNDER)));
    let power = s.with_bits(s.shift_left(s.to_bits(rounded), 23));
    s.div(x, s.mul_add(power, polynomial(s, fraction, EXP2_SERIES), s.splat(1.0)))
}

#[inline(always)]
pub(crate) fn hard_sigmoid<S: Arithmetic>(s: S, x: S::F, slope: f32) -> S::F {
    s.clamp(s.mul_add(x, s.splat(slope), s.splat(0.5)), s.splat(0.0), s.splat(1.0))
}

#[inline(always)]
pub(crate) fn hard_swish<S: Arithmetic>(s: S, x: S::F) -> S::F {
    s.mul(x, hard_sigmoid(s, x, 1.0 / 6.0))
}

/// The sine of `x - half_turns * π`, which is within π/2 of zero, negated where `flip` is odd.
#[inline(always)]
fn reduced_sin<S: Arithmetic>(s: S, x: S::F, half_turns: S::F, flip: S::I) -> S::F {
    const PI_PARTS: [f32; 3] = [3.140_625, 9.675_026e-4, 1.509_958e-7];
    let r = subtract_multiple(s, x, half_turns, PI_PARTS);
    let square = s.mul(r, r);
    let series = polynomial(s, square, [2.605_182e-6, -1.980_934_6e-4, 0.008_333_063, -0.166_666_6]);
    s.with_bits(s.xor(s.to_bits(s.mul_add(s.mul(r, square), series, r)), s.shift_left(flip, 31)))
}

/// For magnitudes up to [`LARGEST_ANGLE`]. Near the roots the error is bounded in absolute terms.
#[inline(always)]
pub(crate) fn sin<S: Arithmetic>(s: S, x: S::F) -> S::F {
    let n = s.to_int(s.mul(x, s.splat(FRAC_1_PI)));
    reduced_sin(s, x, s.to_float(n), n)
}

/// As [`sin`].
#[inline(always)]
pub(crate) fn cos<S: Arithmetic>(s: S, x: S::F) -> S::F {
    let n = s.to_int(s.mul_add(x, s.splat(FRAC_1_PI), s.splat(0.5)));
    reduced_sin(s, x, s.sub(s.to_float(n), s.splat(0.5)), n)
}
