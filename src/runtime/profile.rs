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
}

impl NodeProfile {
    pub(super) fn record(
        profile: &mut Vec<Self>,
        step: usize,
        time: Duration,
        macs: u64,
        node: &Node,
        graph: &Subgraph,
    ) {
        if step == profile.len() {
            let describe =
                |id: ValueId| graph[id].ty().map_or_else(|| graph[id].dtype.to_string(), |ty| ty.to_string());
            let inputs: Vec<String> = node.present_inputs().take(2).map(describe).collect();
            let outputs: Vec<String> = node.outputs.iter().copied().take(2).map(describe).collect();
            profile.push(Self {
                node: node.origin.label.clone(),
                operator: node.origin.kind.clone(),
                kernel: node.op.name(),
                tensors: format!("{} -> {}", inputs.join(", "), outputs.join(", ")),
                macs,
                times: Vec::new(),
            });
        }
        profile[step].times.push(time);
    }
}
