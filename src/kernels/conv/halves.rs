//! 16-bit activations on the 8-bit kernels: the high and the low bytes are convolved apart, and their sums joined.
//!
//! The sums are exact and are scaled as LiteRT scales them, because at 16 bits a step of difference grows from layer to
//! layer.

use crate::error::Result;
use crate::kernels::Isa;
use crate::kernels::simd::dispatch;
use crate::tensor::with_room;

/// The `i8` that stands for a low byte of zero.
pub(crate) const LOW_ZERO_POINT: i32 = -128;

/// `value = 256 * high + low - LOW_ZERO_POINT`.
pub(crate) fn split(isa: Isa, values: &[i16], high: &mut [i8], low: &mut [i8]) {
    dispatch!(isa, |_s| for ((value, high), low) in values.iter().zip(high).zip(low) {
        (*high, *low) = ((value >> 8) as i8, *value as i8 ^ i8::MIN);
    });
}

/// What makes outputs of each channel's sums.
#[derive(Default)]
pub(crate) struct Scaling {
    /// The bias, and what the low bytes' zero point takes from the sum.
    pub offsets: Vec<i64>,
    mantissas: Vec<i64>,
    shifts: Vec<i64>,
    /// Added away from zero, which turns one rounding into the two of a 32-bit multiplier.
    nudges: Vec<i64>,
}

impl Scaling {
    /// LiteRT keeps 31 bits of each factor for sums that it holds in 32 bits, and 15 for those that it holds in 64.
    pub fn new(factors: impl ExactSizeIterator<Item = f64>, has_narrow_sums: bool) -> Result<Self> {
        let list = || with_room(factors.len());
        let mut scaling = Self { offsets: list()?, mantissas: list()?, shifts: list()?, nudges: list()? };
        for factor in factors {
            let (fraction, exponent) = libm::frexp(factor);
            let full = if exponent < -31 { 0 } else { libm::round(fraction * f64::from(1u32 << 31)) as i64 };
            let (mantissa, bits) = match (full, has_narrow_sums) {
                (_, true) => (full, 31),
                (0x8000_0000, false) => (0x8000, 15),
                (_, false) => (((full + (1 << 15)) >> 16).min(0x7fff), 15),
            };
            scaling.offsets.push(0);
            scaling.mantissas.push(mantissa);
            scaling.shifts.push((bits - i64::from(exponent)).clamp(1, 62));
            scaling.nudges.push(if has_narrow_sums && exponent < 0 { 1 << 30 } else { 0 });
        }
        Ok(scaling)
    }

    /// Joins rows of sums, one for each channel, into outputs within `bounds`.
    pub fn join(&self, isa: Isa, high: &[i32], low: &[i32], bounds: (i32, i32), output: &mut [i16]) {
        let len = self.offsets.len();
        let (mantissas, shifts, nudges) = (&self.mantissas[..len], &self.shifts[..len], &self.nudges[..len]);
        dispatch!(isa, |_s| {
            for ((high, low), output) in
                high.chunks_exact(len).zip(low.chunks_exact(len)).zip(output.chunks_exact_mut(len))
            {
                for channel in 0..len {
                    let sum =
                        (i64::from(high[channel]) * 256 + i64::from(low[channel])).wrapping_add(self.offsets[channel]);
                    let (product, nudge, shift) =
                        (sum.wrapping_mul(mantissas[channel]), nudges[channel], shifts[channel]);
                    let rounding = (1 << (shift - 1)) + if product < 0 { -nudge } else { nudge };
                    output[channel] =
                        (product.wrapping_add(rounding) >> shift).max(bounds.0.into()).min(bounds.1.into()) as i16;
                }
            }
        });
    }
}
