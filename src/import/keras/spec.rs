//! A parsed config: a tree of layers, each with its class and options.

use std::fmt;

use serde_json::{Map, Value as Json};

use super::wiring::Wiring;
use crate::error::{Result, bail};

/// Where a layer's behaviour comes from.
#[derive(Clone, Debug)]
pub(crate) enum Class {
    /// Its name in the registry.
    Builtin(&'static str),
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
    /// The name that Python gives the class, whatever alias the config uses.
    pub fn python_class(&self) -> &str {
        match &self.class {
            Class::Builtin(name) => name,
            _ => self.class_name.rsplit('>').next().unwrap_or_default(),
        }
    }

    /// The name that Keras knows a custom class by, with its package.
    pub fn registered_name(&self) -> &str {
        self.envelope.get("registered_name").and_then(Json::as_str).unwrap_or(&self.class_name)
    }

    pub fn is(&self, builtin: &str) -> bool {
        matches!(self.class, Class::Builtin(name) if name == builtin)
    }

    pub fn is_custom(&self) -> bool {
        matches!(self.class, Class::Custom(_))
    }

    /// Whether this layer, or any within it, is custom.
    pub fn has_custom(&self) -> bool {
        self.is_custom() || self.children.iter().any(Self::has_custom)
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
