//! `Lambda` layers that only name one of Keras's own functions.

use serde_json::{Value, json};
use serin::ErrorKind::Unsupported;
use serin::{Model, Result};

use super::{layer, predict, sequential};
use crate::support::fails;

fn naming(module: &str, function: &str, arguments: Value) -> Result<Model> {
    let function = json!({"class_name": "function", "module": module, "config": function});
    let lambda = layer("Lambda", json!({"name": "step", "function": function, "arguments": arguments}));
    let mut config = sequential(json!([null, 3]), &[lambda]);
    config["keras_version"] = "3.16.0".into();
    Model::from_bytes(config.to_string().as_bytes())
}

#[test]
fn a_function_of_keras_runs_with_its_arguments() {
    let cases = [
        ("keras.activations", "relu", json!({"max_value": 3.5}), vec![0.0, 0.0, 3.5]),
        ("keras.ops", "sum", json!({"axis": -1}), vec![1.0]),
        ("keras.ops", "normalize", json!({}), vec![-0.6, 0.0, 0.8]),
        ("keras.applications.resnet", "preprocess_input", json!({}), vec![-99.939, -116.779, -126.68]),
    ];
    for (module, function, arguments, expected) in cases {
        let actual = predict(&naming(module, function, arguments).unwrap(), &[(&[1, 3], &[-3.0, 0.0, 4.0])]);
        let are_close = actual.iter().zip(&expected).all(|(actual, expected)| (actual - expected).abs() < 1e-4);
        assert!(are_close && actual.len() == expected.len(), "{function}: {actual:?}");
    }
}

#[test]
fn a_namesake_or_an_unknown_argument_is_refused() {
    fails(naming("builtins", "relu", json!({})), Unsupported, &["\"step\" (a Lambda"]);
    fails(naming("keras.activations", "tanh", json!({"gain": 2})), Unsupported, &["gain"]);
    fails(naming("keras.ops", "tanh", json!({"gain": 2})), Unsupported, &["gain"]);
}
