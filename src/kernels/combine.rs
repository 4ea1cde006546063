//! Folds one run of elements into another, in any real type: the arithmetic of scatters and window reductions.

use half::{bf16, f16};

use crate::tensor::{DType, cast, cast_mut};

/// What becomes of an element when another arrives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Combine {
    Replace,
    Add,
    Multiply,
    Min,
    Max,
    /// Whether both are not zero.
    All,
    Any,
}

impl Combine {
    pub fn supports(self, dtype: DType) -> bool {
        dtype.size() > 0 && (self == Self::Replace || !matches!(dtype, DType::Complex64 | DType::Complex128))
    }

    /// Integers wrap around. Only `f32` has loops of its own; the other types go through a wider one.
    pub fn apply(self, dtype: DType, to: &mut [u8], from: &[u8]) {
        fn each(to: &mut [u8], from: &[u8], function: impl Fn(f32, f32) -> f32) {
            cast_mut(to).iter_mut().zip(cast(from)).for_each(|(to, &from)| *to = function(*to, from));
        }
        match (self, dtype) {
            (Self::Replace, _) => to.copy_from_slice(from),
            (Self::Add, DType::F32) => each(to, from, |a, b| a + b),
            (Self::Max, DType::F32) => each(to, from, |a, b| if a < b { b } else { a }),
            _ => {
                for (to, from) in to.chunks_exact_mut(dtype.size()).zip(from.chunks_exact(dtype.size())) {
                    let bits = self.one(dtype, bits_of(to), bits_of(from));
                    to.iter_mut().zip(bits.to_le_bytes()).for_each(|(to, byte)| *to = byte);
                }
            }
        }
    }

    fn one(self, dtype: DType, a: u64, b: u64) -> u64 {
        if dtype.is_float() {
            let result = self.of(float(dtype, a), float(dtype, b), |a, b| a + b, |a, b| a * b);
            return match dtype {
                DType::F16 => f16::from_f32(result as f32).to_bits().into(),
                DType::BF16 => bf16::from_f32(result as f32).to_bits().into(),
                DType::F32 => (result as f32).to_bits().into(),
                _ => result.to_bits(),
            };
        }
        let spare = 64 - dtype.bits();
        let wide = |bits: u64| match dtype {
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => i128::from(((bits << spare) as i64) >> spare),
            _ => i128::from(bits),
        };
        let result = self.of(wide(a), wide(b), i128::wrapping_add, i128::wrapping_mul);
        if dtype == DType::Bool { u64::from(result != 0) } else { result as u64 }
    }

    fn of<T: PartialOrd + From<bool>>(self, a: T, b: T, add: fn(T, T) -> T, multiply: fn(T, T) -> T) -> T {
        let zero = T::from(false);
        match self {
            Self::Add => add(a, b),
            Self::Multiply => multiply(a, b),
            Self::Min if b < a => b,
            Self::Max if a < b => b,
            Self::Min | Self::Max => a,
            Self::Replace => b,
            Self::All => (a != zero && b != zero).into(),
            Self::Any => (a != zero || b != zero).into(),
        }
    }
}

fn bits_of(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

fn float(dtype: DType, bits: u64) -> f64 {
    match dtype {
        DType::F16 => f16::from_bits(bits as u16).to_f32().into(),
        DType::BF16 => bf16::from_bits(bits as u16).to_f32().into(),
        DType::F32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::Element;

    fn combined<T: Element, const N: usize>(function: Combine, mut to: [T; N], from: [T; N]) -> [T; N] {
        function.apply(T::DTYPE, bytemuck::cast_slice_mut(&mut to), bytemuck::cast_slice(&from));
        to
    }

    #[test]
    fn keeps_the_sign_and_the_width_of_each_type() {
        assert_eq!(combined(Combine::Add, [127i8, -3], [1, 1]), [-128, -2]);
        assert_eq!(combined(Combine::Min, [-1i16, 5], [1, -7]), [-1, -7]);
        assert_eq!(combined(Combine::Max, [u64::MAX, 1], [1, 1 << 63]), [u64::MAX, 1 << 63]);
        assert_eq!(combined(Combine::Multiply, [u64::MAX, 3], [u64::MAX, 5]), [1, 15]);
        assert_eq!(combined(Combine::Multiply, [f16::from_f32(1.5)], [f16::from_f32(-2.0)]), [f16::from_f32(-3.0)]);
        assert_eq!(combined(Combine::Min, [1f32, -2.0], [0.5, 3.0]), [0.5, -2.0]);
        assert_eq!(combined(Combine::All, [2i32, 2, 0], [4, 0, 0]), [1, 0, 0]);
    }
}
