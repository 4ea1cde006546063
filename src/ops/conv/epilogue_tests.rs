//! Residuals and activations, in single and half precision, at sizes that fill the tiles and the matrix unit unevenly.

use fastrand::Rng;
use half::f16;

use super::tests::{plain_conv, random_conv};
use super::*;
use crate::graph::Setup;
use crate::kernels::dot::Family;
use crate::kernels::unary::UnaryFunction;
use crate::ops::testing::*;
use crate::tensor::Tensor;

const ACTIVATIONS: [Activation; 7] = [
    Activation::NONE,
    Activation::Clamp(Clamp::RELU),
    Activation::Clamp(Clamp { min: -0.5, max: 0.75 }),
    Activation::Prelu,
    Activation::HardSwish,
    Activation::Swish,
    Activation::Tanh,
];

struct Layer {
    conv: Conv,
    inputs: Vec<Tensor>,
    expected: Vec<f32>,
    /// The products in a sum.
    depth: usize,
}

/// Floats that halves hold exactly.
fn rounded(floats: Tensor) -> Tensor {
    let values = floats.values::<f32>().iter().map(|&value| f16::from_f32(value).to_f32());
    tensor(&floats.ty.shape, &values.collect::<Vec<_>>())
}

fn as_halves(floats: &Tensor) -> Tensor {
    tensor(&floats.ty.shape, &floats.values().iter().copied().map(f16::from_f32).collect::<Vec<_>>())
}

fn random_layer(random: &mut Rng, case: usize) -> Layer {
    let is_depthwise = case.is_multiple_of(3);
    let is_deep = case % 5 == 1;
    let channels = random.usize(if is_deep { 60..150 } else { 1..40 });
    let sides = [(); 2].map(|()| random.usize(if is_deep { 3..6 } else { 3..14 }));
    let image = rounded(random_floats(random, &[1, sides[0], sides[1], channels]));
    let (conv, parameters, _) = random_conv(random, &image.ty, is_depthwise);
    let conv = Conv { activation: ACTIVATIONS[case % ACTIVATIONS.len()], ..conv };
    let [weights, bias] = parameters.map(rounded);
    let geometry = conv.geometry(&image.ty.shape, &weights.ty.shape).unwrap();
    let outputs = geometry.out_channels;
    let slopes = rounded(random_floats(random, &[outputs]));
    let mut inputs = vec![image, weights, bias, slopes];
    let mut sums = plain_conv(&conv, &inputs);
    if !is_depthwise && random.u8(..4) > 0 {
        let added = if random.bool() { outputs } else { random.usize(1..=outputs) };
        let residual = rounded(random_floats(random, &[geometry.out_pixels(), added]));
        for (sums, added) in sums.chunks_mut(outputs).zip(residual.values::<f32>().chunks(added)) {
            sums.iter_mut().zip(added).for_each(|(sum, &added)| *sum += f64::from(added));
        }
        inputs.push(residual);
    }
    let activate = |(&sum, &slope): (&f64, &f32)| match conv.activation {
        Activation::Clamp(clamp) => clamp.apply(sum as f32),
        Activation::Prelu => sum as f32 * if sum < 0.0 { slope } else { 1.0 },
        Activation::HardSwish => UnaryFunction::HardSwish.evaluate(sum) as f32,
        Activation::Swish => UnaryFunction::Swish.evaluate(sum) as f32,
        _ => sum.tanh() as f32,
    };
    let expected = sums.iter().zip(inputs[inputs::SLOPES].values().iter().cycle()).map(activate).collect();
    Layer { conv, inputs, expected, depth: geometry.taps() * channels / geometry.groups }
}

#[test]
fn float_layers_match_plain_loops() {
    let mut random = Rng::with_seed(11);
    for case in 0..42 {
        let Layer { conv, inputs, expected, .. } = random_layer(&mut random, case);
        let run = |setup| run_with(&setup, &conv, &inputs, 1, &[output(DType::F32)]).unwrap().remove(0);
        let results: Vec<Tensor> = setups().into_iter().map(run).collect();
        results.iter().for_each(|result| assert_close(result.values(), &expected, 1e-4));
        // A pool's later threads run the tiles while its first ones use the matrix unit.
        if cfg!(target_arch = "aarch64") {
            assert!(results.iter().all(|result| result.values::<f32>() == results[0].values::<f32>()), "case {case}");
        }
    }
}

#[test]
fn half_layers_match_plain_loops_where_the_cpu_has_them() {
    let mut random = Rng::with_seed(12);
    for case in 0..63 {
        let Layer { conv, mut inputs, expected, depth } = random_layer(&mut random, case);
        for position in [inputs::DATA, inputs::RESIDUAL] {
            inputs.get_mut(position).into_iter().for_each(|input| *input = as_halves(input));
        }
        for setup in setups() {
            let setup = Setup { half_precision: true, ..setup };
            let result = run_with(&setup, &conv, &inputs, 1, &[output(DType::F16)]);
            if Family::half(setup.isa).is_none() {
                assert!(result.is_err() || expected.is_empty());
                continue;
            }
            let actual: Vec<f32> = result.unwrap()[0].values().iter().copied().map(f16::to_f32).collect();
            // A sum is about a third of the root of its depth, and a few of its last digits are lost.
            assert_close(&actual, &expected, 3e-3 * (2.0 + (depth as f32).sqrt()));
        }
    }
}

#[test]
fn long_sums_of_halves_do_not_stall() {
    // One running sum of ones would stop at 2,048.
    const DEPTH: usize = 6400;
    let image = tensor(&[1, 1, 5, DEPTH], &[f16::ONE; 5 * DEPTH]);
    let weights = tensor(&[32, 1, 1, DEPTH], &vec![1f32; 32 * DEPTH]);
    let conv = Conv::new([Stepping::UNIT; 2], Clamp::NONE);
    for setup in setups().into_iter().filter(|setup| Family::half(setup.isa).is_some()) {
        let setup = Setup { half_precision: true, ..setup };
        let sums = run_with(&setup, &conv, &[image.clone(), weights.clone()], 1, &[output(DType::F16)]).unwrap();
        assert!(sums[0].values::<f16>().iter().all(|sum| sum.to_f32() == DEPTH as f32));
    }
}
