//! Names, free sizes, control flow and functions.

use serin::{DType, InterpreterOptions, TensorView};

use crate::support::onnx::*;
use crate::support::{load, run, start};

#[test]
fn a_named_dimension_takes_any_size() {
    let file = model(&[input("x", FLOAT, &[2, FREE]), nodes("y = Flatten x; z = Transpose y"), outputs("z")]);
    let mut interpreter = start(file);
    assert_eq!(interpreter.inputs()[0].to_string(), "float32 [2,?]");
    for columns in [3, 1, 0] {
        let values = noise(2 * columns);
        let results = interpreter.predict(&[TensorView::new(&[2, columns], &values)]).unwrap();
        assert_eq!(results[0].shape(), [columns, 2]);
    }
}

#[test]
fn nodes_may_come_in_any_order() {
    let file = model(&[input("x", FLOAT, &[1]), nodes("z = Add y x; y = Mul x x"), outputs("z")]);
    assert_eq!(run(&mut start(file), &[3.0]), [12.0]);
}

#[test]
fn weights_that_are_listed_as_inputs_stay_weights() {
    let inputs = [input("x", FLOAT, &[1]), input("w", FLOAT, &[1])].concat();
    let mut interpreter = start(model(&[inputs, floats("w", &[1], &[5.0]), nodes("y = Mul x w"), outputs("y")]));
    assert_eq!((interpreter.inputs().len(), run(&mut interpreter, &[2.0])), (1, vec![10.0]));
}

#[test]
fn a_loop_reads_from_around_it_and_stacks_its_rounds() {
    let mut interpreter = start(running_sums());
    for (rounds, last, all) in [(3i64, 8.0, &[4.0, 6.0, 8.0][..]), (0, 2.0, &[])] {
        interpreter.set_input_values("rounds", &[rounds]).unwrap();
        assert_eq!(run(&mut interpreter, &[2.0]), [last]);
        assert_eq!(interpreter.output("all").unwrap().to_floats().unwrap(), all);
    }
}

#[test]
fn a_branch_may_hold_sequences() {
    let mut interpreter = start(branches());
    for (flag, wanted) in [(1, [2.0, 1.0]), (0, [-1.0, -2.0])] {
        interpreter.set_input("flag", TensorView::from_bytes(DType::Bool, &[], &[flag])).unwrap();
        assert_eq!(run(&mut interpreter, &[1.0, 2.0]), wanted);
    }
}

#[test]
fn functions_pass_their_attributes_on() {
    let mut interpreter = start(functions());
    assert_eq!(run(&mut interpreter, &[1.0, 2.0]), [-1.0, -2.0, -1.0, -2.0]);
    assert_eq!(interpreter.output(0).unwrap().shape(), [1, 4]);
}

#[test]
fn feeding_a_result_gets_past_a_missing_operator() {
    let file = model(&[input("x", FLOAT, &[1]), nodes("a = Unheard x; y = Neg a"), outputs("y")]);
    let mut interpreter = InterpreterOptions::new().feed("a").create(&load(file)).unwrap();
    interpreter.set_input("a", TensorView::new(&[1], &[4f32])).unwrap();
    interpreter.invoke().unwrap();
    assert_eq!(interpreter.output("y").unwrap().to_floats().unwrap(), [-4.0]);
}

#[test]
fn the_model_lists_the_nodes_and_the_properties_of_its_file() {
    let model = load([convolutions(), property("author", "nobody")].concat());
    let operators: Vec<&str> = model.nodes().map(|node| node.operator()).collect();
    assert_eq!(operators, ["Conv", "PRelu", "MaxPool", "Resize", "Concat", "Conv"]);
    assert_eq!(model.metadata("author"), Some(&b"nobody"[..]));
    assert_eq!(model.constant("first").unwrap().view().shape(), [4, 2, 3, 3]);
}
