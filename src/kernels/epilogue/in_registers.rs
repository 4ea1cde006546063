//! The steps that run on a tile's accumulators, and the writing of its results.
//!
//! A tile has a row for each pixel, of which the first `pixels` count. The target's channels reach into its last
//! vector, except that two vectors of four lanes, which are a depthwise tile on arm64, may have fewer.

#[cfg(target_arch = "aarch64")]
use std::mem::transmute_copy;

#[cfg(target_arch = "aarch64")]
use super::neon;
use super::{Activation, ByteOutput, Epilogue, Finish, Residual, Table, Target, prelu};
use crate::kernels::simd::{Narrow, Simd};
use crate::kernels::unroll::unroll;
use crate::kernels::{Clamp, vector_math};

type Tile<S, const ROWS: usize, const VECTORS: usize> = [[<S as Simd>::F; VECTORS]; ROWS];

/// Replaces each vector of a tile.
macro_rules! each {
    ($tile:ident, |$sum:ident, $vector:ident| $value:expr) => {
        unroll!($vector in 0..VECTORS, at most 5 => unroll!(row in 0..ROWS => {
            let $sum = $tile[row][$vector];
            $tile[row][$vector] = $value;
        }))
    };
}
#[cfg(target_arch = "aarch64")]
pub(super) use each;

impl Epilogue {
    /// Writes integer sums to the target's next pixels, as bytes or as they are.
    ///
    /// # Safety
    /// `target` is valid for `pixels`.
    #[inline(always)]
    pub(in crate::kernels) unsafe fn write_integers<S: Narrow, const ROWS: usize, const VECTORS: usize>(
        &self,
        s: S,
        mut sums: Tile<S, ROWS, VECTORS>,
        pixels: usize,
        target: &mut Target,
    ) {
        // SAFETY: the caller guarantees the target, whose elements are bytes just if the finish says so.
        // `Epilogue::new` gave that finish a table of factors, padded to whole vectors.
        unsafe {
            let Finish::Bytes(output) = self.finish else { return write_words(s, sums, pixels, target) };
            let factors = self.table(Table::Factor, target.first_channel);
            each!(sums, |sum, vector| {
                s.mul(s.to_float(s.to_bits(sum)), s.read(factors.add(vector * S::LANES), S::LANES))
            });
            write_bytes(s, sums, pixels, target, output);
        }
    }

    /// Adds the residual to float sums, applies a cheap activation, and writes them to the target's next pixels.
    ///
    /// # Safety
    /// `target` is valid for `pixels`.
    #[inline(always)]
    pub(in crate::kernels) unsafe fn write_floats<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        s: S,
        mut sums: Tile<S, ROWS, VECTORS>,
        pixels: usize,
        target: &mut Target,
    ) {
        // SAFETY: the caller guarantees the target and its residual. `Epilogue::new` gave `Prelu` a table of slopes,
        // padded to whole vectors.
        unsafe {
            if target.residual.channels > target.first_channel {
                sums = add_residual(s, sums, pixels, target.residual, target.first_channel);
                target.residual = target.residual.skip(pixels);
            }
            match self.finish {
                // A ReLU needs one instruction of the two.
                Finish::Float(Activation::Clamp(Clamp { min, max: f32::INFINITY }))
                    if cfg!(target_arch = "aarch64") && min > f32::MIN =>
                {
                    each!(sums, |sum, vector| s.max(s.splat(min), sum));
                }
                Finish::Float(Activation::Clamp(Clamp { min, max })) if min > f32::MIN || max < f32::MAX => {
                    each!(sums, |sum, vector| s.clamp(sum, s.splat(min), s.splat(max)));
                }
                Finish::Float(Activation::Prelu) => {
                    let slopes = self.table(Table::Slope, target.first_channel);
                    each!(sums, |sum, vector| prelu(s, sum, s.read(slopes.add(vector * S::LANES), S::LANES)));
                }
                Finish::Float(Activation::HardSwish) => each!(sums, |sum, vector| vector_math::hard_swish(s, sum)),
                _ => {}
            }
            write_words(s, sums, pixels, target);
        }
    }
}

/// # Safety
/// The residual has `pixels` readable pixels, and more channels than `first_channel`.
#[inline(always)]
unsafe fn add_residual<S: Simd, const ROWS: usize, const VECTORS: usize>(
    s: S,
    mut sums: Tile<S, ROWS, VECTORS>,
    pixels: usize,
    residual: Residual,
    first_channel: usize,
) -> Tile<S, ROWS, VECTORS> {
    let rows = residual.rows::<f32, ROWS>(pixels, first_channel);
    macro_rules! add {
        ($vector:expr, $count:expr) => {
            unroll!(row in 0..ROWS => {
                // SAFETY: the caller guarantees `pixels` pixels, and the spare rows repeat the last. The `match` below
                // cuts the count to the residual's channels.
                let added = unsafe { s.read(rows[row].wrapping_add($vector * S::LANES), $count) };
                sums[row][$vector] = s.add(sums[row][$vector], added);
            })
        };
    }
    unroll!(vector in 0..VECTORS, at most 5 => match (residual.channels - first_channel).saturating_sub(vector * S::LANES) {
        0 => {}
        count if count >= S::LANES => add!(vector, S::LANES),
        count => add!(vector, count),
    });
    sums
}

/// # Safety
/// `target` is valid for `pixels`, with elements of 32 bits.
#[inline(always)]
unsafe fn write_words<S: Simd, const ROWS: usize, const VECTORS: usize>(
    s: S,
    sums: Tile<S, ROWS, VECTORS>,
    pixels: usize,
    target: &mut Target,
) {
    let lanes = S::LANES;
    let channels = target.channels;
    let to = target.pixels.take::<ROWS>(pixels);
    #[cfg(target_arch = "aarch64")]
    if const { S::LANES == 4 } {
        const SIZE: usize = size_of::<f32>();
        // SAFETY: arm64 has one type of vector, and the caller guarantees the target's channels of each pixel.
        return unsafe { neon::write_vectors::<ROWS, VECTORS, SIZE>(transmute_copy(&sums), to, channels * SIZE) };
    }
    // SAFETY: the caller guarantees the target's channels of `pixels` pixels. The whole tile is written only if it is
    // just those; otherwise the rows, and each vector that may reach past the channels, are cut to them.
    unsafe {
        if pixels == ROWS && channels == VECTORS * lanes {
            return unroll!(row in 0..ROWS => unroll!(vector in 0..VECTORS, at most 5 => {
                s.write(to[row].cast::<f32>().add(vector * lanes), lanes, sums[row][vector]);
            }));
        }
        unroll!(row in 0..ROWS => if row < pixels {
            unroll!(vector in 0..VECTORS, at most 5 => {
                let is_whole = vector + 1 < VECTORS;
                let count = if is_whole { lanes } else { channels.saturating_sub(vector * lanes).min(lanes) };
                s.write(to[row].cast::<f32>().wrapping_add(vector * lanes), count, sums[row][vector]);
            });
        });
    }
}

/// The vectors of floats that narrow to one of bytes.
const QUARTERS: usize = 4;

/// Narrows as many rows at once as fill a vector of bytes.
///
/// # Safety
/// `target` is valid for `pixels`, with elements of 8 bits.
#[inline(always)]
unsafe fn write_bytes<S: Narrow, const ROWS: usize, const VECTORS: usize>(
    s: S,
    scaled: Tile<S, ROWS, VECTORS>,
    pixels: usize,
    target: &mut Target,
    output: ByteOutput,
) {
    let channels = target.channels;
    let to = target.pixels.take::<ROWS>(pixels);
    let rows_at_once = QUARTERS / VECTORS;
    let mut bytes = [s.splat_int(0); ROWS];
    unroll!(group in 0..ROWS.div_ceil(QUARTERS / VECTORS) => {
        let first = group * rows_at_once;
        let mut quarters = [scaled[first][0]; QUARTERS];
        unroll!(quarter in 0..QUARTERS / VECTORS * VECTORS, at most 5 => {
            quarters[quarter] = scaled[(first + quarter / VECTORS).min(ROWS - 1)][quarter % VECTORS];
        });
        bytes[group] = s.narrow(quarters, output.zero_point);
    });
    // Converters fit the output's range to its activation, so there is seldom anything more to do.
    if (output.min, output.max, output.flip) != (i8::MIN, i8::MAX, 0) {
        let min = s.splat_byte(output.min as u8);
        let max = s.splat_byte(output.max as u8);
        let flip = s.splat_byte(output.flip);
        unroll!(group in 0..ROWS.div_ceil(QUARTERS / VECTORS) => {
            bytes[group] = s.xor(s.min_i8(s.max_i8(bytes[group], min), max), flip);
        });
    }
    #[cfg(target_arch = "aarch64")]
    if const { S::LANES == 4 } {
        // SAFETY: arm64 has one type of vector, and the caller guarantees the target's channels of each pixel.
        return unsafe { neon::write_quarters::<ROWS, VECTORS>(transmute_copy(&bytes), to, channels) };
    }
    macro_rules! write_rows {
        ($pixels:expr, $channels:expr) => {
            unroll!(row in 0..ROWS => if row < $pixels {
                let first_quarter = row % rows_at_once * VECTORS;
                // SAFETY: the caller guarantees the target's channels of each of `pixels`, and this row is one of them.
                unsafe { s.write_quarters::<VECTORS>(to[row], $channels, bytes[row / rows_at_once], first_quarter) }
            })
        };
    }
    // Constant sizes make the usual case quicker.
    if pixels == ROWS && channels == VECTORS * S::LANES {
        write_rows!(ROWS, VECTORS * S::LANES)
    } else {
        write_rows!(pixels, channels)
    }
}
