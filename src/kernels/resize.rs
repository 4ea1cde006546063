//! Resizes channels-last images, by nearest neighbour or bilinearly.

use super::Isa;
use super::lanes::{ByteRange, SAMPLES_HALVES, Sample, fill, inlined};
use super::simd::{MAX_LANES, Simd, dispatch};
use crate::tensor::{DType, cast, cast_mut};

/// A row is made in strips of about this many elements, so that the two rows that it blends stay in cache.
const STRIP: usize = 2048;

/// Where an output position lies on the input: `weight` of the way from `low` to `high`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tap {
    pub low: u32,
    pub high: u32,
    pub weight: f32,
}

/// No size is zero.
pub(crate) struct Resampling {
    pub dtype: DType,
    /// The input's height, width and channels.
    pub input: [usize; 3],
    pub rows: Vec<Tap>,
    pub columns: Vec<Tap>,
}

impl Resampling {
    pub fn row_bytes(&self) -> usize {
        self.columns.len() * self.input[2] * self.dtype.size()
    }

    /// The batch's input row numbers for an output row, and the weight of the second.
    fn sources(&self, row: usize) -> ([usize; 2], f32) {
        let first = row / self.rows.len() * self.input[0];
        let tap = self.rows[row % self.rows.len()];
        ([first + tap.low as usize, first + tap.high as usize], tap.weight)
    }

    /// Computes whole output rows from `first` on, from the `low` taps.
    pub fn nearest(&self, from: &[u8], first: usize, to: &mut [u8]) {
        const WIDE_PIXEL_BYTES: usize = 256;
        const LONG_ROW_BYTES: usize = 32 << 10;
        let pixel = self.input[2] * self.dtype.size();
        let len = self.row_bytes();
        // Wide pixels are copied as quickly from the input, which stays in the cache when a long row does not.
        let copies_rows = pixel < WIDE_PIXEL_BYTES || len < LONG_ROW_BYTES;
        let mut previous = None;
        for (row, start) in (first..).zip((0..to.len()).step_by(len)) {
            let source = self.sources(row).0[0];
            if previous.replace(source) == Some(source) && copies_rows {
                to.copy_within(start - len..start, start);
                continue;
            }
            let from = &from[source * self.input[1] * pixel..];
            let to = &mut to[start..][..len];
            match pixel {
                1..=4 => self.copy_pixels::<4>(pixel, from, to),
                5..=16 => self.copy_pixels::<16>(pixel, from, to),
                17..=64 => self.copy_pixels::<64>(pixel, from, to),
                _ => self.copy_pixels::<0>(pixel, from, to),
            }
        }
    }

    /// Copies `N` bytes for each pixel where there is room, which needs no call. The next pixel covers the excess.
    fn copy_pixels<const N: usize>(&self, pixel: usize, from: &[u8], to: &mut [u8]) {
        for (tap, at) in self.columns.iter().zip((0..).step_by(pixel)) {
            let from = &from[tap.low as usize * pixel..];
            let to = &mut to[at..];
            match (from.first_chunk::<N>(), to.first_chunk_mut::<N>()) {
                (Some(from), Some(to)) if N > 0 => *to = *from,
                _ => to[..pixel].copy_from_slice(&from[..pixel]),
            }
        }
    }

    fn strip_pixels(&self) -> usize {
        // A multiple of 64 pixels is a whole number of vectors, of bytes too.
        let most = (STRIP / self.input[2]).max(1);
        (if most > 64 { most / 64 * 64 } else { most }).min(self.columns.len())
    }

    /// The working memory of [`Self::bilinear`].
    pub fn scratch_bytes(&self) -> usize {
        (self.strip_pixels() * self.input[2] + MAX_LANES).next_multiple_of(MAX_LANES).saturating_mul(8)
    }

    /// Computes whole output rows from `first` on. The element type is that of a [`Sample`]; integers come out the
    /// same on every CPU.
    pub fn bilinear(&self, isa: Isa, from: &[u8], first: usize, to: &mut [u8], scratch: &mut [f32]) {
        let isa = isa.narrowed_to(self.input[2]);
        match self.dtype {
            DType::I16 => dispatch!(isa, |_s| self.blend_int16(cast(from), first, cast_mut(to))),
            DType::I8 => dispatch!(isa, |s| self.blend_rows::<_, i8>(s, cast(from), first, cast_mut(to), scratch)),
            DType::U8 => dispatch!(isa, |s| self.blend_rows::<_, u8>(s, from, first, to, scratch)),
            DType::F16 if SAMPLES_HALVES => {
                dispatch!(isa, |s| self.blend_rows::<_, half::f16>(s, cast(from), first, cast_mut(to), scratch))
            }
            _ => dispatch!(isa, |s| self.blend_rows::<_, f32>(s, cast(from), first, cast_mut(to), scratch)),
        }
    }

    /// Blends exactly, with weights that are whole 1024ths, and rounds ties away from zero as LiteRT does. A float
    /// has too few digits for that.
    #[inline(always)]
    fn blend_int16(&self, from: &[i16], first: usize, to: &mut [i16]) {
        const WEIGHT_BITS: u32 = 10;
        const ONE: i32 = 1 << WEIGHT_BITS;
        const HALF_A_STEP: i64 = 1 << (2 * WEIGHT_BITS - 1);
        let [_, width, channels] = self.input;
        for (row, to) in (first..).zip(to.chunks_exact_mut(self.columns.len() * channels)) {
            let ([upper, lower], weight) = self.sources(row);
            let down = (weight * ONE as f32) as i32;
            for (tap, to) in self.columns.iter().zip(to.chunks_exact_mut(channels)) {
                let across = (tap.weight * ONE as f32) as i32;
                let pixel = |row: usize, column: u32| &from[(row * width + column as usize) * channels..][..channels];
                let stretch =
                    |(&left, &right): (&i16, &i16)| i32::from(left) * (ONE - across) + i32::from(right) * across;
                let above = pixel(upper, tap.low).iter().zip(pixel(upper, tap.high)).map(stretch);
                let below = pixel(lower, tap.low).iter().zip(pixel(lower, tap.high)).map(stretch);
                for (to, (above, below)) in to.iter_mut().zip(above.zip(below)) {
                    let exact = i64::from(above) * i64::from(ONE - down) + i64::from(below) * i64::from(down);
                    *to = ((exact + HALF_A_STEP - i64::from(exact < 0)) >> (2 * WEIGHT_BITS)) as i16;
                }
            }
        }
    }

    #[inline(always)]
    fn blend_rows<S: Simd, T: Sample>(&self, s: S, from: &[T], first: usize, to: &mut [T], scratch: &mut [f32]) {
        let [_, width, channels] = self.input;
        let strip = self.strip_pixels();
        let row_len = self.columns.len() * channels;
        let (upper, lower) = scratch.split_at_mut(scratch.len() / 2);
        let mut stretched = [upper, lower];
        for (columns, start) in self.columns.chunks(strip).zip((0..).step_by(strip * channels)) {
            let len = columns.len() * channels;
            let mut held = [usize::MAX; 2];
            for (row, to) in (first..).zip(to.chunks_exact_mut(row_len)) {
                let (sources, weight) = self.sources(row);
                if held[1] == sources[0] && held[0] != sources[0] {
                    held.swap(0, 1);
                    stretched.swap(0, 1);
                }
                let needed = if weight == 0.0 { 1 } else { 2 };
                for side in 0..needed {
                    if std::mem::replace(&mut held[side], sources[side]) != sources[side] {
                        stretch(s, &from[sources[side] * width * channels..], columns, channels, stretched[side]);
                    }
                }
                blend(s, &stretched[0][..len], &stretched[needed - 1][..len], weight, &mut to[start..][..len]);
            }
        }
    }
}

#[inline(always)]
fn interpolate<S: Simd, T: Sample>(s: S, low: S::F, high: S::F, weight: S::F) -> S::F {
    if matches!(T::DTYPE, DType::F32 | DType::F16) {
        // Not the form below, which would turn an infinite pixel into NaN.
        s.mul_add(high, weight, s.mul(low, s.sub(s.splat(1.0), weight)))
    } else {
        s.add(low, s.mul(s.sub(high, low), weight))
    }
}

/// Resizes one row. Whole vectors run over into the next pixel, which is written later, and past the last one.
#[inline(always)]
fn stretch<S: Simd, T: Sample>(s: S, from: &[T], columns: &[Tap], channels: usize, to: &mut [f32]) {
    let rounded = channels.next_multiple_of(S::LANES);
    assert!(to.len() >= columns.len() * channels + S::LANES);
    for (pixel, tap) in columns.iter().enumerate() {
        let low = tap.low as usize * channels;
        let high = tap.high as usize * channels;
        let weight = s.splat(tap.weight);
        let has_room = low.max(high) + rounded <= from.len();
        let mut channel = 0;
        while channel < channels {
            // SAFETY: `has_room` found whole vectors of both pixels within `from`, and the assertion above leaves `to`
            // a vector past its last pixel.
            unsafe {
                let (low, high) = if has_room {
                    let at = from.as_ptr().add(channel);
                    (T::read_float(s, at.add(low), S::LANES), T::read_float(s, at.add(high), S::LANES))
                } else {
                    (T::load(s, &from[low + channel..]), T::load(s, &from[high + channel..]))
                };
                s.write(
                    to.as_mut_ptr().add(pixel * channels + channel),
                    S::LANES,
                    interpolate::<S, T>(s, low, high, weight),
                );
            }
            channel += S::LANES;
        }
    }
}

#[inline(always)]
fn blend<S: Simd, T: Sample>(s: S, upper: &[f32], lower: &[f32], weight: f32, to: &mut [T]) {
    let upper = &upper[..to.len()];
    let lower = &lower[..to.len()];
    let weight = s.splat(weight);
    // SAFETY: both kinds of `fill` ask only for elements of `to`, and both rows were cut to as many.
    let blended = inlined!(|at, count| unsafe {
        interpolate::<S, T>(s, s.read(upper.as_ptr().add(at), count), s.read(lower.as_ptr().add(at), count), weight)
    });
    if size_of::<T>() == 1 {
        let unsigned = T::DTYPE == DType::U8;
        let range = ByteRange::new(unsigned, if unsigned { (0, 255) } else { (-128, 127) });
        let offset = s.splat_int(range.signed(0));
        range.fill(
            s,
            bytemuck::cast_slice_mut(to),
            inlined!(|at, count| s.add_int(s.to_int(blended(at, count)), offset)),
        );
    } else {
        fill(s, to, blended);
    }
}
