//! TensorFlow graphs and TF.js models, through the Rust API. `tests/tensorflow` holds the operators to TensorFlow's.
#![cfg(feature = "graphdef")]

mod bad_files;
mod control_flow;
mod nodes;
mod requests;
#[path = "../support/mod.rs"]
mod support;
