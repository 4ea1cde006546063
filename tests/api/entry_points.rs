//! Signatures, state, feeds and fetches.

use serin::ErrorKind::*;
use serin::{DType, Interpreter, InterpreterOptions, TensorInfo};

use crate::support::builder::{File, Graph};
use crate::support::{fails, load, models, run, start};

fn names(tensors: &[TensorInfo]) -> Vec<&str> {
    tensors.iter().map(TensorInfo::name).collect()
}

fn total(interpreter: &mut Interpreter) -> f32 {
    interpreter.select_signature(Some("read")).unwrap();
    interpreter.invoke().unwrap();
    interpreter.output("total").unwrap().values().unwrap()[0]
}

#[test]
fn signatures_share_state_and_keep_their_own_tensors() {
    let model = load(models::counter());
    let mut interpreter = InterpreterOptions::new().signature("add").create(&model).unwrap();
    assert_eq!((run(&mut interpreter, &[2.]), run(&mut interpreter, &[3.])), (vec![2.], vec![5.]));
    assert_eq!(total(&mut interpreter), 5.);
    fails(interpreter.select_signature(Some("other")), NotFound, &["'add', 'read'"]);
    assert_eq!((interpreter.signature(), interpreter.inputs().len()), (Some("read"), 0));

    interpreter.select_signature(Some("add")).unwrap();
    assert_eq!(interpreter.output(0).unwrap().values::<f32>().unwrap(), [5.]);
    interpreter.invoke().unwrap();
    interpreter.select_signature(None).unwrap();
    assert_eq!((run(&mut interpreter, &[1.]), names(interpreter.outputs())), (vec![9.], vec!["after"]));

    assert_eq!(total(&mut Interpreter::new(interpreter.model()).unwrap()), 0.);
    interpreter.reset_state();
    assert_eq!(total(&mut interpreter), 0.);
}

#[test]
fn a_signature_has_its_own_order_and_may_name_any_tensor() {
    let mut graph = Graph::default();
    let [a, b] = ["a", "b"].map(|name| graph.input(name, DType::F32, &[1]));
    let difference = graph.tensor("difference", DType::F32, &[1]);
    let y = graph.output("y", DType::F32, &[1]);
    graph.op("SUB", &[a, b], &[difference]).op("MUL", &[difference, a], &[y]);
    let file = File::new([graph]).signature("s", 0, &[("second", b), ("first", a)], &[("d", difference), ("p", y)]);
    let mut interpreter = start(file.build());
    interpreter.select_signature(Some("s")).unwrap();
    interpreter.set_input_scalar("first", 5).unwrap();
    assert_eq!(run(&mut interpreter, &[1.]), [4.]);
    assert_eq!(interpreter.output("p").unwrap().values::<f32>().unwrap(), [20.]);
}

#[test]
fn any_tensor_can_be_fetched_in_any_order() {
    let model = load(models::arithmetic());
    let mut options = InterpreterOptions::new();
    let mut interpreter =
        options.fetch("sum").fetch("result").fetch("bias").fetch("x").fetch("sum").create(&model).unwrap();
    run(&mut interpreter, &[5., 6.]);
    assert_eq!(names(interpreter.outputs()), ["sum", "result", "bias", "x", "sum"]);
    let outputs = [0, 1, 2, 3, 4].map(|index| interpreter.output(index).unwrap().to_floats().unwrap());
    assert_eq!(outputs, [[6., 8.], [60., 80.], [1., 2.], [5., 6.], [6., 8.]]);
    fails(options.fetch("other").create(&model), NotFound, &["'other'"]);
    assert_eq!(run(&mut Interpreter::new(&model).unwrap(), &[5., 6.]), [60., 80.]);
}

#[test]
fn a_feed_replaces_what_computes_it() {
    let model = load(models::arithmetic());
    let mut interpreter = InterpreterOptions::new().feed("sum").create(&model).unwrap();
    assert_eq!((run(&mut interpreter, &[1., 2.]), names(interpreter.inputs())), (vec![10., 20.], vec!["sum"]));
    fails(InterpreterOptions::new().feed("sum").feed("sum:0").create(&model), InvalidArgument, &["twice"]);
}

#[test]
fn a_fed_constant_starts_with_its_value() {
    let mut interpreter = InterpreterOptions::new().feed("bias").create(&load(models::arithmetic())).unwrap();
    assert_eq!(names(interpreter.inputs()), ["bias", "x"]);
    assert_eq!(interpreter.input(0).unwrap().values::<f32>().unwrap(), [1., 2.]);
    assert_eq!(run(&mut interpreter, &[3., 4.]), [30., 40.]);
}

#[test]
fn only_the_operators_that_a_request_needs_must_exist() {
    let model = load(models::missing());
    assert_eq!(run(&mut InterpreterOptions::new().fetch("doubled").create(&model).unwrap(), &[4.]), [8.]);
    let error = InterpreterOptions::new().feed("b").create(&model).unwrap_err();
    assert!(error.message().contains("FlexUnheard") && !error.message().contains(" Unheard"), "{error}");
}

#[test]
fn a_missing_operator_is_found_in_a_loop_and_where_it_has_no_output() {
    use crate::support::builder::Field::I32;
    let mut main = Graph::default();
    let mut body = Graph::default();
    let x = main.input("x", DType::Bool, &[]);
    let y = main.output("y", DType::Bool, &[]);
    main.op("Print", &[x], &[]).op("WHILE", &[x], &[y]).options(vec![(0, I32(1)), (1, I32(1))]);
    let x = body.input("x", DType::Bool, &[]);
    let y = body.output("y", DType::Bool, &[]);
    body.op("Inner", &[x], &[y]);
    fails(Interpreter::new(&load(File::new([main, body]).build())), Unsupported, &["Print", "Inner"]);
}
