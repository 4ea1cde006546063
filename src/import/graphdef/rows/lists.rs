//! Tensor lists, and the tensor arrays that came before them.
//!
//! An array's operators pass on a "flow", a float whose only use is to order them. Here the flow is the list itself,
//! and the array's handle is never read.

use super::Row;
use crate::error::Result;
use crate::graph::ValueId;
use crate::import::graphdef::builder::{Builder, Outputs};
use crate::import::graphdef::proto::TensorShape;
use crate::ops::binary::BinaryFunction;
use crate::ops::tensorflow::ListOp;
use crate::tensor::{DType, Tensor};

pub(super) const ROWS: &[Row] = &[
    ("EmptyTensorList", |n| {
        let zero = n.int(0)?;
        list(n, ListOp::Reserve { grows: false }, &[n.input(0)?, zero])
    }),
    ("TensorArrayCloseV3", |_| Ok(Vec::new())),
    ("TensorArrayConcatV3", |n| {
        let mut sizes = n.def.shape("element_shape_except0").and_then(TensorShape::sizes);
        sizes.iter_mut().for_each(|sizes| sizes.insert(0, 0));
        let inputs = [n.input(1)?, sizes_value(n, sizes)?];
        Ok(n.emit_many(ListOp::Concat, &inputs, &[n.def.dtype("dtype")?, DType::I64]))
    }),
    ("TensorArrayGatherV3", |n| read_array(n, ListOp::Gather)),
    ("TensorArrayReadV3", |n| read_array(n, ListOp::Get)),
    ("TensorArrayScatterV3", |n| write_array(n, ListOp::Scatter)),
    ("TensorArraySizeV3", |n| Ok(vec![n.emit(ListOp::Length, &[n.input(1)?], DType::I32)])),
    ("TensorArraySplitV3", |n| list(n, ListOp::FromSplit, &[n.input(1)?, n.input(2)?])),
    ("TensorArrayV3", |n| {
        let inputs = [element_shape(n)?, n.input(0)?];
        Ok(vec![n.int(0)?, n.emit(ListOp::Reserve { grows: n.def.flag("dynamic_size") }, &inputs, DType::Variant)])
    }),
    ("TensorArrayWriteV3", |n| write_array(n, ListOp::Set { grows: false })),
    ("TensorListConcat", concat),
    ("TensorListConcatV2", concat),
    ("TensorListFromTensor", |n| list(n, ListOp::FromRows, &[n.input(0)?])),
    ("TensorListGather", |n| n.typed(ListOp::Gather, n.def.dtype("element_dtype")?)),
    ("TensorListGetItem", |n| {
        let inputs = [n.input(0)?, n.input(1)?, n.input(2).or_else(|_| element_shape(n))?];
        Ok(vec![n.emit(ListOp::Get, &inputs, n.def.dtype("element_dtype")?)])
    }),
    ("TensorListLength", |n| n.typed(ListOp::Length, DType::I32)),
    ("TensorListPopBack", |n| Ok(n.emit_many(ListOp::Pop, n.inputs, &[DType::Variant, n.def.dtype("element_dtype")?]))),
    ("TensorListPushBack", |n| list(n, ListOp::Push, n.inputs)),
    ("TensorListReserve", |n| list(n, ListOp::Reserve { grows: false }, n.inputs)),
    ("TensorListResize", |n| list(n, ListOp::Resize, n.inputs)),
    ("TensorListScatter", scatter),
    ("TensorListScatterIntoExistingList", |n| list(n, ListOp::Scatter, &[n.input(0)?, n.input(2)?, n.input(1)?])),
    ("TensorListScatterV2", scatter),
    ("TensorListSetItem", |n| list(n, ListOp::Set { grows: n.def.flag("resize_if_index_out_of_bounds") }, n.inputs)),
    ("TensorListSplit", |n| list(n, ListOp::FromSplit, &[n.input(0)?, n.input(2)?])),
    ("TensorListStack", |n| {
        let inputs = [n.input(0)?, n.input(1).or_else(|_| element_shape(n))?];
        Ok(vec![n.emit(ListOp::Stack, &inputs, n.def.dtype("element_dtype")?)])
    }),
];

fn list(n: &mut Builder<'_>, op: ListOp, inputs: &[ValueId]) -> Outputs {
    Ok(vec![n.emit(op, inputs, DType::Variant)])
}

fn sizes_value(n: &mut Builder<'_>, sizes: Option<Vec<i64>>) -> Result<ValueId> {
    let Some(sizes) = sizes else { return n.int(-1) };
    Ok(n.constant(Tensor::from_slice([sizes.len()], &sizes)?))
}

fn element_shape(n: &mut Builder<'_>) -> Result<ValueId> {
    sizes_value(n, n.def.shape("element_shape").and_then(TensorShape::sizes))
}

fn read_array(n: &mut Builder<'_>, op: ListOp) -> Outputs {
    let [_, indices, flow] = n.first()?;
    let inputs = [flow, indices, element_shape(n)?];
    Ok(vec![n.emit(op, &inputs, n.def.dtype("dtype")?)])
}

fn write_array(n: &mut Builder<'_>, op: ListOp) -> Outputs {
    let [_, indices, value, flow] = n.first()?;
    list(n, op, &[flow, indices, value])
}

fn concat(n: &mut Builder<'_>) -> Outputs {
    let inputs = [n.input(0)?, n.input(1).or_else(|_| element_shape(n))?];
    Ok(n.emit_many(ListOp::Concat, &inputs, &[n.def.dtype("element_dtype")?, DType::I64]))
}

/// With no length, or a negative one, the list is as long as its indices need.
fn scatter(n: &mut Builder<'_>) -> Outputs {
    let [rows, indices, shape] = n.first()?;
    let len = n.input(3).or_else(|_| n.int(0))?;
    let len = n.with_number(BinaryFunction::Max, len, 0.0)?;
    let empty = n.emit(ListOp::Reserve { grows: true }, &[shape, len], DType::Variant);
    list(n, ListOp::Scatter, &[empty, indices, rows])
}
