//! Elementwise arithmetic, reductions and products.

use std::ops::{Add, Div, Mul, Sub};

use super::Term;
use crate::kernels::Clamp;
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::cast::Cast;
use crate::ops::compare::{Compare, Comparison};
use crate::ops::fully_connected::{FullyConnected, WeightOrder};
use crate::ops::matmul::MatMul;
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::ops::select::Select;
use crate::ops::unary::{Unary, UnaryFunction};
use crate::tensor::DType;

/// The other side is a term, or a number that takes the first side's type.
macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl $name for Term<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.binary(BinaryFunction::$name, other)
            }
        }

        impl $name<f64> for Term<'_> {
            type Output = Self;

            fn $method(self, other: f64) -> Self {
                self.binary(BinaryFunction::$name, self.number(other))
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Term<'_> {
    /// A scalar of this term's type.
    pub fn number(self, value: f64) -> Self {
        self.sheet.number(value, self.dtype())
    }

    pub fn cast(self, dtype: DType) -> Self {
        if self.dtype() == dtype { self } else { self.apply_as(dtype, Cast, &[]) }
    }

    pub fn unary(self, function: UnaryFunction) -> Self {
        let is_test = matches!(function, UnaryFunction::IsNan | UnaryFunction::IsInf | UnaryFunction::IsFinite);
        self.apply_as(if is_test { DType::Bool } else { self.dtype() }, Unary(function), &[])
    }

    pub fn clamp(self, min: f32, max: f32) -> Self {
        self.unary(UnaryFunction::Clamp(Clamp { min, max }))
    }

    pub fn binary(self, function: BinaryFunction, other: Self) -> Self {
        self.apply(Binary::new(function), &[other])
    }

    pub fn max(self, other: Self) -> Self {
        self.binary(BinaryFunction::Max, other)
    }

    pub fn min(self, other: Self) -> Self {
        self.binary(BinaryFunction::Min, other)
    }

    /// The sum with a term that may be absent.
    pub fn plus(self, other: Option<Self>) -> Self {
        other.map_or(self, |other| self + other)
    }

    /// The product with a number, which adds no node if that is one.
    pub fn scaled(self, factor: f64) -> Self {
        if factor == 1.0 { self } else { self * factor }
    }

    pub fn compare(self, comparison: Comparison, other: Self) -> Self {
        self.apply_as(DType::Bool, Compare(comparison), &[other])
    }

    /// [`Self::compare`], with a number.
    pub fn is(self, comparison: Comparison, number: f64) -> Self {
        self.compare(comparison, self.number(number))
    }

    /// `then` where this condition holds, and `otherwise` elsewhere.
    pub fn select(self, then: Self, otherwise: Self) -> Self {
        self.apply_as(then.dtype(), Select { by_rows: false }, &[then, otherwise])
    }

    /// Reduces each of the `axes` to a size of one.
    pub fn reduce(self, function: ReduceFunction, axes: Self) -> Self {
        self.apply(Reduce { function, keep_dims: true }, &[axes]).of_rank(self.rank())
    }

    /// Reduces along the `axes`, which go.
    pub fn reduce_away(self, function: ReduceFunction, axes: Self) -> Self {
        self.apply(Reduce { function, keep_dims: false }, &[axes])
    }

    /// Multiplies the last axis by a matrix, and adds a vector.
    pub fn dense(self, matrix: Self, order: WeightOrder, bias: Option<Self>) -> Self {
        let layer = FullyConnected { weights: order, ..FullyConnected::new(Clamp::NONE) };
        self.apply(layer, &Vec::from_iter([matrix].into_iter().chain(bias))).of_rank(self.rank())
    }

    /// Multiplies batches of matrices.
    pub fn matmul(self, other: Self) -> Self {
        self.apply(MatMul::new(false, false), &[other])
    }
}
