//! Folds a tensor along some of its axes.

use super::quantized::stored_range;
use super::real::{expect_encodings, input_encoding, is_real, output_encoding};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::encoding::Encoding;
pub(crate) use crate::kernels::number::ReduceFunction;
use crate::kernels::number::{Number, fold_in_place};
use crate::kernels::reduce::{Fold, Pass};
use crate::kernels::wide::{Wide, is_integer};
use crate::kernels::{Clamp, Isa};
use crate::tensor::{DType, MAX_RANK, Shape, cast_mut};

/// The inputs are the tensor and the axes, which may repeat and count from the end.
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
        let layout = Layout::new(&input.shape, &reduced_axes(cx)?);
        let results = cx.output_shape(0).elements();
        if !is_real(input) {
            return match dtype {
                DType::F64 => on_wide_numbers::<f64>(function, dtype, layout, results),
                _ => on_wide_numbers::<i64>(function, dtype, layout, results),
            };
        }
        let from = input_encoding(input)?;
        let to = output_encoding(cx.output(0)?, Clamp::NONE)?;
        let fold = match function {
            ReduceFunction::Max => Fold::Max,
            ReduceFunction::Min => Fold::Min,
            _ => Fold::Sum,
        };
        let has_lanes = function != ReduceFunction::Product && !matches!(dtype, DType::F16 | DType::BF16);
        if !has_lanes || layout.elements == 0 || (fold == Fold::Sum && !sums_exactly(dtype, layout.count)) {
            return on_reals_widely(cx.isa(), function, [from, to], layout, results);
        }
        let (scale, zero_point) = match from {
            Encoding::Affine { scale, zero_point, .. } => (scale, zero_point as f32),
            _ => (1.0, 0.0),
        };
        let count = layout.count as f32;
        let finish = Finish {
            offset: if fold == Fold::Sum { zero_point * count } else { zero_point },
            factor: if function == ReduceFunction::Mean { scale / count } else { scale },
            clamp: Clamp::NONE,
            to,
        };
        in_lanes(cx.isa(), fold, dtype, &layout.groups, finish)
    }
}

/// Whether float lanes can sum `count` elements of a type with no error that depends on the CPU showing.
pub(super) fn sums_exactly(dtype: DType, count: usize) -> bool {
    dtype == DType::F32 || count <= (1 << 24) >> dtype.bits()
}

/// A reduction as steps, each of which folds the middle axis of `[outer, count, inner]`.
struct Layout {
    /// Never empty.
    groups: Vec<[usize; 3]>,
    elements: usize,
    /// The elements in each result.
    count: usize,
}

impl Layout {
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

    /// Leaves the `results` at the start of `values`.
    fn fold<T: Number>(&self, function: ReduceFunction, identity: T, values: &mut [T], results: usize) {
        if self.elements == 0 {
            values[..results].fill(identity);
        } else {
            self.groups.iter().for_each(|&group| fold_in_place(function, values, group));
        }
        if function == ReduceFunction::Mean {
            values[..results].iter_mut().for_each(|sum| *sum = sum.divided(self.count));
        }
    }
}

/// A result is `clamp((folded - offset) * factor)`.
#[derive(Clone, Copy)]
pub(super) struct Finish {
    pub offset: f32,
    pub factor: f32,
    pub clamp: Clamp,
    pub to: Encoding,
}

/// The vector kernel, for an input that is not empty.
pub(super) fn in_lanes(isa: Isa, fold: Fold, dtype: DType, groups: &[[usize; 3]], finish: Finish) -> Result<Prepared> {
    let passes: Vec<Pass> = groups.iter().flat_map(|&[outer, count, inner]| Pass::plan(outer, count, inner)).collect();
    let Finish { offset, factor, clamp, to } = finish;
    // Results only shrink, so the passes take turns with two buffers.
    let buffered = &passes[..passes.len() - usize::from(to == Encoding::F32)];
    let room = |turn: usize| buffered.get(turn).map_or(0, |pass| pass.outputs().next_multiple_of(16));
    let first_room = room(0);
    let scratch = DType::F32.byte_size(room(0) + room(1))?;
    let prepared = Prepared::new(move |io| {
        let (mut next, mut previous) = io.scratch::<f32>().split_at_mut(first_room);
        let output = io.output::<u8>(0);
        let mut len = 0;
        for (index, pass) in passes.iter().enumerate() {
            let (dtype, from) =
                if index == 0 { (dtype, io.input(0)) } else { (DType::F32, bytemuck::cast_slice(&previous[..len])) };
            len = pass.outputs();
            if index + 1 < passes.len() {
                pass.run(isa, io.pool(), fold, dtype, from, &mut next[..len]);
                std::mem::swap(&mut next, &mut previous);
                continue;
            }
            to.write(isa, output, next, &mut |results| {
                pass.run(isa, io.pool(), fold, dtype, from, results);
                results.iter_mut().for_each(|result| *result = clamp.apply((*result - offset) * factor));
            });
        }
        Ok(())
    });
    Ok(prepared.with_scratch(scratch))
}

fn on_wide_numbers<T: Wide + Number>(
    function: ReduceFunction,
    dtype: DType,
    layout: Layout,
    results: usize,
) -> Result<Prepared> {
    let identity = match (function, if dtype == DType::U32 { Some((0, -1)) } else { stored_range(dtype) }) {
        (ReduceFunction::Max, Some((lowest, _))) => bytemuck::cast(i64::from(lowest)),
        (ReduceFunction::Min, Some((_, highest))) => bytemuck::cast(i64::from(highest)),
        _ => T::identity(function),
    };
    let scratch = DType::F64.byte_size(layout.elements.max(results))?;
    let prepared = Prepared::new(move |io| {
        let values = io.scratch::<T>();
        T::widen(dtype, io.input(0), &mut values[..layout.elements]);
        layout.fold(function, identity, values, results);
        T::narrow(dtype, &values[..results], io.output(0));
        Ok(())
    });
    Ok(prepared.with_scratch(scratch))
}

fn on_reals_widely(
    isa: Isa,
    function: ReduceFunction,
    [from, to]: [Encoding; 2],
    layout: Layout,
    results: usize,
) -> Result<Prepared> {
    let room = layout.elements.max(results);
    let prepared = Prepared::new(move |io| {
        let (doubles, floats) = io.scratch::<u8>().split_at_mut(8 * room);
        let doubles = cast_mut::<f64>(doubles);
        let floats = cast_mut::<f32>(floats);
        let input = from.floats(isa, io.input(0), floats);
        f64::widen(DType::F32, bytemuck::cast_slice(input), &mut doubles[..layout.elements]);
        layout.fold(function, f32::identity(function).into(), doubles, results);
        to.write(isa, io.output(0), floats, &mut |output| {
            f64::narrow(DType::F32, &doubles[..results], bytemuck::cast_slice_mut(output))
        });
        Ok(())
    });
    Ok(prepared.with_scratch(DType::F32.byte_size(room.saturating_mul(3))?))
}
