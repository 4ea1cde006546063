//! Matrices as a tensor stores them, and reading them a vector of channels at a time.

use half::f16;

use crate::kernels::cache::prefetch;
use crate::kernels::dot::WORD;
use crate::kernels::lanes::inlined;
use crate::kernels::simd::{MAX_LANES, Simd};
use crate::tensor::Window;

/// What a stored matrix is made of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Element {
    Float,
    Half,
    /// An `i8` once these bits are flipped, with a zero point that is counted likewise.
    Byte {
        flip: u8,
        zero_point: i8,
    },
    /// Four signed bits, the lower half of a byte first.
    Nibble,
}

impl Element {
    pub fn bits(self) -> usize {
        match self {
            Self::Float => 32,
            Self::Half => 16,
            Self::Byte { .. } => 8,
            Self::Nibble => 4,
        }
    }
}

/// The right side of a product, in contiguous lines that start on whole bytes.
#[derive(Clone, Copy)]
pub(crate) struct Stored<'a> {
    pub bytes: &'a [u8],
    pub element: Element,
    /// The elements from one line to the next.
    pub stride: usize,
    /// Whether a line has one channel's weights. Otherwise it has each channel's weight for one input.
    pub by_channel: bool,
}

impl<'a> Stored<'a> {
    #[inline]
    pub fn floats(values: &'a [f32], stride: usize, by_channel: bool) -> Self {
        Self { bytes: bytemuck::cast_slice(values), element: Element::Float, stride, by_channel }
    }

    /// The matrix without its first channels.
    #[inline]
    pub fn skip_channels(self, count: usize) -> Self {
        self.skip(count * self.channel_step())
    }

    /// The matrix without the weights of its first inputs.
    #[inline]
    pub fn skip_inputs(self, count: usize) -> Self {
        self.skip(count * self.input_step())
    }

    /// The elements from one channel's weight to the next channel's.
    #[inline]
    pub(in crate::kernels) fn channel_step(self) -> usize {
        if self.by_channel { self.stride } else { 1 }
    }

    /// The elements from one input's weight to the next input's.
    #[inline]
    pub(in crate::kernels) fn input_step(self) -> usize {
        if self.by_channel { 1 } else { self.stride }
    }

    /// Panics unless the matrix has these sizes, of which neither is zero.
    #[inline]
    pub(in crate::kernels) fn assert_has(self, channels: usize, depth: usize) {
        assert!(self.span(channels, depth) <= self.bytes.len());
    }

    /// A matrix with these sizes, of which neither is zero, from a copy if the window makes one.
    #[inline]
    pub(in crate::kernels) fn through<'w>(self, window: &'w mut Window<'_>, channels: usize, depth: usize) -> Stored<'w>
    where
        'a: 'w,
    {
        // In the other order, a few channels span nearly all of the tensor.
        let bytes = if self.by_channel { window.read(&self.bytes[..self.span(channels, depth)]) } else { self.bytes };
        Stored { bytes, ..self }
    }

    /// The bytes up to the end of the last weight.
    #[inline]
    fn span(self, channels: usize, depth: usize) -> usize {
        let last = (channels - 1) * self.channel_step() + (depth - 1) * self.input_step();
        self.bytes_of(last) + self.element.bits().div_ceil(8)
    }

    #[inline]
    fn skip(self, elements: usize) -> Self {
        Self { bytes: &self.bytes[self.bytes_of(elements)..], ..self }
    }

    #[inline]
    fn bytes_of(self, elements: usize) -> usize {
        (elements as u64 * self.element.bits() as u64 / 8) as usize
    }

    /// Calls `take(index, vector)` on each of the first `words` words of the lines, of which each of the first `lines`
    /// gets a lane. The other lanes are zero. A half counts as a word, and becomes a float.
    #[inline(always)]
    pub(in crate::kernels) fn for_each_word<S: Simd>(
        self,
        s: S,
        lines: usize,
        words: usize,
        mut take: impl FnMut(usize, S::F),
    ) {
        let is_half = self.element == Element::Half;
        let word_bytes = if is_half { size_of::<f16>() } else { WORD };
        let line_bytes = self.bytes_of(self.stride);
        assert!((1..=S::LANES).contains(&lines) && (lines - 1) * line_bytes + words * word_bytes <= self.bytes.len());
        // SAFETY: the assertion above covers `words` words of each line, and the loop below asks for no others.
        let read = inlined!(|line: usize, first: usize, count: usize| unsafe {
            let from = self.bytes.as_ptr().add(line * line_bytes + first * word_bytes);
            if is_half { s.read_f16(from.cast(), count) } else { s.read(from.cast(), count) }
        });
        let whole_square = inlined!(|first: usize| {
            let mut square = [s.splat(0.0); MAX_LANES];
            for (line, vector) in square[..S::LANES].iter_mut().enumerate() {
                *vector = read(line, first, S::LANES);
                prefetch(self.bytes.as_ptr().wrapping_add((S::LANES + line) * line_bytes + first * word_bytes));
            }
            square
        });
        // In a loop of their own, whole squares stay in registers. A phone's library has no room for that code.
        let unrolled = if cfg!(target_arch = "x86_64") && lines == S::LANES { words / S::LANES * S::LANES } else { 0 };
        for first in (0..unrolled).step_by(S::LANES) {
            let mut square = whole_square(first);
            s.transpose(&mut square);
            for (word, &vector) in square[..S::LANES].iter().enumerate() {
                take(first + word, vector);
            }
        }
        for first in (unrolled..words).step_by(S::LANES) {
            let count = (words - first).min(S::LANES);
            let mut square = [s.splat(0.0); MAX_LANES];
            if !cfg!(target_arch = "x86_64") && lines == S::LANES && count == S::LANES {
                square = whole_square(first);
            } else {
                for (line, vector) in square[..lines].iter_mut().enumerate() {
                    *vector = read(line, first, count);
                }
            }
            s.transpose(&mut square);
            for (index, &vector) in (first..).zip(&square[..count]) {
                take(index, vector);
            }
        }
    }
}

/// The signed field with this number, counted from the low bits, of each lane.
#[inline(always)]
pub(in crate::kernels) fn signed_field<S: Simd>(s: S, words: S::I, number: usize, bits: usize) -> S::I {
    let on_top = s.shift_left(words, i32::BITS - ((number + 1) * bits) as u32);
    s.shift_right(on_top, i32::BITS - bits as u32)
}

/// The lanes of a vector of integers.
#[inline(always)]
pub(in crate::kernels) fn lanes_of<S: Simd>(s: S, vector: S::I) -> [i32; MAX_LANES] {
    let mut lanes = [0; MAX_LANES];
    s.store_int(&mut lanes, vector);
    lanes
}
