//! The nodes of the layers and functions that the app supplies.
//!
//! Each becomes a node that the app's operator is linked to, as a custom operator of a `.tflite` model is.

use std::sync::Arc;

use serde_json::{Map, Value as Json};

use super::call::{Call, Outputs};
use super::config::{self, is_off};
use super::objects::ShapeList;
use super::tree::Tree;
use super::weights::{Slot, as_float32};
use crate::error::{Result, ensure};
use crate::graph::{Node, Origin, Value};
use crate::import::builder::{Dim, Symbol};
use crate::ops::missing::Missing;
use crate::tensor::{Bytes, DType};

/// Two sizes for every free dimension, each with many divisors. Where the outputs differ, they are free too.
const PROBES: [usize; 2] = [96, 192];

pub(super) fn layer(call: &Call<'_>, name: &str) -> Result<Outputs> {
    let model = call.model;
    let spec = call.spec;
    let mut weights = model.saved.weights_of_custom(&model.locations[&spec.identity]);
    for weight in weights.iter_mut().filter(|weight| weight.ty.dtype.is_float()) {
        *weight = as_float32(weight)?;
    }
    // Slots keep these in their place among the weights of the layers around them.
    let slots = weights.iter().map(|weight| Slot::of_custom(weight.clone())).collect();
    model.slots.borrow_mut().insert(spec.identity, slots);

    let mut options = spec.options.clone();
    let plain = |tree: &Tree<Symbol>| {
        if let Tree::Plain(value) = tree { Some(value.clone()).filter(|value| !is_off(value)) } else { None }
    };
    let numbered = call.arguments.positional.iter().enumerate().map(|(position, tree)| (position.to_string(), tree));
    let named = numbered.chain(call.arguments.named.iter().map(|(name, tree)| (name.clone(), tree)));
    let arguments: Map<String, Json> = named.filter_map(|(name, tree)| Some((name, plain(tree)?))).collect();
    if !arguments.is_empty() {
        options.insert("call_arguments".to_owned(), arguments.into());
    }
    let mut inputs: Vec<Symbol> = call.arguments.leaves().into_iter().cloned().collect();
    inputs.extend(weights.into_iter().map(|weight| call.builder.constant(weight)));
    let dtype = call.config.get("dtype").map(config::dtype).transpose()?.filter(|dtype| !dtype.is_float());
    let outputs = node(call, name, &options.into(), &inputs, dtype.unwrap_or(DType::F32), spec.used_outputs)?;
    Ok(Tree::list_of(outputs).unpacked())
}

/// Applies a function, such as an activation, that keeps its input's type.
pub(super) fn function(call: &Call<'_>, name: &str, value: &Json, input: &Symbol) -> Result<Symbol> {
    let options =
        value.get("config").filter(|options| options.is_object()).cloned().unwrap_or_else(|| Map::new().into());
    let mut outputs = node(call, name, &options, std::slice::from_ref(input), input.dtype, 1)?;
    ensure!(outputs.len() == 1, Callback, "the function {name:?} must have one output");
    Ok(outputs.remove(0))
}

fn node(
    call: &Call<'_>,
    name: &str,
    options: &Json,
    inputs: &[Symbol],
    dtype: DType,
    count: usize,
) -> Result<Vec<Symbol>> {
    let builder = call.builder;
    let mut origin = Origin::new(name, &call.spec.name);
    if let Some(origin) = Arc::get_mut(&mut origin) {
        origin.options = Some(Bytes::copy_of(options.to_string().as_bytes())?);
    }
    let op = Arc::new(Missing { reason: "add it to the custom objects with which the model is loaded".to_owned() });
    let ids = inputs.iter().map(|input| builder.value_of(input).map(Some)).collect::<Result<_>>()?;
    // Stand-ins for the outputs, whose number the operator may ask for.
    let outputs = (0..count).map(|_| builder.with_graph(|graph| graph.add_value(Value::new("", dtype)))).collect();
    let trial = Node { op: op.clone(), inputs: ids, outputs, origin: origin.clone() };
    let probes = PROBES
        .map(|free| inputs.iter().map(|input| input.shape.iter().map(|size| size.unwrap_or(free)).collect()).collect());
    let shapes = match builder.with_graph(|graph| call.model.custom.output_shapes(graph, &trial, &probes))? {
        [Some(first), Some(second)] => common_sizes(&first, &second),
        _ => vec![vec![None; inputs.first().map_or(0, Symbol::rank)]; count],
    };
    let outer = builder.origin.replace(origin);
    let outputs = builder.node_of_shapes(
        op,
        &inputs.iter().collect::<Vec<_>>(),
        shapes.into_iter().map(|shape| (dtype, shape)).collect(),
    );
    builder.origin.replace(outer);
    outputs
}

/// The shapes with only those sizes fixed that both lists have.
fn common_sizes(first: &ShapeList, second: &ShapeList) -> Vec<Vec<Dim>> {
    let common = |(first, second): (&Vec<usize>, &Vec<usize>)| {
        first.iter().enumerate().map(|(axis, size)| (second.get(axis) == Some(size)).then_some(*size)).collect()
    };
    first.iter().zip(second).map(common).collect()
}
