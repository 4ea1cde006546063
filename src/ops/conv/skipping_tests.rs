//! Holds the loops that skip zeros against plain loops, and against the bits that the tiles give.

use fastrand::Rng;

use super::tests::{assert_matches, plain_conv, random_parameters, real};
use super::*;
use crate::ops::testing::*;
use crate::ops::window::Padding;
use crate::tensor::Tensor;

/// Floats of which about one in `period` is not zero.
fn mostly_zeros(random: &mut Rng, shape: &[usize], period: usize) -> Tensor {
    let floats = random_floats(random, shape);
    let thinned = floats.values::<f32>().iter().map(|&value| if random.usize(..period) == 0 { value } else { 0.0 });
    tensor(shape, &thinned.collect::<Vec<_>>())
}

#[test]
fn layers_on_many_zeros_match_plain_loops() {
    let mut random = Rng::with_seed(31);
    for case in 0..40 {
        let sides = if case % 5 == 0 { [1, 1] } else { [random.usize(1..4), random.usize(2..6)] };
        let shape = [1, sides[0], sides[1], random.usize(32..140)];
        let image = mostly_zeros(&mut random, &shape, 6);
        // Every number of vectors in turn, with a last one that is seldom full.
        let channels = 28 + 5 * case;
        let window = if case % 4 == 3 { 2 } else { 1 };
        let ([weights, bias], output) =
            random_parameters(&mut random, &image.ty, &[channels, window, window, shape[3]], 0);
        let stepping = Stepping { stride: 1 + case % 7 / 5, dilation: 1 + case % 8 / 7, padding: Padding::Same };
        let activation = [Activation::NONE, Activation::Tanh, Activation::Clamp(Clamp::RELU)][case % 3];
        let conv = Conv { activation, ..Conv::new([stepping; 2], Clamp::NONE) };
        let pixels = conv.geometry(&image.ty.shape, &weights.ty.shape).unwrap().out_pixels();
        let inputs = [image, weights, bias, tensor(&[1], &[0f32]), random_floats(&mut random, &[pixels, channels])];
        let sums = plain_conv(&conv, &inputs).into_iter().zip(real(&inputs[4])).map(|(sum, added)| sum + added);
        let expected: Vec<f64> =
            sums.map(|sum| if activation == Activation::Tanh { sum.tanh() } else { sum }).collect();
        assert_matches(&conv, &inputs, 1, &output, &expected, activation.clamp());
    }
}

#[test]
fn a_pixel_has_the_same_bits_whatever_its_neighbours_hold() {
    let mut random = Rng::with_seed(32);
    let conv = Conv::new([Stepping::UNIT; 2], Clamp::NONE);
    let shape = [1, 3, 4, 150];
    let sparse = mostly_zeros(&mut random, &shape, 5);
    let mut dense = random_floats(&mut random, &shape).values::<f32>().to_vec();
    dense[..150].copy_from_slice(&sparse.values()[..150]);
    let ([weights, bias], output) = random_parameters(&mut random, &sparse.ty, &[192, 1, 1, 150], 0);
    for setup in setups() {
        let first_pixel = |image: Tensor| {
            let inputs = [image, weights.clone(), bias.clone()];
            run_with(&setup, &conv, &inputs, 1, std::slice::from_ref(&output)).unwrap()[0].bytes
                [..192 * size_of::<f32>()]
                .to_vec()
        };
        assert!(first_pixel(sparse.clone()) == first_pixel(tensor(&shape, &dense)), "{}", setup.isa.name());
    }
}

#[test]
fn a_sum_that_underflows_has_the_sign_that_tiles_give_it() {
    let conv = Conv::new([Stepping::UNIT; 2], Clamp::NONE);
    let image: Vec<f32> = (0..9 * 64).map(|index| if index % 64 == 0 { -1e-30 } else { 0.0 }).collect();
    let inputs = [tensor(&[1, 3, 3, 64], &image), tensor(&[64, 1, 1, 64], &[1e-30f32; 64 * 64])];
    for setup in setups() {
        let sums = run_with(&setup, &conv, &inputs, 1, &[output(DType::F32)]).unwrap().remove(0);
        assert!(sums.values::<f32>().iter().all(|sum| sum.to_bits() == 0), "{}", setup.isa.name());
    }
}

#[test]
fn skipping_zeros_loses_no_nan() {
    let conv = Conv::new([Stepping::UNIT; 2], Clamp::NONE);
    let mut image = vec![0f32; 9 * 64];
    image[70] = f32::NAN;
    let image = tensor(&[1, 3, 3, 64], &image);
    // Infinity times zero is NaN too.
    for (first_weight, computed) in [(1.0, 1), (f32::INFINITY, 1), (f32::INFINITY, 2)] {
        let mut weights = vec![1f32; 64 * 64];
        weights[0] = first_weight;
        let inputs = [image.clone(), tensor(&[64, 1, 1, 64], &weights)];
        for setup in setups() {
            let sums = run_with(&setup, &conv, &inputs, computed, &[output(DType::F32)]).unwrap().remove(0);
            for (index, sum) in sums.values::<f32>().iter().enumerate() {
                assert_eq!(sum.is_nan(), index / 64 == 1 || (index % 64 == 0 && first_weight.is_infinite()));
            }
        }
    }
}

#[test]
fn a_block_on_many_zeros_matches_plain_loops() {
    let mut random = Rng::with_seed(33);
    let same = [Stepping { padding: Padding::Same, ..Stepping::UNIT }; 2];
    let image = mostly_zeros(&mut random, &[1, 9, 26, 48], 6);
    let convs = [
        (Conv::new([Stepping::UNIT; 2], Clamp::RELU), [128, 1, 1, 48], 0),
        (Conv { is_depthwise: true, ..Conv::new(same, Clamp::RELU) }, [1, 3, 3, 128], 3),
        (Conv::new([Stepping::UNIT; 2], Clamp::NONE), [64, 1, 1, 128], 0),
    ];
    let mut wired = vec![tensor(&[0], &[0f32; 0]); 3 * inputs::COUNT];
    let mut layers = [None, None, None];
    let mut expected = image.clone();
    for (place, (conv, shape, axis)) in convs.into_iter().enumerate() {
        // Low biases leave few results above zero.
        let bias = tensor(&[shape[axis]], &vec![-0.3f32; shape[axis]]);
        let inputs = [expected, random_floats(&mut random, &shape), bias];
        let results: Vec<f32> =
            plain_conv(&conv, &inputs).into_iter().map(|sum| conv.activation.clamp().apply(sum as f32)).collect();
        expected = tensor(&[1, 9, 26, shape[axis]], &results);
        wired[place * inputs::COUNT..][..3].clone_from_slice(&inputs);
        layers[place] = Some((conv, expected.ty.clone()));
    }
    let operands: Vec<_> = (wired.iter().enumerate())
        .map(|(index, Tensor { ty, bytes })| {
            let is_wired = index == inputs::DATA || [inputs::WEIGHTS, inputs::BIAS].contains(&(index % inputs::COUNT));
            let constant = (index != inputs::DATA).then_some(bytes);
            is_wired.then(|| crate::graph::Operand { ty: ty.clone(), constant, current: Some(bytes) })
        })
        .collect();
    let block = ConvBlock { layers };
    for setup in setups() {
        let fused = crate::graph::evaluate(&block, &operands, &[&output(DType::F32)], &setup).unwrap().remove(0);
        assert_close(fused.values(), expected.values(), 1e-4);
    }
}
