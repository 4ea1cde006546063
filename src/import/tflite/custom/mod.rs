//! One row for each custom operator that is built in.

#[cfg(feature = "language")]
mod language;
mod litert;
mod mediapipe;
#[cfg(feature = "text-classifier")]
mod text_classifier;

use super::node::Row;

pub(super) const TABLES: &[&[Row]] = &[
    #[cfg(feature = "language")]
    language::ROWS,
    litert::ROWS,
    mediapipe::ROWS,
    #[cfg(feature = "text-classifier")]
    text_classifier::ROWS,
];
