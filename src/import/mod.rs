//! Bytes to graph, and nothing else.

#[cfg(feature = "archive")]
pub(crate) mod archive;
pub(crate) mod flatbuffer;
pub(crate) mod flexbuffer;
#[cfg(feature = "graphdef")]
pub(crate) mod graphdef;
#[cfg(feature = "keras")]
pub(crate) mod keras;
#[cfg(feature = "tfjs-weights")]
pub(crate) mod tfjs_weights;
pub(crate) mod tflite;
