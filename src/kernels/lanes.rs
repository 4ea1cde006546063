//! Loops over slices, a vector at a time, and the element types that load as floats.

use super::simd::{Baseline, Lane, Simd};
use super::unroll::unroll;
use super::{HAS_HALVES, HAS_ROOM};
use crate::tensor::{DType, Element};

/// Calls `step(start, count)` for each vector's worth of `len` elements. The count is a constant in all but the last.
#[inline(always)]
pub(crate) fn for_vectors<S: Simd>(len: usize, mut step: impl FnMut(usize, usize)) {
    let whole = len - len % S::LANES;
    let mut at = 0;
    while at < whole {
        step(at, S::LANES);
        at += S::LANES;
    }
    if whole < len {
        step(whole, len - whole);
    }
}

/// Sets `output` to `lanes(start, count)`, which is asked only for elements of `output`.
#[inline(always)]
pub(crate) fn fill<S: Simd, T: Sample>(s: S, output: &mut [T], lanes: impl Fn(usize, usize) -> S::F) {
    /// On arm64, a single vector is too little work for a turn of a loop, and neighbours load and store in pairs.
    const GROUP: usize = 4;
    let to = output.as_mut_ptr();
    let grouped = if cfg!(target_arch = "aarch64") { output.len() - output.len() % (GROUP * S::LANES) } else { 0 };
    let mut at = 0;
    // SAFETY: the groups end within `output`, and `for_vectors` keeps to what is left of it.
    unsafe {
        while at < grouped {
            let mut group = [s.splat(0.0); GROUP];
            unroll!(vector in 0..GROUP, at most 5 => group[vector] = lanes(at + vector * S::LANES, S::LANES));
            unroll!(vector in 0..GROUP, at most 5 => T::write_float(s, to.add(at + vector * S::LANES), S::LANES, group[vector]));
            at += GROUP * S::LANES;
        }
        for_vectors::<S>(
            output.len() - grouped,
            #[inline(always)]
            |at, count| T::write_float(s, to.add(grouped + at), count, lanes(grouped + at, count)),
        );
    }
}

/// `output[i] = function(input[i])`.
#[inline(always)]
pub(crate) fn map<S: Simd, T: Sample>(s: S, input: &[T], output: &mut [impl Sample], function: impl Fn(S::F) -> S::F) {
    let input = &input[..output.len()];
    for_vectors::<S>(
        output.len(),
        #[inline(always)]
        // SAFETY: `for_vectors` keeps `at + count` within `output`, and `input` was cut to its length.
        |at, count| unsafe {
            let result = function(T::read_float(s, input.as_ptr().add(at), count));
            Sample::write_float(s, output.as_mut_ptr().add(at), count, result)
        },
    );
}

/// `values[i] = function(values[i])`.
#[inline(always)]
pub(crate) fn update<S: Simd>(s: S, values: &mut [f32], function: impl Fn(S::F) -> S::F) {
    for_vectors::<S>(
        values.len(),
        #[inline(always)]
        |at, count| {
            let values = &mut values[at..at + count];
            s.store(values, function(s.load(values)))
        },
    );
}

/// An unoptimised build gives every vector of every inlined kernel its own stack slot, and together they overflow a
/// small stack. There, each kernel gets a frame to itself.
#[inline(always)]
pub(crate) fn own_frame<S: Simd>(s: S, mut kernel: impl FnMut()) {
    if cfg!(debug_assertions) { s.enter(kernel) } else { kernel() }
}

/// The last step of a kernel with an 8-bit result. It works on int8 values, and uint8 is those plus 128.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ByteRange {
    min: i8,
    max: i8,
    /// What uint8 adds.
    offset: u8,
}

impl ByteRange {
    /// The bounds are stored values.
    pub fn new(unsigned: bool, (min, max): (i32, i32)) -> Self {
        let offset = if unsigned { 128 } else { 0 };
        Self { min: (min - offset) as i8, max: (max - offset) as i8, offset: offset as u8 }
    }

    /// A stored value as the int8 that stands for it.
    pub fn signed(self, stored: i32) -> i32 {
        stored - i32::from(self.offset)
    }

    /// Sets `output` to the clamped values of `lanes(start, count)`, which is asked only for elements of `output`.
    #[inline(always)]
    pub fn fill<S: Simd>(self, s: S, output: &mut [u8], lanes: impl Fn(usize, usize) -> S::I) {
        let n = S::LANES;
        let bytes =
            inlined!(|at| s.pack_i8([lanes(at, n), lanes(at + n, n), lanes(at + 2 * n, n), lanes(at + 3 * n, n)]));
        self.fill_with(s, output, bytes, &lanes)
    }

    /// The same, given also a way to get four whole vectors from a start as saturated bytes.
    #[inline(always)]
    pub fn fill_with<S: Simd>(
        self,
        s: S,
        output: &mut [u8],
        bytes: impl Fn(usize) -> S::I,
        lanes: &impl Fn(usize, usize) -> S::I,
    ) {
        let min = s.splat_byte(self.min as u8);
        let max = s.splat_byte(self.max as u8);
        let offset = s.splat_byte(self.offset);
        let n = S::LANES;
        let whole = output.len() - output.len() % (4 * n);
        let mut at = 0;
        while at < whole {
            let bytes = s.xor(s.min_i8(s.max_i8(bytes(at), min), max), offset);
            // SAFETY: `at` is below `whole`, so a vector's bytes from there are within `output`, and the write needs no
            // alignment.
            unsafe { s.write(output.as_mut_ptr().add(at).cast(), n, s.with_bits(bytes)) };
            at += 4 * n;
        }
        for rest in output[whole..].chunks_mut(n) {
            let clamped = s.max_int(lanes(at, rest.len()), s.splat_int(self.min.into()));
            let clamped = s.min_int(clamped, s.splat_int(self.max.into()));
            // SAFETY: `chunks_mut` makes `rest` at most a vector's lanes long, and just its bytes are written.
            unsafe { s.write_bytes(rest.as_mut_ptr(), rest.len(), s.xor(clamped, offset)) };
            at += n;
        }
    }
}

/// An element type whose every value is a float.
pub(crate) trait Sample: Element {
    /// # Safety
    /// As [`Simd::read`].
    unsafe fn read_float<S: Simd>(s: S, from: *const Self, count: usize) -> S::F;

    /// Rounds to the nearest value, ties to even. The lanes must be in the type's range.
    ///
    /// # Safety
    /// As [`Simd::write`].
    unsafe fn write_float<S: Simd>(s: S, to: *mut Self, count: usize, a: S::F);

    /// As [`Simd::load`].
    #[inline(always)]
    fn load<S: Simd>(s: S, from: &[Self]) -> S::F {
        // SAFETY: the test below keeps the count within both the slice and the vector.
        unsafe {
            if from.len() >= S::LANES {
                Self::read_float(s, from.as_ptr(), S::LANES)
            } else {
                Self::read_float(s, from.as_ptr(), from.len())
            }
        }
    }

    /// As [`Simd::store`].
    #[inline(always)]
    fn store<S: Simd>(s: S, to: &mut [Self], a: S::F) {
        // SAFETY: `min` keeps the count within both the slice and the vector.
        unsafe { Self::write_float(s, to.as_mut_ptr(), to.len().min(S::LANES), a) }
    }
}

/// A float type that elementwise kernels take.
pub(crate) trait Float: Sample + Into<f32> {
    /// Whether those kernels exist for vectors of this many lanes.
    fn has_kernels(lanes: usize) -> bool;
}

impl Float for f32 {
    #[inline(always)]
    fn has_kernels(_: usize) -> bool {
        true
    }
}

/// Converting in registers saves two passes, but takes a second copy of each kernel, for which a phone has no room.
impl Float for half::f16 {
    #[inline(always)]
    fn has_kernels(lanes: usize) -> bool {
        cfg!(target_arch = "x86_64") && lanes > Baseline::LANES
    }
}

impl Sample for f32 {
    #[inline(always)]
    unsafe fn read_float<S: Simd>(s: S, from: *const f32, count: usize) -> S::F {
        // SAFETY: the caller guarantees `count` readable elements, and no more than a vector.
        unsafe { s.read(from, count) }
    }

    #[inline(always)]
    unsafe fn write_float<S: Simd>(s: S, to: *mut f32, count: usize, a: S::F) {
        // SAFETY: the caller guarantees `count` writable elements, and no more than a vector.
        unsafe { s.write(to, count, a) }
    }
}

impl Sample for half::f16 {
    #[inline(always)]
    unsafe fn read_float<S: Simd>(s: S, from: *const Self, count: usize) -> S::F {
        // SAFETY: the caller guarantees `count` readable elements, and no more than a vector.
        unsafe { s.read_f16(from, count) }
    }

    #[inline(always)]
    unsafe fn write_float<S: Simd>(s: S, to: *mut Self, count: usize, a: S::F) {
        // SAFETY: the caller guarantees `count` writable elements, and no more than a vector.
        unsafe { s.write_f16(to, count, a) }
    }
}

impl<T: Lane> Sample for T {
    #[inline(always)]
    unsafe fn read_float<S: Simd>(s: S, from: *const T, count: usize) -> S::F {
        // SAFETY: the caller guarantees `count` readable elements, and no more than a vector.
        s.to_float(unsafe { T::read(s, from, count) })
    }

    #[inline(always)]
    unsafe fn write_float<S: Simd>(s: S, to: *mut T, count: usize, a: S::F) {
        // SAFETY: the caller guarantees `count` writable elements, and no more than a vector.
        unsafe { T::write(s, to, count, s.to_int(a)) }
    }
}

/// `with_sample!(dtype, |T| expression)` names the [`Sample`] type of a [`sample_type`].
macro_rules! with_sample {
    ($dtype:expr, |$type:ident| $body:expr) => {
        match $dtype {
            $crate::tensor::DType::I8 => {
                type $type = i8;
                $body
            }
            $crate::tensor::DType::U8 => {
                type $type = u8;
                $body
            }
            $crate::tensor::DType::I16 => {
                type $type = i16;
                $body
            }
            $crate::tensor::DType::F16 if $crate::kernels::lanes::SAMPLES_HALVES => {
                type $type = half::f16;
                $body
            }
            _ => {
                type $type = f32;
                $body
            }
        }
    };
}

/// Whether halves are read where they lie: in builds that keep whole graphs in half precision, or that have the room.
pub(crate) const SAMPLES_HALVES: bool = HAS_HALVES || HAS_ROOM;

/// The type in which kernels that take any [`Sample`] see a tensor. Other 16-bit floats are widened first.
pub(crate) fn sample_type(dtype: DType) -> DType {
    match dtype {
        DType::F16 if SAMPLES_HALVES => dtype,
        DType::F16 | DType::BF16 => DType::F32,
        _ => dtype,
    }
}

/// Marks a closure `#[inline(always)]`, as every closure in a vector kernel must be. Do not pass the result as an
/// `FnOnce`: that call goes through a shim which lacks the mark.
macro_rules! inlined {
    ($closure:expr) => {
        std::convert::identity(
            #[inline(always)]
            $closure,
        )
    };
}

pub(crate) use {inlined, with_sample};
