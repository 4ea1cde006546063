//! One view of the operators that have weights and an epilogue.

use std::sync::Arc;

use super::editor::Editor;
use crate::graph::Operator;
use crate::kernels::epilogue::Activation;
use crate::ops::conv::{Conv, TransposeConv, inputs};
use crate::ops::fully_connected::{FullyConnected, WeightOrder};

#[derive(Clone, Copy)]
pub(super) enum Weighted {
    Conv(Conv),
    Transposed(TransposeConv),
    FullyConnected(FullyConnected),
}

impl Weighted {
    pub fn of(editor: &Editor<'_>, index: usize) -> Option<Self> {
        let node = editor.node(index)?;
        (node.op_as().copied().map(Self::Conv))
            .or(node.op_as().copied().map(Self::Transposed))
            .or(node.op_as().copied().map(Self::FullyConnected))
    }

    pub fn activation(mut self) -> Activation {
        *self.activation_mut()
    }

    pub fn with_activation(mut self, activation: Activation) -> Arc<dyn Operator> {
        *self.activation_mut() = activation;
        match self {
            Self::Conv(op) => Arc::new(op),
            Self::Transposed(op) => Arc::new(op),
            Self::FullyConnected(op) => Arc::new(op),
        }
    }

    /// Whether the channels are the last axis of the weights, and not the first.
    pub fn has_channels_last(self) -> bool {
        match self {
            Self::Conv(conv) => conv.is_depthwise,
            Self::Transposed(_) => false,
            Self::FullyConnected(layer) => layer.weights == WeightOrder::Transposed,
        }
    }

    /// The number of output channels, if the weights are a constant.
    pub fn channels(self, editor: &Editor<'_>, index: usize) -> Option<usize> {
        let shape = editor.constant(editor.input(index, inputs::WEIGHTS)?)?.shape.as_ref()?;
        if self.has_channels_last() { shape.last() } else { shape.first() }.copied()
    }

    /// Whether the node can take slopes, which a transposed convolution has no input for.
    pub fn takes_slopes(self) -> bool {
        !matches!(self, Self::Transposed(_))
    }

    pub fn takes_residual(self) -> bool {
        matches!(self, Self::FullyConnected(_) | Self::Conv(Conv { is_depthwise: false, .. }))
    }

    fn activation_mut(&mut self) -> &mut Activation {
        match self {
            Self::Conv(op) => &mut op.activation,
            Self::Transposed(op) => &mut op.activation,
            Self::FullyConnected(op) => &mut op.activation,
        }
    }
}
