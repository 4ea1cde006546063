//! Serin runs trained neural networks inside an app.

mod error;
mod graph;
mod import;
mod kernels;
mod ops;
mod optimize;
mod runtime;
mod tensor;
mod threads;

pub use error::{Error, ErrorKind, Result};
pub use runtime::NodeProfile;
pub use tensor::{DType, Element, Quantization};
