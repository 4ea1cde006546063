//! Sizes that a few bytes of a model can make empty or vast.

use serde_json::json;
use serin::{DType, ErrorKind};

use crate::nodes::{int, node};
use crate::support::builder::{Field, Graph};
use crate::{graph, run};

#[test]
fn a_dynamic_range_layer_with_no_input_gives_its_biases() {
    let mut graph = Graph::default();
    let (x, y) = (graph.input("x", DType::F32, &[1, 0, 1, 1]), graph.output("y", DType::F32, &[1, 1, 1, 1]));
    let (weights, bias) = (graph.constant("w", &[1, 1, 1, 1], &[3i8]), graph.constant("b", &[1], &[5f32]));
    graph.quantize(weights, &[0.5], &[0], 0);
    let shape = graph.constant("shape", &[4], &[1, 1, 1, 1]);
    graph.op("TRANSPOSE_CONV", &[shape, weights, x, bias], &[y]).options(vec![(1, Field::I32(1)), (2, Field::I32(1))]);
    assert_eq!(run(graph.build()).unwrap().output(0).unwrap().values::<f32>().unwrap(), [5.0]);
}

#[test]
fn a_vast_stride_is_refused_before_its_weights_are_laid_out() {
    let mut graph = Graph::default();
    let (x, y) = (graph.input("x", DType::F32, &[1; 4]), graph.output("y", DType::F32, &[1; 4]));
    let (weights, shape) = (graph.constant("w", &[1; 4], &[3f32]), graph.constant("shape", &[4], &[1; 4]));
    graph.op("TRANSPOSE_CONV", &[shape, weights, x], &[y]).options(vec![(1, Field::I32(1 << 30)), (2, Field::I32(1))]);
    assert_eq!(run(graph.build()).err().unwrap().kind(), ErrorKind::LimitExceeded);
}

#[test]
fn a_vast_range_counts_against_the_memory_limit() {
    let range = node("r RaggedRange from to by", json!({"T": {"type": "DT_INT32"}}));
    let error = run(graph(&[vec![int("from", 0), int("to", 1 << 30), int("by", 1), range]])).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::LimitExceeded, "{error}");
}
