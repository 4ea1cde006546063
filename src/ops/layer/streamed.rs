//! Float layers that keep no packed copy of their weights.

use super::learnt::Tables;
use super::matrix::stored;
use super::scheme::Scheme;
use super::spec::{Order, Spec};
use crate::error::{Result, err};
use crate::graph::{Prepare, Prepared};
use crate::kernels::conv::Geometry;
use crate::kernels::gemm::{FEW_ROWS, StreamedProduct, Streams};
use crate::ops::conv::inputs::{DATA, RESIDUAL};
use crate::tensor::DType;
use crate::trim::FLOAT_LAYERS;

/// This many floats come from memory and not from a cache, which is as quick in any order.
const UNCACHED_FLOATS: usize = 2 << 20;
/// This many halves would not stay in a core's own caches once they were widened.
const UNCACHED_HALVES: usize = 384 << 10;
/// In shorter rows, adding up each channel's lanes costs too much.
const SHORTEST_ROW: usize = 256;

/// When a layer may keep a packed copy of constant weights.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::ops) enum Copies {
    WhereQuicker,
    /// For a model so large that its memory counts for more.
    #[cfg_attr(not(feature = "language"), allow(dead_code, reason = "only language models ask for it"))]
    Avoided,
}

/// Whether to read this layer's weights where they lie.
pub(in crate::ops) fn suits(cx: &Prepare<'_>, spec: &Spec, copies: Copies) -> bool {
    let Geometry { rows, in_channels, out_channels, .. } = spec.geometry;
    let Some(weights) = cx.optional_input(spec.weights) else { return false };
    let is_matrix = spec.geometry == Geometry::matrix(rows.input, in_channels, out_channels);
    let has_lines = matches!(spec.order, Order::Channels { .. } | Order::Transposed { .. });
    let has_floats = [spec.input.dtype, spec.output.dtype] == [DType::F32; 2];
    let can_read = is_matrix && has_lines && has_floats && matches!(weights.dtype, DType::F32 | DType::F16);
    if !(FLOAT_LAYERS.is_kept() && can_read && spec.geometry.macs() > 0) {
        return false;
    }
    // With more rows than channels, threads divide the rows, and so must share all the panels.
    let divides_by_channels = rows.input <= out_channels.max(FEW_ROWS);
    let uncached = if weights.dtype == DType::F16 { UNCACHED_HALVES } else { UNCACHED_FLOATS };
    let is_large = weights.shape.elements() >= uncached && in_channels >= SHORTEST_ROW;
    // In the other order, a panel's weights are a part of a cache line here and there, and slow to gather in each run.
    let is_cheap_to_widen = weights.dtype == DType::F16 && matches!(spec.order, Order::Channels { .. });
    match cx.is_constant(spec.weights) {
        false => divides_by_channels,
        true if copies == Copies::Avoided => true,
        true => is_large && (rows.input == 1 || (is_cheap_to_widen && divides_by_channels)),
    }
}

/// For a layer that it [`suits`], whose residual has been checked.
pub(in crate::ops) fn prepare(cx: &Prepare<'_>, spec: Spec) -> Result<Prepared> {
    let scheme = Scheme::new(cx, spec)?;
    let geometry = scheme.spec.geometry;
    let product = StreamedProduct::new(cx.isa(), [geometry.rows.input, geometry.in_channels, geometry.out_channels])?;
    let mut tables = Tables::new(&scheme, cx.optional_input(scheme.spec.bias).map(|bias| bias.dtype))?;
    let is_fixed = |input| cx.optional_input(input).is_none() || cx.is_constant(input);
    let tables_last = is_fixed(scheme.spec.bias) && is_fixed(scheme.spec.slopes);
    let mut has_tables = false;
    let scratch = product.scratch_bytes(cx.pool());
    let prepared = Prepared::new(move |io| {
        if !has_tables {
            tables.refresh(io, &scheme, &[]);
            has_tables = tables_last;
        }
        let weights = stored(&scheme.weights, io.input(scheme.spec.weights));
        let host = io.host();
        let streams = Streams {
            input: io.input(DATA),
            weights: weights.ok_or_else(|| err!(Internal, "the weights cannot be read where they lie"))?,
            residual: io.input(RESIDUAL),
            epilogue: &tables.epilogue,
            stop: host.stop(),
        };
        product.run(&streams, io.output(0), io.scratch(), io.pool());
        Ok(())
    });
    Ok(prepared.with_scratch(scratch).with_macs(geometry.macs() as u64))
}
