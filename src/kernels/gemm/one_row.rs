//! Multiplies one row by a matrix of floats or halves where it lies. For a few rows, packing would take longer.

use half::f16;

use super::stored::{Element, Stored};
use crate::kernels::Isa;
use crate::kernels::cache::prefetch;
use crate::kernels::lanes::{for_vectors, inlined};
use crate::kernels::simd::{MAX_LANES, Simd, dispatch};
use crate::kernels::unroll::unroll;

/// Up to this many rows are quicker one by one than through a packed matrix.
pub(crate) const FEW_ROWS: usize = 3;
/// The channels that a few rows are multiplied by at a time.
pub(super) const STRIP_CHANNELS: usize = 256;
/// Reading a weight from memory takes as long as multiplying it by this many rows.
pub(super) const ROWS_PER_READ: usize = 4;

/// The sums that are worked on at once, so that none waits for its last multiplication.
const CHAINS: usize = 4;

/// Writes each of the matrix's first channels to `output`. Neither slice is empty.
pub(in crate::kernels) fn multiply(isa: Isa, row: &[f32], matrix: Stored<'_>, output: &mut [f32]) {
    matrix.assert_has(output.len(), row.len());
    let start = matrix.bytes.as_ptr();
    // SAFETY: the assertion above found a weight for each input of each channel, in the order that each arm reads.
    unsafe {
        match (matrix.element, matrix.by_channel) {
            (Element::Float, true) => {
                dispatch!(isa, |s| dot_lines::<_, f32>(s, row, start.cast(), matrix.stride, output))
            }
            (Element::Float, false) => {
                dispatch!(isa, |s| add_lines::<_, f32>(s, row, start.cast(), matrix.stride, output))
            }
            (Element::Half, true) => {
                dispatch!(isa, |s| dot_lines::<_, f16>(s, row, start.cast(), matrix.stride, output))
            }
            (Element::Half, false) => {
                dispatch!(isa, |s| add_lines::<_, f16>(s, row, start.cast(), matrix.stride, output))
            }
            _ => unreachable!("the matrix has floats or halves"),
        }
    }
}

/// An element that is read as a float.
trait Weight {
    /// # Safety
    /// As [`Simd::read`].
    unsafe fn read<S: Simd>(s: S, from: *const Self, count: usize) -> S::F;
}

impl Weight for f32 {
    #[inline(always)]
    unsafe fn read<S: Simd>(s: S, from: *const Self, count: usize) -> S::F {
        // SAFETY: the caller guarantees `count` readable elements, and no more than a vector.
        unsafe { s.read(from, count) }
    }
}

impl Weight for f16 {
    #[inline(always)]
    unsafe fn read<S: Simd>(s: S, from: *const Self, count: usize) -> S::F {
        // SAFETY: the caller guarantees `count` readable elements, and no more than a vector.
        unsafe { s.read_f16(from, count) }
    }
}

/// # Safety
/// For each output, the matrix has a line as long as the row.
#[inline(always)]
unsafe fn dot_lines<S: Simd, W: Weight>(s: S, row: &[f32], matrix: *const W, stride: usize, output: &mut [f32]) {
    let last = output.len() - 1;
    for (first, output) in (0..).step_by(S::LANES).zip(output.chunks_mut(S::LANES)) {
        let mut square = [s.splat(0.0); MAX_LANES];
        let groups = square[..S::LANES].as_chunks_mut::<CHAINS>().0;
        for (line, sums) in (first..first + output.len()).step_by(CHAINS).zip(groups) {
            let lines: [_; CHAINS] =
                std::array::from_fn(|chain| matrix.wrapping_add((line + chain).min(last) * stride));
            let mut chains = [s.splat(0.0); CHAINS];
            let accumulate = inlined!(|at: usize, count: usize| {
                // SAFETY: the row and each of the lines have `at + count` elements.
                unsafe {
                    let factors = s.read(row.as_ptr().add(at), count);
                    unroll!(chain in 0..CHAINS, at most 5 => {
                        prefetch(lines[chain].wrapping_add(CHAINS * stride + at).cast());
                        chains[chain] = s.mul_add(W::read(s, lines[chain].add(at), count), factors, chains[chain]);
                    });
                }
            });
            for_vectors::<S>(row.len(), accumulate);
            *sums = chains;
        }
        s.transpose(&mut square);
        let mut total = square[0];
        for &part in &square[1..S::LANES] {
            total = s.add(total, part);
        }
        s.store(output, total);
    }
}

/// # Safety
/// For each element of the row, the matrix has a line as long as the output.
#[inline(always)]
unsafe fn add_lines<S: Simd, W: Weight>(s: S, row: &[f32], matrix: *const W, stride: usize, output: &mut [f32]) {
    // Goes along the lines, which the caches like, and keeps the sums in the output.
    let (groups, rest) = row.as_chunks::<CHAINS>();
    output.fill(0.0);
    for (first, factors) in (0..).step_by(CHAINS).zip(groups) {
        // SAFETY: the caller guarantees a line for each of the factors.
        unsafe { add_group(s, factors, matrix.add(first * stride), stride, output) };
    }
    for (line, &factor) in (groups.len() * CHAINS..).zip(rest) {
        // SAFETY: likewise.
        unsafe { add_group(s, &[factor], matrix.add(line * stride), stride, output) };
    }
}

/// # Safety
/// For each factor, the matrix has a line as long as the output.
#[inline(always)]
unsafe fn add_group<S: Simd, W: Weight, const COUNT: usize>(
    s: S,
    factors: &[f32; COUNT],
    matrix: *const W,
    stride: usize,
    output: &mut [f32],
) {
    let len = output.len();
    let add = inlined!(|at: usize, count: usize| {
        // SAFETY: the output and each of the lines have `at + count` elements.
        unsafe {
            let mut sum = s.mul(W::read(s, matrix.add(at), count), s.splat(factors[0]));
            unroll!(line in 0..COUNT, at most 5 => if line > 0 {
                sum = s.mul_add(W::read(s, matrix.add(line * stride + at), count), s.splat(factors[line]), sum);
            });
            let to = output.as_mut_ptr().add(at);
            s.write(to, count, s.add(s.read(to, count), sum));
        }
    });
    for_vectors::<S>(len, add);
}
