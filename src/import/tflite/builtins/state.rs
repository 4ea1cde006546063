//! Control flow, variables, tables and random numbers.

use crate::import::tflite::node::Row;

pub(super) const ROWS: &[Row] = &[];
