//! The drivers of layers with weights: convolutions on NHWC images, alone and fused into blocks, and matrix products,
//! which are convolutions of one column. A driver cuts the work into bands and panels, and shares those between
//! threads.
//!
//! No tile kernel knows of padding. Where a window reaches past the image, the rows that it needs are first put in a
//! small padded buffer that stays in cache, either by a copy or directly by the layer before.

mod block;
mod compact;
pub(crate) mod convert;
mod dense;
mod depthwise;
pub(crate) mod planes;
mod repeat;
mod schedule;
mod trio;
mod winograd;

pub(crate) use block::FusedBlock;
pub(crate) use compact::Compact;
pub(crate) use dense::Dense;
pub(crate) use depthwise::Depthwise;
pub(crate) use trio::Trio;
pub(crate) use winograd::{LineWinograd, Winograd};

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

/// A layer's packed weights, and its numbers for each channel.
#[derive(Clone, Copy)]
pub(crate) struct Parameters<'a> {
    pub weights: &'a Packed,
    pub epilogue: &'a Epilogue,
}

/// The tensors of one run of a layer or a block.
pub(crate) struct Buffers<'a> {
    pub input: &'a [u8],
    /// Empty, or elements like the result's to add to it, which may have fewer channels.
    pub residual: &'a [u8],
    /// For an input that was quantised at run time: one for each image, or for each pixel. A block takes one in all.
    pub scales: &'a [RowScale],
    pub output: &'a mut [u8],
    pub scratch: &'a mut [u8],
    pub stop: &'a Stop<'a>,
}

/// A run's whole residual, which threads can share.
#[derive(Clone, Copy)]
struct SharedResidual<'a> {
    values: &'a [u8],
    channels: usize,
    step: usize,
}

impl<'a> SharedResidual<'a> {
    /// Each of `pixels` has an equal share of `values`, so all of its channels are readable.
    fn new(values: &'a [u8], pixels: usize, element_size: usize) -> Self {
        let step = values.len() / pixels;
        Self { values, channels: step / element_size, step }
    }

    #[inline]
    fn at(self, pixel: usize) -> Residual {
        Residual { start: self.values.as_ptr(), channels: self.channels, step: self.step }.skip(pixel)
    }
}

/// Sees the start of some scratch as `len` row addresses.
fn row_table(scratch: &mut [u8], len: usize) -> &mut [*const u8] {
    let words: &mut [usize] = bytemuck::cast_slice_mut(&mut scratch[..len * size_of::<usize>()]);
    // SAFETY: `cast_slice_mut` found `len` aligned words. A raw pointer has their layout, and any bits are one.
    unsafe { std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), len) }
}
