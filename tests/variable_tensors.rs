//! Variable tensors, which recurrent layers keep their state in.

use serin::{DType, ErrorKind, Interpreter, InterpreterOptions, TensorView};

use crate::support::builder::Graph;
use crate::support::{fails, load, models, run, start};

#[test]
fn state_carries_between_nodes_and_invokes_until_a_reset() {
    let model = load(models::leaky_sum());
    let mut interpreter = Interpreter::new(&model).unwrap();
    assert_eq!(run(&mut interpreter, &[8.0]), [8.0]);
    assert_eq!(interpreter.output("second").unwrap().to_floats().unwrap(), [12.0]);
    assert_eq!(run(&mut Interpreter::new(&model).unwrap(), &[1.0]), [1.0]);
    assert_eq!(run(&mut interpreter, &[1.0]), [7.0]);
    interpreter.reset_state();
    assert_eq!(run(&mut interpreter, &[1.0]), [1.0]);
}

#[test]
fn state_can_be_fed_and_fetched() {
    let mut options = InterpreterOptions::new();
    let mut interpreter =
        options.feed("x").feed("state").fetch("state/next").create(&load(models::leaky_sum())).unwrap();
    interpreter.set_input_floats("state", &[40.0]).unwrap();
    assert_eq!(run(&mut interpreter, &[2.0]), [13.0]);
}

#[test]
fn a_batch_that_the_state_cannot_hold_is_refused_and_the_state_survives() {
    let mut interpreter = start(models::leaky_sum());
    run(&mut interpreter, &[8.0]);
    let pair = interpreter.predict(&[TensorView::new(&[2, 1], &[1f32; 2])]).map(drop);
    fails(pair, ErrorKind::ShapeMismatch, &["RNN", "a batch of 2", "[1,1]"]);
    interpreter.resize_input(0, &[1, 1]).unwrap();
    assert_eq!(run(&mut interpreter, &[1.0]), [7.0]);
}

#[test]
fn any_operator_may_write_a_variable_that_is_an_output() {
    let mut graph = Graph::default();
    let x = graph.input("x", DType::F32, &[1]);
    let total = graph.variable("total", &[1]);
    graph.op("ADD", &[total, x], &[total]).add_output(total);
    let mut interpreter = start(graph.build());
    assert_eq!([run(&mut interpreter, &[2.0]), run(&mut interpreter, &[3.0])], [[2.0], [5.0]]);
    assert_eq!(interpreter.outputs()[0].name(), "total");
}

#[test]
fn a_variable_that_is_an_input_carries_on_until_the_app_sets_it() {
    let mut graph = Graph::default();
    let x = graph.input("x", DType::F32, &[1]);
    let total = graph.variable("total", &[1]);
    let doubled = graph.output("doubled", DType::F32, &[1]);
    graph.op("ADD", &[total, x], &[total]).op("ADD", &[total, total], &[doubled]).add_input(total);
    let mut interpreter = start(graph.build());
    assert_eq!(interpreter.outputs().len(), 1);
    assert_eq!([run(&mut interpreter, &[2.0]), run(&mut interpreter, &[3.0])], [[4.0], [10.0]]);
    interpreter.set_input_floats("total", &[100.0]).unwrap();
    assert_eq!(run(&mut interpreter, &[1.0]), [202.0]);
    interpreter.reset_state();
    assert_eq!(run(&mut interpreter, &[1.0]), [2.0]);
}
