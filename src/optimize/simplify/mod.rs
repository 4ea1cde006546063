//! The passes that hold for any input shapes, on any machine. They run once for a model, and only they may derive new
//! weights.

mod channel_scales;
#[cfg(feature = "onnx")]
mod conversions;
mod cut;
mod dilation;
mod enlarged;
mod images;
mod inline;
mod stored_weights;
mod strides;
mod variables;

pub(crate) use cut::{cut, reserve};
pub(crate) use inline::inline_calls;

use super::editor::Editor;
use super::findings::Findings;
use super::{fold, lists, prune};
use crate::graph::{Setup, Subgraph};
use crate::trim::{self, FLOAT_LAYERS, STRIDE_MOVES, VARIABLES};

/// `bodies` are the model's subgraphs, by the numbers that calls name them by.
pub(crate) fn simplify(graph: &mut Subgraph, bodies: &[Subgraph], setup: &Setup) {
    for id in graph.inputs.clone() {
        graph[id].constant = None;
        graph[id].shape = None;
    }
    #[cfg(feature = "onnx")]
    conversions::use_integer_kernels(graph);
    // Only constants have shapes yet, so there will be nothing to hold other shapes to.
    let findings = Findings::new(graph);
    Editor::new(graph, &findings).sweep(stored_weights::use_float16);
    drop_unread(graph);
    fold::fold_constants(graph, setup);
    #[cfg(feature = "onnx")]
    conversions::use_channels_last(graph, setup);
    if VARIABLES.is_kept() {
        variables::hold_variables(graph, bodies);
    }

    let findings = Findings::new(graph);
    let mut editor = Editor::new(graph, &findings);
    editor.sweep(stored_weights::matmul_to_layer);
    editor.sweep(dilation::fuse_dilation);
    if FLOAT_LAYERS.is_kept() {
        editor.sweep(channel_scales::fold_channel_scales);
    }
    if const { trim::keeps("WHILE") } {
        editor.sweep(lists::replace_list_item);
    }
    drop(editor);
    if STRIDE_MOVES.is_kept() {
        strides::move_strides_back(graph);
    }
    if const { trim::keeps("RESIZE_BILINEAR") || trim::keeps("RESIZE_NEAREST_NEIGHBOR") } {
        enlarged::project_before_enlarging(graph);
    }
    drop_unread(graph);
}

fn drop_unread(graph: &mut Subgraph) {
    prune::drop_unread_nodes(graph);
    prune::drop_unread_constants(graph);
}
