//! The custom operators that the converter puts in language models, with no decomposition.

mod experts;
mod gated_delta;
#[cfg(test)]
mod tests;

pub(crate) use experts::Experts;
pub(crate) use gated_delta::GatedDelta;
