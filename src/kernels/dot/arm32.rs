//! Bytes on the NEON of 32-bit Arm. The arithmetic is that of arm64 without `sdot`, which `arm/widening.rs` explains.

use std::arch::arm::*;

use super::family::kernels;
use super::{Arrangement, Dot, Kernels, Vector, WORD, Word};
use crate::kernels::simd::Baseline;
use crate::kernels::simd::neon32::recast;

pub(super) const BYTES: &Kernels = kernels!(Widening, 6 x 1, 4 x 2);

struct Widening;

impl Dot for Widening {
    type Simd = Baseline;
    const WORD: Word = Word::Quad { flip: 0 };
    const ARRANGEMENT: Arrangement = Arrangement::SplitWords;

    #[inline(always)]
    unsafe fn dot(sums: Vector<Self>, activations: Vector<Self>, weights: Vector<Self>) -> Vector<Self> {
        // SAFETY: the build has NEON, and all the types are vectors.
        unsafe {
            let activations: int8x16_t = recast(activations);
            let weights: int8x16_t = recast(weights);
            let first = vmull_s8(vget_low_s8(activations), vget_low_s8(weights));
            recast(vpadalq_s16(recast(sums), vmlsl_s8(first, vget_high_s8(activations), vget_high_s8(weights))))
        }
    }

    #[inline(always)]
    unsafe fn broadcast(word: f32) -> Vector<Self> {
        // SAFETY: the build has NEON, and all the types are vectors.
        unsafe {
            let pieces: uint16x4_t = recast(vdup_n_u32(word.to_bits()));
            recast(vcombine_u16(vdup_lane_u16::<0>(pieces), vmvn_u16(vdup_lane_u16::<1>(pieces))))
        }
    }

    #[inline(always)]
    unsafe fn interleave(rows: [*const u8; 4], len: usize, words: *mut u8) {
        for at in (0..len).step_by(size_of::<uint8x8_t>()) {
            // SAFETY: the build has NEON. The caller guarantees `len` bytes and words, which are whole steps of this
            // loop.
            unsafe {
                let read = |row: usize| vld1_u8(rows[row].add(at));
                let first = vzip_u8(read(0), read(1));
                let second = vzip_u8(vmvn_u8(read(2)), vmvn_u8(read(3)));
                let to = words.add(at * WORD);
                vst1q_u8(to, vcombine_u8(first.0, second.0));
                vst1q_u8(to.add(size_of::<uint8x16_t>()), vcombine_u8(first.1, second.1));
            }
        }
    }
}
