//! Writes small graphs, in JSON and in the binary form.

use base64::Engine;
use serde_json::{Value, json};
use serin::{Interpreter, InterpreterOptions, Model, Result};

/// `spec` is the name, the operator and the inputs, with spaces between.
pub fn node(spec: &str, attrs: Value) -> Value {
    let words: Vec<&str> = spec.split(' ').collect();
    json!({"name": words[0], "op": words[1], "input": words[2..], "attr": attrs})
}

/// Nodes with no attributes, with semicolons between.
pub fn plain(specs: &str) -> Vec<Value> {
    specs.split("; ").map(|spec| node(spec, json!({}))).collect()
}

pub fn input(name: &str, dtype: &str) -> Value {
    node(&format!("{name} Placeholder"), json!({"dtype": {"type": dtype}}))
}

pub fn float(name: &str, value: f32) -> Value {
    node(&format!("{name} Const"), json!({"value": {"tensor": {"dtype": "DT_FLOAT", "floatVal": [value]}}}))
}

pub fn int(name: &str, value: i32) -> Value {
    node(&format!("{name} Const"), json!({"value": {"tensor": {"dtype": "DT_INT32", "intVal": [value]}}}))
}

pub fn text(text: &str) -> Value {
    json!({"s": base64::engine::general_purpose::STANDARD.encode(text)})
}

pub fn load_json(model: &Value) -> Result<Model> {
    Model::from_bytes(model.to_string().as_bytes())
}

pub fn load(nodes: &[Vec<Value>]) -> Result<Model> {
    load_json(&json!({"modelTopology": {"node": nodes.concat()}}))
}

pub fn cut(model: &Model, feeds: &[&str], fetches: &[&str]) -> Result<Interpreter> {
    let mut options = InterpreterOptions::new();
    feeds.iter().fold(&mut options, |options, name| options.feed(name));
    fetches.iter().fold(&mut options, |options, name| options.fetch(name));
    options.create(model)
}

/// Sets each input to one number, and gives the first number of each output.
pub fn compute(interpreter: &mut Interpreter, inputs: &[f32]) -> Result<Vec<f32>> {
    inputs.iter().enumerate().try_for_each(|(index, &value)| interpreter.set_input_scalar(index, value))?;
    interpreter.invoke()?;
    (0..interpreter.outputs().len()).map(|index| Ok(interpreter.output(index)?.to_floats()?[0])).collect()
}

/// A field of a protocol buffer that holds fewer than 128 bytes.
pub fn field(number: u8, contents: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, u8::try_from(contents.len()).ok().filter(u8::is_ascii).unwrap()], contents].concat()
}

/// A binary graph of `y = x * w`, in which the constant `w` has two floats with these `values`.
pub fn binary(values: &[u8]) -> Vec<u8> {
    let node = |name: &str, op: &str, rest: &[Vec<u8>]| {
        field(1, &[field(1, name.as_bytes()), field(2, op.as_bytes()), rest.concat()].concat())
    };
    let attr = |key: &str, value: &[u8]| field(5, &[field(1, key.as_bytes()), field(2, value)].concat());
    let tensor = [&[0x08, 1], &field(2, &field(2, &[0x08, 2]))[..], values].concat();
    let nodes = [
        node("x", "Placeholder", &[attr("dtype", &[0x30, 1])]),
        node("w", "Const", &[attr("value", &field(8, &tensor))]),
        node("y", "Mul", &[field(3, b"x"), field(3, b"w")]),
    ];
    [nodes.concat(), field(4, &[0x08, 27, 0x10, 12])].concat()
}
