//! One row for each TensorFlow operator, by family.

mod complex;
mod eight_bit;
mod image;
mod lists;
mod math;
mod movement;
mod network;
mod quantize;
mod signal;
mod sparse;
mod state;
mod text;
mod unicode;

use super::node::{Imported, NodeReader};
use crate::error::{Result, ensure, err};
use crate::graph::ValueId;
use crate::import::builder::Unranked;
use crate::tensor::DType;

pub(super) use signal::powers_of_two;
pub(super) use state::hash_table;

/// An operator's name, and how to import it. An `Unsupported` error leaves the model loadable, with the node missing.
type Row = (&'static str, fn(&mut NodeReader<'_>) -> Imported);

const TABLES: &[&[Row]] = &[
    eight_bit::ROWS,
    image::ROWS,
    lists::ROWS,
    math::ROWS,
    movement::ROWS,
    network::ROWS,
    quantize::ROWS,
    signal::ROWS,
    sparse::ROWS,
    state::ROWS,
    text::ROWS,
    unicode::ROWS,
];

/// How to make a graph that Serin can run from one with variables, or from a SavedModel.
pub(super) const HOW_TO_FREEZE: &str = "freeze it with TensorFlow's `convert_variables_to_constants_v2` \
    (`tf.compat.v1.graph_util.convert_variables_to_constants` for a session), and save that GraphDef";

pub(super) fn import(node: &mut NodeReader<'_>) -> Imported {
    let op = node.def.op.as_str();
    let is_of_variable = matches!(op, "Variable" | "VariableV2" | "VarHandleOp" | "ReadVariableOp" | "ResourceGather");
    ensure!(!is_of_variable, Unsupported, "the graph is not frozen, and lacks its variables' values: {HOW_TO_FREEZE}");
    import_as(node, op, node.inputs)
}

/// Imports the node as if it were the operator `op` on these inputs.
pub(super) fn import_as(node: &mut NodeReader<'_>, op: &str, inputs: &[ValueId]) -> Imported {
    let find = |table: &[Row]| table.iter().find(|(name, _)| *name == op).map(|&(_, import)| import);
    let first_type = inputs.first().map(|&input| node.dtype(input));
    let for_complex = find(complex::ROWS).filter(|_| first_type.is_some_and(complex::is_complex));
    let lacking = || err!(Unsupported, "Serin lacks this TensorFlow operator: feed its result, or register your own");
    let import = for_complex.or_else(|| TABLES.iter().copied().find_map(find)).ok_or_else(lacking)?;

    // Other kernels take halves as they are.
    let wants_float32 = find(network::ROWS).or(find(sparse::ROWS)).is_some() || math::WANT_FLOAT32.contains(&op);
    let mut dtypes = inputs.iter().map(|&input| node.dtype(input));
    let half = dtypes.find(|dtype| wants_float32 && matches!(dtype, DType::F16 | DType::BF16));
    let inputs = half.map_or(inputs.to_vec(), |half| recast(node, inputs, half, DType::F32));
    let outputs =
        import(&mut NodeReader { graph: node.graph, def: node.def, inputs: &inputs, origin: node.origin.clone() })?;
    Ok(half.map(|half| recast(node, &outputs, DType::F32, half)).unwrap_or(outputs))
}

/// The values, with those of one type cast to another.
fn recast(node: &mut NodeReader<'_>, values: &[ValueId], from: DType, to: DType) -> Vec<ValueId> {
    values.iter().map(|&value| if node.dtype(value) == from { node.cast(value, to) } else { value }).collect()
}

/// A count of outputs, from an attribute.
fn output_count(node: &NodeReader<'_>, attribute: &str) -> Result<usize> {
    let count = node.def.size(attribute)?;
    ensure!(count <= super::body::MAX_PORTS, LimitExceeded, "{count} outputs are past the limit");
    Ok(count)
}

#[cfg(test)]
#[test]
fn the_docs_list_every_operator() {
    let listed: Vec<&str> = include_str!("../../../../docs/tensorflow.md").split([' ', ',', '`', '\n']).collect();
    let unlisted: Vec<&str> =
        TABLES.iter().copied().flatten().map(|row| row.0).filter(|op| !listed.contains(op)).collect();
    assert!(unlisted.is_empty(), "{unlisted:?}");
}
