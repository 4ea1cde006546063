//! Parses the calls of a Functional model's layers, in the notation of either Keras.

use std::collections::HashMap;

use serde_json::{Map, Value as Json};

use crate::error::{Result, ensure, err};
use crate::import::keras::config::untagged;
use crate::import::keras::dialect::Version;
use crate::import::keras::spec::Spec;
use crate::import::keras::tree::{Arguments, Tree};
use crate::import::keras::wiring::{CONSTANT, Port, Wiring};

pub(super) fn parse(config: &Map<String, Json>, layers: &[Spec], version: Version) -> Result<Wiring> {
    let mut parser = CallParser { layers, positions: HashMap::new(), first_call: Spec::keras2_first_call };
    for (position, layer) in layers.iter().enumerate() {
        let name = layer.wired_name();
        let is_new = parser.positions.insert(name, position).is_none();
        ensure!(is_new, InvalidModel, "two layers are named {name:?}");
    }
    let mut calls = Vec::new();
    for layer in layers {
        let nodes = layer.envelope.get("inbound_nodes").and_then(Json::as_array).map_or(&[][..], Vec::as_slice);
        let parsed = nodes.iter().map(|node| parser.call(node)).collect::<Result<_>>();
        calls.push(parsed.map_err(|error| error.within(layer))?);
    }
    if version == Version::Keras3 {
        parser.first_call = Spec::keras3_first_call;
    }
    let end = |key: &str| {
        let ports = parser.keras2(config.get(key).unwrap_or(&Json::Null), &mut Vec::new())?;
        ensure!(!ports.leaves().is_empty(), InvalidModel, "'{key}' names no layer");
        Ok(ports.unpacked())
    };
    Ok(Wiring { calls, inputs: end("input_layers")?, outputs: end("output_layers")? })
}

struct CallParser<'a> {
    layers: &'a [Spec],
    positions: HashMap<&'a str, usize>,
    first_call: fn(&Spec) -> usize,
}

type NamedArguments = Vec<(String, Tree<Port>)>;

impl CallParser<'_> {
    fn call(&self, node: &Json) -> Result<Arguments<Port>> {
        let (Some(Json::Array(positional)), Some(Json::Object(named))) = (node.get("args"), node.get("kwargs")) else {
            let mut named = Vec::new();
            return Ok(Arguments { positional: vec![self.keras2(node, &mut named)?.unpacked()], named });
        };
        Ok(Arguments {
            positional: positional.iter().map(|value| self.keras3(value)).collect::<Result<_>>()?,
            named: entries(named, &mut |value| self.keras3(value))?,
        })
    }

    /// A tensor is `[layer, call, output]`, and those of the first argument each repeat the other arguments.
    fn keras2(&self, value: &Json, named: &mut NamedArguments) -> Result<Tree<Port>> {
        let parts = untagged(value).as_array().map_or(&[][..], Vec::as_slice);
        let [Json::String(layer), Json::Number(_), output, rest @ ..] = parts else {
            return nested(value, &mut |item| self.keras2(item, named));
        };
        if let [Json::Object(others)] = rest {
            *named = entries(others, &mut |value| self.keras2(value, &mut Vec::new()))?;
        }
        if layer == CONSTANT {
            return Ok(Tree::Plain(output.clone()));
        }
        self.port(parts, self.first_call).map(Tree::Leaf)
    }

    fn keras3(&self, value: &Json) -> Result<Tree<Port>> {
        match value["class_name"].as_str() {
            Some("__keras_tensor__") => {
                let history = untagged(&value["config"]["keras_history"]).as_array();
                self.port(history.map_or(&[], Vec::as_slice), |_| 0).map(Tree::Leaf)
            }
            Some("__slice__") => self.keras3(&value["config"]),
            _ => nested(value, &mut |item| self.keras3(item)),
        }
    }

    fn port(&self, parts: &[Json], first_call: fn(&Spec) -> usize) -> Result<Port> {
        let invalid = || err!(InvalidModel, "{} does not name a layer's output", Json::from(parts));
        let index = |number: &Json| number.as_u64().and_then(|index| usize::try_from(index).ok()).ok_or_else(invalid);
        let [Json::String(name), call, output, ..] = parts else { return Err(invalid()) };
        let call = index(call)?;
        let output = index(output)?;
        let layer = self.positions.get(name.as_str());
        let layer = *layer.ok_or_else(|| err!(InvalidModel, "the model has no layer named {name:?}"))?;
        Ok(Port { layer, call: call.saturating_sub(first_call(&self.layers[layer])), output })
    }
}

fn entries(map: &Map<String, Json>, parse: &mut dyn FnMut(&Json) -> Result<Tree<Port>>) -> Result<NamedArguments> {
    map.iter().map(|(key, value)| Ok((key.clone(), parse(value)?))).collect()
}

/// Parses the items of a list or a dict. One that holds no tensor stays plain.
fn nested(value: &Json, parse: &mut dyn FnMut(&Json) -> Result<Tree<Port>>) -> Result<Tree<Port>> {
    let tree = match untagged(value) {
        Json::Array(items) => Tree::List(items.iter().map(parse).collect::<Result<_>>()?),
        Json::Object(map) => Tree::dict(entries(map, parse)?),
        _ => return Ok(Tree::Plain(value.clone())),
    };
    Ok(if tree.leaves().is_empty() { Tree::Plain(value.clone()) } else { tree })
}
