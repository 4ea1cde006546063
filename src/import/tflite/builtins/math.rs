//! Elementwise operators, reductions, pools and the like.

use crate::import::tflite::node::Row;

pub(super) const ROWS: &[Row] = &[];
