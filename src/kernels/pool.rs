//! The maximum or the mean of each window of a channels-last tensor. Padding takes no part in either.

use std::marker::PhantomData;

use half::f16;

use super::lanes::{SAMPLES_HALVES, Sample, with_sample};
use super::simd::{MAX_LANES, Simd, dispatch};
use super::{Clamp, Isa, Slide};
use crate::tensor::{DType, Element, cast, cast_mut};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PoolFunction {
    Average,
    Max,
    /// The root of the mean square.
    L2,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct PoolKernel {
    pub function: PoolFunction,
    /// That of a [`Sample`]; float32 for [`PoolFunction::L2`].
    pub dtype: DType,
    /// Depth, height and width.
    pub slides: [Slide; 3],
    pub channels: usize,
    /// In stored values.
    pub clamp: Clamp,
}

impl PoolKernel {
    /// The most input rows under one window.
    pub fn most_rows(&self) -> usize {
        self.slides[..2].iter().map(|slide| slide.kernel.min(slide.input)).product()
    }

    /// Computes whole output rows from `first` on. `rows` has room for [`Self::most_rows`].
    pub fn run(&self, isa: Isa, from: &[u8], first: usize, to: &mut [u8], rows: &mut [usize]) {
        let Self { clamp, dtype, .. } = *self;
        match (self.function, dtype) {
            (PoolFunction::Max, DType::I8 | DType::U8) => {
                let window = ByteMax { flip: if dtype == DType::U8 { 0x80 } else { 0 }, clamp };
                dispatch!(isa, |s| self.rows(s, window, from, first, to, rows))
            }
            (PoolFunction::Max, DType::I16) => {
                dispatch!(isa, |s| self.rows(s, Max::<i16>(clamp, PhantomData), cast(from), first, cast_mut(to), rows))
            }
            (PoolFunction::Max, DType::F16) if SAMPLES_HALVES => {
                dispatch!(isa, |s| self.rows(s, Max::<f16>(clamp, PhantomData), cast(from), first, cast_mut(to), rows))
            }
            (PoolFunction::Max, _) => {
                dispatch!(isa, |s| self.rows(s, Max::<f32>(clamp, PhantomData), cast(from), first, cast_mut(to), rows))
            }
            (PoolFunction::L2, _) => {
                let window = Mean::<f32, true>(clamp, PhantomData);
                dispatch!(isa, |s| self.rows(s, window, cast(from), first, cast_mut(to), rows))
            }
            (PoolFunction::Average, _) if self.needs_integer_sums() => {
                dispatch!(isa, |_s| self.average_int16(cast(from), first, cast_mut(to), rows))
            }
            (PoolFunction::Average, _) => with_sample!(dtype, |T| {
                let window = Mean::<T, false>(clamp, PhantomData);
                dispatch!(isa, |s| self.rows(s, window, cast(from), first, cast_mut(to), rows))
            }),
        }
    }

    /// Whether this is a mean of so many int16 values that a float would round it to the wrong step now and then.
    pub fn needs_integer_sums(&self) -> bool {
        const MOST_TAPS_IN_FLOATS: usize = 32;
        let taps = self.most_rows().saturating_mul(self.slides[2].kernel.min(self.slides[2].input));
        self.function == PoolFunction::Average && self.dtype == DType::I16 && taps > MOST_TAPS_IN_FLOATS
    }

    /// Rounds ties away from zero.
    #[inline(always)]
    fn average_int16(&self, from: &[i16], first: usize, to: &mut [i16], rows: &mut [usize]) {
        const STRIP: usize = 64;
        let width = self.slides[2];
        for (row, to) in (first..).zip(to.chunks_exact_mut(width.output * self.channels)) {
            let rows = self.rows_under(row, rows);
            for (x, to) in to.chunks_exact_mut(self.channels).enumerate() {
                let count = (rows.len() * width.taps(x).len()).max(1) as i64;
                for (channel, to) in (0..).step_by(STRIP).zip(to.chunks_mut(STRIP)) {
                    let mut sums = [0i64; STRIP];
                    for row in rows {
                        for column in width.taps(x).filter_map(|tap| width.source(x, tap)) {
                            let pixel = &from[row + column * self.channels + channel..][..to.len()];
                            sums.iter_mut().zip(pixel).for_each(|(sum, &value)| *sum += i64::from(value));
                        }
                    }
                    for (to, sum) in to.iter_mut().zip(sums) {
                        *to = self.clamp.apply(((sum + sum.signum() * (count / 2)) / count) as f32) as i16;
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn rows<S: Simd, W: Window<S>>(
        &self,
        s: S,
        window: W,
        from: &[W::T],
        first: usize,
        to: &mut [W::T],
        rows: &mut [usize],
    ) {
        let width = self.slides[2];
        let channels = self.channels;
        let interior = width.interior();
        let tap_step = width.dilation.min(width.input) * channels;
        let row_len = width.output * channels;
        let rounded = channels.next_multiple_of(W::STEP);
        for (row, row_start) in (first..).zip((0..to.len()).step_by(row_len)) {
            let rows = self.rows_under(row, rows);
            assert!(row_start + row_len <= to.len());
            assert!(rows.last().is_none_or(|last| last + width.input * channels <= from.len()));
            let mut x = 0;
            while x < width.output {
                let taps = width.taps(x);
                let start = width.source(x, taps.start).unwrap_or(0) * channels;
                let at = row_start + x * channels;
                let step = width.stride.min(width.input) * channels;
                let count = rows.len() * taps.len();
                // Whole vectors run over into the next pixel, which is written later. That must stop at the ends.
                let last = rows.last().unwrap_or(&0) + start + taps.len().saturating_sub(1) * tap_step;
                let readable = from.len().checked_sub(last + rounded).map_or(0, |room| room / step.max(1) + 1);
                let writable = to.len().checked_sub(at + rounded).map_or(0, |room| room / channels + 1);
                let alike = if interior.contains(&x) { interior.end - x } else { 1 };
                let pixels = alike.min(readable).min(writable);
                let run = Run {
                    from: from.as_ptr().wrapping_add(start),
                    to: to[at..].as_mut_ptr(),
                    step,
                    tap_step,
                    channels,
                };
                // SAFETY: `taps` and `rows_under` give only places on the input, whose length is asserted above.
                // `readable` and `writable` allow whole vectors only where the last tap and the result have room for
                // them.
                unsafe {
                    match (rows, taps.len()) {
                        _ if pixels == 0 => run.pool::<S, W, false>(s, window, rows, taps.len(), count, 1),
                        (&[a, b], 2) if W::UNROLLED => run.pool::<S, W, true>(s, window, &[a, b], 2, 4, pixels),
                        (&[a, b, c], 3) if W::UNROLLED => run.pool::<S, W, true>(s, window, &[a, b, c], 3, 9, pixels),
                        _ => run.pool::<S, W, true>(s, window, rows, taps.len(), count, pixels),
                    }
                }
                x += pixels.max(1);
            }
        }
    }

    /// Where the input rows under an output row start, in rising order.
    fn rows_under<'a>(&self, row: usize, starts: &'a mut [usize]) -> &'a [usize] {
        let [depth, height, width] = self.slides;
        let plane = row / height.output;
        let y = row % height.output;
        let batch = plane / depth.output;
        let z = plane % depth.output;
        let mut count = 0;
        for z in depth.taps(z).filter_map(|tap| depth.source(z, tap)) {
            for y in height.taps(y).filter_map(|tap| height.source(y, tap)) {
                starts[count] = ((batch * depth.input + z) * height.input + y) * width.input * self.channels;
                count += 1;
            }
        }
        &starts[..count]
    }
}

/// Output pixels in a row whose windows have the same taps.
#[derive(Clone, Copy)]
struct Run<T> {
    from: *const T,
    to: *mut T,
    step: usize,
    tap_step: usize,
    channels: usize,
}

impl<T: Element> Run<T> {
    /// # Safety
    /// Each tap must have `channels` readable elements, and each pixel as many writable ones; if `WHOLE`, rounded up
    /// to a vector.
    #[inline(always)]
    unsafe fn pool<S: Simd, W: Window<S, T = T>, const WHOLE: bool>(
        self,
        s: S,
        window: W,
        rows: &[usize],
        taps: usize,
        count: usize,
        pixels: usize,
    ) {
        let share = share(T::DTYPE, count);
        for pixel in 0..pixels {
            let mut channel = 0;
            while channel < self.channels {
                let lanes = if WHOLE { W::STEP } else { W::STEP.min(self.channels - channel) };
                // SAFETY: the caller guarantees `lanes` elements from `channel` on, at each tap and at each pixel's
                // result.
                unsafe {
                    let mut pooled = window.start(s);
                    for row in rows {
                        for tap in 0..taps {
                            let at = pixel * self.step + channel + row + tap * self.tap_step;
                            pooled = window.take(s, pooled, self.from.add(at), lanes);
                        }
                    }
                    window.finish(s, pooled, share, self.to.add(pixel * self.channels + channel), lanes);
                }
                channel += W::STEP;
            }
        }
    }
}

/// How the taps of a window are combined.
trait Window<S: Simd>: Copy {
    type T: Element;
    type Pooled: Copy;
    /// The elements in a vector.
    const STEP: usize = S::LANES;
    /// Whether the usual window sizes are worth loops of their own.
    const UNROLLED: bool;

    fn start(self, s: S) -> Self::Pooled;

    /// # Safety
    /// `count` is at most `STEP`, and that many elements are readable.
    unsafe fn take(self, s: S, pooled: Self::Pooled, from: *const Self::T, count: usize) -> Self::Pooled;

    /// `share` is the [`share`] of each tap.
    ///
    /// # Safety
    /// `count` is at most `STEP`, and that many elements are writable.
    unsafe fn finish(self, s: S, pooled: Self::Pooled, share: f32, to: *mut Self::T, count: usize);
}

#[derive(Clone, Copy)]
struct Max<T>(Clamp, PhantomData<T>);

impl<S: Simd, T: Sample> Window<S> for Max<T> {
    type T = T;
    type Pooled = S::F;
    const UNROLLED: bool = !matches!(T::DTYPE, DType::I16);

    #[inline(always)]
    fn start(self, s: S) -> S::F {
        s.splat(self.0.min)
    }

    #[inline(always)]
    unsafe fn take(self, s: S, pooled: S::F, from: *const T, count: usize) -> S::F {
        // SAFETY: the caller guarantees `count` readable elements, and no more than a vector.
        s.max(pooled, unsafe { T::read_float(s, from, count) })
    }

    #[inline(always)]
    unsafe fn finish(self, s: S, pooled: S::F, _: f32, to: *mut T, count: usize) {
        // SAFETY: the caller guarantees `count` writable elements, and no more than a vector.
        unsafe { T::write_float(s, to, count, s.min(s.splat(self.0.max), pooled)) }
    }
}

/// What turns a sum into a mean. For integers it is a little more wherever ties can arise, so that they round away
/// from zero, as in LiteRT.
#[inline(always)]
pub(crate) fn share(dtype: DType, count: usize) -> f32 {
    let has_ties = !dtype.is_float() && count.is_multiple_of(2);
    (if has_ties { 1.0 + 2.0 * f32::EPSILON } else { 1.0 }) / count.max(1) as f32
}

#[derive(Clone, Copy)]
struct Mean<T, const OF_SQUARES: bool>(Clamp, PhantomData<T>);

impl<S: Simd, T: Sample, const OF_SQUARES: bool> Window<S> for Mean<T, OF_SQUARES> {
    type T = T;
    type Pooled = S::F;
    const UNROLLED: bool = size_of::<T>() != 2 && !OF_SQUARES;

    #[inline(always)]
    fn start(self, s: S) -> S::F {
        s.splat(-0.0)
    }

    #[inline(always)]
    unsafe fn take(self, s: S, sum: S::F, from: *const T, count: usize) -> S::F {
        // SAFETY: the caller guarantees `count` readable elements, and no more than a vector.
        let value = unsafe { T::read_float(s, from, count) };
        if OF_SQUARES { s.mul_add(value, value, sum) } else { s.add(sum, value) }
    }

    #[inline(always)]
    unsafe fn finish(self, s: S, sum: S::F, share: f32, to: *mut T, count: usize) {
        let mean = s.mul(sum, s.splat(share));
        let result = s.clamp(if OF_SQUARES { s.sqrt(mean) } else { mean }, s.splat(self.0.min), s.splat(self.0.max));
        // SAFETY: the caller guarantees `count` writable elements, and no more than a vector.
        unsafe { T::write_float(s, to, count, result) }
    }
}

#[derive(Clone, Copy)]
struct ByteMax {
    /// What makes the stored bytes sort as signed.
    flip: u8,
    clamp: Clamp,
}

impl<S: Simd> Window<S> for ByteMax {
    type T = u8;
    type Pooled = S::I;
    const STEP: usize = 4 * S::LANES;
    const UNROLLED: bool = true;

    #[inline(always)]
    fn start(self, s: S) -> S::I {
        s.splat_byte(self.clamp.min as i32 as u8 ^ self.flip)
    }

    #[inline(always)]
    unsafe fn take(self, s: S, pooled: S::I, mut from: *const u8, count: usize) -> S::I {
        let mut padded = [0; 4 * MAX_LANES];
        // SAFETY: the caller guarantees `count` readable bytes, and fewer than a vector are first copied to `padded`.
        let bytes = unsafe {
            if count < 4 * S::LANES {
                from.copy_to_nonoverlapping(padded.as_mut_ptr(), count);
                from = padded.as_ptr();
            }
            s.to_bits(s.read(from.cast(), S::LANES))
        };
        s.max_i8(pooled, s.xor(bytes, s.splat_byte(self.flip)))
    }

    #[inline(always)]
    unsafe fn finish(self, s: S, pooled: S::I, _: f32, to: *mut u8, count: usize) {
        let pooled = s.min_i8(pooled, s.splat_byte(self.clamp.max as i32 as u8 ^ self.flip));
        let mut bytes = [0.0; MAX_LANES];
        s.store(&mut bytes, s.with_bits(s.xor(pooled, s.splat_byte(self.flip))));
        // SAFETY: the caller guarantees `count` writable bytes, and no more than the vector that `bytes` holds.
        unsafe { to.copy_from_nonoverlapping(bytes.as_ptr().cast(), count) }
    }
}
