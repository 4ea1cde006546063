//! Softmax and its logarithm, along rows.

use super::Isa;
use super::arg_extreme::transposed;
use super::interleave::{Interleaved, WAYS, map_interleaved};
use super::lanes::{inlined, map, update};
use super::reduce::{Extreme, fold_mapped};
use super::simd::{Simd, dispatch};
use super::vector_math::{exp_bounded, log};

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

/// Sets `to` to `exp((from - max) * beta)`, and returns their sum.
#[inline(always)]
fn exponentiate<S: Simd>(s: S, from: &[f32], max: f32, beta: f32, to: &mut [f32]) -> f32 {
    let zero = s.splat(0.0);
    let max = s.splat(max);
    let beta = s.splat(beta);
    let mut sum = zero;
    let mut rest = zero;
    let exponent = inlined!(|x| s.mul(s.sub(x, max), beta));
    let several = inlined!(|[a, b, c, d]: [S::F; WAYS]| {
        let [a, b, c, d] = exp_bounded(Interleaved(s), [exponent(a), exponent(b), exponent(c), exponent(d)]);
        sum = s.add(sum, s.add(s.add(a, b), s.add(c, d)));
        [a, b, c, d]
    });
    let one = inlined!(|x, count| {
        let power = exp_bounded(s, exponent(x));
        rest = s.add(rest, if count == S::LANES { power } else { s.select(s.first_lanes(count), power, zero) });
        power
    });
    map_interleaved(s, from, to, several, one);
    s.sum_lanes(s.add(sum, rest))
}

#[inline(always)]
fn long_rows<S: Simd>(s: S, beta: f32, logarithm: bool, len: usize, from: &[f32], to: &mut [f32]) {
    let group = if len <= LONGEST_GROUPED_ROW { GROUP * len } else { len };
    for (from, to) in from.chunks(group).zip(to.chunks_mut(group)) {
        let mut maxima = [0.0; GROUP];
        let mut sums = [0.0; GROUP];
        for (max, from) in maxima.iter_mut().zip(from.chunks(len)) {
            *max = fold_mapped::<S, f32, Extreme>(s, from, inlined!(|x| x));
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
                let factor = s.splat(1.0 / sums[row]);
                update(s, to, inlined!(|power| s.mul(power, factor)));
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

    pub fn row(&self, logarithm: bool, from: &[u8], to: &mut [f32]) {
        let max = from.iter().fold(0, |max, byte| max.max(byte ^ self.flip));
        let mut sum = 0u64;
        for (to, byte) in to.iter_mut().zip(from) {
            let below = max - (byte ^ self.flip);
            let power = self.powers[usize::from(below)];
            sum += u64::from(power);
            *to = if logarithm { below.into() } else { power as f32 };
        }
        let (factor, offset) =
            if logarithm { (-self.step, libm::log(sum as f64 / Self::ONE) as f32) } else { (1.0 / sum as f32, 0.0) };
        to.iter_mut().for_each(|to| *to = *to * factor - offset);
    }
}
