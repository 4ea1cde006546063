//! Scales rows by their norms.

use super::Isa;
use super::lanes::{inlined, map, zip};
use super::reduce::{Summing, fold_mapped};
use super::simd::{Simd, dispatch};
use super::vector_math::{exp, log};

/// Rows with a smaller norm are divided by this.
const SMALLEST_NORM: f32 = 1e-6;

/// Divides each row of `len` elements by its Euclidean norm.
pub(crate) fn l2_normalize(isa: Isa, len: usize, from: &[f32], to: &mut [f32]) {
    #[inline(always)]
    fn rows<S: Simd>(s: S, len: usize, from: &[f32], to: &mut [f32]) {
        for (from, to) in from.chunks_exact(len).zip(to.chunks_exact_mut(len)) {
            let norm = fold_mapped::<S, f32, Summing>(s, from, inlined!(|x| s.mul(x, x))).sqrt();
            let factor = s.splat(1.0 / norm.max(SMALLEST_NORM));
            map(s, from, to, inlined!(|x| s.mul(x, factor)));
        }
    }
    dispatch!(isa, |s| rows(s, len, from, to))
}

/// As [`l2_normalize`] for one row, adding in order so that every CPU gives the same bits.
pub(crate) fn l2_normalize_plainly(from: &[f32], to: &mut [f32]) {
    let norm = from.iter().map(|&x| f64::from(x) * f64::from(x)).sum::<f64>().sqrt() as f32;
    let factor = if norm > 0.0 { 1.0 / norm } else { 0.0 };
    to.iter_mut().zip(from).for_each(|(to, from)| *to = from * factor);
}

/// `x / (bias + alpha * the sum of the squares within radius of x) ^ beta`, along the last axis.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LocalResponseNorm {
    pub radius: usize,
    pub bias: f32,
    pub alpha: f32,
    pub beta: f32,
}

impl LocalResponseNorm {
    /// `sums` is working memory, as long as a row.
    pub fn run(self, isa: Isa, from: &[f32], to: &mut [f32], sums: &mut [f32]) {
        dispatch!(isa, |s| self.rows(s, from, to, sums))
    }

    #[inline(always)]
    fn rows<S: Simd>(self, s: S, from: &[f32], to: &mut [f32], sums: &mut [f32]) {
        let len = sums.len();
        for (from, to) in from.chunks_exact(len).zip(to.chunks_exact_mut(len)) {
            map(s, from, to, inlined!(|x| s.mul(x, x)));
            sums.copy_from_slice(to);
            for distance in 1..len.min(self.radius.saturating_add(1)) {
                for (target, source) in [(0, distance), (distance, 0)] {
                    for (sum, square) in sums[target..].iter_mut().zip(&to[source..]) {
                        *sum += square;
                    }
                }
            }
            let scaled = inlined!(|x, sum| {
                let base = s.mul_add(sum, s.splat(self.alpha), s.splat(self.bias));
                if self.beta == 0.0 { x } else { s.mul(x, exp(s, s.mul(log(s, base), s.splat(-self.beta)))) }
            });
            zip(s, from, sums, to, scaled);
        }
    }
}
