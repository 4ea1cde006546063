//! FarmHash's `Fingerprint64`, which models that hash their inputs were trained with.
//!
//! The `farmhash` crate gives other values than the original for lengths that are multiples of 64.

use std::num::Wrapping;

type Word = Wrapping<u64>;

const K0: Word = Wrapping(0xc3a5_c85c_97cb_3127);
const K1: Word = Wrapping(0xb492_b66f_be98_f273);
const K2: Word = Wrapping(0x9ae1_6a3b_2f90_404f);

pub(crate) fn fingerprint64(bytes: &[u8]) -> u64 {
    let len = bytes.len();
    let factor = K2 + Wrapping(2 * len as u64);
    let head = |index: usize| word(bytes, 8 * index);
    let tail = |index: usize| word(bytes, len - 8 * (index + 1));
    // The two words that the first and the last 16 bytes are folded to.
    let ends = |first_factor: Word| {
        let first = head(0) * first_factor;
        let last = tail(0) * factor;
        (rotate(first + head(1), 43) + rotate(last, 30) + tail(1) * K2, first + rotate(head(1) + K2, 18) + last)
    };
    let hash = match len {
        0 => K2,
        1..4 => {
            let byte = |index: usize| Wrapping(u64::from(bytes[index]));
            let low = byte(0) + (byte(len / 2) << 8);
            let high = Wrapping(len as u64) + (byte(len - 1) << 2);
            spread((low * K2) ^ (high * K0)) * K2
        }
        4..8 => {
            let half = |at: usize| Wrapping(u64::from(bytemuck::pod_read_unaligned::<u32>(&bytes[at..at + 4])));
            combine(Wrapping(len as u64) + (half(0) << 3), half(len - 4), factor)
        }
        8..=16 => {
            let first = head(0) + K2;
            combine(rotate(tail(0), 37) * factor + first, (rotate(first, 25) + tail(0)) * factor, factor)
        }
        17..=32 => {
            let (left, right) = ends(K1);
            combine(left, right, factor)
        }
        33..=64 => {
            let (left, right) = ends(K2);
            let third = head(2) * factor;
            let inner = (left + tail(3)) * factor;
            let outer = (combine(left, right, factor) + tail(2)) * factor;
            let left = rotate(third + head(3), 43) + rotate(inner, 30) + outer;
            combine(left, third + rotate(head(3) + head(0) * K2, 18) + inner, factor)
        }
        _ => long(bytes),
    };
    hash.0
}

/// The state that is carried between the 64-byte blocks of a long input.
struct Mixer {
    x: Word,
    y: Word,
    z: Word,
    low: [Word; 2],
    high: [Word; 2],
}

impl Mixer {
    fn absorb(&mut self, block: &[u8], factor: Word, weight: Word) {
        let at = |index: usize| word(block, 8 * index);
        let half = |first: usize, seed: Word, other: Word| {
            let start = seed + at(first);
            let middle = at(first + 1) + at(first + 2);
            [
                start + middle + at(first + 3),
                rotate(other + start + at(first + 3), 21) + rotate(start + middle, 44) + start,
            ]
        };
        let Self { x, y, z, low, high } = *self;
        let x = (rotate(x + y + low[0] + at(1), 37) * factor) ^ (high[1] * weight);
        let y = rotate(y + low[1] + at(6), 42) * factor + low[0] * weight + at(5);
        let z = rotate(z + high[0], 33) * factor;
        *self =
            Self { x: z, y, z: x, low: half(0, low[1] * factor, x + high[0]), high: half(4, z + high[1], y + at(2)) };
    }
}

fn long(bytes: &[u8]) -> Word {
    let seed = Wrapping(81);
    let offset = Wrapping(113);
    let zeros = [Wrapping(0); 2];
    let y = seed * K1 + offset;
    let mut state =
        Mixer { x: seed * K2 + word(bytes, 0), y, z: spread(y * K2 + offset) * K2, low: zeros, high: zeros };
    let all_but_last = bytes[..bytes.len() - 1].chunks_exact(64);
    let left_over = all_but_last.remainder().len();
    all_but_last.for_each(|block| state.absorb(block, K1, Wrapping(1)));
    let factor = K1 + ((state.z & Wrapping(0xff)) << 1);
    state.high[0] += left_over as u64;
    state.low[0] += state.high[0];
    state.high[0] += state.low[0];
    state.absorb(&bytes[bytes.len() - 64..], factor, Wrapping(9));
    let Mixer { x, y, z, low, high } = state;
    combine(combine(low[0], high[0], factor) + spread(y) * K0 + z, combine(low[1], high[1], factor) + x, factor)
}

fn word(bytes: &[u8], at: usize) -> Word {
    Wrapping(bytemuck::pod_read_unaligned(&bytes[at..at + 8]))
}

fn rotate(word: Word, bits: u32) -> Word {
    Wrapping(word.0.rotate_right(bits))
}

fn spread(word: Word) -> Word {
    word ^ (word >> 47)
}

fn combine(left: Word, right: Word, factor: Word) -> Word {
    spread((right ^ spread((left ^ right) * factor)) * factor) * factor
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected value is from `tf.fingerprint`, over every length to 200.
    #[test]
    fn agrees_with_tensorflow() {
        let bytes: Vec<u8> = (0..200u32).map(|index| (index * 37 + 11) as u8).collect();
        let folded = (0..=200).fold(0u64, |folded, len| folded.rotate_left(1) ^ fingerprint64(&bytes[..len]));
        assert_eq!(folded, 0x48ff_5979_742e_3498);
    }
}
