//! Reads a weight tensor as the matrix that a kernel packs, whatever its type and order.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use half::{bf16, f16};

use crate::error::{Result, ensure};
use crate::kernels::Isa;
use crate::kernels::gemm::WeightSource;
use crate::kernels::simd::{Simd, dispatch};
use crate::tensor::{Bytes, DType, Quantization, TensorType, cast};

/// Where a tensor keeps each element of the matrix.
#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub(in crate::ops) enum Order {
    /// One channel after another.
    Channels { depth: usize },
    /// Channels innermost.
    Transposed { channels: usize },
    /// Channels innermost, and the matrix has a row for each tap.
    Depthwise { channels: usize },
    /// Signed bytes in blocks of four channels by sixteen inputs.
    Shuffled { depth: usize },
    /// The OHWI weights of a transposed convolution, as those of an ordinary one that has a set of channels for each
    /// position within a stride.
    Phases { channels: usize, inputs: usize, axes: [PhaseAxis; 2] },
}

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub(in crate::ops) struct PhaseAxis {
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
}

impl PhaseAxis {
    /// The taps of the ordinary convolution.
    pub fn taps(self) -> usize {
        ((self.kernel - 1) * self.dilation + 1).div_ceil(self.stride)
    }

    /// The transposed convolution's tap, if it has one there.
    fn source(self, phase: usize, tap: usize) -> Option<usize> {
        let position = phase + (self.taps() - 1 - tap) * self.stride;
        Some(position / self.dilation).filter(|&tap| position.is_multiple_of(self.dilation) && tap < self.kernel)
    }
}

#[derive(Clone)]
pub(super) struct Weights {
    pub ty: TensorType,
    pub order: Order,
    /// Whether floats are the real values, and not only integers less their zero point.
    pub real: bool,
    /// Whether the bytes are `i8` with no zero point, whatever the type says.
    pub signed: bool,
    pub isa: Isa,
}

impl Weights {
    /// Checks that the scales run along `axis`, which has the channels.
    pub fn check_quantization(&self, axis: usize) -> Result<()> {
        let quantization = self.quantization();
        let Quantization { scales, block_size, axis: scaled, .. } = quantization;
        ensure!(self.ty.dtype.is_float() || self.ty.quantization.is_some(), InvalidModel, "its weights have no scale");
        let fits = match (*block_size, self.order) {
            (0, _) => scales.len() == 1 || (*scaled == axis && self.ty.shape.get(axis) == Some(&scales.len())),
            (size, Order::Channels { depth }) => depth % size == 0 && scales.len() == self.ty.shape.elements() / size,
            _ => false,
        };
        ensure!(fits, Unsupported, "the {} scales of its weights do not run along their channels", scales.len());
        ensure!(scales.iter().all(|scale| scale.is_finite()), InvalidModel, "a scale of its weights is not a number");
        let (lowest, highest) = crate::ops::quantized::stored_range(self.ty.dtype).unwrap_or((0, 0));
        let fit = quantization.zero_points.iter().all(|zero| (lowest..=highest).contains(zero));
        ensure!(fit, InvalidModel, "a zero point of its weights does not fit in {}", self.ty.dtype);
        Ok(())
    }

    pub fn quantization(&self) -> &Quantization {
        static NONE: once_cell::sync::Lazy<Quantization> =
            once_cell::sync::Lazy::new(|| Quantization::per_tensor(1.0, 0));
        self.ty.quantization.as_deref().filter(|_| !self.ty.dtype.is_float()).unwrap_or(&NONE)
    }

    pub fn scale(&self, channel: usize) -> f32 {
        let scales = &self.quantization().scales;
        scales[if scales.len() == 1 { 0 } else { channel % scales.len() }]
    }

    /// The zero point, if all the weights share one and the integer kernels can take them.
    pub fn shared_zero_point(&self) -> Option<i32> {
        let Quantization { zero_points, block_size, .. } = self.quantization();
        let shared = self.signed || zero_points.iter().all(|&zero| zero == zero_points[0]);
        (shared && *block_size == 0 && self.ty.dtype.bits() <= 8).then(|| self.zero_point(0))
    }

    /// How many weights of a channel share a scale, if they are signed integers with no zero point.
    pub fn symmetric_block(&self) -> Option<usize> {
        let (Quantization { zero_points, block_size, .. }, Order::Channels { depth }) =
            (self.quantization(), self.order)
        else {
            return None;
        };
        let fit =
            matches!(self.ty.dtype, DType::I8 | DType::I4 | DType::I2) && zero_points.iter().all(|&zero| zero == 0);
        fit.then_some(if *block_size == 0 { depth } else { *block_size })
    }

    /// Stands for all that the matrix depends on, but for the tensor's bytes.
    pub fn fingerprint(&self) -> u64 {
        let Quantization { scales, zero_points, block_size, .. } = self.quantization();
        let scales: &[u32] = if self.real { bytemuck::cast_slice(scales) } else { &[] };
        let mut hasher = DefaultHasher::new();
        (self.ty.dtype, self.order, self.signed, scales, zero_points, block_size).hash(&mut hasher);
        hasher.finish()
    }

    /// The matrix that starts at element `start` of the tensor.
    pub fn source<'a>(&'a self, bytes: &'a [u8], start: usize, owner: Option<&'a Bytes>) -> Source<'a> {
        Source { weights: self, bytes, start, owner }
    }

    fn zero_point(&self, index: usize) -> i32 {
        let zero_points = &self.quantization().zero_points;
        if self.signed { 0 } else { zero_points[index % zero_points.len()] }
    }

    fn dtype(&self) -> DType {
        if self.signed && self.ty.dtype == DType::U8 { DType::I8 } else { self.ty.dtype }
    }
}

pub(super) struct Source<'a> {
    weights: &'a Weights,
    bytes: &'a [u8],
    start: usize,
    owner: Option<&'a Bytes>,
}

impl Source<'_> {
    /// Splits part of a row into evenly spaced runs, and calls `read(values, first element, step)` on each.
    fn runs<T: Copy + Default>(
        &self,
        row: usize,
        mut start: usize,
        mut values: &mut [T],
        read: &dyn Fn(&mut [T], usize, usize),
    ) {
        while !values.is_empty() {
            let (first, step, most) = match self.weights.order {
                Order::Channels { depth: len } | Order::Depthwise { channels: len } => {
                    (Some(row * len + start), 1, len)
                }
                Order::Transposed { channels } => (Some(start * channels + row), channels, usize::MAX),
                Order::Shuffled { depth } => {
                    (Some(row / 4 * 4 * depth + start / 16 * 64 + row % 4 * 16 + start % 16), 1, 16 - start % 16)
                }
                Order::Phases { channels, inputs, axes: [down, across] } => {
                    let (phase, tap) = (row / channels, start / inputs);
                    let y = down.source(phase / across.stride, tap / across.taps());
                    let x = across.source(phase % across.stride, tap % across.taps());
                    let tap = y.zip(x).map(|(y, x)| (row % channels * down.kernel + y) * across.kernel + x);
                    (tap.map(|tap| tap * inputs + start % inputs), 1, inputs - start % inputs)
                }
            };
            let (run, rest) = values.split_at_mut(most.min(values.len()));
            match first {
                Some(first) => read(run, self.start + first, step),
                None => run.fill(T::default()),
            }
            (start, values) = (start + run.len(), rest);
        }
    }

    fn integer(&self, index: usize) -> i32 {
        let field = |bits: usize| self.bytes[index / (8 / bits)] << (8 - bits - index % (8 / bits) * bits);
        match self.weights.dtype() {
            DType::I2 => (field(2) as i8 >> 6).into(),
            DType::I4 => (field(4) as i8 >> 4).into(),
            DType::U4 => (field(4) >> 4).into(),
            DType::I8 => (self.bytes[index] as i8).into(),
            DType::U8 => self.bytes[index].into(),
            _ => cast::<i16>(self.bytes)[index].into(),
        }
    }
}

impl WeightSource for Source<'_> {
    fn floats(&self, row: usize, start: usize, values: &mut [f32]) {
        let weights = self.weights;
        self.runs(row, start, values, &|values, first, step| {
            let indices = (first..).step_by(step);
            match (weights.dtype(), step) {
                (DType::F32, 1) => values.copy_from_slice(&cast(self.bytes)[first..][..values.len()]),
                (DType::F16, 1) => {
                    dispatch!(weights.isa, |s| widen(s, &cast(self.bytes)[first..][..values.len()], values))
                }
                (DType::F32, _) => values.iter_mut().zip(indices).for_each(|(to, at)| *to = cast(self.bytes)[at]),
                (DType::F16, _) => {
                    values.iter_mut().zip(indices).for_each(|(to, at)| *to = cast::<f16>(self.bytes)[at].into())
                }
                (DType::BF16, _) => {
                    values.iter_mut().zip(indices).for_each(|(to, at)| *to = cast::<bf16>(self.bytes)[at].into())
                }
                _ => {
                    let block_size = weights.quantization().block_size;
                    let parameters =
                        |index| (weights.zero_point(index), if weights.real { weights.scale(index) } else { 1.0 });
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
        });
    }

    fn integers(&self, row: usize, start: usize, values: &mut [i16]) {
        let zero_point = self.weights.zero_point(0) as i16;
        self.runs(row, start, values, &|values, first, step| match (self.weights.dtype(), step) {
            (dtype @ (DType::I8 | DType::U8), 1) => dispatch!(self.weights.isa, |_s| {
                let flip = if dtype == DType::I8 { 0x80 } else { 0 };
                let offset = zero_point + i16::from(flip);
                values
                    .iter_mut()
                    .zip(&self.bytes[first..])
                    .for_each(|(to, from)| *to = i16::from(from ^ flip) - offset);
            }),
            (DType::I4, 1) if first % 2 == 0 && values.len() % 2 == 0 => dispatch!(self.weights.isa, |_s| {
                for (pair, &byte) in values.as_chunks_mut().0.iter_mut().zip(&self.bytes[first / 2..]) {
                    *pair = [byte << 4, byte].map(|top| i16::from(top as i8 >> 4) - zero_point);
                }
            }),
            _ => values
                .iter_mut()
                .zip((first..).step_by(step))
                .for_each(|(to, at)| *to = self.integer(at) as i16 - zero_point),
        });
    }

    fn scale(&self, row: usize, element: usize) -> f32 {
        match (self.weights.quantization().block_size, self.weights.order) {
            (size @ 1.., Order::Channels { depth }) => self.weights.scale((row * depth + element) / size),
            _ => self.weights.scale(row),
        }
    }

    fn done_with(&self, rows: Range<usize>) {
        if let (Some(owner), Order::Channels { depth }) = (self.owner, self.weights.order) {
            let bytes = |rows: usize| (rows as u64 * depth as u64 * self.weights.ty.dtype.bits() as u64 / 8) as usize;
            owner.slice(bytes(rows.start), bytes(rows.len())).inspect(Bytes::release);
        }
    }
}

#[inline(always)]
fn widen<S: Simd>(s: S, halves: &[f16], floats: &mut [f32]) {
    for (halves, floats) in halves.chunks(S::LANES).zip(floats.chunks_mut(S::LANES)) {
        s.store(floats, s.load_f16(halves));
    }
}
