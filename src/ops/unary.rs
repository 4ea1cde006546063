//! Applies a function to each element.

use super::elementwise::{Elementwise, buffers};
use super::lookup;
use super::real::{input_encoding, is_quantized, output_encoding};
use crate::error::{Result, bail, ensure};
use crate::graph::{Operator, Prepare, Prepared};
use crate::kernels::Clamp;
use crate::kernels::encoding::Encoding;
pub(crate) use crate::kernels::unary::UnaryFunction;
use crate::kernels::wide::{Wide, convert, is_integer};
use crate::tensor::DType;

pub(crate) struct Unary(pub UnaryFunction);

impl Operator for Unary {
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        use UnaryFunction::*;
        cx.expect_arity(1..=1, 1)?;
        let (input, function) = (cx.input(0)?, self.0);
        if let FakeQuant { min, max, bits, .. } = function {
            ensure!(min < max, InvalidModel, "the range {min} to {max} is empty");
            ensure!((2..=16).contains(&bits), InvalidModel, "wants 2 to 16 bits, got {bits}");
        }
        match (input.dtype, function) {
            (DType::Complex64 | DType::Complex128, Real | Imag | Abs) => complex_part(cx, function),
            (DType::Bool, Not) => {
                cx.expect_output(0, DType::Bool)?;
                Ok(Elementwise::new(cx, 1)?.run(|from, to, _| convert(from[0], to, |truth: u8| u8::from(truth == 0))))
            }
            (dtype, IsNan | IsInf | IsFinite) if dtype.is_float() => classify(cx, function),
            (DType::Bool, _) | (_, IsNan | IsInf | IsFinite) => {
                bail!(Unsupported, "{function:?} does not take {input}")
            }
            (dtype, _) if function != Not && (dtype.is_float() || is_quantized(input)) => {
                cx.expect_output(0, dtype)?;
                if dtype == DType::F64 { on_doubles(cx, function) } else { on_reals(cx, function) }
            }
            _ => on_integers(cx, function),
        }
    }
}

/// Takes an input and an output of any [`Encoding`].
pub(super) fn on_reals(cx: &Prepare<'_>, function: UnaryFunction) -> Result<Prepared> {
    let (from, to) = (input_encoding(cx.input(0)?)?, output_encoding(cx.output(0)?, Clamp::NONE)?);
    if from.size() == 1 && to.size() == 1 {
        return lookup::of_bytes(cx, lookup::tabulate_bytes(from, to, function));
    }
    if matches!(to, Encoding::Affine { .. }) && !function.is_reproducible() {
        return lookup::of_words(cx, function);
    }
    let (isa, pass) = (cx.isa(), Elementwise::new(cx, 1)?.costing(function.cost()));
    Ok(pass.with_work(if (from, to) == (Encoding::F32, Encoding::F32) { 0 } else { 8 }).run(
        move |input, output, work| {
            let [decoded, computed] = buffers(work);
            let input = from.floats(isa, input[0], decoded);
            to.write(isa, output, computed, &mut |output| function.apply(isa, input, output));
        },
    ))
}

fn on_doubles(cx: &Prepare<'_>, function: UnaryFunction) -> Result<Prepared> {
    Ok(Elementwise::new(cx, 1)?.costing(32).run(move |from, to, _| convert(from[0], to, |x| function.evaluate(x))))
}

fn on_integers(cx: &Prepare<'_>, function: UnaryFunction) -> Result<Prepared> {
    let input = cx.input(0)?;
    let dtype = input.dtype;
    let takes = is_integer(dtype) && (dtype != DType::U64 || function == UnaryFunction::Not);
    let Some(apply) = function.on_integers().filter(|_| takes) else {
        bail!(Unsupported, "{function:?} does not take {input}");
    };
    cx.expect_output(0, dtype)?;
    Ok(Elementwise::new(cx, 1)?.costing(8).with_work(8).run(move |from, to, work| {
        let [values] = buffers::<i64, 1>(work);
        let values = &mut values[..to.len() / dtype.size()];
        i64::widen(dtype, from[0], values);
        values.iter_mut().for_each(|value| *value = apply(*value, function));
        i64::narrow(dtype, values, to);
    }))
}

fn classify(cx: &Prepare<'_>, function: UnaryFunction) -> Result<Prepared> {
    cx.expect_output(0, DType::Bool)?;
    let dtype = cx.input(0)?.dtype;
    Ok(Elementwise::new(cx, 1)?.costing(8).with_work(8).run(move |from, to, work| {
        let [buffer] = buffers(work);
        to.iter_mut().zip(f64::view(dtype, from[0], buffer)).for_each(|(to, &x)| *to = function.evaluate(x) as u8);
    }))
}

fn complex_part(cx: &Prepare<'_>, function: UnaryFunction) -> Result<Prepared> {
    let is_single = cx.input(0)?.dtype == DType::Complex64;
    cx.expect_output(0, if is_single { DType::F32 } else { DType::F64 })?;
    let part = usize::from(function == UnaryFunction::Imag);
    Ok(Elementwise::new(cx, 1)?.costing(4).run(move |from, to, _| match (function, is_single) {
        // Squares of floats cannot overflow a double.
        (UnaryFunction::Abs, true) => convert(from[0], to, |[re, im]: [f32; 2]| {
            (f64::from(re) * f64::from(re) + f64::from(im) * f64::from(im)).sqrt() as f32
        }),
        (UnaryFunction::Abs, false) => convert(from[0], to, |[re, im]: [f64; 2]| re.hypot(im)),
        (_, true) => convert(from[0], to, |parts: [f32; 2]| parts[part]),
        (_, false) => convert(from[0], to, |parts: [f64; 2]| parts[part]),
    }))
}
