//! The operators, one family a file: attributes, the rule that checks a node and gives its shapes, and the choice of
//! kernel.

pub(crate) mod arg_extreme;
pub(crate) mod argmax_pool;
pub(crate) mod binary;
pub(crate) mod bucketize;
pub(crate) mod cast;
#[cfg(feature = "keras")]
pub(crate) mod categories;
pub(crate) mod chain;
pub(crate) mod compare;
pub(crate) mod control;
pub(crate) mod conv;
pub(crate) mod conv3d;
pub(crate) mod cumulative;
pub(crate) mod detection;
#[cfg(any(feature = "graphdef", feature = "keras", feature = "onnx"))]
pub(crate) mod einsum;
pub(crate) mod elementwise;
pub(crate) mod embedding;
#[cfg(any(feature = "graphdef", feature = "keras"))]
pub(crate) mod ensure_shape;
pub(crate) mod fully_connected;
#[cfg(any(feature = "graphdef", feature = "keras"))]
pub(crate) mod grid;
pub(crate) mod hashtable;
pub(crate) mod landmarks;
#[cfg(feature = "language")]
pub(crate) mod language;
mod layer;
pub(crate) mod layer_norm;
pub(crate) mod linear;
pub(crate) mod lookup;
pub(crate) mod lsh_projection;
#[cfg(test)]
mod math_tests;
pub(crate) mod matmul;
pub(crate) mod missing;
pub(crate) mod movement;
pub(crate) mod normalize;
#[cfg(feature = "onnx")]
pub(crate) mod onnx;
pub(crate) mod parts;
pub(crate) mod pool;
pub(crate) mod quantize;
pub(crate) mod quantized;
pub(crate) mod random;
pub(crate) mod real;
pub(crate) mod recurrent;
pub(crate) mod reduce;
#[cfg(any(feature = "graphdef", feature = "keras"))]
pub(crate) mod resample;
pub(crate) mod rescale;
pub(crate) mod resize;
#[cfg(feature = "keras")]
pub(crate) mod scan;
pub(crate) mod segment;
pub(crate) mod select;
pub(crate) mod signal;
pub(crate) mod skip_gram;
pub(crate) mod softmax;
pub(crate) mod strided_product;
#[cfg(feature = "graphdef")]
pub(crate) mod tensorflow;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(feature = "text-classifier")]
pub(crate) mod text_classifier;
pub(crate) mod top_k;
pub(crate) mod unary;
#[cfg(feature = "language")]
pub(crate) mod unpacked;
pub(crate) mod variable;
pub(crate) mod window;

/// The 32-bit values in a cache line. Each part of a kernel's scratch is a multiple of this, so the next is aligned.
const FLOATS_PER_LINE: usize = 16;
