//! What happens to a layer's sums on their way out, described as data.
//!
//! The common steps run on the accumulators, inside the tile kernels. The costly ones run in a second pass while the
//! results are still in cache, which keeps their code out of every tile.

mod in_registers;
#[cfg(target_arch = "aarch64")]
mod neon;
mod second_pass;

use std::mem::ManuallyDrop;

pub(super) use second_pass::SECOND_PASS_CHANNELS;

use super::cache::{CACHE_LINE, prefetch};
use super::simd::{MAX_LANES, Simd};
use super::unroll::unroll;
use super::walk::Walk;
use super::{Clamp, HAS_HALVES};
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
pub(crate) struct ByteOutput {
    pub zero_point: i16,
    pub min: i8,
    pub max: i8,
    pub flip: u8,
}

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub(crate) enum Finish {
    /// Float sums: add the residual if there is one, then apply the activation.
    Float(Activation),
    /// The same, with sums, residual, results and tables in half precision.
    Half(Activation),
    /// Integer sums: convert to float, multiply by the channel's factor, and round to nearest even.
    Bytes(ByteOutput),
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

// SAFETY: both fields are plain numbers, for which zero is a value.
unsafe impl bytemuck::Zeroable for RowScale {}
// SAFETY: `repr(C)` lays the two 4-byte numbers out with no padding, and any bits are a value of each.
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

/// How a layer finishes its sums, and the numbers for each channel that it needs to.
pub(crate) struct Epilogue {
    pub finish: Finish,
    channels: usize,
    /// Each padded with zeros, so that kernels read whole vectors.
    tables: Block,
    table_len: usize,
}

/// Floats or halves to add to a layer's results. They may have fewer channels than it has.
#[derive(Clone, Copy)]
pub(super) struct Residual {
    pub start: *const u8,
    pub channels: usize,
    /// The bytes of a pixel.
    pub step: usize,
}

impl Residual {
    pub const NONE: Self = Self { start: std::ptr::null(), channels: 0, step: 0 };

    #[inline]
    pub fn skip(self, pixels: usize) -> Self {
        Self { start: self.start.wrapping_add(pixels * self.step), ..self }
    }

    /// The address of `channel` in each of the next `pixels`. The last is repeated to fill the array.
    #[inline(always)]
    fn rows<T, const ROWS: usize>(self, pixels: usize, channel: usize) -> [*const T; ROWS] {
        let mut rows = [self.start.cast::<T>().wrapping_add(channel); ROWS];
        unroll!(row in 0..ROWS - 1 => {
            rows[row + 1] = rows[row].wrapping_byte_add(if row + 1 < pixels { self.step } else { 0 });
        });
        rows
    }
}

/// Where a run of channels goes, for consecutive pixels.
///
/// A target is *valid* for some pixels if its channels of each are writable by this thread alone, with elements of the
/// epilogue's size; if the epilogue has those channels, but for the padding of a last vector; and if the residual's
/// channels of each pixel are readable. The drivers establish this, from the sizes that they assert.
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
        let mut pixels = self.pixels;
        let Residual { start, channels, step } = self.residual;
        let rows = pixels.take::<ROWS>(ROWS);
        for at in (0..bytes).step_by(CACHE_LINE) {
            unroll!(row in 0..ROWS => prefetch(rows[row].wrapping_add(at)));
            if channels > self.first_channel {
                unroll!(row in 0..ROWS => {
                    prefetch(start.wrapping_add(row * step + self.first_channel * size_of::<f32>() + at));
                });
            }
        }
    }
}

impl Epilogue {
    pub fn new(finish: Finish, channels: usize) -> Result<Self> {
        // A vector may start at any channel, since a group of a convolution may.
        let table_len = channels.next_multiple_of(MAX_LANES) + MAX_LANES;
        let last_table = match finish {
            Finish::Real(_) => Table::WeightSum,
            Finish::Float(Activation::Prelu) | Finish::Half(Activation::Prelu) => Table::Slope,
            Finish::Bytes(_) => Table::Factor,
            Finish::Float(_) | Finish::Half(_) | Finish::Sums => Table::Start,
        };
        let tables = Block::zeroed_for::<f32>(table_len.saturating_mul(last_table as usize + 1))?;
        Ok(Self { finish, channels, tables, table_len })
    }

    /// One `f32` or `i32` for each channel, or for [`Finish::Half`] one `f16`.
    pub fn table_mut<T: bytemuck::Pod>(&mut self, table: Table) -> &mut [T] {
        &mut self.tables.values_mut()[table as usize * self.table_len..][..self.channels]
    }

    /// A copy that shares the tables, for a kernel's own frame. The compiler then knows that writing results does not
    /// change it, and reads it once and not for every tile.
    ///
    /// # Safety
    /// The copy is only read, and not after `self` is dropped.
    #[inline(always)]
    pub(super) unsafe fn local_copy(&self) -> ManuallyDrop<Self> {
        // SAFETY: the copy is never dropped, so the tables keep their one owner, which the caller guarantees.
        ManuallyDrop::new(unsafe { std::ptr::read(self) })
    }

    /// The size of a result.
    #[inline]
    pub fn element_size(&self) -> usize {
        match self.finish {
            Finish::Bytes(_) => size_of::<u8>(),
            Finish::Half(_) if HAS_HALVES => size_of::<half::f16>(),
            _ => size_of::<f32>(),
        }
    }

    /// Whether tiles may use it for that many channels. Only integer sums become bytes, and halves stay halves.
    pub(super) fn suits(&self, has_integer_sums: bool, has_half_sums: bool, channels: usize) -> bool {
        let gives_bytes = matches!(self.finish, Finish::Bytes(_));
        let gives_halves = matches!(self.finish, Finish::Half(_));
        self.channels >= channels && (has_integer_sums || !gives_bytes) && has_half_sums == gives_halves
    }

    #[inline(always)]
    pub(super) fn table(&self, table: Table, channel: usize) -> *const f32 {
        self.table_of(table, channel)
    }

    #[inline(always)]
    pub(super) fn table_of<T>(&self, table: Table, channel: usize) -> *const T {
        self.tables.start().cast::<T>().wrapping_add(table as usize * self.table_len + channel)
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
