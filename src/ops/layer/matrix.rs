//! Reads a weight tensor as the matrix that a kernel packs, whatever its type and order.

use std::ops::Range;

use half::{bf16, f16};

use super::spec::Order;
use super::weights::{Weights, unsigned_offset};
use crate::kernels::Isa;
use crate::kernels::conv::planes::{high_byte, low_byte};
use crate::kernels::gemm::{Element, Stored, WeightMatrix};
use crate::kernels::simd::{Simd, dispatch};
use crate::tensor::{Bytes, DType, cast};

pub(super) struct StoredMatrix<'a> {
    pub weights: &'a Weights,
    pub bytes: &'a [u8],
    /// The element of the tensor that the matrix starts at.
    pub start: usize,
    /// The constant whose pages may go once they are read.
    pub owner: Option<&'a Bytes>,
    /// Whether integers that are read as floats get their scale, and not only lose their zero point.
    pub is_scaled: bool,
    pub isa: Isa,
}

/// The matrix that starts with `bytes`, if the kernels know its type and order.
pub(super) fn stored<'a>(weights: &Weights, bytes: &'a [u8]) -> Option<Stored<'a>> {
    let (stride, by_channel) = match weights.order {
        Order::Channels { depth } => (depth, true),
        Order::Transposed { channels } => (channels, false),
        _ => return None,
    };
    let element = match weights.dtype {
        DType::F32 => Element::Float,
        DType::F16 => Element::Half,
        DType::I8 | DType::U8 => {
            let flip = unsigned_offset(weights.dtype);
            Element::Byte { flip: flip as u8, zero_point: (weights.shared_zero_point()? - flip) as i8 }
        }
        DType::I4 if by_channel && stride.is_multiple_of(2) && weights.shared_zero_point() == Some(0) => {
            Element::Nibble
        }
        _ => return None,
    };
    Some(Stored { bytes, element, stride, by_channel })
}

/// Evenly spaced elements of the tensor that follow each other in a row of the matrix.
struct Stretch {
    /// `None` where the matrix has zeros that the tensor lacks.
    first: Option<usize>,
    step: usize,
    len: usize,
}

impl Stretch {
    /// The one that starts at this place of the matrix.
    fn at(order: Order, row: usize, column: usize) -> Self {
        match order {
            Order::Channels { depth: len } | Order::Depthwise { channels: len } => {
                Self { first: Some(row * len + column), step: 1, len }
            }
            Order::Transposed { channels } => {
                Self { first: Some(column * channels + row), step: channels, len: usize::MAX }
            }
            Order::Shuffled { depth } => {
                const HEIGHT: usize = Order::PATCH_CHANNELS;
                const WIDTH: usize = Order::PATCH_INPUTS;
                let patch = row / HEIGHT * HEIGHT * depth + column / WIDTH * WIDTH * HEIGHT;
                let within = row % HEIGHT * WIDTH + column % WIDTH;
                Self { first: Some(patch + within), step: 1, len: WIDTH - column % WIDTH }
            }
            Order::Phases { channels, inputs, axes: [down, across] } => {
                let phase = row / channels;
                let tap = column / inputs;
                let y = down.stored_tap(phase / across.phases, tap / across.taps);
                let x = across.stored_tap(phase % across.phases, tap % across.taps);
                let stored_tap = y.zip(x).map(|(y, x)| (row % channels * down.kernel + y) * across.kernel + x);
                Self {
                    first: stored_tap.map(|tap| tap * inputs + column % inputs),
                    step: 1,
                    len: inputs - column % inputs,
                }
            }
        }
    }
}

impl StoredMatrix<'_> {
    /// Fills `values` from part of a row, by calling `read(values, first element, step)` on each stretch of it.
    fn read_row<T: Copy + Default>(
        &self,
        row: usize,
        mut column: usize,
        mut values: &mut [T],
        read: &dyn Fn(&mut [T], usize, usize),
    ) {
        while !values.is_empty() {
            let stretch = Stretch::at(self.weights.order, row, column);
            let (part, rest) = values.split_at_mut(stretch.len.min(values.len()));
            match stretch.first {
                Some(first) => read(part, self.start + first, stretch.step),
                None => part.fill(T::default()),
            }
            column += part.len();
            values = rest;
        }
    }

    fn integer(&self, index: usize) -> i32 {
        // A byte with the field in its top bits, from where a shift brings it down with its sign.
        let on_top = |bits: usize| {
            let per_byte = 8 / bits;
            self.bytes[index / per_byte] << (8 - bits - index % per_byte * bits)
        };
        match self.weights.dtype {
            DType::I2 => (on_top(2) as i8 >> 6).into(),
            DType::I4 => (on_top(4) as i8 >> 4).into(),
            DType::U4 => (on_top(4) >> 4).into(),
            DType::I8 => (self.bytes[index] as i8).into(),
            DType::U8 => self.bytes[index].into(),
            _ => cast::<i16>(self.bytes)[index].into(),
        }
    }

    fn has_one_scale_in_a_row(&self) -> bool {
        self.weights.quantization.block_size == 0 && !matches!(self.weights.order, Order::Depthwise { .. })
    }

    fn bytes_as_floats(&self, row: usize, first: usize, values: &mut [f32]) {
        // Flipping the top bit adds 128 to an `i8`, so one loop serves both types.
        let flip = if self.weights.dtype == DType::I8 { 0x80 } else { 0 };
        let offset = self.weights.zero_point(row) + i32::from(flip);
        let scale = if self.is_scaled { self.weights.scale(row) } else { 1.0 };
        for (to, from) in values.iter_mut().zip(&self.bytes[first..]) {
            *to = (i32::from(from ^ flip) - offset) as f32 * scale;
        }
    }

    fn integers_as_floats(&self, row: usize, values: &mut [f32], indices: impl Iterator<Item = usize>) {
        let weights = self.weights;
        let block_size = weights.quantization.block_size;
        let parameters = |index| (weights.zero_point(index), if self.is_scaled { weights.scale(index) } else { 1.0 });
        let of_row = parameters(row);
        for (to, at) in values.iter_mut().zip(indices) {
            let (zero_point, scale) = match weights.order {
                _ if block_size > 0 => parameters(at / block_size),
                Order::Depthwise { channels } => parameters(at % channels),
                _ => of_row,
            };
            *to = (self.integer(at) - zero_point) as f32 * scale;
        }
    }
}

fn gather<T: bytemuck::Pod, U>(bytes: &[u8], first: usize, step: usize, values: &mut [U], convert: impl Fn(T) -> U) {
    let stored = cast::<T>(bytes);
    values.iter_mut().zip((first..).step_by(step)).for_each(|(to, at)| *to = convert(stored[at]));
}

impl WeightMatrix for StoredMatrix<'_> {
    fn floats(&self, row: usize, start: usize, values: &mut [f32]) {
        self.read_row(row, start, values, &|values, first, step| match (self.weights.dtype, step) {
            (DType::F32, 1) => values.copy_from_slice(&cast(self.bytes)[first..][..values.len()]),
            (DType::F16, 1) => dispatch!(self.isa, |s| widen(s, &cast(self.bytes)[first..][..values.len()], values)),
            (DType::F32, _) => gather(self.bytes, first, step, values, |value: f32| value),
            (DType::F16, _) => gather(self.bytes, first, step, values, f16::to_f32),
            (DType::BF16, _) => gather(self.bytes, first, step, values, bf16::to_f32),
            (DType::I8 | DType::U8, 1) if self.has_one_scale_in_a_row() => self.bytes_as_floats(row, first, values),
            _ => self.integers_as_floats(row, values, (first..).step_by(step)),
        });
    }

    fn integers(&self, row: usize, start: usize, values: &mut [i16]) {
        let zero_point = self.weights.zero_point(0) as i16;
        self.read_row(row, start, values, &|values, first, step| match (self.weights.dtype, step) {
            (dtype @ (DType::I8 | DType::U8), 1) => dispatch!(self.isa, |_s| {
                // Flipping the top bit adds 128 to an `i8`, so one loop serves both types.
                let flip = if dtype == DType::I8 { 0x80 } else { 0 };
                let offset = zero_point + i16::from(flip);
                for (to, from) in values.iter_mut().zip(&self.bytes[first..]) {
                    *to = i16::from(from ^ flip) - offset;
                }
            }),
            (DType::I4, 1) if first % 2 == 0 && values.len() % 2 == 0 => dispatch!(self.isa, |_s| {
                for (pair, &byte) in values.as_chunks_mut().0.iter_mut().zip(&self.bytes[first / 2..]) {
                    *pair = [byte << 4, byte].map(|top| i16::from(top as i8 >> 4) - zero_point);
                }
            }),
            (DType::I16, _) => gather(self.bytes, first, step, values, |value: i16| value - zero_point),
            _ => {
                for (to, at) in values.iter_mut().zip((first..).step_by(step)) {
                    *to = self.integer(at) as i16 - zero_point;
                }
            }
        });
    }

    fn scales(&self, row: usize) -> &[f32] {
        let scales = &self.weights.quantization.scales;
        match (self.weights.quantization.block_size, self.weights.order) {
            (size @ 1.., Order::Channels { depth }) => &scales[row * (depth / size)..][..depth / size],
            _ => &scales[row % scales.len()..][..1],
        }
    }

    fn stored(&self) -> Option<Stored<'_>> {
        let start_bits = self.start as u64 * self.weights.dtype.bits() as u64;
        stored(self.weights, &self.bytes[(start_bits / 8) as usize..]).filter(|_| start_bits.is_multiple_of(8))
    }

    fn owner(&self) -> Option<&Bytes> {
        self.owner
    }

    fn done_with(&self, rows: Range<usize>) {
        if let (Some(owner), Order::Channels { depth }) = (self.owner, self.weights.order) {
            let bytes = |rows: usize| (rows as u64 * depth as u64 * self.weights.dtype.bits() as u64 / 8) as usize;
            owner.slice(bytes(rows.start), bytes(rows.len())).inspect(Bytes::release);
        }
    }
}

/// 16-bit weights as bytes, in the rows that [`channels_for_split_weights`] describes.
///
/// [`channels_for_split_weights`]: crate::kernels::conv::planes::channels_for_split_weights
pub(super) struct SplitMatrix<'a> {
    pub whole: StoredMatrix<'a>,
    pub channels: usize,
}

impl WeightMatrix for SplitMatrix<'_> {
    fn floats(&self, _: usize, _: usize, _: &mut [f32]) {
        unreachable!("only the integer kernels take planes");
    }

    fn integers(&self, row: usize, start: usize, values: &mut [i16]) {
        if row == 2 * self.channels {
            return values.fill(1);
        }
        self.whole.integers(row % self.channels, start, values);
        let is_low = row < self.channels;
        values.iter_mut().for_each(|value| *value = if is_low { low_byte(*value) } else { high_byte(*value) }.into());
    }
}

#[inline(always)]
fn widen<S: Simd>(s: S, halves: &[f16], floats: &mut [f32]) {
    for (halves, floats) in halves.chunks(S::LANES).zip(floats.chunks_mut(S::LANES)) {
        s.store(floats, s.load_f16(halves));
    }
}
