//! One number, converted to whatever type a tensor has.

use std::fmt;

use bytemuck::bytes_of;
use half::{bf16, f16};

use super::TensorViewMut;
use crate::error::{Result, ensure, err};
use crate::tensor::DType;

/// A number of no particular width. Rust's integers, floats and `bool` convert into it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scalar(Number);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Number {
    Int(i128),
    Float(f64),
}

macro_rules! conversions {
    ($variant:ident: $($from:ty),*) => {
        $(impl From<$from> for Scalar {
            fn from(value: $from) -> Self {
                Self(Number::$variant(value.into()))
            }
        })*
    };
}

conversions!(Int: bool, i8, i16, i32, i64, u8, u16, u32, u64);
conversions!(Float: f32, f64);

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Number::Int(value) => value.fmt(f),
            Number::Float(value) => fmt::Debug::fmt(&value, f),
        }
    }
}

impl TensorViewMut<'_> {
    /// Stores `scalar` in a tensor of one element. Floats round, but may not overflow; integers must be exact.
    pub(crate) fn write_scalar(&mut self, scalar: Scalar) -> Result<()> {
        let (int, float) = match scalar.0 {
            Number::Int(int) => (Some(int), int as f64),
            Number::Float(float) => ((float.fract() == 0.0).then_some(float as i128), float),
        };
        let view = self.view();
        let dtype = self.dtype();
        view.check_count(1)?;
        let mut encoded = [0; 8];
        let mut encode = |bytes: &[u8], fits: bool| {
            encoded[..bytes.len()].copy_from_slice(bytes);
            fits
        };
        macro_rules! integer {
            ($type:ty) => {
                int.and_then(|int| <$type>::try_from(int).ok()).is_some_and(|value| encode(bytes_of(&value), true))
            };
        }
        macro_rules! float {
            ($value:expr) => {
                encode(bytes_of(&$value), $value.is_finite() == float.is_finite())
            };
        }
        let fits = match dtype {
            DType::Bool => matches!(int, Some(0 | 1)) && integer!(u8),
            DType::U8 => integer!(u8),
            DType::I8 => integer!(i8),
            DType::U16 => integer!(u16),
            DType::I16 => integer!(i16),
            DType::U32 => integer!(u32),
            DType::I32 => integer!(i32),
            DType::U64 => integer!(u64),
            DType::I64 => integer!(i64),
            DType::F16 => float!(f16::from_f64(float)),
            DType::BF16 => float!(bf16::from_f64(float)),
            DType::F32 => float!(float as f32),
            DType::F64 => float!(float),
            _ => return Err(err!(TypeMismatch, "{} wants {view}, got the number {scalar}", view.label)),
        };
        ensure!(fits, InvalidValue, "{} wants {dtype}, which cannot hold {scalar}", view.label);
        self.bytes.copy_from_slice(&encoded[..dtype.size()]);
        Ok(())
    }
}
