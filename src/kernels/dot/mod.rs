//! The multiply-accumulate that matrix products and convolutions are built from.
//!
//! Every arithmetic works on 32-bit *words*: one float, two 16-bit numbers or four bytes. A [`Dot`] adds the dot
//! product of two words to each lane, so that one tile kernel serves them all, and a [`Family`] is the set of those
//! kernels for one arithmetic on one instruction set. The drivers above see only the family, and are compiled once.

#[cfg(target_arch = "aarch64")]
mod arm;
mod order;
#[cfg(not(target_arch = "aarch64"))]
mod plain;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::marker::PhantomData;

pub(super) use order::Order;

use super::conv::depthwise_tile::DepthwiseKernels;
use super::gemm::tile::{self, Sums, TileKernels, Tiles};
use super::simd::{MAX_LANES, Simd};
use super::{Isa, Level};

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

/// One arithmetic on one instruction set. All its functions need a CPU that has that set.
pub(super) trait Dot: Sized + 'static {
    type Simd: Narrow;
    const WORD: Word;
    const INTEGER: bool = Self::WORD.is_integer();
    const ORDER: Order = Order::Words;

    #[inline(always)]
    unsafe fn simd() -> Self::Simd {
        // SAFETY: the type is an empty token, and the caller vouches for what it stands for.
        unsafe { std::mem::zeroed() }
    }

    /// Calls `kernel` in a function that is compiled for the instruction set.
    #[inline(always)]
    unsafe fn enter(kernel: impl FnOnce()) {
        // SAFETY: the same contract.
        unsafe { Self::simd() }.enter(kernel);
    }

    unsafe fn dot(sums: Vector<Self>, activations: Vector<Self>, weights: Vector<Self>) -> Vector<Self>;

    /// The activations for [`Self::dot`] that have this word in every lane.
    #[inline(always)]
    unsafe fn broadcast(word: f32) -> Vector<Self> {
        // SAFETY: the same contract.
        unsafe { Self::simd() }.splat(word)
    }

    /// The sums of one tile, whose first `pixels` rows count. It has the contract of [`TileKernels::run`].
    #[inline(always)]
    unsafe fn tile<const ROWS: usize, const VECTORS: usize>(
        job: &mut Tiles<'_>,
        inputs: [*mut u8; ROWS],
        pixels: usize,
    ) -> Sums<Self, ROWS, VECTORS> {
        // SAFETY: the same contract.
        unsafe {
            let sums = tile::starting_sums::<Self, ROWS, VECTORS>(job, pixels);
            tile::products::<Self, ROWS, VECTORS>(job, inputs, sums)
        }
    }

    /// Makes word `n` from byte `n` of as many rows as a word has elements, for `n` below `len`, a multiple of 64.
    #[inline(always)]
    unsafe fn interleave(rows: [*const u8; 4], len: usize, words: *mut u8) {
        debug_assert!(Self::WORD == Word::Pair, "words of bytes need their own");
        let lanes = Self::Simd::LANES;
        // SAFETY: the same contract.
        unsafe {
            let s = Self::simd();
            for at in (0..len).step_by(lanes) {
                let (low, high) = (s.read_i8(rows[0].add(at).cast(), lanes), s.read_i8(rows[1].add(at).cast(), lanes));
                let word = s.or(s.and(low, s.splat_int(0xffff)), s.shift_left(high, 16));
                s.write(words.add(at * WORD).cast(), lanes, s.with_bits(word));
            }
        }
    }
}

/// What the tile kernels need of an instruction set beyond [`Simd`].
pub(super) trait Narrow: Simd {
    /// Repeats two words through a vector.
    #[inline(always)]
    fn splat_pair(self, pair: [f32; 2]) -> Self::F {
        self.load(&[pair; MAX_LANES / 2].as_flattened()[..Self::LANES])
    }

    /// The even lanes of both vectors, and the odd ones.
    #[inline(always)]
    fn unzip(self, a: Self::F, b: Self::F) -> [Self::F; 2] {
        let mut lanes = [0.0; 2 * MAX_LANES];
        self.store(&mut lanes, a);
        self.store(&mut lanes[Self::LANES..], b);
        [0, 1].map(|first| self.load(&std::array::from_fn::<_, MAX_LANES, _>(|lane| lanes[2 * lane + first])))
    }

    /// Makes bytes of four vectors: rounds each lane to nearest even, adds the zero point and saturates.
    fn narrow(self, scaled: [Self::F; 4], zero_point: i16) -> Self::I;

    /// Writes `count` bytes, from the start of quarter `first` of the vector. They span `QUARTERS` quarters, or
    /// on four lanes at most that many.
    ///
    /// # Safety
    /// That many bytes are writable.
    #[inline(always)]
    unsafe fn write_quarters<const QUARTERS: usize>(self, to: *mut u8, count: usize, bytes: Self::I, first: usize) {
        let from = (&raw const bytes).cast::<u8>().wrapping_add(first * Self::LANES);
        // SAFETY: by the caller's word. Each copy has a fixed size, so none becomes a call.
        unsafe {
            if count == QUARTERS * Self::LANES {
                return to.copy_from_nonoverlapping(from, QUARTERS * Self::LANES);
            }
            let whole = if Self::LANES == 4 { 0 } else { (QUARTERS - 1) * Self::LANES };
            to.copy_from_nonoverlapping(from, whole);
            super::simd::copy_few(from.add(whole), to.add(whole), count - whole, QUARTERS * Self::LANES - whole);
        }
    }
}

pub(super) struct Float<S>(PhantomData<S>);

impl<S: Narrow> Dot for Float<S> {
    type Simd = S;
    const WORD: Word = Word::Float;

    #[inline(always)]
    unsafe fn dot(sums: S::F, activations: S::F, weights: S::F) -> S::F {
        // SAFETY: the same contract.
        unsafe { Self::simd() }.mul_add(activations, weights, sums)
    }
}

/// The kernels of one [`Dot`].
pub(super) struct Kernels {
    pub word: Word,
    pub order: Order,
    pub lanes: usize,
    /// For panels of one vector, two vectors, and so on.
    pub tiles: &'static [TileKernels],
    /// The same for paired panels, or none.
    pub paired_tiles: &'static [TileKernels],
    pub depthwise: DepthwiseKernels,
    /// For weights of 4 and of 8 bits, in the order of the depthwise kernels.
    pub compact: [super::gemm::compact::Kernel; 2],
}

/// `kernels!(Dot, rows x vectors, ...)` lists the tile that suits each width of panel. After it may come
/// `; paired rows x vectors, ...`, or `; depthwise Dot` for an instruction that suits only the tiles.
macro_rules! kernels {
    ($dot:ty, $($rows:literal x $vectors:literal),* $(; paired $($paired_rows:literal x $paired_vectors:literal),*)?) => {
        kernels!($dot, $($rows x $vectors),* $(; paired $($paired_rows x $paired_vectors),*)?; depthwise $dot)
    };
    (
        $dot:ty, $($rows:literal x $vectors:literal),* $(; paired $($paired_rows:literal x $paired_vectors:literal),*)?;
        depthwise $depthwise:ty
    ) => {
        &$crate::kernels::dot::Kernels {
            order: <$dot as $crate::kernels::dot::Dot>::ORDER,
            word: <$dot as $crate::kernels::dot::Dot>::WORD,
            lanes: <<$dot as $crate::kernels::dot::Dot>::Simd as $crate::kernels::simd::Simd>::LANES,
            tiles: &[$($crate::kernels::gemm::tile::TileKernels::new::<$dot, $rows, { $rows / 2 }, $vectors, $vectors>()),*],
            paired_tiles: &[$($($crate::kernels::gemm::tile::TileKernels::paired::<
                $dot, $paired_rows, { $paired_rows / 2 }, $paired_vectors, { 2 * $paired_vectors - 1 },
            >()),*)?],
            depthwise: $crate::kernels::conv::depthwise_tile::DepthwiseKernels::new::<$depthwise>(),
            compact: [
                $crate::kernels::gemm::compact::multiply::<$depthwise, 4>,
                $crate::kernels::gemm::compact::multiply::<$depthwise, 8>,
            ],
        }
    };
}
use kernels;

/// Kernels that this CPU can run.
#[derive(Clone, Copy)]
pub(crate) struct Family {
    pub(super) kernels: &'static Kernels,
    isa: Isa,
    /// Whether a sum must take its terms in their order, and so be the same on every CPU.
    pub(super) in_order: bool,
}

impl Family {
    pub fn float(isa: Isa) -> Self {
        let kernels = match isa.level() {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 | Level::Avx512Vnni => x86::FLOAT_AVX512,
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 | Level::AvxVnni => x86::FLOAT_AVX2,
            #[cfg(target_arch = "aarch64")]
            _ => arm::FLOAT,
            #[cfg(not(target_arch = "aarch64"))]
            _ => plain::FLOAT,
        };
        Self { kernels, isa, in_order: false }
    }

    /// Dense kernels that multiply floats in half precision, if the CPU does that faster.
    pub fn half(isa: Isa) -> Option<Self> {
        #[cfg(target_arch = "aarch64")]
        if isa.has_half_precision() {
            return Some(Self { kernels: arm::HALF, isa, in_order: false });
        }
        let _ = isa;
        None
    }

    /// Float kernels for sums that become integers.
    pub fn float_in_order(isa: Isa) -> Self {
        Self { in_order: true, ..Self::float(isa) }
    }

    /// For 8-bit activations and weights.
    pub fn integer(isa: Isa) -> Self {
        let kernels = match isa.level() {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512Vnni => x86::QUADS_AVX512,
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => x86::PAIRS_AVX512,
            #[cfg(target_arch = "x86_64")]
            Level::AvxVnni => x86::QUADS_AVX2,
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => x86::PAIRS_AVX2,
            #[cfg(target_arch = "aarch64")]
            Level::I8mm => arm::I8MM,
            #[cfg(target_arch = "aarch64")]
            Level::DotProd => arm::DOTPROD,
            #[cfg(target_arch = "aarch64")]
            Level::Baseline => arm::WIDENING,
            #[cfg(not(target_arch = "aarch64"))]
            Level::Baseline => plain::PAIRS,
        };
        Self { kernels, isa, in_order: false }
    }

    #[inline]
    pub fn isa(self) -> Isa {
        self.isa
    }

    #[inline]
    pub fn word(self) -> Word {
        self.kernels.word
    }

    #[inline]
    pub fn lanes(self) -> usize {
        self.kernels.lanes
    }

    /// The size of an activation in a tensor.
    #[inline]
    pub fn element_size(self) -> usize {
        if self.word().is_integer() { 1 } else { size_of::<f32>() }
    }

    /// The cost of `macs` multiply-accumulates, in the pool's units.
    pub fn cost(self, macs: usize) -> usize {
        macs / (4 * self.word().depth())
    }
}

/// Makes the elements of [`Word::Half`] from as many floats.
pub(super) fn round_to_halves(floats: &[f32], halves: &mut [u16]) {
    #[cfg(target_arch = "aarch64")]
    arm::round_to_halves(floats, halves);
    #[cfg(not(target_arch = "aarch64"))]
    floats.iter().zip(halves).for_each(|(&float, half)| *half = half::f16::from_f32_const(float).to_bits());
}

/// `unroll!(I in 0..N => statement)` repeats the statement with `I` a constant, for `N` up to 12. Accumulators stay
/// in registers only if every index into them is a constant.
macro_rules! unroll {
    ($index:ident in 0..$count:expr => $body:expr) => {
        $crate::kernels::dot::unroll!(@each $index, $count, $body, 0 1 2 3 4 5 6 7 8 9 10 11)
    };
    ($index:ident in 0..$count:expr, at most 5 => $body:expr) => {
        $crate::kernels::dot::unroll!(@each $index, $count, $body, 0 1 2 3 4)
    };
    (@each $index:ident, $count:expr, $body:expr, $($value:literal)*) => {{
        $(if const { $count > $value } {
            let $index: usize = $crate::kernels::dot::opaque_to_lints($value);
            $body;
        })*
    }};
}
pub(super) use unroll;

/// Keeps the compiler from reporting an index out of bounds in a repetition that is never compiled.
#[inline(always)]
pub(super) const fn opaque_to_lints(index: usize) -> usize {
    index
}

/// Whether [`prefetch`] does anything.
pub(super) const CAN_PREFETCH: bool = cfg!(target_arch = "x86_64");

/// Asks for a line to be brought into the second-level cache. Any address will do.
#[inline(always)]
pub(super) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}
