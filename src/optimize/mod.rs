//! Graph to graph, one pass a file.

mod cut;
mod fold;
mod inline;
mod prune;

pub(crate) use cut::{cut, reserve};

pub(crate) use inline::inline_calls;

use crate::error::Result;
use crate::graph::{Setup, Subgraph};
use crate::tensor::Shape;

/// The passes that hold for any input shapes. They run once for a model, and only they may derive new weights.
pub(crate) fn simplify(graph: &mut Subgraph, setup: &Setup) {
    for index in 0..graph.inputs.len() {
        let id = graph.inputs[index];
        (graph[id].constant, graph[id].shape) = (None, None);
    }
    prune::prune(graph);
    fold::fold_constants(graph, setup);
    prune::prune(graph);
}

/// Fits a simplified graph to inputs of these shapes: infers every shape that does not depend on data, folds the
/// arithmetic on shapes, and fuses nodes.
pub(crate) fn specialize(graph: &mut Subgraph, input_shapes: &[Shape], setup: &Setup) -> Result<()> {
    for (index, shape) in input_shapes.iter().enumerate() {
        let id = graph.inputs[index];
        graph[id].shape = Some(shape.clone());
    }
    fold::infer_shapes(graph, setup)?;
    prune::prune(graph);
    Ok(())
}
