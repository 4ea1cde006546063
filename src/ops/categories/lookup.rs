//! Numbers keys by a fixed vocabulary.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::{Hasher, infer_numbers, number_each};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};

pub(crate) struct Vocabulary {
    pub numbers: HashMap<Vec<u8>, i64>,
    /// The numbers that other keys share. If there are none, such a key is an error.
    pub unknown: Range<usize>,
    pub spread: Hasher,
}

impl Vocabulary {
    pub(super) fn number(&self, key: &[u8]) -> Result<i64> {
        if let Some(&number) = self.numbers.get(key) {
            return Ok(number);
        }
        ensure!(!self.unknown.is_empty(), InvalidValue, "{:?} is not in the vocabulary", String::from_utf8_lossy(key));
        Ok(self.unknown.start as i64 + self.spread.bin(key, self.unknown.len()))
    }
}

pub(crate) struct Lookup(pub Arc<Vocabulary>);

impl Operator for Lookup {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        infer_numbers(cx)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let vocabulary = self.0.clone();
        number_each(cx, move |key| vocabulary.number(key))
    }
}
