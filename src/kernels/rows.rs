//! Broadcasts two float operands row by row, with no copy: the usual case, where rows are at least a vector long.

use super::lanes::{Float, fill, inlined};
use super::simd::{MAX_LANES, Simd};
use crate::tensor::Shape;

/// An operand of a run of rows.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a, T> {
    values: &'a [T],
    /// From one row to the next.
    stride: usize,
    /// Whether one value serves a whole row.
    is_repeated: bool,
}

impl<'a, T> Rows<'a, T> {
    pub fn single(values: &'a [T]) -> Self {
        Self { values, stride: 0, is_repeated: false }
    }
}

/// A result seen as `[slabs, rows, len]`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowLayout {
    sizes: [usize; 3],
    /// Of each operand; zero where it is repeated.
    strides: [[usize; 3]; 2],
}

impl RowLayout {
    /// The layout of two shapes that broadcast to `result`, if three axes describe it and its rows are not short.
    pub fn new(operands: [&Shape; 2], result: &Shape) -> Option<Self> {
        let operands = operands.map(|shape| shape.padded_to(result.rank()));
        let mut layout = Self { sizes: [1; 3], strides: [[0; 3]; 2] };
        let mut passed = [1; 2];
        let mut slot = 3usize;
        let mut previous = None;
        for axis in (0..result.rank()).rev().filter(|&axis| result[axis] != 1) {
            let present = [0, 1].map(|side| operands[side][axis] != 1);
            if previous.replace(present) != Some(present) {
                slot = slot.checked_sub(1)?;
                (0..2).for_each(|side| layout.strides[side][slot] = if present[side] { passed[side] } else { 0 });
            }
            layout.sizes[slot] *= result[axis];
            (0..2).for_each(|side| passed[side] *= operands[side][axis]);
        }
        let [slabs, rows, len] = layout.sizes;
        (slabs * rows > 0 && len > 0 && (len >= MAX_LANES || rows == 1)).then_some(layout)
    }

    pub fn has_few_partial_vectors(&self) -> bool {
        const LONG_ROW: usize = 16 * MAX_LANES;
        let [_, rows, len] = self.sizes;
        rows == 1 || len >= LONG_ROW || len.is_multiple_of(MAX_LANES)
    }

    /// Calls `kernel(operands, len, rows)` on runs of equal rows that cover `to`, which starts at element `first`.
    #[inline]
    pub fn for_runs<T>(
        &self,
        from: [&[T]; 2],
        mut first: usize,
        mut to: &mut [T],
        kernel: impl Fn([Rows<'_, T>; 2], usize, &mut [T]),
    ) {
        let [_, rows, len] = self.sizes;
        while !to.is_empty() {
            let at = if first == 0 { [0; 3] } else { [first / len / rows, first / len % rows, first % len] };
            let (len, count) = match to.len().min(len - at[2]) {
                part if part < len || rows == 1 => (part, 1),
                _ => (len, (to.len() / len).min(rows - at[1])),
            };
            let operands = [0, 1].map(|side| {
                let strides = self.strides[side];
                let start = at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2];
                Rows { values: &from[side][start..], stride: strides[1], is_repeated: strides[2] == 0 }
            });
            kernel(operands, len, to.split_off_mut(..len * count).unwrap_or_default());
            first += len * count;
        }
    }
}

/// Sets each row of `to`, which has `len` elements, to `function` of the operands' rows.
#[inline(always)]
pub(crate) fn zip_rows<S: Simd, T: Float>(
    s: S,
    [a, b]: [Rows<'_, T>; 2],
    len: usize,
    to: &mut [T],
    function: impl Fn(S::F, S::F) -> S::F,
) {
    let rows = to.chunks_mut(len).enumerate();
    // SAFETY: `fill` asks only for elements of `to`, and each row is cut to as many.
    let read = inlined!(|row: &[T], at, count| unsafe { T::read_float(s, row.as_ptr().add(at), count) });
    if b.is_repeated && !a.is_repeated {
        for (row, to) in rows {
            let a = &a.values[row * a.stride..][..to.len()];
            let b = s.splat(b.values[row * b.stride].into());
            fill(s, to, inlined!(|at, count| function(read(a, at, count), b)));
        }
    } else if a.is_repeated {
        // Both are repeated only in a result of one element.
        for (row, to) in rows {
            let a = s.splat(a.values[row * a.stride].into());
            let b = &b.values[row * b.stride..][..to.len()];
            fill(s, to, inlined!(|at, count| function(a, read(b, at, count))));
        }
    } else {
        for (row, to) in rows {
            let a = &a.values[row * a.stride..][..to.len()];
            let b = &b.values[row * b.stride..][..to.len()];
            fill(s, to, inlined!(|at, count| function(read(a, at, count), read(b, at, count))));
        }
    }
}
