//! The operators, one family a file: attributes, checks, shape rule and choice of kernel.

pub(crate) mod missing;
pub(crate) mod movement;
pub(crate) mod quantized;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod window;
