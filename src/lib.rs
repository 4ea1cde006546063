//! Serin runs trained neural networks inside an app.

mod error;
mod graph;
mod import;
mod interpreter;
mod kernels;
mod limits;
mod load;
mod model;
mod ops;
mod optimize;
#[cfg(feature = "pipeline")]
pub mod pipeline;
mod runtime;
mod tensor;
mod threads;
mod view;

pub use error::{Error, ErrorKind, Result};
pub use half;
pub use interpreter::{CustomOperator, Evaluation, Interpreter, InterpreterOptions, Resolver};
pub use limits::Limit;
pub use load::{LoadHandler, Progress, Request};
pub use model::{Key, Model, ModelOptions, NodeInfo, Signature, TensorInfo};
pub use ndarray;
pub use runtime::NodeProfile;
pub use tensor::{DType, Element, Quantization};
pub use threads::{CancelToken, Task};
pub use view::{Scalar, TensorBuf, TensorView, TensorViewMut};

/// The version of this library.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
