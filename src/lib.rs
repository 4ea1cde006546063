//! Serin runs trained neural networks inside an app.

mod error;
mod graph;
mod import;
mod interpreter;
mod kernels;
mod model;
mod ops;
mod optimize;
mod runtime;
mod tensor;
mod threads;

pub use error::{Error, ErrorKind, Result};
pub use interpreter::Interpreter;
pub use model::{Model, ModelOptions};
pub use runtime::NodeProfile;
pub use tensor::{DType, Element, Quantization};
