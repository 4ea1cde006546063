//! Finds things by position or by name, and says what there is when it cannot.

use std::fmt::{self, Write};

use super::TensorInfo;
use crate::error::{Error, err};
use crate::graph::{Subgraph, ValueId};

/// Which input or output is meant. A `usize` and a `&str` both convert into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key<'a> {
    /// A position, from zero.
    Index(usize),
    /// The name in a signature, or the tensor's own.
    Name(&'a str),
}

impl From<usize> for Key<'_> {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

impl<'a> From<&'a str> for Key<'a> {
    fn from(name: &'a str) -> Self {
        Self::Name(name)
    }
}

impl<'a> From<&'a String> for Key<'a> {
    fn from(name: &'a String) -> Self {
        Self::Name(name)
    }
}

impl Key<'_> {
    /// The error for a key that matches none of `tensors`, each of which is a `role`.
    #[cold]
    pub(crate) fn absent(self, role: &str, tensors: &[TensorInfo]) -> Error {
        let names = list(&mut tensors.iter().map(TensorInfo::name));
        match self {
            Self::Index(index) => {
                err!(IndexOutOfRange, "there is no {role} {index}: the model has {} ({names})", tensors.len())
            }
            Self::Name(name) => err!(NotFound, "there is no {role} '{}': the model has {names}", name.escape_debug()),
        }
    }
}

/// The tensor with this name. As in TensorFlow, `name` and `name:0` are the same.
pub(crate) fn find_value(graph: &Subgraph, name: &str) -> Option<ValueId> {
    let find = |name: &str| graph.values.iter().position(|value| *value.name == *name).map(ValueId);
    find(name).or_else(|| name.strip_suffix(":0").map_or_else(|| find(&format!("{name}:0")), find))
}

/// Quoted names for a message, cut short if there are very many.
pub(crate) fn list(names: &mut dyn ExactSizeIterator<Item = &str>) -> impl fmt::Display + use<> {
    const MOST: usize = 32;
    let count = names.len();
    let mut text = String::new();
    for (index, name) in names.take(MOST).enumerate() {
        let _ = write!(text, "{}'{}'", if index == 0 { "" } else { ", " }, name.escape_debug());
    }
    match count {
        0 => "none".to_owned(),
        1..=MOST => text,
        _ => format!("{text} and {} more", count - MOST),
    }
}
