//! Runs each step of a formula on several vectors before the next step.
//!
//! An elementary function is one long chain of dependent instructions. A core looks too few instructions ahead to
//! overlap several such chains by itself, and an in-order core does not look ahead at all.

use super::lanes::{Sample, for_vectors, inlined};
use super::simd::Simd;

/// How many vectors go through a formula together.
pub(crate) const WAYS: usize = 4;

/// Arithmetic on [`WAYS`] vectors at a time.
#[derive(Clone, Copy)]
pub(crate) struct Interleaved<S>(pub S);

macro_rules! arithmetic {
    ($($name:ident($($vector:ident: $type:ident),* $(; $scalar:ident: $scalar_type:ty)?) -> $result:ident;)*) => {
        /// The lanewise part of [`Simd`], for formulas that run on one vector or on several.
        pub(crate) trait Arithmetic: Copy {
            type F: Copy;
            type I: Copy;
            type Mask: Copy;

            $(fn $name(self $(, $vector: Self::$type)* $(, $scalar: $scalar_type)?) -> Self::$result;)*
        }

        impl<S: Simd> Arithmetic for S {
            type F = <S as Simd>::F;
            type I = <S as Simd>::I;
            type Mask = <S as Simd>::Mask;

            $(#[inline(always)]
            fn $name(self $(, $vector: <S as Simd>::$type)* $(, $scalar: $scalar_type)?) -> <S as Simd>::$result {
                Simd::$name(self $(, $vector)* $(, $scalar)?)
            })*
        }

        // Also as its own methods, since code on plain vectors cannot have both traits in scope.
        #[allow(dead_code, reason = "the list is the trait's")]
        impl<S: Simd> Interleaved<S> {
            $(#[inline(always)]
            pub fn $name(self $(, $vector: [<S as Simd>::$type; WAYS])* $(, $scalar: $scalar_type)?) -> [<S as Simd>::$result; WAYS] {
                let way = inlined!(|_way: usize| Simd::$name(self.0 $(, $vector[_way])* $(, $scalar)?));
                [way(0), way(1), way(2), way(3)]
            })*
        }

        impl<S: Simd> Arithmetic for Interleaved<S> {
            type F = [S::F; WAYS];
            type I = [S::I; WAYS];
            type Mask = [S::Mask; WAYS];

            $(#[inline(always)]
            fn $name(self $(, $vector: Self::$type)* $(, $scalar: $scalar_type)?) -> Self::$result {
                Interleaved::$name(self $(, $vector)* $(, $scalar)?)
            })*
        }
    };
}

arithmetic! {
    splat(; value: f32) -> F;
    add(a: F, b: F) -> F;
    sub(a: F, b: F) -> F;
    mul(a: F, b: F) -> F;
    div(a: F, b: F) -> F;
    mul_add(a: F, b: F, c: F) -> F;
    min(a: F, b: F) -> F;
    max(a: F, b: F) -> F;
    clamp(a: F, min: F, max: F) -> F;
    in_order(a: F) -> F;
    abs(a: F) -> F;
    neg(a: F) -> F;
    lt(a: F, b: F) -> Mask;
    eq(a: F, b: F) -> Mask;
    select(mask: Mask, if_true: F, if_false: F) -> F;
    to_int(a: F) -> I;
    to_float(a: I) -> F;
    to_bits(a: F) -> I;
    with_bits(a: I) -> F;
    splat_int(; value: i32) -> I;
    sub_int(a: I, b: I) -> I;
    xor(a: I, b: I) -> I;
    shift_left(a: I; bits: u32) -> I;
    shift_right(a: I; bits: u32) -> I;
}

/// `output[i] = function(input[i])`, given the function on several vectors and on one, which is also told how many
/// of its lanes count.
#[inline(always)]
pub(crate) fn map_interleaved<S: Simd, T: Sample>(
    s: S,
    input: &[T],
    output: &mut [T],
    mut several: impl FnMut([S::F; WAYS]) -> [S::F; WAYS],
    mut one: impl FnMut(S::F, usize) -> S::F,
) {
    let len = output.len();
    let n = S::LANES;
    let from = input[..len].chunks_exact(WAYS * n);
    let to = output.chunks_exact_mut(WAYS * n);
    for (from, to) in from.zip(to) {
        let read = inlined!(|way: usize| T::load(s, &from[way * n..][..n]));
        let results = several([read(0), read(1), read(2), read(3)]);
        for (way, &result) in results.iter().enumerate() {
            T::store(s, &mut to[way * n..][..n], result);
        }
    }
    let done = len - len % (WAYS * n);
    let from = &input[done..len];
    let to = &mut output[done..];
    for_vectors::<S>(
        to.len(),
        inlined!(|at, count| T::store(s, &mut to[at..at + count], one(T::load(s, &from[at..at + count]), count))),
    );
}
