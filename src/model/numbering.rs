//! The numbers that a `.tflite` file gives its tensors and subgraphs, by which LiteRT's Python API refers to them.

use super::{Model, Signature, TensorInfo};
use crate::graph::ValueId;

impl Model {
    /// How many subgraphs there are.
    #[doc(hidden)]
    pub fn subgraph_count(&self) -> usize {
        self.graph().subgraphs.len()
    }

    /// The tensors of a subgraph in the order of their numbers, without those that the importer added.
    #[doc(hidden)]
    pub fn subgraph_tensors(&self, subgraph: usize) -> Option<Vec<TensorInfo>> {
        let graph = self.graph().subgraphs.get(subgraph)?;
        let count = self.graph().tensor_counts.get(subgraph).copied().unwrap_or(graph.values.len());
        Some((0..count).map(|number| TensorInfo::new(graph, ValueId(number))).collect())
    }
}

impl Signature {
    /// The number of the subgraph that it runs.
    #[doc(hidden)]
    pub fn subgraph(&self) -> usize {
        self.subgraph
    }
}
