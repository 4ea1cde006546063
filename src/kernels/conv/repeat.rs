//! Copies a depthwise layer's input where whole words will not do: it has several outputs for each input, or its
//! channels end within a word.

use std::ops::Range;

use crate::kernels::Isa;
use crate::kernels::lanes::inlined;
use crate::kernels::simd::{Simd, dispatch};
use crate::kernels::walk::Walk;

/// The bytes that one shuffle makes.
const PIECE: usize = 16;
type Piece = [u8; PIECE];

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
    pub unsafe fn copy(&self, isa: Isa, from: &[u8], pixels: usize, to: Walk, room: usize) {
        let mut input = self.outputs.start / self.copies;
        let mut copy = self.outputs.start % self.copies;
        for at in (0..self.outputs.len() * self.element_size).step_by(PIECE) {
            let first = input;
            let mut sources = [0; PIECE];
            for element in sources.chunks_exact_mut(self.element_size) {
                let start = (input - first) * self.element_size;
                element.iter_mut().zip(start as u8..).for_each(|(source, byte)| *source = byte);
                copy += 1;
                if copy == self.copies {
                    copy = 0;
                    input += 1;
                }
            }
            let from = &from[(first * self.element_size).min(from.len())..];
            let len = PIECE.min(room - at);
            // SAFETY: the caller guarantees `room` bytes of each pixel, and `len` keeps to those.
            dispatch!(isa, |s| unsafe { self.copy_piece(s, from, pixels, sources, to.offset(at), len) });
        }
    }

    /// # Safety
    /// Each of `pixels` has `len` writable bytes at `to`, which is at most a piece.
    #[inline(always)]
    unsafe fn copy_piece<S: Simd>(&self, s: S, from: &[u8], pixels: usize, sources: Piece, mut to: Walk, len: usize) {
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
        let with_whole_piece = from.len().checked_sub(PIECE).map_or(0, |spare| spare / step + 1).min(pixels);
        let mut pixel = 0;
        while pixel < with_whole_piece {
            let (line, count) = to.take_line(with_whole_piece - pixel);
            for place in 0..count {
                // SAFETY: this pixel is one of those that have a whole piece within `from`.
                let piece = unsafe { from.as_ptr().add((pixel + place) * step).cast::<Piece>().read() };
                write(shuffle(s, piece, sources), line.wrapping_add(place * to.step));
            }
            pixel += count;
        }
        for pixel in with_whole_piece..pixels {
            let rest = &from[pixel * step..];
            let mut piece = [0; PIECE];
            piece[..rest.len()].copy_from_slice(rest);
            write(shuffle(s, piece, sources), to.advance());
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
