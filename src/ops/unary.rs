//! Applies a function to each element.

use super::elementwise::{Elementwise, buffers};
use super::real::{expect_encodings, input_encoding, is_real, output_encoding};
use super::{lookup, rescale};
use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::encoding::Encoding;
use crate::kernels::half_bits::{BitFunction, HalfTable};
use crate::kernels::simd::dispatch;
pub(crate) use crate::kernels::unary::UnaryFunction;
use crate::kernels::wide::{Wide, convert, is_integer};
use crate::kernels::{Clamp, HAS_ROOM};
use crate::tensor::{DType, TensorType, cast, cast_mut};

// The work for one element, in additions.
const DOUBLE_COST: usize = 32;
const WIDENED_COST: usize = 8;
const COMPLEX_COST: usize = 4;

#[derive(PartialEq)]
pub(crate) struct Unary(pub UnaryFunction);

/// The kind of number that a function is computed on.
#[derive(Clone, Copy)]
enum Domain {
    /// Anything that has an [`Encoding`].
    Reals,
    Doubles,
    Integers,
    Truths,
    /// From floats to truths.
    Classes,
    /// From complex numbers to floats.
    ComplexParts,
}

impl Unary {
    fn domain(&self, input: &TensorType) -> Result<Domain> {
        use UnaryFunction::*;
        let function = self.0;
        let domain = match (input.dtype, function) {
            (DType::Complex64 | DType::Complex128, Real | Imag | Abs) => Some(Domain::ComplexParts),
            (dtype, IsNan | IsInf | IsFinite) => dtype.is_float().then_some(Domain::Classes),
            (DType::Bool, _) => (function == Not).then_some(Domain::Truths),
            (DType::F64, _) if function != Not => Some(Domain::Doubles),
            _ if function != Not && is_real(input) => Some(Domain::Reals),
            (DType::U64, _) if function != Not => None,
            (dtype, _) => (function.takes_integers() && is_integer(dtype)).then_some(Domain::Integers),
        };
        domain.ok_or_else(|| err!(Unsupported, "{function:?} does not take {input}"))
    }
}

impl Operator for Unary {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        let input = cx.input(0)?;
        if let UnaryFunction::FakeQuant { min, max, bits, .. } = self.0 {
            ensure!(min < max, InvalidModel, "the range {min} to {max} is empty");
            ensure!((2..=16).contains(&bits), InvalidModel, "wants 2 to 16 bits, got {bits}");
        }
        let domain = self.domain(input)?;
        let result = match domain {
            Domain::Classes => DType::Bool,
            Domain::ComplexParts if input.dtype == DType::Complex64 => DType::F32,
            Domain::ComplexParts => DType::F64,
            _ => input.dtype,
        };
        cx.expect_output(0, result)?;
        if let Domain::Reals = domain {
            expect_encodings(cx)?;
        }
        Ok(Inferred::one(&input.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let function = self.0;
        match self.domain(cx.input(0)?)? {
            Domain::Reals => on_reals(cx, function),
            Domain::Doubles => on_doubles(cx, function),
            Domain::Integers => on_integers(cx, function),
            Domain::Truths => negate(cx),
            Domain::Classes => classify(cx, function),
            Domain::ComplexParts => complex_part(cx, function),
        }
    }
}

/// Takes an input and an output of any [`Encoding`].
pub(super) fn on_reals(cx: &Prepare<'_>, function: UnaryFunction) -> Result<Prepared> {
    let from = input_encoding(cx.input(0)?)?;
    let to = output_encoding(cx.output(0)?, Clamp::NONE)?;
    if from.size() == 1 && to.size() == 1 {
        return lookup::of_bytes(cx, lookup::tabulate_bytes(from, to, &|x| function.evaluate(x)));
    }
    if let Some(prepared) = rescale::unary(cx, function) {
        return prepared;
    }
    if matches!(to, Encoding::Affine { .. }) && !function.is_reproducible() {
        return lookup::of_int16(cx, function);
    }
    let isa = cx.isa();
    let pass = Elementwise::new(cx, 1)?.costing(function.cost());
    if [from, to] == [Encoding::F16; 2] {
        if HAS_ROOM && let Some(function) = BitFunction::new(function) {
            return Ok(pass.run(move |from, to, _| function.apply(isa, from[0], to)));
        }
        if HalfTable::pays(isa, function, cx.output_shape(0).elements()) {
            // The nodes of a model share one table.
            let key: Vec<u64> = format!("{function:?} {isa:?}").bytes().map(u64::from).collect();
            let table = cx.setup().weights.get(&[], &key, || HalfTable::new(isa, function))?;
            return Ok(pass.run(move |from, to, _| table.apply(cast(from[0]), cast_mut(to))));
        }
        if function.takes_halves(isa) {
            return Ok(pass.run(move |from, to, _| _ = function.apply_to_halves(isa, cast(from[0]), cast_mut(to))));
        }
    }
    let converts = from != Encoding::F32 || to != Encoding::F32;
    let pass = pass.with_work(if converts { 2 * size_of::<f32>() } else { 0 });
    Ok(pass.run(move |input, output, work| {
        let [decoded, computed] = buffers(work);
        let input = from.floats(isa, input[0], decoded);
        to.write(isa, output, computed, &mut |output| function.apply(isa, input, output));
    }))
}

fn on_doubles(cx: &Prepare<'_>, function: UnaryFunction) -> Result<Prepared> {
    let isa = cx.isa();
    Ok(Elementwise::new(cx, 1)?
        .costing(DOUBLE_COST)
        .run(move |from, to, _| function.apply_to_doubles(isa, from[0], to)))
}

fn negate(cx: &Prepare<'_>) -> Result<Prepared> {
    Ok(Elementwise::new(cx, 1)?.run(|from, to, _| convert(from[0], to, |truth: u8| u8::from(truth == 0))))
}

fn on_integers(cx: &Prepare<'_>, function: UnaryFunction) -> Result<Prepared> {
    let dtype = cx.input(0)?.dtype;
    let isa = cx.isa();
    Ok(Elementwise::new(cx, 1)?.run(move |from, to, _| function.apply_to_integers(isa, dtype, from[0], to)))
}

fn classify(cx: &Prepare<'_>, function: UnaryFunction) -> Result<Prepared> {
    let dtype = cx.input(0)?.dtype;
    let isa = cx.isa();
    Ok(Elementwise::new(cx, 1)?.costing(WIDENED_COST).with_work(size_of::<f64>()).run(move |from, to, work| {
        let [buffer] = buffers(work);
        to.iter_mut().zip(f64::view(isa, dtype, from[0], buffer)).for_each(|(to, &x)| *to = function.evaluate(x) as u8);
    }))
}

fn complex_part(cx: &Prepare<'_>, function: UnaryFunction) -> Result<Prepared> {
    let is_single = cx.input(0)?.dtype == DType::Complex64;
    let isa = cx.isa();
    Ok(Elementwise::new(cx, 1)?.costing(COMPLEX_COST).run(move |from, to, _| match (function, is_single) {
        // Squares of floats cannot overflow a double.
        (UnaryFunction::Abs, true) => convert(from[0], to, |[re, im]: [f32; 2]| {
            (f64::from(re) * f64::from(re) + f64::from(im) * f64::from(im)).sqrt() as f32
        }),
        (UnaryFunction::Abs, false) => convert(from[0], to, |[re, im]: [f64; 2]| re.hypot(im)),
        (UnaryFunction::Real, true) => dispatch!(isa, |_s| convert(from[0], to, |[re, _]: [f32; 2]| re)),
        (_, true) => dispatch!(isa, |_s| convert(from[0], to, |[_, im]: [f32; 2]| im)),
        (UnaryFunction::Real, false) => dispatch!(isa, |_s| convert(from[0], to, |[re, _]: [f64; 2]| re)),
        (_, false) => dispatch!(isa, |_s| convert(from[0], to, |[_, im]: [f64; 2]| im)),
    }))
}
