//! Copies a depthwise layer's input where whole words will not do: it has several outputs for each input, or its
//! channels end within a word.

use std::ops::Range;

use smallvec::SmallVec;

use crate::kernels::Isa;
use crate::kernels::lanes::inlined;
use crate::kernels::simd::{Simd, dispatch};
use crate::kernels::walk::Walk;

/// The bytes that one shuffle makes.
const PIECE: usize = 16;
type Piece = [u8; PIECE];

/// Where a piece's bytes come from.
struct Shuffle {
    /// Within an input pixel.
    start: usize,
    /// Counted from there.
    sources: Piece,
}

/// Output `n` of each pixel is its input `n / copies`.
pub(super) struct Repetition {
    pub copies: usize,
    pub element_size: usize,
    /// The bits to invert in each byte.
    pub flip: u8,
    /// The bytes of an input pixel.
    pub step: usize,
    pub outputs: Range<usize>,
}

impl Repetition {
    /// Copies the first `pixels` of `from`, and may write anything to the rest of each one's `room`.
    ///
    /// # Safety
    /// Each of `pixels` has `room` writable bytes at `to`, which hold the outputs.
    pub unsafe fn copy(&self, isa: Isa, from: &[u8], pixels: usize, mut to: Walk, room: usize) {
        /// The pixels that take each piece in turn, while they stay in the first-level cache.
        const PIXELS_AT_ONCE: usize = 64;
        let shuffles = self.shuffles();
        let mut done = 0;
        while done < pixels {
            let (line, count) = to.take_line(PIXELS_AT_ONCE.min(pixels - done));
            dispatch!(isa, |s| for (at, shuffle) in (0..).step_by(PIECE).zip(&shuffles) {
                let from = &from[done * self.step + shuffle.start..];
                let to = Walk::flat(line.wrapping_add(at), to.step);
                // SAFETY: the caller guarantees `room` bytes of each pixel, and the length keeps to those.
                unsafe { self.copy_piece(s, from, count, shuffle.sources, to, PIECE.min(room - at)) };
            });
            done += count;
        }
    }

    /// One for each piece of the outputs.
    fn shuffles(&self) -> SmallVec<[Shuffle; 16]> {
        let mut shuffles = SmallVec::new();
        let mut input = self.outputs.start / self.copies;
        let mut copy = self.outputs.start % self.copies;
        for _ in 0..(self.outputs.len() * self.element_size).div_ceil(PIECE) {
            let mut shuffle = Shuffle { start: input * self.element_size, sources: [0; PIECE] };
            for element in shuffle.sources.chunks_exact_mut(self.element_size) {
                let first_byte = (input * self.element_size - shuffle.start) as u8;
                element.iter_mut().zip(first_byte..).for_each(|(source, byte)| *source = byte);
                copy += 1;
                if copy == self.copies {
                    copy = 0;
                    input += 1;
                }
            }
            shuffles.push(shuffle);
        }
        shuffles
    }

    /// # Safety
    /// Each of `pixels` has `len` writable bytes at `to`, which has one line. That is at most a piece.
    #[inline(always)]
    unsafe fn copy_piece<S: Simd>(&self, s: S, from: &[u8], pixels: usize, sources: Piece, to: Walk, len: usize) {
        let Self { step, flip, .. } = *self;
        let write = inlined!(|piece: Piece, to: *mut u8| {
            let piece = std::array::from_fn::<_, PIECE, _>(|byte| piece[byte] ^ flip);
            // SAFETY: the caller guarantees `len` bytes. The usual sizes are constants, so that they need no call.
            unsafe {
                match len {
                    PIECE => to.copy_from_nonoverlapping(piece.as_ptr(), PIECE),
                    8 => to.copy_from_nonoverlapping(piece.as_ptr(), 8),
                    _ => to.copy_from_nonoverlapping(piece.as_ptr(), len),
                }
            }
        });
        // Only the last few pixels of an image lack one.
        let with_whole_piece = (0..pixels).rfind(|pixel| pixel * step + PIECE <= from.len()).map_or(0, |last| last + 1);
        for pixel in 0..with_whole_piece {
            // SAFETY: this pixel is one of those that have a whole piece within `from`.
            let piece = unsafe { from.as_ptr().add(pixel * step).cast::<Piece>().read() };
            write(shuffle(s, piece, sources), to.at.wrapping_add(pixel * to.step));
        }
        for pixel in with_whole_piece..pixels {
            let rest = &from[pixel * step..];
            let mut piece = [0; PIECE];
            piece[..rest.len()].copy_from_slice(rest);
            write(shuffle(s, piece, sources), to.at.wrapping_add(pixel * to.step));
        }
    }
}

/// Each of `sources` is below [`PIECE`].
#[inline(always)]
fn shuffle<S: Simd>(_: S, piece: Piece, sources: Piece) -> Piece {
    #[cfg(target_arch = "x86_64")]
    if size_of::<S::F>() > PIECE {
        // SAFETY: holding such wide vectors proves that the CPU has SSSE3.
        return bytemuck::cast(unsafe {
            std::arch::x86_64::_mm_shuffle_epi8(bytemuck::cast(piece), bytemuck::cast(sources))
        });
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: every arm64 CPU has the instruction.
    return bytemuck::cast(unsafe { std::arch::aarch64::vqtbl1q_u8(bytemuck::cast(piece), bytemuck::cast(sources)) });
    #[cfg(not(target_arch = "aarch64"))]
    sources.map(|source| piece[usize::from(source) % PIECE])
}
