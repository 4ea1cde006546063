//! TensorFlow graphs and TF.js models, through the Rust API. `tests/tensorflow` holds the operators to TensorFlow's.
#![cfg(feature = "graphdef")]

mod bad_files;
mod control_flow;
mod flex;
pub mod nodes;
mod one_node;
mod operators;
mod quantized;
mod requests;
mod signals;
mod strange_operands;
mod text;
mod vision;
