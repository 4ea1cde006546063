//! Subgraphs, and the state that they share.

use serin::DType::*;
use serin::{ErrorKind, Interpreter};

use crate::support::builder::{Field, File, Graph, text};
use crate::support::{fails, run, start};

/// A subgraph that applies `op` to its input and a constant vector.
fn with_constant(op: &str, constant: &[i32]) -> Graph {
    let mut graph = Graph::default();
    let x = graph.input("x", F32, &[-1]);
    let y = graph.output("y", F32, &[-1]);
    let constant = graph.constant("constant", &[constant.len() as i32], constant);
    graph.op(op, &[x, constant], &[y]);
    graph
}

fn composite(body: i32) -> Graph {
    let mut graph = Graph::default();
    let x = graph.input("x", F32, &[3]);
    let y = graph.output("y", F32, &[3]);
    graph.op("STABLEHLO_COMPOSITE", &[x], &[y]).options(vec![(1, Field::I32(body))]);
    graph
}

#[test]
fn branches_may_differ_in_shape() {
    let mut main = Graph::default();
    let x = main.input("x", F32, &[2]);
    let choice = main.input("choice", Bool, &[]);
    let y = main.output("y", F32, &[-1]);
    main.op("IF", &[choice, x], &[y]).options(vec![(0, Field::I32(1)), (1, Field::I32(2))]);
    let mut interpreter = start(File::new([main, with_constant("TILE", &[2]), with_constant("GATHER", &[1])]).build());
    for (choice, expected) in [(1, &[1.0, 2.0, 1.0, 2.0][..]), (0, &[2.0]), (1, &[1.0, 2.0, 1.0, 2.0])] {
        interpreter.set_input_bytes(1, &[choice]).unwrap();
        assert_eq!(run(&mut interpreter, &[1.0, 2.0]), expected);
    }
}

#[test]
fn a_loop_may_grow_its_values() {
    let mut main = Graph::default();
    let x = main.input("x", F32, &[1]);
    let y = main.output("y", F32, &[-1]);
    main.op("WHILE", &[x], &[y]).options(vec![(0, Field::I32(1)), (1, Field::I32(2))]);
    let mut condition = Graph::default();
    let x = condition.input("x", F32, &[-1]);
    let goes_on = condition.output("goes on", Bool, &[1]);
    let len = condition.tensor("len", I32, &[1]);
    let limit = condition.constant("limit", &[], &[1000]);
    condition.op("SHAPE", &[x], &[len]).op("LESS", &[len, limit], &[goes_on]);
    let mut interpreter = start(File::new([main, condition, with_constant("TILE", &[2])]).build());
    assert_eq!(run(&mut interpreter, &[3.0]), [3.0; 1024]);
    assert_eq!(run(&mut interpreter, &[4.0]), [4.0; 1024]);
}

/// How a loop's body makes one of its outputs from its inputs and the outputs before it.
#[derive(Clone, Copy, Debug)]
enum Next {
    Same(usize),
    Sum(usize, usize),
    /// The first, with its front half replaced by the back half of the second. This can be done in place.
    Update(usize, usize),
}

/// A counter that goes to `turns`, and a value of `len` integers for each of `steps`.
fn counted_loop(steps: &[Next], len: i32, turns: i32) -> Vec<u8> {
    let parameters = |graph: &mut Graph| {
        let counter = graph.input("counter", I32, &[]);
        (counter, (0..steps.len()).map(|index| graph.input(&format!("x{index}"), I32, &[len])).collect::<Vec<_>>())
    };
    let mut main = Graph::default();
    let (counter, values) = parameters(&mut main);
    let results: Vec<i32> = (0..=steps.len()).map(|index| main.output(&format!("y{index}"), I32, &[-1])).collect();
    main.op("WHILE", &[&[counter], &values[..]].concat(), &results)
        .options(vec![(0, Field::I32(1)), (1, Field::I32(2))]);

    let mut condition = Graph::default();
    let (counter, _) = parameters(&mut condition);
    let limit = condition.constant("limit", &[], &[turns]);
    let goes_on = condition.output("goes on", Bool, &[]);
    condition.op("LESS", &[counter, limit], &[goes_on]);

    let mut body = Graph::default();
    let (counter, mut values) = parameters(&mut body);
    let one = body.constant("one", &[], &[1]);
    let zero = body.constant("zero", &[1], &[0]);
    let half = body.constant("half", &[1], &[len / 2]);
    let counted = body.output("counted", I32, &[]);
    body.op("ADD", &[counter, one], &[counted]);
    for &step in steps {
        let mut next = body.tensor("next", I32, &[len]);
        match step {
            Next::Same(a) => next = values[a],
            Next::Sum(a, b) => _ = body.op("ADD", &[values[a], values[b]], &[next]),
            Next::Update(a, b) => {
                let back = body.tensor("back", I32, &[len / 2]);
                body.op("SLICE", &[values[b], half, half], &[back]);
                body.op("DYNAMIC_UPDATE_SLICE", &[values[a], back, zero], &[next]);
            }
        }
        body.add_output(next);
        values.push(next);
    }
    File::new([main, condition, body]).build()
}

#[test]
fn a_loop_gives_its_values_however_they_trade_places() {
    const COUNT: usize = 4;
    let mut rng = fastrand::Rng::with_seed(1);
    for case in 0..150 {
        // Small values are copied, larger ones shared, and the largest made in buffers of their own.
        let len = [4, 4, 4, 1200, 4200][case % 5];
        let turns = rng.i32(0..5);
        let step = |index: usize| {
            let [a, b] = [(); 2].map(|()| if rng.bool() { index } else { rng.usize(..COUNT + index) });
            [Next::Same(a), Next::Sum(a, b), Next::Update(a, b)][rng.usize(..3)]
        };
        let steps: Vec<Next> = (0..COUNT).map(step).collect();
        let mut interpreter = start(counted_loop(&steps, len as i32, turns));
        for _ in 0..2 {
            let inputs: Vec<Vec<i32>> = (0..COUNT).map(|_| (0..len).map(|_| rng.i32(-99..99)).collect()).collect();
            let mut expected = inputs.clone();
            for _ in 0..turns {
                for &step in &steps {
                    expected.push(match step {
                        Next::Same(a) => expected[a].clone(),
                        Next::Sum(a, b) => expected[a].iter().zip(&expected[b]).map(|(a, b)| a + b).collect(),
                        Next::Update(a, b) => [&expected[b][len / 2..], &expected[a][len / 2..]].concat(),
                    });
                }
                expected.drain(..COUNT);
            }
            (0..COUNT).for_each(|index| interpreter.set_input_values(index + 1, &inputs[index]).unwrap());
            interpreter.invoke().unwrap();
            for index in 0..COUNT {
                let input = interpreter.input(index + 1).unwrap().values::<i32>().unwrap();
                assert!(input == inputs[index], "{steps:?} changed input {index}");
                let output = interpreter.output(index + 1).unwrap().values::<i32>().unwrap();
                assert!(output == expected[index], "output {index} of {turns} turns of {steps:?} on {len}");
                assert!(inputs_are_apart_from(&interpreter, output), "output {index} of {steps:?} lies on an input");
            }
        }
    }
}

/// An app writes to its inputs in place, which must leave the outputs as they are.
fn inputs_are_apart_from(interpreter: &Interpreter, output: &[i32]) -> bool {
    let start_of = |index| interpreter.input(index).unwrap().values::<i32>().unwrap().as_ptr();
    (0..interpreter.inputs().len()).all(|index| start_of(index) != output.as_ptr())
}

#[test]
fn loops_that_share_a_body_keep_their_own_constants() {
    let parameters = |graph: &mut Graph| ["x", "step", "growing"].map(|name| graph.input(name, F32, &[1]));
    let mut main = Graph::default();
    let mut x = main.input("x", F32, &[1]);
    let outputs = ["first", "second"].map(|name| main.output(name, F32, &[1]));
    for (y, step) in outputs.into_iter().zip([30f32, 1000.0]) {
        let constants = [step, 1.0].map(|value| main.constant("", &[1], &[value]));
        let others = [(); 2].map(|()| main.tensor("", F32, &[1]));
        let start = main.tensor("start", F32, &[1]);
        main.op("NEG", &[x], &[start]);
        main.op("WHILE", &[start, constants[0], constants[1]], &[y, others[0], others[1]]);
        main.options(vec![(0, Field::I32(1)), (1, Field::I32(2))]);
        x = y;
    }
    let mut condition = Graph::default();
    let [x, ..] = parameters(&mut condition);
    let limit = condition.constant("limit", &[1], &[100f32]);
    let goes_on = condition.output("goes on", Bool, &[1]);
    condition.op("LESS", &[x, limit], &[goes_on]);
    // x += step + growing, and growing doubles.
    let mut body = Graph::default();
    let [x, step, growing] = parameters(&mut body);
    let [sum, next, doubled] = [(); 3].map(|()| body.tensor("", F32, &[1]));
    body.op("ADD", &[step, growing], &[sum]).op("ADD", &[x, sum], &[next]).op("ADD", &[growing, growing], &[doubled]);
    [next, step, doubled].into_iter().for_each(|output| body.add_output(output));

    let mut interpreter = start(File::new([main, condition, body]).build());
    for _ in 0..2 {
        assert_eq!(run(&mut interpreter, &[0.0]), [135.0]);
        assert_eq!(interpreter.output(1).unwrap().to_floats().unwrap(), [866.0]);
    }
}

#[test]
fn composites_are_inlined_and_keep_static_shapes() {
    let mut interpreter = start(File::new([composite(1), composite(2), with_constant("GATHER", &[2, 0])]).build());
    interpreter.prepare().unwrap();
    assert_eq!(interpreter.output(0).unwrap().shape(), [2]);
    assert_eq!(run(&mut interpreter, &[1.0, 2.0, 3.0]), [3.0, 1.0]);
}

#[test]
fn a_tensor_that_a_body_takes_twice_gets_the_last_argument() {
    let mut main = Graph::default();
    let mut body = Graph::default();
    let first = main.input("first", F32, &[3]);
    let last = main.input("last", F32, &[2]);
    let y = main.output("y", F32, &[2]);
    main.op("STABLEHLO_COMPOSITE", &[first, last], &[y]).options(vec![(1, Field::I32(1))]);
    let x = body.input("x", F32, &[2]);
    body.quantize(x, &[0.5], &[0], 0);
    body.add_input(x);
    body.add_output(x);
    let mut interpreter = start(File::new([main, body]).build());
    interpreter.set_input(1, serin::TensorView::new(&[2], &[4f32, 5.0])).unwrap();
    assert_eq!(run(&mut interpreter, &[1.0, 2.0, 3.0]), [4.0, 5.0]);
}

#[test]
fn a_subgraph_that_calls_itself_is_stopped() {
    fails(start(composite(0).build()).invoke(), ErrorKind::LimitExceeded, &["Nesting limit"]);
}

/// Gives the input of the invoke before, and at first what subgraph 1 has assigned.
fn delay(setup: Graph) -> Interpreter {
    let mut main = Graph::default();
    let x = main.input("x", F32, &[2]);
    let y = main.output("y", F32, &[2]);
    let handle = main.tensor("v", Resource, &[]);
    main.op("CALL_ONCE", &[], &[]).options(vec![(0, Field::I32(1))]);
    main.op("VAR_HANDLE", &[], &[handle]).options(vec![(1, text("v"))]);
    main.op("READ_VARIABLE", &[handle], &[y]).op("ASSIGN_VARIABLE", &[handle, x], &[]);
    start(File::new([main, setup]).build())
}

fn assigning(name: &str, values: &[f32]) -> Graph {
    let mut setup = Graph::default();
    let handle = setup.tensor("v", Resource, &[]);
    let value = setup.constant("first", &[values.len() as i32], values);
    setup.op("VAR_HANDLE", &[], &[handle]).options(vec![(1, text(name))]);
    setup.op("ASSIGN_VARIABLE", &[handle, value], &[]);
    setup
}

#[test]
fn variables_last_until_a_reset() {
    let mut interpreter = delay(assigning("v", &[8.0, 9.0]));
    for _ in 0..2 {
        assert_eq!(run(&mut interpreter, &[1.0, 2.0]), [8.0, 9.0]);
        assert_eq!(run(&mut interpreter, &[3.0, 4.0]), [1.0, 2.0]);
        interpreter.reset_state();
    }
}

#[test]
fn a_variable_must_hold_what_is_read() {
    fails(delay(assigning("other", &[8.0, 9.0])).invoke(), ErrorKind::NotReady, &["READ_VARIABLE", "assigned"]);
    fails(delay(assigning("v", &[8.0])).invoke(), ErrorKind::ShapeMismatch, &["float32 [2]", "float32 [1]"]);
}

#[test]
fn a_table_finds_its_keys() {
    let mut graph = Graph::default();
    let wanted = graph.input("keys", I64, &[3]);
    let found = graph.output("values", I64, &[3]);
    let keys = graph.constant("", &[2], &[5i64, 9]);
    let values = graph.constant("", &[2], &[50i64, 90]);
    let table = graph.tensor("table", Resource, &[1]);
    let default = graph.constant("", &[1], &[-1i64]);
    graph.op("HASHTABLE", &[], &[table]).op("HASHTABLE_IMPORT", &[table, keys, values], &[]);
    graph.op("HASHTABLE_FIND", &[table, wanted, default], &[found]);
    let mut interpreter = start(graph.build());
    interpreter.set_input_values(0, &[9i64, 7, 5]).unwrap();
    interpreter.invoke().unwrap();
    assert_eq!(interpreter.output(0).unwrap().values::<i64>().unwrap(), [90, -1, 50]);
}

#[test]
fn a_seeded_stream_goes_on_and_starts_again_after_a_reset() {
    let mut graph = Graph::default();
    let shape = graph.constant("shape", &[1], &[3]);
    let y = graph.output("y", F32, &[3]);
    graph.op("RANDOM_UNIFORM", &[shape], &[y]).options(vec![(0, Field::I64(7))]);
    let mut interpreter = start(graph.build());
    let draw = |interpreter: &mut Interpreter| {
        interpreter.invoke().unwrap();
        interpreter.output(0).unwrap().to_floats().unwrap()
    };
    let first = draw(&mut interpreter);
    assert_ne!(draw(&mut interpreter), first);
    interpreter.reset_state();
    assert_eq!(draw(&mut interpreter), first);
}
