//! Moves a residual sum and an activation into the layer before them.

use super::editor::Editor;
use super::padding::zero_padding;
use super::weighted::Weighted;
use crate::graph::ValueId;
use crate::kernels::Clamp;
use crate::kernels::epilogue::Activation;
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::conv::inputs;
use crate::ops::unary::{Unary, UnaryFunction};
use crate::tensor::{DType, Tensor};

/// Starts from the sum, and takes whichever side comes later, so that the other is ready for it.
pub(super) fn fuse_residual(editor: &mut Editor<'_>, sum: usize) -> Option<()> {
    let &Binary { function: BinaryFunction::Add, clamp } = editor.op(sum)? else { return None };
    let mut sides = [editor.input(sum, 0)?, editor.input(sum, 1)?];
    let output = editor.output(sum).filter(|&id| editor[id].dtype == DType::F32)?;
    let shape = editor.shape(output)?;
    sides.iter().all(|&side| editor.shape(side) == Some(shape)).then_some(())?;
    sides.sort_by_key(|&side| editor.producer(editor.before_reshapes(side)));
    [[sides[1], sides[0]], sides].into_iter().find_map(|[result, addend]| {
        let written = editor.before_reshapes(result);
        let index = editor.producer(written)?;
        let layer = Weighted::of(editor, index)
            .filter(|layer| layer.takes_residual() && layer.activation() == Activation::NONE)?;
        let is_free = editor.past_reshapes(written) == result && editor.sole_consumer(result) == Some(sum);
        (is_free && editor.input(index, inputs::RESIDUAL).is_none()).then_some(())?;
        let addend = without_added_channels(editor, addend)
            .filter(|_| written == result)
            .unwrap_or(editor.before_reshapes(addend));
        // The layer moves down to the sum if it must, which it cannot past reshapes of its own result.
        let is_ready = editor.producer(addend) < Some(index);
        (is_ready || written == result).then_some(())?;
        editor.set_input(index, inputs::RESIDUAL, addend);
        editor.edit(index, |node| node.op = layer.with_activation(Activation::Clamp(clamp)));
        editor.bypass(sum, result);
        if !is_ready {
            let node = editor.remove(index)?;
            editor.put(sum, node);
        }
        Some(())
    })
}

/// The source of a value that only appends channels of zeros.
fn without_added_channels(editor: &Editor<'_>, id: ValueId) -> Option<ValueId> {
    let (source, margins) = zero_padding(editor, id)?;
    let ([before, _], others) = margins.split_last()?;
    (*before == 0 && others.iter().all(|margin| *margin == [0, 0])).then_some(source)
}

pub(super) fn fuse_activation(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    loop {
        fuse_next(editor, index)?;
    }
}

fn fuse_next(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    let layer = Weighted::of(editor, index)?;
    let Activation::Clamp(earlier) = layer.activation() else { return None };
    let written = editor.output(index)?;
    let result = editor.past_reshapes(written);
    let next = editor.sole_consumer(result)?;
    let output = editor.output(next).filter(|&output| editor.stored_alike(result, output))?;
    let is_open = editor[written].dtype == DType::F32 && layer.activation() == Activation::NONE;
    let activation = match editor.op::<Unary>(next).map(|unary| &unary.0) {
        Some(&UnaryFunction::Clamp(clamp)) if editor[written].dtype != DType::I32 => {
            Activation::Clamp(earlier.then(clamp))
        }
        _ if !is_open => return None,
        Some(UnaryFunction::HardSwish) => Activation::HardSwish,
        Some(UnaryFunction::Sigmoid) => Activation::Sigmoid,
        Some(UnaryFunction::Swish) => Activation::Swish,
        Some(UnaryFunction::Tanh) => Activation::Tanh,
        Some(UnaryFunction::Gelu) => Activation::Gelu,
        Some(UnaryFunction::GeluTanh) => Activation::GeluTanh,
        _ if !layer.takes_slopes() => return None,
        Some(&UnaryFunction::LeakyRelu(slope)) => {
            let slopes = editor.add_constant(Tensor::from_slice([1], &[slope]).ok()?);
            editor.set_input(index, inputs::SLOPES, slopes);
            Activation::Prelu
        }
        _ => {
            editor
                .op::<Binary>(next)
                .filter(|binary| binary.function == BinaryFunction::Prelu && binary.clamp == Clamp::NONE)?;
            let (slopes, channels) = (editor.input(next, 1)?, editor.shape(written)?.last()?);
            let count = editor.floats(slopes)?.len();
            let fits = count == 1
                || [Some(&count), editor.shape(slopes)?.last(), editor.shape(result)?.last()] == [Some(channels); 3];
            (fits && editor.shape(output)? == editor.shape(result)?).then_some(())?;
            editor.set_input(index, inputs::SLOPES, slopes);
            Activation::Prelu
        }
    };
    editor.edit(index, |node| node.op = layer.with_activation(activation));
    editor.bypass(next, result);
    Some(())
}
