//! A depthwise convolution fused with its neighbours.

use super::{Conv, inputs, prepare_layers};
use crate::error::Result;
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::ops::layer::{Layers, Spec};
use crate::tensor::{Shape, TensorType};

/// The node has [`inputs::COUNT`] inputs for each of the three places, of which only the very first is data.
pub(crate) struct ConvBlock {
    /// A dense layer if any, a depthwise one, and a pointwise one if any; each with the type of its output.
    pub layers: [Option<(Conv, TensorType)>; 3],
}

impl ConvBlock {
    /// The three layers, and the shape of the last one's output.
    fn specs(&self, cx: &Operands<'_>) -> Result<([Option<Spec>; 3], Shape)> {
        let mut input = cx.input(inputs::DATA)?.clone();
        let mut specs: [Option<Spec>; 3] = [None, None, None];
        for (place, layer) in self.layers.iter().enumerate() {
            if let Some((conv, output)) = layer {
                let spec = conv.spec(cx, place * inputs::COUNT, input, output.clone())?;
                input = spec.output.clone();
                specs[place] = Some(spec);
            }
        }
        Ok((specs, input.shape))
    }
}

impl Operator for ConvBlock {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let (_, shape) = self.specs(cx)?;
        Ok(Inferred::one(shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let (specs, _) = self.specs(cx)?;
        prepare_layers(cx, Layers::block(cx, specs)?, 2 * inputs::COUNT + inputs::RESIDUAL)
    }
}
