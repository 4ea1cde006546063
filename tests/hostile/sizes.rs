//! Sizes that a few bytes of a model can make empty or vast.

use serde_json::json;
use serin::{DType, ErrorKind};

use super::{graph, run};
use crate::graphdef::nodes::{int, node, text};
use crate::support::builder::{Field, Graph};

#[test]
fn a_dynamic_range_layer_with_no_input_gives_its_biases() {
    let mut graph = Graph::default();
    let x = graph.input("x", DType::F32, &[1, 0, 1, 1]);
    let y = graph.output("y", DType::F32, &[1, 1, 1, 1]);
    let weights = graph.constant("w", &[1, 1, 1, 1], &[3i8]);
    let bias = graph.constant("b", &[1], &[5f32]);
    graph.quantize(weights, &[0.5], &[0], 0);
    let shape = graph.constant("shape", &[4], &[1, 1, 1, 1]);
    graph.op("TRANSPOSE_CONV", &[shape, weights, x, bias], &[y]).options(vec![(1, Field::I32(1)), (2, Field::I32(1))]);
    assert_eq!(run(graph.build()).unwrap().output(0).unwrap().values::<f32>().unwrap(), [5.0]);
}

#[test]
fn a_vast_stride_is_refused_before_its_weights_are_laid_out() {
    let run_on_width = |width| {
        let mut graph = Graph::default();
        let x = graph.input("x", DType::F32, &[1, 1, width, 1]);
        let y = graph.output("y", DType::F32, &[1; 4]);
        let weights = graph.constant("w", &[1; 4], &[3f32]);
        let shape = graph.constant("shape", &[4], &[1; 4]);
        let strides = vec![(1, Field::I32(1 << 30)), (2, Field::I32(1))];
        graph.op("TRANSPOSE_CONV", &[shape, weights, x], &[y]).options(strides);
        run(graph.build())
    };
    assert_eq!(run_on_width(2).err().unwrap().kind(), ErrorKind::LimitExceeded);
    // One pixel takes no stride.
    assert!(run_on_width(1).is_ok());
}

#[test]
fn an_empty_tensor_may_be_no_longer_than_a_full_one() {
    let scatter = |count| {
        let mut graph = Graph::default();
        let places = graph.input("places", DType::I32, &[count, 0]);
        let shape = graph.input("shape", DType::I32, &[0]);
        let value = graph.constant("value", &[], &[7]);
        let rest = graph.constant("rest", &[], &[1]);
        let y = graph.output("y", DType::I32, &[]);
        graph.op("SPARSE_TO_DENSE", &[places, shape, value, rest], &[y]);
        run(graph.build()).map(|run| run.output(0).unwrap().values::<i32>().unwrap()[0]).map_err(|error| error.kind())
    };
    assert_eq!([0, 1 << 20, i32::MAX].map(scatter), [Ok(1), Ok(7), Err(ErrorKind::LimitExceeded)]);
}

#[test]
fn a_vast_range_counts_against_the_memory_limit() {
    let range = node("r RaggedRange from to by", json!({"T": {"type": "DT_INT32"}}));
    let error = run(graph(&[vec![int("from", 0), int("to", 1 << 30), int("by", 1), range]])).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::LimitExceeded, "{error}");
}

#[test]
fn weights_are_packed_anew_when_a_resize_changes_the_groups() {
    // Whatever the vectors' width, some of these counts give as many panels in one group as in two.
    for channels in (2..200).step_by(2) {
        let mut graph = Graph::default();
        let x = graph.input("x", DType::F32, &[1; 4]);
        let y = graph.output("y", DType::F32, &[1, 1, 1, channels]);
        let weights: Vec<f32> = (0..channels).map(|channel| channel as f32).collect();
        let constant = graph.constant("w", &[channels, 1, 1, 1], &weights);
        graph.op("CONV_2D", &[x, constant], &[y]).options(vec![(1, Field::I32(1)), (2, Field::I32(1))]);
        let mut interpreter = run(graph.build()).unwrap();
        interpreter.resize_input(0, &[1, 1, 1, 2]).unwrap();
        interpreter.set_input_values(0, &[1f32, 1.]).unwrap();
        interpreter.invoke().unwrap();
        assert_eq!(interpreter.output(0).unwrap().values::<f32>().unwrap(), weights);
    }
}

#[test]
fn strings_that_a_graph_makes_count_against_the_memory_limit() {
    let constant = |name: &str, dtype: &str, size: i32, key: &str, values: serde_json::Value| {
        let tensor = json!({"dtype": dtype, "tensorShape": {"dim": [{"size": size}]}, key: values});
        node(&format!("{name} Const"), json!({"value": {"tensor": tensor}}))
    };
    let long = "x".repeat(30_000);
    let words = |count| constant("words", "DT_STRING", count, "stringVal", json!([text(&long)["s"]]));
    let splits = constant("splits", "DT_INT64", 2, "int64Val", json!([0, 1]));
    let grams = |width: i32, pad: &str| {
        let options = json!({"ngram_widths": {"list": {"i": [width]}}, "pad_width": {"i": -1}, "left_pad": text(pad)});
        vec![words(1), splits.clone(), node("y StringNGrams words splits", options)]
    };
    let replace = node("y StaticRegexReplace words", json!({"pattern": text("x"), "rewrite": text(&long)}));
    for nodes in [vec![words(8000)], grams(1000, &long), grams(40_000, ""), vec![words(1), replace]] {
        let error = run(graph(&[nodes])).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::LimitExceeded, "{error}");
    }
}

#[test]
fn a_denormal_scale_is_refused() {
    let mut graph = Graph::default();
    let x = graph.input("x", DType::I16, &[1; 4]);
    let y = graph.output("y", DType::I16, &[1; 4]);
    let weights = graph.constant("w", &[1; 4], &[3i8]);
    [(x, 1.0), (weights, 1.0), (y, 1e-40)].into_iter().for_each(|(id, scale)| graph.quantize(id, &[scale], &[0], 0));
    graph.op("CONV_2D", &[x, weights], &[y]).options(vec![(1, Field::I32(1)), (2, Field::I32(1))]);
    let error = run(graph.build()).err().unwrap();
    assert!(error.kind() == ErrorKind::InvalidModel && error.message().contains("denormal"), "{error}");
}
