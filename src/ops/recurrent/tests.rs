use super::*;
use crate::graph::Value;
use crate::kernels::Clamp;
use crate::kernels::recurrent::float::Activation;
use crate::ops::testing::{
    assert_close, output, quantized, quantized_output, random_floats, run, run_with, setups, tensor,
};
use crate::tensor::Tensor;

const STEPS: usize = 4;
const BATCH: usize = 2;
const FEATURES: usize = 5;
const UNITS: usize = 19;

/// A layer with random numbers, whose first inputs are a batch-major sequence and the two states.
struct Lstm {
    layer: Recurrent,
    inputs: Vec<Tensor>,
}

impl Lstm {
    /// The bits of `variant` are: no input gate, peepholes, normalisation, a projection, and running backwards.
    fn new(variant: usize) -> Self {
        let has = |bit: usize| variant >> bit & 1 == 1;
        let mut random = fastrand::Rng::with_seed(variant as u64);
        let mut inputs = Vec::new();
        let mut add = |shape: &[usize]| {
            inputs.push(random_floats(&mut random, shape));
            inputs.len() - 1
        };
        let width = if has(3) { 3 } else { UNITS };
        let [input, output_state, cell_state] =
            [&[BATCH, STEPS, FEATURES][..], &[BATCH, width], &[BATCH, UNITS]].map(&mut add);
        let gate = |index| GateInputs {
            weights: add(&[UNITS, FEATURES]),
            extra_weights: 0,
            recurrent_weights: add(&[UNITS, width]),
            bias: add(&[UNITS]),
            peephole: (has(1) && index > 0).then(|| add(&[UNITS])),
            norm: has(2).then(|| add(&[UNITS])),
            sum: Some(quantized_output(DType::I16, 1.0 / 2048.0, 0)),
        };
        let pass = Pass {
            backwards: has(4),
            input,
            extra_input: None,
            gates: (0..if has(0) { 3 } else { 4 }).map(gate).collect(),
            output_state,
            cell_state: Some(cell_state),
            projection: has(3).then(|| add(&[width, UNITS])),
            projection_bias: has(3).then(|| add(&[width])),
            hidden: Some(quantized_output(DType::I8, BYTE_SCALE, 0)),
        };
        Self {
            layer: Recurrent {
                activation: Activation::Tanh,
                cell_clip: 1.25,
                projection_clip: 0.75,
                ..layer(vec![pass])
            },
            inputs,
        }
    }

    /// The sequence, the output state and the cell state, by the definition.
    fn expected(&self) -> [Vec<f32>; 3] {
        let pass = &self.layer.passes[0];
        let get = |index: usize| self.inputs[index].values::<f32>();
        let times = |index: usize, vector: &[f32]| -> Vec<f32> {
            get(index).chunks(vector.len()).map(|row| row.iter().zip(vector).map(|(a, b)| a * b).sum()).collect()
        };
        let mut states = get(1).to_vec();
        let mut cells = get(2).to_vec();
        let width = states.len() / BATCH;
        let mut sequence = vec![0.0; BATCH * STEPS * width];
        for index in 0..BATCH * STEPS {
            let row = if pass.backwards { BATCH * STEPS - 1 - index } else { index };
            let state = &mut states[row / STEPS * width..][..width];
            let cell = &mut cells[row / STEPS * UNITS..][..UNITS];
            let sum = |gate: &GateInputs, cell: &[f32]| -> Vec<f32> {
                let fresh = times(gate.weights, &get(0)[row * FEATURES..][..FEATURES]);
                let old = times(gate.recurrent_weights, state);
                let peep = |unit: usize| gate.peephole.map_or(0.0, |index| get(index)[unit] * cell[unit]);
                let sums: Vec<f32> = (0..UNITS).map(|unit| fresh[unit] + old[unit] + peep(unit)).collect();
                let mean = sums.iter().sum::<f32>() / UNITS as f32;
                let deviation = (sums.iter().map(|sum| (sum - mean).powi(2)).sum::<f32>() / UNITS as f32).sqrt();
                let normal = |unit: usize| {
                    gate.norm.map_or(sums[unit], |index| (sums[unit] - mean) / deviation * get(index)[unit])
                };
                (0..UNITS).map(|unit| normal(unit) + get(gate.bias)[unit]).collect()
            };
            let sigmoid = |x: f32| 1.0 / (1.0 + (-x).exp());
            let sums: Vec<_> = pass.gates.iter().map(|gate| sum(gate, cell)).collect();
            for (unit, cell) in cell.iter_mut().enumerate() {
                let forget = sigmoid(sums[1][unit]);
                let input = sums.get(3).map_or(1.0 - forget, |input| sigmoid(input[unit]));
                *cell = (forget * *cell + input * sums[0][unit].tanh()).clamp(-1.25, 1.25);
            }
            let mut hidden: Vec<f32> =
                sum(&pass.gates[2], cell).iter().zip(cell).map(|(&sum, cell)| sigmoid(sum) * cell.tanh()).collect();
            if let Some((weights, bias)) = pass.projection.zip(pass.projection_bias) {
                hidden = times(weights, &hidden)
                    .iter()
                    .zip(get(bias))
                    .map(|(sum, bias)| (sum + bias).clamp(-0.75, 0.75))
                    .collect();
            }
            state.copy_from_slice(&hidden);
            sequence[row * width..][..width].copy_from_slice(&hidden);
        }
        [sequence, states, cells]
    }

    fn quantize<T: Element + TryFrom<i32>>(&mut self, index: usize, scale: f32) {
        let stored =
            self.inputs[index].values().iter().filter_map(|real: &f32| ((real / scale).round() as i32).try_into().ok());
        self.inputs[index] =
            quantized(tensor::<T>(&self.inputs[index].ty.shape, &stored.collect::<Vec<_>>()), scale, 0);
    }

    fn quantize_weights(&mut self) {
        let pass = &self.layer.passes[0];
        let matrices = pass.gates.iter().flat_map(|gate| [gate.weights, gate.recurrent_weights]).chain(pass.projection);
        matrices.collect::<Vec<_>>().into_iter().for_each(|index| self.quantize::<i8>(index, BYTE_SCALE));
    }
}

const BYTE_SCALE: f32 = 1.0 / 127.0;

fn layer(passes: Vec<Pass>) -> Recurrent {
    let activation = Activation::Clamp(Clamp::RELU);
    Recurrent {
        passes,
        time_major: false,
        join_outputs: true,
        repeats: false,
        activation,
        cell_clip: 0.0,
        projection_clip: 0.0,
        asymmetric: true,
    }
}

fn float_outputs(count: usize) -> Vec<Value> {
    vec![output(DType::F32); count]
}

#[test]
fn every_form_of_float_lstm_follows_the_definition() {
    for variant in 0..32 {
        let lstm = Lstm::new(variant);
        let expected = lstm.expected();
        for setup in setups() {
            let computed = if variant % 3 == 0 { lstm.inputs.len() } else { 3 };
            let results = run_with(&setup, &lstm.layer, &lstm.inputs, computed, &float_outputs(3)).unwrap();
            results.iter().zip(&expected).for_each(|(result, expected)| assert_close(result.values(), expected, 2e-5));
        }
    }
}

#[test]
fn quantised_lstms_stay_near_the_float_one() {
    for variant in [0, 1, 2, 4, 7, 8, 13] {
        let mut lstm = Lstm::new(variant);
        let [expected, ..] = lstm.expected();
        lstm.quantize_weights();
        assert_close(run(&lstm.layer, &lstm.inputs, &float_outputs(3)).unwrap()[0].values(), &expected, 0.05);

        let pass = &lstm.layer.passes[0];
        let fine = 1.0 / 32767.0;
        let product = BYTE_SCALE * BYTE_SCALE;
        let bias = |gate: &GateInputs| (gate.bias, if gate.norm.is_some() { fine / 1024.0 } else { product });
        let biases: Vec<_> = pass.gates.iter().map(bias).chain(pass.projection_bias.zip(Some(product))).collect();
        let vectors: Vec<_> = pass.gates.iter().flat_map(|gate| [gate.peephole, gate.norm]).flatten().collect();
        biases.into_iter().for_each(|(index, scale)| lstm.quantize::<i32>(index, scale));
        vectors.into_iter().for_each(|index| lstm.quantize::<i16>(index, fine));
        (0..2).for_each(|index| lstm.quantize::<i8>(index, BYTE_SCALE));
        lstm.quantize::<i16>(2, 1.0 / 2048.0);
        let outputs = [DType::I8, DType::I8, DType::I16].map(|dtype| quantized_output(dtype, BYTE_SCALE, 0));
        let run =
            |setup: &_| run_with(setup, &lstm.layer, &lstm.inputs, 3, &outputs).unwrap()[0].values::<i8>().to_vec();
        let results: Vec<_> = setups().iter().map(run).collect();
        assert!(results.iter().all(|result| *result == results[0]));
        assert_close(
            &results[0].iter().map(|&stored| f32::from(stored) * BYTE_SCALE).collect::<Vec<_>>(),
            &expected,
            0.05,
        );
    }
}

#[test]
fn one_sequence_gives_what_it_does_in_a_batch() {
    for has_byte_weights in [false, true] {
        let mut lstm = Lstm::new(0);
        if has_byte_weights {
            lstm.quantize_weights();
        }
        let batched = run(&lstm.layer, &lstm.inputs, &float_outputs(3)).unwrap();
        for input in &mut lstm.inputs[..3] {
            let shape = [&[1], &input.ty.shape[1..]].concat();
            *input = tensor(&shape, &input.values::<f32>()[..shape.iter().product()]);
        }
        let alone = run(&lstm.layer, &lstm.inputs, &float_outputs(3)).unwrap();
        assert_close(alone[0].values(), &batched[0].values()[..STEPS * UNITS], 1e-5);
    }
}

#[test]
fn a_state_of_another_batch_is_refused() {
    let mut lstm = Lstm::new(0);
    lstm.inputs[0] = tensor(&[1, 1, FEATURES], &[0f32; FEATURES]);
    let error = run(&lstm.layer, &lstm.inputs, &float_outputs(3)).unwrap_err();
    assert_eq!(error.message(), "a batch of 1 wants a state of [1,19], and the model has float32 [2,19]");
    lstm = Lstm::new(0);
    lstm.inputs.swap(3, 4);
    assert!(run(&lstm.layer, &lstm.inputs, &float_outputs(3)).unwrap_err().message().contains("input 3 wants [19,5]"));
}

#[test]
fn two_plain_passes_are_joined() {
    let pass = |backwards: bool| Pass {
        backwards,
        input: 0,
        extra_input: backwards.then_some(0),
        gates: vec![GateInputs {
            weights: 1,
            extra_weights: 1,
            recurrent_weights: 2,
            bias: 3,
            peephole: None,
            norm: None,
            sum: None,
        }],
        output_state: 4,
        cell_state: None,
        projection: None,
        projection_bias: None,
        hidden: None,
    };
    // The recurrent weight is given as a diagonal.
    let numbers =
        [(&[1, 1][..], 2f32), (&[1], 0.5), (&[1], -1.0), (&[1, 1], 4.0)].map(|(shape, value)| tensor(shape, &[value]));
    let inputs = [&[tensor(&[1, 3, 1], &[1f32, -3.0, 2.0])][..], &numbers].concat();
    let results = run(&layer(vec![pass(false), pass(true)]), &inputs, &float_outputs(3)).unwrap();
    assert_eq!(results[0].values::<f32>(), [3.0, 3.0, 0.0, 0.0, 3.0, 9.0]);
    let repeating = Recurrent { repeats: true, ..layer(vec![pass(false)]) };
    assert_eq!(run(&repeating, &inputs, &float_outputs(2)).unwrap()[0].values::<f32>(), [2.5, 0.0, 3.0]);
}

#[test]
fn the_basic_lstm_has_its_own_order_of_gates() {
    let weights = tensor(&[4, 2], &[1f32, 0.0, 0.0, 1.0, -1.0, 0.0, 0.0, 0.0]);
    let one = |value: f32| tensor(&[1, 1], &[value]);
    let inputs = [one(3f32.ln()), one(2f32.ln()), weights, tensor(&[4], &[0f32; 4]), one(2.0)];
    let results = run(&BasicLstm, &inputs, &float_outputs(4)).unwrap();
    let cell = 0.75 * 0.6 + 0.25 * 2.0;
    assert_close(&[results[0].values()[0], results[1].values()[0]], &[0.5 * f32::tanh(cell), cell], 1e-6);
}

#[test]
fn svdf_filters_its_memory() {
    let op = Svdf { rank: 2, activation: Activation::Clamp(Clamp::NONE), asymmetric: false };
    let features = [1i8, 0, 1, -1];
    let times = [1i16, 2, 3, 4];
    let state = [9i16, 5, 9, 6];
    let floats = [
        tensor(&[1, 2], &[3f32, 1.0]),
        tensor(&[2, 2], &features.map(f32::from)),
        tensor(&[2, 2], &times.map(f32::from)),
        tensor(&[1], &[-1f32]),
        tensor(&[1, 4], &state.map(f32::from)),
    ];
    let results = run(&op, &floats, &float_outputs(2)).unwrap();
    assert_eq!((results[0].values(), results[1].values()), (&[36f32][..], &[5f32, 3.0, 6.0, 2.0][..]));

    let integers = [
        quantized(tensor(&[1, 2], &[13i8, 11]), 1.0, 10),
        quantized(tensor(&[2, 2], &features), 1.0, 0),
        quantized(tensor(&[2, 2], &times), 1.0, 0),
        tensor(&[1], &[-1]),
        quantized(tensor(&[1, 4], &state), 1.0, 0),
    ];
    let results = run(&op, &integers, &[quantized_output(DType::I8, 2.0, -5), output(DType::I16)]).unwrap();
    assert_eq!((results[0].values(), results[1].values()), (&[13i8][..], &[5i16, 3, 6, 2][..]));
    assert!(run(&Svdf { rank: 0, ..op }, &floats, &float_outputs(2)).unwrap_err().message().contains("rank 0"));
}
