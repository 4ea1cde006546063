//! Replaces elementwise nodes that lead from one 8-bit tensor to another with a table.
//!
//! The table is made by running the nodes themselves on all 256 bytes, so the results do not change.

use std::any::Any;
use std::sync::Arc;

use super::editor::Editor;
use super::polynomial::follow;
use crate::graph::{Operand, Setup, Value, ValueId, evaluate};
use crate::ops::binary::Binary;
use crate::ops::cast::Cast;
use crate::ops::lookup::Lookup;
use crate::ops::quantize::{Dequantize, Quantize};
use crate::ops::unary::Unary;
use crate::tensor::{Bytes, DType, Shape, Tensor};

const MOST_NODES: usize = 32;

pub(super) fn fuse_tables(editor: &mut Editor<'_>, setup: &Setup) {
    for input in editor.graph().inputs.clone() {
        tabulate_from(editor, input, setup);
    }
    for index in 0..editor.node_count() {
        editor.output(index).and_then(|output| tabulate_from(editor, output, setup));
    }
}

fn is_bytes(value: &Value) -> bool {
    matches!(value.dtype, DType::I8 | DType::U8)
}

fn has_one_scale(value: &Value) -> bool {
    value.quantization.as_ref().is_none_or(|quantization| quantization.uniform().is_some())
}

/// A constant as a scalar, if all its elements are the same.
fn as_scalar(value: &Value) -> Option<Tensor> {
    let (bytes, size) = (value.constant.as_ref()?, value.dtype.size());
    let is_uniform = size > 0 && has_one_scale(value) && bytes.get(size..)? == &bytes[..bytes.len() - size];
    is_uniform.then(|| Some(Tensor { ty: value.with_shape(Shape::scalar()), bytes: bytes.slice(0, size)? }))?
}

fn tabulate_from(editor: &mut Editor<'_>, root: ValueId, setup: &Setup) -> Option<()> {
    let shape = editor.shape(root).filter(|_| is_bytes(&editor[root]) && has_one_scale(&editor[root]))?;
    // Each value that is a function of the root alone, and whether it takes more than one node.
    let mut region = vec![(root, false)];
    follow(editor, root, MOST_NODES, &mut |index, output| {
        let node = editor.node(index)?;
        let op = &*node.op as &dyn Any;
        let is_elementwise =
            op.is::<Unary>() || op.is::<Binary>() || op.is::<Quantize>() || op.is::<Dequantize>() || op.is::<Cast>();
        let is_known = |id| region.iter().any(|known| known.0 == id) || as_scalar(&editor[id]).is_some();
        let fits = editor.shape(output) == Some(shape) && has_one_scale(&editor[output]);
        let is_far = node.present_inputs().any(|id| id != root && editor[id].constant.is_none());
        (is_elementwise && fits && node.present_inputs().all(is_known)).then(|| region.push((output, is_far)))
    });
    let is_wanted = |&(id, is_far): &(ValueId, bool)| is_far && is_bytes(&editor[id]);
    region.truncate(region.iter().rposition(is_wanted)? + 1);

    let bytes = Bytes::copy_of(&std::array::from_fn::<u8, 256, _>(|byte| byte as u8)).ok()?;
    let mut results = vec![Tensor { ty: editor[root].with_shape([256].into()), bytes }];
    for &(output, _) in &region[1..] {
        let node = editor.node(editor.producer(output)?)?;
        let input = |id| {
            region
                .iter()
                .position(|known| known.0 == id)
                .map_or_else(|| as_scalar(&editor[id]), |at| Some(results[at].clone()))
        };
        let inputs: Vec<Tensor> = node.present_inputs().map(input).collect::<Option<_>>()?;
        let operands: Vec<_> = inputs
            .iter()
            .map(|Tensor { ty, bytes }| Some(Operand { ty: ty.clone(), constant: Some(bytes), current: None }))
            .collect();
        results.push(evaluate(&*node.op, &operands, &[&editor[output]], setup).ok()?.pop()?);
    }
    let wanted: Vec<_> = region.iter().zip(results).filter(|(known, _)| is_wanted(known)).collect();
    for (&(output, _), result) in wanted {
        let table = Lookup(result.bytes[..].try_into().ok()?);
        editor.edit(editor.producer(output)?, |node| (node.op, node.inputs) = (Arc::new(table), vec![Some(root)]));
    }
    Some(())
}
