//! Bytes to graph, and nothing else.

pub(crate) mod flatbuffer;
#[cfg(feature = "tfjs-weights")]
pub(crate) mod tfjs_weights;
pub(crate) mod tflite;
