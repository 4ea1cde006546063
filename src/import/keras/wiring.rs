//! How the layers of a Functional model call each other, in the notation of either Keras.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value as Json};

use super::config::untagged;
use super::dialect::Version;
use super::spec::Spec;
use super::tree::{Arguments, Tree};
use crate::error::{Result, ensure, err};

/// One output of one call of one layer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Port {
    pub layer: usize,
    pub call: usize,
    pub output: usize,
}

/// One call of one layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CallId {
    pub layer: usize,
    pub call: usize,
}

impl Port {
    pub fn call_id(&self) -> CallId {
        CallId { layer: self.layer, call: self.call }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Wiring {
    /// The calls of each layer. An input layer has none.
    pub calls: Vec<Vec<Arguments<Port>>>,
    pub inputs: Tree<Port>,
    pub outputs: Tree<Port>,
}

/// What Keras 2 writes in place of a layer's name when a first argument is not a tensor.
pub(super) const CONSTANT: &str = "_CONSTANT_VALUE";

impl Wiring {
    pub fn parse(config: &Map<String, Json>, layers: &[Spec], version: Version) -> Result<Self> {
        let mut parser = Parser { layers, positions: HashMap::new(), first_call: Spec::keras2_first_call };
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
        Ok(Self { calls, inputs: end("input_layers")?, outputs: end("output_layers")? })
    }

    /// For each layer, whether an output depends on it. The others feed only losses and metrics.
    pub fn needed_layers(&self) -> Vec<bool> {
        let (mut needed, mut ports) = (vec![false; self.calls.len()], self.outputs.leaves());
        while let Some(port) = ports.pop() {
            if !std::mem::replace(&mut needed[port.layer], true) {
                ports.extend(self.calls[port.layer].iter().flat_map(Arguments::leaves));
            }
        }
        needed
    }

    /// The calls that the outputs depend on, in the order in which Keras makes them: the farthest from an output first.
    pub fn keras_order(&self) -> Vec<CallId> {
        let mut depths: HashMap<CallId, usize> = HashMap::new();
        let mut layer_depths = vec![0; self.calls.len()];
        // Calls of equal depth keep the order in which this walk first meets them.
        let mut met = Vec::new();
        let mut deepen = |id: CallId, least: usize| {
            let depth = depths.entry(id).or_insert_with(|| {
                met.push(id);
                least
            });
            *depth = least.max(*depth);
            *depth
        };
        for id in self.sources_first().into_iter().rev() {
            // A call is no shallower than any later call of its layer.
            let depth = deepen(id, layer_depths[id.layer]);
            layer_depths[id.layer] = depth;
            for source in self.sources(id) {
                deepen(source, depth + 1);
            }
        }
        met.sort_by_key(|id| Reverse(depths[id]));
        met
    }

    /// The calls that give a call its arguments.
    fn sources(&self, id: CallId) -> Vec<CallId> {
        let ports = self.calls[id.layer].get(id.call).map(Arguments::leaves).unwrap_or_default();
        ports.into_iter().map(Port::call_id).collect()
    }

    /// The calls that the outputs depend on, depth first, each after its sources.
    fn sources_first(&self) -> Vec<CallId> {
        enum Step {
            Enter(CallId),
            Leave(CallId),
        }
        let mut steps: Vec<Step> = self.outputs.leaves().iter().rev().map(|port| Step::Enter(port.call_id())).collect();
        let mut entered = HashSet::new();
        let mut order = Vec::new();
        while let Some(step) = steps.pop() {
            match step {
                Step::Enter(id) if entered.insert(id) => {
                    steps.push(Step::Leave(id));
                    steps.extend(self.sources(id).into_iter().rev().map(Step::Enter));
                }
                Step::Enter(_) => {}
                Step::Leave(id) => order.push(id),
            }
        }
        order
    }
}

struct Parser<'a> {
    layers: &'a [Spec],
    positions: HashMap<&'a str, usize>,
    first_call: fn(&Spec) -> usize,
}

type Named = Vec<(String, Tree<Port>)>;

impl Parser<'_> {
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
    fn keras2(&self, value: &Json, named: &mut Named) -> Result<Tree<Port>> {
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
        let index = |at: usize| parts.get(at)?.as_u64().and_then(|index| usize::try_from(index).ok());
        let (Some(Json::String(name)), Some(call), Some(output)) = (parts.first(), index(1), index(2)) else {
            return Err(err!(InvalidModel, "{} does not name a layer's output", Json::from(parts)));
        };
        let layer = self.positions.get(name.as_str());
        let layer = *layer.ok_or_else(|| err!(InvalidModel, "the model has no layer named {name:?}"))?;
        Ok(Port { layer, call: call.saturating_sub(first_call(&self.layers[layer])), output })
    }
}

fn entries(map: &Map<String, Json>, parse: &mut dyn FnMut(&Json) -> Result<Tree<Port>>) -> Result<Named> {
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
