//! Bytes to graph, and nothing else.

#[cfg(feature = "archive")]
pub(crate) mod archive;
pub(crate) mod flatbuffer;
#[cfg(feature = "tfjs-weights")]
pub(crate) mod tfjs_weights;
pub(crate) mod tflite;
