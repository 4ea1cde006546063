//! Frozen TensorFlow graphs and TF.js graph models.
//!
//! A file is read into a [`Program`], which is lowered anew for each choice of feeds and fetches. So, as in
//! TensorFlow, only the nodes that a request needs matter to it.

mod attrs;
mod body;
mod files;
pub(crate) mod flex;
mod flow;
mod json;
mod lower;
mod node;
mod program;
mod proto;
mod request;
mod rows;
mod types;

pub(crate) use files::read;
pub(crate) use program::Program;
