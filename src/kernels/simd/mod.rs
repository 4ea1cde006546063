//! A small layer over each instruction set's vectors of 32-bit lanes, so that a kernel is written once.
//!
//! A kernel is an `#[inline(always)]` function generic over [`Simd`], entered through [`dispatch!`]. Every function
//! and closure between the two must be `#[inline(always)]` as well, or its vector operations become calls.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
pub(super) mod narrow;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(arm32_neon)]
pub(super) mod neon32;
#[cfg(not(target_arch = "aarch64"))]
mod portable;
#[cfg(test)]
mod tests;

#[cfg(target_arch = "x86_64")]
pub(crate) use {avx2::Avx2, avx512::Avx512};

pub(super) use narrow::Narrow;

use super::Isa;

#[cfg(target_arch = "aarch64")]
pub(crate) type Baseline = neon::Neon;
#[cfg(arm32_neon)]
pub(crate) type Baseline = neon32::Neon32;
#[cfg(not(any(target_arch = "aarch64", arm32_neon)))]
pub(crate) type Baseline = portable::Portable;

/// The most lanes in any vector.
pub(crate) const MAX_LANES: usize = 16;

/// The vector operations of one instruction set. Holding a value proves that the CPU has them.
pub(crate) trait Simd: Copy + Send + Sync + 'static {
    const LANES: usize;
    /// A vector of `f32`.
    type F: Copy;
    /// A vector of `i32`.
    type I: Copy;
    /// A truth value for each lane.
    type Mask: Copy;

    /// Calls `kernel` in a function of its own, compiled for this instruction set.
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R;

    fn splat(self, value: f32) -> Self::F;
    fn add(self, a: Self::F, b: Self::F) -> Self::F;
    fn sub(self, a: Self::F, b: Self::F) -> Self::F;
    fn mul(self, a: Self::F, b: Self::F) -> Self::F;
    fn div(self, a: Self::F, b: Self::F) -> Self::F;
    /// `a * b + c`, fused where the CPU can, so not for results that must be the same on all of them.
    fn mul_add(self, a: Self::F, b: Self::F, c: Self::F) -> Self::F;
    /// NaN if `b` is NaN; unspecified if only `a` is.
    fn min(self, a: Self::F, b: Self::F) -> Self::F;
    /// NaN if `b` is NaN; unspecified if only `a` is.
    fn max(self, a: Self::F, b: Self::F) -> Self::F;
    fn sqrt(self, a: Self::F) -> Self::F;
    fn floor(self, a: Self::F) -> Self::F;
    /// To the nearest whole number, ties to even.
    fn round(self, a: Self::F) -> Self::F;
    fn lt(self, a: Self::F, b: Self::F) -> Self::Mask;
    fn eq(self, a: Self::F, b: Self::F) -> Self::Mask;
    fn select(self, mask: Self::Mask, if_true: Self::F, if_false: Self::F) -> Self::F;
    fn sum_lanes(self, a: Self::F) -> f32;
    fn max_lanes(self, a: Self::F) -> f32;

    /// Rounds as [`Self::round`]. Unspecified for NaN and from 2²² in magnitude.
    fn to_int(self, a: Self::F) -> Self::I;
    fn to_float(self, a: Self::I) -> Self::F;
    fn to_bits(self, a: Self::F) -> Self::I;
    fn with_bits(self, a: Self::I) -> Self::F;

    fn splat_int(self, value: i32) -> Self::I;
    fn add_int(self, a: Self::I, b: Self::I) -> Self::I;
    fn sub_int(self, a: Self::I, b: Self::I) -> Self::I;
    fn mul_int(self, a: Self::I, b: Self::I) -> Self::I;
    fn min_int(self, a: Self::I, b: Self::I) -> Self::I;
    fn max_int(self, a: Self::I, b: Self::I) -> Self::I;
    fn and(self, a: Self::I, b: Self::I) -> Self::I;
    fn or(self, a: Self::I, b: Self::I) -> Self::I;
    fn xor(self, a: Self::I, b: Self::I) -> Self::I;
    /// `bits` must be below 32.
    fn shift_left(self, a: Self::I, bits: u32) -> Self::I;
    /// Keeps the sign. `bits` must be below 32.
    fn shift_right(self, a: Self::I, bits: u32) -> Self::I;

    /// Narrows four vectors to one of signed bytes, in order, with saturation.
    fn pack_i8(self, a: [Self::I; 4]) -> Self::I;
    /// The smaller of each pair of signed bytes.
    fn min_i8(self, a: Self::I, b: Self::I) -> Self::I;
    /// The larger of each pair of signed bytes.
    fn max_i8(self, a: Self::I, b: Self::I) -> Self::I;

    /// Transposes the square whose rows are the first `LANES` vectors.
    fn transpose(self, rows: &mut [Self::F; MAX_LANES]);

    /// Reads `count` floats; the other lanes are zero.
    ///
    /// # Safety
    /// `count` is at most `LANES`, and that many elements are readable. The same goes for each `read_` method.
    unsafe fn read(self, from: *const f32, count: usize) -> Self::F;
    /// # Safety
    /// As [`Self::read`].
    unsafe fn read_f16(self, from: *const half::f16, count: usize) -> Self::F;
    /// # Safety
    /// As [`Self::read`].
    unsafe fn read_i8(self, from: *const i8, count: usize) -> Self::I;
    /// # Safety
    /// As [`Self::read`].
    unsafe fn read_u8(self, from: *const u8, count: usize) -> Self::I;
    /// # Safety
    /// As [`Self::read`].
    unsafe fn read_i16(self, from: *const i16, count: usize) -> Self::I;
    /// Writes the first `count` lanes.
    ///
    /// # Safety
    /// `count` is at most `LANES`, and that many elements are writable.
    unsafe fn write(self, to: *mut f32, count: usize, a: Self::F);
    /// Writes the first `count` lanes, rounded to the nearest half-precision float.
    ///
    /// # Safety
    /// As [`Self::write`].
    unsafe fn write_f16(self, to: *mut half::f16, count: usize, a: Self::F);
    /// Writes the low byte of the first `count` lanes.
    ///
    /// # Safety
    /// As [`Self::write`].
    unsafe fn write_bytes(self, to: *mut u8, count: usize, a: Self::I);
    /// Writes the first `count` lanes, which must be in the range of `i16`.
    ///
    /// # Safety
    /// As [`Self::write`].
    unsafe fn write_i16(self, to: *mut i16, count: usize, a: Self::I);

    #[inline(always)]
    fn abs(self, a: Self::F) -> Self::F {
        self.with_bits(self.and(self.to_bits(a), self.splat_int(i32::MAX)))
    }

    #[inline(always)]
    fn neg(self, a: Self::F) -> Self::F {
        self.with_bits(self.xor(self.to_bits(a), self.splat_int(i32::MIN)))
    }

    /// `1 / sqrt(a)`, to about a unit in the last place.
    #[inline(always)]
    fn inverse_sqrt(self, a: Self::F) -> Self::F {
        self.div(self.splat(1.0), self.sqrt(a))
    }

    /// Narrows two vectors of 16-bit numbers to one of signed bytes, in order, with saturation.
    #[inline(always)]
    fn pack_i16(self, a: [Self::I; 2]) -> Self::I {
        let mut wide = [0i32; 2 * MAX_LANES];
        self.store_int(&mut wide, a[0]);
        self.store_int(&mut wide[Self::LANES..], a[1]);
        let numbers: [i16; 4 * MAX_LANES] = bytemuck::cast(wide);
        let bytes = numbers.map(|number| number.clamp(i8::MIN.into(), i8::MAX.into()) as i8);
        self.to_bits(self.load(&bytemuck::cast::<_, [f32; MAX_LANES]>(bytes)))
    }

    /// The same byte throughout.
    #[inline(always)]
    fn splat_byte(self, value: u8) -> Self::I {
        self.splat_int(i32::from_ne_bytes([value; 4]))
    }

    /// True in the first `count` lanes.
    #[inline(always)]
    fn first_lanes(self, count: usize) -> Self::Mask {
        const NUMBERS: [f32; MAX_LANES] = [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];
        self.lt(self.load(&NUMBERS), self.splat(count as f32))
    }

    /// Gives `a` back, but keeps the compiler from moving the work that leads to it past that of a later call.
    #[inline(always)]
    fn in_order(self, a: Self::F) -> Self::F {
        a
    }

    /// Rounds four vectors as [`Self::round`] does, adds a `zero` that is an `i8`, and narrows them as
    /// [`Self::pack_i8`]. NaN gives the lowest byte.
    #[inline(always)]
    fn round_to_i8(self, a: [Self::F; 4], zero: i32) -> Self::I {
        let lowest = self.splat(-256.0);
        let highest = self.splat(256.0);
        let mut integers = [self.splat_int(zero); 4];
        for vector in 0..4 {
            let bounded = self.min(highest, self.at_least(a[vector], lowest));
            integers[vector] = self.add_int(self.to_int(bounded), integers[vector]);
        }
        self.pack_i8(integers)
    }

    /// The larger of the two, or `bound` if `a` is NaN.
    #[inline(always)]
    fn at_least(self, a: Self::F, bound: Self::F) -> Self::F {
        // The instruction of x86 gives its second operand unless the first is greater.
        if cfg!(target_arch = "x86_64") { self.max(a, bound) } else { self.select(self.lt(bound, a), a, bound) }
    }

    /// NaN passes through.
    #[inline(always)]
    fn clamp(self, a: Self::F, min: Self::F, max: Self::F) -> Self::F {
        self.min(max, self.max(min, a))
    }

    /// The start of `from`, padded with zeros if it is shorter than a vector. Fastest when the compiler can see
    /// that it is not, as in `chunks_exact(S::LANES)`.
    #[inline(always)]
    fn load(self, from: &[f32]) -> Self::F {
        // SAFETY: `min` keeps the count within both the slice and the vector.
        unsafe { self.read(from.as_ptr(), from.len().min(Self::LANES)) }
    }

    /// As [`Self::load`], from half-precision floats.
    #[inline(always)]
    fn load_f16(self, from: &[half::f16]) -> Self::F {
        // SAFETY: `min` keeps the count within both the slice and the vector.
        unsafe { self.read_f16(from.as_ptr(), from.len().min(Self::LANES)) }
    }

    /// Fills the start of `to` with as many lanes as fit.
    #[inline(always)]
    fn store(self, to: &mut [f32], a: Self::F) {
        // SAFETY: `min` keeps the count within both the slice and the vector.
        unsafe { self.write(to.as_mut_ptr(), to.len().min(Self::LANES), a) }
    }

    /// As [`Self::store`]. The lanes must be in the range of `T`.
    #[inline(always)]
    fn store_int<T: Lane>(self, to: &mut [T], a: Self::I) {
        // SAFETY: `min` keeps the count within both the slice and the vector.
        unsafe { T::write(self, to.as_mut_ptr(), to.len().min(Self::LANES), a) }
    }
}

/// An integer type that widens to a lane.
pub(crate) trait Lane: crate::tensor::Element + Into<i32> {
    /// The lowest and the highest value.
    const RANGE: (i32, i32);

    /// # Safety
    /// As [`Simd::read`].
    unsafe fn read<S: Simd>(s: S, from: *const Self, count: usize) -> S::I;
    /// # Safety
    /// As [`Simd::write`].
    unsafe fn write<S: Simd>(s: S, to: *mut Self, count: usize, a: S::I);
}

macro_rules! lane {
    ($int:ty, |$s:ident, $at:ident, $count:ident, $a:ident| $read:expr, $write:expr) => {
        impl Lane for $int {
            const RANGE: (i32, i32) = (<$int>::MIN as i32, <$int>::MAX as i32);

            #[inline(always)]
            unsafe fn read<S: Simd>($s: S, $at: *const Self, $count: usize) -> S::I {
                // SAFETY: the caller guarantees `count` readable elements, at most a vector, and just those are read.
                unsafe { $read }
            }

            #[inline(always)]
            unsafe fn write<S: Simd>($s: S, $at: *mut Self, $count: usize, $a: S::I) {
                // SAFETY: the caller guarantees `count` writable elements, at most a vector, and just those are
                // written.
                unsafe { $write }
            }
        }
    };
}

lane!(i8, |s, at, count, a| s.read_i8(at, count), s.write_bytes(at.cast(), count, a));
lane!(u8, |s, at, count, a| s.read_u8(at, count), s.write_bytes(at, count, a));
lane!(i16, |s, at, count, a| s.read_i16(at, count), s.write_i16(at, count, a));
lane!(i32, |s, at, count, a| s.to_bits(s.read(at.cast(), count)), s.write(at.cast(), count, s.with_bits(a)));

/// The first `count` of `N` elements, and zeros: for instruction sets that have no masked load.
///
/// # Safety
/// `count` is at most `N`, and that many elements are readable.
#[inline(always)]
pub(super) unsafe fn read_padded<T: bytemuck::Pod, const N: usize>(from: *const T, count: usize) -> [T; N] {
    if count == N {
        // SAFETY: the caller guarantees `count` readable elements, and that is all `N` of them.
        return unsafe { from.cast::<[T; N]>().read_unaligned() };
    }
    let mut lanes = [T::zeroed(); N];
    // SAFETY: the caller guarantees `count` readable elements, and no more than `lanes` holds.
    unsafe { copy_few(from, lanes.as_mut_ptr(), count, N) };
    lanes
}

/// The counterpart of [`read_padded`].
///
/// # Safety
/// `count` is at most `N`, and that many elements are writable.
#[inline(always)]
unsafe fn write_first<T: bytemuck::Pod, const N: usize>(to: *mut T, count: usize, lanes: [T; N]) {
    // SAFETY: the caller guarantees `count` writable elements, and no more than `lanes` holds.
    unsafe {
        if count == N { to.cast::<[T; N]>().write_unaligned(lanes) } else { copy_few(lanes.as_ptr(), to, count, N) }
    }
}

/// Copies fewer than `below` elements, at most 16, with no call: one would spill every vector register.
///
/// # Safety
/// As [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
unsafe fn copy_few<T>(from: *const T, to: *mut T, count: usize, below: usize) {
    let mut done = 0;
    for piece in [8, 4, 2, 1] {
        if piece < below && count & piece != 0 {
            // SAFETY: the pieces are bits of `count`, so they end within the elements that the caller guarantees.
            unsafe {
                to.add(done).cast::<u8>().copy_from_nonoverlapping(from.add(done).cast(), piece * size_of::<T>())
            };
            done += piece;
        }
    }
}

/// Writes trait methods whose bodies are intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64", arm32_neon))]
macro_rules! intrinsics {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {
        $(
            #[inline(always)]
            #[allow(unused_unsafe)]
            fn $name(self, $($argument: $type),*) -> $result {
                // SAFETY: holding `self` proves that the CPU has these instructions, and none touches memory.
                unsafe { $body }
            }
        )*
    };
}

/// Writes the trait's unsafe methods, which read and write memory.
macro_rules! memory_access {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {
        $(
            #[inline(always)]
            unsafe fn $name(self, $($argument: $type),*) -> $result {
                // SAFETY: holding `self` proves that the CPU has these instructions, and they touch only the
                // `count` elements that the caller guarantees.
                unsafe { $body }
            }
        )*
    };
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64", arm32_neon))]
use intrinsics;
use memory_access;

/// The vector operations that an [`Isa`] allows.
#[derive(Clone, Copy)]
pub(crate) enum Vectors {
    Baseline(Baseline),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
}

impl Isa {
    #[inline(always)]
    pub fn vectors(self) -> Vectors {
        #[cfg(target_arch = "x86_64")]
        if let Some(vectors) = Avx512::new(self).map(Vectors::Avx512).or(Avx2::new(self).map(Vectors::Avx2)) {
            return vectors;
        }
        Vectors::Baseline(Baseline {})
    }

    /// The lanes in a vector of floats.
    #[inline]
    pub fn lanes(self) -> usize {
        fn lanes<S: Simd>(_: S) -> usize {
            S::LANES
        }
        select!(self, |s| lanes(s))
    }
}

/// `select!(isa, |s| expression)` evaluates the expression with `s` bound to the best [`Simd`] that `isa` allows,
/// for code that enters its kernels itself.
macro_rules! select {
    ($isa:expr, |$s:ident| $body:expr) => {
        match $isa.vectors() {
            $crate::kernels::simd::Vectors::Baseline($s) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::kernels::simd::Vectors::Avx2($s) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::kernels::simd::Vectors::Avx512($s) => $body,
        }
    };
}

/// `dispatch!(isa, |s| kernel(s, ...))` runs a kernel on the best [`Simd`] that `isa` allows. Plain loops inside it
/// are vectorised by the compiler for that instruction set too.
macro_rules! dispatch {
    ($isa:expr, |$s:ident| $body:expr) => {
        $crate::kernels::simd::select!($isa, |$s| $crate::kernels::simd::Simd::enter(
            $s,
            #[inline(always)]
            || $body
        ))
    };
}

pub(crate) use {dispatch, select};
