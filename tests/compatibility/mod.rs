//! Runs the frozen Rust client. `check.sh` runs the others.
#![cfg(feature = "png")]

#[path = "frozen/client.rs"]
mod client;
