//! One row for each custom operator that is built in.

mod litert;
mod mediapipe;
#[cfg(feature = "text-classifier")]
mod text_classifier;
mod transpose_bias;

use super::node::Row;

pub(super) const TABLES: &[&[Row]] = &[
    litert::ROWS,
    mediapipe::ROWS,
    transpose_bias::ROWS,
    #[cfg(feature = "text-classifier")]
    text_classifier::ROWS,
];
