//! Scales rows by their norms.

use super::Isa;
use super::lanes::{for_vectors, inlined, map, zip};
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
        let negative_sign = s.splat((-1.0f32).powf(self.beta));
        for (from, to) in from.chunks_exact(len).zip(to.chunks_exact_mut(len)) {
            map(s, from, to, inlined!(|x| s.mul(x, x)));
            let radius = self.radius.min(len - 1);
            if radius > WIDE_RADIUS {
                sum_wide_windows(to, radius, sums);
            } else {
                sums.copy_from_slice(to);
                for distance in 1..radius + 1 {
                    for (target, source) in [(0, distance), (distance, 0)] {
                        for (sum, square) in sums[target..].iter_mut().zip(&to[source..]) {
                            *sum += square;
                        }
                    }
                }
            }
            let scaled = inlined!(|x, sum| {
                let base = s.mul_add(sum, s.splat(self.alpha), s.splat(self.bias));
                let magnitude = if self.beta == 0.0 {
                    x
                } else {
                    s.mul(x, exp(s, s.mul(log(s, s.abs(base)), s.splat(-self.beta))))
                };
                s.select(s.lt(base, s.splat(0.0)), s.mul(magnitude, negative_sign), magnitude)
            });
            zip(s, from, sums, to, scaled);
        }
    }
}

/// Past this, adding each neighbour a vector at a time is the slower way.
const WIDE_RADIUS: usize = 16;

/// Sums the values within `radius` of each, in linear time. Cut into pieces as long as a window, the padded row has
/// each window in the end of one piece and the start of the next. Nothing is subtracted, so no large value spoils later
/// sums.
fn sum_wide_windows(values: &[f32], radius: usize, sums: &mut [f32]) {
    let width = 2 * radius + 1;
    let padded = |at: usize| values.get(at.wrapping_sub(radius)).copied().unwrap_or(0.0);
    for (piece, sums) in sums.chunks_mut(width).enumerate() {
        let start = piece * width;
        let next = (piece + 1) * width;
        let mut ending = (start + sums.len()..next).map(padded).sum::<f32>();
        let mut starting = 0.0;
        for (offset, sum) in sums.iter_mut().enumerate().rev() {
            ending += padded(start + offset);
            *sum = ending;
        }
        for (offset, sum) in sums.iter_mut().enumerate() {
            *sum += starting;
            starting += padded(next + offset);
        }
    }
}

/// Rows go through each step of a layer norm this many at a time, so that their waiting overlaps.
const GROUP: usize = 8;
/// A group of longer rows would not stay in the first-level cache.
const LONGEST_GROUPED_ROW: usize = 512;

/// Brings each row to unit variance, or if not `centered` to unit mean square, then scales and offsets each column.
pub(crate) struct RowNorm<'a> {
    pub centered: bool,
    pub epsilon: f32,
    /// Both as long as a row.
    pub scales: &'a [f32],
    pub offsets: &'a [f32],
}

impl RowNorm<'_> {
    pub fn run(&self, isa: Isa, from: &[f32], to: &mut [f32]) {
        dispatch!(isa, |s| self.rows(s, from, to))
    }

    #[inline(always)]
    fn rows<S: Simd>(&self, s: S, from: &[f32], to: &mut [f32]) {
        let len = self.scales.len();
        let share = 1.0 / self.scales.len() as f32;
        let scales = self.scales;
        let offsets = &self.offsets[..len];
        let group = len * if len <= LONGEST_GROUPED_ROW { GROUP } else { 1 };
        for (from, to) in from[..to.len()].chunks(group).zip(to.chunks_mut(group)) {
            let mut means = [0.0; GROUP];
            let mut factors = [1.0; GROUP];
            if self.centered {
                for (mean, row) in means.iter_mut().zip(from.chunks(len)) {
                    *mean = fold_mapped::<S, f32, Summing>(s, row, inlined!(|x| x)) * share;
                }
            }
            for ((squares, &mean), row) in factors.iter_mut().zip(&means).zip(from.chunks(len)) {
                let square = inlined!(|x| s.mul(s.sub(x, s.splat(mean)), s.sub(x, s.splat(mean))));
                *squares = fold_mapped::<S, f32, Summing>(s, row, square);
            }
            for factor in &mut factors {
                *factor = 1.0 / (*factor * share + self.epsilon).sqrt();
            }
            for (row, (from, to)) in from.chunks(len).zip(to.chunks_mut(len)).enumerate() {
                assert!(from.len() == len && to.len() == len);
                let mean = s.splat(means[row]);
                let factor = s.splat(factors[row]);
                for_vectors::<S>(
                    len,
                    // SAFETY: `for_vectors` keeps `at + count` within `len`, which the assertion and the slicing above
                    // give all four.
                    inlined!(|at, count| unsafe {
                        let normal = s.mul(s.sub(s.read(from.as_ptr().add(at), count), mean), factor);
                        let scale = s.read(scales.as_ptr().add(at), count);
                        let offset = s.read(offsets.as_ptr().add(at), count);
                        s.write(to.as_mut_ptr().add(at), count, s.mul_add(normal, scale, offset))
                    }),
                );
            }
        }
    }
}
