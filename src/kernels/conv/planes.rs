//! 16-bit numbers on the 8-bit kernels: their high and their low bytes are two *planes*, which are convolved apart.
//!
//! The sums are exact and are scaled as LiteRT scales them, because at 16 bits a step of difference grows from layer to
//! layer.

use std::hint::select_unpredictable;

use crate::error::Result;
use crate::kernels::Isa;
use crate::kernels::lanes::inlined;
use crate::kernels::simd::dispatch;
use crate::tensor::{try_filled, with_room};

/// The `i8` that stands for a low byte of zero.
pub(crate) const LOW_ZERO_POINT: i32 = -128;
/// What a step of a high byte is worth.
const HIGH_STEP: f64 = 256.0;

#[inline(always)]
pub(crate) fn high_byte(value: i16) -> i8 {
    (value >> 8) as i8
}

/// `value = HIGH_STEP * high_byte(value) + low_byte(value) - LOW_ZERO_POINT`.
#[inline(always)]
pub(crate) fn low_byte(value: i16) -> i8 {
    value as i8 ^ i8::MIN
}

pub(crate) fn split(isa: Isa, values: &[i16], high: &mut [i8], low: &mut [i8]) {
    dispatch!(isa, |_s| for ((&value, high), low) in values.iter().zip(high).zip(low) {
        *high = high_byte(value);
        *low = low_byte(value);
    });
}

/// The channels that the kernels compute for 16-bit weights: the low bytes of each channel, then the high bytes of
/// each, and last a channel of ones, whose sum makes up for the low bytes' zero point.
pub(crate) fn channels_for_split_weights(channels: usize) -> usize {
    channels.saturating_mul(2).saturating_add(1)
}

/// How sums are scaled. LiteRT has a way for each kind of layer and of bias.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rounding {
    /// By the whole factor, with ties away from zero.
    Exact,
    /// By 15 bits of the factor, with ties upwards.
    ShortFactor,
    /// By 31 bits of the factor's mantissa, and then by its power of two, with ties upwards each time.
    Twice,
    /// As [`Self::Twice`], but the second time ties go away from zero.
    TwiceOutwards,
}

/// What makes outputs of each channel's sums. It works in doubles, which hold the sums exactly.
#[derive(Default)]
pub(crate) struct Scaling {
    /// For each channel that the kernels compute: the bias, and what the low plane's zero point takes from the sum.
    pub offsets: Vec<f64>,
    /// For each channel of the output.
    factors: Vec<f64>,
    /// For each channel of the output: what is added to a scaled sum before it is rounded down.
    nudges: Vec<f64>,
    /// What is added in their place below zero.
    negative_nudges: Vec<f64>,
}

impl Scaling {
    /// `computed` is the number of `factors`, or [`channels_for_split_weights`] of it.
    pub fn new(factors: impl ExactSizeIterator<Item = f64>, computed: usize, rounding: Rounding) -> Result<Self> {
        /// About the least that still shows beside a 16-bit number.
        const TIE_BREAKER: f64 = 1.0 / (1u64 << 36) as f64;
        let mut scaling = Self {
            offsets: try_filled(computed, 0.0)?,
            factors: with_room(factors.len())?,
            nudges: with_room(factors.len())?,
            negative_nudges: with_room(factors.len())?,
        };
        for factor in factors {
            let (fraction, exponent) = libm::frexp(factor);
            let long = if exponent < -31 { 0.0 } else { libm::round(libm::ldexp(fraction, 31)) };
            // A mantissa that only the second rounding would carry to a power of two stays just below it.
            let short =
                libm::round(libm::ldexp(long, -16)).min(libm::floor(libm::ldexp(long, -16)).max(i16::MAX.into()));
            scaling.factors.push(match rounding {
                Rounding::Exact => factor,
                Rounding::ShortFactor => libm::ldexp(short, exponent - 15),
                Rounding::Twice | Rounding::TwiceOutwards => libm::ldexp(long, exponent - 31),
            });
            // Half a step of the first of two roundings. A factor from a half up has no second one.
            let first = if exponent < 0 { libm::ldexp(0.5, exponent) } else { 0.0 };
            let (above, below) = match rounding {
                Rounding::Exact => (0.0, -TIE_BREAKER),
                Rounding::ShortFactor => (0.0, 0.0),
                Rounding::Twice => (first, first),
                Rounding::TwiceOutwards => (first, -first),
            };
            scaling.nudges.push(0.5 + above);
            scaling.negative_nudges.push(0.5 + below);
        }
        Ok(scaling)
    }

    /// Joins the sums of the two planes, which have a row for each pixel, into outputs within `bounds`.
    pub fn join(&self, isa: Isa, high: &[i32], low: &[i32], bounds: (i32, i32), output: &mut [i16]) {
        dispatch!(isa, |_s| self.join_rows(high, low, bounds, output));
    }

    /// Every slice is cut to the number of channels here, so that the loops have no checks and are vectorised.
    #[inline(always)]
    fn join_rows(&self, high: &[i32], low: &[i32], bounds: (i32, i32), output: &mut [i16]) {
        /// Makes every result positive, so that cutting off its fraction rounds it down.
        const LIFT: i32 = 1 << 15;
        let factors = &self.factors[..];
        let channels = factors.len();
        let computed = self.offsets.len();
        let nudges = &self.nudges[..channels];
        let negative_nudges = &self.negative_nudges[..channels];
        let lowest = f64::from(bounds.0 + LIFT);
        let highest = f64::from(bounds.1 + LIFT);
        let scaled = inlined!(|sum: f64, channel: usize| {
            let steps = sum * factors[channel];
            let nudge = select_unpredictable(steps < 0.0, negative_nudges[channel], nudges[channel]);
            let lifted = steps + (nudge + f64::from(LIFT));
            let lifted = if lifted > lowest { lifted } else { lowest };
            let lifted = if lifted < highest { lifted } else { highest };
            // SAFETY: the two lines above leave a number between two `i32` values, even for NaN.
            (unsafe { lifted.to_int_unchecked::<i32>() } - LIFT) as i16
        });
        let planes = high.chunks_exact(computed).zip(low.chunks_exact(computed));
        for ((high, low), output) in planes.zip(output.chunks_exact_mut(channels)) {
            let sums = inlined!(|first: usize| {
                let planes = high[first..].iter().zip(&low[first..]).zip(&self.offsets[first..]);
                planes.map(|((&high, &low), offset)| f64::from(high) * HIGH_STEP + f64::from(low) + offset)
            });
            let results = (0..channels).zip(output).zip(sums(0));
            if computed == channels {
                for ((channel, output), sum) in results {
                    *output = scaled(sum, channel);
                }
                continue;
            }
            let zero_point_term = sums(2 * channels).sum::<f64>() * f64::from(LOW_ZERO_POINT);
            for (((channel, output), of_low_bytes), of_high_bytes) in results.zip(sums(channels)) {
                *output = scaled(of_low_bytes + of_high_bytes * HIGH_STEP - zero_point_term, channel);
            }
        }
    }
}
