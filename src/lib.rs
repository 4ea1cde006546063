//! Serin runs trained neural networks inside an app.
//!
//! Load a [`Model`], create an [`Interpreter`], set its inputs, invoke it, and read each output as a [`TensorView`].
//! `docs/rust.md` is the guide.
#![cfg_attr(arm32_neon, feature(stdarch_arm_neon_intrinsics))]
#![cfg_attr(
    not(all(feature = "graphdef", feature = "keras", feature = "onnx", feature = "pipeline")),
    allow(dead_code, reason = "some variants of operators serve one importer; CI lints a build that has them all")
)]

mod error;
mod graph;
mod import;
mod interpreter;
#[cfg(feature = "keras")]
pub mod keras;
mod kernels;
#[cfg(feature = "language")]
pub mod language;
mod limits;
mod load;
mod model;
mod ops;
mod optimize;
#[cfg(feature = "pipeline")]
pub mod pipeline;
mod runtime;
mod tensor;
#[cfg(feature = "tokenizers")]
#[cfg_attr(not(feature = "language"), allow(dead_code, unused_imports, reason = "only language models decode"))]
mod text;
mod threads;
mod trim;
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
pub use threads::{CancelToken, Guarded, Task, at_callers_priority};
pub use view::{Scalar, TensorBuf, TensorView, TensorViewMut};

/// The version of this library.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The manual's examples are tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
#[doc = include_str!("../docs/custom-operators.md")]
#[doc = include_str!("../docs/limits.md")]
#[doc = include_str!("../docs/state.md")]
#[cfg_attr(feature = "language", doc = include_str!("../docs/language-models.md"))]
struct Manual;
