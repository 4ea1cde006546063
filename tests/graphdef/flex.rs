//! TensorFlow's operators inside `.tflite` files.

use serin::ErrorKind::Unsupported;
use serin::{DType, Interpreter};

use super::nodes::field;
use super::one_node::{assert_close, vector};
use crate::support::builder::Graph;
use crate::support::{fails, load, run, start};

/// Adds a Flex operator, whose `dtype` attribute is float32.
fn flex(graph: &mut Graph, op: &str, inputs: &[i32], outputs: &[i32]) {
    let dtype = field(5, &[field(1, b"dtype"), field(2, &[0x30, 1])].concat());
    let def = [field(2, op.as_bytes()), dtype].concat();
    // A FlexBuffers vector of two strings: the name, and the node.
    let name_len = op.len() as u8;
    let def_len = def.len() as u8;
    let tail = [0, 2, name_len + def_len + 4, def_len + 3, 20, 20, 4, 40, 1];
    let options = [&[name_len], op.as_bytes(), &[0, def_len], &def, &tail].concat();
    graph.op(&format!("Flex{op}"), inputs, outputs).custom_options(&options);
}

#[test]
fn flex_operators_run_or_are_named() {
    let with_flex = |op: &str| {
        let mut graph = Graph::default();
        let x = graph.input("x", DType::F32, &[2]);
        let y = graph.output("y", DType::F32, &[2]);
        flex(&mut graph, op, &[x], &[y]);
        Interpreter::new(&load(graph.build()))
    };
    assert_eq!(run(&mut with_flex("Softsign").unwrap(), &[1.0, -3.0]), [0.5, -0.75]);
    fails(with_flex("Mystery"), Unsupported, &["FlexMystery", "lacks this TensorFlow operator"]);
}

#[test]
fn each_tensor_array_keeps_its_own_values_in_each_invoke() {
    let mut graph = Graph::default();
    let x = graph.input("x", DType::F32, &[2]);
    let size = graph.constant("size", &[], &[2]);
    let orders = [[0, 1], [1, 0]].map(|order| graph.constant("order", &[2], &order));
    let arrays = orders.map(|order| {
        let handle = graph.tensor("handle", DType::Resource, &[2]);
        let [empty, filled] = ["empty", "filled"].map(|name| graph.tensor(name, DType::F32, &[]));
        flex(&mut graph, "TensorArrayV3", &[size], &[handle, empty]);
        flex(&mut graph, "TensorArrayScatterV3", &[handle, order, x, empty], &[filled]);
        [handle, filled]
    });
    let gathered = arrays.map(|[handle, flow]| {
        let gathered = graph.tensor("gathered", DType::F32, &[2]);
        flex(&mut graph, "TensorArrayGatherV3", &[handle, orders[0], flow], &[gathered]);
        gathered
    });
    let y = graph.output("y", DType::F32, &[2]);
    graph.op("SUB", &gathered, &[y]);
    let mut interpreter = start(graph.build());
    assert_eq!(run(&mut interpreter, &[1.0, 4.0]), [-3.0, 3.0]);
    assert_eq!(run(&mut interpreter, &[7.0, 2.0]), [5.0, -5.0]);
}

#[test]
fn the_builtin_fourier_transform_takes_any_length() {
    let mut graph = Graph::default();
    let x = graph.input("x", DType::F32, &[1, 3]);
    let lengths = graph.constant("lengths", &[2], &[1, 3]);
    let spectrum = graph.tensor("spectrum", DType::Complex64, &[1, 2]);
    let y = graph.output("y", DType::F32, &[1, 2]);
    graph.op("RFFT2D", &[x, lengths], &[spectrum]).op("REAL", &[spectrum], &[y]);
    assert_close(&vector(&run(&mut start(graph.build()), &[1.0, 2.0, 4.0])), &[7.0, -2.0]);
}

#[test]
fn builtin_layers_take_halves() {
    let mut graph = Graph::default();
    let x = graph.input("x", DType::F16, &[1, 3]);
    let weights = graph.constant("weights", &[1, 3], &[half::f16::ONE; 3]);
    let y = graph.output("y", DType::F16, &[1, 1]);
    graph.op("FULLY_CONNECTED", &[x, weights], &[y]);
    assert_eq!(run(&mut start(graph.build()), &[2048.0, 1.0, 1.0]), [2050.0]);
}
