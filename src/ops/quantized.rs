//! Checked quantisation parameters, for the operators that compute on quantised tensors.

use crate::error::{Result, ensure, err};
use crate::graph::Value;
use crate::kernels::Clamp;
use crate::tensor::{DType, Quantization, TensorType};

/// One scale and zero point for a whole tensor: the scale positive and finite, the zero point a value of the type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Affine {
    pub scale: f32,
    pub zero_point: i32,
    /// The lowest and the highest stored value.
    pub range: (i32, i32),
}

impl Affine {
    pub fn of_input(input: &TensorType) -> Result<Self> {
        Self::new(input.dtype, input.quantization.as_deref())
    }

    pub fn of_output(output: &Value) -> Result<Self> {
        Self::new(output.dtype, output.quantization.as_deref())
    }

    fn new(dtype: DType, quantization: Option<&Quantization>) -> Result<Self> {
        let range = stored_range(dtype).ok_or_else(|| err!(Unsupported, "{dtype} is not a quantised type"))?;
        let (scale, zero_point) = quantization
            .and_then(Quantization::uniform)
            .ok_or_else(|| err!(InvalidModel, "wants one scale and zero point for its {dtype} tensor"))?;
        check_scale(scale)?;
        let fits = (range.0..=range.1).contains(&zero_point);
        ensure!(fits, InvalidModel, "the zero point {zero_point} does not fit in {dtype}");
        Ok(Self { scale, zero_point, range })
    }

    /// The stored values that `clamp` allows.
    pub fn bounds(self, clamp: Clamp) -> (i32, i32) {
        clamp.quantized(self.scale, self.zero_point, self.range)
    }

    #[inline]
    pub fn real(self, stored: i32) -> f32 {
        self.scale * (i64::from(stored) - i64::from(self.zero_point)) as f32
    }

    /// Rounds half away from zero, and saturates.
    pub fn stored(self, real: f32) -> i32 {
        (libm::roundf(real / self.scale) as i32).saturating_add(self.zero_point).clamp(self.range.0, self.range.1)
    }
}

/// A scale must be fit to divide by, and during an invoke a denormal counts as zero.
pub(crate) fn check_scale(scale: f32) -> Result<()> {
    let is_usable = (f32::MIN_POSITIVE..=f32::MAX).contains(&scale);
    ensure!(is_usable, InvalidModel, "the scale {scale} is not a positive number, or is denormal");
    Ok(())
}

/// The lowest and the highest value of an integer type that can be quantised.
pub(crate) fn stored_range(dtype: DType) -> Option<(i32, i32)> {
    Some(match dtype {
        DType::I2 => (-2, 1),
        DType::I4 => (-8, 7),
        DType::U4 => (0, 15),
        DType::I8 => (i8::MIN.into(), i8::MAX.into()),
        DType::U8 => (0, u8::MAX.into()),
        DType::I16 => (i16::MIN.into(), i16::MAX.into()),
        DType::U16 => (0, u16::MAX.into()),
        DType::I32 => (i32::MIN, i32::MAX),
        _ => return None,
    })
}
