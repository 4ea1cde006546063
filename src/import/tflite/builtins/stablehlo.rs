//! The StableHLO operators that LiteRT runs.

use std::sync::Arc;

use super::state::fixed_shape;
use crate::error::{Result, bail, ensure};
use crate::graph::Operator;
use crate::import::builder::AddNodes;
use crate::import::tflite::node::{NodeReader, Row, op};
use crate::import::tflite::schema::{
    reduce_window, reduce_window_function, rng_algorithm, stablehlo_case, stablehlo_composite, stablehlo_gather,
    stablehlo_pad, stablehlo_reduce_window, stablehlo_rng_bit_generator, stablehlo_scatter,
};
use crate::kernels::combine::Combine;
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::control::{Call, Case};
use crate::ops::movement::{GatherWindows, ReduceWindow, ScatterWindows, Spacing, Spread, WindowIndexing};
use crate::ops::random::RandomBits;
use crate::tensor::{DType, Tensor};

pub(super) const ROWS: &[Row] = &[
    ("REDUCE_WINDOW", |node| {
        // This enumeration alone is stored as an `int`.
        let code: i32 = node.options.get(reduce_window::FUNCTION)?;
        let combine = match i8::try_from(code) {
            Ok(reduce_window_function::ADD) => Combine::Add,
            Ok(reduce_window_function::MUL) => Combine::Multiply,
            Ok(reduce_window_function::MINIMUM) => Combine::Min,
            Ok(reduce_window_function::MAXIMUM) => Combine::Max,
            Ok(reduce_window_function::ALL) => Combine::All,
            Ok(reduce_window_function::ANY) => Combine::Any,
            _ => bail!(Unsupported, "reduction {code} is unknown"),
        };
        op(ReduceWindow { combine })
    }),
    ("STABLEHLO_ADD", |node| binary(node, BinaryFunction::Add, BinaryFunction::Or)),
    ("STABLEHLO_AND", |_| op(Binary::new(BinaryFunction::And))),
    ("STABLEHLO_CASE", |node| {
        let branches = node.options.vector::<u32>(stablehlo_case::SUBGRAPHS)?;
        op(Case { branches: branches.into_iter().map(|branch| branch as usize).collect() })
    }),
    ("STABLEHLO_COMPOSITE", |node| op(Call { body: node.options.size(stablehlo_composite::SUBGRAPH)? })),
    ("STABLEHLO_GATHER", gather),
    ("STABLEHLO_MAXIMUM", |node| binary(node, BinaryFunction::Max, BinaryFunction::Or)),
    ("STABLEHLO_MINIMUM", |node| binary(node, BinaryFunction::Min, BinaryFunction::And)),
    ("STABLEHLO_MULTIPLY", |node| binary(node, BinaryFunction::Mul, BinaryFunction::And)),
    ("STABLEHLO_PAD", pad),
    ("STABLEHLO_REDUCE_WINDOW", reduce_window),
    ("STABLEHLO_RNG_BIT_GENERATOR", |node| {
        /// The first output is the next state.
        const BITS_OUTPUT: usize = 1;
        let threefry = match node.options.get(stablehlo_rng_bit_generator::ALGORITHM)? {
            rng_algorithm::DEFAULT | rng_algorithm::PHILOX => false,
            rng_algorithm::THREEFRY => true,
            other => bail!(Unsupported, "generator {other} is unknown"),
        };
        op(RandomBits { shape: fixed_shape(node, BITS_OUTPUT).unwrap_or_default(), threefry })
    }),
    ("STABLEHLO_SCATTER", scatter),
    ("STABLEHLO_SHIFT_LEFT", |_| op(Binary::new(BinaryFunction::ShiftLeft))),
];

/// Arithmetic on `bool` is logic.
fn binary(node: &NodeReader<'_>, numbers: BinaryFunction, bools: BinaryFunction) -> Result<Arc<dyn Operator>> {
    let is_bool = node.outputs.first().is_some_and(|&id| node.graph[id].dtype == DType::Bool);
    op(Binary::new(if is_bool { bools } else { numbers }))
}

fn gather(node: &mut NodeReader<'_>) -> Result<Arc<dyn Operator>> {
    let indexing = WindowIndexing {
        window_axes: node.options.vector(stablehlo_gather::WINDOW_AXES)?,
        collapsed_axes: node.options.vector(stablehlo_gather::COLLAPSED_AXES)?,
        corner_axes: node.options.vector(stablehlo_gather::CORNER_AXES)?,
        vector_axis: node.options.get(stablehlo_gather::VECTOR_AXIS)?,
    };
    op(GatherWindows { indexing, sizes: node.options.vector(stablehlo_gather::SLICE_SIZES)? })
}

fn scatter(node: &mut NodeReader<'_>) -> Result<Arc<dyn Operator>> {
    let indexing = WindowIndexing {
        window_axes: node.options.vector(stablehlo_scatter::WINDOW_AXES)?,
        collapsed_axes: node.options.vector(stablehlo_scatter::COLLAPSED_AXES)?,
        corner_axes: node.options.vector(stablehlo_scatter::CORNER_AXES)?,
        vector_axis: node.options.get(stablehlo_scatter::VECTOR_AXIS)?,
    };
    op(ScatterWindows { indexing, combine: combine(node, stablehlo_scatter::SUBGRAPH)? })
}

/// What the subgraph that an option names does with two elements.
fn combine(node: &NodeReader<'_>, field: u16) -> Result<Combine> {
    Ok(match node.operators_of(node.options.size(field)?)?[..] {
        [] => Combine::Replace,
        ["ADD" | "STABLEHLO_ADD"] => Combine::Add,
        ["MUL" | "STABLEHLO_MULTIPLY"] => Combine::Multiply,
        ["MINIMUM" | "STABLEHLO_MINIMUM"] => Combine::Min,
        ["MAXIMUM" | "STABLEHLO_MAXIMUM"] => Combine::Max,
        ["LOGICAL_AND" | "STABLEHLO_AND"] => Combine::All,
        ["LOGICAL_OR" | "STABLEHLO_OR"] => Combine::Any,
        _ => bail!(Unsupported, "its body must be one sum, product, minimum, maximum, 'and' or 'or'"),
    })
}

fn pad(node: &mut NodeReader<'_>) -> Result<Arc<dyn Operator>> {
    let before = node.options.vector(stablehlo_pad::BEFORE)?;
    let after = node.options.vector(stablehlo_pad::AFTER)?;
    let gaps = node.options.vector::<i64>(stablehlo_pad::INTERIOR)?;
    ensure!(before.len() == gaps.len() && after.len() == gaps.len(), InvalidModel, "its paddings differ in length");
    let spacing =
        |axis: usize| Spacing { before: before[axis], after: after[axis], step: gaps[axis].saturating_add(1) };
    op(Spread { axes: (0..gaps.len()).map(spacing).collect() })
}

/// Pads and dilates the data in a node of its own, and turns the other options into inputs.
fn reduce_window(node: &mut NodeReader<'_>) -> Result<Arc<dyn Operator>> {
    use stablehlo_reduce_window::{BASE_DILATIONS, PADDING, SIZES, STRIDES, SUBGRAPH, WINDOW_DILATIONS};
    let combine = combine(node, SUBGRAPH)?;
    let options = node.options;
    let [Some(data), Some(start)] = node.inputs[..] else { bail!(Unsupported, "wants one input and one start value") };
    let rank = options.vector::<i64>(SIZES)?.len();
    let list = |field: u16, len: usize, default: i64| {
        let values = options.vector(field)?;
        ensure!(values.is_empty() || values.len() == len, InvalidModel, "its options differ in length");
        Ok(if values.is_empty() { vec![default; len] } else { values })
    };
    let steps = list(BASE_DILATIONS, rank, 1)?;
    // Before and after each axis in turn.
    let padding = list(PADDING, 2 * rank, 0)?;
    if steps.iter().any(|&step| step != 1) || padding.iter().any(|&amount| amount != 0) {
        let spacing =
            |axis: usize| Spacing { before: padding[2 * axis], after: padding[2 * axis + 1], step: steps[axis] };
        let spread = Spread { axes: (0..rank).map(spacing).collect() };

        node.inputs[0] = Some(node.emit(spread, &[data, start], node.graph[data].dtype));
    }
    for field in [SIZES, STRIDES, WINDOW_DILATIONS] {
        let values = node.constant(Tensor::from_slice([rank], &list(field, rank, 1)?)?);
        node.inputs.push(Some(values));
    }
    op(ReduceWindow { combine })
}
