//! The transforms on floats.

use super::{Numbers, SMALL, resized};
use crate::kernels::epilogue::{Epilogue, Target};
use crate::kernels::simd::Simd;
use crate::kernels::unroll::unroll;

#[derive(Clone, Copy)]
pub(super) struct Floats<S>(pub S);

impl<S: Simd> Numbers for Floats<S> {
    type Simd = S;
    const INPUT_LANES: usize = S::LANES;
    const ELEMENT_SIZE: usize = size_of::<f32>();

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn padding(self) -> S::F {
        self.0.splat(0.0)
    }

    #[inline(always)]
    unsafe fn read(self, from: *const u8, count: usize) -> S::F {
        // SAFETY: the caller guarantees `count` elements, and no more than a vector.
        unsafe { self.0.read(from.cast(), count) }
    }

    #[inline(always)]
    fn input_transform<const SIZE: usize>(self, values: [S::F; SIZE]) -> [S::F; SIZE] {
        let s = self.0;
        let d = &values[..];
        if SIZE == SMALL {
            return resized([s.sub(d[0], d[2]), s.add(d[1], d[2]), s.sub(d[2], d[1]), s.sub(d[1], d[3])]);
        }
        let four = s.splat(4.0);
        let minus_four = s.splat(-4.0);
        let even = s.mul_add(d[2], minus_four, d[4]);
        let odd = s.mul_add(d[1], minus_four, d[3]);
        let far_even = s.sub(d[4], d[2]);
        let far_odd = s.sub(d[3], d[1]);
        resized([
            s.mul_add(s.sub(d[0], d[2]), four, far_even),
            s.add(even, odd),
            s.sub(even, odd),
            s.mul_add(far_odd, s.splat(2.0), far_even),
            s.mul_add(far_odd, s.splat(-2.0), far_even),
            s.mul_add(far_odd, minus_four, s.sub(d[5], d[3])),
        ])
    }

    #[inline(always)]
    fn output_transform<const SIZE: usize, const SIDE: usize>(self, points: [S::F; SIZE]) -> [S::F; SIDE] {
        let s = self.0;
        let m = &points[..];
        let even = s.add(m[1], m[2]);
        let odd = s.sub(m[1], m[2]);
        if SIZE == SMALL {
            return resized([s.add(m[0], even), s.sub(odd, m[3])]);
        }
        let far_even = s.add(m[3], m[4]);
        let far_odd = s.sub(m[3], m[4]);
        resized([
            s.add(s.add(m[0], even), far_even),
            s.mul_add(far_odd, s.splat(2.0), odd),
            s.mul_add(far_even, s.splat(4.0), even),
            s.mul_add(far_odd, s.splat(8.0), s.add(odd, m[5])),
        ])
    }

    #[inline(always)]
    fn filter_transform(self, size: usize, [a, b, c]: [S::F; 3]) -> [S::F; 6] {
        let s = self.0;
        let scale = s.splat(if size == SMALL { 0.5 } else { -1.0 / 6.0 });
        let ends = s.add(a, c);
        let plus = s.mul(s.add(ends, b), scale);
        let minus = s.mul(s.sub(ends, b), scale);
        if size == SMALL {
            return [a, plus, minus, c, c, c];
        }
        let even = s.mul_add(a, s.splat(1.0 / 24.0), s.mul(c, s.splat(1.0 / 6.0)));
        let odd = s.mul(b, s.splat(1.0 / 12.0));
        [s.mul(a, s.splat(0.25)), plus, minus, s.add(even, odd), s.sub(even, odd), c]
    }

    #[inline(always)]
    unsafe fn write<const SIDE: usize>(
        self,
        row: [S::F; SIDE],
        start: S::F,
        epilogue: &Epilogue,
        pixels: usize,
        target: &mut Target,
    ) {
        let mut sums = [[start]; SIDE];
        unroll!(x in 0..SIDE => sums[x][0] = self.0.add(row[x], start));
        // SAFETY: the caller guarantees the target.
        unsafe { epilogue.write_floats(self.0, sums, pixels, target) }
    }
}
