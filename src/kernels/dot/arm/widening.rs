//! Bytes on plain NEON: two products in each 16-bit lane, and then a pairwise add into the sums.
//!
//! Two products of -128 would overflow the lane, but no difference of two products does. So the second activation is
//! inverted and its product subtracted. That adds its weight once too often, which the sums start without.

use std::arch::aarch64::*;
use std::arch::asm;

use bytemuck::cast;

use super::*;
use crate::kernels::dot::Arrangement;

pub(super) struct Widening;

impl Dot for Widening {
    type Simd = Baseline;
    const WORD: Word = Word::Quad { flip: 0 };
    const ARRANGEMENT: Arrangement = Arrangement::SplitWords;

    enter_with!("neon");
    tile_by_lane!();

    #[inline(always)]
    unsafe fn dot(sums: V, activations: V, weights: V) -> V {
        let (activations, weights): (int8x16_t, int8x16_t) = (cast(activations), cast(weights));
        // SAFETY: every arm64 CPU has NEON.
        unsafe {
            let first = vmull_s8(vget_low_s8(activations), vget_low_s8(weights));
            cast(vpadalq_s16(cast(sums), vmlsl_high_s8(first, activations, weights)))
        }
    }

    #[inline(always)]
    unsafe fn dot_pixel([s0, s1]: &mut [V; 2], [a0, a1]: [V; 2], [w0, w1]: [V; 2]) {
        // SAFETY: every arm64 CPU has NEON, and the instructions touch only registers.
        unsafe {
            // Left to itself, the compiler starts so many products at once that it runs out of registers.
            asm!(
                "smull {p0:v}.8h, {a0:v}.8b, {w0:v}.8b",
                "smull {p1:v}.8h, {a1:v}.8b, {w1:v}.8b",
                "smlsl2 {p0:v}.8h, {a0:v}.16b, {w0:v}.16b",
                "smlsl2 {p1:v}.8h, {a1:v}.16b, {w1:v}.16b",
                "sadalp {s0:v}.4s, {p0:v}.8h",
                "sadalp {s1:v}.4s, {p1:v}.8h",
                a0 = in(vreg) a0, a1 = in(vreg) a1, w0 = in(vreg) w0, w1 = in(vreg) w1,
                p0 = out(vreg) _, p1 = out(vreg) _,
                s0 = inout(vreg) *s0, s1 = inout(vreg) *s1,
                options(nostack, preserves_flags)
            );
        }
    }

    #[inline(always)]
    unsafe fn broadcast(word: f32) -> V {
        let [first, second]: [u16; 2] = cast(word);
        cast([[first; 4], [!second; 4]])
    }

    #[inline(always)]
    unsafe fn interleave(rows: [*const u8; 4], len: usize, words: *mut u8) {
        for at in (0..len).step_by(4 * VECTOR_BYTES) {
            // SAFETY: every arm64 CPU has NEON. The caller guarantees `len` bytes and words, which are whole steps of
            // this loop.
            unsafe {
                unroll!(part in 0..4, at most 5 => {
                    let [a, b, c, d] = rows.map(|row| vld1q_u8(row.add(at + VECTOR_BYTES * part)));
                    let first = vzipq_u8(a, b);
                    let second = vzipq_u8(vmvnq_u8(c), vmvnq_u8(d));
                    let to = words.add((at + VECTOR_BYTES * part) * WORD).cast::<u64>();
                    vst2q_u64(to, uint64x2x2_t(cast(first.0), cast(second.0)));
                    vst2q_u64(to.add(4), uint64x2x2_t(cast(first.1), cast(second.1)));
                });
            }
        }
    }
}

impl ByLane for Widening {
    #[inline(always)]
    unsafe fn prepare(words: V) -> V {
        let s = Baseline {};
        s.with_bits(s.xor(s.to_bits(words), s.splat_int(!0xffff)))
    }

    #[inline(always)]
    unsafe fn dot_lane<const VECTORS: usize>(sums: &mut [V; VECTORS], words: V, lane: usize, weights: &[V; VECTORS]) {
        let indices = [0, 1, 0, 1, 0, 1, 0, 1, 2, 3, 2, 3, 2, 3, 2, 3].map(|byte| byte + (lane * WORD) as u8);
        // SAFETY: every arm64 CPU has NEON.
        unsafe {
            if let ([s0, s1, s2, s3], &[w0, w1, w2, w3]) = (&mut sums[..], &weights[..]) {
                // As in `dot_pixel`, the compiler would run out of registers.
                return asm!(
                    "tbl {a:v}.16b, {{{words:v}.16b}}, {indices:v}.16b",
                    "smull {p0:v}.8h, {a:v}.8b, {w0:v}.8b",
                    "smull {p1:v}.8h, {a:v}.8b, {w1:v}.8b",
                    "smull {p2:v}.8h, {a:v}.8b, {w2:v}.8b",
                    "smull {p3:v}.8h, {a:v}.8b, {w3:v}.8b",
                    "smlsl2 {p0:v}.8h, {a:v}.16b, {w0:v}.16b",
                    "smlsl2 {p1:v}.8h, {a:v}.16b, {w1:v}.16b",
                    "smlsl2 {p2:v}.8h, {a:v}.16b, {w2:v}.16b",
                    "smlsl2 {p3:v}.8h, {a:v}.16b, {w3:v}.16b",
                    "sadalp {s0:v}.4s, {p0:v}.8h",
                    "sadalp {s1:v}.4s, {p1:v}.8h",
                    "sadalp {s2:v}.4s, {p2:v}.8h",
                    "sadalp {s3:v}.4s, {p3:v}.8h",
                    words = in(vreg) words, indices = in(vreg) cast::<_, V>(indices), a = out(vreg) _,
                    w0 = in(vreg) w0, w1 = in(vreg) w1, w2 = in(vreg) w2, w3 = in(vreg) w3,
                    p0 = out(vreg) _, p1 = out(vreg) _, p2 = out(vreg) _, p3 = out(vreg) _,
                    s0 = inout(vreg) *s0, s1 = inout(vreg) *s1, s2 = inout(vreg) *s2, s3 = inout(vreg) *s3,
                    options(nostack, preserves_flags)
                );
            }
            let activations = cast(vqtbl1q_u8(cast(words), cast(indices)));
            unroll!(vector in 0..VECTORS, at most 5 => sums[vector] = Self::dot(sums[vector], activations, weights[vector]));
        }
    }
}
