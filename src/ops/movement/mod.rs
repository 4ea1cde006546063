//! Operators that move elements without computing on them, and so take every element type.

mod blocks;
mod carrier;
mod diagonal;
mod fill;
mod gather;
mod indices;
mod join;
mod moves;
mod one_hot;
mod pad;
mod range;
mod reduce_window;
mod reorder;
mod replace;
mod reshape;
mod scatter;
mod shape;
mod slice;
mod sparse;
mod split;
mod spread;
#[cfg(test)]
mod tests;
mod windows;

pub(crate) use blocks::{BatchToSpace, DepthToSpace, SpaceToBatch, SpaceToDepth};
pub(crate) use diagonal::{MatrixDiag, MatrixSetDiag};
pub(crate) use fill::{Fill, ZerosLike};
pub(crate) use gather::{Gather, GatherNd};
pub(crate) use indices::IndexInput;
pub(crate) use join::{Concat, Pack};
pub(crate) use one_hot::OneHot;
pub(crate) use pad::{MirrorPad, Pad};
pub(crate) use range::Range;
pub(crate) use reduce_window::ReduceWindow;
pub(crate) use reorder::{BroadcastTo, Permute, Reverse, ReverseSequence, Tile, Transpose};
pub(crate) use replace::ReplaceRow;
pub(crate) use reshape::{Bitcast, ExpandDims, Identity, Reshape, Squeeze};
pub(crate) use scatter::ScatterIntoZeros;
#[cfg(any(test, feature = "graphdef", feature = "onnx"))]
pub(crate) use scatter::ScatterNd;
pub(crate) use shape::{BroadcastArgs, Measure};
pub(crate) use slice::{DynamicUpdateSlice, Slice, StridedSlice};
pub(crate) use sparse::{SparseToDense, Where, is_zero};
pub(crate) use split::{Split, SplitV, Unpack};
pub(crate) use spread::{Dilate, Spacing, Spread};
pub(crate) use windows::{GatherWindows, ScatterWindows, WindowIndexing};
