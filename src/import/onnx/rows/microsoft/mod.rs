//! The operators that ONNX Runtime's optimiser and quantiser write.

pub(super) mod attention;
pub(super) mod fused;
pub(super) mod narrow;
pub(super) mod quantized;
