//! Sums, products and extremes, one element at a time, for the kernels that take several number types.

use super::combine::Combine;
use crate::tensor::{DType, Element};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReduceFunction {
    Sum,
    /// Of integers, rounded towards zero.
    Mean,
    Max,
    Min,
    Product,
    Any,
    All,
}

impl ReduceFunction {
    /// The step that takes in one more element. A mean is a sum until it is divided.
    pub fn step(self) -> Combine {
        match self {
            Self::Sum | Self::Mean => Combine::Add,
            Self::Max => Combine::Max,
            Self::Min => Combine::Min,
            Self::Product => Combine::Multiply,
            Self::Any => Combine::Any,
            Self::All => Combine::All,
        }
    }
}

/// Integers wrap.
pub(crate) trait Number: Element {
    /// The result for no elements. For an extreme that is the opposite finite extreme, as in LiteRT.
    fn identity(function: ReduceFunction) -> Self;

    /// A mean is a sum until [`Self::divided`], and truth is one or zero.
    fn combine(self, other: Self, function: ReduceFunction) -> Self;

    fn divided(self, count: usize) -> Self;
}

macro_rules! numbers {
    ($($type:ty: $add:expr, $multiply:expr, $divide:expr;)*) => {
        $(impl Number for $type {
            fn identity(function: ReduceFunction) -> Self {
                match function {
                    ReduceFunction::Sum | ReduceFunction::Mean | ReduceFunction::Any => 0 as $type,
                    ReduceFunction::Product | ReduceFunction::All => 1 as $type,
                    ReduceFunction::Max => <$type>::MIN,
                    ReduceFunction::Min => <$type>::MAX,
                }
            }

            #[inline(always)]
            fn combine(self, other: Self, function: ReduceFunction) -> Self {
                match function {
                    ReduceFunction::Sum | ReduceFunction::Mean => $add(self, other),
                    ReduceFunction::Product => $multiply(self, other),
                    ReduceFunction::Max | ReduceFunction::Any => if other > self { other } else { self },
                    ReduceFunction::Min | ReduceFunction::All => if other < self { other } else { self },
                }
            }

            fn divided(self, count: usize) -> Self {
                $divide(self, count as $type)
            }
        })*
    };
}

numbers! {
    f32: std::ops::Add::add, std::ops::Mul::mul, std::ops::Div::div;
    f64: std::ops::Add::add, std::ops::Mul::mul, std::ops::Div::div;
    i32: i32::wrapping_add, i32::wrapping_mul, |sum: i32, count| sum.checked_div(count).unwrap_or(0);
    i64: i64::wrapping_add, i64::wrapping_mul, |sum: i64, count| sum.checked_div(count).unwrap_or(0);
}

/// `with_number!(dtype, |T| expression)` names the [`Number`] type of one of [`NUMBERS`].
macro_rules! with_number {
    ($dtype:expr, |$type:ident| $body:expr) => {
        match $dtype {
            $crate::tensor::DType::F32 => {
                type $type = f32;
                $body
            }
            $crate::tensor::DType::F64 => {
                type $type = f64;
                $body
            }
            $crate::tensor::DType::I32 => {
                type $type = i32;
                $body
            }
            _ => {
                type $type = i64;
                $body
            }
        }
    };
}

pub(crate) use with_number;

/// The element types that are a [`Number`].
pub(crate) const NUMBERS: &[DType] = &[DType::F32, DType::F64, DType::I32, DType::I64];
