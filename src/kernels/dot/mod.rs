//! The inner loops of matrix products and convolutions, and the multiply-accumulate that they are built from.
//!
//! Every arithmetic works on 32-bit *words*: one float, two 16-bit numbers or four bytes. A [`Dot`] adds the dot
//! product of two words to each lane, so that one [`tile`] loop, one [`depthwise`] loop and one [`compact`] loop serve
//! them all. A [`Family`] is the set of those loops for one arithmetic on one instruction set. The drivers in `gemm`
//! and `conv` see only the family, and are compiled once.

#[cfg(target_arch = "aarch64")]
mod arm;
#[cfg(arm32_neon)]
mod arm32;
mod arrangement;
pub(super) mod compact;
pub(super) mod depthwise;
mod family;
#[cfg(not(target_arch = "aarch64"))]
mod plain;
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(dead_code, reason = "it has no sweeps"))]
pub(super) mod skipping;
pub(super) mod tile;
#[cfg(feature = "language")]
pub(crate) mod unpacked;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(super) use arrangement::Arrangement;
pub(crate) use family::Family;
pub(super) use family::Kernels;
#[cfg(target_arch = "x86_64")]
pub(super) use x86::Excess;

use super::HAS_HALVES;
use super::epilogue::{Epilogue, Table, Target};
use super::simd::{Narrow, Simd};
use super::unroll::unroll;
use tile::{Sums, TileJob};

/// The size of a word.
pub(super) const WORD: usize = 4;

/// Whether the loops keep their jobs in their own frames. With the registers of arm64, most of a job then stays in them.
const COPIES_JOBS: bool = cfg!(target_arch = "aarch64");

/// What a word holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "no architecture has them all")]
pub(crate) enum Word {
    Float,
    /// Two half-precision floats. A vector of sums has twice as many channels as lanes.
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

    #[inline]
    pub fn is_half(self) -> bool {
        HAS_HALVES && self == Self::Half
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
type Pixel<D> = [Vector<D>; depthwise::VECTORS];

/// Implements [`Dot::enter`] for kernels that need these features.
///
/// The linker keeps the instances of one function together. So with a function for each arithmetic, a model touches fewer
/// pages of code.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! enter_with {
    ($features:literal) => {
        #[inline(always)]
        unsafe fn enter(kernel: impl FnOnce()) {
            #[inline(never)]
            #[target_feature(enable = $features)]
            fn compiled(kernel: impl FnOnce()) {
                kernel();
            }
            // SAFETY: the caller guarantees the instruction set, which is the features that `compiled` enables.
            unsafe { compiled(kernel) }
        }
    };
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use enter_with;

/// One arithmetic on one instruction set.
///
/// Every function is unsafe because it needs a CPU that has the instruction set. The loops are reached only through a
/// [`Family`], which proves that.
pub(super) trait Dot: Sized + 'static {
    type Simd: Narrow;
    const WORD: Word;
    const INTEGER: bool = Self::WORD.is_integer();
    const ARRANGEMENT: Arrangement = Arrangement::Words;
    /// The channels in a vector of sums.
    const CHANNELS: usize = Self::Simd::LANES;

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

    /// [`Self::dot`] for each vector of a depthwise tile's pixel.
    #[inline(always)]
    unsafe fn dot_pixel(sums: &mut Pixel<Self>, activations: Pixel<Self>, weights: Pixel<Self>) {
        // SAFETY: the caller guarantees the instruction set.
        unroll!(vector in 0..depthwise::VECTORS, at most 5 => unsafe {
            sums[vector] = Self::dot(sums[vector], activations[vector], weights[vector]);
        });
    }

    /// The activations for [`Self::dot`] that have this word in every lane.
    #[inline(always)]
    unsafe fn broadcast(word: f32) -> Vector<Self> {
        // SAFETY: the caller guarantees the instruction set.
        unsafe { Self::simd() }.splat(word)
    }

    /// What the sums of `channel` and those after it start from.
    #[inline(always)]
    fn start(epilogue: &Epilogue, channel: usize) -> *const f32 {
        epilogue.table(Table::Start, channel)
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

    /// Hands a tile's sums to the epilogue, as the integers or the floats that they are.
    ///
    /// # Safety
    /// `target` is [valid](Target) for `pixels`.
    #[inline(always)]
    unsafe fn write<const ROWS: usize, const VECTORS: usize>(
        epilogue: &Epilogue,
        sums: Sums<Self, ROWS, VECTORS>,
        pixels: usize,
        target: &mut Target,
    ) {
        // SAFETY: the caller guarantees the instruction set, and a target that is valid for these pixels.
        unsafe {
            if const { Self::INTEGER } {
                epilogue.write_integers(Self::simd(), sums, pixels, target);
            } else {
                epilogue.write_floats(Self::simd(), sums, pixels, target);
            }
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

/// [`Dot::start`] in each of `ROWS`.
///
/// # Safety
/// The CPU has the instructions of `D`, and the epilogue has `channel`.
#[inline(always)]
unsafe fn starts<D: Dot, const ROWS: usize, const VECTORS: usize>(
    epilogue: &Epilogue,
    channel: usize,
) -> Sums<D, ROWS, VECTORS> {
    let start = D::start(epilogue, channel);
    // SAFETY: the caller guarantees the instruction set. `Epilogue::new` pads its tables to whole vectors, and arm64
    // has one type of vector.
    unsafe {
        #[cfg(target_arch = "aarch64")]
        if VECTORS > 1 {
            return std::mem::transmute_copy(&arm::load_each_row::<ROWS, VECTORS>(start));
        }
        [read_vectors::<D, VECTORS>(&mut { start }); ROWS]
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
