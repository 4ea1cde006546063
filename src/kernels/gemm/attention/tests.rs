use smallvec::smallvec;

use super::*;
use crate::tensor::Block;

const HEADS: usize = 2;

/// Matrices with spare elements after each line, and their values.
fn random_matrices(random: &mut fastrand::Rng, [rows, columns]: [usize; 2], transposed: bool) -> (Matrices, Vec<f32>) {
    let [lines, len] = if transposed { [columns, rows] } else { [rows, columns] };
    let stride = len + random.usize(..3);
    let matrices = Matrices { start: 1, batch: smallvec![(HEADS, lines * stride)], stride, transposed };
    let count = 1 + (HEADS * lines - 1) * stride + len;
    (matrices, (0..count).map(|_| 2.0 * random.f32() - 1.0).collect())
}

fn index(matrices: &Matrices, head: usize, row: usize, column: usize) -> usize {
    let [line, at] = if matrices.transposed { [column, row] } else { [row, column] };
    matrices.offset(head) + line * matrices.stride + at
}

/// The plain twin: one query's result, from the definition.
fn plain(shape: &AttentionShape, inputs: [&[f32]; 4], head: usize, query: usize) -> Vec<f32> {
    let [queries, keys, values, _] = &shape.operands;
    let score = |key: usize| {
        let term = |at| inputs[0][index(queries, head, query, at)] * inputs[1][index(keys, head, at, key)];
        let added = shape.mask.as_ref().map_or(0.0, |mask| inputs[3][index(mask, head, query, key)]);
        shape.scale * (0..shape.key_depth).map(term).sum::<f32>() + added
    };
    let scores: Vec<f32> = (0..shape.keys).map(score).collect();
    let largest = scores.iter().copied().fold(f32::MIN, f32::max);
    let weights: Vec<f32> = scores.iter().map(|score| (score - largest).exp()).collect();
    let total: f32 = weights.iter().sum();
    let blend = |at| (0..shape.keys).map(|key| weights[key] * inputs[2][index(values, head, key, at)]).sum::<f32>();
    (0..shape.value_depth).map(|at| blend(at) / total).collect()
}

#[test]
fn every_instruction_set_gives_the_plain_result() {
    let mut random = fastrand::Rng::with_seed(5);
    for round in 0..100 {
        let count = if round % 2 == 0 { random.usize(1..4) } else { random.usize(1..50) };
        // Long rows take several blocks of positions.
        let positions = if round % 7 < 2 { random.usize(90..300) } else { random.usize(1..70) };
        let key_depth = random.usize(1..35);
        let value_depth = random.usize(1..35);
        let (queries, query_values) = random_matrices(&mut random, [count, key_depth], false);
        let (keys, key_values) = random_matrices(&mut random, [key_depth, positions], round & 2 != 0);
        let (values, value_values) = random_matrices(&mut random, [positions, value_depth], round & 4 != 0);
        let (results, untouched) = random_matrices(&mut random, [count, value_depth], false);
        let (mask, mut mask_values) = random_matrices(&mut random, [count, positions], false);
        let filled = random.usize(..=positions);
        for (head, query) in (0..HEADS).flat_map(|head| (0..count).map(move |query| (head, query))) {
            // It may be empty, and it may have holes.
            let seen = random.usize(..=filled / 2)..random.usize(filled / 2..=filled);
            for key in 0..positions {
                let added = &mut mask_values[index(&mask, head, query, key)];
                match round % 3 {
                    0 if !seen.contains(&key) || key % 7 == 3 => *added = -0.7 * f32::MAX,
                    0 => {}
                    1 => *added = if key <= filled + query { 0.0 } else { f32::NEG_INFINITY },
                    _ => *added = if key <= filled / 2 { 0.0 } else { -1e4 },
                }
            }
        }
        // Padding is the same for every query.
        let mask = Matrices { stride: if round % 6 == 5 { 0 } else { mask.stride }, ..mask };
        let operands = [queries, keys, values, results.clone()];
        let shape = AttentionShape {
            queries: count,
            keys: positions,
            key_depth,
            value_depth,
            scale: 0.4,
            operands,
            mask: (round % 5 > 0).then_some(mask),
        };
        let inputs = [&query_values[..], &key_values, &value_values, &mask_values];

        let mut expected = untouched.clone();
        for (head, query) in (0..HEADS).flat_map(|head| (0..count).map(move |query| (head, query))) {
            expected[index(&results, head, query, 0)..][..value_depth]
                .copy_from_slice(&plain(&shape, inputs, head, query));
        }
        let pool = Pool::new(1 + round % 3);
        for &isa in Isa::supported() {
            let attention = Attention::new(isa, &shape);
            let mut scratch = Block::zeroed(attention.scratch_bytes(&pool)).unwrap();
            scratch.fill(0xFF);
            let mut output = untouched.clone();
            attention.run(inputs, &mut output, &mut scratch, &pool, Stop::never());
            for (result, expected) in output.iter().zip(&expected) {
                assert!((result - expected).abs() < 1e-5, "{isa:?} gave {result} for {expected} with {shape:?}");
            }
        }
    }
}
