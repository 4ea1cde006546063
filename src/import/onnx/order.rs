//! Puts nodes in an order in which they can run. The standard asks for that, but tools that edit graphs forget it.

use std::collections::HashMap;

use super::proto::Node;
use crate::error::{Result, bail, ensure};

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Unseen,
    /// Waiting for the nodes that it reads.
    Open,
    Placed,
}

/// The positions of the nodes, in their own order as far as that is possible.
pub(super) fn sorted(nodes: &[Node]) -> Result<Vec<usize>> {
    let mut writers = HashMap::new();
    for (index, node) in nodes.iter().enumerate() {
        for name in node.outputs.iter().filter(|name| !name.is_empty()) {
            let is_new = writers.insert(name.as_str(), index).is_none();
            ensure!(is_new, InvalidModel, "two nodes write '{}'", name.escape_debug());
        }
    }
    let mut progress = vec![Progress::Unseen; nodes.len()];
    let mut order = Vec::new();
    let mut pending: Vec<usize> = (0..nodes.len()).rev().collect();
    while let Some(&index) = pending.last() {
        if progress[index] != Progress::Unseen {
            order.extend((progress[index] == Progress::Open).then_some(index));
            progress[index] = Progress::Placed;
            pending.pop();
            continue;
        }
        progress[index] = Progress::Open;
        let mut cycle = None;
        nodes[index].for_reads(&mut |name| match writers.get(name).map(|&writer| (writer, progress[writer])) {
            Some((writer, Progress::Unseen)) => pending.push(writer),
            Some((_, Progress::Open)) => cycle = Some(name),
            _ => {}
        });
        if let Some(name) = cycle {
            bail!(InvalidModel, "the graph has a cycle: '{}' is computed from itself", name.escape_debug());
        }
    }
    Ok(order)
}
