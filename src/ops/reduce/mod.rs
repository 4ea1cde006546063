//! Folds a tensor along some of its axes.

mod int16;
mod lanes;
mod wide;

use int16::{MOST_INT16_TERMS, sum_int16};
pub(super) use lanes::{Rescale, in_lanes, sums_exactly};
use wide::{in_own_type, mean_int32, on_reals_widely, on_wide_numbers};

use super::real::{expect_encodings, input_encoding, is_real, output_encoding};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::encoding::Encoding;
pub(crate) use crate::kernels::number::ReduceFunction;
use crate::kernels::reduce::Fold;
use crate::kernels::wide::is_integer;
use crate::kernels::{Clamp, HAS_ROOM};
use crate::tensor::{DType, MAX_RANK, Shape};
use crate::trim::OTHER_MATH;

/// The inputs are the tensor and the axes, which may repeat and count from the end.
#[derive(PartialEq)]
pub(crate) struct Reduce {
    pub function: ReduceFunction,
    pub keep_dims: bool,
}

/// Whether each axis of input 0 is among those that input 1 lists.
fn reduced_axes(cx: &Operands<'_>) -> Result<[bool; MAX_RANK]> {
    let shape = &cx.input(0)?.shape;
    let mut reduced = [false; MAX_RANK];
    // A scalar has nothing to reduce, and converters still give it an axis.
    for &axis in cx.ints(1)?.iter().filter(|_| shape.rank() > 0) {
        reduced[shape.axis(axis)?] = true;
    }
    Ok(reduced)
}

impl Operator for Reduce {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let input = cx.input(0)?;
        let function = self.function;
        let dtype = cx.expect_output(0, input.dtype)?.dtype;
        let is_logical = matches!(function, ReduceFunction::Any | ReduceFunction::All);
        let takes = if is_logical { dtype == DType::Bool } else { dtype.is_float() || is_integer(dtype) };
        ensure!(takes && dtype != DType::U64, Unsupported, "{function:?} does not take {input}");
        let reduced = reduced_axes(cx)?;
        if is_real(input) {
            expect_encodings(cx)?;
        }
        let size = |(&size, &reduced)| if reduced { self.keep_dims.then_some(1) } else { Some(size) };
        Ok(Inferred::one(input.shape.iter().zip(&reduced).filter_map(size).collect::<Shape>()))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = cx.input(0)?;
        let dtype = input.dtype;
        let function = self.function;
        let reduction = Reduction::new(&input.shape, &reduced_axes(cx)?);
        let results = cx.output_shape(0).elements();
        let isa = cx.isa();
        let is_one_each = reduction.count == 1 && dtype != DType::Bool;
        if is_one_each && (!is_real(input) || input.quantization == cx.output(0)?.quantization) {
            return Ok(Prepared::view(0));
        }
        if !is_real(input) {
            OTHER_MATH.require()?;
            return match dtype {
                _ if function != ReduceFunction::Mean && reduction.elements > 0 => {
                    in_own_type(isa, function, dtype, reduction)
                }
                DType::I32 if HAS_ROOM && reduction.elements > 0 => mean_int32(isa, reduction, results),
                DType::F64 => on_wide_numbers::<f64>(isa, function, dtype, reduction, results),
                _ => on_wide_numbers::<i64>(isa, function, dtype, reduction, results),
            };
        }
        let is_sum = matches!(function, ReduceFunction::Sum | ReduceFunction::Mean);
        if is_sum && dtype == DType::I16 && results > 0 && (1..=MOST_INT16_TERMS).contains(&reduction.count) {
            OTHER_MATH.require()?;
            return sum_int16(cx, function, reduction, results);
        }
        let from = input_encoding(input)?;
        let to = output_encoding(cx.output(0)?, Clamp::NONE)?;
        let is_extreme = matches!(function, ReduceFunction::Max | ReduceFunction::Min);
        if is_extreme && dtype == DType::I16 && from == to && reduction.elements > 0 {
            OTHER_MATH.require()?;
            return in_own_type(isa, function, dtype, reduction);
        }
        let Some(fold) = fold_in_lanes(function, dtype, &reduction) else {
            return on_reals_widely(isa, function, [from, to], reduction, results);
        };
        let (scale, zero_point) = match from {
            Encoding::Affine { scale, zero_point, .. } => (scale, zero_point as f32),
            _ => (1.0, 0.0),
        };
        let count = reduction.count as f32;
        let rescale = Rescale {
            offset: if fold == Fold::Sum { zero_point * count } else { zero_point },
            factor: if function == ReduceFunction::Mean { scale / count } else { scale },
            clamp: Clamp::NONE,
            to,
        };
        in_lanes(isa, fold, dtype, &reduction.groups, rescale)
    }
}

/// What the vector kernel folds with, if it takes this reduction.
fn fold_in_lanes(function: ReduceFunction, dtype: DType, reduction: &Reduction) -> Option<Fold> {
    if reduction.elements == 0 {
        return None;
    }
    match function {
        ReduceFunction::Max => Some(Fold::Max),
        ReduceFunction::Min => Some(Fold::Min),
        ReduceFunction::Product => None,
        _ => sums_exactly(dtype, reduction.count).then_some(Fold::Sum),
    }
}

/// A reduction as steps, each of which folds the middle axis of `[outer, count, inner]`.
struct Reduction {
    /// Never empty.
    groups: Vec<[usize; 3]>,
    elements: usize,
    /// The elements in each result.
    count: usize,
}

impl Reduction {
    fn new(shape: &Shape, reduced: &[bool]) -> Self {
        let mut groups = Vec::<[usize; 3]>::new();
        let mut outer = 1;
        let mut count = 1;
        for (axis, &size) in shape.iter().enumerate() {
            if !reduced[axis] {
                outer *= size;
                continue;
            }
            let inner = shape[axis + 1..].iter().product();
            count *= size;
            match groups.last_mut() {
                Some(last) if last[0] == outer => *last = [outer, last[1] * size, inner],
                _ if size != 1 => groups.push([outer, size, inner]),
                _ => {}
            }
        }
        if groups.is_empty() {
            groups.push([1, 1, shape.elements()]);
        }
        Self { groups, elements: shape.elements(), count }
    }
}
