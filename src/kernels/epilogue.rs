//! What happens to a layer's sums on their way out, described as data.
//!
//! The common steps run on the accumulators, inside the tile kernels. The costly ones run in a second pass while the
//! results are still in the first-level cache, which keeps their code out of every tile.

use super::dot::{Dot, Narrow, Vector, Word, prefetch, unroll};
use super::simd::{MAX_LANES, Simd, dispatch};
use super::walk::Walk;
use super::{Clamp, Isa, vector_math};
use crate::error::Result;
use crate::tensor::Block;

/// A function of each float result.
#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub(crate) enum Activation {
    Clamp(Clamp),
    /// Negative results are multiplied by a slope for each channel.
    Prelu,
    HardSwish,
    Sigmoid,
    Swish,
    Tanh,
    Gelu,
    GeluTanh,
}

impl Activation {
    pub const NONE: Self = Self::Clamp(Clamp::NONE);

    /// The bounds, if this is a clamp.
    pub fn clamp(self) -> Clamp {
        if let Self::Clamp(clamp) = self { clamp } else { Clamp::NONE }
    }

    fn runs_in_tiles(self) -> bool {
        matches!(self, Self::Clamp(_) | Self::Prelu | Self::HardSwish)
    }
}

/// How scaled sums become bytes. The numbers are those of `i8`; `uint8` is the same with its top bit flipped.
#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub(crate) struct ByteRange {
    pub zero_point: i16,
    pub min: i8,
    pub max: i8,
    pub flip: u8,
}

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub(crate) enum Finish {
    /// Float sums: add the residual if there is one, then apply the activation.
    Float(Activation),
    /// Integer sums: convert to float, multiply by the channel's factor, and round to nearest even.
    Bytes(ByteRange),
    /// Integer sums, as they are.
    Sums,
    /// Integer sums of an input that was quantised at run time: make them real, then go on as for floats.
    Real(Activation),
}

/// The quantisation that an input's row was given at run time.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct RowScale {
    pub scale: f32,
    pub zero_point: i32,
}

// SAFETY: two numbers with no padding between them.
unsafe impl bytemuck::Zeroable for RowScale {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for RowScale {}

/// The numbers that a layer keeps for each output channel.
#[derive(Clone, Copy)]
pub(crate) enum Table {
    /// What the sums start from: `f32` or `i32`, as they are.
    Start,
    /// The scale of integer sums.
    Factor,
    /// For [`Activation::Prelu`].
    Slope,
    /// For [`Finish::Real`]: the `f32` bias.
    RealBias,
    /// For [`Finish::Real`]: the `i32` sum of the channel's weights.
    WeightSum,
}

pub(crate) struct Epilogue {
    pub finish: Finish,
    channels: usize,
    /// Each padded with zeros, so that kernels read whole vectors.
    tables: Block,
    table_len: usize,
}

/// Floats to add to a layer's results. They may have fewer channels than it has.
#[derive(Clone, Copy)]
pub(super) struct Residual {
    pub start: *const f32,
    pub channels: usize,
}

impl Residual {
    pub const NONE: Self = Self { start: std::ptr::null(), channels: 0 };

    #[inline]
    pub fn skip(self, pixels: usize) -> Self {
        Self { start: self.start.wrapping_add(pixels * self.channels), ..self }
    }
}

/// Where a run of channels goes, for consecutive pixels.
#[derive(Clone, Copy)]
pub(super) struct Target {
    /// At the run's first channel.
    pub pixels: Walk,
    pub first_channel: usize,
    pub channels: usize,
    /// At channel zero of the first pixel.
    pub residual: Residual,
}

impl Target {
    /// Starts to fetch the lines that the next tile will write and add. A panel's pieces of them lie too far apart for
    /// the hardware to foresee.
    #[inline(always)]
    pub fn prefetch<const ROWS: usize>(&self, bytes: usize) {
        let (mut pixels, Residual { start, channels }) = (self.pixels, self.residual);
        let rows = pixels.take::<ROWS>(ROWS);
        for at in (0..bytes).step_by(64) {
            unroll!(row in 0..ROWS => prefetch(rows[row].wrapping_add(at)));
            if channels > self.first_channel {
                unroll!(row in 0..ROWS => prefetch(start.wrapping_add(row * channels + self.first_channel).cast::<u8>().wrapping_add(at)));
            }
        }
    }
}

impl Epilogue {
    pub fn new(finish: Finish, channels: usize) -> Result<Self> {
        let table_len = channels.next_multiple_of(MAX_LANES) + MAX_LANES;
        let count = match finish {
            Finish::Real(_) => Table::WeightSum,
            Finish::Float(Activation::Prelu) => Table::Slope,
            Finish::Bytes(_) => Table::Factor,
            Finish::Float(_) | Finish::Sums => Table::Start,
        } as usize
            + 1;
        Ok(Self { finish, channels, tables: Block::zeroed_for::<f32>(table_len.saturating_mul(count))?, table_len })
    }

    /// One `f32` or `i32` for each channel.
    pub fn table_mut<T: bytemuck::Pod>(&mut self, table: Table) -> &mut [T] {
        &mut self.tables.values_mut()[table as usize * self.table_len..][..self.channels]
    }

    /// The size of a result.
    #[inline]
    pub fn element_size(&self) -> usize {
        if let Finish::Bytes(_) = self.finish { 1 } else { size_of::<f32>() }
    }

    /// Whether tiles of this word may use it for that many channels. Only integer sums become bytes.
    pub(super) fn suits(&self, word: Word, channels: usize) -> bool {
        self.channels >= channels && (word.is_integer() || self.element_size() == size_of::<f32>())
    }

    #[inline(always)]
    pub(super) fn table(&self, table: Table, channel: usize) -> *const f32 {
        self.tables.start().cast::<f32>().wrapping_add(table as usize * self.table_len + channel)
    }

    /// Finishes the first `pixels` rows of a tile and writes them to the target's next pixels. The target's
    /// channels reach into the last vector, except that two vectors of four lanes may have fewer.
    ///
    /// # Safety
    /// The CPU has the instructions of `D`, and `target` is valid for those pixels.
    #[inline(always)]
    pub(super) unsafe fn write_tile<D: Dot, const ROWS: usize, const VECTORS: usize>(
        &self,
        mut sums: [[Vector<D>; VECTORS]; ROWS],
        pixels: usize,
        target: &mut Target,
    ) {
        let (lanes, first, width) = (D::Simd::LANES, target.first_channel, target.channels);
        // SAFETY: by the caller's word, and the tables are padded to whole vectors.
        unsafe {
            let s = D::simd();
            macro_rules! each {
                (|$sum:ident, $vector:ident| $value:expr) => {
                    unroll!($vector in 0..VECTORS, at most 5 => unroll!(row in 0..ROWS => {
                        let $sum = sums[row][$vector];
                        sums[row][$vector] = $value;
                    }))
                };
            }
            if D::INTEGER {
                if let Finish::Bytes(range) = self.finish {
                    let factors = self.table(Table::Factor, first);
                    each!(|sum, vector| s.mul(s.to_float(s.to_bits(sum)), s.read(factors.add(vector * lanes), lanes)));
                    let to = target.pixels.take::<ROWS>(pixels);
                    return write_bytes(s, sums, to, pixels, width, range);
                }
            } else {
                let Residual { start, channels } = target.residual;
                if channels > first {
                    let mut rows = [start.wrapping_add(first); ROWS];
                    unroll!(row in 0..ROWS - 1 => rows[row + 1] = rows[row].wrapping_add(if row + 1 < pixels { channels } else { 0 }));
                    macro_rules! add {
                        ($vector:expr, $count:expr) => {
                            unroll!(row in 0..ROWS => {
                                let added = s.read(rows[row].wrapping_add($vector * lanes), $count);
                                sums[row][$vector] = s.add(sums[row][$vector], added);
                            })
                        };
                    }
                    unroll!(vector in 0..VECTORS, at most 5 => match (channels - first).saturating_sub(vector * lanes) {
                        0 => {}
                        count if count >= lanes => add!(vector, lanes),
                        count => add!(vector, count),
                    });
                    target.residual = target.residual.skip(pixels);
                }
                match self.finish {
                    Finish::Float(Activation::Clamp(Clamp { min, max })) if min > f32::MIN || max < f32::MAX => {
                        each!(|sum, vector| s.clamp(sum, s.splat(min), s.splat(max)));
                    }
                    Finish::Float(Activation::Prelu) => {
                        let slopes = self.table(Table::Slope, first);
                        each!(|sum, vector| prelu(s, sum, s.read(slopes.add(vector * lanes), lanes)));
                    }
                    Finish::Float(Activation::HardSwish) => each!(|sum, vector| vector_math::hard_swish(s, sum)),
                    _ => {}
                }
            }
            let to = target.pixels.take::<ROWS>(pixels);
            if pixels == ROWS && width == VECTORS * lanes {
                return unroll!(row in 0..ROWS => unroll!(vector in 0..VECTORS, at most 5 => {
                    s.write(to[row].cast::<f32>().add(vector * lanes), lanes, sums[row][vector]);
                }));
            }
            unroll!(row in 0..ROWS => if row < pixels {
                unroll!(vector in 0..VECTORS, at most 5 => {
                    let is_whole = vector + 1 < VECTORS && (lanes, VECTORS) != (4, 2);
                    let count = if is_whole { lanes } else { width.saturating_sub(vector * lanes).min(lanes) };
                    s.write(to[row].cast::<f32>().wrapping_add(vector * lanes), count, sums[row][vector]);
                });
            });
        }
    }

    /// Whether the tiles leave work for [`Self::second_pass`].
    #[inline]
    pub(super) fn has_second_pass(&self) -> bool {
        match self.finish {
            Finish::Float(activation) => !activation.runs_in_tiles(),
            Finish::Real(_) => true,
            Finish::Bytes(_) | Finish::Sums => false,
        }
    }

    /// Completes what the tiles wrote to the target's first `pixels`. [`Finish::Real`] needs a scale for each, or one for all.
    ///
    /// # Safety
    /// `target` is valid for those pixels.
    pub(super) unsafe fn second_pass(&self, isa: Isa, target: Target, pixels: usize, scales: &[RowScale]) {
        let (Finish::Float(activation) | Finish::Real(activation)) = self.finish else { return };
        if let Finish::Real(_) = self.finish {
            // SAFETY: the same contract.
            dispatch!(isa, |s| unsafe { self.make_real(s, target, pixels, scales) });
        }
        if activation != Activation::NONE {
            // SAFETY: the same contract.
            dispatch!(isa, |s| unsafe { self.activate(s, activation, target, pixels) });
        }
    }

    #[inline(always)]
    unsafe fn make_real<S: Simd>(&self, s: S, mut target: Target, pixels: usize, scales: &[RowScale]) {
        for pixel in 0..pixels {
            let RowScale { scale, zero_point } = scales[pixel.min(scales.len() - 1)];
            let (to, residual) = (target.pixels.advance().cast::<f32>(), target.residual.skip(pixel));
            for at in (0..target.channels).step_by(S::LANES) {
                let (count, channel) = ((target.channels - at).min(S::LANES), target.first_channel + at);
                // SAFETY: within the target, the residual's channels and the padded tables.
                unsafe {
                    let weight_sum = s.to_bits(s.read(self.table(Table::WeightSum, channel), S::LANES));
                    let sum =
                        s.sub_int(s.to_bits(s.read(to.add(at), count)), s.mul_int(weight_sum, s.splat_int(zero_point)));
                    let factor = s.mul(s.read(self.table(Table::Factor, channel), S::LANES), s.splat(scale));
                    let mut real =
                        s.mul_add(s.to_float(sum), factor, s.read(self.table(Table::RealBias, channel), S::LANES));
                    if residual.channels > channel {
                        real = s.add(
                            real,
                            s.read(residual.start.add(channel), (residual.channels - channel).min(S::LANES)),
                        );
                    }
                    s.write(to.add(at), count, real);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn activate<S: Simd>(&self, s: S, activation: Activation, mut target: Target, pixels: usize) {
        macro_rules! each {
            (|$x:ident, $at:pat_param| $value:expr) => {
                for _ in 0..pixels {
                    let to = target.pixels.advance().cast::<f32>();
                    for at in (0..target.channels).step_by(S::LANES) {
                        let (count, $at) = ((target.channels - at).min(S::LANES), at);
                        // SAFETY: within the target and the padded tables.
                        unsafe {
                            let $x = s.read(to.add(at), count);
                            s.write(to.add(at), count, $value);
                        }
                    }
                }
            };
        }
        match activation {
            Activation::Clamp(Clamp { min, max }) => each!(|x, _| s.clamp(x, s.splat(min), s.splat(max))),
            Activation::Prelu => {
                each!(|x, at| prelu(s, x, s.read(self.table(Table::Slope, target.first_channel + at), S::LANES)))
            }
            Activation::HardSwish => each!(|x, _| vector_math::hard_swish(s, x)),
            Activation::Sigmoid => each!(|x, _| vector_math::sigmoid(s, x)),
            Activation::Swish => each!(|x, _| vector_math::swish(s, x)),
            Activation::Tanh => each!(|x, _| vector_math::tanh(s, x)),
            Activation::Gelu => each!(|x, _| vector_math::gelu(s, x)),
            Activation::GeluTanh => each!(|x, _| vector_math::gelu_tanh(s, x)),
        }
    }
}

#[inline(always)]
fn prelu<S: Simd>(s: S, x: S::F, slope: S::F) -> S::F {
    if cfg!(target_arch = "aarch64") {
        // As many instructions, with no masks to hold in registers.
        return s.mul_add(s.min(s.splat(0.0), x), slope, s.max(s.splat(0.0), x));
    }
    s.select(s.lt(x, s.splat(0.0)), s.mul(x, slope), x)
}

/// Narrows as many rows at once as fill four vectors.
#[inline(always)]
unsafe fn write_bytes<S: Narrow, const ROWS: usize, const VECTORS: usize>(
    s: S,
    scaled: [[S::F; VECTORS]; ROWS],
    to: [*mut u8; ROWS],
    pixels: usize,
    channels: usize,
    range: ByteRange,
) {
    let (mut bytes, rows_at_once) = ([s.splat_int(0); ROWS], 4 / VECTORS);
    unroll!(group in 0..ROWS.div_ceil(4 / VECTORS) => {
        let first = group * rows_at_once;
        let mut four = [scaled[first][0]; 4];
        unroll!(quarter in 0..4 / VECTORS * VECTORS, at most 5 => {
            four[quarter] = scaled[(first + quarter / VECTORS).min(ROWS - 1)][quarter % VECTORS];
        });
        bytes[group] = s.narrow(four, range.zero_point);
    });
    // Converters fit the output's range to its activation, so there is seldom anything more to do.
    if (range.min, range.max, range.flip) != (i8::MIN, i8::MAX, 0) {
        let (min, max, flip) = (s.splat_byte(range.min as u8), s.splat_byte(range.max as u8), s.splat_byte(range.flip));
        unroll!(group in 0..ROWS.div_ceil(4 / VECTORS) => bytes[group] = s.xor(s.min_i8(s.max_i8(bytes[group], min), max), flip));
    }
    macro_rules! write_rows {
        ($pixels:expr, $channels:expr) => {
            unroll!(row in 0..ROWS => if row < $pixels {
                // SAFETY: the caller vouches for the first `pixels` rows.
                unsafe { s.write_quarters::<VECTORS>(to[row], $channels, bytes[row / rows_at_once], row % rows_at_once * VECTORS) }
            })
        };
    }
    if pixels == ROWS && channels == VECTORS * S::LANES {
        write_rows!(ROWS, VECTORS * S::LANES)
    } else {
        write_rows!(pixels, channels)
    }
}
