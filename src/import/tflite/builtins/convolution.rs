//! Convolutions and matrix products.

use crate::import::tflite::node::Row;

pub(super) const ROWS: &[Row] = &[];
