//! A depthwise convolution fused with its neighbours.

use super::{Conv, inputs, prepare_layers};
use crate::error::{Result, err};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::conv::Trio;
use crate::ops::layer::{Layers, Spec};
use crate::tensor::TensorType;

// The places in a block.
const EXPAND: usize = 0;
const DEPTHWISE: usize = 1;
const PROJECT: usize = 2;

/// The node has [`inputs::COUNT`] inputs for each of the three places, of which only the very first is data.
pub(crate) struct ConvBlock {
    /// A dense layer if any, a depthwise one, and a pointwise one if any; each with the type of its output.
    pub layers: [Option<(Conv, TensorType)>; 3],
}

impl ConvBlock {
    fn specs(&self, cx: &Operands<'_>) -> Result<Trio<Spec>> {
        let mut image = cx.input(inputs::DATA)?.clone();
        let mut spec_at = |place: usize| -> Result<Option<Spec>> {
            let Some((conv, output)) = &self.layers[place] else { return Ok(None) };
            let spec = conv.spec(cx, place * inputs::COUNT, image.clone(), output.clone())?;
            image = spec.output.clone();
            Ok(Some(spec))
        };
        Ok(Trio {
            expand: spec_at(EXPAND)?,
            main: spec_at(DEPTHWISE)?.ok_or_else(|| err!(Internal, "a block has no depthwise layer"))?,
            project: spec_at(PROJECT)?,
        })
    }
}

impl Operator for ConvBlock {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let specs = self.specs(cx)?;
        Ok(Inferred::one(specs.project.unwrap_or(specs.main).output.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        prepare_layers(cx, Layers::block(cx, self.specs(cx)?)?, PROJECT * inputs::COUNT + inputs::RESIDUAL)
    }
}
