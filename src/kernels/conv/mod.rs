//! Convolutions on NHWC images, alone and fused into blocks.
//!
//! No tile kernel knows of padding. Where a window reaches past the image, the rows that it needs are first put in a
//! small padded buffer that stays in cache, either by a copy or directly by the layer before.

mod block;
pub(crate) mod convert;
mod dense;
mod depthwise;
pub(super) mod depthwise_tile;
pub(crate) mod planes;
mod trio;
mod winograd;

pub(crate) use block::Block;
pub(crate) use dense::Dense;
pub(crate) use depthwise::Depthwise;
pub(crate) use trio::Trio;
pub(crate) use winograd::Winograd;

use super::Slide;
use super::epilogue::{Epilogue, Residual, RowScale};
use super::gemm::Packed;
use crate::threads::Stop;

/// The sizes of a convolution.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Geometry {
    pub batch: usize,
    pub rows: Slide,
    pub columns: Slide,
    pub in_channels: usize,
    pub out_channels: usize,
    pub groups: usize,
}

impl Geometry {
    /// A matrix product, seen as a convolution.
    pub fn matrix(rows: usize, in_channels: usize, out_channels: usize) -> Self {
        Self {
            batch: 1,
            rows: Slide::identity(rows),
            columns: Slide::identity(1),
            in_channels,
            out_channels,
            groups: 1,
        }
    }

    pub fn is_pointwise(&self) -> bool {
        self.rows.is_identity() && self.columns.is_identity()
    }

    pub fn out_pixels(&self) -> usize {
        self.batch * self.rows.output * self.columns.output
    }

    pub fn taps(&self) -> usize {
        self.rows.kernel * self.columns.kernel
    }

    pub fn macs(&self) -> usize {
        self.out_pixels()
            .saturating_mul(self.out_channels)
            .saturating_mul(self.taps() * (self.in_channels / self.groups))
    }

    /// The same convolution with the axes exchanged, which moves no data if one of them is a single line.
    pub fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, ..self }
    }

    pub fn image_len(&self) -> usize {
        self.rows.input * self.columns.input * self.in_channels
    }
}

/// How a layer's 8-bit input is stored.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ByteInput {
    /// The bits to flip to make a byte `i8`.
    pub flip: u8,
    /// Counted as for `i8`.
    pub zero_point: i8,
}

/// What a layer has learnt.
#[derive(Clone, Copy)]
pub(crate) struct Parameters<'a> {
    pub weights: &'a Packed,
    pub epilogue: &'a Epilogue,
}

/// The tensors of one run of a layer or a block.
pub(crate) struct Buffers<'a> {
    pub input: &'a [u8],
    /// Empty, or floats to add to the result, which may have fewer channels.
    pub residual: &'a [f32],
    /// For an input that was quantised at run time: one for each image, or for each pixel. A block takes one in all.
    pub scales: &'a [RowScale],
    pub output: &'a mut [u8],
    pub scratch: &'a mut [u8],
    pub stop: &'a Stop<'a>,
}

/// A residual that threads can share.
#[derive(Clone, Copy)]
struct Addend<'a> {
    values: &'a [f32],
    channels: usize,
}

impl<'a> Addend<'a> {
    fn new(values: &'a [f32], pixels: usize) -> Self {
        Self { values, channels: values.len() / pixels }
    }

    #[inline]
    fn at(self, pixel: usize) -> Residual {
        Residual { start: self.values.as_ptr(), channels: self.channels }.skip(pixel)
    }
}

/// Rounds a scratch size up to whole cache lines. Absurd sizes saturate, and are refused when they are allocated.
pub(crate) fn lines(bytes: usize) -> usize {
    bytes.checked_next_multiple_of(64).unwrap_or(usize::MAX)
}
