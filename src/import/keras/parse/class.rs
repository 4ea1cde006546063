//! Decides where a layer's behaviour comes from: the app, an operation of Keras 3, or the registry.

use serde_json::{Map, Value as Json};

use crate::import::keras::dialect::Version;
use crate::import::keras::objects::{DROPS_MASK, KEEPS_MASK};
use crate::import::keras::spec::Class;
use crate::import::keras::{lambda, operations, registry};

/// The parts of a layer's config.
pub(super) struct Unclassified<'a> {
    pub class: &'a str,
    pub name: &'a str,
    pub options: &'a Map<String, Json>,
    pub envelope: &'a Map<String, Json>,
}

impl Unclassified<'_> {
    pub fn class(&self, version: Version, is_registered: &dyn Fn(&str) -> bool) -> Class {
        if self.is_operation(version) {
            let name = format!("ops.{}", self.class);
            return if is_registered(&name) {
                Class::Custom(name)
            } else if operations::exists(self.class) {
                Class::Operation
            } else {
                Class::Unknown(name)
            };
        }
        let spellings = |name: &str| [KEEPS_MASK, DROPS_MASK, ""].map(|suffix| format!("{name}{suffix}"));
        if let Some(name) = self.custom_names().into_iter().flat_map(spellings).find(|name| is_registered(name)) {
            return Class::Custom(name);
        }
        match self.builtin() {
            Some("Lambda") if !lambda::is_builtin(self.options) => Class::Unknown(self.name.to_owned()),
            Some(builtin) => Class::Builtin(builtin),
            None => Class::Unknown(self.registered_name().to_owned()),
        }
    }

    /// Empty in an HDF5 file, which gives no modules.
    fn module(&self) -> &str {
        self.envelope.get("module").and_then(Json::as_str).unwrap_or_default()
    }

    /// The class with its package, as in `Demo>ScaleShift`.
    fn registered_name(&self) -> &str {
        self.envelope.get("registered_name").and_then(Json::as_str).unwrap_or(self.class)
    }

    fn unqualified_name(&self) -> &str {
        self.registered_name().rsplit('>').next().unwrap_or_default()
    }

    fn is_operation(&self, version: Version) -> bool {
        if !self.module().is_empty() || version != Version::Keras3 {
            return self.module().starts_with("keras.src.ops");
        }
        // With no module, what tells an operation is that it is called, yet cannot be frozen and has no type.
        let Some(calls) = self.envelope.get("inbound_nodes") else { return false };
        let has_layer_options = self.options.contains_key("trainable") || self.options.contains_key("dtype");
        if has_layer_options || !operations::exists(self.class) {
            return false;
        }
        // Where both have one name, as with `Add`, the layer takes a list and the operation takes two tensors.
        let takes_list = calls[0]["args"][0][0].get("config").is_some();
        registry::class_of(self.class).is_none() || (operations::is_binary(self.class) && !takes_list)
    }

    /// The names under which the app may have registered it, the most particular first.
    fn custom_names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        // Lambdas all have one class, so a stand-in goes by the layer's name, or by the function's.
        if matches!(self.class, "Lambda" | "TFOpLambda") {
            names.push(self.name);
            names.extend(
                self.options.get("function").and_then(|function| function.as_str().or(function["config"].as_str())),
            );
        }
        names.extend([self.registered_name(), self.unqualified_name()]);
        names.extend(registry::class_of(self.class));
        names
    }

    fn builtin(&self) -> Option<&'static str> {
        // A subclass that only builds a graph in its constructor saves that graph.
        if ["layers", "input_layers", "output_layers"].iter().all(|&key| self.options.contains_key(key)) {
            return registry::class_of("Functional");
        }
        // `keras.applications` registers this one as a user would.
        if self.registered_name() == "Custom>CustomScaleLayer" {
            return registry::class_of(self.unqualified_name());
        }
        // A class of the user's own may have the name of a built-in one.
        let package = self.module().split('.').next().unwrap_or_default();
        let is_from_keras =
            matches!(package, "" | "keras" | "tf_keras" | "tensorflow" | "tensorflow_model_optimization");
        registry::class_of(self.class).filter(|_| is_from_keras && !self.registered_name().contains('>'))
    }
}
