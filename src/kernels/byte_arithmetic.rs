//! Sums, products and extremes of quantised 8-bit tensors. Each gives the same bits on every CPU.

use super::Isa;
use super::binary::BinaryFunction;
use super::encoding::Encoding;
use super::lanes::{ByteRange, inlined};
use super::simd::{Lane, Simd, dispatch};
use crate::tensor::{DType, cast};

#[derive(Clone, Copy, Debug)]
enum Formula {
    /// `(a * factors[0] + b * factors[1] + bias) >> shift`.
    Sum {
        factors: [i32; 2],
        bias: i32,
        shift: u32,
    },
    /// `round((a - zeros[0]) * (b - zeros[1]) * factor) + zeros[2]`.
    Product {
        zeros: [i32; 3],
        factor: f32,
    },
    Max,
    Min,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ByteArithmetic {
    formula: Formula,
    unsigned: bool,
    range: ByteRange,
}

impl ByteArithmetic {
    /// A kernel for two operands and a result of one 8-bit type, if their scales keep it within 32 bits.
    pub fn new(function: BinaryFunction, encodings: [Encoding; 3]) -> Option<Self> {
        let parts = |encoding| match encoding {
            Encoding::Affine { dtype, scale, zero_point, bounds } => {
                Some((dtype, f64::from(scale), zero_point, bounds))
            }
            _ => None,
        };
        let (a_type, a_scale, a_zero, _) = parts(encodings[0])?;
        let (b_type, b_scale, b_zero, _) = parts(encodings[1])?;
        let (dtype, scale, zero, bounds) = parts(encodings[2])?;
        if dtype.size() != 1 || a_type != dtype || b_type != dtype {
            return None;
        }
        let range = ByteRange::new(dtype == DType::U8, bounds);
        let alike = encodings[0] == encodings[2] && encodings[1] == encodings[2];
        let formula = match function {
            BinaryFunction::Add | BinaryFunction::Sub => {
                let largest = a_scale.max(b_scale) / scale;
                if !(1.0 / 256.0..256.0).contains(&largest) {
                    return None;
                }
                // Factors of 21 bits and a shift of 22 leave room for two products and the zero point.
                let shift = (20 - libm::ilogb(largest)).min(22) as u32;
                let factor = |own: f64| libm::round(own / scale * f64::from(1 << shift)) as i32;
                let sign = if function == BinaryFunction::Sub { -1 } else { 1 };
                let factors = [factor(a_scale), sign * factor(b_scale)];
                let bias =
                    (1 << (shift - 1)) + (range.signed(zero) << shift) - factors[0] * a_zero - factors[1] * b_zero;
                Formula::Sum { factors, bias, shift }
            }
            BinaryFunction::Mul if a_scale * b_scale / scale <= 64.0 => {
                let factor = (a_scale * b_scale / scale) as f32;
                Formula::Product { zeros: [a_zero, b_zero, range.signed(zero)], factor }
            }
            BinaryFunction::Max if alike => Formula::Max,
            BinaryFunction::Min if alike => Formula::Min,
            _ => return None,
        };
        Some(Self { formula, unsigned: dtype == DType::U8, range })
    }

    pub fn apply(&self, isa: Isa, a: &[u8], b: &[u8], to: &mut [u8]) {
        if self.unsigned {
            dispatch!(isa, |s| self.run::<_, u8>(s, a, b, to))
        } else {
            dispatch!(isa, |s| self.run::<_, i8>(s, cast(a), cast(b), to))
        }
    }

    #[inline(always)]
    fn run<S: Simd, T: Lane + Ord>(self, s: S, a: &[T], b: &[T], to: &mut [u8]) {
        let a = &a[..to.len()];
        let b = &b[..to.len()];
        // SAFETY: `fill` asks only for elements of `to`, and the operands were cut to as many.
        let read = inlined!(|at, count| unsafe {
            (T::read(s, a.as_ptr().add(at), count), T::read(s, b.as_ptr().add(at), count))
        });
        match self.formula {
            Formula::Sum { factors, bias, shift } => {
                let a_factor = s.splat_int(factors[0]);
                let b_factor = s.splat_int(factors[1]);
                let bias = s.splat_int(bias);
                let sum = inlined!(|at, count| {
                    let (a, b) = read(at, count);
                    s.shift_right(s.add_int(s.add_int(bias, s.mul_int(a, a_factor)), s.mul_int(b, b_factor)), shift)
                });
                self.range.fill(s, to, sum)
            }
            Formula::Product { zeros: [a_zero, b_zero, zero], factor } => {
                let product = inlined!(|at, count| {
                    let (a, b) = read(at, count);
                    let steps = s.mul_int(s.sub_int(a, s.splat_int(a_zero)), s.sub_int(b, s.splat_int(b_zero)));
                    s.add_int(s.to_int(s.mul(s.to_float(steps), s.splat(factor))), s.splat_int(zero))
                });
                self.range.fill(s, to, product)
            }
            Formula::Max => {
                for ((to, &a), &b) in to.iter_mut().zip(a).zip(b) {
                    *to = bytemuck::cast(a.max(b));
                }
            }
            Formula::Min => {
                for ((to, &a), &b) in to.iter_mut().zip(a).zip(b) {
                    *to = bytemuck::cast(a.min(b));
                }
            }
        }
    }
}
