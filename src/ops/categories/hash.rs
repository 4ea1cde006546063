//! Puts features in bins by their hashes, as TensorFlow does.

use siphasher::sip::SipHasher24;

use super::{KEY_TYPES, infer_numbers, number_each};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::farmhash::fingerprint64;
use crate::tensor::DType;

#[derive(Clone, Copy)]
pub(crate) enum Hasher {
    Farm,
    /// SipHash-2-4 with this key.
    Sip([u64; 2]),
    /// An integer is its own hash.
    Value,
}

impl Hasher {
    pub(super) fn bin(self, key: &[u8], bins: usize) -> i64 {
        let hash = match self {
            _ if bins <= 1 => return 0,
            Self::Farm => fingerprint64(key),
            Self::Sip([first, second]) => SipHasher24::new_with_keys(first, second).hash(key),
            Self::Value => {
                let value: Option<i64> = str::from_utf8(key).ok().and_then(|digits| digits.parse().ok());
                return value.unwrap_or(0).rem_euclid(bins as i64);
            }
        };
        (hash % bins as u64) as i64
    }
}

#[derive(Clone)]
pub(crate) struct Hash {
    pub hasher: Hasher,
    pub bins: usize,
    /// A key that has the first bin to itself.
    pub mask: Option<Vec<u8>>,
}

impl Operator for Hash {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        infer_numbers(cx)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let Self { hasher, bins, mask } = self.clone();
        number_each(cx, move |key| {
            Ok(match &mask {
                None => hasher.bin(key, bins),
                Some(mask) if mask == key => 0,
                Some(_) => 1 + hasher.bin(key, bins.saturating_sub(1)),
            })
        })
    }
}

/// One bin for each position of several inputs of one shape.
pub(crate) struct Cross {
    pub bins: usize,
    pub seed: u64,
}

impl Cross {
    pub const DEFAULT_SEED: u64 = 0xDE_CAFC_AFFE;
}

/// TensorFlow's `FingerprintCat64`.
fn chain(hash: u64, next: u64) -> u64 {
    const FACTOR: u64 = 0xc6a4_a793_5bd1_e995;
    let mix = |word: u64| word ^ (word >> 47);
    let joined = (hash ^ FACTOR ^ mix(next.wrapping_mul(FACTOR)).wrapping_mul(FACTOR)).wrapping_mul(FACTOR);
    mix(mix(joined).wrapping_mul(FACTOR))
}

impl Operator for Cross {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=usize::MAX, 1)?;
        cx.expect_output(0, DType::I64)?;
        let shape = &cx.input(0)?.shape;
        for index in 0..cx.input_count() {
            let input = cx.input_of(index, KEY_TYPES)?;
            ensure!(input.shape == *shape, ShapeMismatch, "input {index} wants shape {shape}, got {input}");
        }
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let bins = self.bins.max(1) as u64;
        let seed = self.seed;
        let is_text = |index| cx.input(index).is_ok_and(|input| input.dtype == DType::String);
        let are_text: Vec<bool> = (0..cx.input_count()).map(is_text).collect();
        Ok(Prepared::new(move |io| {
            let hashes = io.output::<u64>(0);
            hashes.fill(seed);
            for (index, &is_text) in are_text.iter().enumerate() {
                let strings = is_text.then(|| io.strings(index)).transpose()?;
                for (at, hash) in hashes.iter_mut().enumerate() {
                    let next = match strings {
                        Some(strings) => fingerprint64(strings.get(at)),
                        None => io.input(index)[at],
                    };
                    *hash = chain(*hash, next);
                }
            }
            hashes.iter_mut().for_each(|hash| *hash %= bins);
            Ok(())
        }))
    }
}
