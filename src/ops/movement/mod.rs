//! Operators that move elements without computing on them, and so take every element type.

mod blocks;
mod carrier;
mod fill;
mod gather;
mod indices;
mod join;
mod moves;
mod pad;
mod reorder;
mod reshape;
mod shape;
mod slice;
mod split;

pub(crate) use blocks::{BatchToSpace, DepthToSpace, SpaceToBatch, SpaceToDepth};
pub(crate) use fill::{Fill, ZerosLike};
pub(crate) use gather::{Gather, GatherNd};
pub(crate) use join::{Concat, Pack};
pub(crate) use pad::{Dilate, MirrorPad, Pad, Spacing, Spread};
pub(crate) use reorder::{BroadcastTo, Reverse, ReverseSequence, Tile, Transpose};
pub(crate) use reshape::{Bitcast, ExpandDims, Identity, Reshape, Squeeze};
pub(crate) use shape::{BroadcastArgs, Measure};
pub(crate) use slice::{DynamicUpdateSlice, Slice, StridedSlice};
pub(crate) use split::{Split, SplitV, Unpack};
