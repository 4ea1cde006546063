//! Dot products for CPUs that have no better ones.

use super::family::kernels;
use super::{Dot, Kernels, Vector, Word};
use crate::kernels::simd::{Baseline, Simd};

pub(super) const FLOAT: &Kernels = kernels!(Floats, 8 x 1, 6 x 2);
#[cfg(not(arm32_neon))]
pub(super) const BYTES: &Kernels = kernels!(Pairs, 6 x 1, 4 x 2);

struct Floats;

impl Dot for Floats {
    type Simd = Baseline;
    const WORD: Word = Word::Float;

    #[inline(always)]
    unsafe fn dot(sums: Vector<Self>, activations: Vector<Self>, weights: Vector<Self>) -> Vector<Self> {
        Baseline {}.mul_add(activations, weights, sums)
    }
}

#[cfg(not(arm32_neon))]
struct Pairs;

#[cfg(not(arm32_neon))]
impl Dot for Pairs {
    type Simd = Baseline;
    const WORD: Word = Word::Pair;

    #[inline(always)]
    unsafe fn dot(sums: Vector<Self>, activations: Vector<Self>, weights: Vector<Self>) -> Vector<Self> {
        use bytemuck::cast;
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 CPU has SSE2.
        let products = cast(unsafe { std::arch::x86_64::_mm_madd_epi16(cast(activations), cast(weights)) });
        #[cfg(not(target_arch = "x86_64"))]
        let products = {
            let (a, w): ([i16; 8], [i16; 8]) = (cast(activations), cast(weights));
            let product = |index: usize| i32::from(a[index]) * i32::from(w[index]);
            cast([0, 2, 4, 6].map(|index| product(index) + product(index + 1)))
        };
        let s = Baseline {};
        s.with_bits(s.add_int(s.to_bits(sums), products))
    }
}
