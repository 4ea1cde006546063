//! The tensors of a subgraph.

use std::sync::Arc;

use super::schema::{blockwise, quantization, quantization_kind, tensor};
use super::{File, float8, sparse};
use crate::error::{Error, Result, bail, ensure, err};
use crate::graph::{DeclaredShape, Ints, Subgraph, Value, ValueId};
use crate::import::flatbuffer::Table;
use crate::tensor::{Bytes, DType, Quantization, Shape, Tensor, try_collect, try_filled};

const HOW_TO_QUANTIZE: &str = "quantise it by channel, or in blocks of one row";

/// The element type with this number in the schema, which is not its `TfLiteType` number.
pub(super) fn dtype(code: i8) -> Result<DType> {
    use DType::*;
    const TYPES: [DType; 21] = [
        F32, F16, I32, U8, I64, String, Bool, I16, Complex64, I8, F64, Complex128, U64, Resource, Variant, U32, U16,
        I4, BF16, I2, U4,
    ];
    TYPES.get(code as usize).copied().ok_or_else(|| err!(Unsupported, "element type {code} is not supported"))
}

pub(super) fn id(index: i32, count: usize) -> Result<ValueId> {
    let id = usize::try_from(index).ok().filter(|&index| index < count);
    id.map(ValueId).ok_or_else(|| err!(InvalidModel, "tensor {index} does not exist"))
}

/// Adds a value for each tensor, under the tensor's own number.
pub(super) fn read_all(file: &mut File<'_>, tensors: &[Table<'_>], graph: &mut Subgraph) -> Result<()> {
    graph.values.reserve_exact(tensors.len());
    for &table in tensors {
        let name = table.string(tensor::NAME)?;
        graph.add_value(read(file, table, &name).map_err(|error| about(error, &name))?);
    }
    // Scales in blocks are tensors themselves, and may come later.
    for (&table, index) in tensors.iter().zip(0..) {
        let blocks = read_blocks(table.table(tensor::QUANTIZATION)?, graph, ValueId(index));
        if let Some(blocks) = blocks.map_err(|error| about(error, &graph.values[index].name))? {
            graph.values[index].quantization = Some(Arc::new(blocks));
        }
    }
    Ok(())
}

fn about(error: Error, name: &str) -> Error {
    error.within(&format_args!("tensor '{}'", name.escape_debug()))
}

/// Makes constants of the empty tensors that nothing writes: a file cannot tell those from computed ones.
pub(super) fn fill_empty(graph: &mut Subgraph) -> Result<()> {
    let mut written = vec![false; graph.values.len()];
    graph.nodes.iter().flat_map(|node| &node.outputs).chain(&graph.inputs).for_each(|id| written[id.0] = true);
    for (value, _) in
        graph.values.iter_mut().zip(written).filter(|(value, written)| !written && value.constant.is_none())
    {
        if let Some(DeclaredShape { sizes, .. }) = value.declared.as_ref().filter(|shape| shape.sizes.contains(&0)) {
            let Tensor { ty, bytes } = Tensor::zeros(value.with_shape(sizes.clone()))?;
            value.shape = Some(ty.shape);
            value.constant = Some(bytes);
        }
    }
    Ok(())
}

fn read(file: &mut File<'_>, table: Table<'_>, name: &str) -> Result<Value> {
    let type_code = table.get(tensor::TYPE)?;
    let is_float8 = float8::is_float8(type_code);
    let mut value = Value::new(name, if is_float8 { DType::F16 } else { dtype(type_code)? });
    let mut sizes = Ints::new();
    table.numbers::<i32>(tensor::SHAPE)?.for_each(|size| sizes.push(size.into()));
    let declared = read_declared_shape(table, &sizes)?;
    let sparsity = table.table(tensor::SPARSITY)?;
    let mut stored = match read_stored(file, table, value.dtype)? {
        // A sparse tensor of zeros has no values.
        None if sparsity.is_present() => Some(Bytes::copy_of(&[])?),
        stored => stored,
    };
    let quantization = read_quantization(table.table(tensor::QUANTIZATION)?, &declared.sizes, stored.is_none())?;
    value.quantization = quantization.map(Arc::new);
    if is_float8 {
        let bytes = stored.filter(|_| value.quantization.is_none());
        let bytes =
            bytes.ok_or_else(|| err!(Unsupported, "Serin takes float8 only in constants that have no scale"))?;
        stored = Some(float8::widen(type_code, &bytes)?);
    }
    if let Some(bytes) = stored {
        let ty = value.with_shape(Shape::from_signed(&sizes)?);
        if sparsity.is_present() || ty.dtype == DType::String {
            table.charge(bytes.len())?;
        }
        let bytes = if sparsity.is_present() { sparse::densify(sparsity, &ty, &bytes)? } else { bytes };
        let len = bytes.len();
        let size = if ty.dtype.is_sized() { ty.byte_size()? } else { len };
        let bytes = bytes.slice(0, size).ok_or_else(|| err!(InvalidModel, "{ty} takes {size} bytes, got {len}"))?;
        let Tensor { ty, bytes } = Tensor::new(ty, bytes)?;
        value.shape = Some(ty.shape);
        value.constant = Some(bytes);
    }
    // A scalar and a tensor of unknown rank look alike in files that predate the flag.
    let has_rank = !sizes.is_empty() || table.flag(tensor::HAS_RANK)? || value.constant.is_some();
    value.declared = has_rank.then_some(declared);
    Ok(value)
}

/// A constant's bytes, from the model's own file or from another.
fn read_stored(file: &mut File<'_>, table: Table<'_>, dtype: DType) -> Result<Option<Bytes>> {
    const NOT_EXTERNAL: u32 = 0;
    match table.get(tensor::EXTERNAL_BUFFER)? {
        NOT_EXTERNAL => file.aligned_buffer(table.get(tensor::BUFFER)?, dtype.size()),
        id => file.external_buffer(id).map(Some),
    }
}

fn read_declared_shape(table: Table<'_>, sizes: &[i64]) -> Result<DeclaredShape> {
    let mut signature = table.numbers::<i32>(tensor::SHAPE_SIGNATURE)?;
    let mut usable = Ints::from_slice(sizes);
    usable.iter_mut().filter(|size| **size < 0).for_each(|size| *size = 1);
    let mut declared = DeclaredShape { sizes: Shape::from_signed(&usable)?, free: 0, names: None };
    for (axis, &size) in sizes.iter().enumerate() {
        let is_marked_free = signature.next().is_some_and(|size| size < 0);
        declared.free |= u32::from(size < 0 || is_marked_free) << axis;
    }
    Ok(declared)
}

/// A computed tensor need not declare its shape. The operators that use its scales check them against the true one.
fn read_quantization(table: Table<'_>, shape: &Shape, is_computed: bool) -> Result<Option<Quantization>> {
    let scales = table.vector::<f32>(quantization::SCALE)?;
    if scales.is_empty() {
        return Ok(None);
    }
    let wide = table.numbers::<i64>(quantization::ZERO_POINT)?;
    if let Some(zero) = wide.clone().find(|&zero| i32::try_from(zero).is_err()) {
        bail!(InvalidModel, "zero point {zero} is out of range");
    }
    let mut zero_points: Vec<i32> = wide.map(|zero| zero as i32).collect();
    if zero_points.len() <= 1 {
        zero_points.resize(scales.len(), zero_points.first().copied().unwrap_or(0));
    }
    let count = scales.len();
    ensure!(zero_points.len() == count, InvalidModel, "has {count} scales and {} zero points", zero_points.len());
    // Some converters give a one-dimensional bias the axis of its weights.
    let axis = if count == 1 || shape.rank() == 1 { 0 } else { table.size(quantization::DIMENSION)? };
    let fits = count == 1 || shape.get(axis) == Some(&count) || (shape.rank() == 0 && is_computed);
    ensure!(fits, InvalidModel, "has {count} scales along axis {axis} of shape {shape}");
    Ok(Some(Quantization { scales, zero_points, axis, block_size: 0 }))
}

/// The quantisation of a tensor that has a scale for each block of a row.
fn read_blocks(table: Table<'_>, graph: &Subgraph, of: ValueId) -> Result<Option<Quantization>> {
    match table.get::<i8>(quantization::DETAILS_KIND)? {
        quantization_kind::BLOCKWISE => {}
        quantization_kind::MULTI_AXIS => bail!(Unsupported, "it has multi-axis quantisation: {HOW_TO_QUANTIZE}"),
        _ => return Ok(None),
    }
    let details = table.table(quantization::DETAILS)?;
    let shape = graph[of].declared.clone().unwrap_or_default().sizes;
    let block_size = match details.vector::<i32>(blockwise::BLOCK_SHAPE)?.split_last() {
        None => details.size(blockwise::BLOCK_SIZE)?,
        Some((&columns, others)) if others.iter().all(|&size| size == 1) => columns as usize,
        Some(_) => bail!(Unsupported, "its blocks of quantisation span several rows: {HOW_TO_QUANTIZE}"),
    };
    let divides =
        block_size > 0 && shape.elements() > 0 && shape.last().is_some_and(|row| row.is_multiple_of(block_size));
    ensure!(divides, InvalidModel, "the rows of shape {shape} do not divide into blocks of {block_size}");
    let count = shape.elements() / block_size;
    let constant = |field| {
        let tensor = graph.values.get(details.get::<u32>(field)? as usize).and_then(Value::tensor);
        Ok::<_, Error>(tensor.filter(|tensor| tensor.ty.shape.elements() == count))
    };
    table.charge(count)?;
    let scales = match constant(blockwise::SCALES)? {
        Some(scales) if scales.ty.dtype == DType::F16 => {
            try_collect(scales.values::<half::f16>().iter().map(|scale| scale.to_f32()))?
        }
        Some(scales) if scales.ty.dtype == DType::BF16 => {
            try_collect(scales.values::<half::bf16>().iter().map(|scale| scale.to_f32()))?
        }
        Some(scales) if scales.ty.dtype == DType::F32 => try_collect(scales.values().iter().copied())?,
        _ => bail!(InvalidModel, "its scales are not a constant of {count} floats"),
    };
    // Files with symmetric blocks leave the field for zero points at -1, or at its default, which names tensor 0.
    let is_stated = details.get::<i32>(blockwise::ZERO_POINTS)? > 0;
    let zero_points = constant(blockwise::ZERO_POINTS)?.filter(|_| is_stated);
    let is_symmetric = zero_points.is_none_or(|points| points.bytes.iter().all(|&byte| byte == 0));
    ensure!(is_symmetric, Unsupported, "its blocks of quantisation have zero points: quantise it symmetrically");
    Ok(Some(Quantization { scales, zero_points: try_filled(count, 0)?, axis: 0, block_size }))
}
