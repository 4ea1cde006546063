//! Finds the first of the largest or smallest elements along an axis. NaN is never chosen over a number.

use super::Isa;
use super::lanes::{Sample, for_vectors, inlined, with_sample};
use super::simd::{MAX_LANES, Simd, dispatch};
use crate::tensor::{DType, cast};

/// Positions are counted in float lanes.
pub(crate) const LONGEST: usize = 1 << 24;
/// Rows up to this length are quicker to search as columns, if there are at least so many of them.
const LONGEST_SHORT_ROW: usize = 48;
const FEWEST_SHORT_ROWS: usize = 4;

/// The middle axis of `[_, count, inner]`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Search {
    pub count: usize,
    pub inner: usize,
    pub largest: bool,
}

/// The best value so far in each lane, and its position.
#[derive(Clone, Copy)]
struct Best<S: Simd> {
    value: S::F,
    position: S::F,
    sign: S::I,
}

impl<S: Simd> Best<S> {
    #[inline(always)]
    fn new(s: S, largest: bool) -> Self {
        let sign = s.splat_int(if largest { 0 } else { i32::MIN });
        Self { value: s.splat(f32::NEG_INFINITY), position: s.splat(0.0), sign }
    }

    #[inline(always)]
    fn offer(&mut self, s: S, value: S::F, position: S::F) {
        let value = s.with_bits(s.xor(s.to_bits(value), self.sign));
        let better = s.lt(self.value, value);
        self.value = s.select(better, value, self.value);
        self.position = s.select(better, position, self.position);
    }

    #[inline(always)]
    fn store(self, s: S, to: &mut [i32]) {
        // `to_int` stops at 2²², so the high and the low bits are converted apart.
        let high = s.to_int(s.mul(self.position, s.splat(1.0 / 4096.0)));
        let low = s.to_int(s.sub(self.position, s.mul(s.to_float(high), s.splat(4096.0))));
        s.store_int(to, s.add_int(s.shift_left(high, 12), low));
    }
}

impl Search {
    /// `dtype` is that of a [`Sample`], and `count` from one to [`LONGEST`].
    pub fn run(self, isa: Isa, dtype: DType, from: &[u8], to: &mut [i32]) {
        let is_short = self.inner == 1 && self.count <= LONGEST_SHORT_ROW && to.len() >= FEWEST_SHORT_ROWS;
        // Smaller squares are cheaper to transpose.
        let isa = if is_short { isa.narrowed_to(1) } else { isa };
        with_sample!(dtype, |T| dispatch!(isa, |s| match self.inner {
            _ if is_short => self.short_rows::<_, T>(s, cast(from), to),
            1 => self.long_rows::<_, T>(s, cast(from), to),
            _ => self.columns::<_, T>(s, cast(from), to),
        }))
    }

    /// The plain twin, for any type.
    pub fn run_plainly<T: PartialOrd + Copy>(self, from: &[T], to: &mut [i32]) {
        for (index, to) in to.iter_mut().enumerate() {
            let line = &from[index / self.inner * self.count * self.inner + index % self.inner..];
            let mut best = line[0];
            *to = 0;
            for (position, &value) in line.iter().step_by(self.inner).take(self.count).enumerate() {
                let is_number = |value: T| value.partial_cmp(&value).is_some();
                if (if self.largest { value > best } else { value < best }) || (!is_number(best) && is_number(value)) {
                    best = value;
                    *to = position as i32;
                }
            }
        }
    }

    /// Turns a vector's worth of rows into columns.
    #[inline(always)]
    fn short_rows<S: Simd, T: Sample>(self, s: S, from: &[T], to: &mut [i32]) {
        for (group, to) in to.chunks_mut(S::LANES).enumerate() {
            let rows = &from[group * S::LANES * self.count..];
            let mut best = Best::new(s, self.largest);
            let mut position = s.splat(0.0);
            for start in (0..self.count).step_by(S::LANES) {
                let square = transposed(s, &rows[start..], self.count);
                for (column, &values) in square[..S::LANES].iter().enumerate() {
                    if start + column < self.count {
                        best.offer(s, values, position);
                        position = s.add(position, s.splat(1.0));
                    }
                }
            }
            best.store(s, to);
        }
    }

    #[inline(always)]
    fn long_rows<S: Simd, T: Sample>(self, s: S, from: &[T], to: &mut [i32]) {
        let lanes: [f32; MAX_LANES] = std::array::from_fn(|lane| lane as f32);
        for (to, row) in to.iter_mut().zip(from.chunks_exact(self.count)) {
            let mut best = Best::new(s, self.largest);
            let mut position = s.load(&lanes);
            let mut vectors = row.chunks_exact(S::LANES);
            for vector in &mut vectors {
                best.offer(s, T::load(s, vector), position);
                position = s.add(position, s.splat(S::LANES as f32));
            }
            let rest = vectors.remainder();
            best.offer(s, s.select(s.first_lanes(rest.len()), T::load(s, rest), s.splat(f32::NAN)), position);
            let winners = s.eq(best.value, s.splat(s.max_lanes(best.value)));
            *to = -s.max_lanes(s.select(winners, s.neg(best.position), s.splat(f32::NEG_INFINITY))) as i32;
        }
    }

    #[inline(always)]
    fn columns<S: Simd, T: Sample>(self, s: S, from: &[T], to: &mut [i32]) {
        for (to, slab) in to.chunks_exact_mut(self.inner).zip(from.chunks_exact(self.count * self.inner)) {
            for_vectors::<S>(
                self.inner,
                inlined!(|column, count| {
                    let mut best = Best::new(s, self.largest);
                    let mut position = s.splat(0.0);
                    for row in slab[column..].chunks(self.inner) {
                        best.offer(s, T::load(s, &row[..count]), position);
                        position = s.add(position, s.splat(1.0));
                    }
                    best.store(s, &mut to[column..][..count]);
                }),
            );
        }
    }
}

/// The first columns of a vector's worth of rows, which are `stride` apart. Past the end of `rows` they are zero.
#[inline(always)]
pub(crate) fn transposed<S: Simd, T: Sample>(s: S, rows: &[T], stride: usize) -> [S::F; MAX_LANES] {
    let mut square = [s.splat(0.0); MAX_LANES];
    if rows.len() >= (S::LANES - 1) * stride + S::LANES {
        for (row, vector) in square[..S::LANES].iter_mut().enumerate() {
            // SAFETY: the test above found a whole vector within `rows` for the last row, and so for each before it.
            *vector = unsafe { T::read_float(s, rows.as_ptr().add(row * stride), S::LANES) };
        }
    } else {
        let mut padded = [[T::zeroed(); MAX_LANES]; MAX_LANES];
        for (padded, start) in padded[..S::LANES].iter_mut().zip((0..rows.len()).step_by(stride)) {
            let len = (rows.len() - start).min(S::LANES);
            padded[..len].copy_from_slice(&rows[start..][..len]);
        }
        for (vector, row) in square[..S::LANES].iter_mut().zip(&padded) {
            *vector = T::load(s, row);
        }
    }
    s.transpose(&mut square);
    square
}
