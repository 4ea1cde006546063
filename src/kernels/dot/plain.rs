//! Dot products for CPUs that have no better ones.

use super::{Dot, Float, Kernels, Narrow, Vector, Word, kernels};
use crate::kernels::simd::{Baseline, Simd};

pub(super) const FLOAT: &Kernels = kernels!(Float<Baseline>, 8 x 1, 6 x 2);
pub(super) const PAIRS: &Kernels = kernels!(Pairs, 6 x 1, 4 x 2);

struct Pairs;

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

impl Narrow for Baseline {
    #[inline(always)]
    fn narrow(self, scaled: [Self::F; 4], zero_point: i16) -> Self::I {
        let bound = |stored: i8| self.splat((i16::from(stored) - zero_point).into());
        let mut bytes = [[0u8; 4]; 4];
        for (bytes, scaled) in bytes.iter_mut().zip(scaled) {
            let rounded = self.to_int(self.clamp(scaled, bound(i8::MIN), bound(i8::MAX)));
            *bytes = rounded.map(|lane| (lane + i32::from(zero_point)) as u8);
        }
        bytemuck::cast(bytes)
    }
}
