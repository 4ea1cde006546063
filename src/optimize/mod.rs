//! Graph to graph, one pass a file, in three stages.
//!
//! | Stage | Holds for | Runs |
//! |---|---|---|
//! | [`mod@simplify`] | Any input shapes, on any machine | Once for a model |
//! | [`recognize`] | Any machine | Once for an interpreter |
//! | [`fuse`] | The CPU kernels | Once for an interpreter |
//!
//! The last two need shapes. They record what they learnt from them as [`findings`], and the [`Specializer`] reuses
//! their result for any later shapes that give the same findings.

mod editor;
#[cfg(test)]
mod elementwise_tests;
#[cfg(feature = "language")]
mod file_weights;
mod findings;
mod fold;
mod fuse;
mod invariants;
mod lists;
#[cfg(feature = "language")]
mod loosen;
mod margins;
mod prune;
mod recognize;
#[cfg(test)]
mod reuse_tests;
mod simplify;
mod specializer;
#[cfg(feature = "speech")]
mod stepwise;
#[cfg(test)]
mod tests;
mod twins;
mod weighted;

#[cfg(feature = "language")]
pub(crate) use file_weights::leave_weights_in_file;
pub(crate) use invariants::with_invariants;
#[cfg(feature = "language")]
pub(crate) use loosen::{Axis, flattened, loosen};
pub(crate) use simplify::{cut, inline_calls, reserve, simplify};
pub(crate) use specializer::{Specialized, Specializer};
#[cfg(feature = "speech")]
pub(crate) use stepwise::{Stepwise, stepwise};
