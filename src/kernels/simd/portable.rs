//! Four lanes in plain Rust, for CPUs that have no layer of their own. The compiler vectorises what it can.

use super::{MAX_LANES, Simd, memory_access, read_padded, write_first};

#[derive(Clone, Copy)]
pub(crate) struct Portable {}

type F = [f32; 4];
type I = [i32; 4];

/// Adding this leaves a small float's nearest whole number in the low bits of the sum.
const ROUNDING_BIAS: f32 = 12_582_912.0;

macro_rules! lanewise {
    ($($name:ident($($vector:ident: $type:ty),* $(; $scalar:ident: $scalar_type:ty)?) -> $result:ty = $body:expr;)*) => {
        $(
            #[inline(always)]
            fn $name(self $(, $vector: $type)* $(, $scalar: $scalar_type)?) -> $result {
                let mut result = <$result>::default();
                for (_lane, value) in result.iter_mut().enumerate() {
                    $(let $vector = $vector[_lane];)*
                    *value = $body;
                }
                result
            }
        )*
    };
}

impl Simd for Portable {
    const LANES: usize = 4;
    type F = F;
    type I = I;
    type Mask = [bool; 4];

    #[inline(never)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    lanewise! {
        splat(; value: f32) -> F = value;
        add(a: F, b: F) -> F = a + b;
        sub(a: F, b: F) -> F = a - b;
        mul(a: F, b: F) -> F = a * b;
        div(a: F, b: F) -> F = a / b;
        mul_add(a: F, b: F, c: F) -> F = a * b + c;
        min(a: F, b: F) -> F = if a < b { a } else { b };
        max(a: F, b: F) -> F = if a > b { a } else { b };
        sqrt(a: F) -> F = a.sqrt();
        floor(a: F) -> F = a.floor();
        round(a: F) -> F = a.round_ties_even();
        lt(a: F, b: F) -> [bool; 4] = a < b;
        eq(a: F, b: F) -> [bool; 4] = a == b;
        select(mask: [bool; 4], if_true: F, if_false: F) -> F = if mask { if_true } else { if_false };
        to_int(a: F) -> I = (a + ROUNDING_BIAS).to_bits().wrapping_sub(ROUNDING_BIAS.to_bits()) as i32;
        to_float(a: I) -> F = a as f32;
        to_bits(a: F) -> I = a.to_bits() as i32;
        with_bits(a: I) -> F = f32::from_bits(a as u32);
        splat_int(; value: i32) -> I = value;
        add_int(a: I, b: I) -> I = a.wrapping_add(b);
        sub_int(a: I, b: I) -> I = a.wrapping_sub(b);
        mul_int(a: I, b: I) -> I = a.wrapping_mul(b);
        min_int(a: I, b: I) -> I = a.min(b);
        max_int(a: I, b: I) -> I = a.max(b);
        and(a: I, b: I) -> I = a & b;
        or(a: I, b: I) -> I = a | b;
        xor(a: I, b: I) -> I = a ^ b;
        shift_left(a: I; bits: u32) -> I = a << bits;
        shift_right(a: I; bits: u32) -> I = a >> bits;
    }

    #[inline(always)]
    fn sum_lanes(self, a: F) -> f32 {
        (a[0] + a[2]) + (a[1] + a[3])
    }

    #[inline(always)]
    fn max_lanes(self, a: F) -> f32 {
        a[0].max(a[2]).max(a[1].max(a[3]))
    }

    #[inline(always)]
    fn pack_i8(self, a: [I; 4]) -> I {
        bytemuck::cast(bytemuck::cast::<_, [i32; 16]>(a).map(|lane| lane.clamp(-128, 127) as i8))
    }

    #[inline(always)]
    fn min_i8(self, a: I, b: I) -> I {
        let [a, b]: [[i8; 16]; 2] = bytemuck::cast([a, b]);
        bytemuck::cast::<[i8; 16], _>(std::array::from_fn(|byte| a[byte].min(b[byte])))
    }

    #[inline(always)]
    fn max_i8(self, a: I, b: I) -> I {
        let [a, b]: [[i8; 16]; 2] = bytemuck::cast([a, b]);
        bytemuck::cast::<[i8; 16], _>(std::array::from_fn(|byte| a[byte].max(b[byte])))
    }

    #[inline(always)]
    fn transpose(self, rows: &mut [F; MAX_LANES]) {
        let [a, b, c, d] = [rows[0], rows[1], rows[2], rows[3]];
        for lane in 0..4 {
            rows[lane] = [a[lane], b[lane], c[lane], d[lane]];
        }
    }

    memory_access! {
        read(from: *const f32, count: usize) -> F = read_padded(from, count);
        read_f16(from: *const half::f16, count: usize) -> F = read_padded(from, count).map(half::f16::to_f32);
        read_i8(from: *const i8, count: usize) -> I = read_padded(from, count).map(i32::from);
        read_u8(from: *const u8, count: usize) -> I = read_padded(from, count).map(i32::from);
        read_i16(from: *const i16, count: usize) -> I = read_padded(from, count).map(i32::from);
        write(to: *mut f32, count: usize, a: F) -> () = write_first(to, count, a);
        write_f16(to: *mut half::f16, count: usize, a: F) -> () = write_first(to, count, a.map(half::f16::from_f32));
        write_bytes(to: *mut u8, count: usize, a: I) -> () = write_first(to, count, a.map(|lane| lane as u8));
        write_i16(to: *mut i16, count: usize, a: I) -> () = write_first(to, count, a.map(|lane| lane as i16));
    }
}
