//! Changes of layout and of type cancel, and the results stay those of the nodes one by one.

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
