//! Polynomials in a few symbols, so that a pass can tell what a group of nodes computes however it is arranged.

use std::collections::BTreeSet;

use smallvec::{SmallVec, smallvec};

use crate::graph::ValueId;
use crate::kernels::Clamp;
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::unary::{Unary, UnaryFunction};
use crate::optimize::editor::Editor;

/// The power of each symbol in a term.
pub(super) type Powers = [i8; 4];

/// One number, or one for each column. All of the latter in one polynomial are equally long.
pub(super) type Coefficient = SmallVec<[f64; 1]>;

/// The patterns have few terms and low powers, and these limits bound the time spent on anything else.
const MOST_TERMS: usize = 8;
const HIGHEST_POWER: i8 = 4;

/// The relative difference between two roundings of one constant.
const TOLERANCE: f64 = 2e-6;

#[derive(Clone, Debug, Default)]
pub(super) struct Polynomial(pub Vec<(Powers, Coefficient)>);

/// What an elementwise node makes of polynomials.
pub(super) enum Outcome {
    Polynomial(Polynomial),
    Applied(UnaryFunction, Polynomial),
}

pub(super) fn is_close(a: f64, b: f64) -> bool {
    (a - b).abs() <= TOLERANCE * b.abs()
}

impl Polynomial {
    pub fn term(powers: Powers, factor: f64) -> Self {
        Self(vec![(powers, smallvec![factor])])
    }

    pub fn constant(values: &[f32]) -> Option<Self> {
        let term = ([0; 4], values.iter().map(|&value| f64::from(value)).collect());
        values.iter().all(|value| value.is_finite()).then(|| Self::default().plus(1.0, &Self(vec![term])))?
    }

    pub fn coefficient(&self, powers: Powers) -> &[f64] {
        self.0.iter().find(|term| term.0 == powers).map_or(&[0.0], |term| &term.1)
    }

    /// The coefficients of these terms, if each is one number and there is no other term.
    pub fn factors<const N: usize>(&self, terms: [Powers; N]) -> Option<[f64; N]> {
        let fits = self.0.iter().all(|(powers, coefficient)| coefficient.len() == 1 && terms.contains(powers));
        fits.then(|| terms.map(|powers| self.coefficient(powers)[0]))
    }

    /// Whether this is the sum of these terms.
    pub fn is<const N: usize>(&self, terms: [(Powers, f64); N]) -> bool {
        let factors = self.factors(terms.map(|term| term.0));
        factors.is_some_and(|factors| factors.iter().zip(terms).all(|(&factor, term)| is_close(factor, term.1)))
    }

    /// `self + factor * other`. Terms that cancel but for rounding go.
    pub fn plus(mut self, factor: f64, other: &Self) -> Option<Self> {
        for (powers, added) in &other.0 {
            let sum = pairwise(self.coefficient(*powers), added, &|a, b| match b * factor {
                b if is_close(-b, a) => 0.0,
                b => a + b,
            });
            self.0.retain(|term| term.0 != *powers);
            if sum.iter().any(|&value| value != 0.0) {
                self.0.push((*powers, sum));
            }
        }
        (self.0.len() <= MOST_TERMS).then_some(self)
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        let mut product = Self::default();
        for ((a_powers, a), (b_powers, b)) in self.0.iter().flat_map(|a| other.0.iter().map(move |b| (a, b))) {
            let powers: Powers = std::array::from_fn(|symbol| a_powers[symbol] + b_powers[symbol]);
            powers.iter().all(|power| power.abs() <= HIGHEST_POWER).then_some(())?;
            product = product.plus(1.0, &Self(vec![(powers, pairwise(a, b, &|a, b| a * b))]))?;
        }
        Some(product)
    }

    /// One over a constant, or over a term in only the symbol that is known never to be zero.
    fn reciprocal(&self, divisor: Option<usize>) -> Option<Self> {
        let [(powers, coefficient)] = &self.0[..] else { return None };
        let is_safe = (0..powers.len()).all(|symbol| powers[symbol] == 0 || Some(symbol) == divisor);
        let inverse = (powers.map(|power| -power), coefficient.iter().map(|value| 1.0 / value).collect());
        (is_safe && !coefficient.contains(&0.0)).then(|| Self(vec![inverse]))
    }

    fn number(&self) -> Option<f32> {
        self.factors([[0; 4]]).map(|[value]| value as f32)
    }
}

fn pairwise(a: &[f64], b: &[f64], function: &dyn Fn(f64, f64) -> f64) -> Coefficient {
    (0..a.len().max(b.len())).map(|index| function(a[index.min(a.len() - 1)], b[index.min(b.len() - 1)])).collect()
}

/// What a [`Unary`] or [`Binary`] node computes from the polynomials of its inputs.
pub(super) fn compute(
    editor: &Editor<'_>,
    index: usize,
    divisor: Option<usize>,
    input: &dyn Fn(ValueId) -> Option<Polynomial>,
) -> Option<Outcome> {
    let apply = |function, x: Polynomial| {
        Some(Outcome::Polynomial(match function {
            UnaryFunction::Clamp(Clamp::NONE) => x,
            UnaryFunction::Neg => Polynomial::default().plus(-1.0, &x)?,
            UnaryFunction::Square => x.times(&x)?,
            UnaryFunction::Cube => x.times(&x)?.times(&x)?,
            UnaryFunction::Reciprocal => x.reciprocal(divisor)?,
            _ => return Some(Outcome::Applied(function, x)),
        }))
    };
    if let Some(&Unary(function)) = editor.op(index) {
        return apply(function, input(editor.input(index, 0)?)?);
    }
    let &Binary { function, clamp } = editor.op(index)?;
    let a = input(editor.input(index, 0)?)?;
    let b = input(editor.input(index, 1)?)?;
    let result = match function {
        BinaryFunction::Add => a.plus(1.0, &b)?,
        BinaryFunction::Sub => a.plus(-1.0, &b)?,
        BinaryFunction::Mul => a.times(&b)?,
        BinaryFunction::Div => a.times(&b.reciprocal(divisor)?)?,
        BinaryFunction::SquaredDifference => a.plus(-1.0, &b).and_then(|difference| difference.times(&difference))?,
        BinaryFunction::Pow if clamp == Clamp::NONE => return apply(UnaryFunction::power(b.number()?)?, a),
        BinaryFunction::Max | BinaryFunction::Min => {
            let (x, bound) = if let Some(bound) = b.number() { (a, bound) } else { (b, a.number()?) };
            let own = if function == BinaryFunction::Max {
                Clamp { min: bound, ..Clamp::NONE }
            } else {
                Clamp { max: bound, ..Clamp::NONE }
            };
            return apply(UnaryFunction::Clamp(own.then(clamp)), x);
        }
        _ => return None,
    };
    apply(UnaryFunction::Clamp(clamp), result)
}

/// Visits in order the nodes with one output that read `root` or what `visit` has accepted, at most `most` of them.
pub(super) fn follow(
    editor: &Editor<'_>,
    root: ValueId,
    most: usize,
    visit: &mut dyn FnMut(usize, ValueId) -> Option<()>,
) {
    let mut waiting: BTreeSet<usize> = editor.readers(root).iter().take(most).copied().collect();
    for _ in 0..most {
        let Some(index) = waiting.pop_first() else { break };
        if let Some(output) = editor.output(index).filter(|&output| visit(index, output).is_some()) {
            waiting.extend(editor.readers(output).iter().take(most));
        }
    }
}
