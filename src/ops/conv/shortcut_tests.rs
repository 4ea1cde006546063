//! Holds the kernels that save multiplications, or depend on the weights' values, against plain loops.

use fastrand::Rng;

use super::tests::{assert_matches, plain_conv, random_image, random_parameters, real};
use super::*;
use crate::ops::testing::*;
use crate::ops::window::Padding;
use crate::tensor::Tensor;

/// Draws most bytes near their zero point, as in a matrix with one scale, and leaves one in `period` as it is.
fn mostly_small(weights: &Tensor, period: usize) -> Tensor {
    let zero_point = weights.ty.quantization.as_ref().unwrap().zero_points[0] as i64;
    let shrink = |(index, stored): (usize, i64)| {
        (if index % period == 0 { stored } else { zero_point + (stored - zero_point) / 8 }) as u8
    };
    let bytes: Vec<u8> = weights.view().to_i64s().unwrap().into_iter().enumerate().map(shrink).collect();
    Tensor { ty: weights.ty.clone(), ..tensor(&[bytes.len()], &bytes) }
}

/// The tensor with each byte at one end of its range.
fn extreme(bytes: &Tensor, is_highest: impl Fn(usize) -> bool) -> Tensor {
    let flip = if bytes.ty.dtype == DType::I8 { 0x80 } else { 0 };
    let ends: Vec<u8> = (0..bytes.bytes.len()).map(|index| (u8::from(is_highest(index)) * u8::MAX) ^ flip).collect();
    Tensor { ty: bytes.ty.clone(), ..tensor(&[ends.len()], &ends) }
}

/// Compares the plain `i32` sums, in which no rounding can hide an error.
fn assert_exact_sums(conv: &Conv, image: Tensor, weights: Tensor) {
    let zero_point = |bytes: &Tensor| bytes.ty.quantization.as_ref().unwrap().zero_points[0];
    let unscaled = |bytes: Tensor| quantized(bytes.clone(), 1.0, zero_point(&bytes));
    let channels = weights.ty.shape[0];
    let inputs = [unscaled(image), unscaled(weights), quantized(tensor(&[channels], &vec![0; channels]), 1.0, 0)];
    let expected: Vec<i32> = plain_conv(conv, &inputs).into_iter().map(|sum| sum as i32).collect();
    for setup in setups() {
        let sums = run_with(&setup, conv, &inputs, 1, &[output(DType::I32)]).unwrap().remove(0);
        assert!(sums.values::<i32>() == expected, "{} by {} on {}", inputs[0].ty, inputs[1].ty, setup.isa.name());
    }
}

#[test]
fn a_few_large_weights_saturate_no_sum() {
    let mut random = Rng::with_seed(21);
    for case in 0..24 {
        let shape = [1, random.usize(1..5), random.usize(1..6), random.usize(33..70)];
        let image = random_image(&mut random, [DType::I8, DType::U8][case % 2], &shape);
        let sizes = [random.usize(32..42), 1 + case % 3, 1 + case / 12, shape[3]];
        let ([weights, _], _) = random_parameters(&mut random, &image.ty, &sizes, 0);
        let weights = mostly_small(&weights, 151);
        // A run of the largest weights needs several rows of excess.
        let mut bytes = weights.bytes.to_vec();
        let run = random.usize(..bytes.len() - 9);
        bytes[run..run + 9].copy_from_slice(&extreme(&weights, |_| case % 4 < 2).bytes[..9]);
        let weights = Tensor { ty: weights.ty, ..tensor(&[bytes.len()], &bytes) };
        let image = if case % 3 == 0 { extreme(&image, |_| true) } else { image };
        let conv = Conv::new([Stepping { padding: Padding::Same, ..Stepping::UNIT }; 2], Clamp::NONE);
        assert_exact_sums(&conv, image, weights);
    }
}

#[test]
fn three_by_three_convolutions_of_bytes_are_exact() {
    let mut random = Rng::with_seed(22);
    let conv =
        Conv::new([Padding::Same, Padding::VALID].map(|padding| Stepping { padding, ..Stepping::UNIT }), Clamp::NONE);
    for (case, shape) in [[1, 23, 25, 17], [1, 23, 25, 19], [2, 7, 11, 35], [2, 7, 11, 16]].into_iter().enumerate() {
        let image = random_image(&mut random, [DType::I8, DType::U8][case % 2], &shape);
        let ([weights, bias], output) = random_parameters(&mut random, &image.ty, &[16 + case, 3, 3, shape[3]], 0);
        let inputs = [image, weights, bias];
        assert_matches(&conv, &inputs, 1, &output, &plain_conv(&conv, &inputs), Clamp::NONE);
        let [image, weights, _] = inputs;
        // The transforms make the most of signs that alternate.
        let checkered = extreme(&image, |index| (index / shape[3]).is_multiple_of(2));
        assert_exact_sums(&conv, checkered, extreme(&weights, |index| (index / shape[3]).is_multiple_of(2)));
        assert_exact_sums(&conv, image, weights);
    }
}

#[test]
fn the_largest_sums_of_a_three_by_three_convolution_are_exact() {
    // The large patches have room for the sums of just so many channels.
    for channels in [227, 228] {
        let lowest = |shape: [usize; 4]| quantized(tensor(&shape, &vec![i8::MIN; shape.iter().product()]), 1.0, 0);
        let inputs = [lowest([2, 18, 18, channels]), lowest([16, 3, 3, channels])];
        let conv = Conv::new([Stepping::UNIT; 2], Clamp::NONE);
        let sums = run(&conv, &inputs, &[output(DType::I32)]).unwrap().remove(0);
        assert!(sums.values::<i32>().iter().all(|&sum| sum == 9 * 128 * 128 * channels as i32));
    }
}

#[test]
fn long_convolutions_along_one_axis_match_plain_loops() {
    let mut random = Rng::with_seed(23);
    let cases = [
        // The image, the window, and the dilation.
        ([1, 1, 203], [1, 3], 1),
        ([2, 1, 161], [1, 4], 2),
        ([1, 1, 139], [1, 5], 3),
        ([1, 133, 1], [7, 1], 2),
        ([1, 1, 150], [1, 11], 1),
        ([1, 8, 20], [7, 1], 1),
        ([1, 2, 130], [1, 5], 1),
    ];
    for (case, ([batch, height, width], window, dilation)) in cases.into_iter().enumerate() {
        let channels = 32 + case % 3;
        let image = random_floats(&mut random, &[batch, height, width, channels]);
        let ([weights, bias], output) =
            random_parameters(&mut random, &image.ty, &[32 + case % 2, window[0], window[1], channels], 0);
        let stepping = window.map(|taps| {
            let causal = Padding::Explicit { before: (taps - 1) * dilation, after: 0 };
            Stepping {
                stride: 1,
                dilation: if taps > 1 { dilation } else { 1 },
                padding: [Padding::Same, causal][case % 2],
            }
        });
        let is_gated = case % 3 == 0;
        let conv = Conv {
            activation: if is_gated { Activation::Tanh } else { Activation::NONE },
            ..Conv::new(stepping, Clamp::NONE)
        };
        let residual = random_floats(&mut random, &[batch, height, width, weights.ty.shape[0]]);
        let inputs = [image, weights, bias, tensor(&[1], &[0f32]), residual];
        let sums = plain_conv(&conv, &inputs).into_iter().zip(real(&inputs[4])).map(|(sum, added)| sum + added);
        let expected: Vec<f64> = sums.map(|sum| if is_gated { sum.tanh() } else { sum }).collect();
        assert_matches(&conv, &inputs, 1, &output, &expected, Clamp::NONE);
    }
}

#[test]
fn one_pixel_goes_through_runs_of_panels() {
    let mut random = Rng::with_seed(24);
    for case in 0..18 {
        let groups = if case < 15 { 1 } else { 3 };
        let depth = random.usize(1..24);
        let image = random_image(&mut random, [DType::F32, DType::I8, DType::U8][case % 3], &[1, 1, 1, groups * depth]);
        let channels = groups * random.usize(60..600 / groups);
        let ([weights, bias], output) = random_parameters(&mut random, &image.ty, &[channels, 1, 1, depth], 0);
        let is_float = case % 3 == 0;
        let weights = if is_float || case % 2 == 0 { weights } else { mostly_small(&weights, 151) };
        let activation = if is_float { Activation::Tanh } else { Activation::NONE };
        let conv = Conv { activation, ..Conv::new([Stepping::UNIT; 2], Clamp::NONE) };
        let inputs = [image, weights, bias];
        let expected: Vec<f64> =
            plain_conv(&conv, &inputs).into_iter().map(|sum| if is_float { sum.tanh() } else { sum }).collect();
        assert_matches(&conv, &inputs, 1, &output, &expected, Clamp::NONE);
    }
}
