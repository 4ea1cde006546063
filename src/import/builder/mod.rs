//! How importers add nodes to a graph. Nothing here knows a file format.
//!
//! - [`AddNodes`] appends one node. It is all that a format needs whose operators are Serin's own, as in `.tflite`.
//! - `Unranked` composes operators on values of which only the element type is known, as in a TensorFlow graph.
//! - `Symbol` composes them on values whose rank is known, as in Keras, and asks the operators' rules for the sizes.
//! - `Term` writes formulas that hold for any rank, by way of nodes that work on shapes, as an ONNX graph needs.

#[cfg(feature = "keras")]
mod arithmetic;
#[cfg(feature = "keras")]
mod dims;
#[cfg(feature = "keras")]
mod movement;
mod nodes;
#[cfg(feature = "keras")]
mod products;
#[cfg(feature = "keras")]
mod rules;
#[cfg(feature = "keras")]
mod slicing;
#[cfg(feature = "keras")]
mod symbol;
#[cfg(feature = "onnx")]
mod term;
#[cfg(all(test, feature = "keras"))]
mod tests;
#[cfg(feature = "graphdef")]
mod unranked;

pub(super) use nodes::AddNodes;
#[cfg(feature = "onnx")]
pub(super) use term::{Sheet, Term, position, sizes};
#[cfg(feature = "graphdef")]
pub(super) use unranked::Unranked;
#[cfg(feature = "keras")]
pub(super) use {
    dims::{Dim, ShapeText, agree, fixed},
    products::Window,
    rules::Trials,
    slicing::Index,
    symbol::{Builder, LateConstant, Symbol},
};
