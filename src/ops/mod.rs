//! The operators, one family a file: attributes, checks, shape rule and choice of kernel.

pub(crate) mod argmax_pool;
pub(crate) mod control;
pub(crate) mod detection;
pub(crate) mod embedding;
pub(crate) mod hashtable;
pub(crate) mod landmarks;
pub(crate) mod lsh_projection;
pub(crate) mod missing;
pub(crate) mod movement;
pub(crate) mod quantized;
pub(crate) mod random;
pub(crate) mod signal;
pub(crate) mod skip_gram;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(feature = "text-classifier")]
pub(crate) mod text_classifier;
pub(crate) mod variable;
pub(crate) mod window;
