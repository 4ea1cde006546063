//! Models of every format that are built to do harm. The fuzzer in `fuzz/` looks for more.
#![cfg(all(feature = "graphdef", feature = "keras", feature = "text"))]

mod nesting;
mod sizes;
mod slow;

use serin::{Interpreter, Limit, Model, ModelOptions, Result};

fn load(file: impl AsRef<[u8]>) -> Result<Model> {
    ModelOptions::new().limit(Limit::MemoryBytes, 4 << 20).load_bytes(file.as_ref())
}

/// Loads and invokes, with inputs of zeros.
fn run(file: impl AsRef<[u8]>) -> Result<Interpreter> {
    let mut interpreter = Interpreter::new(&load(file)?)?;
    interpreter.invoke().map(|()| interpreter)
}

fn graph(nodes: &[Vec<serde_json::Value>]) -> String {
    serde_json::json!({"modelTopology": {"node": nodes.concat()}}).to_string()
}
