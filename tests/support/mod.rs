//! What the integration tests share.
#![allow(dead_code, reason = "each test program uses a part")]

pub mod builder;
pub mod graphs;
pub mod language;
pub mod models;
pub mod onnx;
pub mod speech;

use std::fmt::Debug;

use serin::{ErrorKind, Interpreter, Model};

pub const DIGITS: &[u8] = include_bytes!("../../examples/digits/digits.tflite");

pub fn load(file: Vec<u8>) -> Model {
    Model::from_buffer(file).unwrap()
}

pub fn start(file: Vec<u8>) -> Interpreter {
    Interpreter::new(&load(file)).unwrap()
}

/// Checks the kind of a failure, and that its message has each of `words`.
#[track_caller]
pub fn fails<T: Debug>(result: serin::Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.message().contains(word), "{word:?} is not in {:?}", error.message());
    }
}

/// Sets the first input, invokes, and returns the first output.
#[track_caller]
pub fn run(interpreter: &mut Interpreter, input: &[f32]) -> Vec<f32> {
    interpreter.set_input_floats(0, input).unwrap();
    interpreter.invoke().unwrap();
    interpreter.output(0).unwrap().to_floats().unwrap()
}

/// A picture for [`DIGITS`].
#[rustfmt::skip]
pub const SEVEN: [f32; 64] = [
    0., 0., 1., 1., 1., 1., 1., 0.,
    0., 0., 1., 1., 1., 1., 1., 0.,
    0., 0., 0., 0., 0., 1., 1., 0.,
    0., 0., 0., 0., 1., 1., 0., 0.,
    0., 0., 0., 0., 1., 1., 0., 0.,
    0., 0., 0., 1., 1., 0., 0., 0.,
    0., 0., 0., 1., 1., 0., 0., 0.,
    0., 0., 0., 1., 0., 0., 0., 0.,
];
