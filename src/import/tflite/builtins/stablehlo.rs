//! The StableHLO operators that LiteRT runs.

use std::sync::Arc;

use super::state::fixed_shape;
use crate::error::{Result, bail, ensure, err};
use crate::graph::{Operator, Value};
use crate::import::tflite::node::{NodeReader, Row, op};
use crate::kernels::combine::Combine;
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::control::{Call, Case};
use crate::ops::movement::{GatherWindows, ReduceWindow, ScatterWindows, Spacing, Spread, WindowIndexing};
use crate::ops::random::RandomBits;
use crate::tensor::{DType, Tensor};

pub(super) const ROWS: &[Row] = &[
    ("REDUCE_WINDOW", |node| {
        use Combine::*;
        let code = node.options.size_or(0, 0)?;
        let combine = [Add, Multiply, Min, Max, All, Any].get(code.wrapping_sub(1));
        op(ReduceWindow { combine: *combine.ok_or_else(|| err!(Unsupported, "reduction {code} is unknown"))? })
    }),
    ("STABLEHLO_ADD", |node| binary(node, BinaryFunction::Add, BinaryFunction::Or)),
    ("STABLEHLO_AND", |_| op(Binary::new(BinaryFunction::And))),
    ("STABLEHLO_CASE", |node| {
        op(Case { branches: node.options.vector::<u32>(0)?.into_iter().map(|branch| branch as usize).collect() })
    }),
    ("STABLEHLO_COMPOSITE", |node| op(Call { body: node.options.size_or(1, 0)? })),
    ("STABLEHLO_GATHER", |node| op(GatherWindows { indexing: indexing(node, 0)?, sizes: node.options.vector(4)? })),
    ("STABLEHLO_MAXIMUM", |node| binary(node, BinaryFunction::Max, BinaryFunction::Or)),
    ("STABLEHLO_MINIMUM", |node| binary(node, BinaryFunction::Min, BinaryFunction::And)),
    ("STABLEHLO_MULTIPLY", |node| binary(node, BinaryFunction::Mul, BinaryFunction::And)),
    ("STABLEHLO_PAD", pad),
    ("STABLEHLO_REDUCE_WINDOW", reduce_window),
    ("STABLEHLO_RNG_BIT_GENERATOR", |node| {
        let algorithm: u8 = node.options.get(0)?;
        ensure!(algorithm <= 2, Unsupported, "generator {algorithm} is unknown");
        op(RandomBits { shape: fixed_shape(node, 1).unwrap_or_default(), threefry: algorithm == 2 })
    }),
    ("STABLEHLO_SCATTER", |node| op(ScatterWindows { indexing: indexing(node, 1)?, combine: combine(node, 6)? })),
    ("STABLEHLO_SHIFT_LEFT", |_| op(Binary::new(BinaryFunction::ShiftLeft))),
];

/// Arithmetic on `bool` is logic.
fn binary(node: &NodeReader<'_>, numbers: BinaryFunction, bools: BinaryFunction) -> Result<Arc<dyn Operator>> {
    let is_bool = node.outputs.first().is_some_and(|&id| node.graph[id].dtype == DType::Bool);
    op(Binary::new(if is_bool { bools } else { numbers }))
}

/// The four options that gather and scatter share, from field `first` on.
fn indexing(node: &NodeReader<'_>, first: u16) -> Result<WindowIndexing> {
    Ok(WindowIndexing {
        window_axes: node.options.vector(first)?,
        collapsed_axes: node.options.vector(first + 1)?,
        corner_axes: node.options.vector(first + 2)?,
        vector_axis: node.options.get(first + 3)?,
    })
}

/// What the subgraph that an option names does with two elements.
fn combine(node: &NodeReader<'_>, field: u16) -> Result<Combine> {
    Ok(match node.operators_of(node.options.size_or(field, 0)?)?[..] {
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
    let (before, after, gaps) = (node.options.vector(0)?, node.options.vector(1)?, node.options.vector::<i64>(2)?);
    ensure!(before.len() == gaps.len() && after.len() == gaps.len(), InvalidModel, "its paddings differ in length");
    let spacing =
        |axis: usize| Spacing { before: before[axis], after: after[axis], step: gaps[axis].saturating_add(1) };
    op(Spread { axes: (0..gaps.len()).map(spacing).collect() })
}

/// Pads and dilates the data in a node of its own, and turns the other options into inputs.
fn reduce_window(node: &mut NodeReader<'_>) -> Result<Arc<dyn Operator>> {
    let (combine, options) = (combine(node, 5)?, node.options);
    let [Some(data), Some(start)] = node.inputs[..] else { bail!(Unsupported, "wants one input and one start value") };
    let rank = options.vector::<i64>(0)?.len();
    let list = |field: u16, len: usize, default: i64| {
        let values = options.vector(field)?;
        ensure!(values.is_empty() || values.len() == len, InvalidModel, "its options differ in length");
        Ok(if values.is_empty() { vec![default; len] } else { values })
    };
    let (steps, padding) = (list(2, rank, 1)?, list(4, 2 * rank, 0)?);
    if steps.iter().any(|&step| step != 1) || padding.iter().any(|&amount| amount != 0) {
        let spacing =
            |axis: usize| Spacing { before: padding[2 * axis], after: padding[2 * axis + 1], step: steps[axis] };
        let (spread, padded) =
            (Spread { axes: (0..rank).map(spacing).collect() }, Value::new("", node.graph[data].dtype));
        node.inputs[0] = Some(node.graph.add_node(spread, &[data, start], padded, &node.origin));
    }
    for field in [0, 1, 3] {
        let values = node.add_constant(Tensor::from_slice([rank], &list(field, rank, 1)?)?);
        node.inputs.push(Some(values));
    }
    op(ReduceWindow { combine })
}
