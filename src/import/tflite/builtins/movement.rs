//! Operators that move data or compute shapes.

use crate::import::tflite::node::Row;

pub(super) const ROWS: &[Row] = &[];
