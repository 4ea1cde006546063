//! Two-dimensional convolutions of NHWC images.

mod block;
#[cfg(test)]
mod epilogue_tests;
#[cfg(test)]
mod matrix_tests;
#[cfg(test)]
mod shortcut_tests;
#[cfg(test)]
mod skipping_tests;
#[cfg(test)]
mod tests;
mod transposed;

pub(crate) use block::ConvBlock;
pub(crate) use transposed::{TransposeConv, TransposedSize};

use super::layer::{Copies, Kind, Layers, Order, Spec, can_fuse, dynamic_range, streamed};
use super::window::Stepping;
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::kernels::Clamp;
use crate::kernels::conv::Geometry;
use crate::kernels::epilogue::Activation;
use crate::tensor::{DType, Shape, TensorType};

/// The inputs of every operator that has weights. Only the optimiser adds the last two.
pub(crate) mod inputs {
    pub const DATA: usize = 0;
    pub const WEIGHTS: usize = 1;
    pub const BIAS: usize = 2;
    /// For `Activation::Prelu`: one slope, or one for each channel.
    pub const SLOPES: usize = 3;
    /// Floats to add before the activation. They have the output's shape, or fewer channels.
    pub const RESIDUAL: usize = 4;
    pub const COUNT: usize = 5;
}

/// A convolution. The weights are OHWI, with as many groups as the image has times their input channels; if it is
/// depthwise they are `[1, height, width, output channels]`. The bias is optional.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Conv {
    /// Along the rows, then the columns.
    pub stepping: [Stepping; 2],
    pub is_depthwise: bool,
    pub activation: Activation,
}

impl Conv {
    pub fn new(stepping: [Stepping; 2], clamp: Clamp) -> Self {
        Self { stepping, is_depthwise: false, activation: Activation::Clamp(clamp) }
    }

    pub fn depthwise(stepping: [Stepping; 2], clamp: Clamp) -> Self {
        Self { is_depthwise: true, ..Self::new(stepping, clamp) }
    }

    pub fn geometry(&self, input: &Shape, weights: &Shape) -> Result<Geometry> {
        let [batch, height, width, in_channels] = input.fixed()?;
        let [first, kernel_height, kernel_width, last] = weights.fixed()?;
        let out_channels = if self.is_depthwise { last } else { first };
        let group_inputs = if self.is_depthwise { first } else { last };
        let groups = in_channels.checked_div(group_inputs).unwrap_or(0);
        let has_whole_groups = groups > 0 && groups * group_inputs == in_channels && out_channels % groups == 0;
        let fits = has_whole_groups && (group_inputs == 1 || !self.is_depthwise);
        ensure!(fits, ShapeMismatch, "weights {weights} do not fit the image {input}");
        let rows = self.stepping[0].slide(height, kernel_height)?;
        let columns = self.stepping[1].slide(width, kernel_width)?;
        let geometry = Geometry { batch, rows, columns, in_channels, out_channels, groups };
        output_shape(&geometry).checked_elements()?;
        Ok(geometry)
    }

    /// The layer's sizes, if it can be part of a [`ConvBlock`].
    pub fn fusable_geometry(&self, input: &TensorType, weights: &TensorType, output: DType) -> Option<Geometry> {
        let geometry = self.geometry(&input.shape, &weights.shape).ok()?;
        let has_work = geometry.macs() > 0;
        (has_work && can_fuse(input.dtype, weights, output, self.is_depthwise, geometry.groups)).then_some(geometry)
    }

    /// The layer whose inputs are numbered from `base`.
    fn spec(&self, cx: &Operands<'_>, base: usize, input: TensorType, output: TensorType) -> Result<Spec> {
        let weights = cx.input(base + inputs::WEIGHTS)?;
        let geometry = self.geometry(&input.shape, &weights.shape)?;
        let (order, channel_axis) = match self.is_depthwise {
            true => (Order::Depthwise { channels: geometry.out_channels }, 3),
            false => (Order::Channels { depth: weights.shape[1..].iter().product() }, 0),
        };
        let dynamic = match self.is_depthwise {
            true => dynamic_range::of_depthwise_convolution(&geometry),
            false => dynamic_range::of_convolution(cx, &geometry),
        };
        Ok(Spec {
            geometry,
            dynamic,
            kind: Kind::Convolution,
            input,
            output: TensorType { shape: output_shape(&geometry), ..output },
            weights: base + inputs::WEIGHTS,
            bias: base + inputs::BIAS,
            slopes: base + inputs::SLOPES,
            order,
            channel_axis,
            activation: self.activation,
        })
    }

    /// Describes the same layer, on the same bytes, in the way that the kernels run fastest. They like long rows for
    /// depthwise layers, and many rows to share out for dense ones.
    fn restate_for_kernels(&self, spec: &mut Spec) {
        let geometry = spec.geometry;
        let Geometry { rows, columns, in_channels, out_channels, groups, .. } = geometry;
        let is_one_row = rows.is_identity() && rows.input == 1;
        let is_one_column = columns.is_identity() && columns.input == 1;
        match self.is_depthwise {
            // Every output reads the same channel, as in a dense layer.
            true if in_channels == 1 && out_channels > 1 => spec.order = Order::Transposed { channels: out_channels },
            true if is_one_column => spec.geometry = geometry.transposed(),
            false if geometry.is_pointwise() => {
                spec.geometry =
                    Geometry { groups, ..Geometry::matrix(geometry.out_pixels(), in_channels, out_channels) };
            }
            false if is_one_row => spec.geometry = geometry.transposed(),
            _ => {}
        }
    }

    fn own_spec(&self, cx: &Operands<'_>) -> Result<Spec> {
        cx.expect_arity(2..=inputs::COUNT, 1)?;
        self.spec(cx, 0, cx.input(inputs::DATA)?.clone(), cx.output(0)?.with_shape(Shape::scalar()))
    }
}

fn output_shape(geometry: &Geometry) -> Shape {
    [geometry.batch, geometry.rows.output, geometry.columns.output, geometry.out_channels].into()
}

impl Operator for Conv {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        Ok(Inferred::one(self.own_spec(cx)?.output.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let mut spec = self.own_spec(cx)?;
        if spec.output.shape.elements() == 0 {
            // The other sizes are then bounded by no data, and must not size a kernel's tables.
            return Ok(Prepared::idle());
        }
        let has_residual = cx.optional_input(inputs::RESIDUAL).is_some();
        ensure!(!(self.is_depthwise && has_residual), InvalidModel, "has too many inputs");
        self.restate_for_kernels(&mut spec);
        prepare_layer(cx, spec, Copies::WhereQuicker)
    }

    fn name(&self) -> &'static str {
        if self.is_depthwise { "DepthwiseConv" } else { "Conv" }
    }
}

/// The kernel of a node that is one layer, with the inputs of [`inputs`].
pub(super) fn prepare_layer(cx: &Prepare<'_>, spec: Spec, copies: Copies) -> Result<Prepared> {
    if streamed::suits(cx, &spec, copies) {
        check_residual(cx, inputs::RESIDUAL)?;
        return streamed::prepare(cx, spec);
    }
    prepare_layers(cx, Layers::single(cx, spec)?, inputs::RESIDUAL)
}

/// The kernel that runs `layers` on the node's first input, and on input number `residual` if it is there.
fn prepare_layers(cx: &Prepare<'_>, mut layers: Layers, residual: usize) -> Result<Prepared> {
    check_residual(cx, residual)?;
    let scratch = layers.scratch_bytes();
    let macs = layers.macs();
    let packed = layers.packed_inputs();
    let prepared = Prepared::new(move |io| {
        layers.refresh(io, 0);
        layers.run(io.input(inputs::DATA), io.input(residual), io.output(0), io.scratch(), io.pool(), io.host().stop());
        Ok(())
    });
    Ok(prepared.with_scratch(scratch).with_macs(macs).ignoring(packed))
}

fn check_residual(cx: &Prepare<'_>, residual: usize) -> Result<()> {
    let Some(added) = cx.optional_input(residual) else { return Ok(()) };
    let shape = cx.output_shape(0);
    let pixels = shape[..shape.rank().saturating_sub(1)].iter().product::<usize>().max(1);
    let fits = added.shape.elements() <= shape.elements() && added.shape.elements().is_multiple_of(pixels);
    let are_floats = added.dtype.is_float() && cx.output(0)?.dtype == added.dtype;
    ensure!(fits && are_floats, InvalidModel, "cannot add {added} to its result");
    Ok(())
}
