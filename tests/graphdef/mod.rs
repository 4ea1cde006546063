//! TensorFlow graphs and TF.js models, through the Rust API. `tests/tensorflow` holds the operators to TensorFlow's.
#![cfg(feature = "graphdef")]

mod bad_files;
mod control_flow;
pub mod nodes;
mod operators;
mod requests;
