//! Makes one kernel of `softmax(scale * queries * keys + mask) * values`, which reads its heads where they lie.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::products::{Factor, Located, Product, install};
use super::strides::{Path, Strided, permutation, scalar_product};
use crate::graph::{Subgraph, ValueId};
use crate::kernels::Clamp;
use crate::kernels::gemm::{AttentionShape, Matrices};
use crate::ops::binary::{Binary, BinaryFunction};
use crate::ops::matmul::MatMul;
use crate::ops::softmax::Softmax;
use crate::ops::strided_product::Attention;
use crate::optimize::editor::Editor;
use crate::optimize::findings::Fitted;

/// What a softmax reads.
struct Scores {
    /// Of the queries and the keys.
    product: Product,
    scale: f32,
    mask: Option<Mask>,
    /// The values on the way that must have a row for each query and a column for each key.
    stages: Vec<ValueId>,
}

#[derive(Clone, Copy)]
struct Mask {
    id: ValueId,
    /// The scores that it is broadcast to.
    sum: ValueId,
}

/// An attention as the graph's wiring shows it, whatever the sizes.
struct Pattern {
    scores: Scores,
    /// Of the softmax and the values.
    blend: Product,
    queries: Path,
    keys: Path,
    values: Path,
    result: Path,
}

/// Starts from the softmax.
pub(super) fn fuse_attention(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    let &Softmax { beta: 1.0, log: false } = editor.op(index)? else { return None };
    let weights = editor.past_reshapes(editor.output(index)?);
    let last = *editor.readers(weights).iter().find(|&&reader| editor.op::<MatMul>(reader).is_some())?;
    if editor.sole_consumer(weights).is_none() {
        return editor.leave(index, "attention keeps no weights, and something else reads these");
    }
    let Some(blend) = Product::of(editor, last) else {
        return editor.leave(index, "attention is fused in float32 only, with static shapes");
    };
    if blend.left != (Factor { id: weights, is_transposed: false }) {
        return editor.leave(index, "attention multiplies its weights from the left, untransposed");
    }
    let Some(scores) = Scores::behind(editor, editor.input(index, 0)?) else {
        return editor
            .leave(index, "attention's scores are one product, scaled and then masked, that nothing else reads");
    };
    let pattern = Pattern {
        queries: Path::before(editor, scores.product.left.id, true),
        keys: Path::before(editor, scores.product.right.id, true),
        values: Path::before(editor, blend.right.id, false),
        result: Path::after(editor, blend.output),
        scores,
        blend,
    };
    let followers = pattern.result.nodes();
    let Some(fitted) = editor.fit(move |graph| pattern.fit(graph)) else {
        return editor.leave(index, "attention's scores and mask must keep a row for each query, in one layout");
    };
    install(editor, last, fitted, &followers)
}

impl Scores {
    /// Goes back from a softmax's input to the product, through whatever scales, masks, transposes or reshapes it.
    fn behind(editor: &Editor<'_>, mut id: ValueId) -> Option<Self> {
        let mut scale = 1.0;
        let mut mask = None;
        let mut is_transposed = false;
        let mut stages = Vec::new();
        loop {
            editor.sole_consumer(id)?;
            let node = editor.producer(id)?;
            if !is_transposed {
                stages.push(id);
            }
            if let Some(product) = Product::of(editor, node) {
                let product = if is_transposed { product.transposed() } else { product };
                return Some(Self { product, scale, mask, stages });
            }
            if let Some((source, factor)) = scalar_product(editor, node) {
                scale *= factor;
                id = source;
            } else if is_transposed {
                return None;
            } else if let Some(order) = permutation(editor, node) {
                swaps_last_two(&order).then_some(())?;
                is_transposed = true;
                id = editor.input(node, 0)?;
            } else if let Some(source) = editor.reshaped(node) {
                id = source;
            } else {
                // The kernel adds one mask, and scales nothing after that.
                (mask.is_none() && scale == 1.0).then_some(())?;
                let [scores, added] = masked_sides(editor, node, id)?;
                mask = Some(Mask { id: added, sum: id });
                id = scores;
            }
        }
    }
}

fn swaps_last_two(order: &[usize]) -> bool {
    let Some((leading, &[first, second])) = order.split_last_chunk() else { return false };
    first == second + 1 && leading.iter().copied().eq(0..second)
}

/// The scores and the mask, of a node that adds them to make `sum`.
fn masked_sides(editor: &Editor<'_>, node: usize, sum: ValueId) -> Option<[ValueId; 2]> {
    editor.op::<Binary>(node).filter(|add| add.function == BinaryFunction::Add && add.clamp == Clamp::NONE)?;
    let left = editor.input(node, 0)?;
    let right = editor.input(node, 1)?;
    // A mask is often smaller than the scores, and shared by several layers.
    let likeness_to_mask = |side| (!editor.same_shape(side, sum), editor.sole_consumer(side).is_none());
    Some(if likeness_to_mask(left) > likeness_to_mask(right) { [right, left] } else { [left, right] })
}

impl Mask {
    fn matrices(self, graph: &Subgraph, keys: usize) -> Option<Matrices> {
        (graph[self.id].shape.as_ref()?.last() == Some(&keys)).then_some(())?;
        let (batch, _) = graph[self.sum].shape.as_ref()?.split_last_chunk::<2>()?;
        Strided::dense(graph, self.id)?.padded_to(2).matrices(batch, false)
    }
}

impl Pattern {
    fn fit(&self, graph: &Subgraph) -> Option<Fitted> {
        let Scores { product, scale, mask, stages } = &self.scores;
        let first = product.sizes(graph)?;
        let second = self.blend.sizes(graph)?;
        let queries = second.rows;
        let keys = second.depth;
        let score_count = second.batch.iter().product::<usize>() * queries * keys;
        let holds_scores = |id: &ValueId| {
            let shape = graph[*id].shape.as_ref();
            shape.is_some_and(|shape| shape.ends_with(&[queries, keys]) && shape.elements() == score_count)
        };
        let sizes_agree = first.rows == queries && first.columns == keys;
        (sizes_agree && holds_scores(&self.blend.left.id) && stages.iter().all(holds_scores)).then_some(())?;

        let query = product.read_left(graph, &self.queries, first.batch)?;
        let key = product.read_right(graph, &self.keys, first.batch)?;
        let value = self.blend.read_right(graph, &self.values, second.batch)?;
        let result = Located::to_write(graph, &self.result, second.batch)?;
        let mut ends: SmallVec<[ValueId; 4]> = smallvec![query.view.holder, key.view.holder, value.view.holder];
        ends.extend(mask.map(|mask| mask.id));
        ends.push(result.view.holder);
        let shape = AttentionShape {
            queries,
            keys,
            key_depth: first.depth,
            value_depth: second.columns,
            scale: scale * query.view.scale * key.view.scale,
            operands: [query.matrices, key.matrices, value.matrices, result.matrices],
            mask: match mask {
                Some(mask) => Some(mask.matrices(graph, keys)?),
                None => None,
            },
        };
        let op = Attention { shape, output: graph[result.view.holder].shape.clone()? };
        Some(Fitted { op: Arc::new(op), ends })
    }
}
