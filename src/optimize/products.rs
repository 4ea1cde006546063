//! Fuses attention, and folds the transposes around float matrix products into them.

use std::sync::Arc;

use super::editor::Editor;
use super::strides::{Strided, permutation, scalar_product};
use crate::graph::{Node, Operator, ValueId};
use crate::kernels::Clamp;
use crate::kernels::gemm::{AttentionShape, Matrices};
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::matmul::MatMul;
use crate::ops::softmax::Softmax;
use crate::ops::strided_product::{Attention, StridedMatMul};
use crate::tensor::Shape;

/// A float product with no empty dimension.
struct Product {
    /// Each input, and whether it is transposed.
    sides: [(ValueId, bool); 2],
    output: ValueId,
    batch: Vec<usize>,
    /// The rows, the depth and the columns.
    sizes: [usize; 3],
}

impl Product {
    fn of(editor: &Editor<'_>, index: usize) -> Option<Self> {
        let &MatMul { transpose_a, transpose_b, .. } = editor.op(index)?;
        let (left, right, output) = (editor.input(index, 0)?, editor.input(index, 1)?, editor.output(index)?);
        [left, right, output].into_iter().try_for_each(|id| Strided::dense(editor, id).map(drop))?;
        let (batch, &[rows, columns]) = editor.shape(output)?.split_last_chunk()?;
        let depth = editor.shape(left)?.last_chunk::<2>()?[usize::from(!transpose_a)];
        Some(Self {
            sides: [(left, transpose_a), (right, transpose_b)],
            output,
            batch: batch.to_vec(),
            sizes: [rows, depth, columns],
        })
    }

    /// The product whose result is the transpose of this one's.
    fn transposed(self) -> Self {
        let ([(left, is_left_transposed), (right, is_right_transposed)], [rows, depth, columns]) =
            (self.sides, self.sizes);
        Self {
            sides: [(right, !is_right_transposed), (left, !is_left_transposed)],
            sizes: [columns, depth, rows],
            ..self
        }
    }

    /// The best way to read one side. The kernels want the rows of the left one contiguous.
    fn read(&self, editor: &Editor<'_>, side: usize, may_scale: bool) -> Option<(Strided, Matrices)> {
        let (id, transposed) = self.sides[side];
        Strided::sources(editor, id, may_scale).into_iter().find_map(|view| {
            let matrices =
                view.matrices(&self.batch, transposed).filter(|matrices| side == 1 || !matrices.transposed)?;
            Some((view, matrices))
        })
    }

    /// The best place to write the result, and the nodes that it saves.
    fn write(&self, editor: &Editor<'_>) -> Option<(ValueId, Matrices, Vec<usize>)> {
        Strided::destinations(editor, self.output).into_iter().find_map(|(view, saved)| {
            Some((view.holder, view.matrices(&self.batch, false).filter(|matrices| !matrices.transposed)?, saved))
        })
    }
}

pub(super) fn fold_transposes(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    let product = Product::of(editor, index).filter(|product| editor[product.sides[1].0].constant.is_none())?;
    let ((left, lefts), (right, rights)) = (product.read(editor, 0, false)?, product.read(editor, 1, false)?);
    let (output, outputs, saved) = product.write(editor)?;
    let op = StridedMatMul {
        sizes: product.sizes,
        operands: [lefts, rights, outputs],
        output: editor.shape(output)?.clone(),
    };
    replace(editor, index, op, vec![Some(left.holder), Some(right.holder)], output, &saved)
}

/// Starts from the softmax.
pub(super) fn fuse_attention(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    let &Softmax { beta: 1.0, log: false } = editor.op(index)? else { return None };
    let weights = editor.past_reshapes(editor.output(index)?);
    let last = editor.sole_consumer(weights)?;
    let blend = Product::of(editor, last).filter(|blend| blend.sides[0] == (weights, false))?;
    let [queries, keys, value_depth] = blend.sizes;
    let is_scores = |shape: &Shape| {
        shape.ends_with(&[queries, keys]) && shape.elements() == blend.batch.iter().product::<usize>() * queries * keys
    };
    is_scores(editor.shape(weights)?).then_some(())?;

    // Back to the first product, through whatever scales, masks or reshapes its scores.
    let (mut id, mut scale, mut mask, mut is_transposed) = (editor.input(index, 0)?, 1.0, None, false);
    let scores = loop {
        editor.sole_consumer(id)?;
        let (node, shape) = (editor.producer(id)?, editor.shape(id)?);
        (is_transposed || is_scores(shape)).then_some(())?;
        if let Some(product) = Product::of(editor, node) {
            break if is_transposed { product.transposed() } else { product };
        }
        id = if let Some((source, factor)) = scalar_product(editor, node) {
            scale *= factor;
            source
        } else if let Some(order) = permutation(editor, node).filter(|_| !is_transposed) {
            let (leading, &[a, b]) = order.split_last_chunk()?;
            (a == b + 1 && leading.iter().copied().eq(0..b)).then_some(())?;
            is_transposed = true;
            editor.input(node, 0)?
        } else if let Some(source) = editor.reshaped(node).filter(|_| !is_transposed) {
            source
        } else {
            editor.op::<Binary>(node).filter(|sum| sum.function == BinaryFunction::Add && sum.clamp == Clamp::NONE)?;
            (mask.is_none() && scale == 1.0 && !is_transposed).then_some(())?;
            let mut sides = [editor.input(node, 0)?, editor.input(node, 1)?];
            sides.sort_by_key(|&side| (editor.shape(side) != Some(shape), editor.sole_consumer(side).is_none()));
            let view = Strided::dense(editor, sides[1])
                .filter(|_| editor.shape(sides[1]).and_then(|mask| mask.last()) == Some(&keys))?;
            mask = Some((sides[1], view.padded_to(2).matrices(&shape[..shape.rank() - 2], false)?));
            sides[0]
        };
    };
    (scores.sizes[0] == queries && scores.sizes[2] == keys).then_some(())?;

    let ((query, query_matrices), (key, key_matrices)) = (scores.read(editor, 0, true)?, scores.read(editor, 1, true)?);
    let ((value, value_matrices), (output, outputs, saved)) = (blend.read(editor, 1, false)?, blend.write(editor)?);
    let (mask, mask_matrices) = mask.unzip();
    let shape = AttentionShape {
        queries,
        keys,
        key_depth: scores.sizes[1],
        value_depth,
        scale: scale * query.scale * key.scale,
        operands: [query_matrices, key_matrices, value_matrices, outputs],
        mask: mask_matrices,
    };
    let op = Attention { shape, output: editor.shape(output)?.clone() };
    replace(editor, last, op, vec![Some(query.holder), Some(key.holder), Some(value.holder), mask], output, &saved)
}

fn replace(
    editor: &mut Editor<'_>,
    index: usize,
    op: impl Operator,
    inputs: Vec<Option<ValueId>>,
    output: ValueId,
    saved: &[usize],
) -> Option<()> {
    let origin = editor.node(index)?.origin.clone();
    saved.iter().for_each(|&node| _ = editor.remove(node));
    editor.put(index, Node { op: Arc::new(op), inputs, outputs: vec![output], origin });
    Some(())
}
