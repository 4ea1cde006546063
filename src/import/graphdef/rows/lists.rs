//! Tensor lists, and the tensor arrays that came before them.
//!
//! An array's operators pass on a "flow", a float whose only use is to order them. Here the flow is the list itself,
//! and the array's handle is never read.

use super::Row;
use crate::error::Result;
use crate::graph::ValueId;
use crate::import::builder::{AddNodes, Unranked};
use crate::import::graphdef::node::{Imported, NodeReader};
use crate::import::graphdef::proto::TensorShape;
use crate::ops::binary::BinaryFunction;
use crate::ops::tensorflow::ListOp;
use crate::tensor::{DType, Tensor};

pub(super) const ROWS: &[Row] = &[
    ("EmptyTensorList", |node| {
        let zero = node.int(0)?;
        list(node, ListOp::Reserve { grows: false }, &[node.input(0)?, zero])
    }),
    ("TensorArrayCloseV3", |_| Ok(Vec::new())),
    ("TensorArrayConcatV3", |node| {
        let mut sizes = node.def.shape("element_shape_except0").and_then(TensorShape::sizes);
        sizes.iter_mut().for_each(|sizes| sizes.insert(0, 0));
        let [_handle, flow] = node.first()?;
        let inputs = [flow, sizes_value(node, sizes)?];
        Ok(node.emit_many(ListOp::Concat, &inputs, &[node.def.dtype("dtype")?, DType::I64]))
    }),
    ("TensorArrayGatherV3", |node| read_array(node, ListOp::Gather)),
    ("TensorArrayReadV3", |node| read_array(node, ListOp::Get)),
    ("TensorArrayScatterV3", |node| write_array(node, ListOp::Scatter)),
    ("TensorArraySizeV3", |node| {
        let [_handle, flow] = node.first()?;
        Ok(vec![node.emit(ListOp::Length, &[flow], DType::I32)])
    }),
    ("TensorArraySplitV3", |node| {
        let [_handle, value, lengths] = node.first()?;
        list(node, ListOp::FromSplit, &[value, lengths])
    }),
    ("TensorArrayV3", |node| {
        let inputs = [element_shape(node)?, node.input(0)?];
        let handle = node.int(0)?;
        let flow = node.emit(ListOp::Reserve { grows: node.def.flag("dynamic_size") }, &inputs, DType::Variant);
        Ok(vec![handle, flow])
    }),
    ("TensorArrayWriteV3", |node| write_array(node, ListOp::Set { grows: false })),
    ("TensorListConcat", concat),
    ("TensorListConcatV2", concat),
    ("TensorListFromTensor", |node| list(node, ListOp::FromRows, &[node.input(0)?])),
    ("TensorListGather", |node| node.direct_as(ListOp::Gather, node.def.dtype("element_dtype")?)),
    ("TensorListGetItem", |node| {
        let inputs = [node.input(0)?, node.input(1)?, node.input(2).or_else(|_| element_shape(node))?];
        Ok(vec![node.emit(ListOp::Get, &inputs, node.def.dtype("element_dtype")?)])
    }),
    ("TensorListLength", |node| node.direct_as(ListOp::Length, DType::I32)),
    ("TensorListPopBack", |node| {
        Ok(node.emit_many(ListOp::Pop, node.inputs, &[DType::Variant, node.def.dtype("element_dtype")?]))
    }),
    ("TensorListPushBack", |node| list(node, ListOp::Push, node.inputs)),
    ("TensorListReserve", |node| list(node, ListOp::Reserve { grows: false }, node.inputs)),
    ("TensorListResize", |node| list(node, ListOp::Resize, node.inputs)),
    ("TensorListScatter", scatter),
    ("TensorListScatterIntoExistingList", |node| {
        let [existing, rows, indices] = node.first()?;
        list(node, ListOp::Scatter, &[existing, indices, rows])
    }),
    ("TensorListScatterV2", scatter),
    ("TensorListSetItem", |node| {
        list(node, ListOp::Set { grows: node.def.flag("resize_if_index_out_of_bounds") }, node.inputs)
    }),
    ("TensorListSplit", |node| {
        let [value, _element_shape, lengths] = node.first()?;
        list(node, ListOp::FromSplit, &[value, lengths])
    }),
    ("TensorListStack", |node| {
        let inputs = [node.input(0)?, node.input(1).or_else(|_| element_shape(node))?];
        Ok(vec![node.emit(ListOp::Stack, &inputs, node.def.dtype("element_dtype")?)])
    }),
];

fn list(node: &mut NodeReader<'_>, op: ListOp, inputs: &[ValueId]) -> Imported {
    Ok(vec![node.emit(op, inputs, DType::Variant)])
}

fn sizes_value(node: &mut NodeReader<'_>, sizes: Option<Vec<i64>>) -> Result<ValueId> {
    const UNKNOWN_RANK: i32 = -1;
    let Some(sizes) = sizes else { return node.int(UNKNOWN_RANK) };
    Ok(node.constant(Tensor::from_slice([sizes.len()], &sizes)?))
}

fn element_shape(node: &mut NodeReader<'_>) -> Result<ValueId> {
    sizes_value(node, node.def.shape("element_shape").and_then(TensorShape::sizes))
}

fn read_array(node: &mut NodeReader<'_>, op: ListOp) -> Imported {
    let [_handle, indices, flow] = node.first()?;
    let inputs = [flow, indices, element_shape(node)?];
    Ok(vec![node.emit(op, &inputs, node.def.dtype("dtype")?)])
}

fn write_array(node: &mut NodeReader<'_>, op: ListOp) -> Imported {
    let [_handle, indices, value, flow] = node.first()?;
    list(node, op, &[flow, indices, value])
}

fn concat(node: &mut NodeReader<'_>) -> Imported {
    let inputs = [node.input(0)?, node.input(1).or_else(|_| element_shape(node))?];
    Ok(node.emit_many(ListOp::Concat, &inputs, &[node.def.dtype("element_dtype")?, DType::I64]))
}

/// With no length, or a negative one, the list is as long as its indices need.
fn scatter(node: &mut NodeReader<'_>) -> Imported {
    let [rows, indices, shape] = node.first()?;
    let len = match *node.inputs {
        [_, _, _, given, ..] => given,
        _ => node.int(0)?,
    };
    let len = node.with_number(BinaryFunction::Max, len, 0.0)?;
    let empty = node.emit(ListOp::Reserve { grows: true }, &[shape, len], DType::Variant);
    list(node, ListOp::Scatter, &[empty, indices, rows])
}
