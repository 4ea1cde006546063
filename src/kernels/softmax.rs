//! Softmax and its logarithm, along rows.

use super::Isa;
use super::arg_extreme::transposed;
use super::cache::{CACHE_LINE, prefetch};
use super::interleave::{Interleaved, WAYS};
use super::lanes::{for_vectors, inlined, map};
use super::reduce::{Extreme, fold_mapped, greatest_byte};
use super::simd::{Simd, dispatch};
use super::vector_math::{Decay, exp_bounded, log};

/// Rows go through each step this many at a time, so that one row's waiting overlaps another's work.
const GROUP: usize = 4;
/// A longer row has enough work of its own.
const LONGEST_GROUPED_ROW: usize = 512;

/// `beta` must not be negative, and `len`, the length of a row, not zero.
pub(crate) fn softmax(isa: Isa, beta: f32, logarithm: bool, len: usize, from: &[f32], to: &mut [f32]) {
    dispatch!(isa, |s| if len <= isa.lanes() {
        short_rows(s, beta, logarithm, len, from, to)
    } else {
        long_rows(s, beta, logarithm, len, from, to)
    })
}

// In the three steps below, a row is longer than a vector. Its last vector overlaps the one before it, since partial loads
// and stores are slow, above all where a load follows a store.

#[inline(always)]
fn greatest<S: Simd>(s: S, row: &[f32]) -> f32 {
    if row.len() > LONGEST_GROUPED_ROW {
        return fold_mapped::<S, f32, Extreme>(s, row, inlined!(|x| x));
    }
    let mut max = s.load(&row[row.len() - S::LANES..][..S::LANES]);
    for vector in row.chunks_exact(S::LANES) {
        max = s.max(s.load(vector), max);
    }
    s.max_lanes(max)
}

/// Sets `to` to `exp((from - max) * beta)`, and returns their sum.
#[inline(always)]
fn exponentiate<S: Simd>(s: S, from: &[f32], max: f32, beta: f32, to: &mut [f32]) -> f32 {
    let n = S::LANES;
    let len = to.len();
    let from = &from[..len];
    let max = s.splat(max);
    let decay = Decay::new(beta);
    let zero = s.splat(0.0);
    let exponent = inlined!(|at: usize| s.sub(s.load(&from[at..][..n]), max));
    let mut sum = zero;
    let mut at = 0;
    while at + WAYS * n <= len {
        let exponents = [exponent(at), exponent(at + n), exponent(at + 2 * n), exponent(at + 3 * n)];
        // The search for the next row's maximum has no arithmetic to hide its waiting behind.
        for line in (0..WAYS * size_of::<S::F>()).step_by(CACHE_LINE) {
            prefetch(from.as_ptr().wrapping_add(len + at).cast::<u8>().wrapping_add(line));
        }
        let powers @ [a, b, c, d] = decay.of(Interleaved(s), exponents);
        sum = s.add(sum, s.add(s.add(a, b), s.add(c, d)));
        for (way, &power) in powers.iter().enumerate() {
            s.store(&mut to[at + way * n..][..n], power);
        }
        at += WAYS * n;
    }
    while at < len {
        let start = at.min(len - n);
        let power = decay.of(s, exponent(start));
        sum = s.add(sum, s.select(s.first_lanes(at - start), zero, power));
        s.store(&mut to[start..][..n], power);
        at += n;
    }
    s.sum_lanes(sum)
}

#[inline(always)]
fn scale<S: Simd>(s: S, row: &mut [f32], factor: f32) {
    let factor = s.splat(factor);
    let last_start = row.len() - S::LANES;
    let last = s.load(&row[last_start..][..S::LANES]);
    for vector in row.chunks_exact_mut(S::LANES) {
        s.store(vector, s.mul(s.load(vector), factor));
    }
    s.store(&mut row[last_start..][..S::LANES], s.mul(last, factor));
}

#[inline(always)]
fn long_rows<S: Simd>(s: S, beta: f32, logarithm: bool, len: usize, from: &[f32], to: &mut [f32]) {
    let group = if len <= LONGEST_GROUPED_ROW { GROUP * len } else { len };
    for (from, to) in from.chunks(group).zip(to.chunks_mut(group)) {
        let mut maxima = [0.0; GROUP];
        let mut sums = [0.0; GROUP];
        for (max, from) in maxima.iter_mut().zip(from.chunks(len)) {
            *max = greatest(s, from);
        }
        for (row, (from, to)) in from.chunks(len).zip(to.chunks_mut(len)).enumerate() {
            sums[row] = exponentiate(s, from, maxima[row], beta, to);
        }
        for (row, (from, to)) in from.chunks(len).zip(to.chunks_mut(len)).enumerate() {
            if logarithm {
                let max = s.splat(maxima[row]);
                let offset = s.neg(log(s, s.splat(sums[row])));
                map(s, from, to, inlined!(|x| s.mul_add(s.sub(x, max), s.splat(beta), offset)));
            } else {
                scale(s, to, 1.0 / sums[row]);
            }
        }
    }
}

/// Gives each lane a row.
#[inline(always)]
fn short_rows<S: Simd>(s: S, beta: f32, logarithm: bool, len: usize, from: &[f32], to: &mut [f32]) {
    for start in (0..to.len()).step_by(S::LANES * len) {
        let mut square = transposed(s, &from[start..], len);
        let mut max = square[0];
        let mut sum = s.splat(0.0);
        for &column in &square[1..len] {
            max = s.max(column, max);
        }
        for column in &mut square[..len] {
            let exponent = s.mul(s.sub(*column, max), s.splat(beta));
            let power = exp_bounded(s, exponent);
            *column = if logarithm { exponent } else { power };
            sum = s.add(sum, power);
        }
        let one = s.splat(1.0);
        let (factor, offset) = if logarithm { (one, s.neg(log(s, sum))) } else { (s.div(one, sum), s.splat(0.0)) };
        for column in &mut square[..len] {
            *column = s.mul_add(*column, factor, offset);
        }
        s.transpose(&mut square);
        // Each store runs over into the rows after it, which are stored later.
        for (&row, at) in square[..S::LANES].iter().zip((start..to.len()).step_by(len)) {
            match to[at..].get_mut(..S::LANES) {
                Some(whole) => s.store(whole, row),
                None => s.store(&mut to[at..], row),
            }
        }
    }
}

/// Softmax of 8-bit rows, with the same bits on every CPU.
pub(crate) struct ByteSoftmax {
    /// `exp(-step * index)`, scaled by 2³⁰.
    powers: [u32; 256],
    step: f32,
    /// What makes the stored bytes sort as unsigned.
    flip: u8,
}

impl ByteSoftmax {
    const ONE: f64 = (1 << 30) as f64;

    /// `step` is the input's scale times beta, and not negative.
    pub fn new(step: f32, signed: bool) -> Self {
        let ratio = libm::exp(-f64::from(step));
        let mut power = Self::ONE;
        let powers = std::array::from_fn(|_| {
            let entry = (power + 0.5) as u32;
            power = if entry == 0 { 0.0 } else { power * ratio };
            entry
        });
        Self { powers, step, flip: if signed { 0x80 } else { 0 } }
    }

    /// For whole rows of `len` elements, which is not zero.
    pub fn rows(&self, isa: Isa, logarithm: bool, len: usize, from: &[u8], to: &mut [f32]) {
        dispatch!(isa, |s| self.rows_in_vectors(s, logarithm, len, from, to))
    }

    #[inline(always)]
    fn rows_in_vectors<S: Simd>(&self, s: S, logarithm: bool, len: usize, from: &[u8], to: &mut [f32]) {
        /// Rows go through each step this many at a time, so that no step waits for the one before.
        const ROWS: usize = 16;
        let group = len.saturating_mul(ROWS);
        for (from, to) in from.chunks(group).zip(to.chunks_mut(group)) {
            let mut maxima = [0; ROWS];
            let mut sums = [0; ROWS];
            for (max, row) in maxima.iter_mut().zip(from.chunks(len)) {
                *max = greatest_byte(row, self.flip);
            }
            for (row, (from, to)) in from.chunks(len).zip(to.chunks_mut(len)).enumerate() {
                sums[row] = self.look_up(logarithm, maxima[row], from, bytemuck::cast_slice_mut(to));
            }
            for (&sum, row) in sums.iter().zip(to.chunks_mut(len)) {
                let factor = s.splat(if logarithm { -self.step } else { 1.0 / sum as f32 });
                let offset = s.splat(if logarithm { libm::log(sum as f64 / Self::ONE) as f32 } else { 0.0 });
                for_vectors::<S>(
                    row.len(),
                    inlined!(|at, count| {
                        let part = &mut row[at..at + count];
                        s.store(part, s.sub(s.mul(s.to_float(s.to_bits(s.load(part))), factor), offset))
                    }),
                );
            }
        }
    }

    /// Writes each element's power or, for the logarithm, its steps below `max`. Returns the sum of the powers.
    // Apart from the vector code, where the compiler would make this a slower loop of gathers.
    #[inline(never)]
    fn look_up(&self, logarithm: bool, max: u8, from: &[u8], to: &mut [u32]) -> i64 {
        let mut sum = 0;
        for (to, byte) in to.iter_mut().zip(from) {
            let below = max - (byte ^ self.flip);
            let power = self.powers[usize::from(below)];
            sum += i64::from(power);
            *to = if logarithm { below.into() } else { power };
        }
        sum
    }
}
