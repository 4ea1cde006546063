//! One row for each custom operator that is built in.

mod litert;
mod mediapipe;

use super::node::Row;

pub(super) const TABLES: &[&[Row]] = &[litert::ROWS, mediapipe::ROWS];
