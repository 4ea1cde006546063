//! Graph to graph, one pass a file.

mod activations;
mod blocks;
mod chains;
mod channel_scales;
mod cut;
mod editor;
#[cfg(test)]
mod elementwise_tests;
mod epilogues;
mod fold;
mod inline;
mod layer_norms;
mod padding;
mod polynomial;
mod products;
mod prune;
mod stored_weights;
mod strides;
mod tables;
#[cfg(test)]
mod tests;
mod transposes;
mod weighted;

pub(crate) use cut::{cut, reserve};

pub(crate) use inline::inline_calls;

use crate::error::Result;
use crate::graph::{Setup, Subgraph};
use crate::tensor::Shape;
use editor::Editor;

/// The passes that hold for any input shapes. They run once for a model, and only they may derive new weights.
pub(crate) fn simplify(graph: &mut Subgraph, setup: &Setup) {
    for index in 0..graph.inputs.len() {
        let id = graph.inputs[index];
        (graph[id].constant, graph[id].shape) = (None, None);
    }
    Editor::new(graph).sweep(stored_weights::use_halves);
    prune::prune(graph);
    fold::fold_constants(graph, setup);
    let mut editor = Editor::new(graph);
    editor.sweep(stored_weights::matmul_to_layer);
    editor.sweep(padding::fuse_dilation);
    editor.sweep(channel_scales::fold_channel_scales);
    drop(editor);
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
    transposes::cancel_transposes(graph);
    let mut editor = Editor::new(graph);
    editor.sweep(layer_norms::fuse_layer_norm);
    editor.sweep(activations::fuse_decomposed_activation);
    tables::fuse_tables(&mut editor, setup);
    drop(editor);
    prune::prune(graph);
    let mut editor = Editor::new(graph);
    editor.sweep(products::fuse_attention);
    editor.sweep(products::fold_transposes);
    editor.sweep(padding::fuse_padding);
    editor.sweep(epilogues::fuse_residual);
    editor.sweep(epilogues::fuse_activation);
    drop(editor);
    // A pad that was fused away must not count as a reader.
    prune::prune(graph);
    blocks::fuse_blocks(&mut Editor::new(graph), setup);
    prune::prune(graph);
    chains::fuse_chains(&mut Editor::new(graph));
    Ok(())
}
