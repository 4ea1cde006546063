//! Makes the zeros that are padded around a convolution's input part of the convolution.

use std::sync::Arc;

use crate::ops::conv::{Conv, inputs};
use crate::ops::window::Padding;
use crate::optimize::editor::Editor;
use crate::optimize::margins::{Margin, zero_padding};

/// The axis of the weights that has the kernel's rows. Its columns come next.
const KERNEL_ROWS: usize = 1;

pub(super) fn fuse_padding(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    let mut conv = *editor.op::<Conv>(index)?;
    let padded = editor.input(index, inputs::DATA)?;
    let (source, margins) = zero_padding(editor, padded)?;
    let pad = editor.producer(padded)?;
    let [Margin::NONE, rows, columns, Margin::NONE] = margins[..] else {
        return editor.leave(pad, "a convolution pads only rows and columns by itself");
    };
    let weights = editor.outline(editor.input(index, inputs::WEIGHTS)?)?;
    for (axis, added) in [rows, columns].into_iter().enumerate() {
        let own = match conv.stepping[axis].padding {
            Padding::Explicit { before, after } => Margin { before, after },
            Padding::Same if weights.is_unit(KERNEL_ROWS + axis) => Margin::NONE,
            Padding::Same => return editor.leave(pad, "the convolution after it adds SAME padding of its own"),
        };
        let before = own.before.checked_add(added.before)?;
        let after = own.after.checked_add(added.after)?;
        conv.stepping[axis].padding = Padding::Explicit { before, after };
    }
    editor.edit(index, |node| {
        node.op = Arc::new(conv);
        node.inputs[inputs::DATA] = Some(source);
    });
    Some(())
}
