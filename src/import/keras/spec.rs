//! A parsed config: a tree of layers, each with its class and options.

use std::collections::HashMap;
use std::fmt;

use serde_json::{Map, Value as Json};

use super::config::{is_among, is_off, items};
use super::dialect::Version;
use super::wiring::Wiring;
use super::{operations, registry};
use crate::error::{Result, bail, ensure};

/// The most layers in a config, nested ones included.
const MOST_LAYERS: usize = 100_000;
const MOST_OUTPUTS: usize = 1024;

/// Where a layer's behaviour comes from.
#[derive(Clone, Debug)]
pub(crate) enum Class {
    Builtin(registry::Builtin),
    /// A Keras 3 operation, such as `keras.ops.add`.
    Operation,
    /// The name under which the app registered it.
    Custom(String),
    /// The name under which the app would have to.
    Unknown(String),
}

#[derive(Clone, Debug)]
pub(crate) struct Spec {
    pub class: Class,
    /// As the config spells it.
    pub class_name: String,
    pub name: String,
    /// The options, less the children.
    pub options: Map<String, Json>,
    /// What stands beside the options: `module`, `inbound_nodes`, `build_config` and so on.
    pub envelope: Map<String, Json>,
    pub children: Vec<Spec>,
    /// The option of the parent that holds this layer.
    pub role: &'static str,
    pub wiring: Option<Wiring>,
    /// Equal among the copies of a layer that several models share.
    pub identity: usize,
    /// How many of its outputs the model around it needs; at least one.
    pub used_outputs: usize,
}

impl Spec {
    pub fn parse(config: Json, version: Version, is_registered: &dyn Fn(&str) -> bool) -> Result<Self> {
        Parser { version, is_registered, count: 0, shared: HashMap::new() }.spec(config, "")
    }

    /// The name that Python gives the class, whatever alias the config uses.
    pub fn python_class(&self) -> &str {
        match &self.class {
            Class::Builtin(builtin) => builtin.name,
            _ => self.class_name.rsplit('>').next().unwrap_or_default(),
        }
    }

    /// The name that Keras knows a custom class by, with its package.
    pub fn registered_name(&self) -> &str {
        self.envelope.get("registered_name").and_then(Json::as_str).unwrap_or(&self.class_name)
    }

    pub fn is(&self, builtin: &str) -> bool {
        matches!(&self.class, Class::Builtin(class) if class.name == builtin)
    }

    pub fn is_container(&self) -> bool {
        self.is("Functional") || self.is("Sequential")
    }

    pub fn is_trainable(&self) -> bool {
        self.options.get("trainable") != Some(&Json::Bool(false))
    }

    pub fn child(&self, role: &str) -> Result<&Self> {
        match self.children.iter().find(|child| child.role == role) {
            Some(child) => Ok(child),
            None => bail!(InvalidModel, "the option '{role}' is missing"),
        }
    }

    /// The name by which other layers refer to this one.
    pub fn wired_name(&self) -> &str {
        self.envelope.get("name").and_then(Json::as_str).unwrap_or(&self.name)
    }

    /// The number that Keras 2 gives a layer's first call. A model that knows its inputs has called itself once.
    pub fn keras2_first_call(&self) -> usize {
        let knows_inputs = |first: &Self| first.is("InputLayer") || first.options.contains_key("batch_input_shape");
        usize::from(self.is("Functional") || (self.is("Sequential") && self.children.first().is_some_and(knows_inputs)))
    }

    /// The same for Keras 3, which counts so only where it lists a model's outputs.
    pub fn keras3_first_call(&self) -> usize {
        usize::from(self.is("Functional"))
    }

    /// Visits this layer and all within it, parents first.
    pub fn visit<'a>(&'a self, visitor: &mut dyn FnMut(&'a Self)) {
        visitor(self);
        self.children.iter().for_each(|child| child.visit(visitor));
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "layer '{}' ({})", self.name.escape_debug(), self.class_name.escape_debug())
    }
}

/// A class's name as Keras writes it in the names of layers and of weight groups: `PReLU` becomes `p_re_lu`.
pub(super) fn snake_case(class: &str) -> String {
    let letters: Vec<char> = class.chars().filter(|&letter| letter.is_alphanumeric() || letter == '_').collect();
    let mut snake = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let is_lower = |at: usize| letters.get(at).is_some_and(char::is_ascii_lowercase);
        if at > 0 && letter.is_ascii_uppercase() && (is_lower(at - 1) || is_lower(at + 1)) {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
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
        let class = self.class(&class_name, &name, &options, &envelope);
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

    fn class(&self, class: &str, name: &str, options: &Map<String, Json>, envelope: &Map<String, Json>) -> Class {
        let text = |key| envelope.get(key).and_then(Json::as_str);
        let module = text("module").unwrap_or_default();
        let registered = text("registered_name").unwrap_or(class);
        // An HDF5 file gives no modules. There, what tells an operation is that it cannot be frozen.
        let is_bare = self.version == Version::Keras3 && module.is_empty() && !options.contains_key("trainable");
        let is_wired = envelope.contains_key("inbound_nodes") && !options.contains_key("dtype");
        let takes_list =
            envelope.get("inbound_nodes").is_some_and(|nodes| nodes[0]["args"][0][0].get("config").is_some());
        let is_bare_operation = is_bare && is_wired && operations::exists(class);
        if module.starts_with("keras.src.ops")
            || (is_bare_operation && (registry::find(class).is_none() || (!takes_list && operations::is_binary(class))))
        {
            let name = format!("ops.{class}");
            return match ((self.is_registered)(&name), operations::exists(class)) {
                (true, _) => Class::Custom(name),
                (false, true) => Class::Operation,
                (false, false) => Class::Unknown(name),
            };
        }
        let unqualified = registered.rsplit('>').next().unwrap_or_default();
        // Lambdas all have one class, so a stand-in goes by the layer's name, or by the function's.
        let function = options.get("function").and_then(|function| function.as_str().or(function["config"].as_str()));
        let by_function = matches!(class, "Lambda" | "TFOpLambda");
        let names = [
            Some(name).filter(|_| by_function),
            function.filter(|_| by_function),
            Some(registered),
            Some(unqualified),
            registry::class_of(class),
        ];
        if let Some(found) = names.into_iter().flatten().find(|name| (self.is_registered)(name)) {
            return Class::Custom(found.to_owned());
        }
        // A class of the user's own may have the name of a built-in one.
        let is_keras = module.is_empty()
            || ["keras", "tf_keras", "tensorflow"].contains(&module.split('.').next().unwrap_or_default());
        let is_graph = ["layers", "input_layers", "output_layers"].iter().all(|&key| options.contains_key(key));
        let builtin = match registered {
            // A subclass that only builds a graph in its constructor saves that graph.
            _ if is_graph => registry::find("Functional"),
            "Custom>CustomScaleLayer" => registry::find(unqualified),
            _ => registry::find(class).filter(|_| is_keras && !registered.contains('>')),
        };
        match builtin {
            Some(builtin) if builtin.name == "Lambda" => Class::Unknown(name.to_owned()),
            Some(builtin) => Class::Builtin(builtin),
            None => Class::Unknown(registered.to_owned()),
        }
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
            let wiring = Wiring::parse(&spec.options, &spec.children, self.version)?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn class_names_are_snake_cased_as_keras_does() {
        let classes = ["PReLU", "Conv2DTranspose", "ConvLSTM2D", "SimpleRNNCell", "RMSNormalization", "GRU"];
        let expected = ["p_re_lu", "conv2d_transpose", "conv_lstm2d", "simple_rnn_cell", "rms_normalization", "gru"];
        assert_eq!(classes.map(snake_case), expected);
    }
}
