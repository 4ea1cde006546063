//! Keras models, through the Rust API. The Python scripts beside this hold Serin against Keras itself.
#![cfg(feature = "keras")]

#[cfg(feature = "cli")]
mod corpus;
mod custom;
mod files;
mod lambdas;
mod layers;
mod quantized;
mod registry;
mod tfjs;

use serde_json::{Value, json};
use serin::keras::Layer;
use serin::{Interpreter, Model, Resolver, TensorView};

/// A shape and its values.
type Floats<'a> = (&'a [usize], &'a [f32]);

fn layer(class: &str, config: Value) -> Value {
    json!({"class_name": class, "config": config})
}

/// A Sequential model in the form of Keras 2. A null in `shape` is a free dimension.
fn sequential(shape: Value, layers: &[Value]) -> Value {
    let input = layer("InputLayer", json!({"name": "x", "batch_input_shape": shape}));
    layer("Sequential", json!({"name": "model", "layers": ([&[input], layers].concat())}))
}

fn views<'a>(tensors: &[Floats<'a>]) -> Vec<TensorView<'a>> {
    tensors.iter().map(|(shape, values)| TensorView::new(shape, values)).collect()
}

fn with_weights(config: Value, weights: &[Floats<'_>]) -> Layer {
    let mut layer = Layer::from_value(config, &Resolver::new()).unwrap();
    layer.set_weights(&views(weights)).unwrap();
    layer
}

/// The first output.
fn predict(model: &Model, inputs: &[Floats<'_>]) -> Vec<f32> {
    Interpreter::new(model).unwrap().predict(&views(inputs)).unwrap()[0].to_floats().unwrap()
}

/// Replaces one value of a config, at random, with one that is likely to be wrong.
fn mutate(config: &mut Value, random: &mut fastrand::Rng) {
    fn places(value: &Value, path: String, found: &mut Vec<String>) {
        let items = value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (index.to_string(), item));
        let entries = value.as_object().into_iter().flatten().map(|(key, item)| (key.clone(), item));
        let matters = |key: &str| !["initializer", "regularizer", "constraint"].iter().any(|end| key.ends_with(end));
        items
            .chain(entries)
            .filter(|(key, _)| matters(key))
            .for_each(|(key, item)| places(item, format!("{path}/{key}"), found));
        found.push(path);
    }
    let mut found = Vec::new();
    places(config, String::new(), &mut found);
    let wrong = json!([
        null,
        true,
        -1,
        0,
        1,
        2,
        3,
        17,
        2147483647,
        i64::MIN,
        u64::MAX,
        0.5,
        "",
        "same",
        [],
        [0],
        [1, 1, 1, 1],
        [[]],
        {}
    ]);
    let wrong = wrong[random.usize(..wrong.as_array().unwrap().len())].clone();
    if let Some(place) = config.pointer_mut(&found[random.usize(..found.len())]) {
        *place = wrong;
    }
}
