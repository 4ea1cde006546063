//! Integer dot products for CPUs that have no better ones.

use super::{Dot, Vector, WORD, Word};
use crate::kernels::simd::{Baseline, Simd};

pub(super) struct Pairs;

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

#[cfg(not(target_arch = "aarch64"))]
impl super::Narrow for Baseline {
    #[inline(always)]
    fn narrow(self, scaled: [Self::F; 4], range: crate::kernels::epilogue::ByteRange) -> Self::I {
        let bound = |stored: i8| self.splat((i16::from(stored) - range.zero_point).into());
        let mut bytes = [[0u8; 4]; 4];
        for (bytes, scaled) in bytes.iter_mut().zip(scaled) {
            let rounded = self.to_int(self.clamp(scaled, bound(range.min), bound(range.max)));
            *bytes = rounded.map(|lane| (lane + i32::from(range.zero_point)) as u8 ^ range.flip);
        }
        bytemuck::cast(bytes)
    }
}

/// [`Dot::interleave`] with shifts.
#[inline(always)]
pub(super) unsafe fn interleave<D: Dot + ?Sized>(rows: [*const u8; 4], len: usize, words: *mut u8) {
    let lanes = D::Simd::LANES;
    // SAFETY: the contract of `Dot::interleave`.
    unsafe {
        let s = D::simd();
        for at in (0..len).step_by(lanes) {
            let word = if D::WORD == Word::Pair {
                let (low, high) = (s.read_i8(rows[0].add(at).cast(), lanes), s.read_i8(rows[1].add(at).cast(), lanes));
                s.or(s.and(low, s.splat_int(0xffff)), s.shift_left(high, 16))
            } else {
                let mut word = s.read_u8(rows[0].add(at), lanes);
                for (row, bits) in [(1, 8), (2, 16), (3, 24)] {
                    word = s.or(word, s.shift_left(s.read_u8(rows[row].add(at), lanes), bits));
                }
                word
            };
            s.write(words.add(at * WORD).cast(), lanes, s.with_bits(word));
        }
    }
}
