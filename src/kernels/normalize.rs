//! Scales rows by their norms.

use super::Isa;
use super::interleave::{Interleaved, WAYS};
use super::lanes::{for_vectors, inlined, map};
use super::reduce::{Summing, fold_mapped};
use super::simd::{MAX_LANES, Simd, dispatch};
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

/// As [`l2_normalize`], adding in order so that every CPU gives the same bits.
pub(crate) fn l2_normalize_in_order(isa: Isa, len: usize, from: &[f32], to: &mut [f32]) {
    for (from, to) in from.chunks_exact(len).zip(to.chunks_exact_mut(len)) {
        let norm = from.iter().map(|&x| f64::from(x) * f64::from(x)).sum::<f64>().sqrt() as f32;
        let factor = if norm > 0.0 { 1.0 / norm } else { 0.0 };
        dispatch!(isa, |s| map(s, from, to, inlined!(|x| s.mul(x, s.splat(factor)))));
    }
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
    /// About how many elements go through each step together, so that short rows still fill vectors.
    const BATCH_ELEMENTS: usize = 512;

    /// The floats of working memory for rows of `len` elements.
    pub fn work_len(self, len: usize) -> usize {
        let gap = self.gap(len);
        (gap + Self::batch_rows(len) * (len + gap) + MAX_LANES).next_multiple_of(MAX_LANES)
    }

    /// `len`, the length of a row, is not zero.
    pub fn run(self, isa: Isa, len: usize, from: &[f32], to: &mut [f32], work: &mut [f32]) {
        let batch = Self::batch_rows(len) * len;
        work.fill(0.0);
        for (from, to) in from[..to.len()].chunks(batch).zip(to.chunks_mut(batch)) {
            dispatch!(isa, |s| self.sum_squares(s, len, from, to, work));
            dispatch!(isa, |s| self.scale(s, from, to));
        }
    }

    fn batch_rows(len: usize) -> usize {
        (Self::BATCH_ELEMENTS / len.max(1)).max(1)
    }

    /// The zeros on either side of a row's squares.
    fn gap(self, len: usize) -> usize {
        self.radius.min(len.saturating_sub(1)).min(WIDE_RADIUS)
    }

    /// Sums the squares around each element. Between its rows, `squares` holds zeros.
    #[inline(always)]
    fn sum_squares<S: Simd>(self, s: S, len: usize, from: &[f32], sums: &mut [f32], squares: &mut [f32]) {
        let radius = self.radius.min(len - 1);
        let gap = self.gap(len);
        for (row, squares) in from.chunks(len).zip(squares[gap..].chunks_mut(len + gap)) {
            map(s, row, &mut squares[..len], inlined!(|x| s.mul(x, x)));
        }
        for (row, sums) in sums.chunks_mut(len).enumerate() {
            let start = gap + row * (len + gap);
            if radius > WIDE_RADIUS {
                sum_wide_windows(&squares[start..][..len], radius, sums);
                continue;
            }
            for (index, sums) in sums.chunks_mut(S::LANES).enumerate() {
                let mut sum = s.splat(0.0);
                let near = &squares[start + index * S::LANES - radius..][..2 * radius + S::LANES];
                for neighbours in near.windows(S::LANES) {
                    sum = s.add(sum, s.load(neighbours));
                }
                s.store(sums, sum);
            }
        }
    }

    /// Replaces each of the `sums` with its result.
    #[inline(always)]
    fn scale<S: Simd>(self, s: S, from: &[f32], sums: &mut [f32]) {
        let n = S::LANES;
        let negative_sign = (-1.0f32).powf(self.beta);
        let grouped = sums.len() - sums.len() % (WAYS * n);
        for (from, sums) in from.chunks_exact(WAYS * n).zip(sums.chunks_exact_mut(WAYS * n)) {
            let read = inlined!(|values: &[f32]| {
                [s.load(values), s.load(&values[n..]), s.load(&values[2 * n..]), s.load(&values[3 * n..])]
            });
            let results = self.scaled(Interleaved(s), negative_sign, read(from), read(sums));
            for (sums, result) in sums.chunks_exact_mut(n).zip(results) {
                s.store(sums, result);
            }
        }
        for (from, sums) in from[grouped..].chunks(n).zip(sums[grouped..].chunks_mut(n)) {
            s.store(sums, self.scaled(s, negative_sign, s.load(from), s.load(sums)));
        }
    }

    /// `negative_sign` is minus one to the power of beta.
    #[inline(always)]
    fn scaled<S: super::interleave::Arithmetic>(self, s: S, negative_sign: f32, x: S::F, sum: S::F) -> S::F {
        if self.beta == 0.0 {
            return x;
        }
        let base = s.mul_add(sum, s.splat(self.alpha), s.splat(self.bias));
        let magnitude = s.mul(x, exp(s, s.mul(log(s, s.abs(base)), s.splat(-self.beta))));
        s.select(s.lt(base, s.splat(0.0)), s.mul(magnitude, s.splat(negative_sign)), magnitude)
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
