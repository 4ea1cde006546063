//! Changes of layout and of type cancel, and the results stay those of the nodes one by one.

use half::{bf16, f16};
use serin::{Interpreter, InterpreterOptions, Model, TensorView};

use crate::support::load;
use crate::support::onnx::*;

fn fetching(model: &Model, names: &str) -> Interpreter {
    names.split(' ').fold(&mut InterpreterOptions::new(), |options, name| options.fetch(name)).create(model).unwrap()
}

fn first_output(interpreter: &mut Interpreter, shape: &[usize]) -> Vec<f32> {
    let values = noise(shape.iter().product());
    interpreter.predict(&[TensorView::new(shape, &values)]).unwrap()[0].to_floats().unwrap()
}

fn kernels(interpreter: &mut Interpreter) -> Vec<&'static str> {
    interpreter.profile(1).unwrap().iter().map(|node| node.kernel).collect()
}

#[track_caller]
fn assert_near(got: &[f32], wanted: &[f32], tolerance: f32) {
    let is_near = got.len() == wanted.len() && got.iter().zip(wanted).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_near, "got {got:?}, wanted {wanted:?}");
}

#[test]
fn a_channels_first_graph_turns_only_at_its_edges() {
    let mut interpreter = fetching(&load(convolutions()), "y");
    first_output(&mut interpreter, &[2, 2, 4, 4]);
    let kernels = kernels(&mut interpreter);
    assert_eq!(kernels.iter().filter(|&&kernel| kernel == "Transpose").count(), 2, "{kernels:?}");
}

#[test]
fn a_tensor_within_the_graph_is_fetched_and_fed_with_its_channels_first() {
    let model = load(convolutions());
    let mut whole = fetching(&model, "y e");
    let y = first_output(&mut whole, &[1, 2, 4, 4]);
    let joined = whole.output("e").unwrap();
    assert_eq!(joined.shape(), [1, 8, 4, 4]);
    let [planes, weights] = [joined.to_floats().unwrap(), noise(24)];
    let sum = |at: usize| (0..8).map(|plane| planes[plane * 16 + at % 16] * weights[at / 16 * 8 + plane]).sum();
    assert_near(&y, &Vec::from_iter((0..48).map(sum)), 1e-4);

    let mut tail = InterpreterOptions::new().feed("e").create(&model).unwrap();
    tail.set_input("e", joined).unwrap();
    tail.invoke().unwrap();
    assert_near(&tail.output("y").unwrap().to_floats().unwrap(), &y, 1e-5);
}

#[test]
fn a_layer_between_conversions_runs_on_bytes() {
    let model = load(quantized());
    let runs_on_bytes = |interpreter: &mut Interpreter| {
        let profile = interpreter.profile(1).unwrap();
        profile.iter().any(|node| node.kernel == "Conv" && !node.tensors.contains("float32"))
    };
    let [mut fused, mut in_floats] = ["y", "y c"].map(|names| fetching(&model, names));
    assert_eq!(first_output(&mut fused, &[1, 2, 3, 3]), first_output(&mut in_floats, &[1, 2, 3, 3]));
    assert!(runs_on_bytes(&mut fused) && !runs_on_bytes(&mut in_floats));
}

#[test]
fn dynamic_quantization_is_one_layer_with_one_scale_for_all_rows() {
    let model = load(dynamic_range());
    let mut fused = fetching(&model, "y");
    let got = first_output(&mut fused, &[1, 5, 4]);
    assert_eq!(kernels(&mut fused), ["FullyConnected"]);
    let sums = first_output(&mut fetching(&model, "sums"), &[1, 5, 4]);
    let factors = first_output(&mut fetching(&model, "factors"), &[1, 5, 4]);
    let wanted = sums.iter().zip(factors.iter().cycle()).map(|(sum, factor)| sum * factor);
    assert_near(&got, &Vec::from_iter(wanted), 1e-5);
}

#[test]
fn a_gelu_whose_numbers_have_16_bits_is_one_kernel() {
    let by_erf = "a = Div x root; b = Erf a; c = Add b one; d = Mul x c; y = Mul d half";
    let by_tanh = "a = Pow x three; b = Mul a cubic; c = Add x b; d = Mul c slope; e = Tanh d; f = Add e one; \
        g = Mul x half; y = Mul g f";
    let run = |formula: &str, dtype: u64, root: f32| {
        let number = |(name, value): (&str, f32)| match dtype {
            FLOAT16 => constant(name, dtype, &[], &[f16::from_f32(value)]),
            BFLOAT16 => constant(name, dtype, &[], &[bf16::from_f32(value)]),
            _ => floats(name, &[], &[value]),
        };
        let numbers =
            [("root", root), ("one", 1.0), ("half", 0.5), ("three", 3.0), ("cubic", 0.044_715), ("slope", 0.797_884_6)];
        let graph = [input("x", FLOAT, &[32]), numbers.map(number).concat(), nodes(formula), outputs("y")];
        first_output(&mut fetching(&load(model(&graph)), "y"), &[32])
    };
    // Only the same kernel gives the same bits.
    let root = std::f32::consts::SQRT_2;
    for (formula, dtype) in [(by_erf, FLOAT16), (by_erf, BFLOAT16), (by_tanh, FLOAT16), (by_tanh, BFLOAT16)] {
        assert_eq!(run(formula, dtype, root), run(formula, FLOAT, root), "{formula}");
    }
    assert_ne!(run(by_erf, FLOAT16, 1.415), run(by_erf, FLOAT, root));
}

#[test]
fn four_bit_weights_stay_narrow_with_zero_points_halves_and_a_short_last_block() {
    let packed: Vec<u8> = (0..3 * 2 * 16).map(|at| (at * at * 37 + 11) as u8).collect();
    let scales = [0.25, 0.5, 0.125, 0.75, 0.375, 0.0625];
    let zero_points = [0x3c_u8, 0x80, 0xf7];
    let nibble = |bytes: &[u8], at: usize| f32::from(bytes[at / 2] >> (at % 2 * 4) & 15);
    for (depth, level, tolerance) in [(64, 4, 0.15), (40, 4, 0.15), (40, 0, 1e-4)] {
        let sizes = [int("K", depth as i64), int("N", 3), int("block_size", 32), int("accuracy_level", level)];
        let graph = [
            input("x", FLOAT, &[1, FREE, depth as i64]),
            constant("packed", UINT8, &[3, 2, 16], &packed),
            constant("scales", FLOAT16, &[6], &scales.map(f16::from_f32)),
            constant("zero_points", UINT8, &[3], &zero_points),
            node("y = com.microsoft.MatMulNBits x packed scales zero_points", &sizes),
            outputs("y"),
        ];
        let mut interpreter = fetching(&load(model(&graph)), "y");
        let got = first_output(&mut interpreter, &[1, 2, depth]);
        let x = noise(2 * depth);
        let weight = |at: usize| (nibble(&packed, at) - nibble(&zero_points, at / 32)) * scales[at / 32];
        let sum = |at: usize| (0..depth).map(|k| x[at / 3 * depth + k] * weight(at % 3 * 64 + k)).sum();
        assert_near(&got, &Vec::from_iter((0..6).map(sum)), tolerance);
        let profile = interpreter.profile(1).unwrap();
        assert_eq!(profile.iter().any(|node| node.tensors.contains("int4")), level == 4, "{profile:?}");
    }
}
