//! Transforms, hashing and suppression.

use crate::import::tflite::node::Row;

pub(super) const ROWS: &[Row] = &[];
