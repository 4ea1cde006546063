//! Locality-sensitive hashing of a tensor's rows.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::farmhash::fingerprint64;
use crate::tensor::{DType, make_room};

// The positions of the inputs.
const SEEDS: usize = 0;
const ROWS: usize = 1;
const WEIGHTS: usize = 2;

/// Each seed gives a bit: whether the weighted sum of the rows' seeded fingerprints is positive.
///
/// Inputs: seeds `[functions, bits]`, rows of any type, and optional weights.
pub(crate) struct LshProjection {
    /// Whether each function's bits are packed into a bucket number, in a range of its own.
    pub sparse: bool,
}

impl Operator for LshProjection {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=3, 1)?;
        cx.expect_output(0, DType::I32)?;
        let [functions, bits] = cx.input_of(SEEDS, &[DType::F32])?.shape.fixed()?;
        ensure!(bits <= u32::BITS as usize, InvalidModel, "a hash function has at most 32 bits, got {bits}");
        let input = cx.input(ROWS)?;
        let rows = input.shape.first().copied().unwrap_or(0);
        ensure!(rows > 0, ShapeMismatch, "wants at least one row to hash, got {input}");
        if cx.optional_input(WEIGHTS).is_some() {
            let weights = cx.input_of(WEIGHTS, &[DType::F32])?;
            ensure!(weights.shape[..] == [rows], ShapeMismatch, "wants {rows} weights, got {weights}");
        }
        Ok(Inferred::one([if self.sparse { functions } else { functions * bits }]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let [functions, bits] = cx.input(SEEDS)?.shape.fixed()?;
        let input = cx.input(ROWS)?;
        let rows = input.shape[0];
        let sparse = self.sparse;
        let mut key = Vec::new();
        let steps = [functions, bits, input.shape.elements()];
        let prepared = Prepared::new(move |io| {
            let seeds = io.input::<[u8; 4]>(SEEDS);
            let bytes = io.input::<u8>(ROWS);
            let weights = io.input::<f32>(WEIGHTS);
            // Rows that are all empty and unweighted give equal terms, however many there are.
            let rows = if bytes.is_empty() && weights.is_empty() { 1 } else { rows };
            let row_len = bytes.len() / rows;
            key.clear();
            make_room(&mut key, size_of::<f32>() + row_len)?;
            let mut bit = |seed: &[u8; 4]| {
                let terms = (0..rows).map(|row| {
                    key.clear();
                    key.extend_from_slice(seed);
                    key.extend_from_slice(&bytes[row * row_len..][..row_len]);
                    fingerprint64(&key) as i64 as f64 * weights.get(row).map_or(1.0, |&weight| weight.into())
                });
                u32::from(terms.sum::<f64>() > 0.0)
            };
            for (index, to) in io.output::<u32>(0).iter_mut().enumerate() {
                io.host().check_cancelled()?;
                let bucket = |bucket: u32, seed| bucket << 1 | bit(seed);
                *to = if sparse {
                    seeds[index * bits..][..bits].iter().fold(index as u32, bucket)
                } else {
                    bit(&seeds[index])
                };
            }
            Ok(())
        });
        Ok(prepared.with_steps(&steps))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::testing::{output, run, tensor};

    #[test]
    fn bits_are_the_signs_of_weighted_fingerprints() {
        let seeds = [0.5f32, 1.5, 2.5, 3.5, 4.5, 5.5];
        let project = |sparse, weights: &[f32]| {
            let inputs = [tensor(&[2, 3], &seeds), tensor(&[2], &[7, 9]), tensor(&[weights.len()], weights)];
            run(&LshProjection { sparse }, &inputs, &[output(DType::I32)]).map(|result| result[0].values().to_vec())
        };
        // Only the second row counts, and negatively.
        let bits = seeds.map(|seed| (fingerprint64(&[seed.to_le_bytes(), [9, 0, 0, 0]].concat()) >> 63) as i32);
        assert_eq!(project(false, &[0.0, -1.0]).unwrap(), bits);
        let buckets: Vec<i32> = project(true, &[0.0, -1.0]).unwrap();
        assert_eq!(buckets, [4 * bits[0] + 2 * bits[1] + bits[2], 8 + 4 * bits[3] + 2 * bits[4] + bits[5]]);
        assert!(project(true, &[1.0]).unwrap_err().message().contains("2 weights"));
    }
}
