//! Typed access to the small objects that configure each stage.

use serde_json::Value;

use crate::error::{Error, Result, bail, ensure, err};

/// An object of the file. A key whose value is null counts as absent.
#[derive(Clone, Copy)]
pub(super) struct Settings<'a> {
    pub value: &'a Value,
    /// What the object is, for messages.
    pub role: &'a str,
}

impl<'a> Settings<'a> {
    pub fn get(self, key: &'a str) -> Option<Self> {
        self.value.get(key).filter(|value| !value.is_null()).map(|value| Self { value, role: key })
    }

    pub fn optional<T>(self, key: &'a str, read: impl FnOnce(&'a Value) -> Option<T>) -> Result<Option<T>> {
        self.get(key).map(|field| read(field.value).ok_or_else(|| self.invalid(key))).transpose()
    }

    pub fn required<T>(self, key: &'a str, read: impl FnOnce(&'a Value) -> Option<T>) -> Result<T> {
        self.optional(key, read)?.ok_or_else(|| self.invalid(key))
    }

    pub fn flag(self, key: &'a str, default: bool) -> Result<bool> {
        Ok(self.optional(key, Value::as_bool)?.unwrap_or(default))
    }

    pub fn text(self, key: &'a str) -> Result<&'a str> {
        self.required(key, Value::as_str)
    }

    /// A prefix, a suffix or a replacement. Each may be copied once for every character of a text, so it is short.
    pub fn affix(self, key: &'a str, default: &'a str) -> Result<String> {
        const LONGEST_AFFIX: usize = 64;
        let affix = self.optional(key, Value::as_str)?.unwrap_or(default);
        ensure!(affix.len() <= LONGEST_AFFIX, LimitExceeded, "'{key}' is longer than {LONGEST_AFFIX} bytes");
        Ok(affix.to_owned())
    }

    pub fn character(self, key: &'a str) -> Result<char> {
        self.required(key, |value| value.as_str()?.parse().ok())
    }

    pub fn kind(self) -> Result<&'a str> {
        self.text("type")
    }

    /// The steps of the stage `key`, with any sequences, which list theirs under `list_key`, made flat.
    pub fn steps(self, key: &'a str, list_key: &'a str) -> Result<Vec<Self>> {
        const MOST_STEPS: usize = 64;
        let mut steps = Vec::new();
        let mut unread = Vec::from_iter(self.get(key));
        while let Some(step) = unread.pop() {
            if step.kind()? == "Sequence" {
                let list = step.required(list_key, Value::as_array)?;
                unread.extend(list.iter().rev().map(|value| Self { value, role: key }));
            } else {
                steps.push(step);
            }
        }
        if steps.len() > MOST_STEPS {
            bail!(LimitExceeded, "the {key} has more than {MOST_STEPS} steps");
        }
        Ok(steps)
    }

    pub fn invalid(self, key: &str) -> Error {
        err!(InvalidValue, "the {} has no valid '{key}'", self.role)
    }

    pub fn unsupported(self, name: &str) -> Error {
        err!(Unsupported, "Serin lacks the {} '{}'", self.role, name.escape_debug())
    }
}

pub(super) fn as_id(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

pub(super) fn as_count(value: &Value) -> Option<usize> {
    value.as_u64()?.try_into().ok()
}
