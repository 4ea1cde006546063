//! Elementwise arithmetic and reductions.

use super::{Dim, ShapeText, Symbol};
use crate::error::{Result, err};
use crate::kernels::Clamp;
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::cast::Cast;
use crate::ops::compare::{Compare, Comparison};
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::ops::select::Select;
use crate::ops::softmax::Softmax;
use crate::ops::unary::{Unary, UnaryFunction};
use crate::tensor::DType;

/// The other side of an operation: a symbol, or a number that takes the first side's type.
pub(crate) enum Operand<'a> {
    Symbol(&'a Symbol),
    Number(f64),
}

impl<'a> From<&'a Symbol> for Operand<'a> {
    fn from(symbol: &'a Symbol) -> Self {
        Self::Symbol(symbol)
    }
}

impl From<f32> for Operand<'_> {
    fn from(number: f32) -> Self {
        Self::Number(number.into())
    }
}

impl From<usize> for Operand<'_> {
    fn from(number: usize) -> Self {
        Self::Number(number as f64)
    }
}

pub(super) fn broadcast(left: &[Dim], right: &[Dim]) -> Result<Vec<Dim>> {
    let size =
        |shape: &[Dim], from_end: usize| shape.len().checked_sub(from_end + 1).map_or(Some(1), |axis| shape[axis]);
    let sizes = (0..left.len().max(right.len())).rev().map(|at| match (size(left, at), size(right, at)) {
        (Some(1), size) | (size, Some(1)) | (None, size) | (size, None) => Ok(size),
        (size, other) if size == other => Ok(size),
        _ => Err(err!(ShapeMismatch, "shapes {} and {} do not broadcast", ShapeText(left), ShapeText(right))),
    });
    sizes.collect()
}

macro_rules! binary_methods {
    ($($method:ident $function:ident),*) => {
        $(pub fn $method<'a>(&self, other: impl Into<Operand<'a>>) -> Result<Self> {
            self.binary_with(BinaryFunction::$function, other.into())
        })*
    };
}

impl Symbol {
    binary_methods!(add Add, sub Sub, mul Mul, div Div, floor_div FloorDiv, max Max, min Min, and And, or Or);

    /// A scalar of this symbol's type.
    pub fn number(&self, value: f64) -> Result<Self> {
        match self.dtype {
            DType::F32 => self.builder().array(&[], &[value as f32]),
            DType::I32 => self.builder().int(value as i64),
            DType::I64 => self.builder().array(&[], &[value as i64]),
            other => self.builder().array(&[], &[value])?.cast(other),
        }
    }

    fn operand(&self, other: Operand<'_>) -> Result<Self> {
        match other {
            Operand::Symbol(symbol) => Ok(symbol.clone()),
            Operand::Number(number) => self.number(number),
        }
    }

    pub fn cast(&self, dtype: DType) -> Result<Self> {
        if self.dtype == dtype {
            return Ok(self.clone());
        }
        if self.dtype == DType::String || dtype == DType::String {
            return Err(err!(TypeMismatch, "wants {dtype}, got {self}"));
        }
        let ints = self.ints.clone().filter(|_| matches!(dtype, DType::I32 | DType::I64));
        Ok(self.apply(Cast, &[], dtype, self.shape.clone())?.knowing(ints).with_mask(self.mask.clone()))
    }

    pub fn unary(&self, function: UnaryFunction) -> Result<Self> {
        if let Some(moved) = &self.channels_last {
            return moved.unary(function)?.channels_first();
        }
        let is_test = matches!(function, UnaryFunction::IsNan | UnaryFunction::IsInf | UnaryFunction::IsFinite);
        self.apply(Unary(function), &[], if is_test { DType::Bool } else { self.dtype }, self.shape.clone())
    }

    pub fn clamp(&self, min: f32, max: f32) -> Result<Self> {
        self.unary(UnaryFunction::Clamp(Clamp { min, max }))
    }

    fn binary_with(&self, function: BinaryFunction, other: Operand<'_>) -> Result<Self> {
        self.binary(function, &self.operand(other)?)
    }

    pub fn binary(&self, function: BinaryFunction, other: &Self) -> Result<Self> {
        let shape = broadcast(&self.shape, &other.shape)?;
        // Staying in the layout of the kernels lets a whole `channels_first` network run without transposing.
        if [self, other].iter().any(|side| side.channels_last.is_some() && side.rank() == shape.len()) {
            let moved = |side: &Self| {
                if side.rank() == 0 { Ok(side.clone()) } else { side.padded_to(shape.len())?.channels_last() }
            };
            let (left, right) = (moved(self)?, moved(other)?);
            let shape = broadcast(&left.shape, &right.shape)?;
            return left.apply(Binary::new(function), &[&right], self.dtype, shape)?.channels_first();
        }
        let known = self.known().zip(other.known()).and_then(|(left, right)| match function {
            BinaryFunction::Add => left.checked_add(right),
            BinaryFunction::Sub => left.checked_sub(right),
            BinaryFunction::Mul => left.checked_mul(right),
            BinaryFunction::FloorDiv if right > 0 => Some(left.div_euclid(right)),
            BinaryFunction::Max => Some(left.max(right)),
            BinaryFunction::Min => Some(left.min(right)),
            _ => None,
        });
        Ok(self
            .apply(Binary::new(function), &[other], self.dtype, shape)?
            .knowing(known.map(|known| vec![Some(known)])))
    }

    pub fn compare<'a>(&self, comparison: Comparison, other: impl Into<Operand<'a>>) -> Result<Self> {
        let other = self.operand(other.into())?;
        self.apply(Compare(comparison), &[&other], DType::Bool, broadcast(&self.shape, &other.shape)?)
    }

    /// This symbol where `condition` holds, and `other` elsewhere.
    pub fn where_else<'a>(&self, condition: &Self, other: impl Into<Operand<'a>>) -> Result<Self> {
        let other = self.operand(other.into())?;
        let shape = broadcast(&condition.shape, &broadcast(&self.shape, &other.shape)?)?;
        condition.cast(DType::Bool)?.apply(Select { by_rows: false }, &[self, &other], self.dtype, shape)
    }

    pub fn reduce(&self, function: ReduceFunction, axes: &[usize], keep_dims: bool) -> Result<Self> {
        let size = |(axis, &size)| if axes.contains(&axis) { keep_dims.then_some(Some(1)) } else { Some(size) };
        let shape = self.shape.iter().enumerate().filter_map(size).collect();
        self.apply(Reduce { function, keep_dims }, &[&self.builder().indices(axes)?], self.dtype, shape)
    }

    /// A softmax, or its logarithm, over sorted `axes` together.
    pub fn softmax(&self, axes: &[usize], log: bool) -> Result<Self> {
        if axes == [self.axis(-1)?] {
            return self.apply(Softmax { beta: 1.0, log }, &[], self.dtype, self.shape.clone());
        }
        let shifted = self.sub(&self.reduce(ReduceFunction::Max, axes, true)?)?;
        let powers = shifted.unary(UnaryFunction::Exp)?;
        let sums = powers.reduce(ReduceFunction::Sum, axes, true)?;
        if log { shifted.sub(&sums.unary(UnaryFunction::Log)?) } else { powers.div(&sums) }
    }

    /// Scales to unit length along `axes`; `least` is the floor of the squared length.
    pub fn unit_length(&self, axes: &[usize], least: f32) -> Result<Self> {
        let squares = self.unary(UnaryFunction::Square)?.reduce(ReduceFunction::Sum, axes, true)?;
        self.mul(&squares.max(least)?.unary(UnaryFunction::Rsqrt)?)
    }
}
