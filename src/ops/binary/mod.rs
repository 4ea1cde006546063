//! Applies a function to the elements of two tensors, which are broadcast together.

mod add_n;

pub(crate) use add_n::AddN;

use bytemuck::{cast_slice, cast_slice_mut};
use half::f16;

use super::elementwise::{Elementwise, GRAIN, broadcast_shape, buffers};
use super::real::{input_encoding, is_real, output_encoding};
use super::rescale;
use super::unary::{self, UnaryFunction};
use crate::error::{Result, bail, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
pub(crate) use crate::kernels::binary::BinaryFunction;
use crate::kernels::{Clamp, HAS_ROOM};

use crate::kernels::binary::multiply_complex;
use crate::kernels::byte_arithmetic::ByteArithmetic;
use crate::kernels::encoding::Encoding;
#[cfg(target_arch = "aarch64")]
use crate::kernels::halves::Halves;
use crate::kernels::integer::{clamp_integers, pick_extremes, raise};
use crate::kernels::lanes::Float;
use crate::kernels::rows::{RowLayout, Rows};
use crate::kernels::simd::dispatch;
use crate::kernels::wide::{Wide, convert_pairs, is_integer};
use crate::tensor::{DType, TensorType, cast, cast_mut};
use crate::trim::{self, FLOAT_MATH, OTHER_MATH};

// The work for one element, in additions.
const DOUBLE_COST: usize = 2;
const COMPLEX_COST: usize = 8;
const WIDENED_COST: usize = 4;

/// A kernel that converts has a buffer for each operand and one for the result.
const BUFFERS: usize = 3;

#[derive(PartialEq)]
pub(crate) struct Binary {
    pub function: BinaryFunction,
    pub clamp: Clamp,
}

/// The kind of number that a function is computed on.
enum Domain {
    /// Anything that has an [`Encoding`].
    Reals,
    Doubles,
    Complex {
        part: DType,
    },
    Truths,
    Integers,
}

impl Binary {
    pub fn new(function: BinaryFunction) -> Self {
        Self { function, clamp: Clamp::NONE }
    }

    /// Whether the function is computed on the real numbers that this input stands for.
    pub fn takes_as_reals(&self, input: &TensorType) -> bool {
        matches!(self.domain(input), Ok(Domain::Reals))
    }

    fn domain(&self, input: &TensorType) -> Result<Domain> {
        use BinaryFunction::*;
        let function = self.function;
        // These see stored integers, whatever they stand for.
        let is_raw = !function.takes_floats() || (matches!(function, FloorDiv | FloorMod) && !input.dtype.is_float());
        Ok(match (input.dtype, function) {
            _ if is_real(input) && !is_raw => Domain::Reals,
            (DType::F64, _) if !is_raw => Domain::Doubles,
            (DType::Complex64, Add | Sub | Mul | Div) => Domain::Complex { part: DType::F32 },
            (DType::Complex128, Add | Sub | Mul | Div) => Domain::Complex { part: DType::F64 },
            (DType::Bool, And | Or | Xor) => Domain::Truths,
            // The others would read the top bit as a sign.
            (DType::U64, Add | Sub | Mul | Min | Max | And | Or | Xor | ShiftLeft) => Domain::Integers,
            (dtype, _) if is_integer(dtype) && dtype != DType::U64 && function != Atan2 => Domain::Integers,
            _ => bail!(Unsupported, "{function:?} does not take {input}"),
        })
    }

    /// The encodings of the two inputs and of the output, for [`Domain::Reals`].
    fn encodings(&self, cx: &Operands<'_>) -> Result<[Encoding; 3]> {
        Ok([input_encoding(cx.input(0)?)?, input_encoding(cx.input(1)?)?, output_encoding(cx.output(0)?, self.clamp)?])
    }

    fn on_reals(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let Self { function, clamp } = *self;
        let isa = cx.isa();
        let [a, b, to] = self.encodings(cx)?;
        if to == Encoding::F32 {
            return self.on_floats(cx);
        }
        if to == Encoding::F16 && function.is_vectorized() && f16::has_kernels(isa.lanes()) {
            return self.in_vectors::<f16>(cx);
        }
        let pass = Elementwise::new(cx, 2)?.costing(function.cost());
        #[cfg(target_arch = "aarch64")]
        if crate::kernels::HAS_HALVES
            && to == Encoding::F16
            && let Some(halves) = Halves::new(isa).filter(|_| Halves::has(function))
        {
            return Ok(pass
                .run(move |from, to, _| halves.combine(function, clamp, cast(from[0]), cast(from[1]), cast_mut(to))));
        }
        if let Some(kernel) = ByteArithmetic::new(function, [a, b, to]) {
            return Ok(pass.run(move |from, to, _| kernel.apply(isa, from[0], from[1], to)));
        }
        let are_alike_integers = a == to && b == to && matches!(to, Encoding::Affine { dtype: DType::I16, .. });
        if are_alike_integers && matches!(function, BinaryFunction::Max | BinaryFunction::Min) {
            let is_greatest = function == BinaryFunction::Max;
            return Ok(pass.run(move |from, to, _| pick_extremes(isa, DType::I16, is_greatest, from[0], from[1], to)));
        }
        if let Some(prepared) = rescale::binary(cx, function, clamp) {
            return prepared;
        }
        Ok(pass.with_work(BUFFERS * size_of::<f32>()).run(move |from, result, work| {
            let [left, right, computed] = buffers(work);
            let left = a.floats(isa, from[0], left);
            let right = b.floats(isa, from[1], right);
            to.write(isa, result, computed, &mut |result| function.apply(isa, clamp, left, right, result));
        }))
    }

    fn on_floats(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        FLOAT_MATH.require()?;
        if let Some(function) = self.as_unary(cx) {
            return unary::on_reals(cx, function);
        }
        let Self { function, clamp } = *self;
        if function.is_vectorized() {
            return self.in_vectors::<f32>(cx);
        }
        let isa = cx.isa();
        let pass = Elementwise::new(cx, 2)?.costing(function.cost());
        Ok(pass.run(move |from, to, _| function.apply(isa, clamp, cast(from[0]), cast(from[1]), cast_mut(to))))
    }

    /// For a function that is vectorised, and a type that has kernels.
    fn in_vectors<T: Float>(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let Self { function, clamp } = *self;
        let isa = cx.isa();
        let shapes = [&cx.input(0)?.shape, &cx.input(1)?.shape];
        // Part of a vector of halves is slow to load and to store.
        let is_quick = |rows: &RowLayout| T::DTYPE == DType::F32 || rows.has_few_partial_vectors();
        let Some(rows) = RowLayout::new(shapes, cx.output_shape(0)).filter(is_quick) else {
            return Ok(Elementwise::new(cx, 2)?.run(move |from, to, _| {
                let to = cast_mut::<T>(to);
                function.apply_to_rows(isa, clamp, [from[0], from[1]].map(cast).map(Rows::single), to.len(), to)
            }));
        };
        let is_shared = cx.pool().tasks_for(cx.output_shape(0).elements()) > 1;
        Ok(Prepared::new(move |io| {
            let from = [io.input(0), io.input(1)];
            let part = |first: usize, to: &mut [T]| {
                rows.for_runs(from, first * GRAIN, to, |from, len, to| {
                    function.apply_to_rows(isa, clamp, from, len, to)
                })
            };
            if is_shared {
                io.pool().for_rows(io.output(0), GRAIN, GRAIN, &part);
            } else {
                part(0, io.output(0));
            }
            Ok(())
        }))
    }

    /// The quicker function that this one comes to with a constant second operand.
    pub fn with_constant(&self, operand: f32) -> Option<UnaryFunction> {
        UnaryFunction::power(operand).filter(|_| self.function == BinaryFunction::Pow && self.clamp == Clamp::NONE)
    }

    fn as_unary(&self, cx: &Prepare<'_>) -> Option<UnaryFunction> {
        let operand = cx.constant(1)?;
        let &[value] = operand.values() else { return None };
        let keeps_rank = operand.ty.shape.rank() <= cx.input(0).ok()?.shape.rank();
        self.with_constant(value).filter(|_| keeps_rank)
    }

    fn on_doubles(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let Self { function, clamp } = *self;
        let isa = cx.isa();
        Ok(Elementwise::new(cx, 2)?.costing(DOUBLE_COST * function.cost()).run(move |from, to, _| {
            function.apply_to_doubles(isa, from[0], from[1], to);
            if clamp != Clamp::NONE {
                cast_mut(to).iter_mut().for_each(|value| *value = UnaryFunction::Clamp(clamp).evaluate(*value));
            }
        }))
    }

    /// A result wraps first, and is then clamped.
    fn on_integers(&self, cx: &Prepare<'_>, dtype: DType) -> Result<Prepared> {
        let Self { function, clamp } = *self;
        let isa = cx.isa();
        let is_clamped = clamp != Clamp::NONE;
        let pass = Elementwise::new(cx, 2)?;
        if is_clamped && function.clamps_in_its_loop(dtype) {
            return Ok(pass.run(move |from, to, _| function.apply_clamped(isa, dtype, clamp, from[0], from[1], to)));
        }
        let squares = function == BinaryFunction::SquaredDifference;
        let has_one_exponent = HAS_ROOM && function == BinaryFunction::Pow && cx.input(1)?.shape.elements() == 1;
        let widens = dtype == DType::Bool || !(squares || function.has_loop_for_each_width());
        let work = if widens || squares || is_clamped { (BUFFERS + 1) * size_of::<i64>() } else { 0 };
        Ok(pass.costing(if widens { WIDENED_COST } else { 1 }).with_work(work).try_run(move |from, to, work| {
            let [a, b, between, unclamped] = buffers::<i64, { BUFFERS + 1 }>(work);
            let unclamped = cast_slice_mut(unclamped);
            let result = if is_clamped { &mut unclamped[..to.len()] } else { &mut *to };
            let exponent = has_one_exponent.then(|| i64::view(isa, dtype, &from[1][..dtype.size()], b)[0]);
            if HAS_ROOM && let Some(exponent @ 2..) = exponent {
                raise(isa, dtype, from[0], exponent as u64, &mut cast_slice_mut(between)[..result.len()], result);
            } else if widens {
                let a = i64::view(isa, dtype, from[0], a);
                let b = i64::view(isa, dtype, from[1], b);
                let wide = &mut between[..a.len()];
                if function.has_loop_for_each_width() {
                    function.apply_in_own_width(isa, DType::I64, cast_slice(a), cast_slice(b), cast_slice_mut(wide));
                } else {
                    function.apply_to_wide_integers(isa, dtype.bits(), a, b, wide)?;
                }
                i64::narrow(isa, dtype, wide, result);
            } else if squares {
                let differences = &mut cast_slice_mut(between)[..result.len()];
                BinaryFunction::Sub.apply_in_own_width(isa, dtype, from[0], from[1], differences);
                BinaryFunction::Mul.apply_in_own_width(isa, dtype, differences, differences, result);
            } else {
                function.apply_in_own_width(isa, dtype, from[0], from[1], result);
            }
            if is_clamped {
                clamp_integers(isa, dtype, clamp, &unclamped[..to.len()], to);
            }
            Ok(())
        }))
    }

    fn on_truths(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let if_one = u8::from(self.function != BinaryFunction::And);
        let if_both = u8::from(self.function != BinaryFunction::Xor);
        let isa = cx.isa();
        let combine = move |a: u8, b: u8| {
            let [a, b] = [a.min(1), b.min(1)];
            (a ^ b) & if_one | a & b & if_both
        };
        Ok(Elementwise::new(cx, 2)?
            .run(move |from, to, _| dispatch!(isa, |_s| convert_pairs(from[0], from[1], to, combine))))
    }

    fn on_complex(&self, cx: &Prepare<'_>, part: DType) -> Result<Prepared> {
        let function = self.function;
        let isa = cx.isa();
        let pass = Elementwise::new(cx, 2)?.costing(COMPLEX_COST);
        if (function, part) == (BinaryFunction::Mul, DType::F32) {
            return Ok(pass.run(move |from, to, _| multiply_complex(isa, from[0], from[1], to)));
        }
        Ok(pass.with_work(BUFFERS * size_of::<[f64; 2]>()).run(move |from, to, work| {
            let [a, b, result] = buffers(work);
            let a = f64::view(isa, part, from[0], a);
            let b = f64::view(isa, part, from[1], b);
            let result = &mut result[..a.len()];
            function.apply_to_complex(isa, cast_slice(a), cast_slice(b), cast_slice_mut(result));
            f64::narrow(isa, part, result, to);
        }))
    }
}

impl Operator for Binary {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 1)?;
        let a = cx.input(0)?;
        let b = cx.input(1)?;
        let function = self.function;
        let has_narrow_slopes = (function, a.dtype, b.dtype) == (BinaryFunction::Prelu, DType::I16, DType::I8);
        ensure!(a.dtype == b.dtype || has_narrow_slopes, TypeMismatch, "wants inputs of one type, got {a} and {b}");
        cx.expect_output(0, a.dtype)?;
        if let Domain::Reals = self.domain(a)? {
            let [.., to] = self.encodings(cx)?;
            let is_exact = function.is_reproducible() || !matches!(to, Encoding::Affine { .. });
            ensure!(is_exact, Unsupported, "{function:?} does not take quantised tensors");
        }
        Ok(Inferred::one(broadcast_shape(cx, 2)?))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let input = cx.input(0)?;
        match self.domain(input)? {
            Domain::Reals => self.on_reals(cx),
            _ if !OTHER_MATH.is_kept() => Err(trim::lacks(OTHER_MATH.name)),
            Domain::Doubles => self.on_doubles(cx),
            Domain::Complex { part } => self.on_complex(cx, part),
            Domain::Truths => self.on_truths(cx),
            Domain::Integers => self.on_integers(cx, input.dtype),
        }
    }
}
