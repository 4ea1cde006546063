//! Moves the nodes that turn a softmax's NaNs into zeros out of the way of the attention kernel.
//!
//! PyTorch exports them for a query that may have no key. Such a row of weights is all NaN, and so is its row of the
//! product with the values, so the guard serves as well there. It moves on past what the kernel can write through.

use std::sync::Arc;

use super::{Rewriter, replace};
use crate::graph::{Node, Subgraph, Value, ValueId};
use crate::ops::matmul::MatMul;
use crate::ops::movement::{Measure, Reshape, Transpose};
use crate::ops::select::Select;
use crate::ops::softmax::Softmax;
use crate::ops::unary::{Unary, UnaryFunction};
use crate::tensor::{DType, Tensor};

pub(super) fn guard_later(graph: &mut Subgraph) {
    Rewriter::run(graph, &mut |rewriter, node| _ = guard_result(rewriter, node));
}

fn guard_result(rewriter: &mut Rewriter<'_>, node: &mut Node) -> Option<()> {
    let source = guarded(rewriter, node.input(0)?)?;
    let measures = node.op_as::<Measure>().is_some();
    let moves = node.op_as::<Reshape>().is_some() || node.op_as::<Transpose>().is_some();
    (measures || moves || blends_by_softmax(rewriter, node, source)).then_some(())?;
    let zero = rewriter.add_value(Value::from_tensor("", Tensor::from_slice([], &[0f32]).ok()?));
    node.inputs[0] = Some(source);
    if !measures {
        let result = rewriter.add_like(node.outputs[0]);
        rewriter.push(Node { outputs: vec![result], ..node.clone() });
        let is_nan = rewriter.add_value(Value::new("", DType::Bool));
        rewriter.emit(Arc::new(Unary(UnaryFunction::IsNan)), &[result], is_nan);
        replace(node, Arc::new(Select { by_rows: false }), &[is_nan, zero, result]);
    }
    Some(())
}

/// The `x`, if a value is `where(is_nan(x), 0, x)`.
fn guarded(rewriter: &Rewriter<'_>, id: ValueId) -> Option<ValueId> {
    let &[Some(is_nan), Some(zero), Some(x)] = &rewriter.made_by::<Select>(id)?.inputs[..] else { return None };
    let test = rewriter.producer(is_nan)?;
    let tests_x = matches!(test.op_as(), Some(Unary(UnaryFunction::IsNan))) && test.input(0) == Some(x);
    let filler = rewriter.graph[zero].tensor()?;
    let is_zero = filler.ty.dtype == DType::F32 && filler.bytes[..] == 0f32.to_le_bytes();
    let least_rank = usize::from(rewriter.made_by::<Softmax>(x).is_some());
    (tests_x && is_zero && filler.ty.shape.rank() <= least_rank).then_some(x)
}

/// Whether `node` is a product, and the rows of its `left` side are those of a softmax.
fn blends_by_softmax(rewriter: &Rewriter<'_>, node: &Node, left: ValueId) -> bool {
    // The reshape that the file's own node starts with keeps the rows.
    let own_reshape = rewriter.made_by::<Reshape>(left).filter(|reshape| Arc::ptr_eq(&reshape.origin, &node.origin));
    let weights = own_reshape.and_then(|reshape| reshape.input(0)).unwrap_or(left);
    let is_softmax = matches!(rewriter.producer(weights).and_then(Node::op_as), Some(Softmax { log: false, .. }));
    is_softmax && node.op_as() == Some(&MatMul::new(false, false))
}
