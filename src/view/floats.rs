//! Real numbers in and out of float and quantised tensors.

use std::ops::Range;

use bytemuck::Pod;
use half::{bf16, f16};

use super::{TensorView, TensorViewMut};
use crate::error::{Error, Result, err};
use crate::tensor::{DType, Quantization, Shape, cast_mut, try_filled};

/// A run of elements, and the scale and zero point that they share.
type Run = (Range<usize>, f32, f32);

impl TensorView<'_> {
    /// The elements as real numbers: see [`Self::read_floats`].
    pub fn to_floats(&self) -> Result<Vec<f32>> {
        let mut floats = try_filled(self.check()?.elements(), 0.0)?;
        self.read_floats(&mut floats)?;
        Ok(floats)
    }

    /// Converts each element to a real number: floats of any width, booleans, and integers, which are dequantised
    /// if the tensor is quantised.
    pub fn read_floats(&self, floats: &mut [f32]) -> Result<()> {
        fn read<T: Pod>(bytes: &[u8], floats: &mut [f32], convert: impl Fn(T) -> f32) {
            for (float, element) in floats.iter_mut().zip(bytes.chunks_exact(size_of::<T>())) {
                *float = convert(bytemuck::pod_read_unaligned(element));
            }
        }
        let shape = self.check()?;
        self.check_count(floats.len())?;
        let bytes = self.bytes;
        match self.dtype {
            DType::F32 => bytemuck::cast_slice_mut(floats).copy_from_slice(bytes),
            DType::F64 => read(bytes, floats, |value: f64| value as f32),
            DType::F16 => read(bytes, floats, f16::to_f32),
            DType::BF16 => read(bytes, floats, bf16::to_f32),
            DType::Bool => read(bytes, floats, |value: u8| f32::from(value != 0)),
            DType::U8 => read::<u8>(bytes, floats, f32::from),
            DType::I8 => read::<i8>(bytes, floats, f32::from),
            DType::U16 => read::<u16>(bytes, floats, f32::from),
            DType::I16 => read::<i16>(bytes, floats, f32::from),
            DType::U32 => read(bytes, floats, |value: u32| value as f32),
            DType::I32 => read(bytes, floats, |value: i32| value as f32),
            DType::U64 => read(bytes, floats, |value: u64| value as f32),
            DType::I64 => read(bytes, floats, |value: i64| value as f32),
            _ => return Err(self.not_real()),
        }
        if let Some(quantization) = self.quantization.filter(|_| !self.dtype.is_float()) {
            for (range, scale, zero_point) in self.runs(quantization, &shape)? {
                floats[range].iter_mut().for_each(|float| *float = (*float - zero_point) * scale);
            }
        }
        Ok(())
    }

    fn not_real(&self) -> Error {
        err!(TypeMismatch, "{} is {self}, which is neither float nor quantised", self.label)
    }

    fn runs<'q>(&self, quantization: &'q Quantization, shape: &Shape) -> Result<impl Iterator<Item = Run> + use<'q>> {
        let Quantization { scales, zero_points, axis, block_size } = quantization;
        let count = scales.len();
        let elements = shape.elements();
        let len = match *block_size {
            _ if count == 1 => elements,
            0 if shape.get(*axis) == Some(&count) => shape.split_at_axis(*axis).2,
            len if len.checked_mul(count) == Some(elements) => len,
            _ => return Err(err!(ShapeMismatch, "{} is {self}, which its {count} scales do not fit", self.label)),
        };
        let runs = (0..elements).step_by(len.max(1)).zip(scales.iter().zip(zero_points).cycle());
        Ok(runs.map(move |(start, (&scale, &zero_point))| (start..start + len, scale, zero_point as f32)))
    }
}

impl TensorViewMut<'_> {
    /// Fills a float tensor of any width, or a quantised one, from real numbers.
    ///
    /// Quantising rounds to the nearest integer, away from zero on a tie, and saturates.
    pub fn write_floats(&mut self, floats: &[f32]) -> Result<()> {
        fn write<T: Pod>(bytes: &mut [u8], floats: &[f32], convert: impl Fn(f32) -> T) {
            cast_mut(bytes).iter_mut().zip(floats).for_each(|(element, &float)| *element = convert(float));
        }
        self.view().check_count(floats.len())?;
        match (self.dtype(), self.quantization()) {
            (DType::F32, _) => self.bytes.copy_from_slice(bytemuck::cast_slice(floats)),
            (DType::F64, _) => write(self.bytes, floats, f64::from),
            (DType::F16, _) => write(self.bytes, floats, f16::from_f32),
            (DType::BF16, _) => write(self.bytes, floats, bf16::from_f32),
            (dtype @ (DType::U8 | DType::I8 | DType::I16 | DType::I32), Some(quantization)) => {
                for (range, scale, zero_point) in self.view().runs(quantization, &self.shape().into())? {
                    let bytes = &mut self.bytes[range.start * dtype.size()..range.end * dtype.size()];
                    let floats = &floats[range];
                    let quantize = |float: f32| (float / scale).round() + zero_point;
                    match dtype {
                        DType::U8 => write(bytes, floats, |float| quantize(float) as u8),
                        DType::I8 => write(bytes, floats, |float| quantize(float) as i8),
                        DType::I16 => write(bytes, floats, |float| quantize(float) as i16),
                        _ => write(bytes, floats, |float| quantize(float) as i32),
                    }
                }
            }
            _ => return Err(self.view().not_real()),
        }
        Ok(())
    }
}
