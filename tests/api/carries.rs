//! Outputs that are carried into inputs.

use serin::ErrorKind::{InvalidArgument, NotFound, ShapeMismatch, TypeMismatch};
use serin::{DType, Interpreter, Limit, ModelOptions};

use crate::support::builder::{File, Graph};
use crate::support::{fails, models, start};

fn invoke(interpreter: &mut Interpreter) -> Vec<f32> {
    interpreter.invoke().unwrap();
    interpreter.output(0).unwrap().to_floats().unwrap()
}

#[test]
fn an_output_and_an_input_are_one_buffer() {
    let mut interpreter = start(models::running_sum());
    interpreter.set_input_floats("sum", &[10., 20.]).unwrap();
    interpreter.set_input_floats("amount", &[1., 2.]).unwrap();
    interpreter.carry("total", "sum").unwrap();
    assert_eq!(invoke(&mut interpreter), [11., 22.]);
    assert_eq!(invoke(&mut interpreter), [12., 24.]);
    let address = interpreter.input("sum").unwrap().bytes().as_ptr();
    assert_eq!(interpreter.output("total").unwrap().bytes().as_ptr(), address);

    interpreter.set_input_floats("sum", &[5., 5.]).unwrap();
    assert_eq!(invoke(&mut interpreter), [6., 7.]);
    interpreter.reset_state();
    assert_eq!(invoke(&mut interpreter), [1., 2.]);
    assert_eq!(interpreter.input("sum").unwrap().bytes().as_ptr(), address);
}

#[test]
fn signatures_share_the_buffer_in_whatever_order_they_are_linked() {
    let links = [("add", "total", "add"), ("add", "total", "double"), ("double", "doubled", "double")];
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let mut interpreter = start(models::running_sum());
        for (from, output, to) in order.map(|index| links[index]) {
            interpreter.select_signature(Some(from)).unwrap();
            interpreter.carry_to(output, Some(to), "sum").unwrap();
        }
        interpreter.select_signature(Some("add")).unwrap();
        interpreter.set_input_floats("amount", &[1., 2.]).unwrap();
        for (signature, expected) in [("add", 1.), ("double", 2.), ("double", 4.), ("add", 5.), ("double", 10.)] {
            interpreter.select_signature(Some(signature)).unwrap();
            assert_eq!(invoke(&mut interpreter), [expected, 2. * expected], "{order:?}");
        }
    }
}

#[test]
fn an_output_can_feed_another_signature_alone() {
    let mut interpreter = start(models::running_sum());
    interpreter.carry_to("total", Some("double"), "sum").unwrap();
    for amount in [1., 3.] {
        interpreter.select_signature(None).unwrap();
        interpreter.set_input_floats("amount", &[amount; 2]).unwrap();
        assert_eq!(invoke(&mut interpreter), [amount; 2]);
        interpreter.select_signature(Some("double")).unwrap();
        assert_eq!(invoke(&mut interpreter), [2. * amount; 2]);
        assert_eq!(invoke(&mut interpreter), [2. * amount; 2]);
    }
}

#[test]
fn an_input_takes_the_shape_of_an_output_that_grows() {
    let mut graph = Graph::default();
    let past = graph.input("past", DType::F32, &[-1]);
    let next = graph.input("next", DType::F32, &[1]);
    let present = graph.output("present", DType::F32, &[-1]);
    graph.op("CONCATENATION", &[past, next], &[present]);
    let mut interpreter = start(graph.build());
    interpreter.resize_input("past", &[0]).unwrap();
    interpreter.carry("present", "past").unwrap();
    for _ in 0..2 {
        for count in 1..12 {
            interpreter.set_input_scalar("next", count).unwrap();
            assert_eq!(invoke(&mut interpreter), (1..=count).map(|value| value as f32).collect::<Vec<_>>());
        }
        interpreter.reset_state();
    }
}

#[test]
fn strings_are_carried_too() {
    let mut interpreter = start(models::strings());
    interpreter.set_input_strings("words", &["a", "bb", "ccc"]).unwrap();
    interpreter.set_input_values("indices", &[1, 2, 0]).unwrap();
    interpreter.carry("picked", "words").unwrap();
    interpreter.invoke().unwrap();
    interpreter.invoke().unwrap();
    assert!(interpreter.output(0).unwrap().strings().unwrap().eq([&b"ccc"[..], b"a", b"bb"]));
}

#[test]
fn a_reset_gives_a_quantised_buffer_its_zero_point() {
    let mut interpreter = start(models::quantized());
    interpreter.carry(0, 0).unwrap();
    interpreter.set_input_floats(0, &[1., 2., 3., 4.]).unwrap();
    assert_eq!(invoke(&mut interpreter), [1., 2., 3., 4.]);
    interpreter.reset_state();
    assert_eq!(invoke(&mut interpreter), [0.; 4]);
}

#[test]
fn what_cannot_be_one_buffer_is_refused_and_changes_nothing() {
    fails(start(models::scalars()).carry("int32", "float32"), TypeMismatch, &["'int32'", "'float32'"]);
    fails(start(models::fixed()).carry("square", "image"), ShapeMismatch, &["[2,2]", "[1,4]"]);
    let mut interpreter = start(models::running_sum());
    fails(interpreter.carry_to("total", Some("halve"), "sum"), NotFound, &["'halve'"]);
    interpreter.carry("total", "sum").unwrap();
    fails(interpreter.carry("total", "amount"), InvalidArgument, &["'total'", "'amount'", "one input"]);
    interpreter.set_input_floats("amount", &[1., 1.]).unwrap();
    interpreter.invoke().unwrap();
    assert_eq!(invoke(&mut interpreter), [2., 2.]);
}

const ROW_LEN: usize = 256;

/// Writes `row` at `position` of `cache`, and reads it back from there.
fn cache(capacity: usize) -> Vec<u8> {
    let shape = [capacity as i32, ROW_LEN as i32];
    let mut graph = Graph::default();
    let cache = graph.input("cache", DType::F32, &shape);
    let row = graph.input("row", DType::F32, &[1, ROW_LEN as i32]);
    let position = graph.input("position", DType::I32, &[2]);
    let read = graph.output("read", DType::F32, &[1, ROW_LEN as i32]);
    let updated = graph.output("updated", DType::F32, &shape);
    let sizes = graph.constant("sizes", &[2], &[1, ROW_LEN as i32]);
    graph.op("DYNAMIC_UPDATE_SLICE", &[cache, row, position], &[updated]);
    graph.op("SLICE", &[updated, position, sizes], &[read]);
    File::new([graph]).build()
}

/// The pages that this thread has touched for the first time.
#[cfg(target_os = "linux")]
fn page_faults() -> u64 {
    const MINOR_FAULTS_AFTER_NAME: usize = 7;
    let status = std::fs::read_to_string("/proc/thread-self/stat").unwrap();
    let (_, fields) = status.rsplit_once(')').unwrap();
    fields.split_whitespace().nth(MINOR_FAULTS_AFTER_NAME).unwrap().parse().unwrap()
}

/// A cache starts as pages that were never touched, so work that grows with it would show as page faults, even where
/// the pages are huge: the large one has 512 of those.
#[test]
#[cfg(target_os = "linux")]
fn the_cost_of_a_step_does_not_grow_with_the_capacity_of_a_cache() {
    let [small, large] = [1 << 6, 1 << 20].map(|capacity: usize| {
        let room_for_one_cache = capacity * ROW_LEN * size_of::<f32>() + (16 << 10);
        let model =
            ModelOptions::new().limit(Limit::MemoryBytes, room_for_one_cache as u64).load_buffer(cache(capacity));
        let mut interpreter = Interpreter::new(&model.unwrap()).unwrap();
        let before = page_faults();
        interpreter.carry("updated", "cache").unwrap();
        for step in 0..8 {
            interpreter.set_input_floats("row", &[step as f32; ROW_LEN]).unwrap();
            interpreter.set_input_values("position", &[step, 0]).unwrap();
            assert_eq!(invoke(&mut interpreter), [step as f32; ROW_LEN]);
        }
        let faults = page_faults() - before;
        assert_eq!(interpreter.input("cache").unwrap().values::<f32>().unwrap()[3 * ROW_LEN], 3.);
        faults
    });
    assert!(large < small + 100, "{large} page faults with the large cache, and {small} with the small one");
}
