//! Operation layers: `TFOpLambda`, `TensorFlowOpLayer`, and Keras 3's `ops`.
//!
//! All three name a function and give it arguments by position or by name, so they share one set of functions.
//! These go by a plain name: `math.reduce_mean` and `ReduceMean` are both `reducemean`.

mod arithmetic;

mod movement;
mod network;
mod operation;

use serde_json::Value as Json;

use super::call::{Call, Outputs};
use super::config::is_among;
use super::spec::Spec;
use super::tree::{Arguments, Tree};
use crate::error::{Result, err};
use crate::import::builder::Symbol;
use operation::{Function, Operation};

pub(super) fn plain_name(name: &str) -> String {
    let name: String = name.rsplit('.').next().unwrap_or_default().chars().filter(|&letter| letter != '_').collect();
    name.to_ascii_lowercase().trim_end_matches("v2").to_owned()
}

fn find(name: &str) -> Option<Function> {
    let name = plain_name(name);
    let tables = [movement::FUNCTIONS, network::FUNCTIONS];
    let listed = tables.into_iter().flatten().find(|(names, _)| is_among(&name, names));
    listed.map(|(_, function)| *function).or_else(|| arithmetic::find(&name))
}

pub(super) fn exists(name: &str) -> bool {
    find(name).is_some()
}

pub(super) fn is_binary(name: &str) -> bool {
    arithmetic::is_binary(&plain_name(name))
}

pub(super) fn function_of(spec: &Spec) -> Option<&str> {
    match spec.python_class() {
        "TFOpLambda" | "SlicingOpLambda" => spec.options.get("function")?.as_str(),
        "TensorFlowOpLayer" => spec.options.get("node_def")?["op"].as_str(),
        _ => None,
    }
}

/// The function of an operation layer, if Serin lacks it.
pub(super) fn unknown_function(spec: &Spec) -> Option<&str> {
    function_of(spec).filter(|name| !exists(name))
}

pub(super) fn keras3(call: &Call<'_>) -> Result<Outputs> {
    let mut arguments = call.take_arguments();
    let options = call.spec.options.iter().filter(|(key, value)| *key != "dtype" || value.is_string());
    arguments.named.extend(options.map(|(key, value)| (key.clone(), Tree::Plain(value.clone()))));
    run(call, &call.spec.class_name, arguments)
}

pub(super) fn tf_op_lambda(call: &Call<'_>) -> Result<Outputs> {
    run(call, call.config.text("function", "")?, call.take_arguments())
}

/// A node of a TensorFlow graph, whose constant inputs are in the config.
pub(super) fn tensorflow_op_layer(call: &Call<'_>) -> Result<Outputs> {
    let node = call.config.required("node_def")?;
    let mut positional: Vec<_> = call.inputs()?.into_iter().map(Tree::Leaf).collect();
    let constants = call.config.get("constants").and_then(Json::as_object).into_iter().flatten();
    let constants: std::collections::BTreeMap<usize, &Json> =
        constants.filter_map(|(at, value)| Some((at.parse().ok()?, value))).collect();
    for (at, value) in constants {
        positional.insert(at.min(positional.len()), Tree::Plain(value.clone()));
    }
    let name = node["op"].as_str().unwrap_or_default();
    // These take as one list what the node has as separate inputs.
    if is_among(name, "ConcatV2 Pack AddN") {
        let axis = if name == "ConcatV2" { positional.pop() } else { None };
        positional = [Tree::List(positional)].into_iter().chain(axis).collect();
    }
    // An attribute is an object with one field, and its 64-bit integers are strings.
    let attribute = |value: &Json| match value.as_object().and_then(|fields| fields.iter().next()) {
        Some((kind, Json::String(digits))) if kind == "i" => digits.parse::<i64>().map_or(Json::Null, Json::from),
        Some((_, inner)) => inner.clone(),
        None => Json::Null,
    };
    let named =
        node["attr"].as_object().into_iter().flatten().map(|(key, value)| (key.clone(), Tree::Plain(attribute(value))));
    run(call, name, Arguments { positional, named: named.collect() })
}

pub(super) fn run(call: &Call<'_>, name: &str, arguments: Arguments<Symbol>) -> Result<Outputs> {
    let function =
        find(name).ok_or_else(|| err!(Unsupported, "the function {name:?} is neither built in nor registered"))?;
    let operation = Operation::new(call, plain_name(name), arguments);
    let outputs = function(&operation)?;
    operation.expect_all_read(name)?;
    Ok(outputs)
}
