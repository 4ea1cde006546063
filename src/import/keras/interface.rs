//! A model's inputs and outputs, as an app sees them.

use std::collections::HashSet;

use super::call::{Lowering, Outputs};
use super::config::{self, Config};
use super::spec::Spec;
use super::tree::Tree;
use super::wiring::Port;
use crate::error::{Result, ensure, err};
use crate::graph::Signature;
use crate::import::builder::{Dim, Symbol};
use crate::tensor::DType;

/// The element type and shape of an input.
pub(crate) type InputType = (DType, Vec<Dim>);

/// The name of a model's one signature, as a conversion to `.tflite` would give it.
const SIGNATURE: &str = "serving_default";

/// What a layer's config says of its input, if anything.
pub(super) fn declared_input(layer: &Spec) -> Result<Option<InputType>> {
    let config = Config::new(&layer.options);
    let is_input = layer.is("InputLayer");
    let mut shape = ["batch_shape", "batch_input_shape", "build_input_shape"]
        .into_iter()
        .find_map(|key| config.shape(key).transpose())
        .transpose()?;
    if shape.is_none() {
        let unbatched = config.shape("input_shape")?.or(if is_input { config.shape("shape")? } else { None });
        let batch = config.optional_size("batch_size")?;
        shape = unbatched.map(|sizes| [vec![batch], sizes].concat());
    }
    let built = layer.envelope.get("build_config").and_then(|built| built.as_object());
    let shape = shape.or_else(|| Config::new(built?).shape("input_shape").ok()?);
    if is_input && config.flag("ragged", false)? {
        return Err(config.unsupported("ragged").within(layer));
    }
    let dtype = match layer.python_class() {
        "TextVectorization" | "StringLookup" => DType::String,
        "InputLayer" => {
            config.get("dtype").map_or(Ok(DType::F32), config::dtype).map_err(|error| error.within(layer))?
        }
        _ => config
            .get("dtype")
            .and_then(|dtype| config::dtype(dtype).ok())
            .filter(|dtype| !dtype.is_float())
            .unwrap_or(DType::F32),
    };
    Ok(shape.map(|shape| (dtype, shape)))
}

/// The layers that take a model's inputs, arranged as the inputs are.
fn input_layers(spec: &Spec) -> Result<Tree<&Spec>> {
    match (&spec.wiring, spec.children.first()) {
        (Some(wiring), _) => wiring.inputs.map(&mut |port: &Port| Ok(&spec.children[port.layer])),
        (None, Some(first)) if spec.is("Sequential") && first.is_container() => input_layers(first),
        (None, Some(first)) if spec.is("Sequential") && declared_input(first)?.is_some() => Ok(first.into()),
        _ => Ok(spec.into()),
    }
}

/// Whether the config says what the model is called with.
pub(super) fn knows_inputs(spec: &Spec) -> bool {
    input_layers(spec)
        .is_ok_and(|layers| layers.leaves().iter().all(|layer| !matches!(declared_input(layer), Ok(None))))
}

/// Makes the graph's inputs: those that are `given`, or else those that the config declares.
pub(super) fn inputs(model: &Lowering<'_>, given: &[InputType]) -> Result<Tree<Symbol>> {
    let spec = &model.saved.spec;
    let builder = &model.builder;
    let layers = input_layers(spec)?;
    let is_wired = layers.leaves().iter().all(|layer| layer.is("InputLayer"));
    if !is_wired && !given.is_empty() {
        let input = |(index, (dtype, shape)): (usize, &InputType)| {
            builder.input(&format!("input_{index}"), *dtype, shape.clone())
        };
        return Ok(Tree::list_of(given.iter().enumerate().map(input).collect()).unpacked());
    }
    let wanted = layers.leaves().len();
    let mut given = given.iter();
    ensure!([0, wanted].contains(&given.len()), InvalidArgument, "the model has {wanted} inputs, got {}", given.len());
    layers.map(&mut |layer| {
        let unknown =
            || err!(InvalidModel, "{layer} does not state the shape of its input: give it when the model is built");
        let (dtype, shape) = given.next().cloned().map_or_else(|| declared_input(layer)?.ok_or_else(unknown), Ok)?;
        Ok(builder.input(if is_wired { &layer.name } else { "input_0" }, dtype, shape))
    })
}

/// Makes the graph's outputs. Those in a dict are named by their keys, and the others after their layers.
pub(super) fn signature(model: &Lowering<'_>, inputs: &Tree<Symbol>, outputs: &Outputs) -> Result<Signature> {
    let spec = &model.saved.spec;
    let builder = &model.builder;
    let ports = spec.wiring.as_ref().map(|wiring| wiring.outputs.leaves()).unwrap_or_default();
    let last = if spec.is("Sequential") { spec.children.last().unwrap_or(spec) } else { spec };
    let mut signature = Signature { name: SIGNATURE.to_owned(), subgraph: 0, inputs: Vec::new(), outputs: Vec::new() };
    let mut taken = HashSet::new();
    for (key, input) in inputs.keyed_leaves() {
        let id = builder.value_of(input)?;
        let name = builder.with_graph(|graph| key.unwrap_or(&graph[id].name).to_owned());
        builder.with_graph(|graph| graph[id].name = name.as_str().into());
        taken.insert(name.clone());
        signature.inputs.push((name, id));
    }
    for (index, (key, output)) in outputs.keyed_leaves().into_iter().enumerate() {
        let layer = ports.get(index).map_or(last, |port| &spec.children[port.layer]);
        let stem = key.unwrap_or(&layer.name);
        let names = [stem.to_owned()].into_iter().chain((1..).map(|number| format!("{stem}:{number}")));
        let name = names.into_iter().find(|name| taken.insert(name.clone())).unwrap_or_default();
        let output = if builder.name(output, &name) { output.clone() } else { output.alias()? };
        builder.name(&output, &name);
        signature.outputs.push((name, builder.output(&output)?));
    }
    ensure!(!signature.outputs.is_empty(), InvalidModel, "the model has no outputs");
    Ok(signature)
}
