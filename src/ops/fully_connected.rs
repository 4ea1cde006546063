//! The fully connected layer.

use super::conv::{inputs, prepare_layer};
use super::layer::{Copies, Kind, Order, Spec, dynamic_range};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Clamp;
use crate::kernels::conv::Geometry;
use crate::kernels::conv::convert::Symmetry;
use crate::kernels::epilogue::Activation;
use crate::tensor::Shape;

/// `input * weights^T + bias`, with the inputs of [`inputs`]. The input is cut into rows as long as the weights'.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FullyConnected {
    /// Whether the output keeps the input's leading dimensions, or is a matrix.
    pub keep_dims: bool,
    pub activation: Activation,
    /// How the file asks for a float input to be quantised for integer weights. [`dynamic_range`] has the last word.
    pub symmetry: Symmetry,
    pub weights: WeightOrder,
    /// Whether all the rows of such an input share one scale and zero point, as in ONNX.
    #[cfg(feature = "onnx")]
    pub has_one_scale: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WeightOrder {
    /// `[outputs, inputs]`.
    Plain,
    /// `[inputs, outputs]`.
    Transposed,
    /// `[outputs, inputs]`, stored as signed bytes in blocks of 4 by 16.
    Shuffled,
}

impl FullyConnected {
    /// A layer that keeps the input's leading dimensions.
    pub fn new(clamp: Clamp) -> Self {
        Self {
            keep_dims: true,
            activation: Activation::Clamp(clamp),
            symmetry: Symmetry::Symmetric,
            weights: WeightOrder::Plain,
            #[cfg(feature = "onnx")]
            has_one_scale: false,
        }
    }

    pub(super) fn prepare_with(&self, cx: &Prepare<'_>, copies: Copies) -> Result<Prepared> {
        prepare_layer(cx, self.spec(cx)?, copies)
    }

    fn spec(&self, cx: &Operands<'_>) -> Result<Spec> {
        cx.expect_arity(2..=inputs::COUNT, 1)?;
        let input = cx.input(inputs::DATA)?;
        let weights = &cx.input(inputs::WEIGHTS)?.shape;
        let [first, second] = weights.fixed()?;
        let (channels, depth, order, channel_axis) = match self.weights {
            WeightOrder::Plain => (first, second, Order::Channels { depth: second }, 0),
            WeightOrder::Transposed => (second, first, Order::Transposed { channels: second }, 1),
            WeightOrder::Shuffled => {
                let fills_patches = first % Order::PATCH_CHANNELS == 0 && second % Order::PATCH_INPUTS == 0;
                ensure!(fills_patches, ShapeMismatch, "weights {weights} cannot be shuffled");
                (first, second, Order::Shuffled { depth: second }, 0)
            }
        };
        let fits = match input.shape.last() {
            last if self.keep_dims || depth == 0 => last == Some(&depth),
            _ => input.shape.elements() % depth == 0,
        };
        ensure!(fits, ShapeMismatch, "weights {weights} do not fit the input {}", input.shape);
        let leading = &input.shape[..input.shape.rank().saturating_sub(1)];
        let rows = input.shape.elements().checked_div(depth).unwrap_or(leading.iter().product());
        let shape: Shape = if self.keep_dims { leading } else { std::slice::from_ref(&rows) }
            .iter()
            .copied()
            .chain([channels])
            .collect();
        shape.checked_elements()?;
        let dynamic = dynamic_range::of_fully_connected(cx, depth, self.symmetry);
        #[cfg(feature = "onnx")]
        let dynamic = match self.has_one_scale {
            true => super::layer::DynamicRange { row_len: rows * depth, ..dynamic },
            false => dynamic,
        };
        Ok(Spec {
            geometry: Geometry::matrix(rows, depth, channels),
            input: input.clone(),
            output: cx.output(0)?.with_shape(shape),
            weights: inputs::WEIGHTS,
            bias: inputs::BIAS,
            slopes: inputs::SLOPES,
            order,
            channel_axis,
            activation: self.activation,
            dynamic,
            kind: Kind::FullyConnected,
        })
    }
}

impl Operator for FullyConnected {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        Ok(Inferred::one(self.spec(cx)?.output.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        self.prepare_with(cx, Copies::WhereQuicker)
    }
}
