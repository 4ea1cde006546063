//! Plans a graph for the shapes of its inputs, and runs the plans.

mod arena;
mod engine;
mod executor;
mod plan;
mod profile;

pub(crate) use engine::Engine;
pub(crate) use executor::Executor;
pub use profile::NodeProfile;
