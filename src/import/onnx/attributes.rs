//! A node's attributes. One that no row has asked for may change the result, so it makes the node unsupported.

use std::cell::Cell;

use super::lower::Frame;
use super::proto::{self, Attribute};
use crate::error::{Result, ensure, err};
use crate::tensor::{MAX_ELEMENTS, MAX_RANK};

/// Those that ask for precision which Serin has anyway, that matter only to training or to types that it lacks, or
/// that are hints.
const HARMLESS: [&str; 9] = [
    "chunk_size",
    "consumed_inputs",
    "momentum",
    "precision",
    "ratio",
    "round_mode",
    "saturate",
    "softmax_precision",
    "stash_type",
];

pub(super) struct Attributes<'a>(Vec<Named<'a>>);

struct Named<'a> {
    name: &'a str,
    value: &'a Attribute,
    is_read: Cell<bool>,
}

impl<'a> Attributes<'a> {
    /// Resolves those that refer to the call that the node is within.
    pub fn new(node: &'a proto::Node, frame: Frame<'a>) -> Self {
        let resolve = |own: &'a Attribute| {
            if own.reference.is_empty() {
                return Some(own);
            }
            let (given, defaults) = frame.arguments?;
            given.get(&own.reference).or_else(|| defaults.iter().find(|default| default.name == own.reference))
        };
        let named = |own: &'a Attribute| Some(Named { name: &own.name, value: resolve(own)?, is_read: false.into() });
        Self(node.attributes.iter().filter_map(named).collect())
    }

    pub fn get(&self, name: &str) -> Option<&'a Attribute> {
        let named = self.0.iter().find(|named| named.name == name)?;
        named.is_read.set(true);
        Some(named.value)
    }

    pub fn require(&self, name: &str) -> Result<&'a Attribute> {
        self.get(name).ok_or_else(|| err!(InvalidModel, "the attribute '{name}' is missing"))
    }

    pub fn check_all_are_read(&self) -> Result<()> {
        // Tools keep notes of their own under names that start with an underscore.
        let matters = |named: &&Named<'_>| !(HARMLESS.contains(&named.name) || named.name.starts_with('_'));
        match self.0.iter().filter(matters).find(|named| !named.is_read.get()) {
            Some(named) => Err(err!(Unsupported, "Serin lacks its attribute '{}'", named.name.escape_debug())),
            None => Ok(()),
        }
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.get(name).map_or(default, |attribute| attribute.int)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.int(name, 0) != 0
    }

    pub fn float(&self, name: &str, default: f32) -> f64 {
        self.get(name).map_or(default, |attribute| attribute.float).into()
    }

    /// A positive number that is small enough to multiply by a size. With no `default`, it is required.
    pub fn count(&self, name: &str, default: Option<i64>) -> Result<i64> {
        let count = default.map_or_else(|| Ok(self.require(name)?.int), |default| Ok(self.int(name, default)))?;
        ensure!((1..=MAX_ELEMENTS as i64).contains(&count), InvalidModel, "'{name}' cannot be {count}");
        Ok(count)
    }

    /// A list of axes or sizes, which is empty if the attribute is absent.
    pub fn ints(&self, name: &str) -> Result<Vec<i64>> {
        let ints = self.get(name).map_or(&[][..], |attribute| &attribute.ints);
        ensure!(ints.len() <= 2 * MAX_RANK, LimitExceeded, "'{name}' has more entries than a tensor has axes");
        Ok(ints.to_vec())
    }

    /// What the attribute's text stands for. The first choice is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let Some(attribute) = self.get(name) else { return Ok(choices[0].1) };
        let chosen = choices.iter().find(|(text, _)| text.as_bytes() == attribute.text);
        chosen.map(|&(_, value)| value).ok_or_else(|| lacking(name, &attribute.text))
    }
}

pub(super) fn lacking(name: &str, text: &[u8]) -> crate::error::Error {
    err!(Unsupported, "Serin lacks the {name} '{}'", text.escape_ascii())
}
