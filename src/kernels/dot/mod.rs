//! The inner loops of matrix products and convolutions, and the multiply-accumulate that they are built from.
//!
//! Every arithmetic works on 32-bit *words*: one float, two 16-bit numbers or four bytes. A [`Dot`] adds the dot
//! product of two words to each lane, so that one [`tile`] loop, one [`depthwise`] loop and one [`compact`] loop serve
//! them all. A [`Family`] is the set of those loops for one arithmetic on one instruction set. The drivers in `gemm`
//! and `conv` see only the family, and are compiled once.

#[cfg(target_arch = "aarch64")]
mod arm;
mod arrangement;
pub(super) mod compact;
pub(super) mod depthwise;
mod family;
#[cfg(not(target_arch = "aarch64"))]
mod plain;
pub(super) mod tile;
#[cfg(feature = "language")]
pub(crate) mod unpacked;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(super) use arrangement::Arrangement;
pub(crate) use family::Family;
pub(super) use family::Kernels;

use super::epilogue::{Epilogue, Target};
use super::simd::{Narrow, Simd};
use super::unroll::unroll;
use tile::{Sums, TileJob};

/// The size of a word.
pub(super) const WORD: usize = 4;

/// What a word holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "no architecture has them all")]
pub(crate) enum Word {
    Float,
    /// Two half-precision floats.
    Half,
    /// Two `i16`.
    Pair,
    /// Four `i8` weights, and four activations that are `i8` values with these bits flipped.
    Quad {
        flip: u8,
    },
}

impl Word {
    /// The elements in a word.
    #[inline]
    pub const fn depth(self) -> usize {
        match self {
            Self::Float => 1,
            Self::Half | Self::Pair => 2,
            Self::Quad { .. } => 4,
        }
    }

    #[inline]
    pub const fn is_integer(self) -> bool {
        matches!(self, Self::Pair | Self::Quad { .. })
    }

    /// What turns an `i8` activation into the byte that the kernels want.
    #[inline]
    pub fn flip(self) -> u8 {
        if let Self::Quad { flip } = self { flip } else { 0 }
    }

    /// The number that the kernels multiply by when an activation is the `i8` value `signed`.
    pub fn operand(self, signed: i32) -> i32 {
        signed + i32::from(self.flip())
    }
}

/// The vector type of a [`Dot`]. Integer lanes travel in it as their bits.
pub(super) type Vector<D> = <<D as Dot>::Simd as Simd>::F;

/// One arithmetic on one instruction set.
///
/// Every function is unsafe because it needs a CPU that has the instruction set. The loops are reached only through a
/// [`Family`], which proves that.
pub(super) trait Dot: Sized + 'static {
    type Simd: Narrow;
    const WORD: Word;
    const INTEGER: bool = Self::WORD.is_integer();
    const ARRANGEMENT: Arrangement = Arrangement::Words;

    #[inline(always)]
    unsafe fn simd() -> Self::Simd {
        // SAFETY: the type is an empty token. It stands for instructions that the caller guarantees.
        unsafe { std::mem::zeroed() }
    }

    /// Calls `kernel` in a function that is compiled for the instruction set.
    #[inline(always)]
    unsafe fn enter(kernel: impl FnOnce()) {
        // SAFETY: the caller guarantees the instruction set.
        unsafe { Self::simd() }.enter(kernel);
    }

    /// Adds to each lane of `sums` the dot product of that lane's two words.
    unsafe fn dot(sums: Vector<Self>, activations: Vector<Self>, weights: Vector<Self>) -> Vector<Self>;

    /// The activations for [`Self::dot`] that have this word in every lane.
    #[inline(always)]
    unsafe fn broadcast(word: f32) -> Vector<Self> {
        // SAFETY: the caller guarantees the instruction set.
        unsafe { Self::simd() }.splat(word)
    }

    /// The sums of one tile, whose first `pixels` rows count.
    ///
    /// # Safety
    /// `job` is [valid](TileJob) for `pixels`, and each of `inputs` is one of them.
    #[inline(always)]
    unsafe fn tile<const ROWS: usize, const VECTORS: usize>(
        job: &mut TileJob<'_>,
        inputs: [*mut u8; ROWS],
        pixels: usize,
    ) -> Sums<Self, ROWS, VECTORS> {
        // SAFETY: the caller guarantees the instruction set, and a job that is valid for these pixels.
        unsafe {
            let sums = tile::starting_sums::<Self, ROWS, VECTORS>(job, pixels);
            tile::products::<Self, ROWS, VECTORS>(job, inputs, sums)
        }
    }

    /// Makes word `n` from byte `n` of as many rows as a word has elements, for each `n` below `len`.
    ///
    /// # Safety
    /// `len` is whole cache lines, each row has that many readable bytes, and `words` has room for that many words.
    #[inline(always)]
    unsafe fn interleave(rows: [*const u8; 4], len: usize, words: *mut u8) {
        debug_assert!(Self::WORD == Word::Pair, "words of bytes need their own");
        let lanes = Self::Simd::LANES;
        // SAFETY: the caller guarantees the instruction set and `len` bytes and words, which are whole steps of this
        // loop.
        unsafe {
            let s = Self::simd();
            for at in (0..len).step_by(lanes) {
                let low = s.read_i8(rows[0].add(at).cast(), lanes);
                let high = s.read_i8(rows[1].add(at).cast(), lanes);
                let word = s.or(s.and(low, s.splat_int(0xffff)), s.shift_left(high, 16));
                s.write(words.add(at * WORD).cast(), lanes, s.with_bits(word));
            }
        }
    }
}

/// Reads consecutive vectors, and moves past them.
///
/// # Safety
/// The CPU has the instructions of `D`, and that many vectors are readable.
#[inline(always)]
unsafe fn read_vectors<D: Dot, const VECTORS: usize>(from: &mut *const f32) -> [Vector<D>; VECTORS] {
    let lanes = D::Simd::LANES;
    // SAFETY: the caller guarantees the instruction set and `VECTORS` vectors, and `from` stops at their end.
    unsafe {
        let s = D::simd();
        let mut vectors = [s.splat(0.0); VECTORS];
        unroll!(vector in 0..VECTORS, at most 5 => vectors[vector] = s.read(from.add(vector * lanes), lanes));
        *from = from.add(VECTORS * lanes);
        vectors
    }
}

/// Hands a tile's sums to the epilogue, as the integers or the floats that they are.
///
/// # Safety
/// The CPU has the instructions of `D`, and `target` is [valid](Target) for `pixels`.
#[inline(always)]
unsafe fn write_tile<D: Dot, const ROWS: usize, const VECTORS: usize>(
    epilogue: &Epilogue,
    sums: Sums<D, ROWS, VECTORS>,
    pixels: usize,
    target: &mut Target,
) {
    // SAFETY: the caller guarantees the instruction set, and a target that is valid for these pixels.
    unsafe {
        if const { D::INTEGER } {
            epilogue.write_integers(D::simd(), sums, pixels, target);
        } else {
            epilogue.write_floats(D::simd(), sums, pixels, target);
        }
    }
}

/// Makes the elements of [`Word::Half`] from as many floats.
pub(super) fn round_to_halves(floats: &[f32], halves: &mut [u16]) {
    #[cfg(target_arch = "aarch64")]
    arm::round_to_halves(floats, halves);
    #[cfg(not(target_arch = "aarch64"))]
    floats.iter().zip(halves).for_each(|(&float, half)| *half = half::f16::from_f32_const(float).to_bits());
}
