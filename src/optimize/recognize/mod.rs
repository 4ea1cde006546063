//! The passes that need shapes, and hold on any machine: they find what a converter has decomposed, and drop needless
//! movement.

mod activations;
mod layer_norms;
mod padding;
mod polynomial;
mod tables;
mod transposes;

use super::editor::Editor;
use super::findings::Findings;
use super::lists;
use super::prune::drop_unread_nodes;
use crate::graph::{Setup, Subgraph};
use crate::trim::{self, FLOAT_MATH, TRANSPOSE_FUSIONS};

/// `setup` only runs the nodes that become a table, which is the same on every machine.
pub(super) fn recognize(graph: &mut Subgraph, findings: &Findings, setup: &Setup) {
    if TRANSPOSE_FUSIONS.is_kept() {
        transposes::cancel_transposes(graph, findings);
    }
    let mut editor = Editor::new(graph, findings);
    if FLOAT_MATH.is_kept() {
        editor.sweep(layer_norms::fuse_layer_norm);
        editor.sweep(activations::fuse_decomposed_activation);
    }
    tables::fuse_tables(&mut editor, setup);
    editor.sweep(padding::fuse_padding);
    if const { trim::keeps("WHILE") } {
        editor.sweep(lists::replace_list_item);
    }
    drop(editor);
    drop_unread_nodes(graph);
}
