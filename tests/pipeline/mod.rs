//! Pipelines, through the Rust API.
#![cfg(all(feature = "audio", feature = "jpeg", feature = "png", feature = "text"))]

mod audio;
mod bundles;
mod chains;
#[cfg(feature = "cli")]
mod command;
#[cfg(feature = "compressed-audio")]
mod compressed;
mod detectors;
mod features;
mod images;
mod keypoints;
mod label_files;
mod metadata;
mod postprocess;
mod speech;
mod stages;
mod state;
mod streams;
mod text;
mod ultralytics;

use serde_json::{Value, json};
use serin::pipeline::{Answer, Input, Pipeline, PipelineOptions};
use serin::{DType, Model};

use crate::support::builder::Graph;

const SEVEN_PNG: &[u8] = include_bytes!("../../examples/digits/seven.png");
const DIGITS_PIPELINE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/digits/pipeline.json");

/// A graph whose outputs are its inputs.
fn echo_graph(tensors: &[(&str, DType, &[i32])]) -> Graph {
    let mut graph = Graph::default();
    for &(name, dtype, shape) in tensors {
        let tensor = graph.input(name, dtype, shape);
        graph.add_output(tensor);
    }
    graph
}

/// A graph with the input `x`, whose outputs `y0`, `y1` and so on always have these shapes and values.
fn saying(dtype: DType, input: &[i32], outputs: &[(&[i32], &[f32])]) -> Graph {
    let mut graph = Graph::default();
    graph.input("x", dtype, input);
    for (position, (shape, values)) in outputs.iter().enumerate() {
        let tensor = graph.constant(&format!("y{position}"), shape, values);
        graph.add_output(tensor);
    }
    graph
}

fn echo(tensors: &[(&str, DType, &[i32])]) -> Model {
    crate::support::load(echo_graph(tensors).build())
}

fn options(file: Value) -> PipelineOptions {
    PipelineOptions::new().json(&file.to_string()).clone()
}

#[track_caller]
fn pipeline(model: &Model, file: Value) -> Pipeline {
    options(file).create(model).unwrap()
}

/// The stored numbers that reach a model's input of this type and shape.
#[track_caller]
fn decode<'a>(dtype: DType, shape: &[i32], feature: Value, input: impl Into<Input<'a>>) -> Vec<f32> {
    floats(&pipeline(&echo(&[("x", dtype, shape)]), json!({"inputs": feature, "outputs": []})).run(input).unwrap(), "x")
}

#[track_caller]
fn floats(answer: &Answer, name: &str) -> Vec<f32> {
    answer.tensor(name).unwrap().to_floats().unwrap()
}

fn labels(answer: &Answer) -> Vec<&str> {
    answer.findings().iter().map(|finding| finding.label()).collect()
}

#[track_caller]
fn assert_near(got: &[f32], wanted: &[f32], tolerance: f32) {
    let is_near = got.len() == wanted.len() && got.iter().zip(wanted).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_near, "got {got:?}, wanted {wanted:?}");
}

/// A length-delimited field of a protocol buffer.
fn proto(number: u8, bytes: &[u8]) -> Vec<u8> {
    assert!(bytes.len() < 1 << 14);
    [&[number << 3 | 2, bytes.len() as u8 | 0x80, (bytes.len() >> 7) as u8], bytes].concat()
}

/// A `tf.Example`. Each feature has a key, the number of its kind of list, and the contents of its values.
fn example(features: &[(&str, u8, &[&[u8]])]) -> Vec<u8> {
    let entry = |&(key, kind, values): &(&str, u8, &[&[u8]])| {
        let list: Vec<u8> = values.iter().flat_map(|value| proto(1, value)).collect();
        proto(1, &[proto(1, key.as_bytes()), proto(2, &proto(kind, &list))].concat())
    };
    proto(1, &features.iter().flat_map(entry).collect::<Vec<_>>())
}
