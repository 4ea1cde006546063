use std::f64::consts::TAU;

use super::*;
use crate::ops::testing::{assert_close, output, random_floats, run, run_with, setups, tensor};
use crate::tensor::DType;

#[test]
fn rfft2d_is_the_discrete_fourier_transform() {
    let mut random = fastrand::Rng::with_seed(1);
    let lengths = [[1, 1], [1, 2], [2, 4], [1, 8], [4, 16], [8, 32], [1, 64], [16, 1], [1, 256]];
    for [height, width] in lengths {
        let shape = [random.usize(0..20), random.usize(1..height + 3), random.usize(1..width + 3)];
        let inputs = [random_floats(&mut random, &shape), tensor(&[2], &[height as i32, width as i32])];
        let mut expected = Vec::new();
        let bins = width / 2 + 1;
        for matrix in inputs[0].values::<f32>().chunks(shape[1] * shape[2]) {
            for (u, v) in (0..height * bins).map(|index| (index / bins, index % bins)) {
                let mut sum = [0.0; 2];
                for (y, row) in matrix.chunks(shape[2]).take(height).enumerate() {
                    for (x, &value) in row.iter().take(width).enumerate() {
                        let angle = -TAU * ((u * y) as f64 / height as f64 + (v * x) as f64 / width as f64);
                        sum = [sum[0] + f64::from(value) * angle.cos(), sum[1] + f64::from(value) * angle.sin()];
                    }
                }
                expected.extend(sum.map(|part| part as f32));
            }
        }
        for setup in setups() {
            let result = run_with(&setup, &Rfft2d, &inputs, 1, &[output(DType::Complex64)]).unwrap();
            assert_eq!(result[0].ty.shape[..], [shape[0], height, bins]);
            assert_close(result[0].values(), &expected, 1e-5);
        }
    }
}

#[test]
fn rfft2d_refuses_other_lengths() {
    let error = |lengths: &[i32]| {
        let inputs = [tensor(&[1, 2], &[0f32; 2]), tensor(&[lengths.len()], lengths)];
        run(&Rfft2d, &inputs, &[output(DType::Complex64)]).unwrap_err().to_string()
    };
    assert!(error(&[1, 6]).contains("powers of two"));
    assert!(error(&[4]).contains("two lengths"));
    assert!(error(&[1, 1 << 30]).contains("limit"));
}

#[test]
fn spectrogram_of_a_constant_is_that_of_the_window() {
    // A periodic Hann window of 8 has the spectrum 4, -2, 0, 0, 0.
    let input = [tensor(&[11, 2], &[1f32, -3.0].repeat(11))];
    for setup in setups() {
        for (squared, expected) in [(false, [4.0, 2.0, 12.0, 6.0]), (true, [16.0, 4.0, 144.0, 36.0])] {
            let op = AudioSpectrogram { window: 8, stride: 3, squared };
            let result = run_with(&setup, &op, &input, 1, &[output(DType::F32)]).unwrap();
            assert_eq!(result[0].ty.shape[..], [2, 2, 5]);
            let rows = expected.chunks(2).flat_map(|pair| [pair[0], pair[1], 0.0, 0.0, 0.0].repeat(2));
            assert_close(result[0].values(), &rows.collect::<Vec<f32>>(), 1e-5);
        }
    }
    let short = run(&AudioSpectrogram { window: 12, stride: 1, squared: true }, &input, &[output(DType::F32)]);
    assert_eq!(short.unwrap()[0].ty.shape[..], [2, 0, 9]);
    assert!(run(&AudioSpectrogram { window: 8, stride: 0, squared: true }, &input, &[output(DType::F32)]).is_err());
}

#[test]
fn mfcc_of_one_tone() {
    // With 1 + f/700 running from 1 to 8, the two peaks are at 700 and 2,100 Hz: the frequencies 1 and 3.
    let op = Mfcc { lowest_hertz: 0.0, highest_hertz: 4900.0, bands: 2, coefficients: 2 };
    let powers = tensor(&[1, 1, 8], &[9f32, 4.0, 0.0, 25.0, 0.0, 0.0, 0.0, 0.0]);
    let mfcc = |rate: i32| run(&op, &[powers.clone(), tensor(&[], &[rate])], &[output(DType::F32)]);
    assert_close(mfcc(9800).unwrap()[0].values(), &[10f32.ln(), 0.4f32.ln() * 0.5f32.sqrt()], 1e-6);
    assert!(mfcc(0).unwrap_err().message().contains("sample rate"));
}

#[test]
fn hadamard_rotation_is_a_product_with_the_signs_matrix() {
    let mut random = fastrand::Rng::with_seed(2);
    for size in [1usize, 2, 8, 16, 128] {
        let input = [random_floats(&mut random, &[3, 2 * size])];
        let sign = |row: usize, column: usize| if (row & column).count_ones().is_multiple_of(2) { 1.0 } else { -1.0 };
        let product =
            |run: &[f32], row| (0..size).map(|at| sign(row, at) * run[at]).sum::<f32>() / (size as f32).sqrt();
        let runs = input[0].values::<f32>().chunks(size);
        let expected: Vec<f32> = runs.flat_map(|run| (0..size).map(move |row| product(run, row))).collect();
        for setup in setups() {
            let result = run_with(&setup, &HadamardRotation { size }, &input, 1, &[output(DType::F32)]).unwrap();
            assert_close(result[0].values(), &expected, 1e-5);
        }
        assert!(run(&HadamardRotation { size: 4 * size }, &input, &[output(DType::F32)]).is_err());
    }
}
