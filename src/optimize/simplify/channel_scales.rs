//! Folds constant scales and offsets of each channel, such as batch norms, into the layer before them.

use crate::graph::ValueId;
use crate::kernels::epilogue::Activation;
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::conv::inputs;
use crate::ops::movement::Reshape;
use crate::optimize::editor::Editor;
use crate::optimize::weighted::Weighted;
use crate::tensor::{DType, Tensor, cast_mut, try_collect, try_filled};

pub(super) fn fold_channel_scales(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    loop {
        fold_next(editor, index)?;
    }
}

fn fold_next(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    let layer = Weighted::of(editor, index).filter(|layer| layer.activation() == Activation::NONE)?;
    let channels = layer.channels(editor, index).filter(|&channels| channels > 0)?;
    let output = editor.output(index).filter(|&id| editor.dtype(id) == DType::F32)?;
    let result = editor.past_reshapes(output);
    let least_rank = match layer {
        _ if result != output => rank_keeping_channels(editor, result, channels)?,
        Weighted::FullyConnected(layer) => 1 + usize::from(!layer.keep_dims),
        Weighted::Conv(_) | Weighted::Transposed(_) => 4,
    };

    let next = editor.sole_consumer(result)?;
    let &Binary { function, clamp } = editor.op(next)?;
    editor.output(next).filter(|&id| editor.dtype(id) == DType::F32)?;
    let is_left = editor.input(next, 0) == Some(result);
    let operand = editor.input(next, usize::from(is_left))?;
    let values = editor.floats(operand)?;
    let shape = editor.constant(operand)?.shape.as_ref()?;
    let is_per_channel = values.len() == 1 || (values.len() == channels && shape.last() == Some(&channels));
    let keeps_shape = shape.rank() <= least_rank;
    let is_finite = values.iter().all(|value| value.is_finite());
    (is_per_channel && keeps_shape && is_finite).then_some(())?;
    let values = try_collect(values.iter().copied().cycle().take(channels)).ok()?;

    let mut bias = try_filled(channels, 0.0).ok()?;
    if let Some(own) = editor.input(index, inputs::BIAS) {
        bias.copy_from_slice(editor.floats(own).filter(|own| own.len() == channels)?);
    }
    let pairs = bias.iter_mut().zip(&values);
    match function {
        BinaryFunction::Add => pairs.for_each(|(bias, value)| *bias += value),
        BinaryFunction::Sub if is_left => pairs.for_each(|(bias, value)| *bias -= value),
        BinaryFunction::Mul => pairs.for_each(|(bias, value)| *bias *= value),
        _ => return None,
    }
    let bias = editor.add_constant(Tensor::from_slice([channels], &bias).ok()?)?;
    if function == BinaryFunction::Mul {
        let weights = editor.input(index, inputs::WEIGHTS)?;
        let scaled = scale_weights(editor, weights, &values, layer.has_channels_last())?;
        let scaled = editor.add_constant(scaled)?;
        editor.set_input(index, inputs::WEIGHTS, scaled);
    }
    editor.set_input(index, inputs::BIAS, bias);
    editor.edit(index, |node| node.op = layer.with_activation(Activation::Clamp(clamp)));
    editor.bypass(next, result);
    Some(())
}

/// The rank of a reshape's result, if its last dimension is stated to be the channels.
fn rank_keeping_channels(editor: &Editor<'_>, result: ValueId, channels: usize) -> Option<usize> {
    let reshape = editor.producer(result)?;
    editor.op::<Reshape>(reshape)?;
    let sizes = editor.ints(editor.input(reshape, 1)?)?;
    (sizes.last() == Some(&(channels as i64))).then_some(sizes.len())
}

fn scale_weights(editor: &Editor<'_>, weights: ValueId, scales: &[f32], channels_last: bool) -> Option<Tensor> {
    let len = editor.floats(weights).map(<[f32]>::len).filter(|&len| len > 0)?;
    let mut tensor = editor.constant(weights)?.tensor()?;
    let original = tensor.bytes.clone();
    let values: &mut [f32] = cast_mut(tensor.bytes.make_mut().ok()?);
    if channels_last {
        values
            .chunks_mut(scales.len())
            .for_each(|row| row.iter_mut().zip(scales).for_each(|(value, scale)| *value *= scale));
    } else {
        values
            .chunks_mut(len / scales.len())
            .zip(scales)
            .for_each(|(row, scale)| row.iter_mut().for_each(|value| *value *= scale));
    }
    original.release();
    Some(tensor)
}
