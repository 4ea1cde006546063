//! Shows a broadcast operand as if it had the result's shape, one block at a time.
//!
//! Every elementwise kernel can then be a loop over equal slices. A block that repeats, such as a scalar or a short
//! row, is written out once and stays in the first-level cache.

use bytemuck::Pod;
use smallvec::SmallVec;

use super::Isa;
use super::simd::dispatch;
use crate::tensor::{Shape, cast, cast_mut};

/// The most elements in a block, for a kernel that has working memory.
pub(crate) const BLOCK: usize = 1024;

/// From this size, a stretch is worth a call of its own.
const LEAST_STRETCH_BYTES: usize = 4096;

/// Repeated values are written in bursts of up to this many, past the end of their run.
const BURST: usize = 32;

/// A run of result axes along which an operand is either present or repeated.
#[derive(Clone, Copy, Debug)]
struct Axis {
    size: usize,
    /// In the operand's elements; zero where it is repeated.
    stride: usize,
}

/// Where each element of the result finds its element of an operand.
#[derive(Clone, Debug)]
pub(crate) struct Spread {
    /// Innermost first. Empty if the operand has every element of the result.
    axes: SmallVec<[Axis; 4]>,
    /// The bytes in an element.
    size: usize,
    /// The most elements that one call asks for.
    block: usize,
    /// How many neighbours in the result share one value or one row of the operand, if they are many. A block that
    /// reached past them would have to be gathered.
    stretch: Option<usize>,
}

/// A thread's room for the blocks of one operand.
#[derive(Default)]
pub(crate) struct Staging<'a> {
    buffer: &'a mut [u8],
    /// The operand's element that starts the repeating pattern in the buffer.
    pattern: Option<usize>,
}

impl<'a> Staging<'a> {
    pub fn new(buffer: &'a mut [u8]) -> Self {
        Self { buffer, pattern: None }
    }
}

impl Spread {
    /// `operand` must broadcast to `result`, and `size` be a power of two up to 16.
    pub fn new(operand: &Shape, result: &Shape, size: usize) -> Self {
        let mut axes = SmallVec::<[Axis; 4]>::new();
        if operand.elements() != result.elements() {
            let operand = operand.padded_to(result.rank());
            let mut stride = 1;
            for (&own, &size) in operand.iter().zip(result.iter()).rev().filter(|(_, size)| **size != 1) {
                match axes.last_mut() {
                    Some(last) if (last.stride == 0) == (own == 1) => last.size *= size,
                    _ => axes.push(Axis { size, stride: if own == 1 { 0 } else { stride } }),
                }
                stride *= own;
            }
        }
        let is_long = |elements: &usize| elements.saturating_mul(size) >= LEAST_STRETCH_BYTES;
        let stretch = match axes[..] {
            [row, repeats, ..] if row.stride == 1 && !is_long(&row.size) => Some(row.size * repeats.size),
            _ => axes.first().map(|run| run.size),
        };
        Self { axes, size, block: result.elements().min(BLOCK), stretch: stretch.filter(is_long) }
    }

    /// Sets the most elements that one call asks for.
    pub fn set_block(&mut self, block: usize) {
        self.block = block;
    }

    /// How many elements from `start` on are best asked for together, at most.
    #[inline]
    pub fn reach(&self, start: usize) -> usize {
        self.stretch.map_or(usize::MAX, |stretch| stretch - start % stretch)
    }

    pub fn is_whole(&self) -> bool {
        self.axes.is_empty()
    }

    /// The size of a [`Staging`] buffer: a multiple of the cache line.
    #[inline]
    pub fn staging_bytes(&self) -> usize {
        let Some(inner) = self.axes.first() else { return 0 };
        let period = if inner.stride == 1 && inner.size <= self.block { inner.size } else { 0 };
        ((self.block + period + BURST) * self.size).next_multiple_of(64)
    }

    /// The operand's index for one element of the result.
    #[inline]
    pub fn index(&self, element: usize) -> usize {
        if self.is_whole() { element } else { offset(&self.axes, element) }
    }

    /// The length of the result's innermost runs, and how far [`Self::index`] moves with each element of one.
    pub fn run(&self) -> (usize, usize) {
        self.axes.first().map_or((usize::MAX, 1), |inner| (inner.size, inner.stride))
    }

    /// The operand's elements for `len` elements of the result from `start`: at most a block, unless it is whole.
    #[inline]
    pub fn view<'a>(
        &self,
        isa: Isa,
        from: &'a [u8],
        start: usize,
        len: usize,
        staging: &'a mut Staging<'_>,
    ) -> &'a [u8] {
        if self.is_whole() {
            &from[start * self.size..][..len * self.size]
        } else {
            self.stage(isa, from, start, len, staging)
        }
    }

    fn stage<'a>(&self, isa: Isa, from: &'a [u8], start: usize, len: usize, staging: &'a mut Staging<'_>) -> &'a [u8] {
        let inner = self.axes[0];
        let size = self.size;
        // A tiny node would notice the division.
        let run = if start < inner.size { 0 } else { start / inner.size };
        let phase = start - run * inner.size;
        let first = offset(&self.axes[1..], run);
        let in_one_run = phase + len <= inner.size;
        if in_one_run && inner.stride == 1 {
            return &from[(first + phase) * size..][..len * size];
        }
        let repeats = |runs: &Axis| (runs.size - run % runs.size) * inner.size >= phase + len;
        let (period, skipped) = match inner.stride {
            0 if in_one_run => (1, 0),
            1 if inner.size <= self.block && self.axes.get(1).is_some_and(repeats) => (inner.size, phase),
            _ => {
                staging.pattern = None;
                match size {
                    1 => dispatch!(isa, |_s| self.gather::<u8, 32>(from, start, len, staging.buffer)),
                    2 => dispatch!(isa, |_s| self.gather::<u16, 16>(from, start, len, staging.buffer)),
                    4 if inner.size <= 4 => self.gather::<u32, 4>(from, start, len, staging.buffer),
                    4 => dispatch!(isa, |_s| self.gather::<u32, 32>(from, start, len, staging.buffer)),
                    8 if inner.size <= 8 => self.gather::<[u32; 2], 4>(from, start, len, staging.buffer),
                    8 => dispatch!(isa, |_s| self.gather::<[u32; 2], 16>(from, start, len, staging.buffer)),
                    _ => self.gather::<[u32; 4], 1>(from, start, len, staging.buffer),
                }
                return &staging.buffer[..len * size];
            }
        };
        if staging.pattern.replace(first) != Some(first) {
            let served = if inner.stride == 0 { inner.size } else { inner.size * self.axes[1].size };
            let filled = served.min(self.block + period);
            repeat(&from[first * size..][..period * size], &mut staging.buffer[..filled * size]);
        }
        &staging.buffer[skipped * size..][..len * size]
    }

    /// `N` elements are a burst.
    #[inline(always)]
    fn gather<T: Pod, const N: usize>(&self, from: &[u8], start: usize, len: usize, to: &mut [u8]) {
        let from: &[T] = cast(from);
        let to: &mut [T] = cast_mut(to);
        let inner = self.axes[0];
        let runs = self.axes.get(1).copied().unwrap_or(Axis { size: 1, stride: 0 });
        let mut run = start / inner.size;
        let mut phase = start % inner.size;
        let mut done = 0;
        while done < len {
            let mut first = offset(&self.axes[1..], run);
            let last_run = run - run % runs.size + runs.size;
            while run < last_run && done < len {
                let end = len.min(done + inner.size - phase);
                if inner.stride == 0 {
                    let burst = [from[first]; N];
                    to[done..][..N].copy_from_slice(&burst);
                    while done + N < end {
                        done += N;
                        to[done..][..N].copy_from_slice(&burst);
                    }
                } else {
                    to[done..end].copy_from_slice(&from[first + phase..][..end - done]);
                }
                run += 1;
                phase = 0;
                done = end;
                first += runs.stride;
            }
        }
    }
}

#[inline]
fn offset(axes: &[Axis], mut index: usize) -> usize {
    let mut offset = 0;
    for axis in axes {
        if index < axis.size {
            return offset + index * axis.stride;
        }
        offset += index % axis.size * axis.stride;
        index /= axis.size;
    }
    offset
}

/// Fills `to` with copies of `pattern`, which is no longer.
fn repeat(pattern: &[u8], to: &mut [u8]) {
    let mut done = pattern.len();
    if let Ok(word) = bytemuck::try_pod_read_unaligned::<u32>(pattern)
        && let Ok(words) = bytemuck::try_cast_slice_mut(to)
    {
        return words.fill(word);
    }
    to[..done].copy_from_slice(pattern);
    while done < to.len() {
        let count = done.min(to.len() - done);
        to.copy_within(..count, done);
        done += count;
    }
}
