//! Finds swish, GELU, hard swish and hard sigmoid in whatever form a converter has decomposed them.
//!
//! Each value that follows from one float tensor is written as a polynomial in it and in a few functions of it.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};
use std::sync::Arc;

use half::{bf16, f16};

use super::polynomial::{Outcome, Polynomial, Powers, compute, follow, is_close};
use crate::graph::ValueId;
use crate::ops::binary::Binary;
use crate::ops::unary::{Unary, UnaryFunction};
use crate::optimize::editor::Editor;

const ONE: Powers = [0; 4];
const X: Powers = [1, 0, 0, 0];
const X_CUBED: Powers = [3, 0, 0, 0];

const MOST_NODES: usize = 16;

/// Of the cube, in the approximation of GELU by a hyperbolic tangent.
const GELU_CUBIC_FACTOR: f64 = 0.044_715;
const ROOT_2_OVER_PI: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;

/// The numbers in the ways of writing GELU that 16 bits cannot hold.
const GELU_NUMBERS: [f64; 5] =
    [SQRT_2, FRAC_1_SQRT_2, ROOT_2_OVER_PI, GELU_CUBIC_FACTOR, GELU_CUBIC_FACTOR * ROOT_2_OVER_PI];

/// Starts from the first node of an activation.
pub(super) fn fuse_decomposed_activation(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    (editor.op::<Unary>(index).is_some() || editor.op::<Binary>(index).is_some()).then_some(())?;
    let input = editor.node(index)?.present_inputs().find(|&id| !editor.is_constant(id) && editor.is_float(id))?;
    let mut known = vec![(input, Polynomial::term(X, 1.0))];
    let mut found = Vec::new();
    let mut symbols = Symbols::default();
    follow(editor, input, MOST_NODES, &mut |index, output| {
        // The other operands are scalars, which can add dimensions and change none.
        (editor.is_float(output) && editor.outline(output) == editor.outline(input)).then_some(())?;
        let operand = |id: ValueId| match editor.scalar(id) {
            Some(value) => Polynomial::constant(&[unrounded(value)]),
            None => known.iter().find(|(other, _)| *other == id).map(|(_, polynomial)| polynomial.clone()),
        };
        let polynomial = match compute(editor, index, None, &operand)? {
            Outcome::Polynomial(polynomial) => polynomial,
            Outcome::Applied(function, argument) => symbols.add(function, argument)?,
        };
        found.extend(symbols.recognize(&polynomial).map(|function| (index, function)));
        known.push((output, polynomial));
        Some(())
    });
    for (index, function) in found {
        editor.replace(index, Arc::new(Unary(function)), &[input]);
    }
    Some(())
}

/// The number of GELU's that a model in `float16` or `bfloat16` has rounded to just this, or else the value itself.
/// Taking it back moves a result by less than that type's own rounding does.
fn unrounded(value: f32) -> f32 {
    let rounds_to_it =
        |&number: &f32| [f16::from_f32(number).to_f32(), bf16::from_f32(number).to_f32()].contains(&value.abs());
    GELU_NUMBERS
        .map(|number| number as f32)
        .into_iter()
        .find(rounds_to_it)
        .map_or(value, |number| number.copysign(value))
}

/// The functions that the symbols after x stand for, and their arguments.
#[derive(Default)]
struct Symbols(Vec<(UnaryFunction, Polynomial)>);

/// The powers of a function's symbol times x to a power.
fn term(function: usize, x_power: i8) -> Powers {
    std::array::from_fn(|symbol| if symbol == 0 { x_power } else { i8::from(symbol == function + 1) })
}

impl Symbols {
    fn add(&mut self, function: UnaryFunction, argument: Polynomial) -> Option<Polynomial> {
        let inner = (0..self.0.len()).find(|&inner| argument.is([(term(inner, 0), 1.0)]));
        let symbol = match (inner.map(|inner| &self.0[inner]), function) {
            (Some((UnaryFunction::Clamp(first), argument)), UnaryFunction::Clamp(second)) => {
                (UnaryFunction::Clamp(first.then(second)), argument.clone())
            }
            _ => (function, argument),
        };
        (self.0.len() + 1 < ONE.len()).then(|| self.0.push(symbol))?;
        Some(Polynomial::term(term(self.0.len() - 1, 0), 1.0))
    }

    fn recognize(&self, y: &Polynomial) -> Option<UnaryFunction> {
        use UnaryFunction::*;
        self.0.iter().enumerate().find_map(|(symbol, (function, argument))| {
            // The function alone, and times x.
            let f = term(symbol, 0);
            let x_f = term(symbol, 1);
            let is_gelu = y.is([(X, 0.5), (x_f, 0.5)]);
            match *function {
                Sigmoid if argument.is([(X, 1.0)]) && y.is([(x_f, 1.0)]) => Some(Swish),
                HardSigmoid(slope) if argument.is([(X, 1.0)]) && is_close(slope.into(), 1.0 / 6.0) => {
                    y.is([(x_f, 1.0)]).then_some(HardSwish)
                }
                Erf if argument.is([(X, FRAC_1_SQRT_2)]) && is_gelu => Some(Gelu),
                Erfc if argument.is([(X, -FRAC_1_SQRT_2)]) && y.is([(x_f, 0.5)]) => Some(Gelu),
                Tanh if argument.is([(X, ROOT_2_OVER_PI), (X_CUBED, GELU_CUBIC_FACTOR * ROOT_2_OVER_PI)])
                    && is_gelu =>
                {
                    Some(GeluTanh)
                }
                Clamp(crate::kernels::Clamp { min: 0.0, max }) if max > 0.0 && max.is_finite() => {
                    let height = f64::from(max);
                    let [slope, _] =
                        argument.factors([X, ONE]).filter(|&[_, middle]| is_close(middle / height, 0.5))?;
                    if y.is([(f, 1.0 / height)]) {
                        return Some(HardSigmoid((slope / height) as f32));
                    }
                    (is_close(slope / height, 1.0 / 6.0) && y.is([(x_f, 1.0 / height)])).then_some(HardSwish)
                }
                _ => None,
            }
        })
    }
}
