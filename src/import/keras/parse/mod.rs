//! Parses a config into a tree of layers.

mod class;
mod unknown;
mod wiring;

use std::collections::HashMap;

use serde_json::{Map, Value as Json};

pub(super) use unknown::expect_all_known;

use super::config::{is_among, is_off, items};
use super::dialect::Version;
use super::spec::{Class, Spec, snake_case};
use crate::error::{Result, bail, ensure};
use class::Unclassified;

/// The most layers in a config, nested ones included.
const MOST_LAYERS: usize = 100_000;

/// The most outputs that a custom layer is taken to have, however high a number the model reads.
const MOST_OUTPUTS: usize = 1024;

/// `is_registered` says whether the app has a custom object of some name.
pub(super) fn spec(config: Json, version: Version, is_registered: &dyn Fn(&str) -> bool) -> Result<Spec> {
    Parser { version, is_registered, count: 0, shared: HashMap::new() }.spec(config, "")
}

struct Parser<'a> {
    version: Version,
    is_registered: &'a dyn Fn(&str) -> bool,
    count: usize,
    shared: HashMap<u64, usize>,
}

impl Parser<'_> {
    fn spec(&mut self, config: Json, role: &'static str) -> Result<Spec> {
        self.count += 1;
        ensure!(self.count <= MOST_LAYERS, LimitExceeded, "the config is past the limit of {MOST_LAYERS} layers");
        let Json::Object(mut envelope) = config else { bail!(InvalidModel, "a layer's config is not a JSON object") };
        let Some(Json::String(class_name)) = envelope.remove("class_name") else {
            bail!(InvalidModel, "a layer's config has no 'class_name'");
        };
        let options = match envelope.remove("config") {
            Some(Json::Object(options)) => options,
            // Before Keras 2.2.3, a Sequential model's config was its list of layers.
            Some(layers @ Json::Array(_)) => Map::from_iter([("layers".to_owned(), layers)]),
            None | Some(Json::Null) => Map::new(),
            Some(_) => bail!(InvalidModel, "the 'config' of a {class_name:?} is not a JSON object"),
        };
        let name = [&options, &envelope].into_iter().find_map(|map| map.get("name")?.as_str());
        let name = name.map_or_else(|| format!("{}_{}", snake_case(&class_name), self.count), str::to_owned);
        let shared = [&envelope, &options].into_iter().find_map(|map| map.get("shared_object_id")?.as_u64());
        let identity = shared.map_or(self.count, |id| *self.shared.entry(id).or_insert(self.count));
        let class = Unclassified { class: &class_name, name: &name, options: &options, envelope: &envelope }
            .class(self.version, self.is_registered);
        let mut spec = Spec {
            class,
            class_name,
            name,
            options,
            envelope,
            children: Vec::new(),
            role,
            wiring: None,
            identity,
            used_outputs: 1,
        };
        spec.options.remove("shared_object_id");
        self.children(&mut spec).map_err(|error| if role.is_empty() { error } else { error.within(&spec) })?;
        Ok(spec)
    }

    fn children(&mut self, spec: &mut Spec) -> Result<()> {
        if !matches!(spec.class, Class::Builtin(_)) {
            return Ok(());
        }
        if spec.is("Bidirectional") && spec.options.get("backward_layer").is_none_or(Json::is_null) {
            let mut backward = spec.options.get("layer").cloned().unwrap_or_default();
            forget_sharing(&mut backward);
            if let Some(options) = backward.get_mut("config").and_then(Json::as_object_mut) {
                let reversed = options.get("go_backwards").is_none_or(is_off);
                options.insert("go_backwards".to_owned(), reversed.into());
            }
            spec.options.insert("backward_layer".to_owned(), backward);
        }
        if spec.is("RNN") {
            drop_copies_of_cell_options(&mut spec.options);
        }
        for role in ["layers", "layer", "backward_layer", "cell", "cells", "linear_model", "dnn_model"] {
            let configs = match spec.options.remove(role) {
                Some(Json::Array(configs)) => configs,
                other => other.iter().flat_map(items).cloned().collect(),
            };
            for config in configs {
                spec.children.push(self.spec(config, role)?);
            }
        }
        if spec.is("Functional") {
            let wiring = wiring::parse(&spec.options, &spec.children, self.version)?;
            for port in wiring.calls.iter().flatten().flat_map(|call| call.leaves()).chain(wiring.outputs.leaves()) {
                let used = &mut spec.children[port.layer].used_outputs;
                *used = (*used).max(port.output.min(MOST_OUTPUTS - 1) + 1);
            }
            spec.wiring = Some(wiring);
        }
        Ok(())
    }
}

/// TF.js repeats the options of an `RNN`'s cell beside the cell, a stack's `cells` among them, and never reads them.
fn drop_copies_of_cell_options(options: &mut Map<String, Json>) {
    let Some(Json::Object(of_cell)) = options.get("cell").map(|cell| &cell["config"]) else { return };
    let is_copy = |key: &&String| {
        !is_among(key, "name trainable dtype batch_input_shape") && options.get(*key) == of_cell.get(*key)
    };
    let copies: Vec<String> = of_cell.keys().filter(is_copy).cloned().collect();
    for key in copies {
        options.remove(&key);
    }
}

/// Makes a copy of a config stand for new layers.
fn forget_sharing(config: &mut Json) {
    match config {
        Json::Object(map) => {
            map.remove("shared_object_id");
            map.values_mut().for_each(forget_sharing);
        }
        Json::Array(items) => items.iter_mut().for_each(forget_sharing),
        _ => {}
    }
}
