//! Sums and extremes along rows and down columns, in float lanes.
//!
//! Integers are summed exactly as long as the sums stay below 2²⁴, so the order of the lanes does not show.

use super::Isa;
use super::lanes::{Sample, inlined, with_sample};
use super::simd::{MAX_LANES, Simd, dispatch};
use crate::tensor::{DType, cast};
use crate::threads::Pool;

/// Columns are taken this many at a time: four of the widest vectors.
const STRIP: usize = 4 * MAX_LANES;
/// Rows are summed this many at a time, which bounds both the rounding error and the lines in cache.
const BAND: usize = 64;
/// Rows of this many elements, unless they are bytes, are taken in thinner bands. Each is a stream of its own for the CPU to
/// fetch ahead, and their lines may all fall in one set of the cache.
const LONG_ROW: usize = 1024;
const THIN_BAND: usize = 8;
/// Columns of bytes are summed this many at a time, in 16 bits, which a band cannot overflow.
const BYTE_STRIP: usize = 32;
/// A lone long reduction is cut into parts of about this many elements, whatever the thread count.
const PART: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fold {
    Sum,
    Max,
    Min,
}

/// Cuts the input into slabs of `length` elements, and folds the rows of `width` elements in each into one. The last
/// slab, and the last row of a slab, may be short.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pass {
    pub slabs: usize,
    pub length: usize,
    pub width: usize,
}

impl Pass {
    /// The passes that fold the middle axis of `[outer, count, inner]`, none of which is zero, with full vectors and
    /// work for several threads.
    pub fn plan(outer: usize, count: usize, inner: usize) -> impl Iterator<Item = Self> {
        let length = count * inner;
        let fills_vectors = |width: &usize| *width >= STRIP && width.is_multiple_of(MAX_LANES);
        let widened = (1..=count / 4).map(|rows| rows * inner).take(STRIP).find(fills_vectors);
        let width = widened.filter(|_| (2..STRIP).contains(&inner)).unwrap_or(inner);
        let first = if outer == 1 && length >= 4 * PART && width <= PART / BAND {
            let part = PART / width * width;
            Self { slabs: length.div_ceil(part), length: part, width }
        } else {
            Self { slabs: outer, length, width }
        };
        let second = Self { slabs: outer, length: first.outputs() / outer, width: inner };
        std::iter::once(first).chain((second.length > inner).then_some(second))
    }

    pub fn outputs(self) -> usize {
        self.slabs * self.width
    }

    /// `dtype` is that of a [`Sample`].
    pub fn run(self, isa: Isa, pool: &Pool, fold: Fold, dtype: DType, from: &[u8], to: &mut [f32]) {
        let grain = if self.width > STRIP { STRIP } else { self.width };
        pool.for_rows(to, grain, grain * (self.length / self.width), &|first, to| {
            with_sample!(dtype, |T| match fold {
                Fold::Sum => dispatch!(isa, |s| self.part::<_, T, _>(s, Summing, cast(from), first * grain, to)),
                _ => {
                    let folding = Extreme { sign: if fold == Fold::Min { i32::MIN } else { 0 } };
                    dispatch!(isa, |s| self.part::<_, T, _>(s, folding, cast(from), first * grain, to))
                }
            })
        });
    }

    #[inline(always)]
    fn part<S: Simd, T: Sample, F: Folding>(self, s: S, folding: F, from: &[T], first: usize, mut to: &mut [f32]) {
        let Self { length, width, .. } = self;
        let slabs = from[first / width * length..].chunks(length);
        if width == 1 {
            for (to, row) in to.iter_mut().zip(slabs) {
                *to = fold_row(s, folding, row);
            }
            return;
        }
        let most_rows = if size_of::<T>() > 1 && width >= LONG_ROW { THIN_BAND } else { BAND };
        let mut column = first % width;
        for slab in slabs {
            let Some(to) = to.split_off_mut(..to.len().min(width - column)).filter(|to| !to.is_empty()) else { break };
            let rows = slab.len() / width;
            let ragged = (slab.len() % width).saturating_sub(column);
            to.fill(f32::from_bits(F::IDENTITY.to_bits() ^ folding.sign() as u32));
            let mut row = 0;
            while row < rows + usize::from(ragged > 0) {
                let (band, columns) =
                    if row < rows { (most_rows.min(rows - row), to.len()) } else { (1, ragged.min(to.len())) };
                let from = &slab[row * width + column..];
                if F::IS_SUM && size_of::<T>() == 1 && columns >= BYTE_STRIP {
                    let flip = if T::DTYPE == DType::I8 { 0x80 } else { 0 };
                    sum_byte_columns(bytemuck::cast_slice(from), flip, width, band, &mut to[..columns]);
                } else {
                    fold_columns(s, folding, from, width, band, &mut to[..columns]);
                }
                row += band;
            }
            column = 0;
        }
    }
}

pub(crate) trait Folding: Copy {
    const IDENTITY: f32;
    const IS_SUM: bool = false;

    /// The sign bit, if values are negated on their way in and out.
    fn sign(self) -> i32;
    fn combine<S: Simd>(s: S, a: S::F, b: S::F) -> S::F;
    fn across<S: Simd>(s: S, a: S::F) -> f32;

    #[inline(always)]
    fn signed<S: Simd>(self, s: S, a: S::F) -> S::F {
        s.with_bits(s.xor(s.to_bits(a), s.splat_int(self.sign())))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Summing;

impl Folding for Summing {
    const IDENTITY: f32 = 0.0;
    const IS_SUM: bool = true;

    #[inline(always)]
    fn sign(self) -> i32 {
        0
    }

    #[inline(always)]
    fn combine<S: Simd>(s: S, a: S::F, b: S::F) -> S::F {
        s.add(a, b)
    }

    #[inline(always)]
    fn across<S: Simd>(s: S, a: S::F) -> f32 {
        s.sum_lanes(a)
    }
}

/// The maximum, which with signs flipped is the minimum.
#[derive(Clone, Copy)]
pub(crate) struct Extreme {
    sign: i32,
}

impl Folding for Extreme {
    const IDENTITY: f32 = f32::NEG_INFINITY;

    #[inline(always)]
    fn sign(self) -> i32 {
        self.sign
    }

    #[inline(always)]
    fn combine<S: Simd>(s: S, a: S::F, b: S::F) -> S::F {
        s.max(a, b)
    }

    #[inline(always)]
    fn across<S: Simd>(s: S, a: S::F) -> f32 {
        s.max_lanes(a)
    }
}

#[inline(always)]
fn fold_row<S: Simd, T: Sample, F: Folding>(s: S, folding: F, row: &[T]) -> f32 {
    let folded = fold_mapped::<S, T, F>(s, row, inlined!(|values| folding.signed(s, values)));
    f32::from_bits(folded.to_bits() ^ folding.sign() as u32)
}

/// Folds `function` of each element.
#[inline(always)]
pub(crate) fn fold_mapped<S: Simd, T: Sample, F: Folding>(s: S, row: &[T], function: impl Fn(S::F) -> S::F) -> f32 {
    let identity = s.splat(F::IDENTITY);
    let mut folded = identity;
    let mut strips = row.chunks_exact(4 * S::LANES);
    if row.len() >= 4 * S::LANES {
        let mut partial = [identity; 4];
        for strip in &mut strips {
            for (index, partial) in partial.iter_mut().enumerate() {
                *partial = F::combine(s, function(T::load(s, &strip[index * S::LANES..])), *partial);
            }
        }
        folded = F::combine(s, F::combine(s, partial[0], partial[1]), F::combine(s, partial[2], partial[3]));
    }
    let mut vectors = strips.remainder().chunks_exact(S::LANES);
    for vector in &mut vectors {
        folded = F::combine(s, function(T::load(s, vector)), folded);
    }
    let rest = vectors.remainder();
    if !rest.is_empty() {
        // A partial load of narrow elements is slow. But the order of a sum of floats shows in the result.
        let may_overlap = size_of::<T>() < size_of::<f32>() && !(F::IS_SUM && T::DTYPE.is_float());
        let last = if may_overlap && row.len() >= S::LANES {
            let overlapping = function(T::load(s, &row[row.len() - S::LANES..][..S::LANES]));
            s.select(s.first_lanes(S::LANES - rest.len()), identity, overlapping)
        } else {
            s.select(s.first_lanes(rest.len()), function(T::load(s, rest)), identity)
        };
        folded = F::combine(s, last, folded);
    }
    F::across(s, folded)
}

/// The greatest of the bytes, once the bits of `flip` are inverted in each. The last vector overlaps the one before it, so
/// that no row has a scalar tail.
#[inline(always)]
pub(crate) fn greatest_byte(row: &[u8], flip: u8) -> u8 {
    const LANES: usize = 16;
    let Some(last) = row.last_chunk::<LANES>() else { return row.iter().fold(0, |max, byte| max.max(byte ^ flip)) };
    let mut greatest = [0; LANES];
    let mut take = inlined!(|chunk: &[u8; LANES]| {
        for lane in 0..LANES {
            greatest[lane] = greatest[lane].max(chunk[lane] ^ flip);
        }
    });
    take(last);
    for chunk in row[..row.len() - 1].as_chunks::<LANES>().0 {
        take(chunk);
    }
    greatest.into_iter().fold(0, u8::max)
}

/// Adds at most a band of `rows`, which are `stride` apart, to at least a strip of sums. `flip` makes a byte unsigned.
#[inline(always)]
fn sum_byte_columns(from: &[u8], flip: u8, stride: usize, rows: usize, to: &mut [f32]) {
    assert!(rows > 0 && to.len() >= BYTE_STRIP && (rows - 1) * stride + to.len() <= from.len());
    let excess = rows as i32 * i32::from(flip);
    for column in (0..to.len()).step_by(BYTE_STRIP) {
        // The last strip overlaps the one before it, and adds nothing where it does.
        let start = column.min(to.len() - BYTE_STRIP);
        let mut sums = [0u16; BYTE_STRIP];
        for row in 0..rows {
            // SAFETY: the assertion above gives each row as many elements as `to`, and the strip is within those.
            let bytes = unsafe { from.as_ptr().add(row * stride + start).cast::<[u8; BYTE_STRIP]>().read() };
            for lane in 0..BYTE_STRIP {
                sums[lane] += u16::from(bytes[lane] ^ flip);
            }
        }
        let overlap = (column - start) as i32;
        let to = &mut to[start..][..BYTE_STRIP];
        for lane in 0..BYTE_STRIP {
            to[lane] += if lane as i32 >= overlap { i32::from(sums[lane]) - excess } else { 0 } as f32;
        }
    }
}

/// Folds `rows` rows, which are `stride` apart, into `to`.
#[inline(always)]
fn fold_columns<S: Simd, T: Sample, F: Folding>(
    s: S,
    folding: F,
    from: &[T],
    stride: usize,
    rows: usize,
    to: &mut [f32],
) {
    assert!(rows > 0 && (rows - 1) * stride + to.len() <= from.len());
    // SAFETY: the assertion above gives each row as many elements as `to`, and the loops below ask only for those.
    let read = inlined!(|row: usize, column: usize, count| unsafe {
        folding.signed(s, T::read_float(s, from.as_ptr().add(row * stride + column), count))
    });
    let merge = inlined!(|to: &mut [f32], folded| {
        s.store(to, folding.signed(s, F::combine(s, folded, folding.signed(s, s.load(to)))))
    });
    let mut strips = to.chunks_exact_mut(4 * S::LANES);
    let mut column = 0;
    for strip in &mut strips {
        let mut folded = [s.splat(F::IDENTITY); 4];
        for row in 0..rows {
            for (index, folded) in folded.iter_mut().enumerate() {
                *folded = F::combine(s, read(row, column + index * S::LANES, S::LANES), *folded);
            }
        }
        for (index, folded) in folded.into_iter().enumerate() {
            merge(&mut strip[index * S::LANES..], folded);
        }
        column += 4 * S::LANES;
    }
    let fold = inlined!(|column: usize, count| {
        let mut folded = s.splat(F::IDENTITY);
        for row in 0..rows {
            folded = F::combine(s, read(row, column, count), folded);
        }
        folded
    });
    let Some(last) = to.len().checked_sub(S::LANES) else {
        let folded = fold(0, to.len());
        return merge(to, folded);
    };
    while column < to.len() {
        // A partial load is slow. The last vector overlaps the one before it, and adds nothing where it does.
        let start = column.min(last);
        let folded = s.select(s.first_lanes(column - start), s.splat(F::IDENTITY), fold(start, S::LANES));
        merge(&mut to[start..][..S::LANES], folded);
        column += S::LANES;
    }
}
