//! Replaces elementwise nodes that lead from one 8-bit tensor to another with a table.
//!
//! The table is made by running the nodes themselves on all 256 bytes, so the results do not change.

use std::any::Any;
use std::sync::Arc;

use super::polynomial::follow;
use crate::graph::{Node, Operand, Setup, Value, ValueId, evaluate};
use crate::ops::binary::Binary;
use crate::ops::cast::Cast;
use crate::ops::lookup::Lookup;
use crate::ops::quantize::{Dequantize, Quantize};
use crate::ops::unary::Unary;
use crate::optimize::editor::Editor;
use crate::tensor::{Bytes, DType, Tensor, TensorType};

const MOST_NODES: usize = 32;
const TABLE_LEN: usize = 256;

/// A value that is a function of the root alone.
struct Member {
    id: ValueId,
    /// Whether it is bytes, and more than one node away from the root.
    gains_from_table: bool,
}

pub(super) fn fuse_tables(editor: &mut Editor<'_>, setup: &Setup) {
    for input in editor.graph_inputs().to_vec() {
        tabulate_from(editor, input, setup);
    }
    for index in 0..editor.node_count() {
        editor.output(index).and_then(|output| tabulate_from(editor, output, setup));
    }
}

fn tabulate_from(editor: &mut Editor<'_>, root: ValueId, setup: &Setup) -> Option<()> {
    (is_bytes(editor, root) && has_one_scale(editor, root)).then_some(())?;
    editor.readers(root).iter().any(|&reader| editor.node(reader).is_some_and(is_elementwise)).then_some(())?;
    let mut members = members(editor, root);
    members.truncate(members.iter().rposition(|member| member.gains_from_table)? + 1);
    let results = run_on_every_byte(editor, &members, setup)?;
    for (member, result) in members.iter().zip(results).filter(|(member, _)| member.gains_from_table) {
        let table = Lookup(result.bytes[..].try_into().ok()?);
        editor.replace(editor.producer(member.id)?, Arc::new(table), &[root]);
    }
    Some(())
}

/// The root, and then in order what follows from it.
fn members(editor: &Editor<'_>, root: ValueId) -> Vec<Member> {
    let mut members = vec![Member { id: root, gains_from_table: false }];
    follow(editor, root, MOST_NODES, &mut |index, output| {
        let node = editor.node(index).filter(|node| is_elementwise(node))?;
        let is_known = |id| members.iter().any(|member| member.id == id) || as_scalar(editor, id).is_some();
        let fits = node.present_inputs().all(is_known) && has_one_scale(editor, output);
        (fits && editor.same_shape(output, root)).then_some(())?;
        let is_far = node.present_inputs().any(|id| id != root && !editor.is_constant(id));
        members.push(Member { id: output, gains_from_table: is_far && is_bytes(editor, output) });
        Some(())
    });
    members
}

/// Each member's value where the root holds all the bytes in order.
fn run_on_every_byte(editor: &Editor<'_>, members: &[Member], setup: &Setup) -> Option<Vec<Tensor>> {
    let bytes = Bytes::copy_of(&std::array::from_fn::<u8, TABLE_LEN, _>(|byte| byte as u8)).ok()?;
    let ty = TensorType { shape: [TABLE_LEN].into(), ..editor.element_type(members[0].id) };
    let mut results = vec![Tensor { ty, bytes }];
    for member in &members[1..] {
        let node = editor.node(editor.producer(member.id)?)?;
        let input = |id| match members.iter().position(|member| member.id == id) {
            Some(position) => Some(results[position].clone()),
            None => as_scalar(editor, id),
        };
        let inputs: Vec<Tensor> = node.present_inputs().map(input).collect::<Option<_>>()?;
        let operands: Vec<_> = inputs
            .iter()
            .map(|Tensor { ty, bytes }| Some(Operand { ty: ty.clone(), constant: Some(bytes), current: None }))
            .collect();
        let TensorType { dtype, quantization, .. } = editor.element_type(member.id);
        let output = Value { quantization, ..Value::new("", dtype) };
        results.push(evaluate(&*node.op, &operands, &[&output], setup).ok()?.pop()?);
    }
    Some(results)
}

fn is_elementwise(node: &Node) -> bool {
    let op = &*node.op as &dyn Any;
    op.is::<Unary>() || op.is::<Binary>() || op.is::<Quantize>() || op.is::<Dequantize>() || op.is::<Cast>()
}

fn is_bytes(editor: &Editor<'_>, id: ValueId) -> bool {
    matches!(editor.dtype(id), DType::I8 | DType::U8)
}

fn has_one_scale(editor: &Editor<'_>, id: ValueId) -> bool {
    editor.element_type(id).quantization.is_none_or(|quantization| quantization.uniform().is_some())
}

/// A constant as a scalar, if all its elements are the same.
fn as_scalar(editor: &Editor<'_>, id: ValueId) -> Option<Tensor> {
    (editor.is_constant(id) && has_one_scale(editor, id)).then_some(())?;
    let size = Some(editor.dtype(id).size()).filter(|&size| size > 0)?;
    let element = editor.ask(move |graph| {
        let bytes = graph[id].constant.as_deref()?;
        let is_uniform = bytes.get(size..)? == &bytes[..bytes.len() - size];
        is_uniform.then(|| bytes[..size].to_vec())
    })?;
    Some(Tensor { ty: editor.element_type(id), bytes: Bytes::copy_of(&element).ok()? })
}
