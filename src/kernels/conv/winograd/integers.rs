//! The transforms on bytes, for AVX2, which multiplies 16-bit numbers as quickly as bytes.
//!
//! They give exactly the sums of the direct method. The filters' transform is scaled to whole numbers, by 2 along each
//! axis for the small size and by 24 for the large one. Inputs and filters still fit in 16 bits. The sums may wrap on
//! the way, but the scale can be divided out of the last ones if those would fit with its powers of two.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{Numbers, SMALL, TAPS, resized, side};
use crate::kernels::conv::ByteInput;
use crate::kernels::epilogue::{Epilogue, Target};
use crate::kernels::simd::{Avx2, Simd};
use crate::kernels::unroll::unroll;

/// The large size scales each sum by 9 × 64. Multiplying by this divides a multiple of nine by nine, wrapped or not.
const NINTH: i32 = 0x38E3_8E39;

/// The bits by which a size's scale shifts each sum.
const fn scale_bits(size: usize) -> u32 {
    if size == SMALL { 2 } else { 6 }
}

/// Whether no sum overflows, whatever the weights and the input are.
pub(super) fn is_exact(size: usize, in_channels: usize, has_weight_zero_point: bool) -> bool {
    const LARGEST_BYTE: usize = 128;
    let largest_weight = if has_weight_zero_point { 2 * LARGEST_BYTE } else { LARGEST_BYTE };
    let largest_sum = in_channels.saturating_mul(TAPS * TAPS * LARGEST_BYTE * largest_weight);
    // The large size makes a weight up to 144 times as large.
    let filters_fit = size == SMALL || !has_weight_zero_point;
    filters_fit && largest_sum < 1 << (i32::BITS - 1 - scale_bits(size))
}

#[derive(Clone, Copy)]
pub(super) struct Integers(pub Avx2, pub ByteInput);

/// Arithmetic on vectors of 16-bit numbers.
impl Integers {
    #[inline(always)]
    fn add(self, a: __m256, b: __m256) -> __m256 {
        // SAFETY: `self` proves the instruction.
        cast(unsafe { _mm256_add_epi16(cast(a), cast(b)) })
    }

    #[inline(always)]
    fn sub(self, a: __m256, b: __m256) -> __m256 {
        // SAFETY: `self` proves the instruction.
        cast(unsafe { _mm256_sub_epi16(cast(a), cast(b)) })
    }

    #[inline(always)]
    fn times(self, a: __m256, factor: i16) -> __m256 {
        // SAFETY: `self` proves the instructions.
        cast(unsafe { _mm256_mullo_epi16(cast(a), _mm256_set1_epi16(factor)) })
    }
}

impl Numbers for Integers {
    type Simd = Avx2;
    const INPUT_LANES: usize = size_of::<__m256>() / size_of::<i16>();
    const ELEMENT_SIZE: usize = size_of::<i8>();

    #[inline(always)]
    fn simd(self) -> Avx2 {
        self.0
    }

    #[inline(always)]
    fn padding(self) -> __m256 {
        cast([i16::from(self.1.zero_point); Self::INPUT_LANES])
    }

    #[inline(always)]
    unsafe fn read(self, from: *const u8, count: usize) -> __m256 {
        // SAFETY: `self` proves the instructions. The caller guarantees `count` bytes, which are no more than the lanes.
        unsafe {
            let bytes: [u8; Self::INPUT_LANES] = crate::kernels::simd::read_padded(from, count);
            cast(_mm256_cvtepi8_epi16(_mm_xor_si128(cast(bytes), _mm_set1_epi8(self.1.flip as i8))))
        }
    }

    #[inline(always)]
    fn input_transform<const SIZE: usize>(self, values: [__m256; SIZE]) -> [__m256; SIZE] {
        let d = &values[..];
        if SIZE == SMALL {
            return resized([self.sub(d[0], d[2]), self.add(d[1], d[2]), self.sub(d[2], d[1]), self.sub(d[1], d[3])]);
        }
        let even = self.sub(d[4], self.times(d[2], 4));
        let odd = self.sub(d[3], self.times(d[1], 4));
        let far_even = self.sub(d[4], d[2]);
        let far_odd = self.times(self.sub(d[3], d[1]), 2);
        resized([
            self.add(far_even, self.times(self.sub(d[0], d[2]), 4)),
            self.add(even, odd),
            self.sub(even, odd),
            self.add(far_even, far_odd),
            self.sub(far_even, far_odd),
            self.sub(self.sub(d[5], d[3]), self.times(far_odd, 2)),
        ])
    }

    #[inline(always)]
    fn output_transform<const SIZE: usize, const SIDE: usize>(self, points: [__m256; SIZE]) -> [__m256; SIDE] {
        let s = self.0;
        let mut sums = [s.splat_int(0); SIZE];
        unroll!(point in 0..SIZE => sums[point] = s.to_bits(points[point]));
        let m = &sums[..];
        let even = s.add_int(m[1], m[2]);
        let odd = s.sub_int(m[1], m[2]);
        if SIZE == SMALL {
            return resized([s.with_bits(s.add_int(m[0], even)), s.with_bits(s.sub_int(odd, m[3]))]);
        }
        let far_even = s.add_int(m[3], m[4]);
        let far_odd = s.shift_left(s.sub_int(m[3], m[4]), 1);
        resized([
            s.with_bits(s.add_int(s.add_int(m[0], even), far_even)),
            s.with_bits(s.add_int(odd, far_odd)),
            s.with_bits(s.add_int(even, s.shift_left(far_even, 2))),
            // The last point's filter had no room for this factor of four.
            s.with_bits(s.add_int(odd, s.shift_left(s.add_int(far_odd, m[5]), 2))),
        ])
    }

    #[inline(always)]
    fn filter_transform(self, size: usize, [a, b, c]: [__m256; 3]) -> [__m256; 6] {
        let plus = self.add(self.add(a, c), b);
        let minus = self.sub(self.add(a, c), b);
        if size == SMALL {
            return [self.times(a, 2), plus, minus, self.times(c, 2), c, c];
        }
        let even = self.add(a, self.times(c, 4));
        let odd = self.times(b, 2);
        [
            self.times(a, 6),
            self.times(plus, -4),
            self.times(minus, -4),
            self.add(even, odd),
            self.sub(even, odd),
            self.times(c, 6),
        ]
    }

    #[inline(always)]
    unsafe fn write<const SIDE: usize>(
        self,
        row: [__m256; SIDE],
        start: __m256,
        epilogue: &Epilogue,
        pixels: usize,
        target: &mut Target,
    ) {
        let s = self.0;
        let is_small = SIDE == side(SMALL);
        let mut sums = [[start]; SIDE];
        unroll!(x in 0..SIDE => {
            let scaled = s.to_bits(row[x]);
            let shifted = if is_small { scaled } else { s.mul_int(scaled, s.splat_int(NINTH)) };
            let sum = s.shift_right(shifted, scale_bits(SIDE + TAPS - 1));
            sums[x][0] = s.with_bits(s.add_int(sum, s.to_bits(start)));
        });
        // SAFETY: the caller guarantees the target.
        unsafe { epilogue.write_integers(s, sums, pixels, target) }
    }
}
