//! Files that are damaged, that ask for what Serin lacks, or that are built to do harm.

use serin::ErrorKind::{InvalidModel, LimitExceeded, SizeMismatch, Unsupported};
use serin::{Interpreter, Limit, Model, ModelOptions};

use crate::support::onnx::*;
use crate::support::{fails, load};

fn from_x_to_y(parts: &[Vec<u8>]) -> Vec<u8> {
    model(&[input("x", FLOAT, &[1]), parts.concat(), outputs("y")])
}

#[test]
fn all_that_is_missing_is_listed_with_its_domain_and_opset() {
    let parts = [nodes("a = Unheard x; b = com.microsoft.Rare a"), node("y = Relu b", &[int("novelty", 1)])];
    let words = ["Unheard", "domain ai.onnx, opset 18", "Rare", "domain com.microsoft, opset 1", "Relu", "'novelty'"];
    fails(Interpreter::new(&load(from_x_to_y(&parts))), Unsupported, &words);
}

#[test]
fn wrong_wiring_is_named() {
    let cases = [
        ("a = Add x y; y = Neg a", "cycle"),
        ("y = Add x absent", "'absent'"),
        ("y = Neg x; y = Abs x", "two nodes write 'y'"),
        ("z = Neg x", "nothing writes 'y'"),
    ];
    for (text, cause) in cases {
        fails(Model::from_buffer(from_x_to_y(&[nodes(text)])), InvalidModel, &[cause]);
    }
}

#[test]
fn a_constant_must_fill_its_shape() {
    let file = from_x_to_y(&[floats("w", &[3], &[1.0]), nodes("y = Mul x w")]);
    fails(Model::from_buffer(file), SizeMismatch, &["'w'", "12 bytes"]);
}

#[test]
fn a_file_that_is_cut_short_says_so() {
    let file = convolutions();
    fails(Model::from_bytes(&file[..file.len() / 2]), InvalidModel, &["ONNX", "truncated"]);
}

#[test]
fn a_function_cannot_call_itself() {
    let file = [from_x_to_y(&[nodes("y = local.Again x")]), function("Again", &[("y = local.Again x", &[])])];
    fails(Model::from_buffer(file.concat()), LimitExceeded, &["call themselves"]);
}

#[test]
fn functions_that_multiply_meet_the_limit_on_nodes() {
    let twice = |level: usize| {
        let calls = [format!("t = local.F{} x", level + 1), format!("y = local.F{} t", level + 1)];
        function(&format!("F{level}"), &[(&calls[0], &[]), (&calls[1], &[])])
    };
    let functions: Vec<u8> = (0..30).flat_map(twice).chain(function("F30", &[("y = Neg x", &[])])).collect();
    let file = [from_x_to_y(&[nodes("y = local.F0 x")]), functions].concat();
    fails(ModelOptions::new().limit(Limit::Nodes, 10_000).load_buffer(file), LimitExceeded, &["nodes"]);
}

#[test]
fn bodies_cannot_nest_without_end() {
    let nest = |inner: Vec<u8>, _| {
        let plain = [nodes("y = Neg x"), outputs("y")];
        node("y = If x", &[body("then_branch", &[inner, outputs("y")]), body("else_branch", &plain)])
    };
    let file = from_x_to_y(&[(0..1000).fold(nodes("y = Neg x"), nest)]);
    fails(Model::from_buffer(file), InvalidModel, &["recursion"]);
}
