//! The rules that every imported graph is held to, so that passes and the planner can index freely.

use super::{Graph, Subgraph, ValueId};
use crate::error::{Result, ensure};
use crate::limits::Limit;

impl Graph {
    /// Checks the wiring. Operators check their own types and shapes when they are prepared.
    pub fn validate(&self) -> Result<()> {
        let count = self.subgraphs.len();
        ensure!(count > 0, InvalidModel, "the model has no graph");
        let size = |count: fn(&Subgraph) -> usize| self.subgraphs.iter().map(count).sum::<usize>() as u64;
        Limit::Nodes.check(size(|graph| graph.nodes.len()).max(size(|graph| graph.values.len())))?;
        for (index, subgraph) in self.subgraphs.iter().enumerate() {
            subgraph.validate(count).map_err(|error| error.within(&format_args!("subgraph {index}")))?;
        }
        for signature in &self.signatures {
            let name = signature.name.escape_debug();
            ensure!(signature.subgraph < count, InvalidModel, "signature '{name}' names a missing subgraph");
            let subgraph = &self.subgraphs[signature.subgraph];
            let mut ends = signature.inputs.iter().chain(&signature.outputs);
            let exist = ends.all(|(_, id)| id.0 < subgraph.values.len());
            ensure!(exist, InvalidModel, "signature '{name}' names a missing tensor");
        }
        Ok(())
    }
}

impl Subgraph {
    pub fn validate(&self, subgraph_count: usize) -> Result<()> {
        let mut defined: Vec<bool> = self.values.iter().map(|value| value.constant.is_some()).collect();
        let name = |id: ValueId| self[id].name.escape_debug();
        let exists = |id: ValueId| {
            ensure!(id.0 < self.values.len(), InvalidModel, "tensor {} does not exist", id.0);
            Ok(())
        };
        for &id in &self.inputs {
            exists(id)?;
            defined[id.0] = true;
        }
        for node in &self.nodes {
            let origin = &node.origin;
            for id in node.present_inputs() {
                exists(id)?;
                ensure!(defined[id.0], InvalidModel, "{origin} reads '{}' before anything writes it", name(id));
            }
            for &id in &node.outputs {
                exists(id)?;
                ensure!(!defined[id.0], InvalidModel, "{origin} writes '{}', which already has a value", name(id));
                defined[id.0] = true;
            }
            let calls_exist = node.op.subgraphs().iter().all(|&called| called < subgraph_count);
            ensure!(calls_exist, InvalidModel, "{origin} calls a missing subgraph");
        }
        for &id in &self.outputs {
            exists(id)?;
            ensure!(defined[id.0], InvalidModel, "nothing writes the output '{}'", name(id));
        }
        Ok(())
    }
}
