//! A loaded model, which any number of interpreters share.

mod format;
mod options;

use std::path::Path;
use std::sync::Arc;

use once_cell::sync::OnceCell;

pub use options::ModelOptions;

use crate::error::Result;
use crate::graph::{Graph, Setup, Subgraph, WeightCache};
use crate::optimize;

/// A checked graph and its weights. Clones are cheap, and share everything.
#[derive(Clone)]
pub struct Model(Arc<Shared>);

struct Shared {
    graph: Graph,
    simplified: Vec<OnceCell<Arc<Subgraph>>>,
    weights: Arc<WeightCache>,
}

impl Model {
    /// Maps a file and loads the model in it.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        ModelOptions::new().load_file(path)
    }

    /// Wraps a graph that has passed [`Graph::validate`].
    pub(crate) fn new(graph: Graph) -> Self {
        let simplified = graph.subgraphs.iter().map(|_| OnceCell::new()).collect();
        Self(Arc::new(Shared { graph, simplified, weights: Arc::default() }))
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.0.graph
    }

    pub(crate) fn weight_cache(&self) -> Arc<WeightCache> {
        self.0.weights.clone()
    }

    pub(crate) fn simplified(&self, index: usize, setup: &Setup) -> Arc<Subgraph> {
        let simplify = || {
            let mut graph = self.graph().subgraphs[index].clone();
            optimize::simplify(&mut graph, setup);
            Arc::new(graph)
        };
        self.0.simplified[index].get_or_init(simplify).clone()
    }
}
