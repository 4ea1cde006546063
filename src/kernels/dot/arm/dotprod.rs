//! Bytes on `sdot`.

use std::arch::aarch64::*;
use std::arch::asm;

use super::*;

pub(super) struct Quads;

impl Dot for Quads {
    type Simd = Baseline;
    const WORD: Word = Word::Quad { flip: 0 };

    enter_with!("dotprod");
    tile_by_lane!();

    #[inline(always)]
    unsafe fn dot(mut sums: V, activations: V, weights: V) -> V {
        // SAFETY: the caller guarantees the instruction set, and the instruction touches only registers.
        unsafe {
            asm!(
                ".arch_extension dotprod",
                "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
                inout(vreg) sums,
                in(vreg) activations,
                in(vreg) weights,
                options(pure, nomem, nostack, preserves_flags)
            );
        }
        sums
    }

    #[inline(always)]
    unsafe fn interleave(rows: [*const u8; 4], len: usize, words: *mut u8) {
        for at in (0..len).step_by(4 * VECTOR_BYTES) {
            // SAFETY: every arm64 CPU has NEON. The caller guarantees `len` bytes and words, which are whole steps of
            // this loop.
            unsafe {
                unroll!(part in 0..4, at most 5 => {
                    let [a, b, c, d] = rows.map(|row| vld1q_u8(row.add(at + VECTOR_BYTES * part)));
                    vst4q_u8(words.add((at + VECTOR_BYTES * part) * WORD), uint8x16x4_t(a, b, c, d));
                });
            }
        }
    }
}

impl ByLane for Quads {
    in_order_loop!(bytes);

    #[inline(always)]
    unsafe fn dot_lane<const VECTORS: usize>(sums: &mut [V; VECTORS], words: V, lane: usize, weights: &[V; VECTORS]) {
        // SAFETY: the caller guarantees the instruction set, and the instruction touches only registers.
        unsafe {
            unroll!(vector in 0..VECTORS, at most 5 => by_lane!(lane, |LANE| asm!(
                ".arch_extension dotprod",
                "sdot {0:v}.4s, {1:v}.16b, {2:v}.4b[{3}]",
                inout(vreg) sums[vector],
                in(vreg) weights[vector],
                in(vreg) words,
                const LANE,
                options(pure, nomem, nostack, preserves_flags)
            )));
        }
    }
}
