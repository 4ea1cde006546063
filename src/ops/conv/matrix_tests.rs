//! Holds the products that read or pack a matrix as it is stored against plain loops.

use fastrand::Rng;
use half::f16;

use super::tests::{assert_matches, random_image, real};
use crate::kernels::Clamp;
use crate::kernels::epilogue::Activation;
use crate::ops::fully_connected::{FullyConnected, WeightOrder};
use crate::ops::matmul::MatMul;
use crate::ops::testing::*;
use crate::tensor::{DType, Tensor};

/// Each row of `input` times weights that have a row for each channel, or else a column.
fn plain_product(input: &[f64], weights: &[f64], depth: usize, by_channel: bool) -> Vec<f64> {
    let channels = weights.len() / depth;
    let weight =
        |channel: usize, at: usize| weights[if by_channel { channel * depth + at } else { at * channels + channel }];
    let sum = |row: &[f64], channel: usize| row.iter().enumerate().map(|(at, value)| value * weight(channel, at)).sum();
    input.chunks(depth).flat_map(|row| (0..channels).map(move |channel| sum(row, channel))).collect()
}

/// The tensor in half precision, and the values that it then has.
fn halved(tensor: &Tensor) -> (Tensor, Vec<f64>) {
    let halves: Vec<f16> = tensor.values::<f32>().iter().map(|&value| f16::from_f32(value)).collect();
    let values = halves.iter().map(|half| half.to_f64()).collect();
    (Tensor::from_slice(tensor.ty.shape.clone(), &halves).unwrap(), values)
}

#[test]
fn float_weights_are_read_where_they_lie() {
    let mut random = Rng::with_seed(12);
    for case in 0..42 {
        // The last weights are constant, and the halves among them large enough to stay unpacked all the same.
        let is_constant = case >= 40;
        let [rows, depth, channels] = match is_constant {
            true => [1 + case % 2 * 4, 260, 1520],
            false => [random.usize(1..9), random.usize(1..70), random.usize(9..300)],
        };
        let by_channel = case & 2 == 0;
        let input = random_floats(&mut random, &[rows, depth]);
        let floats = random_floats(&mut random, &if by_channel { [channels, depth] } else { [depth, channels] });
        let (weights, values) = if case % 2 == 1 { halved(&floats) } else { (floats.clone(), real(&floats)) };
        let bias = random_floats(&mut random, &[channels]);
        let slopes = tensor(&[1], &[0f32]);
        let residual = random_floats(&mut random, &[rows, channels]);

        let mut expected = plain_product(&real(&input), &values, depth, by_channel);
        for ((sum, bias), added) in expected.iter_mut().zip(real(&bias).iter().cycle()).zip(real(&residual)) {
            *sum = (*sum + bias + added).tanh();
        }
        let order = if by_channel { WeightOrder::Plain } else { WeightOrder::Transposed };
        let op = FullyConnected { weights: order, activation: Activation::Tanh, ..FullyConnected::new(Clamp::NONE) };
        let computed = if is_constant { 1 } else { 5 };
        let inputs = [input, weights, bias, slopes, residual];
        assert_matches(&op, &inputs, computed, &output(DType::F32), &expected, Clamp::NONE);
    }
}

#[test]
fn each_of_several_matrices_meets_its_own_rows() {
    let mut random = Rng::with_seed(13);
    for case in 0..36 {
        let dtype = [DType::F32, DType::I8, DType::U8][case % 3];
        let rows = random.usize(1..6);
        let depth = random.usize(17..90);
        let columns = random.usize(60..300);
        let op = MatMul::new(false, case & 1 != 0);
        let left = random_image(&mut random, dtype, &[2, 3, rows, depth]);
        let right =
            random_image(&mut random, dtype, &if op.transpose_b { [3, columns, depth] } else { [3, depth, columns] });
        let lefts = real(&left);
        let rights = real(&right);
        let pairs = lefts.chunks(rows * depth).zip(rights.chunks(depth * columns).cycle());
        let expected: Vec<f64> =
            pairs.flat_map(|(left, right)| plain_product(left, right, depth, op.transpose_b)).collect();
        let output = if dtype == DType::F32 { output(dtype) } else { quantized_output(dtype, 0.2, 3) };
        assert_matches(&op, &[left, right], 1 + case / 24, &output, &expected, Clamp::NONE);
    }
}
