//! What an operator says of one of its layers.

use crate::kernels::conv::Geometry;
use crate::kernels::conv::convert::Symmetry;
use crate::kernels::epilogue::Activation;
use crate::tensor::TensorType;

/// The number of an input that no node has.
pub(in crate::ops) const ABSENT: usize = usize::MAX;

pub(in crate::ops) struct Spec {
    pub geometry: Geometry,
    /// Only the element types and the quantisation count.
    pub input: TensorType,
    pub output: TensorType,
    /// The numbers of the node's inputs. The bias and the slopes may be [`ABSENT`].
    pub weights: usize,
    pub bias: usize,
    pub slopes: usize,
    pub order: Order,
    /// The axis of the weights that has the channels.
    pub channel_axis: usize,
    pub activation: Activation,
    pub dynamic: DynamicRange,
    pub kind: Kind,
}

/// The operator that a layer stands for. LiteRT rounds the 16-bit results of each in its own way.
#[derive(Clone, Copy, Hash, PartialEq)]
pub(in crate::ops) enum Kind {
    Convolution,
    FullyConnected,
    MatrixProduct,
}

/// How a float input is quantised in each run, if the weights are integers.
#[derive(Clone, Copy)]
pub(in crate::ops) struct DynamicRange {
    pub symmetry: Symmetry,
    /// How many values share a scale: those of a row, or of an image.
    pub row_len: usize,
}

/// Where a tensor keeps each element of the matrix of weights, which has a row for each output channel.
#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub(in crate::ops) enum Order {
    /// One channel after another.
    Channels { depth: usize },
    /// Channels innermost.
    Transposed { channels: usize },
    /// Channels innermost, and the matrix has a row for each tap instead.
    Depthwise { channels: usize },
    /// Signed bytes in patches of [`Self::PATCH_CHANNELS`] by [`Self::PATCH_INPUTS`].
    Shuffled { depth: usize },
    /// The OHWI weights of a transposed convolution, as those of an ordinary one that has a set of channels for each
    /// *phase*, or position within a stride.
    Phases { channels: usize, inputs: usize, axes: [PhaseAxis; 2] },
}

impl Order {
    pub const PATCH_CHANNELS: usize = 4;
    pub const PATCH_INPUTS: usize = 16;

    pub(super) fn is_depthwise(self) -> bool {
        matches!(self, Self::Depthwise { .. })
    }
}

/// One axis of a transposed convolution's window.
#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub(in crate::ops) struct PhaseAxis {
    pub kernel: usize,
    pub dilation: usize,
    pub phases: usize,
    /// Where the first phase lies in the window.
    pub start: usize,
    /// Those of the ordinary convolution.
    pub taps: usize,
}

impl PhaseAxis {
    /// The transposed convolution's tap, if it has one there.
    pub(super) fn stored_tap(self, phase: usize, tap: usize) -> Option<usize> {
        let position = self.start + phase + (self.taps - 1 - tap) * self.phases;
        Some(position / self.dilation).filter(|&tap| position.is_multiple_of(self.dilation) && tap < self.kernel)
    }
}
