//! The Rust API, as an app uses it.

mod carries;
mod changed_files;
mod custom_operators;
mod entry_points;
mod foreign_files;
mod forks;
mod hostile_files;
mod inputs;
mod limits;
mod loading;
mod new_schema;
mod packing;
mod running;
mod views;
