//! Time for each step of a plan.

use std::time::Duration;

use crate::error::Result;
use crate::graph::{Node, Setup, Subgraph, ValueId};
use crate::kernels::dot::Family;
use crate::kernels::gemm::peak_rate;
use crate::trim::{FLOAT_LAYERS, INTEGER_LAYERS};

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
    /// The multiply-accumulates in a second that its arithmetic reaches at best, as measured on one core and multiplied
    /// by the threads. Zero unless the command asked for it.
    #[doc(hidden)]
    pub peak_macs_per_second: f64,
    /// The time of each run.
    pub times: Vec<Duration>,
    /// Why it was not fused with its neighbours, if it came close.
    pub not_fused: Option<&'static str>,
    multiplies_integers: bool,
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

    /// Measures the peak of each arithmetic that the nodes use.
    pub(crate) fn add_peaks(profile: &mut [Self], setup: &Setup) -> Result<()> {
        for are_integers in [false, true] {
            let uses_it = |node: &&mut Self| node.macs > 0 && node.multiplies_integers == are_integers;
            let mut nodes = profile.iter_mut().filter(uses_it).peekable();
            if nodes.peek().is_some() {
                let family = match are_integers {
                    true if INTEGER_LAYERS.is_kept() => Family::integer(setup.isa),
                    false if FLOAT_LAYERS.is_kept() => Family::float(setup.isa),
                    _ => continue,
                };
                let peak = peak_rate(family)? * setup.pool.threads() as f64;
                nodes.for_each(|node| node.peak_macs_per_second = peak);
            }
        }
        Ok(())
    }

    pub(super) fn of_node(node: &Node, graph: &Subgraph, macs: u64, not_fused: Option<&'static str>) -> Self {
        let describe = |id: ValueId| graph[id].ty().map_or_else(|| graph[id].dtype.to_string(), |ty| ty.to_string());
        let inputs: Vec<String> = node.present_inputs().take(DESCRIBED).map(describe).collect();
        let outputs: Vec<String> = node.outputs.iter().copied().take(DESCRIBED).map(describe).collect();
        Self {
            node: node.origin.label.clone(),
            operator: node.origin.operator(),
            kernel: node.op.name(),
            tensors: format!("{} -> {}", inputs.join(", "), outputs.join(", ")),
            macs,
            peak_macs_per_second: 0.0,
            multiplies_integers: node.present_inputs().any(|id| graph[id].quantization.is_some()),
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
            peak_macs_per_second: 0.0,
            multiplies_integers: false,
            times: Vec::new(),
            not_fused: None,
        }
    }
}
