//! Counter-based random generators (Salmon and others, "Parallel random numbers: as easy as 1, 2, 3"), and the ways
//! in which TensorFlow turns their bits into floats.

use std::hash::{BuildHasher, RandomState};

/// Philox 4x32 with ten rounds.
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
pub(crate) fn threefry(key: u64, counter: u64) -> [u32; 2] {
    const ROTATIONS: [u32; 8] = [13, 15, 26, 6, 17, 29, 16, 24];
    let low = key as u32;
    let high = (key >> 32) as u32;
    let keys = [low, high, low ^ high ^ 0x1BD1_1BDA];
    let mut a = counter as u32;
    let mut b = (counter >> 32) as u32;
    for round in 0..=20 {
        if round % 4 == 0 {
            let injection = round / 4;
            a = a.wrapping_add(keys[injection % 3]);
            b = b.wrapping_add(keys[(injection + 1) % 3]).wrapping_add(injection as u32);
        }
        if round < 20 {
            a = a.wrapping_add(b);
            b = b.rotate_left(ROTATIONS[round % 8]) ^ a;
        }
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

/// Two standard normal values, by Box and Muller's method.
pub(crate) fn normal_pair(radius_bits: u32, angle_bits: u32) -> [f32; 2] {
    let radius = (-2.0 * libm::logf(unit_f32(radius_bits).max(1e-7))).sqrt();
    let (sin, cos) = libm::sincosf((std::f64::consts::TAU * f64::from(unit_f32(angle_bits))) as f32);
    [sin * radius, cos * radius]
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
}
