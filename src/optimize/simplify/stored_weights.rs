//! Lets layers pack their weights straight from the model's file, with no converted copy in between.

use std::sync::Arc;

use crate::kernels::Clamp;
use crate::ops::conv::inputs;
use crate::ops::fully_connected::{FullyConnected, WeightOrder};
use crate::ops::matmul::MatMul;
use crate::ops::quantize::Dequantize;
use crate::optimize::editor::Editor;
use crate::optimize::weighted::Weighted;
use crate::tensor::DType;

/// Feeds a layer the `float16` constants that a node would widen for it.
pub(super) fn use_float16(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    Weighted::of(editor, index)?;
    for position in [inputs::WEIGHTS, inputs::BIAS] {
        let widening = editor.producer(editor.input(index, position)?)?;
        editor.op::<Dequantize>(widening)?;
        let halves =
            editor.input(widening, 0).filter(|&id| editor.dtype(id) == DType::F16 && editor.is_constant(id))?;
        editor.set_input(index, position, halves);
    }
    Some(())
}

/// Makes a product with one constant matrix a layer, which can take a bias and an activation.
pub(super) fn matmul_to_layer(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    let &MatMul { transpose_a: false, transpose_b, symmetry } = editor.op(index)? else { return None };
    let weights = editor.input(index, 1)?;
    let is_matrix = editor.is_constant(weights) && editor.outline(weights)?.rank() == 2;
    // A fully connected layer rounds 16-bit results in another way.
    let rounds_alike = editor.dtype(editor.output(index)?) != DType::I16;
    (is_matrix && rounds_alike && editor.node(index)?.inputs.len() == 2).then_some(())?;
    let weights = if transpose_b { WeightOrder::Plain } else { WeightOrder::Transposed };
    editor.edit(index, |node| {
        node.op = Arc::new(FullyConnected { symmetry, weights, ..FullyConnected::new(Clamp::NONE) })
    });
    Some(())
}
