//! The Rust API, as an app uses it.

mod carries;
mod changed_files;
mod custom_operators;
mod entry_points;
mod forks;
mod hostile_files;
mod inputs;
mod limits;
mod loading;
mod running;
mod views;
