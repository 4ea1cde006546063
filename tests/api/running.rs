//! Prepare, invoke, cancel, threads and profiles.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use serin::ErrorKind::*;
use serin::{CancelToken, DType, Interpreter, InterpreterOptions, Model, TensorView};

use crate::support::builder::Graph;
use crate::support::{DIGITS, SEVEN, fails, load, models, run, start};

#[test]
fn the_example_reads_its_digit_on_any_threads_and_instructions() {
    let model = Model::from_buffer(DIGITS).unwrap();
    let best = run(&mut Interpreter::new(&model).unwrap(), &SEVEN);
    // What LiteRT gives.
    assert!((best[7] - 0.944_683_8).abs() < 1e-5, "{best:?}");
    for threads in [0, 3] {
        assert_eq!(run(&mut InterpreterOptions::new().threads(threads).create(&model).unwrap(), &SEVEN), best);
    }
    let mut plain = InterpreterOptions::new().isa("scalar").threads(2).create(&model).unwrap();
    assert!(["scalar", "neon"].contains(&plain.isa()) && plain.threads() == 2);
    assert!((run(&mut plain, &SEVEN)[7] - best[7]).abs() < 1e-5);
    fails(InterpreterOptions::new().isa("mmx").create(&model), InvalidArgument, &["'mmx'", "scalar"]);
    fails(InterpreterOptions::new().threads(257).create(&model), LimitExceeded, &["256"]);
}

#[test]
fn a_quantised_result_whose_type_is_left_out_has_its_operands() {
    for (operator, expected) in [("ADD", [6, 9]), ("SUB", [0, 0]), ("MUL", [8, 27])] {
        let mut graph = Graph::default();
        let x = graph.input("x", DType::U8, &[2]);
        let between = graph.tensor("between", DType::F32, &[2]);
        let y = graph.output("y", DType::U8, &[2]);
        for tensor in [x, between, y] {
            graph.quantize(tensor, &[1.0], &[0], 0);
        }
        graph.op(operator, &[x, x], &[between]).op(operator, &[between, x], &[y]);
        let mut interpreter = Interpreter::new(&Model::from_buffer(graph.build()).unwrap()).unwrap();
        let outputs = interpreter.predict(&[TensorView::new(&[2], &[2u8, 3])]).unwrap();
        assert_eq!(outputs[0].values::<u8>().unwrap(), expected, "{operator}");
    }
}

#[test]
fn one_model_serves_many_threads() {
    let model = &Model::from_buffer(DIGITS).unwrap();
    let answers = thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| run(&mut Interpreter::new(model).unwrap(), &SEVEN))).map(|t| t.join().unwrap())
    });
    assert!(answers[0][7] > 0.9 && answers.iter().all(|answer| *answer == answers[0]));
}

#[test]
fn an_output_needs_an_invoke_that_succeeded() {
    let mut interpreter = start(models::strings());
    fails(interpreter.output(0), NotReady, &["'picked'"]);
    interpreter.prepare().unwrap();
    fails(interpreter.output(0), NotReady, &["'picked'"]);
    interpreter.invoke().unwrap();
    interpreter.set_input_values("indices", &[5]).unwrap();
    fails(interpreter.invoke(), InvalidValue, &["node 0 (GATHER)"]);
    fails(interpreter.output(0), NotReady, &["failed"]);
    interpreter.set_input_values("indices", &[0]).unwrap();
    interpreter.invoke().unwrap();
    assert_eq!(interpreter.output(0).unwrap().shape(), [1]);
}

#[test]
fn addresses_hold_from_prepare_on() {
    for file in [models::arithmetic(), models::fixed(), models::quantized()] {
        let mut interpreter = start(file);
        interpreter.prepare().unwrap();
        let addresses = |it: &Interpreter| [it.input(0), it.output(0)].map(|view| view.unwrap().bytes().as_ptr());
        let before = addresses(&interpreter);
        let input = interpreter.input(0).unwrap().to_buf().unwrap();
        for _ in 0..3 {
            interpreter.set_input(0, input.view()).unwrap();
            interpreter.input_mut(0).unwrap().into_bytes().fill(1);
            interpreter.invoke().unwrap();
            interpreter.reset_state();
            interpreter.prepare().unwrap();
            assert_eq!(addresses(&interpreter), before);
        }
    }
}

#[test]
fn setting_an_input_leaves_the_outputs_alone() {
    let mut interpreter = start(models::fixed());
    run(&mut interpreter, &[1.; 4]);
    interpreter.set_input_values(0, &[2f32; 4]).unwrap();
    interpreter.resize_input(0, &[100, 4]).unwrap();
    assert_eq!(interpreter.output(0).unwrap().values::<f32>().unwrap(), [1.; 4]);
}

#[test]
fn predict_wants_exactly_the_inputs() {
    let mut interpreter = start(models::strings());
    let words = serin::TensorBuf::from_strings(&[2], &["a", "b"]).unwrap();
    let words = words.view();
    let indices = TensorView::new(&[1], &[1]);
    assert!(interpreter.predict(&[words, indices]).unwrap()[0].strings().unwrap().eq([b"b"]));
    assert_eq!(interpreter.predict_named(&[("indices", indices), ("words", words)]).unwrap().len(), 1);
    let wanted = "'words', 'indices'";
    fails(interpreter.predict(&[words]), InvalidArgument, &[wanted, "got 1"]);
    fails(interpreter.predict_named(&[("words", words)]), InvalidArgument, &["'indices' is missing", wanted]);
    fails(interpreter.predict_named(&[("words", words), ("words", words)]), InvalidArgument, &["twice"]);
    fails(interpreter.predict_named(&[("other", words)]), NotFound, &["'other'", wanted]);
}

#[test]
fn cancel_stops_an_endless_loop_and_the_interpreter_works_afterwards() {
    let mut interpreter = start(models::endless());
    interpreter.set_input_scalar(0, true).unwrap();
    let token = interpreter.cancel_token();
    let (running, ended) = channel::<()>();
    // Repeated, because a cancel that comes before the invoke has no effect.
    let canceller = thread::spawn(move || {
        while ended.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout) {
            token.cancel();
        }
    });
    fails(interpreter.invoke(), Cancelled, &[]);
    drop(running);
    canceller.join().unwrap();
    interpreter.cancel_token().cancel();
    interpreter.set_input_scalar(0, false).unwrap();
    interpreter.invoke().unwrap();
}

#[test]
fn a_token_stops_an_invoke_that_has_not_begun_and_no_other() {
    let mut interpreter = start(models::arithmetic());
    let token = CancelToken::new();
    interpreter.invoke_with(&token).unwrap();
    token.cancel();
    fails(interpreter.invoke_with(&token), Cancelled, &[]);
    interpreter.invoke().unwrap();
    assert!(token.is_cancelled());
}

#[test]
fn a_profile_times_each_node_in_each_run() {
    let profile = Interpreter::new(&load(DIGITS.to_vec())).unwrap().profile(3).unwrap();
    assert!(profile.iter().all(|node| node.times.len() == 3));
    assert_eq!((&*profile[0].node, &*profile[0].operator, profile[0].macs), ("0", "CONV_2D", 8 * 8 * 9 * 16));
}
