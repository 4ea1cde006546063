use ndarray::{Array1, ArrayView, Axis, s};

use super::{Experts, GatedDelta};
use crate::error::ErrorKind;
use crate::ops::testing::{assert_close, output, random_floats, random_ints, run, run_with, setups, tensor};
use crate::tensor::DType::F32;
use crate::tensor::Tensor;

fn view<const RANK: usize>(tensor: &Tensor, shape: [usize; RANK]) -> ArrayView<'_, f32, ndarray::IxDyn> {
    ArrayView::from_shape(&shape[..], tensor.values::<f32>()).unwrap()
}

#[test]
fn the_gated_delta_rule_is_as_its_definition_says() {
    let mut random = fastrand::Rng::with_seed(1);
    let keys = [2, 2, 3, 5];
    let values = [2, 4, 3, 19];
    let gates = [2, 4, 3];
    let matrices = [2, 4, 5, 19];
    let shapes: [&[usize]; 6] = [&keys, &keys, &values, &gates, &gates, &matrices];
    let mut inputs = shapes.map(|shape| random_floats(&mut random, shape));

    let mut readings = Vec::new();
    let mut last_matrices = Vec::new();
    for (batch, head) in ndarray::indices((2, 4)) {
        let mut matrix = view(&inputs[5], matrices).slice(s![batch, head, .., ..]).to_owned();
        for token in 0..3 {
            let [query, key] = [0, 1].map(|at| view(&inputs[at], keys).slice_move(s![batch, head / 2, token, ..]));
            let [rate, log_decay] = [3, 4].map(|at| view(&inputs[at], gates)[[batch, head, token]]);
            matrix *= log_decay.exp();
            let recalled = (&matrix * &key.insert_axis(Axis(1))).sum_axis(Axis(0));
            let error = &view(&inputs[2], values).slice(s![batch, head, token, ..]) - &recalled;
            matrix += &(&key.insert_axis(Axis(1)) * &(error * rate));
            readings.extend((&matrix * &query.insert_axis(Axis(1))).sum_axis(Axis(0)));
        }
        last_matrices.extend(matrix);
    }
    let outputs = [output(F32), output(F32)];
    for setup in setups() {
        let got = run_with(&setup, &GatedDelta, &inputs, inputs.len(), &outputs).unwrap();
        assert_close(got[0].values(), &readings, 1e-4);
        assert_close(got[1].values(), &last_matrices, 1e-4);
    }
    inputs[3] = random_floats(&mut random, &[2, 4, 2]);
    assert_eq!(run(&GatedDelta, &inputs, &outputs).err().unwrap().kind(), ErrorKind::ShapeMismatch);
}

#[test]
fn experts_are_as_their_definition_says() {
    const EXPERTS: usize = 3;
    const WIDTH: usize = 37;
    const HIDDEN: usize = 70;
    let mut random = fastrand::Rng::with_seed(2);
    let tokens = random_floats(&mut random, &[1, 2, WIDTH]);
    let shares = random_floats(&mut random, &[1, 2, 2]);
    let choices = [2, 0, 1, 2];
    let expert_scales = random_floats(&mut random, &[1, 1, 1, EXPERTS]);
    let shapes = [[HIDDEN, EXPERTS, 1, WIDTH], [HIDDEN, EXPERTS, 1, WIDTH], [WIDTH, EXPERTS, 1, HIDDEN]];
    let bytes = shapes.map(|shape| random_ints::<i8>(&mut random, &shape));
    let scales = shapes.map(|[rows, ..]| {
        tensor(&[rows, EXPERTS, 1, 1], &Vec::from_iter((0..rows * EXPERTS).map(|_| random.f32() / 500.0)))
    });
    let floats = [0, 1, 2].map(|layer| {
        let widened =
            |(at, &byte): (usize, &i8)| f32::from(byte) * scales[layer].values::<f32>()[at / shapes[layer][3]];
        tensor(&shapes[layer], &Vec::from_iter(bytes[layer].values::<i8>().iter().enumerate().map(widened)))
    });

    let mut expected = Vec::new();
    for (token, row) in tokens.values::<f32>().chunks(WIDTH).enumerate() {
        let mut sum = Array1::<f32>::zeros(WIDTH);
        for route in [2 * token, 2 * token + 1] {
            let expert = choices[route] as usize;
            let apply = |layer: usize, input: &Array1<f32>| {
                (&view(&floats[layer], shapes[layer]).slice(s![.., expert, 0, ..]) * input).sum_axis(Axis(1))
            };
            let row = Array1::from(row.to_vec());
            let gate = apply(0, &row).mapv(|x| 0.5 * x * libm::erfcf(-x / 2f32.sqrt()));
            let factor = shares.values::<f32>()[route] * expert_scales.values::<f32>()[expert];
            sum += &(apply(2, &(gate * apply(1, &row))) * factor);
        }
        expected.extend(sum);
    }

    let quantized = bytes.into_iter().zip(scales).flat_map(<[Tensor; 2]>::from).collect();
    for (is_quantized, layers) in [(false, floats.to_vec()), (true, quantized)] {
        let routing = vec![tokens.clone(), shares.clone(), tensor(&[1, 2, 2], &choices)];
        let mut inputs = [routing, layers, vec![expert_scales.clone()]].concat();
        for setup in setups() {
            for (approximates, tolerance) in [(false, 1e-5), (true, 2e-3)] {
                let got = run_with(&setup, &Experts { is_quantized, approximates }, &inputs, 3, &[output(F32)]);
                assert_close(got.unwrap()[0].values(), &expected, tolerance);
            }
        }
        inputs[2] = tensor(&[1, 2, 2], &[0, 1, 2, 3]);
        let error = run(&Experts { is_quantized, approximates: true }, &inputs, &[output(F32)]).err().unwrap();
        assert!(error.message().contains("no expert 3"), "{error}");
    }
}
