//! Plans a graph for the shapes of its inputs, and runs the plans.
//!
//! A new shape is *inferred* by the optimiser's rules, *placed* by [`plan`] and [`placement`], and *bound* to addresses
//! by the [`executor`].

mod arena;
mod engine;
mod executor;
mod forecast;
mod memory;
mod placement;
mod plan;
mod profile;
mod run;

pub(crate) use engine::Engine;
pub(crate) use executor::Executor;
pub(crate) use plan::Carry;
pub use profile::NodeProfile;
