//! Folds one run of elements into another, in any real type: the arithmetic of scatters, segments and the
//! reductions that are not in float lanes.

use std::convert::identity;

use bytemuck::Pod;
use half::{bf16, f16};

use super::integer::{order_flip, with_width};
use super::simd::dispatch;
use super::{HAS_ROOM, Isa};
use crate::tensor::{DType, cast, cast_mut};

/// What becomes of an element when another arrives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Combine {
    Replace,
    Add,
    Multiply,
    Min,
    Max,
    /// Whether both are not zero.
    All,
    Any,
}

/// Slabs of `count` rows, each of which has `inner` elements. Neither is zero.
#[derive(Clone, Copy)]
struct Slabs {
    count: usize,
    inner: usize,
    /// Whether a slab folds into what its result already holds. If not, its first row is the start.
    continues: bool,
}

impl Slabs {
    /// `combine` works on values that have been through `enter`, which `leave` undoes.
    #[inline(always)]
    fn fold<T: Pod>(
        self,
        from: &[u8],
        to: &mut [u8],
        enter: impl Fn(T) -> T,
        combine: impl Fn(T, T) -> T,
        leave: impl Fn(T) -> T,
    ) {
        let Self { count, inner, continues } = self;
        let mut from = cast::<T>(from);
        let mut to = cast_mut::<T>(to);
        // The slices are split as they go, since cutting them into chunks would divide, which a short run notices.
        while let (Some(mut slab), Some(results)) = (from.split_off(..count * inner), to.split_off_mut(..inner)) {
            if !continues {
                let first = slab.split_off(..inner).unwrap_or_default();
                if let &[first] = first {
                    let mut folded = enter(first);
                    for &value in slab {
                        folded = combine(folded, enter(value));
                    }
                    results[0] = leave(folded);
                    continue;
                }
                results.copy_from_slice(first);
            }
            while let Some(row) = slab.split_off(..inner) {
                for (result, &value) in results.iter_mut().zip(row) {
                    *result = leave(combine(enter(*result), enter(value)));
                }
            }
        }
    }
}

impl Combine {
    pub fn supports(self, dtype: DType) -> bool {
        dtype.size() > 0 && (self == Self::Replace || !matches!(dtype, DType::Complex64 | DType::Complex128))
    }

    /// Folds each element of `from` into its element of `to`. Integers wrap around.
    pub fn apply(self, isa: Isa, dtype: DType, to: &mut [u8], from: &[u8]) {
        let slabs = Slabs { count: 1, inner: to.len() >> dtype.size().trailing_zeros(), continues: true };
        if self == Self::Replace {
            to.copy_from_slice(from)
        } else if !to.is_empty() && !self.fold_in_vectors(isa, dtype, slabs, from, to) {
            self.apply_plainly(dtype, to, from)
        }
    }

    /// Folds the middle axis of `[_, count, inner]`, neither of which is zero. The type is no 16-bit float, and is bool
    /// for [`Self::All`] and [`Self::Any`].
    pub fn fold(self, isa: Isa, dtype: DType, [count, inner]: [usize; 2], from: &[u8], to: &mut [u8]) {
        let has_loop = self.fold_in_vectors(isa, dtype, Slabs { count, inner, continues: false }, from, to);
        assert!(has_loop, "the fold has no loop");
    }

    /// Returns whether there is a loop for the type.
    fn fold_in_vectors(self, isa: Isa, dtype: DType, slabs: Slabs, from: &[u8], to: &mut [u8]) -> bool {
        macro_rules! fold {
            ($type:ty, $combine:expr) => {
                fold!($type, identity, $combine, identity)
            };
            ($type:ty, $enter:expr, $combine:expr, $leave:expr) => {
                dispatch!(isa, |_s| slabs.fold::<$type>(from, to, $enter, $combine, $leave))
            };
        }
        macro_rules! fold_floats {
            ($type:ty) => {
                match self {
                    Self::Add => fold!($type, |a, b| a + b),
                    Self::Multiply => fold!($type, |a, b| a * b),
                    Self::Min => fold!($type, |a, b| if b < a { b } else { a }),
                    _ => fold!($type, |a, b| if a < b { b } else { a }),
                }
            };
        }
        match (self, dtype) {
            (Self::Replace, _) | (_, DType::F16 | DType::BF16) => return false,
            (_, DType::Bool) => {
                // All are true where none is false.
                let flip = u8::from(matches!(self, Self::Multiply | Self::Min | Self::All));
                fold!(u8, move |truth| truth.min(1) ^ flip, |a, b| a | b, move |truth| truth ^ flip)
            }
            (Self::All | Self::Any, _) => return false,
            (_, DType::F32) => fold_floats!(f32),
            (_, DType::F64) => fold_floats!(f64),
            (Self::Add, _) => with_width!(dtype, |T| fold!(T, T::wrapping_add)),
            (Self::Multiply, _) => with_width!(dtype, |T| fold!(T, T::wrapping_mul)),
            (Self::Min | Self::Max, _) => with_width!(dtype, |T| {
                let flip = order_flip(dtype, self == Self::Max) as T;
                fold!(T, move |value| value ^ flip, T::min, move |value| value ^ flip)
            }),
        }
        true
    }

    /// The definition, for any type.
    fn apply_plainly(self, dtype: DType, to: &mut [u8], from: &[u8]) {
        for (to, from) in to.chunks_exact_mut(dtype.size()).zip(from.chunks_exact(dtype.size())) {
            let bits = self.one(dtype, bits_of(to), bits_of(from));
            to.iter_mut().zip(bits.to_le_bytes()).for_each(|(to, byte)| *to = byte);
        }
    }

    fn one(self, dtype: DType, a: u64, b: u64) -> u64 {
        if dtype.is_float() {
            let result = self.of(float(dtype, a), float(dtype, b), |a, b| a + b, |a, b| a * b);
            return match dtype {
                DType::F16 => f16::from_f32(result as f32).to_bits().into(),
                DType::BF16 => bf16::from_f32(result as f32).to_bits().into(),
                DType::F32 => (result as f32).to_bits().into(),
                _ => result.to_bits(),
            };
        }
        let spare = 64 - dtype.bits();
        let wide = |bits: u64| match dtype {
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => i128::from(((bits << spare) as i64) >> spare),
            _ => i128::from(bits),
        };
        let result = self.of(wide(a), wide(b), i128::wrapping_add, i128::wrapping_mul);
        if dtype == DType::Bool { u64::from(result != 0) } else { result as u64 }
    }

    fn of<T: PartialOrd + From<bool>>(self, a: T, b: T, add: fn(T, T) -> T, multiply: fn(T, T) -> T) -> T {
        let zero = T::from(false);
        match self {
            Self::Add => add(a, b),
            Self::Multiply => multiply(a, b),
            Self::Min if b < a => b,
            Self::Max if a < b => b,
            Self::Min | Self::Max => a,
            Self::Replace => b,
            Self::All => (a != zero && b != zero).into(),
            Self::Any => (a != zero || b != zero).into(),
        }
    }
}

/// Sums the middle axis of `[_, count, inner]`, neither of which is zero: of int16 in int32 or, if the build
/// [`HAS_ROOM`], of int32 in int64.
pub(crate) fn sum_widening(isa: Isa, dtype: DType, [count, inner]: [usize; 2], from: &[u8], to: &mut [u8]) {
    macro_rules! sum {
        ($narrow:ty, $wide:ty) => {
            dispatch!(isa, |_s| {
                let slabs = cast::<$narrow>(from).chunks_exact(count * inner);
                let add = |sum: $wide, &value: &$narrow| sum.wrapping_add(value.into());
                for (slab, sums) in slabs.zip(cast_mut::<$wide>(to).chunks_exact_mut(inner)) {
                    if let [sum] = sums {
                        let mut total = 0;
                        for value in slab {
                            total = add(total, value);
                        }
                        *sum = total;
                        continue;
                    }
                    sums.fill(0);
                    let mut rows = slab;
                    while let Some(row) = rows.split_off(..inner) {
                        for (sum, value) in sums.iter_mut().zip(row) {
                            *sum = add(*sum, value);
                        }
                    }
                }
            })
        };
    }
    match dtype {
        DType::I16 => sum!(i16, i32),
        DType::I32 if HAS_ROOM => sum!(i32, i64),
        _ => unreachable!("the sum has no loop"),
    }
}

fn bits_of(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

fn float(dtype: DType, bits: u64) -> f64 {
    match dtype {
        DType::F16 => f16::from_bits(bits as u16).to_f32().into(),
        DType::BF16 => bf16::from_bits(bits as u16).to_f32().into(),
        DType::F32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::Element;

    fn combined<T: Element, const N: usize>(function: Combine, mut to: [T; N], from: [T; N]) -> [T; N] {
        function.apply(Isa::best(), T::DTYPE, bytemuck::cast_slice_mut(&mut to), bytemuck::cast_slice(&from));
        to
    }

    #[test]
    fn keeps_the_sign_and_the_width_of_each_type() {
        assert_eq!(combined(Combine::Add, [127i8, -3], [1, 1]), [-128, -2]);
        assert_eq!(combined(Combine::Min, [-1i16, 5], [1, -7]), [-1, -7]);
        assert_eq!(combined(Combine::Max, [u64::MAX, 1], [1, 1 << 63]), [u64::MAX, 1 << 63]);
        assert_eq!(combined(Combine::Multiply, [u64::MAX, 3], [u64::MAX, 5]), [1, 15]);
        assert_eq!(combined(Combine::Multiply, [f16::from_f32(1.5)], [f16::from_f32(-2.0)]), [f16::from_f32(-3.0)]);
        assert_eq!(combined(Combine::Min, [1f32, -2.0], [0.5, 3.0]), [0.5, -2.0]);
        assert_eq!(combined(Combine::All, [2i32, 2, 0], [4, 0, 0]), [1, 0, 0]);
    }

    #[test]
    fn the_loops_match_the_definition() {
        use Combine::*;
        use DType::*;
        let mut random = fastrand::Rng::with_seed(1);
        for dtype in [Bool, I8, U8, I16, U16, I32, U32, I64, U64, F32, F64] {
            let functions: &[Combine] = if dtype == Bool { &[Add, Min, All, Any] } else { &[Add, Multiply, Min, Max] };
            for (function, [count, inner]) in
                functions.iter().flat_map(|&f| [[2, 1], [301, 1], [3, 5], [2, 333]].map(|s| (f, s)))
            {
                let mut value = |_| match dtype {
                    Bool => u64::from(random.usize(..count) == 0) ^ u64::from(matches!(function, Min | All)),
                    F32 => (random.f32() * 4.0 - 2.0).to_bits().into(),
                    F64 => (random.f64() * 4.0 - 2.0).to_bits(),
                    _ => random.u64(..),
                };
                let bytes =
                    (0..3 * count * inner).flat_map(|at| value(at).to_le_bytes().into_iter().take(dtype.size()));
                let from = crate::tensor::Bytes::copy_of(&bytes.collect::<Vec<u8>>()).unwrap();
                let row = inner * dtype.size();
                for &isa in Isa::supported() {
                    let mut folded = crate::tensor::Block::zeroed(3 * row).unwrap();
                    function.fold(isa, dtype, [count, inner], &from, &mut folded);
                    for (slab, folded) in from.chunks(count * row).zip(folded.chunks_mut(row)) {
                        let mut expected = slab[..row].to_vec();
                        slab.chunks(row).skip(1).for_each(|next| function.apply_plainly(dtype, &mut expected, next));
                        assert_eq!(folded, expected, "{function:?} of {dtype}");
                        function.apply(isa, dtype, folded, &slab[..row]);
                        function.apply_plainly(dtype, &mut expected, &slab[..row]);
                        assert_eq!(folded, expected, "{function:?} into {dtype}");
                    }
                }
            }
        }
    }
}
