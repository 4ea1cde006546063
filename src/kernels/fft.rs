//! Fourier transforms whose length is a power of two.
//!
//! Each lane of a vector carries a transform of its own, so the butterflies need no shuffles and the same code serves
//! every instruction set. The work area holds one point after another: a vector of real parts, then one of imaginary.

use super::Isa;
use super::simd::{MAX_LANES, Simd, dispatch};
use crate::error::Result;
use crate::tensor::try_filled;

/// What to write for each frequency.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Spectrum {
    /// The real part, then the imaginary.
    Complex,
    Power,
    Magnitude,
}

/// A plan for transforms of one length.
pub(crate) struct Fft {
    isa: Isa,
    len: usize,
    /// `exp(-2πik / len)` for each `k` below `len / 2`.
    twiddles: Vec<[f32; 2]>,
}

impl Fft {
    /// `len` must be a power of two.
    pub fn new(isa: Isa, len: usize) -> Result<Self> {
        let mut twiddles = try_filled(len / 2, [0.0; 2])?;
        for (index, twiddle) in twiddles.iter_mut().enumerate() {
            let (sine, cosine) = libm::sincos(-std::f64::consts::TAU * index as f64 / len as f64);
            *twiddle = [cosine as f32, sine as f32];
        }
        Ok(Self { isa, len, twiddles })
    }

    /// How many transforms cost as much as one.
    pub fn batch(&self) -> usize {
        self.isa.lanes()
    }

    /// The elementwise operations in a [`Self::batch`], roughly.
    pub fn batch_cost(&self) -> usize {
        self.len.saturating_mul(self.batch() * (self.len.ilog2() as usize + 1))
    }

    /// The floats that [`Self::real`] writes for one frame.
    pub fn row_len(&self, spectrum: Spectrum) -> usize {
        (self.len / 2 + 1) * if spectrum == Spectrum::Complex { 2 } else { 1 }
    }

    /// The size of the work area of [`Self::real`]. [`Self::columns`] needs twice as much.
    pub fn work_bytes(&self) -> usize {
        (self.len + 2 * MAX_LANES).saturating_mul(self.batch() * size_of::<f32>())
    }

    /// Fills each row of `output` with the spectrum of `frame(row)`, which is cut or padded with zeros to the plan's
    /// length, and multiplied by `window` unless that is empty.
    pub fn real<'a>(
        &self,
        frame: &dyn Fn(usize) -> &'a [f32],
        window: &[f32],
        spectrum: Spectrum,
        output: &mut [f32],
        work: &mut [f32],
    ) {
        let row_len = self.row_len(spectrum);
        let batch = self.batch();
        let points = self.len.div_ceil(2);
        for (group, rows) in output.chunks_mut(row_len * batch).enumerate() {
            let mut frames: [&[f32]; MAX_LANES] = [&[]; MAX_LANES];
            for (lane, slot) in frames[..rows.len() / row_len].iter_mut().enumerate() {
                let frame = frame(group * batch + lane);
                *slot = &frame[..frame.len().min(self.len)];
            }
            // Even samples become real parts and odd ones imaginary, which halves the transform.
            dispatch!(self.isa, |s| gather(s, &frames, window, points, work));
            self.butterflies(points, work);
            dispatch!(self.isa, |s| {
                self.separate(s, points, work);
                if spectrum != Spectrum::Complex {
                    squares(s, spectrum == Spectrum::Magnitude, row_len, work);
                }
                scatter(s, work, row_len, rows);
            });
        }
    }

    /// Transforms, in place, each column of complex matrices that are `width` wide and as high as the plan is long.
    pub fn columns(&self, matrices: &mut [[f32; 2]], width: usize, work: &mut [f32]) {
        let lanes = self.batch();
        // Narrow matrices share a batch.
        let columns = matrices.len() / self.len;
        let mut batch = [0; MAX_LANES];
        for first in (0..columns).step_by(lanes) {
            // A compiler that knew how few these are would unroll each loop over them in full.
            let tops = std::hint::black_box(&mut batch[..lanes.min(columns - first)]);
            for (top, column) in tops.iter_mut().zip(first..) {
                *top = column / width * self.len * width + column % width;
            }
            if tops.len() < lanes {
                work[..2 * lanes * self.len].fill(0.0);
            }
            for row in 0..self.len {
                let (reals, imaginaries) = work[2 * lanes * reversed(row, self.len)..].split_at_mut(lanes);
                for ((re, im), top) in reals.iter_mut().zip(imaginaries).zip(&*tops) {
                    [*re, *im] = matrices[top + row * width];
                }
            }
            self.butterflies(self.len, work);
            for row in 0..self.len {
                let (reals, imaginaries) = work[2 * lanes * row..].split_at(lanes);
                for ((&re, &im), top) in reals.iter().zip(imaginaries).zip(&*tops) {
                    matrices[top + row * width] = [re, im];
                }
            }
        }
    }

    /// The complex transform of `points` points that stand in bit-reversed order.
    fn butterflies(&self, points: usize, work: &mut [f32]) {
        dispatch!(self.isa, |s| self.stages(s, points, work));
    }

    #[inline(always)]
    fn stages<S: Simd>(&self, s: S, points: usize, work: &mut [f32]) {
        let size = 2 * S::LANES;
        let work = &mut work[..points * size];
        let mut span = 1;
        if points.ilog2() % 2 == 1 {
            for pair in work.chunks_exact_mut(2 * size) {
                let (first, second) = pair.split_at_mut(size);
                let (sum, difference) = Point::load(s, first).butterfly(Point::load(s, second));
                sum.store(first);
                difference.store(second);
            }
            span = 2;
        }
        // Two stages at a time, for half the loads and stores.
        while span < points {
            let step = self.len / (4 * span);
            for block in work.chunks_exact_mut(4 * span * size) {
                let (low, high) = block.split_at_mut(2 * span * size);
                let (first, second) = low.split_at_mut(span * size);
                let (third, fourth) = high.split_at_mut(span * size);
                let low = first.chunks_exact_mut(size).zip(second.chunks_exact_mut(size));
                let high = third.chunks_exact_mut(size).zip(fourth.chunks_exact_mut(size));
                for (index, ((first, second), (third, fourth))) in low.zip(high).enumerate() {
                    let inner = self.twiddles[2 * index * step];
                    let outer = self.twiddles[index * step];
                    let (a, b) = Point::load(s, first).butterfly(Point::load(s, second).times(inner));
                    let (c, d) = Point::load(s, third).butterfly(Point::load(s, fourth).times(inner));
                    let (a, c) = a.butterfly(c.times(outer));
                    let (b, d) = b.butterfly(d.times([outer[1], -outer[0]]));
                    a.store(first);
                    b.store(second);
                    c.store(third);
                    d.store(fourth);
                }
            }
            span *= 4;
        }
    }

    /// Turns the transform of the paired samples into the `points + 1` frequencies of the real signal.
    #[inline(always)]
    fn separate<S: Simd>(&self, s: S, points: usize, work: &mut [f32]) {
        let size = 2 * S::LANES;
        let Point { re, im, .. } = Point::load(s, work);
        let zero = s.splat(0.0);
        let half = s.splat(0.5);
        Point { s, re: s.add(re, im), im: zero }.store(work);
        Point { s, re: s.sub(re, im), im: zero }.store(&mut work[points * size..]);
        for index in 1..=points / 2 {
            let low = index * size;
            let high = (points - index) * size;
            let (sum, difference) = Point::load(s, &work[low..]).butterfly(Point::load(s, &work[high..]).conjugate());
            let [cosine, sine] = self.twiddles[index];
            let even = Point { s, re: s.mul(sum.re, half), im: s.mul(sum.im, half) };
            let (forward, mirrored) = even.butterfly(difference.times([0.5 * sine, -0.5 * cosine]));
            forward.store(&mut work[low..]);
            mirrored.conjugate().store(&mut work[high..]);
        }
    }
}

/// A complex number in each lane.
#[derive(Clone, Copy)]
struct Point<S: Simd> {
    s: S,
    re: S::F,
    im: S::F,
}

impl<S: Simd> Point<S> {
    #[inline(always)]
    fn load(s: S, from: &[f32]) -> Self {
        Self { s, re: s.load(&from[..S::LANES]), im: s.load(&from[S::LANES..2 * S::LANES]) }
    }

    #[inline(always)]
    fn store(self, to: &mut [f32]) {
        self.s.store(&mut to[..S::LANES], self.re);
        self.s.store(&mut to[S::LANES..2 * S::LANES], self.im);
    }

    /// The sum and the difference.
    #[inline(always)]
    fn butterfly(self, other: Self) -> (Self, Self) {
        let Self { s, re, im } = self;
        let sum = Self { s, re: s.add(re, other.re), im: s.add(im, other.im) };
        (sum, Self { s, re: s.sub(re, other.re), im: s.sub(im, other.im) })
    }

    /// Unfused, so that a quantised model gets the same spectrum on every CPU.
    #[inline(always)]
    fn times(self, [cosine, sine]: [f32; 2]) -> Self {
        let Self { s, re, im } = self;
        let cosine = s.splat(cosine);
        let sine = s.splat(sine);
        Self { s, re: s.sub(s.mul(re, cosine), s.mul(im, sine)), im: s.add(s.mul(re, sine), s.mul(im, cosine)) }
    }

    #[inline(always)]
    fn conjugate(self) -> Self {
        Self { im: self.s.neg(self.im), ..self }
    }
}

/// `index` with the bits that count to `len` in reverse order.
#[inline(always)]
fn reversed(index: usize, len: usize) -> usize {
    index.reverse_bits().checked_shr(usize::BITS - len.ilog2()).unwrap_or(0)
}

/// Puts a frame in each lane of the work area, as `points` pairs of samples in bit-reversed order.
#[inline(always)]
fn gather<S: Simd>(s: S, frames: &[&[f32]; MAX_LANES], window: &[f32], points: usize, work: &mut [f32]) {
    for start in (0..2 * points).step_by(S::LANES) {
        let weights = if window.is_empty() { s.splat(1.0) } else { load_padded(s, window, start) };
        let mut square = [weights; MAX_LANES];
        for (row, frame) in square[..S::LANES].iter_mut().zip(frames) {
            *row = s.mul(weights, load_padded(s, frame, start));
        }
        s.transpose(&mut square);
        for (index, pair) in (start / 2..points).zip(square[..S::LANES].chunks_exact(2)) {
            Point { s, re: pair[0], im: pair[1] }.store(&mut work[2 * S::LANES * reversed(index, points)..]);
        }
    }
}

/// A vector from `start` on, with zeros past the end. Even with no lane set, a masked load from no memory is very slow.
#[inline(always)]
fn load_padded<S: Simd>(s: S, values: &[f32], start: usize) -> S::F {
    if start < values.len() { s.load(&values[start..]) } else { s.splat(0.0) }
}

/// Replaces the first `count` points with one vector each: the squared magnitude, or its root.
#[inline(always)]
fn squares<S: Simd>(s: S, root: bool, count: usize, work: &mut [f32]) {
    for index in 0..count {
        let Point { re, im, .. } = Point::load(s, &work[2 * S::LANES * index..]);
        let power = s.add(s.mul(re, re), s.mul(im, im));
        s.store(&mut work[S::LANES * index..][..S::LANES], if root { s.sqrt(power) } else { power });
    }
}

/// Copies each lane of the work area to a row.
#[inline(always)]
fn scatter<S: Simd>(s: S, work: &[f32], row_len: usize, rows: &mut [f32]) {
    let count = rows.len() / row_len;
    for (start, vectors) in (0..row_len).step_by(S::LANES).zip(work.chunks_exact(S::LANES * S::LANES)) {
        let mut square = [s.splat(0.0); MAX_LANES];
        for (row, vector) in square.iter_mut().zip(vectors.chunks_exact(S::LANES)) {
            *row = s.load(vector);
        }
        s.transpose(&mut square);
        for (lane, &values) in square[..count].iter().enumerate() {
            s.store(&mut rows[lane * row_len + start..(lane + 1) * row_len], values);
        }
    }
}
