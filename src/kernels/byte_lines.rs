//! A table of bytes as two straight lines that meet: a ReLU, a leaky ReLU or a change of scale.
//!
//! AVX2 has no wide shuffle, and multiplies in half the time that it takes to look a byte up. Lines are used only if
//! they give every entry of the table.

use std::arch::x86_64::*;

use bytemuck::cast;

/// `min(most, round(distance * factor / 2^(8 + shift)))`, where ties go up.
#[derive(Clone, Copy, Debug)]
struct Line {
    factor: i16,
    shift: u32,
    most: u8,
}

impl Line {
    /// The line that gives `steps[distance]` for every distance, if there is one.
    fn through(steps: &[u8]) -> Option<Self> {
        const SHIFTS: std::ops::RangeInclusive<u32> = 1..=14;
        // The flattest line that reaches each step is the least likely to pass another.
        let least_slope = |(&step, distance): (&u8, u32)| (f64::from(step) - 0.5) / f64::from(distance);
        let slope = steps[1..].iter().zip(1..).map(least_slope).fold(0.0, f64::max);
        let factor = |shift: u32| i16::try_from((slope * f64::from(1u32 << (8 + shift))).ceil() as i64).ok();
        let (factor, shift) = SHIFTS.rev().find_map(|shift| Some((factor(shift)?, shift)))?;
        let line = Self { factor, shift, most: *steps.last()? };
        steps.iter().zip(0..).all(|(&step, distance)| line.at(distance) == step).then_some(line)
    }

    fn at(self, distance: i32) -> u8 {
        let scaled = (distance * i32::from(self.factor)) >> 8;
        ((scaled + (1 << (self.shift - 1))) >> self.shift).min(self.most.into()) as u8
    }

    /// As [`Self::at`], for a vector of distances.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn at_each(self, distances: __m256i) -> __m256i {
        let zero = _mm256_setzero_si256();
        let factor = _mm256_set1_epi16(self.factor);
        let divisor = _mm256_set1_epi16(1 << (15 - self.shift));
        let low = _mm256_mulhrs_epi16(high_products(_mm256_unpacklo_epi8(zero, distances), factor), divisor);
        let high = _mm256_mulhrs_epi16(high_products(_mm256_unpackhi_epi8(zero, distances), factor), divisor);
        _mm256_min_epu8(_mm256_packus_epi16(low, high), _mm256_set1_epi8(self.most as i8))
    }
}

/// `_mm256_mulhi_epu16`, which the compiler turns into six instructions when a factor is the same throughout a loop.
#[inline]
#[target_feature(enable = "avx2")]
fn high_products(a: __m256i, b: __m256i) -> __m256i {
    let products;
    // SAFETY: the instruction is one of AVX2, and touches only these registers.
    unsafe {
        std::arch::asm!(
            "vpmulhuw {}, {}, {}",
            lateout(ymm_reg) products,
            in(ymm_reg) a,
            in(ymm_reg) b,
            options(pure, nomem, nostack, preserves_flags)
        )
    };
    products
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Lines {
    /// What makes the input's bytes sort as unsigned.
    flip: u8,
    /// Where the lines meet, once flipped, and the entry there.
    knee: u8,
    middle: u8,
    rise: Line,
    fall: Line,
}

impl Lines {
    /// `knee` is a stored byte.
    pub fn fit(entries: &[u8; 256], flip: u8, knee: u8) -> Option<Self> {
        let middle = entries[usize::from(knee)];
        let knee = knee ^ flip;
        let entry = |flipped: u8| entries[usize::from(flipped ^ flip)];
        let above: Vec<u8> = (knee..=u8::MAX).map(|byte| entry(byte).wrapping_sub(middle)).collect();
        let below: Vec<u8> = (0..=knee).rev().map(|byte| middle.wrapping_sub(entry(byte))).collect();
        Some(Self { flip, knee, middle, rise: Line::through(&above)?, fall: Line::through(&below)? })
    }

    /// Computes as many bytes as fill whole vectors, and returns how many that was.
    #[target_feature(enable = "avx2")]
    pub fn apply(self, from: &[u8], to: &mut [u8]) -> usize {
        let flip = _mm256_set1_epi8(self.flip as i8);
        let knee = _mm256_set1_epi8(self.knee as i8);
        let middle = _mm256_set1_epi8(self.middle as i8);
        for (to, from) in to.as_chunks_mut::<32>().0.iter_mut().zip(from.as_chunks::<32>().0) {
            let bytes = _mm256_xor_si256(cast(*from), flip);
            // One of the two distances is zero.
            let up = self.rise.at_each(_mm256_subs_epu8(bytes, knee));
            let down = self.fall.at_each(_mm256_subs_epu8(knee, bytes));
            *to = cast(_mm256_sub_epi8(_mm256_add_epi8(middle, up), down));
        }
        from.len() / 32 * 32
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::Isa;
    use crate::kernels::byte_table::ByteTable;

    #[test]
    fn most_leaky_tables_fit_and_all_give_their_entries() {
        const TABLES: usize = 300;
        let mut random = fastrand::Rng::with_seed(1);
        let from: Vec<u8> = (0..300).map(|at| (at * 7) as u8).collect();
        let mut fitted = 0;
        for _ in 0..TABLES {
            let flip = if random.bool() { 0x80 } else { 0 };
            let [knee, middle] = [random.u8(..), random.u8(..)];
            let above = 0.2 + 2.5 * random.f32();
            let below = above * random.f32() * f32::from(random.u8(..4).min(1));
            let top = if random.bool() { u8::MAX } else { random.u8(middle..) };
            let entries: [u8; 256] = std::array::from_fn(|byte| {
                let distance = f32::from(byte as u8 ^ flip) - f32::from(knee);
                let steps = (distance * if distance < 0.0 { below } else { above }).round_ties_even();
                ((f32::from(middle) + steps) as u8).min(top) ^ flip
            });
            fitted += usize::from(Lines::fit(&entries, flip, knee ^ flip).is_some());
            let expected: Vec<u8> = from.iter().map(|&byte| entries[usize::from(byte)]).collect();
            for &isa in Isa::supported() {
                let mut to = vec![0; from.len()];
                ByteTable::new(entries).bending_at(isa, flip, knee ^ flip).apply(isa, &from, &mut to);
                assert_eq!(to, expected);
            }
        }
        assert!(fitted > TABLES * 4 / 5, "only {fitted} tables fit");
        assert!(Lines::fit(&std::array::from_fn(|byte| (byte * byte / 256) as u8), 0, 0).is_none());
    }
}
