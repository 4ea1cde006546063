//! Makes the nodes around a convolution that only pad or dilate part of it.

use std::sync::Arc;

use super::editor::Editor;
use crate::graph::ValueId;
use crate::ops::conv::{Conv, inputs};
use crate::ops::movement::{BatchToSpace, Pad, SpaceToBatch};
use crate::ops::window::{Padding, Stepping};
use crate::tensor::MAX_ELEMENTS;

/// What `id` pads with zeros, and by how much before and after each dimension.
pub(super) fn zero_padding(editor: &Editor<'_>, id: ValueId) -> Option<(ValueId, Vec<[usize; 2]>)> {
    let pad = editor.producer(id)?;
    editor.op::<Pad>(pad)?;
    let source = editor.input(pad, 0).filter(|&source| editor.stored_alike(source, id))?;
    editor.input(pad, 2).is_none_or(|value| editor.floats(value) == Some(&[0.0])).then_some(())?;
    Some((source, margins(editor, editor.input(pad, 1)?)?))
}

fn margins(editor: &Editor<'_>, id: ValueId) -> Option<Vec<[usize; 2]>> {
    let size = |size: &i64| usize::try_from(*size).ok().filter(|&size| size <= MAX_ELEMENTS);
    editor.ints(id)?.chunks(2).map(|pair| Some([size(&pair[0])?, size(pair.get(1)?)?])).collect()
}

pub(super) fn fuse_padding(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    let mut conv = *editor.op::<Conv>(index)?;
    let (source, margins) = zero_padding(editor, editor.input(index, inputs::DATA)?)?;
    let [[0, 0], down, across, [0, 0]] = margins[..] else { return None };
    let kernel = editor.shape(editor.input(index, inputs::WEIGHTS)?)?.fixed::<4>().ok()?;
    for ((stepping, [more_before, more_after]), kernel) in
        conv.stepping.iter_mut().zip([down, across]).zip(&kernel[1..])
    {
        let (before, after) = match stepping.padding {
            Padding::Explicit { before, after } => (before, after),
            Padding::Same if *kernel == 1 => (0, 0),
            Padding::Same => return None,
        };
        stepping.padding =
            Padding::Explicit { before: before.checked_add(more_before)?, after: after.checked_add(more_after)? };
    }
    editor.edit(index, |node| (node.op, node.inputs[inputs::DATA]) = (Arc::new(conv), Some(source)));
    Some(())
}

/// TensorFlow writes a dilated convolution as a plain one between a space-to-batch and its inverse.
pub(super) fn fuse_dilation(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    let mut conv = *editor.op::<Conv>(index).filter(|conv| conv.stepping == [Stepping::UNIT; 2])?;
    let (input, output) = (editor.input(index, inputs::DATA)?, editor.output(index)?);
    let (spread, gather) = (editor.producer(input)?, editor.sole_consumer(output)?);
    editor.op::<SpaceToBatch>(spread).and(editor.op::<BatchToSpace>(gather))?;
    let (source, result) = (editor.input(spread, 0)?, editor.output(gather)?);
    let blocks = editor.ints(editor.input(spread, 1)?)?;
    let (pads, crops) = (margins(editor, editor.input(spread, 2)?)?, margins(editor, editor.input(gather, 2)?)?);
    let undoes = editor.ints(editor.input(gather, 1)?)? == blocks && [blocks.len(), pads.len(), crops.len()] == [2; 3];
    // A dynamic-range layer quantises each entry of the batch by itself.
    let is_dynamic_range =
        editor[input].dtype.is_float() && !editor[editor.input(index, inputs::WEIGHTS)?].dtype.is_float();
    (undoes && !is_dynamic_range && editor.stored_alike(source, input) && editor.stored_alike(output, result))
        .then_some(())?;
    for (axis, stepping) in conv.stepping.iter_mut().enumerate() {
        let (before, after) = (pads[axis][0].checked_sub(crops[axis][0])?, pads[axis][1].checked_sub(crops[axis][1])?);
        *stepping = Stepping {
            stride: 1,
            dilation: usize::try_from(blocks[axis]).ok()?,
            padding: Padding::Explicit { before, after },
        };
    }
    editor.remove(gather);
    editor.edit(index, |node| {
        (node.op, node.inputs[inputs::DATA], node.outputs[0]) = (Arc::new(conv), Some(source), result)
    });
    Some(())
}
