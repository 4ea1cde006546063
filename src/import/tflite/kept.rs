//! Leaves out the operators that a [trimmed](crate::trim) build does not keep, and refuses the nodes that need more.

use std::sync::Arc;

use super::node::{Import, Row};
use super::{builtins, custom};
use crate::error::Error;
use crate::graph::Graph;
use crate::ops::missing::Missing;
use crate::ops::parts::parts_for;
use crate::trim;

// The tables are read only while these are computed, so nothing in the library refers to a row that is not kept.
static BUILTINS: [Row; row_count(builtins::TABLES)] = kept_rows(builtins::TABLES);
static CUSTOM: [Row; row_count(custom::TABLES)] = kept_rows(custom::TABLES);

const TRIMMED: Import = |_| Err(trim::lacks("this operator"));

/// How to import the operator with this name, if Serin knows it.
pub(super) fn find_import(name: &str, is_custom: bool) -> Option<Import> {
    let rows: &[Row] = if is_custom { &CUSTOM } else { &BUILTINS };
    rows.iter().find(|(listed, _)| *listed == name).map(|&(_, import)| import)
}

/// Puts a stand-in in place of each node that needs a part that this build lacks.
pub(super) fn mark_missing_parts(model: &mut Graph) {
    for subgraph in 0..model.subgraphs.len() {
        for index in 0..model.subgraphs[subgraph].nodes.len() {
            let parts = parts_for(model, subgraph, &model.subgraphs[subgraph].nodes[index]);
            let lacking: Vec<&str> = parts.iter().filter(|part| !part.is_kept()).map(|part| part.name).collect();
            if !lacking.is_empty() {
                let reason = trim::lacks(&lacking.join(" and ")).to_string();
                model.subgraphs[subgraph].nodes[index].op = Arc::new(Missing { reason });
            }
        }
    }
}

/// Blames the trimming for faulty wiring, if the model has a node whose row was left out. Some rows mend their wiring.
pub(super) fn explain(model: &Graph, fault: Error) -> Error {
    let reason = trim::lacks("this operator");
    let mut nodes = model.subgraphs.iter().flat_map(|graph| &graph.nodes);
    match nodes.find(|node| node.op_as::<Missing>().is_some_and(|missing| missing.reason == reason.message())) {
        Some(node) => reason.within(&node.origin),
        None => fault,
    }
}

const fn row_count(tables: &[&[Row]]) -> usize {
    match tables {
        [] => 0,
        [first, rest @ ..] => first.len() + row_count(rest),
    }
}

/// All the rows of the tables, with [`TRIMMED`] in those that are not kept.
const fn kept_rows<const COUNT: usize>(mut tables: &[&[Row]]) -> [Row; COUNT] {
    let mut kept = [("", TRIMMED); COUNT];
    let mut count = 0;
    while let [table, later_tables @ ..] = tables {
        let mut rows = *table;
        while let [(name, import), later_rows @ ..] = rows {
            kept[count] = (name, if trim::keeps(name) { *import } else { TRIMMED });
            count += 1;
            rows = later_rows;
        }
        tables = later_tables;
    }
    kept
}
