//! One row for each TensorFlow operator, by family.

mod image;
mod lists;
mod math;
mod movement;
mod network;
mod signal;
mod sparse;
mod state;
mod text;

use super::node::{Imported, NodeReader};
use crate::error::{Result, ensure, err};

pub(super) use state::hash_table;

/// An operator's name, and how to import it. An `Unsupported` error leaves the model loadable, with the node missing.
type Row = (&'static str, fn(&mut NodeReader<'_>) -> Imported);

const TABLES: &[&[Row]] = &[
    image::ROWS,
    lists::ROWS,
    math::ROWS,
    movement::ROWS,
    network::ROWS,
    signal::ROWS,
    sparse::ROWS,
    state::ROWS,
    text::ROWS,
];

/// How to make a graph that Serin can run from one with variables, or from a SavedModel.
pub(super) const HOW_TO_FREEZE: &str = "freeze it with TensorFlow's `convert_variables_to_constants_v2` \
    (`tf.compat.v1.graph_util.convert_variables_to_constants` for a session), and save that GraphDef";

pub(super) fn import(node: &mut NodeReader<'_>) -> Imported {
    let op = node.def.op.as_str();
    let is_of_variable = matches!(op, "Variable" | "VariableV2" | "VarHandleOp" | "ReadVariableOp" | "ResourceGather");
    ensure!(!is_of_variable, Unsupported, "the graph is not frozen, and lacks its variables' values: {HOW_TO_FREEZE}");
    match TABLES.iter().copied().flatten().find(|(name, _)| *name == op) {
        Some((_, import)) => import(node),
        None => Err(err!(Unsupported, "Serin lacks this TensorFlow operator: feed its result, or register your own")),
    }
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
