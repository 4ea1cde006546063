//! ONNX models, through the Rust API. The scripts beside this file hold the operators to ONNX Runtime's.
#![cfg(feature = "onnx")]

mod bad_files;
mod conversions;
mod files;
mod graphs;
