//! The fusions that the CPU kernels have: nodes that one kernel computes with no tensor between them.

mod attention;
mod blocks;
mod chains;
mod epilogues;
#[cfg(target_arch = "aarch64")]
mod halves;
mod products;
mod strides;

use super::editor::Editor;
use super::findings::Findings;
use super::prune::drop_unread_nodes;
use crate::graph::{Setup, Subgraph};
use crate::trim::{FLOAT_LAYERS, FLOAT_MATH, PRODUCT_FUSIONS, TRANSPOSE_FUSIONS};

pub(super) fn fuse(graph: &mut Subgraph, findings: &Findings, setup: &Setup) {
    let mut editor = Editor::new(graph, findings);
    if PRODUCT_FUSIONS.is_kept() {
        editor.sweep(attention::fuse_attention);
        editor.sweep(products::fold_transposes);
    }
    if TRANSPOSE_FUSIONS.is_kept() {
        editor.sweep(products::fold_transposed_weights);
    }
    editor.sweep(epilogues::fuse_residual);
    editor.sweep(epilogues::fuse_activation);
    drop(editor);
    // A node that was fused away must not count as a reader.
    drop_unread_nodes(graph);
    let mut editor = Editor::new(graph, findings);
    if FLOAT_LAYERS.is_kept() {
        editor.sweep(blocks::split_single_filter);
    }
    editor.sweep(blocks::fuse_block);
    drop(editor);
    drop_unread_nodes(graph);
    #[cfg(target_arch = "aarch64")]
    halves::use_half_precision(graph, findings, setup);
    let _ = setup;
    if FLOAT_MATH.is_kept() {
        chains::fuse_chains(&mut Editor::new(graph, findings));
    }
}
