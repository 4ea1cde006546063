//! TensorFlow writes a dilated convolution as a plain one between a space-to-batch and its inverse.

use std::sync::Arc;

use crate::ops::conv::{Conv, inputs};
use crate::ops::movement::{BatchToSpace, SpaceToBatch};
use crate::ops::window::{Padding, Stepping};
use crate::optimize::editor::Editor;
use crate::optimize::margins::margins;

/// The inputs that both rearrangements have after their data.
const BLOCK_SIZES: usize = 1;
const MARGINS: usize = 2;

pub(super) fn fuse_dilation(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    let mut conv = *editor.op::<Conv>(index).filter(|conv| conv.stepping == [Stepping::UNIT; 2])?;
    let input = editor.input(index, inputs::DATA)?;
    let output = editor.output(index)?;
    let spread = editor.producer(input).filter(|&node| editor.op::<SpaceToBatch>(node).is_some())?;
    let gather = editor.sole_consumer(output).filter(|&node| editor.op::<BatchToSpace>(node).is_some())?;
    let source = editor.input(spread, 0)?;
    let result = editor.output(gather)?;

    let blocks = editor.ints(editor.input(spread, BLOCK_SIZES)?)?;
    let pads = margins(editor, editor.input(spread, MARGINS)?)?;
    let crops = margins(editor, editor.input(gather, MARGINS)?)?;
    let is_planar = [blocks.len(), pads.len(), crops.len()] == [2; 3];
    let is_undone = editor.ints(editor.input(gather, BLOCK_SIZES)?)? == blocks;
    let keeps_numbers = editor.stored_alike(source, input) && editor.stored_alike(output, result);
    // A dynamic-range layer quantises each entry of the batch by itself.
    let weights = editor.input(index, inputs::WEIGHTS)?;
    let is_dynamic_range = editor.dtype(input).is_float() && !editor.dtype(weights).is_float();
    (is_planar && is_undone && keeps_numbers && !is_dynamic_range).then_some(())?;

    for (axis, stepping) in conv.stepping.iter_mut().enumerate() {
        let before = pads[axis].before.checked_sub(crops[axis].before)?;
        let after = pads[axis].after.checked_sub(crops[axis].after)?;
        let dilation = usize::try_from(blocks[axis]).ok()?;
        *stepping = Stepping { stride: 1, dilation, padding: Padding::Explicit { before, after } };
    }
    editor.remove(gather);
    editor.edit(index, |node| {
        node.op = Arc::new(conv);
        node.inputs[inputs::DATA] = Some(source);
        node.outputs[0] = result;
    });
    Some(())
}
