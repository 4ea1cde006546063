//! The Rust API, as an app uses it.

mod changed_files;
mod custom_operators;
mod entry_points;
mod hostile_files;
mod inputs;
mod limits;
mod loading;
mod running;
mod views;
