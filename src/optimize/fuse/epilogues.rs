//! Moves a residual sum and an activation into the layer before them.

use std::sync::Arc;

use crate::graph::ValueId;
use crate::kernels::Clamp;
use crate::kernels::epilogue::Activation;
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::conv::inputs;
use crate::ops::movement::ExpandDims;
use crate::ops::unary::{Unary, UnaryFunction};
use crate::optimize::editor::Editor;
use crate::optimize::margins::{Margin, zero_padding};
use crate::optimize::weighted::Weighted;
use crate::tensor::{DType, Tensor};

/// Starts from the sum.
pub(super) fn fuse_residual(editor: &mut Editor<'_>, sum: usize) -> Option<()> {
    editor.op::<Binary>(sum).filter(|binary| binary.function == BinaryFunction::Add)?;
    let left = editor.input(sum, 0)?;
    let right = editor.input(sum, 1)?;
    // The side that comes later is tried first, since the other is ready for it.
    let written_at = |side| editor.producer(editor.before_reshapes(side));
    let [earlier, later] = if written_at(left) > written_at(right) { [right, left] } else { [left, right] };
    add_within_layer(editor, sum, later, earlier).or_else(|| add_within_layer(editor, sum, earlier, later))
}

/// Has the layer that makes `result` add `addend` to it.
fn add_within_layer(editor: &mut Editor<'_>, sum: usize, result: ValueId, addend: ValueId) -> Option<()> {
    let written = editor.before_reshapes(result);
    let index = editor.producer(written)?;
    let layer = Weighted::of(editor, index)?;
    let output = editor.output(sum)?;
    if editor.dtype(output) != DType::F32 {
        return editor.leave(sum, "a layer adds a residual in float32 only");
    }
    // Converters drop a batch of one before a layer, and leave it to the sum to broadcast.
    let lacks_batch = |id: ValueId| {
        editor.ask(move |graph| {
            let shapes = graph[id].shape.as_ref().zip(graph[output].shape.as_ref());
            shapes.is_some_and(|(own, whole)| whole.split_first() == Some((&1, &own[..])))
        })
    };
    let has_sums_shape = editor.same_shape(result, output);
    if !(has_sums_shape || lacks_batch(result)) || !(editor.same_shape(addend, output) || lacks_batch(addend)) {
        return editor.leave(sum, "a layer adds only a residual of its own static shape");
    }
    if !layer.takes_residual() {
        return editor.leave(sum, "depthwise and transposed convolutions add no residual");
    }
    if layer.activation() != Activation::NONE || editor.input(index, inputs::RESIDUAL).is_some() {
        return editor.leave(sum, "the layer before it already has an activation or a residual");
    }
    if editor.past_reshapes(written) != result || editor.sole_consumer(result) != Some(sum) {
        return editor.leave(sum, "something else reads the result of the layer before it");
    }

    let is_reshaped = written != result || !has_sums_shape;
    let narrower = if is_reshaped { None } else { without_added_channels(editor, addend) };
    let addend = narrower.unwrap_or(editor.before_reshapes(addend));
    // The layer moves down to the sum if it must, which it cannot past reshapes of its own result.
    let is_ready = editor.producer(addend) < Some(index);
    if !is_ready && is_reshaped {
        return editor.leave(sum, "the residual is computed after the layer before it");
    }
    let clamp = editor.op::<Binary>(sum)?.clamp;
    let batch_axis = if has_sums_shape { None } else { Some(editor.add_constant(Tensor::from_slice([], &[0]).ok()?)?) };
    editor.set_input(index, inputs::RESIDUAL, addend);
    editor.edit(index, |node| node.op = layer.with_activation(Activation::Clamp(clamp)));
    match batch_axis {
        Some(axis) => editor.replace(sum, Arc::new(ExpandDims), &[result, axis]),
        None => editor.bypass(sum, result),
    }
    if !is_ready {
        let node = editor.remove(index)?;
        editor.put(sum, node);
    }
    Some(())
}

/// The source of a value that only appends channels of zeros.
fn without_added_channels(editor: &Editor<'_>, id: ValueId) -> Option<ValueId> {
    let (source, margins) = zero_padding(editor, id)?;
    let (channels, others) = margins.split_last()?;
    (channels.before == 0 && others.iter().all(|margin| *margin == Margin::NONE)).then_some(source)
}

/// Starts from the layer.
pub(super) fn fuse_activation(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    loop {
        fuse_next(editor, index)?;
    }
}

fn fuse_next(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    let layer = Weighted::of(editor, index)?;
    let written = editor.output(index)?;
    let result = editor.past_reshapes(written);
    let (next, wanted) = editor.readers(result).iter().find_map(|&node| Some((node, activation_of(editor, node)?)))?;
    if editor.sole_consumer(result).is_none() {
        return editor.leave(next, "something else reads the result of the layer before it");
    }
    if !editor.stored_alike(result, editor.output(next)?) {
        return editor.leave(next, "it changes the type or the scale of the layer's result");
    }
    let dtype = editor.dtype(written);
    let activation = match (layer.activation(), wanted) {
        (Activation::Clamp(first), Activation::Clamp(second)) if dtype != DType::I32 => {
            Activation::Clamp(first.then(second))
        }
        _ if dtype != DType::F32 => return editor.leave(next, "a quantised layer can only clamp its result"),
        (own, _) if own != Activation::NONE => return editor.leave(next, "the layer before it has an activation"),
        (_, Activation::Prelu) => {
            let Some(slopes) = layer.takes_slopes().then(|| slopes_of(editor, next, written)).flatten() else {
                return editor.leave(next, "the layer before it takes no such slopes");
            };
            editor.set_input(index, inputs::SLOPES, slopes);
            Activation::Prelu
        }
        _ => wanted,
    };
    editor.edit(index, |node| node.op = layer.with_activation(activation));
    editor.bypass(next, result);
    Some(())
}

/// What a node computes, if an epilogue can too.
fn activation_of(editor: &Editor<'_>, node: usize) -> Option<Activation> {
    if let Some(&Binary { function: BinaryFunction::Prelu, clamp: Clamp::NONE }) = editor.op(node) {
        return Some(Activation::Prelu);
    }
    Some(match editor.op::<Unary>(node)?.0 {
        UnaryFunction::Clamp(clamp) => Activation::Clamp(clamp),
        UnaryFunction::HardSwish => Activation::HardSwish,
        UnaryFunction::Sigmoid => Activation::Sigmoid,
        UnaryFunction::Swish => Activation::Swish,
        UnaryFunction::Tanh => Activation::Tanh,
        UnaryFunction::Gelu => Activation::Gelu,
        UnaryFunction::GeluTanh => Activation::GeluTanh,
        UnaryFunction::LeakyRelu(_) => Activation::Prelu,
        _ => return None,
    })
}

/// The slopes of a leaky node, if they are one constant, or one for each channel of the layer's `written` result.
fn slopes_of(editor: &mut Editor<'_>, node: usize, written: ValueId) -> Option<ValueId> {
    if let Some(&Unary(UnaryFunction::LeakyRelu(slope))) = editor.op(node) {
        return editor.add_constant(Tensor::from_slice([1], &[slope]).ok()?);
    }
    let input = editor.input(node, 0)?;
    let slopes = editor.input(node, 1).filter(|&id| editor.is_constant(id) && editor.is_float(id))?;
    editor.same_shape(editor.output(node)?, input).then_some(())?;
    let follows_channels = editor.ask(move |graph| {
        let last_size = |id: ValueId| graph[id].shape.as_ref()?.last().copied();
        let count = graph[slopes].shape.as_ref().map(|shape| shape.elements());
        [slopes, input, written].into_iter().all(|id| last_size(id) == count)
    });
    (follows_channels || editor.outline(slopes)?.has_one_element()).then_some(slopes)
}
