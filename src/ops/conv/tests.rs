//! Holds every arithmetic of the layers, on every instruction set, against plain loops.

use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::graph::{Operand, Setup, Value};
use crate::kernels::Isa;
use crate::kernels::conv::convert::Symmetry;
use crate::ops::fully_connected::FullyConnected;
use crate::ops::matmul::MatMul;
use crate::ops::testing::*;
use crate::ops::window::Padding;
use crate::tensor::{Quantization, Tensor};

/// The real values of a tensor.
pub(super) fn real(tensor: &Tensor) -> Vec<f64> {
    if tensor.ty.dtype == DType::F32 {
        return tensor.values::<f32>().iter().map(|&value| value.into()).collect();
    }
    let quantization = tensor.ty.quantization.as_ref().unwrap();
    let (_, _, inner) = tensor.ty.shape.split_at_axis(quantization.axis);
    let real = |(index, stored): (usize, i64)| {
        let channel = index / inner % quantization.scales.len();
        (stored - i64::from(quantization.zero_points[channel])) as f64 * f64::from(quantization.scales[channel])
    };
    tensor.view().to_i64s().unwrap().into_iter().enumerate().map(real).collect()
}

pub(super) fn plain_conv(conv: &Conv, inputs: &[Tensor]) -> Vec<f64> {
    let geometry = conv.geometry(&inputs[0].ty.shape, &inputs[1].ty.shape).unwrap();
    let Geometry { batch, rows, columns, in_channels, out_channels, groups } = geometry;
    let [image, weights, bias] = [0, 1, 2].map(|index| real(&inputs[index]));
    let depth = in_channels / groups;
    let mut result = Vec::new();
    for (n, y, x, channel) in ndarray::indices((batch, rows.output, columns.output, out_channels)) {
        let mut sum = bias[channel];
        for (tap_y, tap_x, input) in ndarray::indices((rows.kernel, columns.kernel, depth)) {
            let Some((from_y, from_x)) = rows.source(y, tap_y).zip(columns.source(x, tap_x)) else { continue };
            let tap = tap_y * columns.kernel + tap_x;
            let pixel = (n * rows.input + from_y) * columns.input + from_x;
            let weight = match conv.is_depthwise {
                true => tap * out_channels + channel,
                false => (channel * geometry.taps() + tap) * depth + input,
            };
            sum += image[pixel * in_channels + channel / (out_channels / groups) * depth + input] * weights[weight];
        }
        result.push(sum);
    }
    result
}

fn random_stepping(random: &mut Rng) -> Stepping {
    let explicit = Padding::Explicit { before: random.usize(..4), after: random.usize(..4) };
    Stepping {
        stride: [1, 1, 2, 3][random.usize(..4)],
        dilation: [1, 1, 1, 2][random.usize(..4)],
        padding: [Padding::Same, Padding::Same, Padding::VALID, explicit][random.usize(..4)],
    }
}

pub(super) fn random_image(random: &mut Rng, dtype: DType, shape: &[usize]) -> Tensor {
    match dtype {
        DType::F32 => random_floats(random, shape),
        DType::I8 => quantized(random_ints::<i8>(random, shape), 0.01, random.i32(-128..128)),
        DType::U8 => quantized(random_ints::<u8>(random, shape), 0.01, random.i32(0..256)),
        _ => quantized(random_ints::<i16>(random, shape), 1.0 / 32768.0, 0),
    }
}

/// Weights and a bias for an input of this type, and an output whose range covers most of the results.
pub(super) fn random_parameters(
    random: &mut Rng,
    input: &TensorType,
    shape: &[usize],
    axis: usize,
) -> ([Tensor; 2], Value) {
    let channels = shape[axis];
    let Some(input_scale) = input.quantization.as_ref().map(|quantization| quantization.scales[0]) else {
        return ([random_floats(random, shape), random_floats(random, &[channels])], output(DType::F32));
    };
    let (mut weights, scales, zero_point) = match input.dtype {
        DType::U8 => (random_ints::<u8>(random, shape), vec![0.008], random.i32(0..256)),
        _ => (random_ints::<i8>(random, shape), (0..channels).map(|_| 0.004 + random.f32() * 0.004).collect(), 0),
    };
    let with = |scales: Vec<f32>, zero_point, axis| {
        Some(Arc::new(Quantization { zero_points: vec![zero_point; scales.len()], scales, axis, block_size: 0 }))
    };
    let mut bias = tensor(&[channels], &(0..channels).map(|_| random.i32(-9999..9999)).collect::<Vec<_>>());
    bias.ty.quantization = with(scales.iter().map(|scale| scale * input_scale).collect(), 0, 0);
    weights.ty.quantization = with(scales, zero_point, axis);
    let scale = input_scale * (weights.ty.shape.elements() as f32 / channels as f32).sqrt() * 1.5;
    let zero_point = if input.dtype == DType::U8 { 128 } else { 0 } + random.i32(-20..20) * random.i32(0..2);
    ([weights, bias], quantized_output(input.dtype, scale, zero_point))
}

pub(super) fn random_conv(random: &mut Rng, input: &TensorType, is_depthwise: bool) -> (Conv, [Tensor; 2], Value) {
    let kernel = [(); 2].map(|()| [1, 2, 3, 3, 5, 7][random.usize(..if is_depthwise { 6 } else { 4 })]);
    let clamp = [Clamp::NONE, Clamp::RELU][random.usize(..2)];
    let conv = Conv { is_depthwise, ..Conv::new([random_stepping(random), random_stepping(random)], clamp) };
    let channels = input.shape[3];
    let (parameters, output) = if is_depthwise {
        let multiplier = [1, 1, 1, 1, 2, 3, 4, 5][random.usize(..8)];
        random_parameters(random, input, &[1, kernel[0], kernel[1], channels * multiplier], 3)
    } else {
        let groups = if channels.is_multiple_of(2) && random.u8(..3) == 0 { 2 } else { 1 };
        let outputs = groups * random.usize(1..80 / groups);
        random_parameters(random, input, &[outputs, kernel[0], kernel[1], channels / groups], 0)
    };
    (conv, parameters, output)
}

/// Floats must be close; integers must round the exact result, and be the same bits everywhere.
pub(super) fn assert_matches(
    op: &dyn Operator,
    inputs: &[Tensor],
    computed: usize,
    output: &Value,
    expected: &[f64],
    clamp: Clamp,
) {
    let run = |setup| run_with(&setup, op, inputs, computed, std::slice::from_ref(output)).unwrap().remove(0);
    let results: Vec<Tensor> = setups().into_iter().map(run).collect();
    let expected: Vec<f32> = expected.iter().map(|&value| clamp.apply(value as f32)).collect();
    let Ok(affine) = crate::ops::quantized::Affine::of_output(output) else {
        return results.iter().for_each(|result| assert_close(result.values(), &expected, 1e-4));
    };
    assert!(results.iter().all(|result| result.bytes[..] == results[0].bytes[..]));
    assert_eq!(results[0].ty.shape.elements(), expected.len());
    for (actual, expected) in real(&results[0]).into_iter().zip(expected) {
        let expected = expected.clamp(affine.real(affine.range.0), affine.real(affine.range.1));
        assert!((actual as f32 - expected).abs() <= 0.52 * affine.scale, "{actual} is not {expected}");
    }
}

#[test]
fn convolutions_match_plain_loops() {
    let mut random = Rng::with_seed(1);
    for case in 0..160 {
        let dtype = [DType::F32, DType::I8, DType::U8, DType::I16][case % 4];
        let is_depthwise = case % 8 < 4;
        let channels = if case % 7 == 0 { 1 } else { random.usize(1..if is_depthwise { 80 } else { 12 }) };
        let shape = [random.usize(1..3), random.usize(1..10), random.usize(1..19), channels];
        let image = random_image(&mut random, dtype, &shape);
        let (conv, [weights, bias], output) = random_conv(&mut random, &image.ty, is_depthwise);
        let Activation::Clamp(clamp) = conv.activation else { unreachable!() };
        let inputs = [image, weights, bias];
        assert_matches(&conv, &inputs, 1 + case / 8 % 3, &output, &plain_conv(&conv, &inputs), clamp);
    }
}

#[test]
fn wide_three_by_three_convolutions_match_plain_loops() {
    let mut random = Rng::with_seed(2);
    for (shape, outputs) in [([1, 17, 18, 32], 40), ([2, 9, 10, 35], 33), ([1, 30, 29, 32], 32)] {
        let image = random_floats(&mut random, &shape);
        let ([weights, bias], output) = random_parameters(&mut random, &image.ty, &[outputs, 3, 3, shape[3]], 0);
        let stepping = [Padding::Same, Padding::VALID].map(|padding| Stepping { padding, ..Stepping::UNIT });
        let conv = Conv::new(stepping, Clamp::RELU);
        let inputs = [image, weights, bias];
        assert_matches(&conv, &inputs, 1, &output, &plain_conv(&conv, &inputs), Clamp::RELU);
    }
}

#[test]
fn the_lowest_bytes_do_not_overflow() {
    for is_depthwise in [false, true] {
        let image = quantized(tensor(&[1, 5, 5, 8], &[i8::MIN; 200]), 1.0, 0);
        let shape = [if is_depthwise { 1 } else { 8 }, 4, 4, 8];
        let bias = tensor(&[8], &[0; 8]);
        let weights = quantized(tensor(&shape, &vec![i8::MIN; shape.iter().product()]), 1.0, 0);
        let conv = Conv { is_depthwise, ..Conv::new([Stepping::UNIT; 2], Clamp::NONE) };
        let inputs = [image, weights, bias];
        let inputs = inputs.map(|input| quantized(input, 1.0, 0));
        let output = quantized_output(DType::I8, 32768.0, 0);
        assert_matches(&conv, &inputs, 1, &output, &plain_conv(&conv, &inputs), Clamp::NONE);
    }
}

#[test]
fn blocks_give_the_bits_of_their_layers() {
    let mut random = Rng::with_seed(3);
    for case in 0..48 {
        let shape = [random.usize(1..3), random.usize(14..44), random.usize(14..30), random.usize(1..9)];
        let shape = if case % 2 == 0 { shape } else { [1, 13, 13, shape[3]] };
        let image = random_image(&mut random, [DType::F32, DType::I8, DType::U8][case % 3], &shape);
        let mut ty = image.ty.clone();
        let mut steps = [None, None, None];
        for place in (0..3).filter(|&place| place == 1 || place != case % 4) {
            let (conv, parameters, output, geometry) = loop {
                let (mut conv, parameters, output) = random_conv(&mut random, &ty, place == 1);
                conv.stepping = if place == 2 { [Stepping::UNIT; 2] } else { conv.stepping };
                let geometry = conv.geometry(&ty.shape, &parameters[0].ty.shape).unwrap();
                let weights = &parameters[0].ty;
                let is_wide = weights.dtype == DType::U8 && weights.quantization.as_ref().unwrap().zero_points == [0];
                let fits = [
                    geometry.groups == 1,
                    geometry.out_channels == ty.shape[3],
                    geometry.groups == 1 && geometry.is_pointwise(),
                ];
                if fits[place] && !is_wide && geometry.macs() > 0 {
                    break (conv, parameters, output, geometry);
                }
            };
            ty = output.with_shape(output_shape(&geometry));
            steps[place] = Some((conv, parameters, output, ty.clone()));
        }
        let block =
            ConvBlock { layers: steps.each_ref().map(|step| step.as_ref().map(|step| (step.0, step.3.clone()))) };
        let mut wired = vec![None; 3 * inputs::COUNT];
        wired[inputs::DATA] = Some(image.clone());
        for (place, step) in steps.iter().enumerate().filter_map(|(place, step)| Some((place, step.as_ref()?))) {
            wired[place * inputs::COUNT + inputs::WEIGHTS] = Some(step.1[0].clone());
            wired[place * inputs::COUNT + inputs::BIAS] = Some(step.1[1].clone());
        }
        let operands: Vec<_> = wired
            .iter()
            .enumerate()
            .map(|(index, tensor)| {
                tensor.as_ref().map(|Tensor { ty, bytes }| Operand {
                    ty: ty.clone(),
                    constant: (index != inputs::DATA).then_some(bytes),
                    current: Some(bytes),
                })
            })
            .collect();
        for setup in setups() {
            let expected = steps.iter().flatten().fold(image.clone(), |input, (conv, [weights, bias], output, _)| {
                let inputs = [input, weights.clone(), bias.clone()];
                run_with(&setup, conv, &inputs, 1, std::slice::from_ref(output)).unwrap().remove(0)
            });
            let last = &steps.iter().flatten().last().unwrap().2;
            let fused = crate::graph::evaluate(&block, &operands, &[last], &setup).unwrap().remove(0);
            assert!(fused.bytes[..] == expected.bytes[..], "case {case} on {}", setup.isa.name());
        }
    }
}

#[test]
fn transposed_convolutions_match_plain_loops() {
    let mut random = Rng::with_seed(4);
    for case in 0..40 {
        let shape = [random.usize(1..3), random.usize(1..7), random.usize(1..7), random.usize(1..9)];
        let image = random_image(&mut random, [DType::F32, DType::I8][case % 2], &shape);
        let sizes = [random.usize(1..9), random.usize(1..5), random.usize(1..5), shape[3]];
        let ([weights, bias], output) = random_parameters(&mut random, &image.ty, &sizes, 0);
        let stepping = [(); 2].map(|()| random_stepping(&mut random));
        let size = [(); 2].map(|()| random.usize(1..16));
        let [rows, columns] = [0, 1].map(|axis| stepping[axis].slide(size[axis], sizes[1 + axis]).unwrap());
        let mut expected = real(&bias).repeat(shape[0] * size[0] * size[1]);
        let pixels = real(&image);
        let taps = real(&weights);
        for (pixel, (n, y, x, input)) in pixels.iter().zip(ndarray::indices((shape[0], shape[1], shape[2], shape[3]))) {
            for (index, (channel, tap_y, tap_x)) in
                ndarray::indices((sizes[0], sizes[1], sizes[2])).into_iter().enumerate()
            {
                if let Some((to_y, to_x)) = rows.source(y, tap_y).zip(columns.source(x, tap_x)) {
                    expected[((n * size[0] + to_y) * size[1] + to_x) * sizes[0] + channel] +=
                        pixel * taps[index * shape[3] + input];
                }
            }
        }
        let wanted = tensor(&[4], &[shape[0], size[0], size[1], sizes[0]].map(|size| size as i32));
        let op = TransposeConv::new(stepping, TransposedSize::Given, Clamp::NONE);
        assert_matches(&op, &[image, weights, bias, wanted], 1, &output, &expected, Clamp::NONE);
    }
}

#[test]
fn batched_products_match_plain_loops() {
    let mut random = Rng::with_seed(5);
    for case in 0..32 {
        let rows = random.usize(1..110);
        let depth = random.usize(1..40);
        let columns = random.usize(1..70);
        let op = MatMul::new(case & 1 != 0, case & 2 != 0);
        let dtype = if case & 4 == 0 { DType::F32 } else { DType::I8 };
        let rights = if case & 8 == 0 { 1 } else { 2 };
        let a = random_image(&mut random, dtype, &if op.transpose_a { [2, depth, rows] } else { [2, rows, depth] });
        let b = random_image(
            &mut random,
            dtype,
            &if op.transpose_b { [rights, columns, depth] } else { [rights, depth, columns] },
        );
        let left = real(&a);
        let right = real(&b);
        let element = |(n, row, column): (usize, usize, usize)| {
            let term = |k: usize| {
                let i = if op.transpose_a { k * rows + row } else { row * depth + k };
                let j = if op.transpose_b { column * depth + k } else { k * columns + column };
                left[n * rows * depth + i] * right[n % rights * depth * columns + j]
            };
            (0..depth).map(term).sum()
        };
        let expected: Vec<f64> = ndarray::indices((2, rows, columns)).into_iter().map(element).collect();
        let output = if dtype == DType::F32 { output(dtype) } else { quantized_output(dtype, 0.1, 3) };
        assert_matches(&op, &[a, b], 1 + case / 16, &output, &expected, Clamp::NONE);
    }
}

#[test]
fn dynamic_range_layers_are_exact_on_inputs_that_quantise_exactly() {
    let mut random = Rng::with_seed(6);
    for (symmetry, lowest) in [(Symmetry::Symmetric, -127.0), (Symmetry::Asymmetric, -28.0)] {
        let rows = 9;
        let depth = 37;
        let channels = 70;
        let highest = if symmetry == Symmetry::Symmetric { 127.0 } else { 227.0 };
        let value = |index: usize| {
            [lowest, highest, random.i32(-28..128) as f32][(index % depth).min(2)] * (1 + index / depth) as f32
        };
        let input = tensor(&[rows, depth], &(0..rows * depth).map(value).collect::<Vec<f32>>());
        let inputs = [
            input,
            quantized(random_ints::<i8>(&mut random, &[channels, depth]), 0.5, 0),
            random_floats(&mut random, &[channels]),
        ];
        let [x, w, bias] = inputs.each_ref().map(real);
        let element = |(row, channel): (usize, usize)| {
            bias[channel] + (0..depth).map(|k| x[row * depth + k] * w[channel * depth + k]).sum::<f64>()
        };
        let expected: Vec<f64> = ndarray::indices((rows, channels)).into_iter().map(element).collect();
        let op = FullyConnected { symmetry, ..FullyConnected::new(Clamp::RELU) };
        // A layer follows the file where its weights are not constant.
        assert_matches(&op, &inputs, 2, &output(DType::F32), &expected, Clamp::RELU);
    }
}

/// Runs of `len` values, each of which quantises exactly if it has a zero point and a scale of its own, and not
/// otherwise.
fn lopsided(random: &mut Rng, shape: &[usize], len: usize) -> Tensor {
    let value = |index: usize| [-28, 227, random.i32(-28..228)][(index % len).min(2)] as f32 * (1 + index / len) as f32;
    tensor(shape, &(0..shape.iter().product()).map(value).collect::<Vec<f32>>())
}

#[test]
fn constant_weights_give_the_input_a_zero_point_whatever_the_file_asks() {
    let mut random = Rng::with_seed(10);
    let assert = |op: &dyn Operator, inputs: &[Tensor], expected: &[f64]| {
        assert_matches(op, inputs, 1, &output(DType::F32), expected, Clamp::NONE);
    };
    let weights = |random: &mut Rng, shape: &[usize]| quantized(random_ints::<i8>(random, shape), 0.5, 0);
    let conv = Conv::new([Stepping { padding: Padding::Same, ..Stepping::UNIT }; 2], Clamp::NONE);
    let inputs =
        [lopsided(&mut random, &[2, 5, 4, 3], 60), weights(&mut random, &[7, 3, 3, 3]), tensor(&[7], &[0f32; 7])];
    assert(&conv, &inputs, &plain_conv(&conv, &inputs));

    // A grouped layer has a zero point on LiteRT's own kernels too.
    let inputs =
        [lopsided(&mut random, &[2, 5, 4, 6], 120), weights(&mut random, &[8, 3, 3, 3]), tensor(&[8], &[0f32; 8])];
    assert_matches(&conv, &inputs, 2, &output(DType::F32), &plain_conv(&conv, &inputs), Clamp::NONE);

    // One row takes the compact kernels on some CPUs.
    for rows in [1, 9] {
        let mut inputs = [
            lopsided(&mut random, &[rows, 1, 1, 40], 40),
            weights(&mut random, &[7, 1, 1, 40]),
            tensor(&[7], &[0f32; 7]),
        ];
        let expected = plain_conv(&conv, &inputs);
        // The rows are the pixels of one image too.
        inputs[0].ty.shape = [1, rows, 1, 40].into();
        assert(&conv, &inputs, &expected);
        inputs[1].ty.shape = [7, 40].into();
        assert(&FullyConnected::new(Clamp::NONE), &inputs, &expected);
        assert(&MatMul::new(false, true), &inputs[..2], &expected);
    }
}

#[test]
fn layers_that_share_constants_keep_their_own_numbers() {
    let mut random = Rng::with_seed(11);
    let image = random_image(&mut random, DType::I8, &[1, 4, 4, 8]);
    let ([weights, bias], declared) = random_parameters(&mut random, &image.ty, &[9, 1, 1, 8], 0);
    let conv = |clamp| Conv::new([Stepping::UNIT; 2], clamp);
    let plain = [image.clone(), weights.clone(), bias.clone()];
    let cases = [
        (conv(Clamp::NONE), plain.clone(), declared.clone()),
        (conv(Clamp::RELU), plain.clone(), declared.clone()),
        (conv(Clamp::NONE), plain, quantized_output(DType::I8, 0.03, 1)),
        (conv(Clamp::NONE), [quantized(image.clone(), 0.01, 7), weights.clone(), bias.clone()], declared.clone()),
        (conv(Clamp::NONE), [image.clone(), quantized(weights.clone(), 0.003, 0), bias], declared.clone()),
        (conv(Clamp::NONE), [image, weights, tensor(&[9], &[7777; 9])], declared),
    ];
    let shared = Setup::standalone(Isa::best());
    for (conv, inputs, declared) in cases {
        let run = |setup| run_with(setup, &conv, &inputs, 1, std::slice::from_ref(&declared)).unwrap().remove(0);
        let own = Setup::standalone(Isa::best());
        assert_eq!(run(&shared).bytes[..], run(&own).bytes[..]);
    }
}

#[test]
fn compact_layers_are_exact_on_inputs_that_quantise_exactly() {
    let mut random = Rng::with_seed(9);
    let sizes = [(1, 64, 37, 32), (70, 48, 5, 8), (6, 520, 70, 0), (5, 1024, 16, 512), (2, 768, 19, 0)];
    for ((rows, depth, channels, block_size), dtype) in
        sizes.into_iter().flat_map(|size| [(size, DType::I4), (size, DType::I8)])
    {
        let value = |index: usize| [-28, 227, random.i32(-28..228)][(index % depth).min(2)] as f32 * 0.25;
        let input: Vec<f32> = (0..rows * depth).map(value).collect();
        let values: Vec<i8> = (0..channels * depth).map(|_| random.i8(..) >> (8 - dtype.bits())).collect();
        let block_len = if block_size == 0 { depth } else { block_size };
        let scales: Vec<f32> =
            (0..values.len() / block_len).map(|_| random.f32() * 0.16 / (1 << dtype.bits()) as f32).collect();
        let bytes: Vec<u8> = match dtype {
            DType::I4 => values.chunks(2).map(|pair| pair[0] as u8 & 15 | (pair[1] as u8) << 4).collect(),
            _ => bytemuck::cast_vec(values.clone()),
        };
        let mut weights = tensor(&[bytes.len()], &bytes);
        let bias = random_floats(&mut random, &[channels]);
        let quantization =
            Quantization { zero_points: vec![0; scales.len()], scales: scales.clone(), axis: 0, block_size };
        weights.ty = TensorType { dtype, shape: [channels, depth].into(), quantization: Some(quantization.into()) };
        let element = |(row, channel): (usize, usize)| {
            let weight = |at: usize| f64::from(values[at]) * f64::from(scales[at / block_len]);
            let products = (0..depth).map(|k| f64::from(input[row * depth + k]) * weight(channel * depth + k));
            f64::from(bias.values::<f32>()[channel]) + products.sum::<f64>()
        };
        let expected: Vec<f64> = ndarray::indices((rows, channels)).into_iter().map(element).collect();
        // XNNPACK has no such short blocks, so there the file must ask for a zero point.
        let symmetry = if block_size == 8 { Symmetry::Asymmetric } else { Symmetry::Symmetric };
        let op = FullyConnected { symmetry, ..FullyConnected::new(Clamp::RELU) };
        assert_matches(
            &op,
            &[tensor(&[rows, depth], &input), weights, bias],
            1,
            &output(DType::F32),
            &expected,
            Clamp::RELU,
        );
    }
}

#[test]
fn weights_that_do_not_fit_are_refused_by_shape() {
    let mut random = Rng::with_seed(7);
    let inputs = [random_floats(&mut random, &[1, 4, 4, 3]), random_floats(&mut random, &[8, 1, 1, 2])];
    let error = run(&Conv::new([Stepping::UNIT; 2], Clamp::NONE), &inputs, &[output(DType::F32)]).unwrap_err();
    assert_eq!(error.message(), "weights [8,1,1,2] do not fit the image [1,4,4,3]");
}
