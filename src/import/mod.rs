//! Bytes to graph, and nothing else.

pub(crate) mod flatbuffer;
pub(crate) mod tflite;
