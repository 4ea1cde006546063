//! 128-bit vectors on arm64, where every CPU has them.

use std::arch::aarch64::*;

use bytemuck::cast;

use super::{MAX_LANES, Simd, intrinsics, memory_access, read_padded, write_first};

#[derive(Clone, Copy)]
pub(crate) struct Neon {}

type F = float32x4_t;
type I = int32x4_t;

impl Simd for Neon {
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
        div(a: F, b: F) -> F = vdivq_f32(a, b);
        mul_add(a: F, b: F, c: F) -> F = vfmaq_f32(c, a, b);
        min(a: F, b: F) -> F = vminq_f32(a, b);
        max(a: F, b: F) -> F = vmaxq_f32(a, b);
        sqrt(a: F) -> F = vsqrtq_f32(a);
        floor(a: F) -> F = vrndmq_f32(a);
        round(a: F) -> F = vrndnq_f32(a);
        lt(a: F, b: F) -> uint32x4_t = vcltq_f32(a, b);
        eq(a: F, b: F) -> uint32x4_t = vceqq_f32(a, b);
        select(mask: uint32x4_t, if_true: F, if_false: F) -> F = vbslq_f32(mask, if_true, if_false);
        sum_lanes(a: F) -> f32 = vaddvq_f32(a);
        max_lanes(a: F) -> f32 = vmaxvq_f32(a);
        to_int(a: F) -> I = vcvtnq_s32_f32(a);
        to_float(a: I) -> F = vcvtq_f32_s32(a);
        to_bits(a: F) -> I = vreinterpretq_s32_f32(a);
        with_bits(a: I) -> F = vreinterpretq_f32_s32(a);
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
            let low = vqmovn_high_s32(vqmovn_s32(a[0]), a[1]);
            let high = vqmovn_high_s32(vqmovn_s32(a[2]), a[3]);
            cast(vqmovn_high_s16(vqmovn_s16(low), high))
        };
        min_i8(a: I, b: I) -> I = cast(vminq_s8(cast(a), cast(b)));
        max_i8(a: I, b: I) -> I = cast(vmaxq_s8(cast(a), cast(b)));
        transpose(rows: &mut [F; MAX_LANES]) -> () = for _ in 0..2 {
            let [a, b, c, d] = [rows[0], rows[1], rows[2], rows[3]];
            rows[..4].copy_from_slice(&[vzip1q_f32(a, c), vzip2q_f32(a, c), vzip1q_f32(b, d), vzip2q_f32(b, d)]);
        };
    }

    memory_access! {
        read(from: *const f32, count: usize) -> F = cast(read_padded::<_, 4>(from, count));
        read_f16(from: *const half::f16, count: usize) -> F = {
            let (halves, floats): (uint16x4_t, F);
            halves = cast(read_padded::<_, 4>(from, count));
            std::arch::asm!(
                "fcvtl {0:v}.4s, {1:v}.4h",
                lateout(vreg) floats,
                in(vreg) halves,
                options(pure, nomem, nostack)
            );
            floats
        };
        read_i8(from: *const i8, count: usize) -> I =
            vmovl_s16(vget_low_s16(vmovl_s8(cast(vdup_n_u32(cast(read_padded::<_, 4>(from, count)))))));
        read_u8(from: *const u8, count: usize) -> I =
            cast(vmovl_u16(vget_low_u16(vmovl_u8(cast(vdup_n_u32(cast(read_padded::<_, 4>(from, count))))))));
        read_i16(from: *const i16, count: usize) -> I = vmovl_s16(cast(read_padded::<_, 4>(from, count)));
        write(to: *mut f32, count: usize, a: F) -> () = write_first::<_, 4>(to, count, cast(a));
        write_f16(to: *mut half::f16, count: usize, a: F) -> () = {
            let halves: uint16x4_t;
            std::arch::asm!(
                "fcvtn {0:v}.4h, {1:v}.4s",
                lateout(vreg) halves,
                in(vreg) a,
                options(pure, nomem, nostack)
            );
            write_first::<_, 4>(to, count, cast(halves))
        };
        write_bytes(to: *mut u8, count: usize, a: I) -> () = {
            let bytes = vqtbl1_u8(vreinterpretq_u8_s32(a), vcreate_u8(0x0c08_0400));
            write_first(to, count, vget_lane_u32::<0>(vreinterpret_u32_u8(bytes)).to_le_bytes())
        };
        write_i16(to: *mut i16, count: usize, a: I) -> () = write_first::<_, 4>(to, count, cast(vmovn_s32(a)));
    }
}
