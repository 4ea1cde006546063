//! Functions of one number: their definitions, and their vector kernels.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use bytemuck::{cast_slice, cast_slice_mut};
use half::f16;

use super::interleave::{Interleaved, WAYS, map_interleaved};
use super::lanes::{Float, inlined, map, own_frame};
use super::simd::{MAX_LANES, Simd, dispatch};
use super::wide::convert;
use super::{Clamp, Isa, vector_math};
use crate::tensor::DType;

const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum UnaryFunction {
    Clamp(Clamp),
    /// With this slope below zero.
    LeakyRelu(f32),
    /// With this factor below zero.
    Elu(f32),
    Selu,
    Gelu,
    GeluTanh,
    HardSwish,
    /// `slope * x + 0.5`, kept between zero and one.
    HardSigmoid(f32),
    Sigmoid,
    Swish,
    Mish,
    Softplus,
    Softsign,
    Tanh,
    Exp,
    Expm1,
    Log,
    Log1p,
    Sqrt,
    Rsqrt,
    Reciprocal,
    Square,
    Cube,
    /// Of a complex number, its magnitude.
    Abs,
    Neg,
    Sign,
    Floor,
    Ceil,
    /// Ties go to even.
    Round,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    Erfc,
    /// Rounds to an even grid over about `min..=max`, shifted so that zero lies on it.
    FakeQuant {
        min: f32,
        max: f32,
        bits: u32,
        narrow_range: bool,
    },
    /// Logical for bool, bitwise for integers.
    Not,
    IsNan,
    IsInf,
    IsFinite,
    Real,
    Imag,
}

impl UnaryFunction {
    /// The function that raises to this power, if there is one.
    pub fn power(exponent: f32) -> Option<Self> {
        Some(match exponent {
            -1.0 => Self::Reciprocal,
            -0.5 => Self::Rsqrt,
            0.5 => Self::Sqrt,
            1.0 => Self::Clamp(Clamp::NONE),
            2.0 => Self::Square,
            3.0 => Self::Cube,
            _ => return None,
        })
    }

    /// The definition. It gives the same bits on every CPU, and truth as one or zero.
    pub fn evaluate(self, x: f64) -> f64 {
        let sigmoid = |x: f64| 1.0 / (1.0 + libm::exp(-x));
        let softplus = |x: f64| if x > 0.0 { x + libm::log1p(libm::exp(-x)) } else { libm::log1p(libm::exp(x)) };
        match self {
            Self::Clamp(Clamp { min, .. }) if x < min.into() => min.into(),
            Self::Clamp(Clamp { max, .. }) if x > max.into() => max.into(),
            Self::LeakyRelu(slope) if x < 0.0 => x * f64::from(slope),
            Self::Elu(factor) if x < 0.0 => f64::from(factor) * libm::expm1(x),
            Self::Clamp(_) | Self::LeakyRelu(_) | Self::Elu(_) | Self::Real => x,
            Self::Selu => SELU_SCALE * if x < 0.0 { SELU_ALPHA * libm::expm1(x) } else { x },
            Self::Gelu => 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2),
            Self::GeluTanh => x * sigmoid(2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044_715 * x * x * x)),
            Self::HardSwish => x * (x / 6.0 + 0.5).clamp(0.0, 1.0),
            Self::HardSigmoid(slope) => (x * f64::from(slope) + 0.5).clamp(0.0, 1.0),
            Self::Sigmoid => sigmoid(x),
            Self::Swish => x * sigmoid(x),
            Self::Mish => x * libm::tanh(softplus(x)),
            Self::Softplus => softplus(x),
            Self::Softsign => x / (1.0 + x.abs()),
            Self::Tanh => libm::tanh(x),
            Self::Exp => libm::exp(x),
            Self::Expm1 => libm::expm1(x),
            Self::Log => libm::log(x),
            Self::Log1p => libm::log1p(x),
            Self::Sqrt => x.sqrt(),
            Self::Rsqrt => 1.0 / x.sqrt(),
            Self::Reciprocal => 1.0 / x,
            Self::Square => x * x,
            Self::Cube => x * x * x,
            Self::Abs => x.abs(),
            Self::Neg => -x,
            Self::Sign => f64::from(i8::from(x > 0.0) - i8::from(x < 0.0)),
            Self::Floor => x.floor(),
            Self::Ceil => x.ceil(),
            Self::Round => x.round_ties_even(),
            Self::Sin => libm::sin(x),
            Self::Cos => libm::cos(x),
            Self::Tan => libm::sin(x) / libm::cos(x),
            Self::Asin => libm::asin(x),
            Self::Acos => libm::acos(x),
            Self::Atan => libm::atan(x),
            Self::Sinh => libm::sinh(x),
            Self::Cosh => libm::cosh(x),
            Self::Asinh => libm::asinh(x),
            Self::Acosh if x < 1.0 => f64::NAN,
            Self::Acosh => libm::acosh(x),
            Self::Atanh => libm::atanh(x),
            Self::Erf => libm::erf(x),
            Self::Erfc => libm::erfc(x),
            Self::FakeQuant { min, max, bits, narrow_range } => {
                let (range, step) = grid(min, max, bits, narrow_range);
                (((range.apply(x as f32) - range.min) * (1.0 / step) + 0.5).floor() * step + range.min).into()
            }
            Self::Not => u8::from(x == 0.0).into(),
            Self::IsNan => u8::from(x.is_nan()).into(),
            Self::IsInf => u8::from(x.is_infinite()).into(),
            Self::IsFinite => u8::from(x.is_finite()).into(),
            Self::Imag => 0.0,
        }
    }

    /// Whether [`Self::apply`] gives the same bits on every CPU, and is quick.
    pub fn is_reproducible(self) -> bool {
        use UnaryFunction::*;
        matches!(self, Clamp(_) | LeakyRelu(_) | Square | Abs | Neg | Floor | Ceil | Round | Sqrt)
    }

    /// The work for one element, in additions.
    pub fn cost(self) -> usize {
        use UnaryFunction::*;
        match self {
            Clamp(_) | LeakyRelu(_) | HardSwish | HardSigmoid(_) | Square | Abs | Neg | Floor | Ceil | Round => 1,
            _ => 3,
        }
    }

    pub fn apply(self, isa: Isa, from: &[f32], to: &mut [f32]) {
        if !dispatch!(isa, |s| self.vectorized(s, from, to)) {
            to.iter_mut().zip(from).for_each(|(to, &from)| *to = self.evaluate(from.into()) as f32);
        }
    }

    /// Whether [`Self::apply_to_halves`] has this function.
    pub fn takes_halves(self, isa: Isa) -> bool {
        self.apply_to_halves(isa, &[], &mut [])
    }

    /// Gives the rounded results of [`Self::apply`], if there is a kernel for that, and returns whether there is.
    pub fn apply_to_halves(self, isa: Isa, from: &[f16], to: &mut [f16]) -> bool {
        f16::has_kernels(isa.lanes()) && dispatch!(isa, |s| self.vectorized(s, from, to))
    }

    /// Returns whether there is a vector kernel for this function and this type.
    #[inline(always)]
    fn vectorized<S: Simd, T: Float>(self, s: S, from: &[T], to: &mut [T]) -> bool {
        if !T::has_kernels(S::LANES) {
            return false;
        }
        macro_rules! each {
            (|$x:ident| $result:expr) => {
                own_frame(s, inlined!(|| map(s, from, to, inlined!(|$x| $result))))
            };
        }
        macro_rules! interleaved {
            ($function:ident $(, $parameter:expr)*) => {
                interleaved!($function $(, $parameter)*; from => to)
            };
            ($function:ident $(, $parameter:expr)*; $from:expr => $to:expr) => {
                own_frame(
                    s,
                    inlined!(|| map_interleaved(
                        s,
                        $from,
                        $to,
                        inlined!(|x| vector_math::$function(Interleaved(s), x $(, $parameter)*)),
                        inlined!(|x, _| vector_math::$function(s, x $(, $parameter)*)),
                    )),
                )
            };
        }
        let zero = s.splat(0.0);
        let one = s.splat(1.0);
        match self {
            Self::Clamp(Clamp { min, max }) => each!(|x| s.clamp(x, s.splat(min), s.splat(max))),
            Self::LeakyRelu(slope) => each!(|x| s.select(s.lt(x, zero), s.mul(x, s.splat(slope)), x)),
            Self::Elu(_) | Self::Selu => {
                let (below, above) = match self {
                    Self::Elu(factor) => (factor, 1.0),
                    _ => ((SELU_SCALE * SELU_ALPHA) as f32, SELU_SCALE as f32),
                };
                interleaved!(elu, below, above)
            }
            Self::Gelu => interleaved!(gelu),
            Self::GeluTanh => interleaved!(gelu_tanh),
            Self::HardSwish => each!(|x| vector_math::hard_swish(s, x)),
            Self::HardSigmoid(slope) => each!(|x| vector_math::hard_sigmoid(s, x, slope)),
            Self::Sigmoid => interleaved!(sigmoid),
            Self::Swish => interleaved!(swish),
            // With n = eˣ(eˣ + 2), tanh(ln(1 + eˣ)) is n / (n + 2).
            Self::Mish => each!(|x| {
                let power = vector_math::exp_bounded(s, s.min(s.splat(20.0), x));
                let two = s.splat(2.0);
                let n = s.mul(power, s.add(power, two));
                s.mul(x, s.div(n, s.add(n, two)))
            }),
            Self::Softplus => each!(|x| {
                let small = vector_math::exp_bounded(s, s.neg(s.abs(x)));
                let sum = s.add(one, small);
                let rounded_away = s.div(s.sub(small, s.sub(sum, one)), sum);
                s.add(s.max(zero, x), s.add(vector_math::log(s, sum), rounded_away))
            }),
            Self::Softsign => each!(|x| s.div(x, s.add(one, s.abs(x)))),
            Self::Tanh => interleaved!(tanh),
            Self::Exp => interleaved!(exp),
            Self::Log if T::DTYPE == DType::F32 => {
                let from: &[f32] = cast_slice(from);
                let to: &mut [f32] = cast_slice_mut(to);
                // The quick form takes whole strips until it meets an input that needs more. Both give the same bits.
                const STRIP: usize = 4 * WAYS * MAX_LANES;
                let mut done = 0;
                while done + STRIP <= to.len() && log_of_normals(s, &from[done..][..STRIP], &mut to[done..][..STRIP]) {
                    done += STRIP;
                }
                interleaved!(log; &from[done..] => &mut to[done..])
            }
            Self::Sqrt => each!(|x| s.sqrt(x)),
            Self::Rsqrt => each!(|x| s.inverse_sqrt(x)),
            Self::Reciprocal => each!(|x| s.div(one, x)),
            Self::Square => each!(|x| s.mul(x, x)),
            Self::Cube => each!(|x| s.mul(s.mul(x, x), x)),
            Self::Abs => each!(|x| s.abs(x)),
            Self::Neg => each!(|x| s.neg(x)),
            Self::Sign => each!(|x| s.select(s.lt(zero, x), one, s.select(s.lt(x, zero), s.neg(one), zero))),
            Self::Floor => each!(|x| s.floor(x)),
            Self::Ceil => each!(|x| s.neg(s.floor(s.neg(x)))),
            Self::Round => each!(|x| s.round(x)),
            // The choice is made for each element, so that it does not depend on how the work is cut.
            Self::Sin | Self::Cos if T::DTYPE == DType::F32 => {
                let from: &[f32] = cast_slice(from);
                let to: &mut [f32] = cast_slice_mut(to);
                if self == Self::Sin {
                    interleaved!(sin; from => to)
                } else {
                    interleaved!(cos; from => to)
                }
                let is_large = |angle: &f32| angle.abs() > vector_math::LARGEST_ANGLE;
                // Without their signs, floats sort as their bits do.
                let largest = from.iter().fold(0, |largest, angle| angle.abs().to_bits().max(largest));
                if largest > vector_math::LARGEST_ANGLE.to_bits() {
                    let large = to.iter_mut().zip(from).filter(|(_, angle)| is_large(angle));
                    large.for_each(|(to, &angle)| *to = self.evaluate(angle.into()) as f32);
                }
            }
            Self::FakeQuant { min, max, bits, narrow_range } => {
                let (range, step) = grid(min, max, bits, narrow_range);
                let min = s.splat(range.min);
                let max = s.splat(range.max);
                let per_step = s.splat(1.0 / step);
                each!(|x| {
                    let steps = s.add(s.mul(s.sub(s.clamp(x, min, max), min), per_step), s.splat(0.5));
                    s.add(s.mul(s.floor(steps), s.splat(step)), min)
                })
            }
            _ => return false,
        }
        true
    }

    /// On bytes that hold `f64`.
    pub fn apply_to_doubles(self, isa: Isa, from: &[u8], to: &mut [u8]) {
        macro_rules! each {
            (|$x:ident| $result:expr) => {
                dispatch!(isa, |_s| convert(from, to, |$x: f64| $result))
            };
        }
        match self {
            Self::Abs => each!(|x| x.abs()),
            Self::Neg => each!(|x| -x),
            Self::Sign => each!(|x| if x.abs() > 0.0 { 1.0f64.copysign(x) } else { 0.0 }),
            _ => convert(from, to, |x| self.evaluate(x)),
        }
    }
}

/// Returns whether the logarithms are right, as they are if every input is positive, finite and normal.
#[inline(always)]
fn log_of_normals<S: Simd>(s: S, from: &[f32], to: &mut [f32]) -> bool {
    // Adding this takes the bits of those floats, and no others, to the lowest integers.
    const SHIFT: i32 = i32::MIN.wrapping_sub(f32::MIN_POSITIVE.to_bits() as i32);
    const HIGHEST: i32 = (f32::MAX.to_bits() as i32).wrapping_add(SHIFT);
    let mut highest = s.splat_int(i32::MIN);
    let mut groups = to.chunks_exact_mut(WAYS * S::LANES);
    for (from, to) in from.chunks_exact(WAYS * S::LANES).zip(&mut groups) {
        let read = inlined!(|way: usize| s.load(&from[way * S::LANES..][..S::LANES]));
        let values = [read(0), read(1), read(2), read(3)];
        let results = vector_math::log_of_normal(Interleaved(s), values, None);
        for way in 0..WAYS {
            highest = s.max_int(highest, s.add_int(s.to_bits(values[way]), s.splat_int(SHIFT)));
            s.store(&mut to[way * S::LANES..][..S::LANES], results[way]);
        }
    }
    let mut lanes = [i32::MIN; MAX_LANES];
    s.store_int(&mut lanes, highest);
    lanes.into_iter().fold(i32::MIN, i32::max) <= HIGHEST
}

/// The ends and the step of a [`UnaryFunction::FakeQuant`] grid.
fn grid(min: f32, max: f32, bits: u32, narrow_range: bool) -> (Clamp, f32) {
    let first = f32::from(u8::from(narrow_range));
    let last = ((1u32 << bits.min(24)) - 1) as f32;
    let step = (max - min) / (last - first);
    let zero = libm::roundf(Clamp { min: first, max: last }.apply(first - min / step));
    (Clamp { min: (first - zero) * step, max: (last - zero) * step }, step)
}
