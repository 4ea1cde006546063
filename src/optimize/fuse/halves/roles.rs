//! What each kind of node has to gain or to lose from half precision.

use std::any::Any;

use half::f16;

use crate::graph::{Node, Subgraph, ValueId};
use crate::kernels::Isa;
use crate::kernels::halves::largest_magnitude;
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::conv::{Conv, ConvBlock, TransposeConv, inputs};
use crate::ops::fully_connected::FullyConnected;
use crate::ops::layer_norm::LayerNorm;
use crate::ops::matmul::MatMul;
use crate::ops::movement::{
    Concat, DepthToSpace, ExpandDims, Identity, MirrorPad, Pad, Permute, Reshape, Slice, SpaceToDepth, Split, SplitV,
    Squeeze, StridedSlice, Transpose,
};
use crate::ops::pool::{PoolFunction, Pooling};
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::ops::resize::Resize;
use crate::ops::strided_product::{Attention, StridedMatMul};
use crate::ops::unary::{Unary, UnaryFunction};
use crate::optimize::findings::Findings;
use crate::tensor::{DType, cast};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// A layer that gains enough to pay for casts around it.
    Layer,
    /// A layer that gains only if its input is in halves already.
    LightLayer,
    /// It takes halves if they come, and passes their error on about as large as it was.
    Follower,
    /// It computes in single precision, and does no harm with inputs that were rounded.
    Tolerant,
    /// Anything else, which may enlarge an error without bound, as a logarithm does.
    Sensitive,
}

pub(super) fn role_of(graph: &Subgraph, findings: &Findings, isa: Isa, node: &Node) -> Role {
    let op = &*node.op as &dyn Any;
    let is_float = |id: ValueId| graph[id].dtype == DType::F32 && graph[id].shape.is_some();
    let has_floats = node.input(0).is_some_and(is_float) && node.outputs.iter().copied().all(is_float);
    let fits = |id: ValueId| fits_halves(graph, findings, isa, id);
    if op.is::<Conv>() || op.is::<ConvBlock>() || op.is::<TransposeConv>() || op.is::<FullyConnected>() {
        let mut parameters = node.inputs.iter().enumerate().filter(|&(position, _)| is_parameter(node, position));
        let can_narrow = has_floats && parameters.all(|(_, id)| id.is_none_or(fits));
        return can_narrow.then(|| role_of_layer(graph, findings, node)).flatten().unwrap_or(Role::Tolerant);
    }
    if op.is::<LayerNorm>() || op.is::<Attention>() || op.is::<MatMul>() || op.is::<StridedMatMul>() {
        return Role::Tolerant;
    }
    if !(has_floats && can_follow(op)) {
        return Role::Sensitive;
    }
    let mut operands = operands(graph, node, Role::Follower).into_iter();
    let can_narrow = operands.all(|(_, id)| is_float(id) && (graph[id].constant.is_none() || fits(id)));
    if can_narrow { Role::Follower } else { Role::Sensitive }
}

/// The position and the value of each input that becomes halves with the node.
pub(super) fn operands(graph: &Subgraph, node: &Node, role: Role) -> Vec<(usize, ValueId)> {
    let present = node.inputs.iter().enumerate().filter_map(|(position, id)| Some((position, (*id)?)));
    let floats = present.filter(|&(_, id)| graph[id].dtype == DType::F32);
    floats.filter(|&(position, _)| role == Role::Follower || !is_parameter(node, position)).collect()
}

/// Whether this input of a layer is its weights, its bias or its slopes, which the layer rounds as it packs them.
fn is_parameter(node: &Node, position: usize) -> bool {
    match position % inputs::COUNT {
        inputs::WEIGHTS | inputs::BIAS => true,
        inputs::SLOPES => node.op_as::<TransposeConv>().is_none(),
        _ => false,
    }
}

/// Whether the value is a constant of floats, whose largest is well within the range in which halves have all their
/// digits.
fn fits_halves(graph: &Subgraph, findings: &Findings, isa: Isa, id: ValueId) -> bool {
    const SMALLEST_PEAK: f32 = 1.0 / 1024.0;
    const LARGEST_PEAK: f32 = f16::MAX.to_f32_const() / 4.0;
    let Some(bytes) = findings.constant(graph, id).and_then(|value| value.constant.as_deref()) else { return false };
    match graph[id].dtype {
        DType::F16 => true,
        DType::F32 => {
            let peak = largest_magnitude(isa, cast(bytes));
            peak == 0.0 || (SMALLEST_PEAK..=LARGEST_PEAK).contains(&peak)
        }
        _ => false,
    }
}

/// `None` if the layer is better left in single precision.
fn role_of_layer(graph: &Subgraph, findings: &Findings, node: &Node) -> Option<Role> {
    /// Fewer products take no longer than the casts around them would.
    const FEWEST_PRODUCTS: usize = 1 << 15;
    /// For one row, this many weights are read where the file has them, and a packed copy would only take memory.
    const FEWEST_STREAMED_WEIGHTS: usize = 2 << 20;
    /// From this width, Winograd's method saves more than half precision does.
    const FEWEST_WINOGRAD_CHANNELS: usize = 64;
    if node.op_as::<ConvBlock>().is_some() {
        return Some(Role::Layer);
    }
    let conv = node.op_as::<Conv>();
    if conv.is_some_and(|conv| conv.is_depthwise) {
        return Some(Role::LightLayer);
    }
    let weights = graph[node.input(inputs::WEIGHTS)?].shape.as_ref()?;
    let is_unstrided = conv.is_some_and(|conv| conv.stepping.iter().all(|axis| axis.stride == 1 && axis.dilation == 1));
    let is_wide_three_by_three = matches!(weights[..], [to, 3, 3, from] if to.min(from) >= FEWEST_WINOGRAD_CHANNELS);
    if is_unstrided && is_wide_three_by_three {
        return None;
    }
    let weights = weights.elements();
    let output = *node.outputs.first()?;
    let gains = findings.ask(graph, move |graph| {
        let Some((_, leading)) = graph[output].shape.as_ref().and_then(|shape| shape.split_last()) else {
            return false;
        };
        let rows: usize = leading.iter().product();
        rows.saturating_mul(weights) >= FEWEST_PRODUCTS && (rows > 1 || weights < FEWEST_STREAMED_WEIGHTS)
    });
    gains.then_some(Role::Layer)
}

fn can_follow(op: &dyn Any) -> bool {
    if let Some(Unary(function)) = op.downcast_ref() {
        use UnaryFunction::*;
        let is_rectifier = matches!(function, Clamp(_) | LeakyRelu(_) | Elu(_) | Gelu | GeluTanh | HardSwish | Swish);
        return is_rectifier || matches!(function, HardSigmoid(_) | Sigmoid | Tanh);
    }
    if let Some(Binary { function, .. }) = op.downcast_ref() {
        use BinaryFunction::*;
        return matches!(function, Add | Sub | Mul | Max | Min | Prelu);
    }
    if let Some(Reduce { function, .. }) = op.downcast_ref() {
        // A sum could overflow.
        return matches!(function, ReduceFunction::Mean | ReduceFunction::Max | ReduceFunction::Min);
    }
    if let Some(Pooling { function, .. }) = op.downcast_ref() {
        return *function != PoolFunction::L2;
    }
    let reshapes = op.is::<Reshape>() || op.is::<Identity>() || op.is::<Squeeze>() || op.is::<ExpandDims>();
    let reorders = op.is::<Transpose>() || op.is::<Permute>() || op.is::<DepthToSpace>() || op.is::<SpaceToDepth>();
    let cuts = op.is::<Slice>() || op.is::<StridedSlice>() || op.is::<Split>() || op.is::<SplitV>();
    let grows = op.is::<Concat>() || op.is::<Pad>() || op.is::<MirrorPad>() || op.is::<Resize>();
    reshapes || reorders || cuts || grows
}
