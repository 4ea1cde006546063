//! Converts a layer's input and output, where its kernels compute in another type than its tensors have.

use crate::kernels::Isa;
use crate::kernels::epilogue::RowScale;
use crate::kernels::simd::{Lane, Simd, dispatch};
use crate::threads::{Disjoint, Pool};

/// How a dynamic-range layer quantises its float input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Symmetry {
    /// From -127 to 127, with no zero point.
    Symmetric,
    /// The whole range of `i8`, fitted to the values and zero.
    Asymmetric,
}

/// Cuts `values` into as many equal rows as there are `scales`, and quantises each to a range that is fitted to it.
pub(crate) fn quantize_rows(
    isa: Isa,
    symmetry: Symmetry,
    values: &[f32],
    quantized: &mut [i8],
    scales: &mut [RowScale],
    pool: &Pool,
) {
    let (len, quantized) = (values.len() / scales.len().max(1), Disjoint::new(quantized));
    pool.for_rows(scales, 1, len, &|first, scales| {
        for (row, scale) in (first..).zip(scales) {
            // SAFETY: each row is in one task.
            *scale =
                quantize_to_fit(isa, symmetry, &values[row * len..][..len], unsafe { quantized.slice(row * len, len) });
        }
    });
}

fn quantize_to_fit(isa: Isa, symmetry: Symmetry, values: &[f32], quantized: &mut [i8]) -> RowScale {
    dispatch!(isa, |s| {
        let (fitted, inverse) = fit(s, symmetry, values);
        for_vectors(
            s,
            values.len(),
            #[inline(always)]
            |at, count| {
                let stored = quantize(s, s.load(&values[at..][..count]), inverse, fitted.zero_point);
                s.store_int(&mut quantized[at..][..count], s.to_int(stored));
            },
        );
        fitted
    })
}

/// The real values that [`quantize_rows`] would give for one row.
pub(crate) fn round_to_fit(isa: Isa, symmetry: Symmetry, values: &[f32], rounded: &mut [f32]) {
    dispatch!(isa, |s| {
        let (RowScale { scale, zero_point }, inverse) = fit(s, symmetry, values);
        for at in (0..values.len()).step_by(isa.lanes()) {
            let stored = quantize(s, s.load(&values[at..]), inverse, zero_point);
            s.store(&mut rounded[at..], s.mul(s.sub(stored, s.splat(zero_point as f32)), s.splat(scale)));
        }
    });
}

/// Takes the zero point off, which leaves whole numbers that floats hold exactly.
pub(crate) fn center<T: Lane>(isa: Isa, stored: &[T], zero_point: i32, centered: &mut [f32]) {
    dispatch!(isa, |_s| {
        centered.iter_mut().zip(stored).for_each(|(to, &from)| *to = (from.into() - zero_point) as f32);
    });
}

/// Scales rows of float sums by their channels' `factors`, and rounds them to stored values within `bounds`.
pub(crate) fn requantize<T: Lane>(
    isa: Isa,
    sums: &[f32],
    factors: &[f32],
    zero_point: i32,
    bounds: (i32, i32),
    stored: &mut [T],
) {
    dispatch!(isa, |s| {
        let (min, max) = (s.splat((bounds.0 - zero_point) as f32), s.splat((bounds.1 - zero_point) as f32));
        for (sums, stored) in sums.chunks_exact(factors.len()).zip(stored.chunks_exact_mut(factors.len())) {
            for at in (0..factors.len()).step_by(isa.lanes()) {
                let scaled = s.clamp(s.mul(s.load(&sums[at..]), s.load(&factors[at..])), min, max);
                s.store_int(&mut stored[at..], s.add_int(s.to_int(scaled), s.splat_int(zero_point)));
            }
        }
    });
}

/// Calls `step(at, count)` on whole vectors, and then on what is left.
#[inline(always)]
fn for_vectors<S: Simd>(_: S, len: usize, mut step: impl FnMut(usize, usize)) {
    let whole = len - len % S::LANES;
    for at in (0..whole).step_by(S::LANES) {
        step(at, S::LANES);
    }
    if whole < len {
        step(whole, len - whole);
    }
}

/// The quantisation, and the reciprocal of its scale.
#[inline(always)]
fn fit<S: Simd>(s: S, symmetry: Symmetry, values: &[f32]) -> (RowScale, f32) {
    let (mut lowest, mut highest) = (s.splat(0.0), s.splat(0.0));
    for_vectors(
        s,
        values.len(),
        #[inline(always)]
        |at, count| {
            let vector = s.load(&values[at..][..count]);
            (lowest, highest) = (s.min(lowest, vector), s.max(highest, vector));
        },
    );
    let (below, above) = (s.max_lanes(s.neg(lowest)), s.max_lanes(highest));
    if below == 0.0 && above == 0.0 {
        return (RowScale { scale: 1.0, zero_point: 0 }, 1.0);
    }
    if symmetry == Symmetry::Symmetric {
        let range = below.max(above);
        return (RowScale { scale: range / 127.0, zero_point: 0 }, 127.0 / range);
    }
    let scale = (f64::from(above) + f64::from(below)) / 255.0;
    let zero_point = ((f64::from(below) / scale - 128.0).round() as i32).clamp(-128, 127);
    (RowScale { scale: scale as f32, zero_point }, 1.0 / scale as f32)
}

/// Rounds half away from zero, as LiteRT's reference kernels do.
#[inline(always)]
fn quantize<S: Simd>(s: S, real: S::F, inverse: f32, zero_point: i32) -> S::F {
    let exact = s.add(s.mul(real, s.splat(inverse)), s.splat(zero_point as f32));
    // Setting the last bit moves a tie outwards, and moves no other value across one.
    let outwards = s.with_bits(s.or(s.to_bits(exact), s.splat_int(1)));
    s.clamp(s.round(outwards), s.splat(-128.0), s.splat(127.0))
}
