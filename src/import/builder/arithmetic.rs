//! Elementwise arithmetic and reductions.

use super::symbol::Symbol;
use crate::error::{Result, err};
use crate::graph::Operator;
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
pub(crate) enum SymbolOrNumber<'a> {
    Symbol(&'a Symbol),
    Number(f64),
}

impl<'a> From<&'a Symbol> for SymbolOrNumber<'a> {
    fn from(symbol: &'a Symbol) -> Self {
        Self::Symbol(symbol)
    }
}

impl From<f32> for SymbolOrNumber<'_> {
    fn from(number: f32) -> Self {
        Self::Number(number.into())
    }
}

impl From<usize> for SymbolOrNumber<'_> {
    fn from(number: usize) -> Self {
        Self::Number(number as f64)
    }
}

/// Applies an operator whose inputs broadcast, where any size but 1 binds the others.
fn broadcasting(dtype: DType, op: impl Operator, inputs: &[&Symbol]) -> Result<Symbol> {
    Symbol::apply_to_all(dtype, op, &Symbol::narrowed_together(inputs, &|_, size| size != 1))
}

macro_rules! binary_methods {
    ($($method:ident $function:ident),*) => {
        $(pub fn $method<'a>(&self, other: impl Into<SymbolOrNumber<'a>>) -> Result<Self> {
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

    fn as_symbol(&self, other: SymbolOrNumber<'_>) -> Result<Self> {
        match other {
            SymbolOrNumber::Symbol(symbol) => Ok(symbol.clone()),
            SymbolOrNumber::Number(number) => self.number(number),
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
        Ok(self.apply_as(dtype, Cast, &[])?.knowing(ints).with_mask(self.mask.clone()))
    }

    pub fn unary(&self, function: UnaryFunction) -> Result<Self> {
        if let Some(moved) = &self.channels_last {
            return moved.unary(function)?.channels_first();
        }
        let is_test = matches!(function, UnaryFunction::IsNan | UnaryFunction::IsInf | UnaryFunction::IsFinite);
        self.apply_as(if is_test { DType::Bool } else { self.dtype }, Unary(function), &[])
    }

    pub fn clamp(&self, min: f32, max: f32) -> Result<Self> {
        self.unary(UnaryFunction::Clamp(Clamp { min, max }))
    }

    fn binary_with(&self, function: BinaryFunction, other: SymbolOrNumber<'_>) -> Result<Self> {
        self.binary(function, &self.as_symbol(other)?)
    }

    pub fn binary(&self, function: BinaryFunction, other: &Self) -> Result<Self> {
        let rank = self.rank().max(other.rank());
        // Staying in the layout of the kernels lets a whole `channels_first` network run without transposing.
        if [self, other].iter().any(|side| side.channels_last.is_some() && side.rank() == rank) {
            let moved = |side: &Self| {
                if side.rank() == 0 { Ok(side.clone()) } else { side.padded_to(rank)?.channels_last() }
            };
            return broadcasting(self.dtype, Binary::new(function), &[&moved(self)?, &moved(other)?])?.channels_first();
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
        let result = broadcasting(self.dtype, Binary::new(function), &[self, other])?;
        Ok(result.knowing(known.map(|known| vec![Some(known)])))
    }

    pub fn compare<'a>(&self, comparison: Comparison, other: impl Into<SymbolOrNumber<'a>>) -> Result<Self> {
        let other = self.as_symbol(other.into())?;
        broadcasting(DType::Bool, Compare(comparison), &[self, &other])
    }

    /// This symbol where `condition` holds, and `other` elsewhere.
    pub fn where_else<'a>(&self, condition: &Self, other: impl Into<SymbolOrNumber<'a>>) -> Result<Self> {
        let other = self.as_symbol(other.into())?;
        broadcasting(self.dtype, Select { by_rows: false }, &[&condition.cast(DType::Bool)?, self, &other])
    }

    pub fn reduce(&self, function: ReduceFunction, axes: &[usize], keep_dims: bool) -> Result<Self> {
        self.apply(Reduce { function, keep_dims }, &[&self.builder().indices(axes)?])
    }

    /// A softmax, or its logarithm, over sorted `axes` together.
    pub fn softmax(&self, axes: &[usize], log: bool) -> Result<Self> {
        if axes == [self.axis(-1)?] {
            return self.apply(Softmax { beta: 1.0, log }, &[]);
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
