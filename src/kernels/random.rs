//! Counter-based random generators (Salmon and others, "Parallel random numbers: as easy as 1, 2, 3"), and the ways
//! in which TensorFlow turns their bits into floats.

use std::hash::{BuildHasher, RandomState};

use super::Isa;
use super::unary::UnaryFunction;

/// Philox 4x32 with ten rounds.
#[inline(always)]
pub(crate) fn philox(key: u64, counter: u128) -> [u32; 4] {
    let mut key = [key as u32, (key >> 32) as u32];
    let mut words = [0, 32, 64, 96].map(|shift| (counter >> shift) as u32);
    for _ in 0..10 {
        let first = 0xD251_1F53 * u64::from(words[0]);
        let second = 0xCD9E_8D57 * u64::from(words[2]);
        let mixed = |product: u64, word: u32, key: u32| (product >> 32) as u32 ^ word ^ key;
        words = [mixed(second, words[1], key[0]), second as u32, mixed(first, words[3], key[1]), first as u32];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    words
}

/// Threefry 2x32 with twenty rounds.
#[inline(always)]
pub(crate) fn threefry(key: u64, counter: u64) -> [u32; 2] {
    const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    let low = key as u32;
    let high = (key >> 32) as u32;
    let keys = [low, high, low ^ high ^ 0x1BD1_1BDA];
    let mut a = (counter as u32).wrapping_add(keys[0]);
    let mut b = ((counter >> 32) as u32).wrapping_add(keys[1]);
    for group in 0..5 {
        for rotation in ROTATIONS[group % 2] {
            a = a.wrapping_add(b);
            b = b.rotate_left(rotation) ^ a;
        }
        a = a.wrapping_add(keys[(group + 1) % 3]);
        b = b.wrapping_add(keys[(group + 2) % 3]).wrapping_add(group as u32 + 1);
    }
    [a, b]
}

/// A stream of Philox blocks, seeded as TensorFlow seeds it.
#[derive(Clone, Copy)]
pub(crate) struct Philox {
    key: u64,
    counter: u128,
}

impl Philox {
    /// Two zeros ask for a different stream each time.
    pub fn new(seeds: [u64; 2]) -> Self {
        let [key, high] = if seeds == [0, 0] { [0, 1].map(|word| RandomState::new().hash_one(word)) } else { seeds };
        Self { key, counter: u128::from(high) << 64 }
    }

    pub fn next_block(&mut self) -> [u32; 4] {
        let block = philox(self.key, self.counter);
        self.skip(1);
        block
    }

    pub fn skip(&mut self, blocks: u64) {
        self.counter = self.counter.wrapping_add(blocks.into());
    }
}

/// Uniform in [0, 1), from the low bits.
pub(crate) fn unit_f32(bits: u32) -> f32 {
    (bits & 0x7F_FFFF) as f32 / (1 << 23) as f32
}

pub(crate) fn unit_f64(high: u32, low: u32) -> f64 {
    (u64::from(high & 0xF_FFFF) << 32 | u64::from(low)) as f64 / (1u64 << 52) as f64
}

/// Fills `to` with standard normal values, by Box and Muller's method: each two words give a radius and an angle.
pub(crate) fn fill_normal(isa: Isa, generator: &mut Philox, to: &mut [f32]) {
    const PAIRS: usize = 64;
    const LEAST_UNIT: f32 = 1e-7;
    let [units, angles, logarithms, sines, cosines] = &mut [[0.0; PAIRS]; 5];
    for to in to.chunks_mut(2 * PAIRS) {
        let pairs = to.len().div_ceil(4) * 2;
        for first in (0..pairs).step_by(2) {
            for (pair, &[radius, angle]) in (first..).zip(generator.next_block().as_chunks().0) {
                units[pair] = unit_f32(radius).max(LEAST_UNIT);
                angles[pair] = (std::f64::consts::TAU * f64::from(unit_f32(angle))) as f32;
            }
        }
        UnaryFunction::Log.apply(isa, &units[..pairs], &mut logarithms[..pairs]);
        UnaryFunction::Sin.apply(isa, &angles[..pairs], &mut sines[..pairs]);
        UnaryFunction::Cos.apply(isa, &angles[..pairs], &mut cosines[..pairs]);
        for (pair, to) in to.chunks_mut(2).enumerate() {
            let radius = (-2.0 * logarithms[pair]).sqrt();
            to.iter_mut().zip([sines[pair], cosines[pair]]).for_each(|(to, part)| *to = part * radius);
        }
    }
}

/// eˣ for an `x` that is not positive, to within a few units in the last place, or zero where that is near the least
/// normal double. It has no branch and no fused step, so a loop over it is vectorised and the same on every CPU.
///
/// It takes several at once, since each is one long chain of dependent steps.
#[inline(always)]
pub(crate) fn decay<const N: usize>(xs: [f64; N]) -> [f64; N] {
    const VANISHES: f64 = -709.0;
    /// Adding this leaves the nearest whole number, plus the exponent's bias, in the low bits.
    const ROUNDER: f64 = (3u64 << 51) as f64 + 1023.0;
    /// ln 2 in two parts, the first so short that its multiples here are exact.
    const LN_2_HEAD: f64 = 0.693_147_180_369_123_8;
    const LN_2_TAIL: f64 = 1.908_214_929_270_587_7e-10;
    /// The terms of Taylor's series that matter within ln 2 / 2 of zero.
    const TERMS: usize = 13;
    const RECIPROCALS: [f64; TERMS] = {
        let mut reciprocals = [0.0; TERMS];
        let mut term = 0;
        while term < TERMS {
            reciprocals[term] = 1.0 / (term + 1) as f64;
            term += 1;
        }
        reciprocals
    };
    let mut powers = [0.0; N];
    let mut rests = [0.0; N];
    for lane in 0..N {
        let x = if xs[lane] > VANISHES { xs[lane] } else { VANISHES };
        let rounded = x * std::f64::consts::LOG2_E + ROUNDER;
        let n = rounded - ROUNDER;
        rests[lane] = x - n * LN_2_HEAD - n * LN_2_TAIL;
        powers[lane] = f64::from_bits(rounded.to_bits() << 52);
    }
    let mut sums = [1.0; N];
    for reciprocal in RECIPROCALS.iter().rev() {
        for lane in 0..N {
            sums[lane] = 1.0 + sums[lane] * (rests[lane] * reciprocal);
        }
    }
    for lane in 0..N {
        sums[lane] *= powers[lane];
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    // The known answers that the authors publish with Random123.
    #[test]
    fn generators_give_the_published_values() {
        assert_eq!(philox(0, 0), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
        assert_eq!(philox(u64::MAX, u128::MAX), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
        assert_eq!(threefry(0, 0), [0x6b20_0159, 0x99ba_4efe]);
        assert_eq!(threefry(u64::MAX, u64::MAX), [0x1cb9_96fc, 0xbb00_2be7]);
    }

    #[test]
    fn only_unseeded_streams_differ() {
        assert_eq!(Philox::new([1, 0]).next_block(), Philox::new([1, 0]).next_block());
        assert_ne!(Philox::new([0, 0]).next_block(), Philox::new([0, 0]).next_block());
    }

    #[test]
    fn normal_values_follow_the_plain_formula() {
        for (&isa, len) in Isa::supported().iter().flat_map(|isa| [1, 6, 131, 1000].map(|len| (isa, len))) {
            let mut values = vec![0.0; len];
            fill_normal(isa, &mut Philox::new([7, 9]), &mut values);
            let mut generator = Philox::new([7, 9]);
            let words: Vec<u32> = (0..len).flat_map(|_| generator.next_block()).collect();
            for (index, value) in values.into_iter().enumerate() {
                let radius = (-2.0 * f64::from(unit_f32(words[index & !1]).max(1e-7)).ln()).sqrt();
                let angle = std::f64::consts::TAU * f64::from(unit_f32(words[index | 1]));
                let expected = radius * if index % 2 == 0 { angle.sin() } else { angle.cos() };
                assert!((f64::from(value) - expected).abs() < 2e-6, "{value} is not {expected}");
            }
        }
    }

    #[test]
    fn decay_is_the_exponential() {
        let mut random = fastrand::Rng::with_seed(1);
        for x in (0..2000).map(|_| -700.0 * random.f64().powi(3)) {
            assert!((decay([x])[0] / x.exp() - 1.0).abs() < 4.0 * f64::EPSILON, "{x}");
        }
        assert_eq!(decay([0.0, -800.0, f64::NEG_INFINITY]), [1.0, 0.0, 0.0]);
    }
}
