//! Time for each step of a plan.

use std::time::Duration;

use crate::graph::{Node, Subgraph, ValueId};

/// The cost of one node of the optimised graph.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeProfile {
    /// The name or number of the model's node that this one came from.
    pub node: String,
    /// That node's operator, as the model's format names it.
    pub operator: String,
    /// What runs it, which may stand for several of the model's nodes.
    pub kernel: &'static str,
    /// The types and shapes that go in and come out.
    pub tensors: String,
    /// The multiply-accumulates in one run, where they are counted.
    pub macs: u64,
    /// The time of each run.
    pub times: Vec<Duration>,
    /// Why it was not fused with its neighbours, if it came close.
    pub not_fused: Option<&'static str>,
}

/// How many of a node's inputs, and of its outputs, are described.
const DESCRIBED: usize = 2;

impl NodeProfile {
    /// Adds a time to the row with this number, which the first run makes.
    pub(super) fn record(profile: &mut Vec<Self>, row: usize, time: Duration, describe: &dyn Fn() -> Self) {
        if row >= profile.len() {
            profile.push(describe());
        }
        let row = row.min(profile.len() - 1);
        profile[row].times.push(time);
    }

    pub(super) fn of_node(node: &Node, graph: &Subgraph, macs: u64, not_fused: Option<&'static str>) -> Self {
        let describe = |id: ValueId| graph[id].ty().map_or_else(|| graph[id].dtype.to_string(), |ty| ty.to_string());
        let inputs: Vec<String> = node.present_inputs().take(DESCRIBED).map(describe).collect();
        let outputs: Vec<String> = node.outputs.iter().copied().take(DESCRIBED).map(describe).collect();
        Self {
            node: node.origin.label.clone(),
            operator: node.origin.kind.clone(),
            kernel: node.op.name(),
            tensors: format!("{} -> {}", inputs.join(", "), outputs.join(", ")),
            macs,
            times: Vec::new(),
            not_fused,
        }
    }

    /// For what is done after the last node, to bring the carried outputs to their inputs.
    pub(super) fn of_carries(count: usize) -> Self {
        Self {
            node: String::new(),
            operator: String::new(),
            kernel: "Carry",
            tensors: format!("{count} outputs"),
            macs: 0,
            times: Vec::new(),
            not_fused: None,
        }
    }
}
