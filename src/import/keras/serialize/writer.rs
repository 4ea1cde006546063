//! What the parts of the serialiser share.

use std::collections::HashMap;
use std::fmt::Display;

use crate::error::{Error, err};
use crate::import::keras::call::Trace;
use crate::import::keras::dialect::{Dialect, Version};

pub(super) struct Writer {
    /// The Keras to write for.
    pub form: Version,
    /// The Keras that wrote the config.
    pub dialect: Dialect,
    /// Whether those two differ.
    pub translates: bool,
    /// The outputs of each layer, by its identity, if the config tells them.
    pub traces: HashMap<usize, Trace>,
    /// How many times each layer appears.
    pub copies: HashMap<usize, usize>,
}

impl Writer {
    pub fn refusal(&self, what: &dyn Display) -> Error {
        err!(Unsupported, "the form of Keras {} cannot express {what}", self.form.number())
    }
}
