//! Typed reading of the objects in a pipeline file.

use std::ops::RangeInclusive;
use std::sync::Arc;

use serde_json::Value;

use crate::error::{Error, Result, err};

pub(in crate::pipeline) type Object = serde_json::Map<String, Value>;

/// An object whose keys are all known. A key whose value is `null` counts as absent.
#[derive(Clone, Copy)]
pub(in crate::pipeline) struct Fields<'a>(&'a Object);

/// The error for a value of the wrong kind.
pub(in crate::pipeline) fn wrong(key: &str, wanted: &str, value: &Value) -> Error {
    const SHOWN: usize = 60;
    let shown: String = value.to_string().chars().take(SHOWN).collect();
    err!(InvalidArgument, "'{key}' wants {wanted}, got {shown}")
}

pub(in crate::pipeline) fn missing(key: &str) -> Error {
    err!(InvalidArgument, "'{key}' is missing")
}

pub(in crate::pipeline) fn to_number(value: &Value) -> Option<f32> {
    value.as_f64().map(|number| number as f32).filter(|number| number.is_finite())
}

pub(in crate::pipeline) fn to_numbers<const N: usize>(value: &Value) -> Option<[f32; N]> {
    value.as_array()?.iter().map(to_number).collect::<Option<Vec<_>>>()?.try_into().ok()
}

pub(in crate::pipeline) fn to_indices(value: &Value) -> Option<Vec<usize>> {
    value.as_array()?.iter().map(|index| usize::try_from(index.as_u64()?).ok()).collect()
}

pub(in crate::pipeline) fn to_strings(value: &Value) -> Option<Vec<Arc<str>>> {
    value.as_array()?.iter().map(|text| text.as_str().map(Arc::from)).collect()
}

impl<'a> Fields<'a> {
    /// Fails on a key that is in none of the `known` lists.
    pub fn new(object: &'a Object, known: &[&[&str]]) -> Result<Self> {
        let known = known.concat();
        match object.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(err!(
                InvalidArgument,
                "unknown key '{}'; the keys here are {}",
                key.escape_debug(),
                known.join(", ")
            )),
            None => Ok(Self(object)),
        }
    }

    /// For reading the key that decides which others are known.
    pub fn unchecked(object: &'a Object) -> Self {
        Self(object)
    }

    pub fn get(self, key: &str) -> Option<&'a Value> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    /// The value as `read` sees it. If `read` gives nothing, the error says what was `wanted`.
    pub fn read<T>(self, key: &str, wanted: &str, read: impl FnOnce(&'a Value) -> Option<T>) -> Result<Option<T>> {
        self.get(key).map(|value| read(value).ok_or_else(|| wrong(key, wanted, value))).transpose()
    }

    pub fn text(self, key: &str) -> Result<Option<&'a str>> {
        self.read(key, "a string", Value::as_str)
    }

    pub fn texts(self, key: &str) -> Result<Option<Vec<&'a str>>> {
        self.read(key, "a list of strings", |value| value.as_array()?.iter().map(Value::as_str).collect())
    }

    pub fn flag(self, key: &str) -> Result<Option<bool>> {
        self.read(key, "true or false", Value::as_bool)
    }

    pub fn number(self, key: &str) -> Result<Option<f32>> {
        self.read(key, "a number", to_number)
    }

    pub fn count(self, key: &str, range: RangeInclusive<usize>) -> Result<Option<usize>> {
        let wanted = format!("a whole number from {} to {}", range.start(), range.end());
        self.read(key, &wanted, |value| usize::try_from(value.as_u64()?).ok().filter(|count| range.contains(count)))
    }

    pub fn object(self, key: &str) -> Result<Option<&'a Object>> {
        self.read(key, "an object", Value::as_object)
    }

    /// The choice that the key names, or else the first.
    pub fn choice<T: Copy>(self, key: &str, choices: &[(&str, T)]) -> Result<T> {
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        Ok(choices[self.position(key, &names)?].1)
    }

    fn position(self, key: &str, names: &[&str]) -> Result<usize> {
        let find = |value: &Value| names.iter().position(|name| Some(*name) == value.as_str());
        Ok(self.read(key, &format!("one of {}", names.join(", ")), find)?.unwrap_or(0))
    }
}
