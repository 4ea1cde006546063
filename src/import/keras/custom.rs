//! The nodes of the layers and functions that the app supplies.
//!
//! Each becomes a node that the app's operator is linked to, as a custom operator of a `.tflite` model is.

use std::sync::Arc;

use serde_json::{Map, Value as Json};

use super::call::{Call, Outputs};
use super::config::{self, is_off};
use super::objects::{DROPS_MASK, KEEPS_MASK, ShapeList};
use super::tree::Tree;
use super::weights::{Slot, as_float32};
use crate::error::{Result, ensure};
use crate::graph::{Node, Origin, Value};
use crate::import::builder::{Dim, Symbol};
use crate::ops::ensure_shape::EnsureShape;
use crate::ops::missing::Missing;
use crate::tensor::{Bytes, DType};

/// Sizes to try for every free dimension. Where the outputs differ, they are free too.
///
/// The operator must take these two, which have many divisors.
const PROBES: [usize; 2] = [96, 192];
/// It may refuse these, which show a size that is capped, rounded up or a remainder.
const FURTHER_PROBES: [usize; 4] = [1, 12, 101, 6144];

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
    let mask = output_mask(call, name)?;
    Ok(Tree::list_of(outputs.iter().map(|output| output.with_mask(mask.clone())).collect()).unpacked())
}

/// Where nothing says whether the layer passes its mask on, the mask is a stand-in, which stops a model that reads it.
fn output_mask(call: &Call<'_>, name: &str) -> Result<Option<Symbol>> {
    let Some(mask) = call.mask() else { return Ok(None) };
    match supports_masking(call, name) {
        Some(true) => return Ok(Some(mask)),
        Some(false) => return Ok(None),
        None => {}
    }
    let reason = format!(
        "a later layer reads the mask, and the file does not say whether this one has supports_masking: \
         register it as \"{name}{KEEPS_MASK}\" if it has, and as \"{name}{DROPS_MASK}\" if not"
    );
    let stand_in =
        || call.builder.node_of_shapes(Arc::new(Missing { reason }), &[&mask], vec![(mask.dtype, mask.shape.clone())]);
    Ok(with_origin(call, Origin::new("compute_mask", &call.spec.name), stand_in)?.pop())
}

fn supports_masking(call: &Call<'_>, name: &str) -> Option<bool> {
    if name.ends_with(KEEPS_MASK) || name.ends_with(DROPS_MASK) {
        return Some(name.ends_with(KEEPS_MASK));
    }
    let option = |key: &str| call.spec.options.get(key).filter(|value| !value.is_null());
    let is_function = name.starts_with("ops.") || call.class() == "TFOpLambda";
    let is_plain_lambda = call.class() == "Lambda" && option("mask").is_none();
    if is_function || is_plain_lambda { Some(false) } else { option("supports_masking")?.as_bool() }
}

/// The resolver finds the app's operator by a node's origin, so the nodes beside it need another.
fn with_origin<T>(call: &Call<'_>, origin: Arc<Origin>, build: impl FnOnce() -> T) -> T {
    let outer = call.builder.origin.replace(origin);
    let built = build();
    call.builder.origin.replace(outer);
    built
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
    let shapes = probed_shapes(call, &trial, inputs)?;
    let shapes = shapes.unwrap_or_else(|| vec![vec![None; inputs.first().map_or(0, Symbol::rank)]; count]);
    let types = shapes.into_iter().map(|shape| (dtype, shape)).collect();
    let outputs = with_origin(call, origin, || builder.node_of_shapes(op, &Vec::from_iter(inputs), types))?;
    let was_guessed = inputs.iter().any(|input| input.shape.contains(&None));
    if was_guessed { outputs.iter().map(|output| checked(call, output)).collect() } else { Ok(outputs) }
}

/// The shape of each output, with those sizes fixed on which all the probes agree.
fn probed_shapes(call: &Call<'_>, trial: &Node, inputs: &[Symbol]) -> Result<Option<Vec<Vec<Dim>>>> {
    let shapes_at = |free: usize| {
        inputs.iter().map(|input| input.shape.iter().map(|size| size.unwrap_or(free)).collect()).collect()
    };
    let probes: Vec<ShapeList> = PROBES.into_iter().chain(FURTHER_PROBES).map(shapes_at).collect();
    let mut answers =
        call.builder.with_graph(|graph| call.model.custom.output_shapes(graph, trial, &probes))?.into_iter();
    let required: Option<Vec<ShapeList>> = answers.by_ref().take(PROBES.len()).collect::<Result<_>>()?;
    let Some(mut shapes) = required.filter(|shapes| !shapes.is_empty()) else { return Ok(None) };
    shapes.extend(answers.filter_map(|answer| answer.ok()?));
    let common = |(output, first): (usize, &Vec<usize>)| {
        let is_common =
            |axis, size| shapes.iter().all(|other| other.get(output).and_then(|it| it.get(axis)) == Some(size));
        first.iter().enumerate().map(|(axis, size)| is_common(axis, size).then_some(*size)).collect()
    };
    Ok(Some(shapes[0].iter().enumerate().map(common).collect()))
}

/// No probes prove that a size is fixed, and later layers build on it. So another size is an error.
fn checked(call: &Call<'_>, output: &Symbol) -> Result<Symbol> {
    // The check passes its input on as a view, which strings cannot be.
    if output.dtype == DType::String || output.shape.iter().all(Option::is_none) {
        return Ok(output.clone());
    }
    let check = EnsureShape { sizes: output.shape.iter().map(|size| size.map_or(-1, |size| size as i64)).collect() };
    let origin = Origin::new("compute_output_shape", &call.spec.name);
    let types = vec![(output.dtype, output.shape.clone())];
    Ok(with_origin(call, origin, || call.builder.node_of_shapes(Arc::new(check), &[output], types))?.remove(0))
}
