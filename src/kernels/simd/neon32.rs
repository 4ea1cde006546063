//! 128-bit vectors on 32-bit Arm. Rust's intrinsics for them are unstable, so a build asks for them with
//! `--cfg arm32_neon`.

use std::arch::arm::*;

use bytemuck::cast;

use super::portable::Portable;
use super::{MAX_LANES, Simd, intrinsics, memory_access, read_padded, write_first};

#[derive(Clone, Copy)]
pub(crate) struct Neon32 {}

type F = float32x4_t;
type I = int32x4_t;

/// Reads the bits of one vector as another of the same size.
///
/// # Safety
/// Both types are plain numbers, vectors of them or arrays of them.
#[inline(always)]
pub(in crate::kernels) unsafe fn recast<A: Copy, B: Copy>(bits: A) -> B {
    const { assert!(size_of::<A>() == size_of::<B>()) };
    // SAFETY: the sizes are equal, and the caller guarantees that any bits are a value.
    unsafe { std::mem::transmute_copy(&bits) }
}

/// For what this NEON has no instruction.
const LANE_BY_LANE: Portable = Portable {};

/// Adding this leaves a small float's nearest whole number in the low bits of the sum.
const ROUNDING_BIAS: f32 = 12_582_912.0;

impl Simd for Neon32 {
    const LANES: usize = 4;
    type F = F;
    type I = I;
    type Mask = uint32x4_t;

    #[inline(never)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    intrinsics! {
        splat(value: f32) -> F = vdupq_n_f32(value);
        add(a: F, b: F) -> F = vaddq_f32(a, b);
        sub(a: F, b: F) -> F = vsubq_f32(a, b);
        mul(a: F, b: F) -> F = vmulq_f32(a, b);
        div(a: F, b: F) -> F = recast(LANE_BY_LANE.div(recast(a), recast(b)));
        mul_add(a: F, b: F, c: F) -> F = {
            // The compiler would keep the two steps apart.
            let mut sums = c;
            std::arch::asm!(
                "vmla.f32 {}, {}, {}",
                inout(qreg) sums,
                in(qreg) a,
                in(qreg) b,
                options(pure, nomem, nostack, preserves_flags)
            );
            sums
        };
        min(a: F, b: F) -> F = vminq_f32(a, b);
        max(a: F, b: F) -> F = vmaxq_f32(a, b);
        sqrt(a: F) -> F = recast(LANE_BY_LANE.sqrt(recast(a)));
        floor(a: F) -> F = recast(LANE_BY_LANE.floor(recast(a)));
        round(a: F) -> F = recast(LANE_BY_LANE.round(recast(a)));
        lt(a: F, b: F) -> uint32x4_t = vcltq_f32(a, b);
        eq(a: F, b: F) -> uint32x4_t = vceqq_f32(a, b);
        select(mask: uint32x4_t, if_true: F, if_false: F) -> F = vbslq_f32(mask, if_true, if_false);
        sum_lanes(a: F) -> f32 = LANE_BY_LANE.sum_lanes(recast(a));
        max_lanes(a: F) -> f32 = LANE_BY_LANE.max_lanes(recast(a));
        to_int(a: F) -> I = vsubq_s32(recast(vaddq_f32(a, vdupq_n_f32(ROUNDING_BIAS))), vdupq_n_s32(cast(ROUNDING_BIAS)));
        to_float(a: I) -> F = vcvtq_f32_s32(a);
        to_bits(a: F) -> I = recast(a);
        with_bits(a: I) -> F = recast(a);
        splat_int(value: i32) -> I = vdupq_n_s32(value);
        add_int(a: I, b: I) -> I = vaddq_s32(a, b);
        sub_int(a: I, b: I) -> I = vsubq_s32(a, b);
        mul_int(a: I, b: I) -> I = vmulq_s32(a, b);
        min_int(a: I, b: I) -> I = vminq_s32(a, b);
        max_int(a: I, b: I) -> I = vmaxq_s32(a, b);
        and(a: I, b: I) -> I = vandq_s32(a, b);
        or(a: I, b: I) -> I = vorrq_s32(a, b);
        xor(a: I, b: I) -> I = veorq_s32(a, b);
        shift_left(a: I, bits: u32) -> I = vshlq_s32(a, vdupq_n_s32(bits as i32));
        shift_right(a: I, bits: u32) -> I = vshlq_s32(a, vdupq_n_s32(-(bits as i32)));
        pack_i8(a: [I; 4]) -> I = {
            let low = vcombine_s16(vqmovn_s32(a[0]), vqmovn_s32(a[1]));
            let high = vcombine_s16(vqmovn_s32(a[2]), vqmovn_s32(a[3]));
            recast(vcombine_s8(vqmovn_s16(low), vqmovn_s16(high)))
        };
        min_i8(a: I, b: I) -> I = recast(vminq_s8(recast(a), recast(b)));
        max_i8(a: I, b: I) -> I = recast(vmaxq_s8(recast(a), recast(b)));
        transpose(rows: &mut [F; MAX_LANES]) -> () = for _ in 0..2 {
            let float32x4x2_t(first, second) = vzipq_f32(rows[0], rows[2]);
            let float32x4x2_t(third, fourth) = vzipq_f32(rows[1], rows[3]);
            rows[..4].copy_from_slice(&[first, second, third, fourth]);
        };
    }

    // Bytes may be at any address, and some callers' floats are bytes. So whole vectors move as bytes.
    memory_access! {
        read(from: *const f32, count: usize) -> F = match count {
            4 => recast(vld1q_u8(from.cast())),
            _ => recast(read_padded::<_, 4>(from, count)),
        };
        read_f16(from: *const half::f16, count: usize) -> F = recast(LANE_BY_LANE.read_f16(from, count));
        read_i8(from: *const i8, count: usize) -> I =
            vmovl_s16(vget_low_s16(vmovl_s8(recast(vdup_n_u32(cast(read_padded::<_, 4>(from, count)))))));
        read_u8(from: *const u8, count: usize) -> I =
            recast(vmovl_u16(vget_low_u16(vmovl_u8(recast(vdup_n_u32(cast(read_padded::<_, 4>(from, count))))))));
        read_i16(from: *const i16, count: usize) -> I = vmovl_s16(recast(read_padded::<_, 4>(from, count)));
        write(to: *mut f32, count: usize, a: F) -> () = match count {
            4 => vst1q_u8(to.cast(), recast(a)),
            _ => write_first::<_, 4>(to, count, recast(a)),
        };
        write_f16(to: *mut half::f16, count: usize, a: F) -> () = LANE_BY_LANE.write_f16(to, count, recast(a));
        write_bytes(to: *mut u8, count: usize, a: I) -> () = {
            let bytes = vmovn_s16(vcombine_s16(vmovn_s32(a), vmovn_s32(a)));
            write_first(to, count, vget_lane_u32::<0>(recast(bytes)).to_le_bytes())
        };
        write_i16(to: *mut i16, count: usize, a: I) -> () = write_first::<_, 4>(to, count, recast(vmovn_s32(a)));
    }
}
