//! One row for each custom operator that is built in.

mod litert;
mod mediapipe;
#[cfg(feature = "text-classifier")]
mod text_classifier;

use super::node::Row;

pub(super) const TABLES: &[&[Row]] = &[
    litert::ROWS,
    mediapipe::ROWS,
    #[cfg(feature = "text-classifier")]
    text_classifier::ROWS,
];
