//! Converts a layer's input and output, where its kernels compute in another type than its tensors have.

use crate::kernels::Isa;
use crate::kernels::epilogue::RowScale;
use crate::kernels::lanes::{ByteRange, inlined};
use crate::kernels::simd::{Lane, Simd, dispatch};
use crate::threads::{Disjoint, Pool};

/// How a dynamic-range layer quantises its float input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Symmetry {
    /// From -127 to 127, with no zero point.
    Symmetric,
    /// The whole range of `i8`, fitted to the values and zero.
    Asymmetric,
    /// The same range, rounded as XNNPACK does: ties go to even, before the zero point is added.
    AsymmetricToEven,
}

/// Cuts `values` into as many equal rows as there are `scales`, and quantises each to a range that is fitted to it.
/// The bytes are `i8`, with the bits of `flip` inverted: none, or the top one.
pub(crate) fn quantize_rows(
    isa: Isa,
    symmetry: Symmetry,
    values: &[f32],
    flip: u8,
    quantized: &mut [u8],
    scales: &mut [RowScale],
    pool: &Pool,
) {
    let len = values.len() / scales.len().max(1);
    let quantize = |values: &[f32], quantized: &mut [u8], scales: &mut [RowScale]| {
        dispatch!(isa, |s| quantize_part(s, symmetry, len, values, flip, quantized, scales));
    };
    // A stream's one row takes little longer than asking the pool.
    if scales.len() == 1 {
        return quantize(values, quantized, scales);
    }
    let quantized = Disjoint::new(quantized);
    pool.for_rows(scales, 1, len, &|first, scales| {
        // SAFETY: `for_rows` gives each scale to one task, and only that task takes the scale's row.
        let quantized = unsafe { quantized.slice(first * len, scales.len() * len) };
        quantize(&values[first * len..], quantized, scales);
    });
}

/// Fitting a row is a long chain of steps. So several short rows are fitted before any is quantised, and their chains
/// overlap.
#[inline(always)]
fn quantize_part<S: Simd>(
    s: S,
    symmetry: Symmetry,
    len: usize,
    values: &[f32],
    flip: u8,
    quantized: &mut [u8],
    scales: &mut [RowScale],
) {
    const MOST_ROWS: usize = 16;
    /// This many stay in the first-level cache between the two steps.
    const MOST_VALUES: usize = 4096;
    let at_once = (MOST_VALUES / len.max(1)).clamp(1, MOST_ROWS);
    let bytes = ByteRange::new(flip != 0, if flip == 0 { <i8 as Lane>::RANGE } else { <u8 as Lane>::RANGE });
    let mut fits = [Fit::default(); MOST_ROWS];
    for (first, scales) in (0..).step_by(at_once).zip(scales.chunks_mut(at_once)) {
        for (row, fit) in (first..).zip(&mut fits[..scales.len()]) {
            *fit = Fit::new(s, symmetry, &values[row * len..][..len]);
        }
        for (row, (scale, fit)) in (first..).zip(scales.iter_mut().zip(&fits)) {
            let values = &values[row * len..][..len];
            let quantized = &mut quantized[row * len..][..len];
            // SAFETY: `fill` asks only for elements of `quantized`, which is as long as `values`.
            let steps =
                inlined!(|at: usize, count: usize| fit.steps(s, unsafe { s.read(values.as_ptr().add(at), count) }));
            bytes.fill(s, quantized, steps);
            *scale = fit.row;
        }
    }
}

/// The real values that [`quantize_rows`] would give for one row.
pub(crate) fn round_to_fit(isa: Isa, symmetry: Symmetry, values: &[f32], rounded: &mut [f32]) {
    dispatch!(isa, |s| {
        let fit = Fit::new(s, symmetry, values);
        for at in (0..values.len()).step_by(isa.lanes()) {
            let stored = s.to_float(fit.steps(s, s.load(&values[at..])));
            let stored = s.clamp(stored, s.splat(Fit::LOWEST), s.splat(Fit::HIGHEST));
            let steps = s.sub(stored, s.splat(fit.row.zero_point as f32));
            s.store(&mut rounded[at..], s.mul(steps, s.splat(fit.row.scale)));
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
        let min = s.splat((bounds.0 - zero_point) as f32);
        let max = s.splat((bounds.1 - zero_point) as f32);
        for (sums, stored) in sums.chunks_exact(factors.len()).zip(stored.chunks_exact_mut(factors.len())) {
            for at in (0..factors.len()).step_by(isa.lanes()) {
                let scaled = s.clamp(s.mul(s.load(&sums[at..]), s.load(&factors[at..])), min, max);
                s.store_int(&mut stored[at..], s.add_int(s.to_int(scaled), s.splat_int(zero_point)));
            }
        }
    });
}

/// The quantisation that fits one row.
#[derive(Clone, Copy, Default)]
struct Fit {
    row: RowScale,
    /// The reciprocal of the scale.
    steps_per_unit: f32,
    rounds_to_even: bool,
}

impl Fit {
    const LOWEST: f32 = i8::MIN as f32;
    const HIGHEST: f32 = i8::MAX as f32;
    const STEPS: f32 = Self::HIGHEST - Self::LOWEST;

    #[inline(always)]
    fn new<S: Simd>(s: S, symmetry: Symmetry, values: &[f32]) -> Self {
        let mut lowest = s.splat(0.0);
        let mut highest = s.splat(0.0);
        let groups = values.chunks_exact(4 * S::LANES);
        for rest in groups.remainder().chunks(S::LANES) {
            lowest = s.min(lowest, s.load(rest));
            highest = s.max(highest, s.load(rest));
        }
        for group in groups {
            let read = inlined!(|vector: usize| s.load(&group[vector * S::LANES..][..S::LANES]));
            lowest = s.min(lowest, s.min(s.min(read(0), read(1)), s.min(read(2), read(3))));
            highest = s.max(highest, s.max(s.max(read(0), read(1)), s.max(read(2), read(3))));
        }
        Self::of_range(symmetry, s.max_lanes(s.neg(lowest)), s.max_lanes(highest))
    }

    /// For values that reach so far below zero, and so far above it.
    #[inline(always)]
    fn of_range(symmetry: Symmetry, below: f32, above: f32) -> Self {
        let fit = |scale: f32, steps_per_unit: f32, zero_point: i32| Self {
            row: RowScale { scale, zero_point: zero_point.clamp(i8::MIN.into(), i8::MAX.into()) },
            steps_per_unit,
            rounds_to_even: symmetry == Symmetry::AsymmetricToEven,
        };
        match symmetry {
            _ if below == 0.0 && above == 0.0 => fit(1.0, 1.0, 0),
            Symmetry::Symmetric => fit(below.max(above) / Self::HIGHEST, Self::HIGHEST / below.max(above), 0),
            Symmetry::Asymmetric => {
                let scale = (f64::from(above) + f64::from(below)) / f64::from(Self::STEPS);
                let zero_point = (f64::from(below) / scale + f64::from(Self::LOWEST)).round();
                fit(scale as f32, 1.0 / scale as f32, zero_point as i32)
            }
            Symmetry::AsymmetricToEven => {
                // Halving is exact, and keeps the span of the largest floats finite.
                let steps_per_unit = (Self::STEPS / 2.0) / (above / 2.0 + below / 2.0);
                let zero_point = (below * steps_per_unit + Self::LOWEST).round_ties_even();
                fit(1.0 / steps_per_unit, steps_per_unit, zero_point as i32)
            }
        }
    }

    /// The stored values, before they are cut to the range of `i8`.
    #[inline(always)]
    fn steps<S: Simd>(self, s: S, real: S::F) -> S::I {
        let steps = s.mul(real, s.splat(self.steps_per_unit));
        if self.rounds_to_even {
            return s.add_int(s.to_int(steps), s.splat_int(self.row.zero_point));
        }
        // LiteRT's own kernels round ties away from zero. Setting the last bit moves a tie outwards, and moves no other
        // value across one.
        let shifted = s.add(steps, s.splat(self.row.zero_point as f32));
        s.to_int(s.with_bits(s.or(s.to_bits(shifted), s.splat_int(1))))
    }
}
